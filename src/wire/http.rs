//! An HTTP/1.1 response: its head, and the framing of its body.

use reqwest::header::{CONNECTION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING};

const HEAD_BYTES: usize = 64 << 10;
const MOST_HEADERS: usize = 100;
/// For a chunk's size with its extensions, and for all trailers together.
const FRAMING_BYTES: u32 = 16 << 10;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct NotHttp(&'static str);

pub struct Head {
    pub status: u16,
    pub headers: HeaderMap,
    /// Whether the connection can take another request after this reply.
    pub keeps_alive: bool,
    pub body: Body,
}

impl Head {
    /// Returns the head and its length, once the bytes hold all of it. Interim replies are passed over.
    pub fn parse(bytes: &[u8]) -> Result<Option<(Self, usize)>, NotHttp> {
        let mut length = 0;
        while length < HEAD_BYTES {
            let mut slots = [httparse::EMPTY_HEADER; MOST_HEADERS];
            let mut response = httparse::Response::new(&mut slots);
            match response.parse(&bytes[length..]).map_err(|_| NotHttp("its head cannot be read"))? {
                httparse::Status::Complete(more) => length += more,
                httparse::Status::Partial if bytes.len() < HEAD_BYTES => return Ok(None),
                httparse::Status::Partial => break,
            }
            if let Some(status @ (101 | 200..)) = response.code {
                return Ok(Some((Self::of(status, &response)?, length)));
            }
        }
        Err(NotHttp("its head is over 64 KiB"))
    }

    fn of(status: u16, response: &httparse::Response<'_, '_>) -> Result<Self, NotHttp> {
        let header = |header: &httparse::Header<'_>| {
            Some((HeaderName::try_from(header.name).ok()?, HeaderValue::from_bytes(header.value).ok()?))
        };
        let headers: HeaderMap = response.headers.iter().filter_map(header).collect();
        let has = |name, word: &str| {
            let mut words =
                headers.get_all(name).into_iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
            words.any(|given| given.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
        };
        let state = match headers.get(CONTENT_LENGTH).map(|value| value.to_str().ok()?.parse().ok()) {
            _ if matches!(status, 101 | 204 | 304) => State::Over,
            _ if has(TRANSFER_ENCODING, "chunked") => State::Size(None),
            Some(Some(0)) => State::Over,
            Some(Some(length)) => State::Sized(length),
            Some(None) => return Err(NotHttp("its Content-Length is not a number")),
            None => State::UntilClose,
        };
        let keeps_alive = response.version == Some(1) && status != 101 && !has(CONNECTION, "close");
        Ok(Self { status, headers, keeps_alive, body: Body { state, framing_bytes: 0 } })
    }
}

/// Takes the framing off a body. Where the reads were cut never changes its bytes.
pub struct Body {
    state: State,
    framing_bytes: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// With the bytes that are left.
    Sized(u64),
    UntilClose,
    /// With the digits so far.
    Size(Option<u64>),
    /// The rest of a line that gave this size.
    AfterSize(u64),
    Chunk(u64),
    AfterChunk,
    Trailers {
        line_is_empty: bool,
    },
    Over,
    /// More came after the end, so the connection is of no further use.
    Overrun,
}

impl Body {
    pub fn feed(&mut self, mut read: &[u8], emit: &mut impl FnMut(&[u8])) -> Result<(), NotHttp> {
        while let [byte, rest @ ..] = read {
            self.state = match self.state {
                State::UntilClose => {
                    emit(std::mem::take(&mut read));
                    State::UntilClose
                }
                State::Over | State::Overrun => {
                    read = &[];
                    State::Overrun
                }
                State::Sized(left) => take(&mut read, left, emit).map_or(State::Over, State::Sized),
                State::Chunk(left) => {
                    self.framing_bytes = 0;
                    take(&mut read, left, emit).map_or(State::AfterChunk, State::Chunk)
                }
                framing => {
                    (read, self.framing_bytes) = (rest, self.framing_bytes + 1);
                    after(framing, *byte)
                        .filter(|_| self.framing_bytes < FRAMING_BYTES)
                        .ok_or(NotHttp("its chunks cannot be read"))?
                }
            };
        }
        Ok(())
    }

    pub fn is_over(&self) -> bool {
        matches!(self.state, State::Over | State::Overrun)
    }

    /// It is over, and nothing came after it.
    pub fn ended_exactly(&self) -> bool {
        self.state == State::Over
    }

    /// Whether the closing of the connection is its proper end.
    pub fn ends_by_closing(&self) -> bool {
        self.state == State::UntilClose
    }
}

/// Emits up to `wanted` bytes, and returns how many are still wanted, if any.
fn take(read: &mut &[u8], wanted: u64, emit: &mut impl FnMut(&[u8])) -> Option<u64> {
    let (taken, rest) = read.split_at(usize::try_from(wanted).map_or(read.len(), |wanted| wanted.min(read.len())));
    *read = rest;
    emit(taken);
    Some(wanted - taken.len() as u64).filter(|&left| left > 0)
}

/// The state after one byte of a chunk's framing; `None` if the byte cannot stand there.
fn after(state: State, byte: u8) -> Option<State> {
    Some(match (state, byte) {
        (State::Size(Some(0)) | State::AfterSize(0), b'\n') => State::Trailers { line_is_empty: true },
        (State::Size(Some(size)) | State::AfterSize(size), b'\n') => State::Chunk(size),
        (State::Size(Some(size)), b'\r' | b';' | b' ' | b'\t') => State::AfterSize(size),
        (State::Size(size), _) => {
            State::Size(Some(size.unwrap_or(0).checked_mul(16)? + u64::from(char::from(byte).to_digit(16)?)))
        }
        (State::AfterChunk, b'\n') => State::Size(None),
        (State::Trailers { line_is_empty: true }, b'\n') => State::Over,
        (State::AfterSize(_), _) | (State::AfterChunk | State::Trailers { .. }, b'\r') => state,
        (State::Trailers { .. }, _) => State::Trailers { line_is_empty: byte == b'\n' },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n";

    /// The body, and whether the connection could be used again.
    fn read(reply: &str, read_size: usize) -> Result<(String, bool), NotHttp> {
        let (mut head, length) = Head::parse(reply.as_bytes())?.unwrap();
        assert!(Head::parse(&reply.as_bytes()[..length - 1])?.is_none());
        let mut body = Vec::new();
        reply.as_bytes()[length..]
            .chunks(read_size)
            .try_for_each(|read| head.body.feed(read, &mut |bytes| body.extend(bytes)))?;
        Ok((String::from_utf8(body).unwrap(), head.keeps_alive && head.body.ended_exactly()))
    }

    #[test]
    fn each_framing_gives_its_body_wherever_reads_are_cut() {
        for (reply, body, reusable) in [
            (format!("{CHUNKED}2\r\nab\r\n0A;x=1\r\n0123456\r\n9\r\n0\r\n\r\n"), "ab0123456\r\n9", true),
            (format!("{CHUNKED}1\na\n0\r\nx-sum: 1\r\n\r\n"), "a", true),
            (format!("{CHUNKED}5\r\nab"), "ab", false),
            ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nab".into(), "ab", true),
            ("HTTP/1.1 200 OK\r\ncontent-length: 1\r\n\r\nab".into(), "a", false),
            ("HTTP/1.1 200 OK\r\nconnection: Close\r\ncontent-length: 1\r\n\r\na".into(), "a", false),
            ("HTTP/1.0 200 OK\r\n\r\nab".into(), "ab", false),
            ("HTTP/1.1 204 No Content\r\n\r\n".into(), "", true),
        ] {
            for read_size in [1, 2, 3, 7, 999] {
                assert_eq!(read(&reply, read_size), Ok((body.into(), reusable)), "{reply:?} by {read_size}");
            }
        }
    }

    #[test]
    fn what_is_not_http_is_refused() {
        let endless = "x".repeat(1 << 17);
        for body in [
            "g\r\n".to_owned(),
            "\r\n".into(),
            "1\r\nab".into(),
            "f".repeat(17),
            format!("1;{endless}"),
            format!("0\r\n{endless}"),
        ] {
            assert!(read(&format!("{CHUNKED}{body}"), 999).is_err(), "{body:.20}");
        }
        for head in [
            "SSH-2.0-OpenSSH\r\n".to_owned(),
            "HTTP/1.1 200 OK\r\ncontent-length: -1\r\n\r\n".into(),
            format!("HTTP/1.1 200 OK\r\na: {endless}"),
        ] {
            assert!(Head::parse(head.as_bytes()).is_err(), "{head:.40}");
        }
    }
}

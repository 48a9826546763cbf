//! A stream of text in any common encoding, as UTF-8 whose every line ends in `\n`.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::os::FileError;

const CHUNK: usize = 32 << 10;

type ByteOrder = fn([u8; 2]) -> u16;

pub struct Text {
    source: Box<dyn Read + Send>,
    /// How two bytes make a unit, if the text is UTF-16.
    utf16: Option<ByteOrder>,
    raw: Vec<u8>,
    ready: Vec<u8>,
    taken: usize,
    /// The last byte that was decoded, before line ends were changed.
    last: u8,
    allowance: Option<usize>,
}

impl Text {
    /// `-` is standard input. Also returns the name to use in messages.
    pub fn open(path: &Path) -> Result<(Self, &Path), FileError> {
        let (text, name) = if path == Path::new("-") {
            (Self::new(io::stdin()), Path::new("standard input"))
        } else {
            (File::open(path).and_then(Self::new), path)
        };
        let text = text.map_err(|error| FileError { path: name.into(), cause: format!("cannot be read: {error}") })?;
        Ok((text, name))
    }

    pub fn new(mut source: impl Read + Send + 'static) -> io::Result<Self> {
        let mut raw = Vec::new();
        source.by_ref().take(4).read_to_end(&mut raw)?;
        let refuse = |what| Err(io::Error::other(what));
        let (utf16, mark): (Option<ByteOrder>, usize) = match raw[..] {
            [b'P', b'K', 3, 4] | [0xd0, 0xcf, 0x11, 0xe0] => {
                return refuse("it is a workbook or archive; save it as CSV");
            }
            [0x1f, 0x8b, ..] => return refuse("it is compressed; unpack it with gunzip"),
            [0xff, 0xfe, 0, 0] | [0, 0, ..] => return refuse("it is neither UTF-8 nor UTF-16; save it as UTF-8"),
            [0xef, 0xbb, 0xbf, ..] => (None, 3),
            [0xff, 0xfe, ..] => (Some(u16::from_le_bytes), 2),
            [0xfe, 0xff, ..] => (Some(u16::from_be_bytes), 2),
            [_, 0, ..] => (Some(u16::from_le_bytes), 0),
            [0, _, ..] => (Some(u16::from_be_bytes), 0),
            _ => (None, 0),
        };
        raw.drain(..mark);
        Ok(Self { source: Box::new(source), utf16, raw, ready: Vec::new(), taken: 0, last: b'\n', allowance: None })
    }

    /// Reading fails with `FileTooLarge` after about this many more bytes, which bounds a row that never ends.
    pub fn allow(&mut self, bytes: usize) {
        self.allowance = Some(bytes);
    }

    /// Decodes one more chunk, and says whether there may be another.
    fn refill(&mut self) -> io::Result<bool> {
        let count = self.source.by_ref().take(CHUNK as u64).read_to_end(&mut self.raw)?;
        if let Some(left) = &mut self.allowance {
            *left = left.checked_sub(count).ok_or(io::ErrorKind::FileTooLarge)?;
        }
        self.ready.clear();
        self.taken = 0;
        match self.utf16 {
            Some(unit) => self.decode_utf16(unit, count == 0)?,
            None => std::mem::swap(&mut self.raw, &mut self.ready),
        }
        self.unify_line_ends();
        if count == 0 && !matches!(self.last, b'\n' | b'\r') {
            self.ready.push(b'\n');
            self.last = b'\n';
        }
        Ok(count > 0)
    }

    fn decode_utf16(&mut self, unit: ByteOrder, ended: bool) -> io::Result<()> {
        let mut units: Vec<u16> = self.raw.as_chunks().0.iter().copied().map(unit).collect();
        // The second half of a pair may be in the next chunk.
        units.pop_if(|last| (0xd800..0xdc00).contains(last));
        self.raw.drain(..units.len() * 2);
        let text = String::from_utf16(&units).ok().filter(|_| !ended || self.raw.is_empty());
        self.ready = text.ok_or_else(|| io::Error::other("it is damaged UTF-16; save it as UTF-8"))?.into_bytes();
        Ok(())
    }

    fn unify_line_ends(&mut self) {
        if self.last != b'\r' && memchr::memchr(b'\r', &self.ready).is_none() {
            self.last = self.ready.last().copied().unwrap_or(self.last);
            return;
        }
        self.ready.retain_mut(|byte| {
            let before = std::mem::replace(&mut self.last, *byte);
            if *byte == b'\r' {
                *byte = b'\n';
            }
            (before, self.last) != (b'\r', b'\n')
        });
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.taken >= self.ready.len() && self.refill()? {}
        Ok(self.ready.get(self.taken..).unwrap_or_default())
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_the_chunks_are_cut_never_changes_the_text() {
        for shift in 0..8 {
            let saved = "x".repeat(shift + 1) + &"😀\r\na".repeat(CHUNK / 4);
            let little = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [format!("\u{feff}{saved}").into_bytes(), little, big] {
                let text = io::read_to_string(Text::new(io::Cursor::new(bytes)).unwrap()).unwrap();
                assert!(text == saved.replace('\r', "") + "\n", "shifted by {shift}");
            }
        }
    }
}

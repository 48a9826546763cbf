//! Tells SSE from JSON by the body itself, since gateways mislabel both.

use super::ndjson::Ndjson;
use super::sse::Sse;
use super::{Frame, TooLarge};

pub struct Framer {
    limit: usize,
    framing: Framing,
}

enum Framing {
    Unknown,
    Sse(Sse),
    Json(Ndjson),
}

impl Framer {
    /// `limit` is the most bytes that one frame may have.
    pub fn new(limit: usize) -> Self {
        Self { limit, framing: Framing::Unknown }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.framing, Framing::Json(_))
    }

    pub fn feed(&mut self, read: &[u8], emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        match &mut self.framing {
            Framing::Sse(sse) => sse.feed(read, emit),
            Framing::Json(json) => json.feed(read, emit),
            Framing::Unknown => {
                let is_padding = |byte: &u8| byte.is_ascii_whitespace() || [0xef, 0xbb, 0xbf].contains(byte);
                let Some(start) = read.iter().position(|byte| !is_padding(byte)) else { return Ok(()) };
                self.framing = match read[start] {
                    b'{' => Framing::Json(Ndjson::new(self.limit)),
                    _ => Framing::Sse(Sse::new(self.limit)),
                };
                self.feed(&read[start..], emit)
            }
        }
    }

    /// Emits the frame that the body ended in, if any. It may be cut short.
    pub fn finish(&mut self, emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        match &mut self.framing {
            Framing::Sse(sse) => return sse.finish(emit),
            Framing::Json(json) => json.finish(emit),
            Framing::Unknown => {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn frames<'a>(reads: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Result<Vec<String>, TooLarge> {
        let (mut framer, mut frames) = (Framer::new(limit), Vec::new());
        let mut emit = |frame: Frame<'_>| {
            frames.push(String::from_utf8_lossy(&[frame.name, b"|", frame.data].concat()).into_owned())
        };
        reads.into_iter().try_for_each(|read| framer.feed(read, &mut emit))?;
        framer.finish(&mut emit)?;
        Ok(frames)
    }

    #[test]
    fn the_standard_is_followed() {
        for (body, want) in [
            ("data: a\n\ndata:b\n\n", &["|a", "|b"][..]),
            ("data: a\r\n\r\ndata: b\r\rdata:  c\n\r\n", &["|a", "|b", "| c"]),
            ("\u{feff}data: a\n\n", &["|a"]),
            ("data: a\ndata\ndata: b\n\n", &["|a\n\nb"]),
            (": ping\n\nid: 1\nretry: 5\nwho: me\ndata: a\n: more\n\n", &["|a"]),
            ("event: error\ndata: a\n\ndata: b\n\n", &["error|a", "|b"]),
            ("data: a\nevent: late\n\nevent: lost\n\ndata: b\n\n", &["late|a", "|b"]),
            ("data: last", &["|last"]),
            ("{\"a\":1}\r\n\n{\"b\":2}", &["|{\"a\":1}", "|{\"b\":2}"]),
            ("\n {\n \"a\": {}\n}\n", &["|{\n \"a\": {}\n}"]),
        ] {
            assert_eq!(frames([body.as_bytes()], 64).unwrap(), want, "{body:?}");
            assert_eq!(frames(body.as_bytes().chunks(1), 64).unwrap(), want, "{body:?}, a byte at a time");
        }
    }

    #[test]
    fn a_frame_past_the_limit_is_refused() {
        let long = "x".repeat(100);
        for body in [format!("data: {long}\n\n"), format!(": {long}"), "data: x\n".repeat(50), format!("{{{long}")] {
            assert_eq!(frames([body.as_bytes()], 64), Err(TooLarge), "{body:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn where_reads_are_cut_changes_nothing(
            body in "(data:|data: |event: e|:|\n|\n\n|\r|\r\n|\u{feff}|é|x|\\{|\\}| ){0,40}",
            cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..12),
        ) {
            let bytes = body.as_bytes();
            let mut ends: Vec<usize> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).chain([0, bytes.len()]).collect();
            ends.sort_unstable();
            prop_assert_eq!(frames(ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]), 32), frames([bytes], 32));
        }
    }
}

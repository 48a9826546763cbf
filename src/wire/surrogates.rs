//! Joins a character that a gateway with UTF-16 strings has cut between two frames, as `"\ud83d"` and `"\ude00"`.

const ESCAPE_BYTES: usize = 6;

#[derive(Default)]
pub struct Surrogates {
    /// The escape of a first half whose second has not yet come.
    held: Option<[u8; ESCAPE_BYTES]>,
}

impl Surrogates {
    /// The JSON frame with a first half that ends a string moved to the second half that next begins one. `None` if it
    /// has neither.
    pub fn mend(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        let (mut mended, mut rest, mut changed) = (Vec::with_capacity(frame.len()), frame, false);
        // Not one that this frame itself leaves. It may serve twice, as some servers send the text under two names.
        let earlier = self.held.take();
        loop {
            let length = match rest {
                [] => return changed.then_some(mended),
                [b'\\', b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', _, _, b'"', ..] => {
                    (self.held, rest, changed) = (rest.first_chunk().copied(), &rest[ESCAPE_BYTES..], true);
                    continue;
                }
                [b'"', b'\\', b'u', b'd' | b'D', b'c'..=b'f' | b'C'..=b'F', ..] if earlier.is_some() => {
                    mended.push(b'"');
                    mended.extend(earlier.into_iter().flatten());
                    (rest, changed) = (&rest[1..], true);
                    continue;
                }
                [b'\\', _, ..] => 2,
                _ => 1,
            };
            mended.extend(&rest[..length]);
            rest = &rest[length..];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halves_are_joined_and_nothing_else_is_touched() {
        let mut surrogates = Surrogates::default();
        for (frame, want) in [
            (r#"{"c":"a\ud83d"}"#, Some(r#"{"c":"a"}"#)),
            (r#"{"c":"\ude00b\uD83C"}"#, Some(r#"{"c":"\ud83d\ude00b"}"#)),
            (r#"{"c":"\uDF89"}"#, Some(r#"{"c":"\uD83C\uDF89"}"#)),
            (r#"{"c":"\ud83d","d":"\ud83d"}"#, Some(r#"{"c":"","d":""}"#)),
            (r#"{"c":"\ude00","d":"\ude00"}"#, Some(r#"{"c":"\ud83d\ude00","d":"\ud83d\ude00"}"#)),
            (r#"{"c":"\ude00"}"#, None),
            (r#"{"c":"\\ud83d","d":"\ud83d\ude00"}"#, None),
            (r#"{"c":"\"#, None),
        ] {
            assert_eq!(surrogates.mend(frame.as_bytes()).as_deref(), want.map(str::as_bytes), "{frame}");
        }
    }
}

//! Divides an answer into parts that another answer to the same constraint has too, even if its words differ.

use std::collections::HashMap;

use crate::model::{Kind, stable_hash};

/// Deeper values count as part of their ancestor, and longer keys are cut, so that paths stay short.
const MAX_PATH_DEPTH: usize = 12;
const MAX_KEY_BYTES: usize = 64;
/// After so many parts, or brackets that are still open, the rest of an answer is one part.
const MAX_PARTS: usize = 1024;

/// It lasts until the next one starts.
#[derive(Debug, PartialEq)]
pub struct Part {
    pub start_byte: usize,
    /// The same in every answer that has this part.
    pub id: u64,
    /// The JSON field that it is, with its key. `None` in an answer that is not JSON.
    pub path: Option<Vec<Segment>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    Key(String),
    Item,
}

pub fn parts(kind: Kind, text: &str) -> Vec<Part> {
    match kind {
        Kind::Json | Kind::JsonObject | Kind::ToolCall => json_fields(text),
        _ => between_punctuation(text),
    }
}

/// Such as `$.items[*].name`.
pub fn show(path: &[Segment]) -> String {
    let segment = |segment: &Segment| match segment {
        Segment::Item => "[*]".to_owned(),
        Segment::Key(key) if !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_') => {
            format!(".{key}")
        }
        Segment::Key(key) => format!("[{key:?}]"),
    };
    path.iter().map(segment).fold("$".to_owned(), |all, next| all + &next)
}

/// A pattern or grammar mostly fixes the punctuation, and leaves the words and numbers between it open.
fn between_punctuation(text: &str) -> Vec<Part> {
    let marks = text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation() || *byte == b'\n');
    let starts = std::iter::once(0).chain(marks.map(|(at, _)| at + 1));
    let part =
        |(number, start_byte): (usize, _)| Part { start_byte, id: stable_hash(&[&number.to_string()]), path: None };
    starts.take(MAX_PARTS).enumerate().map(part).collect()
}

/// No JSON crate gives the places of values in a text that may be cut short, or be no JSON at all.
fn json_fields(text: &str) -> Vec<Part> {
    let mut seen = HashMap::<Vec<Segment>, u32>::new();
    let mut part = |start_byte, open: &[Segment]| {
        let path = open[..open.len().min(MAX_PATH_DEPTH)].to_vec();
        let count = seen.entry(path.clone()).and_modify(|count| *count += 1).or_default();
        Part { start_byte, id: stable_hash(&[&show(&path), &count.to_string()]), path: Some(path) }
    };
    let (mut open, mut wants_key) = (Vec::new(), false);
    let (mut parts, mut at) = (vec![part(0, &open)], 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        if parts.len().max(open.len()) >= MAX_PARTS {
            parts.push(part(at, &[]));
            break;
        }
        match (byte, open.last_mut()) {
            (b'"', innermost) => {
                let end = string_end(text, at + 1);
                if let (Some(Segment::Key(key)), true) = (innermost, std::mem::take(&mut wants_key)) {
                    let written = &text[at + 1..end];
                    *key = written[..written.floor_char_boundary(MAX_KEY_BYTES)].to_owned();
                    parts.push(part(at, &open));
                }
                at = end;
            }
            (b'{', _) => {
                open.push(Segment::Key(String::new()));
                wants_key = true;
            }
            (b'[', _) => {
                open.push(Segment::Item);
                parts.push(part(at + 1, &open));
            }
            (b',', Some(Segment::Item)) => parts.push(part(at + 1, &open)),
            (b',', Some(Segment::Key(_))) => wants_key = true,
            (b'}' | b']', _) => (_, wants_key) = (open.pop(), false),
            _ => {}
        }
        at += 1;
    }
    parts
}

/// The place of the closing quote, or the end of the text.
fn string_end(text: &str, start: usize) -> usize {
    let mut escaped = false;
    let is_end = |byte: u8| {
        let was_escaped = std::mem::take(&mut escaped);
        escaped = byte == b'\\' && !was_escaped;
        byte == b'"' && !was_escaped
    };
    text.as_bytes()[start..].iter().copied().position(is_end).map_or(text.len(), |length| start + length)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn paths(text: &str) -> Vec<String> {
        parts(Kind::Json, text).iter().map(|part| show(part.path.as_ref().unwrap())).collect()
    }

    #[test]
    fn each_field_has_its_path_even_in_an_answer_that_is_cut_short() {
        let text = r#"{"a": "x\", {y\\", "b c": [1, {"d": {}}], "e": "cu"#;
        assert_eq!(
            paths(text),
            ["$", "$.a", r#"$["b c"]"#, r#"$["b c"][*]"#, r#"$["b c"][*]"#, r#"$["b c"][*].d"#, "$.e"]
        );
        assert_eq!(paths("no JSON, at all"), ["$"]);
    }

    #[test]
    fn a_part_keeps_its_id_when_the_values_change() {
        let ids = |kind, text| parts(kind, text).iter().map(|part| part.id).collect::<Vec<_>>();
        let (short, long) = (r#"{"a": [1], "b": "x"}"#, r#"{"a": [1, 2, 3], "b": "other words"}"#);
        assert_eq!(ids(Kind::Json, short).last(), ids(Kind::Json, long).last());
        assert_eq!(ids(Kind::Regex, "12:30 login; 13:45 pay"), ids(Kind::Regex, "01:02 a long search; 03:04 x"));
    }

    #[test]
    fn a_huge_answer_has_few_parts() {
        for (kind, unit) in [(Kind::Json, "1,"), (Kind::Json, "{"), (Kind::Regex, ",")] {
            let parts = parts(kind, &format!("[{}", unit.repeat(100_000)));
            assert!(parts.len() <= MAX_PARTS + 1, "{unit}: {}", parts.len());
        }
        assert_eq!(paths(&format!("[{}", "1,".repeat(100_000))).last().unwrap(), "$");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_parts_of_any_text_are_in_order_and_their_paths_short(text in r#"[\[\]{}",:\\aé ]{0,200}"#) {
            let parts = parts(Kind::Json, &text);
            prop_assert!(parts.is_sorted_by_key(|part| part.start_byte));
            prop_assert!(parts.iter().all(|part| part.path.as_ref().unwrap().len() <= MAX_PATH_DEPTH));
        }
    }
}

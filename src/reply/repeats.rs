//! Finds output that a server sent twice. A model may also repeat itself, so the text alone is seldom proof.

use serde::de::IgnoredAny;
use serde_json::Value;

use crate::model::{Chunk, parse_bounded};

/// No token is this long, so a chunk that repeats this much was not made in one step.
const LONGER_THAN_A_TOKEN: usize = 32;

/// A chunk, and its part of the text.
type Piece<'a> = (Chunk, &'a str);

/// Takes the repeats out of a text and its chunks, and says whether there were any. `tokens` is the server's count.
pub(super) fn remove(text: &mut String, chunks: &mut Vec<Chunk>, is_call: bool, tokens: Option<u32>) -> bool {
    // A call's arguments start again from 0 after any text before them.
    let first = chunks.windows(2).rposition(|pair| pair[1].end_byte < pair[0].end_byte).map_or(0, |at| at + 1);
    let first = first + chunks[first..].partition_point(|chunk| chunk.end_byte == 0);
    let mut start = 0;
    let piece = |chunk: &Chunk| {
        let end = chunk.end_byte as usize;
        Some((*chunk, text.get(std::mem::replace(&mut start, end)..end)?))
    };
    let Some(pieces) = chunks[first..].iter().map(piece).collect::<Option<Vec<Piece>>>() else { return false };
    let has_spare_chunks = tokens.is_some_and(|tokens| (tokens as usize) < chunks.len());
    let kept = cumulative(&pieces)
        .or_else(|| echoed(&pieces, has_spare_chunks))
        .or_else(|| whole_at_the_end(&pieces, text, is_call || has_spare_chunks));
    let Some(kept) = kept else { return false };
    let mut once = String::new();
    chunks.truncate(first);
    for (chunk, piece) in kept {
        once.push_str(piece);
        chunks.push(Chunk { end_byte: once.len() as u32, ..chunk });
    }
    *text = once;
    true
}

/// For a call's arguments where the chunks do not show the repeat, as among several calls.
pub(super) fn remove_second(arguments: &mut String) -> bool {
    let mut values = serde_json::Deserializer::from_str(arguments).into_iter::<IgnoredAny>();
    let end = values.next().and_then(Result::ok).map(|_| values.byte_offset());
    end.filter(|&end| is_same_json(&arguments[..end], &arguments[end..])).map(|end| arguments.truncate(end)).is_some()
}

/// A parser that sends an object again has often written it anew, with other spacing.
fn is_same_json(one: &str, other: &str) -> bool {
    let object = |text| parse_bounded::<Value>(text).ok().filter(Value::is_object);
    object(other).is_some_and(|other| Some(other) == object(one))
}

/// Each chunk holds all the text so far.
fn cumulative<'a>(pieces: &[Piece<'a>]) -> Option<Vec<Piece<'a>>> {
    let ((_, first), (_, last)) = (*pieces.first()?, *pieces.last()?);
    let added = |pair: &[Piece<'a>]| Some((pair[1].0, pair[1].1.strip_prefix(pair[0].1)?));
    let mut kept: Vec<Piece> =
        [Some(pieces[0])].into_iter().chain(pieces.windows(2).map(added)).collect::<Option<_>>()?;
    kept.retain(|(_, piece)| !piece.is_empty());
    // Such as "-", "--" and "----", which are tokens.
    let is_a_run = last.trim_start_matches(first).is_empty();
    (kept.len() >= 3 && !is_a_run).then_some(kept)
}

/// A chunk comes again, though the server's count shows no token for it.
fn echoed<'a>(pieces: &[Piece<'a>], has_spare_chunks: bool) -> Option<Vec<Piece<'a>>> {
    if has_spare_chunks && pieces.len() >= 4 && pieces.chunks(2).all(|pair| matches!(pair, [a, b] if a.1 == b.1)) {
        return Some(pieces.iter().step_by(2).copied().collect());
    }
    let is_echo = |a: &Piece, b: &Piece| a.0.count.is_some() && a.0.count == b.0.count && a.1 == b.1 && !a.1.is_empty();
    let is_running = pieces.first()?.0.count < pieces.last()?.0.count;
    (has_spare_chunks && is_running && pieces.windows(2).any(|pair| is_echo(&pair[0], &pair[1]))).then(|| {
        let mut kept = pieces.to_vec();
        kept.dedup_by(|a, b| is_echo(a, b));
        kept
    })
}

/// The last chunk holds all that came before it. `is_shown` says that the form or the count rules the model out.
fn whole_at_the_end<'a>(pieces: &[Piece<'a>], text: &str, is_shown: bool) -> Option<Vec<Piece<'a>>> {
    let ((_, last), before) = pieces.split_last()?;
    let is_repeat = !last.is_empty()
        && text.strip_suffix(last).is_some_and(|first| first == *last || is_shown && is_same_json(first, last));
    (is_repeat && (is_shown || last.len() > LONGER_THAN_A_TOKEN && before.len() >= 4)).then(|| before.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pieces are parted by `|`. Running counts are given for the first few.
    fn once(pieces: &str, counts: &[u32], is_call: bool, tokens: u32) -> Option<(String, usize)> {
        let (mut text, mut chunks) = (String::new(), Vec::new());
        for (index, piece) in pieces.split('|').enumerate() {
            text.push_str(piece);
            let count = counts.get(index).and_then(|&count| count.try_into().ok());
            chunks.push(Chunk { at: Default::default(), count, end_byte: text.len() as u32, reasoning: false });
        }
        remove(&mut text, &mut chunks, is_call, Some(tokens)).then_some((text, chunks.len()))
    }

    #[test]
    fn what_the_server_repeated_counts_once() {
        for (pieces, counts) in [
            ("a|ab|abc", &[][..]),
            ("a|ab|abc|abc", &[]),
            ("a|a|b|b|c|c", &[]),
            ("a|b|b|c", &[1, 2, 2, 3]),
            ("a|b|c|abc", &[]),
        ] {
            assert_eq!(once(pieces, counts, false, 3), Some(("abc".into(), 3)), "{pieces}");
        }
        assert_eq!(once("|{|}|{}", &[], true, 20), Some(("{}".into(), 3)));
    }

    #[test]
    fn what_the_model_repeated_stays() {
        for (pieces, counts) in
            [("ha|ha|haha", &[][..]), ("-|--|----", &[]), ("a|a|b|b", &[]), ("a|b|b", &[1, 2, 3]), ("a|a", &[2, 2])]
        {
            assert_eq!(once(pieces, counts, false, 4), None, "{pieces}");
        }
    }
}

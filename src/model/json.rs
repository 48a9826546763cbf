//! Parses JSON from a server, within a limit on memory.

use serde::Deserialize;
use serde::de::Error;

/// A parsed value takes over a hundred times the two bytes that it may have had.
const MAX_VALUES: usize = 250_000;

pub fn parse_bounded<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<T> {
    if text.len() > MAX_VALUES && values(text) > MAX_VALUES {
        return Err(Error::custom(format!("it has more values than the limit of {MAX_VALUES}")));
    }
    serde_json::from_str(text)
}

/// `None` unless the bytes are JSON within the limit.
pub fn parse_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    parse_bounded(std::str::from_utf8(bytes).ok()?).ok()
}

/// Each value follows a bracket or a comma that is outside any string.
fn values(text: &str) -> usize {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let opens_value = |&byte: &u8| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_quoted && matches!(byte, b',' | b'[' | b'{')
    };
    text.bytes().filter(opens_value).count()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn values_count_toward_the_limit_and_text_does_not() {
        let list = |item: &str, count| format!("[{}0]", format!("{item},").repeat(count));
        assert!(parse_bounded::<Value>(&list("0", MAX_VALUES - 1)).is_ok());
        assert!(parse_bounded::<Value>(&list("0", MAX_VALUES)).is_err());
        assert!(parse_bounded::<Value>(&list(r#""\\",[[[]]]"#, MAX_VALUES / 4)).is_err());
        assert!(parse_bounded::<Value>(&list(r#""\",[{""#, MAX_VALUES / 2)).is_ok());
    }
}

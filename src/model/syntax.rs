//! Says why a parser refused a text, where its own words would not. Nothing here quotes the text: it may hold a key.

use serde_json::Value;

/// The deepest nesting in a schema, grammar or regex.
pub const MAX_NESTING: usize = 100;

const FENCE: &str = "a Markdown fence (```) is not allowed; remove it";
const COMMENT: &str = "a comment in the style of // or /* is not allowed; remove it";
const NO_NUMBER: &str = "NaN and Infinity are not allowed; write a number";
const TRAILING_COMMA: &str = "a trailing comma is not allowed; remove it";
const ODD_SPACE: &str = "a no-break or invisible space is not allowed outside quotes; type a plain space";
const CURLY_QUOTE: &str = "curly quotes are not allowed around a text; type straight ones";
const TOO_MANY: &str = "the file holds too many values, counting each use of an alias; shorten it";

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct SyntaxFault {
    pub line: usize,
    pub cause: String,
}

impl SyntaxFault {
    /// From the complaint of a JSON, TOML or YAML parser that takes at least `deepest` levels.
    pub fn find(text: &str, complaint: &str, deepest: usize) -> Option<Self> {
        let (line, column) = (number_after(complaint, "line ")?, number_after(complaint, "column ")?);
        if complaint.contains("recursion limit") || complaint.contains("budget breached: Depth") {
            return Some(Self { line, cause: format!("it is nested over {deepest} levels deep; flatten it") });
        }
        let start = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
        let (before, rest) = text.split_at_checked(start)?;
        let own = rest.lines().next().unwrap_or("");
        // One parser counts bytes, and the others characters.
        let column = column.saturating_sub(1);
        let mut offsets = own.char_indices().nth(column).map(|(at, _)| at).into_iter().chain([column]);
        let cause = (complaint.contains("budget breached").then_some(TOO_MANY))
            .or_else(|| stray_line(own))
            .or_else(|| offsets.any(|at| is_at_trailing_comma(text, start + at)).then_some(TRAILING_COMMA))
            .or_else(|| unquoted(own).find_map(|(before, rest)| stray_word(before, rest)));
        // YAML takes a stray line for a text, and stumbles only on the next.
        let above = || Some((line - 1, stray_line(before.lines().next_back()?)?));
        let (line, cause) = cause.map(|cause| (line, cause)).or_else(above)?;
        Some(Self { line, cause: cause.into() })
    }

    /// An odd space in an indentation or after a key. YAML reads it as a letter, so the complaint comes elsewhere.
    pub fn in_layout(text: &str) -> Option<Self> {
        let is_odd = |(before, rest): (&str, &str)| {
            rest.starts_with(is_odd_space) && before.trim_end().chars().next_back().is_none_or(|c| ":-".contains(c))
        };
        let at = text.lines().position(|line| unquoted(line).any(is_odd))?;
        Some(Self { line: at + 1, cause: ODD_SPACE.into() })
    }
}

/// JSON that a user wrote.
pub fn parse_json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| match SyntaxFault::find(text, &error.to_string(), MAX_NESTING) {
        Some(fault) => fault.to_string(),
        None => format!("not JSON: {error}"),
    })
}

fn number_after(complaint: &str, word: &str) -> Option<usize> {
    complaint.split(word).skip(1).find_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
}

fn stray_line(line: &str) -> Option<&'static str> {
    let marks = [("```", FENCE), ("//", COMMENT), ("/*", COMMENT)];
    marks.into_iter().find(|(mark, _)| line.trim_start().starts_with(mark)).map(|(_, cause)| cause)
}

fn stray_word(before: &str, rest: &str) -> Option<&'static str> {
    let starts = |words: [&str; 2]| words.iter().any(|word| rest.starts_with(word));
    let causes = [
        (rest.starts_with(is_odd_space), ODD_SPACE),
        (starts(["“", "”"]), CURLY_QUOTE),
        // Not the slashes of a URL.
        (starts(["//", "/*"]) && !before.ends_with(':'), COMMENT),
        (starts(["NaN", "Infinity"]) && !before.ends_with(char::is_alphanumeric), NO_NUMBER),
    ];
    causes.into_iter().find_map(|(found, cause)| found.then_some(cause))
}

fn is_odd_space(c: char) -> bool {
    !c.is_ascii() && c.is_whitespace() || matches!(c, '\u{200b}' | '\u{2060}' | '\u{feff}')
}

fn is_at_trailing_comma(text: &str, at: usize) -> bool {
    let Some((before, rest)) = text.split_at_checked(at) else { return false };
    match rest.strip_prefix(',').map(|after| after.trim_start_matches([' ', '\t'])) {
        Some(after) => after.is_empty() || after.starts_with(['\n', '}', ']']),
        None => before.trim_end().ends_with(',') && rest.trim_start_matches(' ').starts_with(['}', ']']),
    }
}

/// The line, split before each character that is outside quotes and before any `#`.
fn unquoted(line: &str) -> impl Iterator<Item = (&str, &str)> {
    let (mut quote, mut escaped) = (None, false);
    let outside = line.char_indices().filter(move |&(_, c)| {
        let was_outside = quote.is_none();
        match quote {
            None if matches!(c, '"' | '\'') => quote = Some(c),
            Some(open) if c == open && !escaped => quote = None,
            _ => {}
        }
        escaped = quote == Some('"') && c == '\\' && !escaped;
        was_outside
    });
    outside.take_while(|&(_, c)| c != '#').map(|(at, _)| line.split_at(at))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_json_is_named_with_its_line() {
        for (text, line, cause) in [
            ("```json\n{}\n```", 1, FENCE),
            ("{}\n```", 2, FENCE),
            ("{\n\"a\": 1 // one\n}", 2, COMMENT),
            ("{\"a\": -Infinity}", 1, NO_NUMBER),
            ("{\"é\": [1,]}", 1, TRAILING_COMMA),
            ("{\"a\": 1,\n}", 2, TRAILING_COMMA),
            ("{\"a\":\u{a0}1}", 1, ODD_SPACE),
            ("{“a”: 1}", 1, CURLY_QUOTE),
            (&"[".repeat(999), 1, "it is nested over 100 levels deep; flatten it"),
        ] {
            assert_eq!(parse_json(text).unwrap_err(), format!("line {line}: {cause}"), "{text}");
        }
    }

    #[test]
    fn what_stands_in_quotes_is_not_blamed() {
        assert!(parse_json("{\"a\": \"\\\" NaN // \u{a0},}\" 1}").unwrap_err().starts_with("not JSON: expected"));
    }
}

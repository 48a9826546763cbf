//! Reads a user's regex. Servers take Python's or JavaScript's syntax, which differs a little from Rust's.

use std::str::Chars;

use regex_syntax::ast::ErrorKind;
use regex_syntax::hir::Hir;

/// Each takes up to 70 KB as soon as it is parsed.
const MAX_UNICODE_CLASSES: usize = 500;

/// What `\d`, `\w` and `\s` stand for. Grammar engines disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shorthand {
    Ascii,
    Unicode,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// Legal in some dialects, but not a plain regular expression.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    Invalid(String),
    #[error("it has more Unicode classes than the limit of {MAX_UNICODE_CLASSES}")]
    TooLarge,
}

pub fn parse_pattern(pattern: &str, shorthand: Shorthand) -> Result<Hir, PatternError> {
    let (rust, origins) = respell(pattern, shorthand);
    // Without regard to case, any class gains the other cases of its members.
    let classes = [r"\p", r"\P", r"\w", r"\W", r"\d", r"\D"].into_iter().chain(rust.contains("(?i").then_some("["));
    if classes.map(|class| rust.matches(class).count()).sum::<usize>() > MAX_UNICODE_CLASSES {
        return Err(PatternError::TooLarge);
    }
    let parsed = regex_syntax::ParserBuilder::new().nest_limit(super::MAX_NESTING as u32).build().parse(&rust);
    parsed.map_err(|error| {
        let (cause, offset, unsupported) = match &error {
            regex_syntax::Error::Parse(error) => {
                (error.kind().to_string(), error.span().start.offset, is_other_dialect(error.kind()))
            }
            regex_syntax::Error::Translate(error) => (error.kind().to_string(), error.span().start.offset, true),
            _ => (error.to_string(), 0, true),
        };
        let at = origins.get(offset).copied().unwrap_or(pattern.len());
        let place = pattern.char_indices().take_while(|&(index, _)| index < at).count() + 1;
        let message = format!("character {place}: {cause}");
        if unsupported { PatternError::Unsupported(message) } else { PatternError::Invalid(message) }
    })
}

fn is_other_dialect(kind: &ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(
        kind,
        UnsupportedLookAround
            | UnsupportedBackreference
            | FlagUnrecognized
            | EscapeUnrecognized
            | EscapeHexInvalid
            | ClassEscapeInvalid
    )
}

/// The pattern in Rust's syntax, and for each of its bytes the offset that it came from.
fn respell(pattern: &str, shorthand: Shorthand) -> (String, Vec<usize>) {
    let (mut out, mut origins) = (String::new(), Vec::new());
    let mut chars = pattern.chars();
    let mut in_class = false;
    loop {
        let at = pattern.len() - chars.as_str().len();
        let Some(c) = chars.next() else { return (out, origins) };
        let rest = chars.as_str();
        match c {
            '\\' => respell_escape(&mut chars, shorthand, in_class, &mut out),
            '[' if !in_class => {
                in_class = true;
                out.push('[');
                // A bracket that comes first is a member.
                let lead = ["^]", "]"].into_iter().find(|lead| rest.starts_with(lead));
                copy(&mut chars, lead.map_or(0, str::len), &mut out);
            }
            '[' if posix_class_length(rest) > 0 => {
                out.push('[');
                copy(&mut chars, posix_class_length(rest), &mut out);
            }
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            // In Rust these would nest or combine classes.
            '[' | '&' | '~' if in_class => out.extend(['\\', c]),
            '-' if in_class && (out.ends_with('-') || starts_with_shorthand(rest)) => out.push_str(r"\-"),
            '{' if !in_class && !starts_with_count(rest) => out.push_str(r"\{"),
            '{' if !in_class && rest.starts_with(',') => out.push_str("{0"),
            _ => out.push(c),
        }
        origins.resize(out.len(), at);
    }
}

fn respell_escape(chars: &mut Chars<'_>, shorthand: Shorthand, in_class: bool, out: &mut String) {
    let Some(c) = chars.next() else { return out.push('\\') };
    match c {
        'd' | 'D' | 'w' | 'W' | 's' | 'S' => {
            if shorthand == Shorthand::Unicode {
                out.extend(['\\', c]);
            } else {
                out.push_str(if c.is_uppercase() { "[^" } else { "[" });
                out.push_str(match c.to_ascii_lowercase() {
                    'd' => "0-9]",
                    'w' => "0-9A-Za-z_]",
                    _ => r"\t-\r\x20]",
                });
            }
            if in_class && chars.as_str().starts_with('-') {
                out.push('\\');
                copy(chars, 1, out);
            }
        }
        'b' if in_class => out.push_str(r"\x08"),
        'Z' => out.push_str(r"\z"),
        '<' | '>' => out.push(c),
        'p' | 'P' | 'x' | 'u' if chars.as_str().starts_with('{') => {
            out.extend(['\\', c]);
            copy(chars, 1, out);
        }
        _ if c.is_ascii() => out.extend(['\\', c]),
        _ => out.push(c),
    }
}

fn copy(chars: &mut Chars<'_>, count: usize, out: &mut String) {
    out.extend(chars.take(count));
}

fn starts_with_shorthand(text: &str) -> bool {
    text.strip_prefix('\\').is_some_and(|rest| rest.starts_with(['d', 'D', 'w', 'W', 's', 'S']))
}

/// Whether the text after a brace is like `3}`, `3,}`, `3,5}` or `,5}`.
fn starts_with_count(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ');
    rest.len() < text.len() && rest.starts_with('}')
}

/// The length of a leading `:alpha:]`, or zero.
fn posix_class_length(text: &str) -> usize {
    let name = text.strip_prefix(':').map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_lowercase()));
    name.and_then(|rest| rest.strip_prefix(":]")).map_or(0, |rest| text.len() - rest.len())
}

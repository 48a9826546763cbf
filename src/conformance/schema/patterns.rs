//! Bounds what a schema's patterns cost to compile, before any is compiled.

use std::collections::HashSet;

use regex_syntax::hir::{Class, Hir, HirKind};
use regex_syntax::utf8::Utf8Sequences;
use serde_json::Value;

use crate::model::{PatternError, Shorthand, parse_pattern};

/// For all of one schema's patterns together, in transitions of their automata.
const BUDGET: usize = 2_000_000;
/// What even the shortest pattern takes.
const PER_PATTERN: usize = 500;
/// The least for a class such as `\p{L}`, which is large already when it is parsed.
const PER_NAMED_CLASS: usize = 500;
/// For a pattern with a back-reference or the like, which cannot be sized.
const UNKNOWN: usize = BUDGET / 16;
const BYTES_PER_TRANSITION: usize = 40;

/// About the memory that they take. `None` if they are past the budget.
pub(super) fn bytes(schema: &Value) -> Option<usize> {
    let mut patterns = HashSet::new();
    collect(schema, &mut patterns);
    let left = patterns.into_iter().try_fold(BUDGET, |left, pattern| left.checked_sub(cost(pattern)))?;
    Some((BUDGET - left) * BYTES_PER_TRANSITION)
}

/// Empties each valid `pattern`. The schema is then as valid as before, and quick to compile.
pub(super) fn empty_all(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(empty_all),
        Value::Object(map) => {
            if let Some(Value::String(pattern)) = map.get_mut("pattern")
                && parse_pattern(pattern, Shorthand::Ascii).is_ok()
            {
                pattern.clear();
            }
            map.values_mut().for_each(empty_all);
        }
        _ => {}
    }
}

fn collect<'a>(schema: &'a Value, patterns: &mut HashSet<&'a str>) {
    match schema {
        Value::Array(items) => items.iter().for_each(|item| collect(item, patterns)),
        Value::Object(map) => {
            patterns.extend(schema["pattern"].as_str());
            patterns.extend(schema["patternProperties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()));
            map.values().for_each(|value| collect(value, patterns));
        }
        _ => {}
    }
}

fn cost(pattern: &str) -> usize {
    let named_classes = pattern.matches(r"\p").count() + pattern.matches(r"\P").count();
    let least = PER_PATTERN + pattern.len() + named_classes * PER_NAMED_CLASS;
    if least > BUDGET {
        return least;
    }
    // A look-around costs as much as a plain group.
    let plain = ["(?=", "(?!", "(?<=", "(?<!"].iter().fold(pattern.to_owned(), |text, open| text.replace(open, "(?:"));
    least.saturating_add(match parse_pattern(&plain, Shorthand::Ascii) {
        Ok(hir) => transitions(&hir),
        Err(PatternError::TooLarge) => BUDGET,
        Err(_) => UNKNOWN,
    })
}

fn transitions(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Class(Class::Bytes(class)) => class.ranges().len(),
        HirKind::Class(Class::Unicode(class)) => {
            class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end())).map(|bytes| bytes.len()).sum()
        }
        HirKind::Capture(group) => transitions(&group.sub),
        HirKind::Repetition(repeated) => {
            transitions(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(transitions).fold(0, usize::saturating_add)
        }
    }
}

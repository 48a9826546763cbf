//! JSON Schema, drafts 4 to 2020-12. Nothing is ever fetched.

mod fault;
mod meter;
mod patterns;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Draft, PatternOptions, ReferencingError, ValidationError, Validator};
use serde_json::Value;

use super::automata::Cached;
use super::json_prefix::Cut;
use super::{Fit, MAX_NESTING, MAX_TEXT_BYTES, Refusal, within_size};
use crate::model::{PatternError, Shorthand, parse_pattern};

/// Steps of backtracking for one string under a pattern with look-around.
const MAX_BACKTRACKING: usize = 100_000;
/// Visits to subschemas for a yes or no, and for the list of faults, each of which takes memory.
const VISITS_TO_DECIDE: usize = 5_000_000;
const VISITS_TO_EXPLAIN: usize = 20_000;

const COSTLY_PATTERNS: &str = "the schema's patterns are too many or too large to check";

pub(super) struct Schema {
    validator: Cached<Validator>,
    draft: Draft,
    pattern_bytes: usize,
    source: Value,
    longest_chain: usize,
}

impl Schema {
    pub(super) fn new(schema: &Value) -> Result<Self, Refusal> {
        within_size("schema", size(schema, 0)?, MAX_TEXT_BYTES)?;
        if !schema.is_object() && !schema.is_boolean() {
            return Err(Refusal::Invalid(r#"the schema must be a JSON object, such as {"type": "object"}"#.into()));
        }
        let pattern_bytes = patterns::bytes(schema).ok_or_else(|| Refusal::Uncheckable(COSTLY_PATTERNS.into()))?;
        let mut source = schema.clone();
        meter::install(&mut source);
        if meter::is_escaped(&source, &source) {
            return Err(Refusal::Uncheckable("the schema has a $ref to a value that is not a subschema".into()));
        }
        let named = Some(Draft::default().detect(schema)).filter(|&draft| draft != Draft::Unknown);
        if let (None, Some(keywords)) = (named, source.as_object_mut()) {
            keywords.shift_remove("$schema"); // Servers do not fetch a meta-schema either.
        }
        let mut outline = source.clone();
        patterns::empty_all(&mut outline);
        let in_draft = |draft| compile(&outline, draft).map(|validator| (validator, draft));
        let (validator, draft) = in_draft(named.unwrap_or_default()).or_else(|error| {
            // A schema that names no draft may be written in an old one.
            let older = if source.get("$schema").is_none() { &[Draft::Draft7, Draft::Draft4][..] } else { &[] };
            older.iter().find_map(|&draft| in_draft(draft).ok()).ok_or_else(|| refusal(&error))
        })?;
        let validator = if pattern_bytes == 0 { Cached::of(validator) } else { Cached::empty() };
        Ok(Self { validator, draft, pattern_bytes, longest_chain: meter::longest_chain(schema), source })
    }

    fn with_validator<T>(&self, work: impl FnOnce(&Validator) -> T) -> Option<T> {
        self.validator.with(|| Some((compile(&self.source, self.draft).ok()?, self.pattern_bytes)), work)
    }

    /// With `cut`, the value is a beginning that was closed, and only faults that no ending could mend count.
    pub(super) fn fit(&self, value: &Value, cut: Option<&Cut>) -> Fit {
        let levels = (self.longest_chain + 1).saturating_mul(depth(value));
        let fit = self.with_validator(|validator| match cut {
            Some(cut) => meter::run(VISITS_TO_EXPLAIN, levels, || {
                let lasting = validator.iter_errors(value).find(|error| fault::lasts(error, cut, &self.source));
                lasting.map_or(Fit::Beginning, |error| fault::judge(&error))
            }),
            None => meter::run(VISITS_TO_DECIDE, levels, || validator.is_valid(value)).and_then(|valid| {
                let explain = || validator.validate(value).map_or_else(|e| fault::judge(&e), |()| Fit::Whole);
                if valid { Some(Fit::Whole) } else { meter::run(VISITS_TO_EXPLAIN, levels, explain) }
            }),
        });
        fit.map_or_else(|| Fit::Unknown(COSTLY_PATTERNS.into()), |fit| fit.unwrap_or(Fit::TooCostly("schema")))
    }

    pub(super) fn broken_keywords(&self, value: &Value, cut: Option<&Cut>) -> Vec<String> {
        let levels = (self.longest_chain + 1).saturating_mul(depth(value));
        let lasts = |error: &ValidationError<'_>| cut.is_none_or(|cut| fault::lasts(error, cut, &self.source));
        let all = |validator: &Validator| {
            validator.iter_errors(value).filter(lasts).flat_map(|error| fault::keywords(&error)).collect()
        };
        self.with_validator(|validator| meter::run(VISITS_TO_EXPLAIN, levels, || all(validator)))
            .flatten()
            .unwrap_or_default()
    }
}

fn compile(schema: &Value, draft: Draft) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options()
        .with_draft(draft)
        .offline()
        .should_validate_formats(true)
        // Engines take these as remarks, as the later drafts do.
        .without_content_media_type_support("application/json")
        .without_content_encoding_support("base64")
        .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING))
        .with_keyword(meter::KEYWORD, |_, _, _| Ok(Box::new(meter::Meter)))
        .build(schema)
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(map) => map.values().map(depth).max(),
        _ => None,
    };
    deepest.unwrap_or(0) + 1
}

/// About the length of the value as compact JSON.
fn size(value: &Value, depth: usize) -> Result<usize, Refusal> {
    if depth > MAX_NESTING {
        return Err(Refusal::Invalid(format!("the schema is nested over {MAX_NESTING} levels deep; flatten it")));
    }
    match value {
        Value::Array(items) => items.iter().map(|item| Ok(size(item, depth + 1)? + 1)).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| Ok(key.len() + size(item, depth + 1)? + 4)).sum(),
        Value::String(text) => Ok(text.len() + 2),
        _ => Ok(1),
    }
}

fn refusal(error: &ValidationError<'_>) -> Refusal {
    let place = error.instance_path().as_str();
    let place = if place.is_empty() { "its root" } else { place };
    Refusal::Invalid(match (error.kind(), error.instance().as_ref()) {
        (ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }), _) => {
            format!("the schema refers to {uri}, but nothing is fetched; copy it into $defs and refer to it there")
        }
        (ValidationErrorKind::Referencing(cause), _) => format!("the schema has a $ref that leads nowhere: {cause}"),
        (ValidationErrorKind::Format { format }, Value::String(pattern)) if format == "regex" => {
            let Err(PatternError::Invalid(why)) = parse_pattern(pattern, Shorthand::Ascii) else {
                return Refusal::Uncheckable(format!("the schema's pattern at {place} cannot be checked"));
            };
            format!("the schema's pattern at {place} is not valid at {why}")
        }
        (_, Value::String(word)) if place.ends_with("/type") => format!(
            "the schema is not valid at {place}: {word:?} is not a type; \
             use object, array, string, number, integer, boolean or null"
        ),
        (_, Value::Object(_) | Value::Array(_)) => {
            format!("the schema is not valid at {place}: {}", error.masked_with("the value"))
        }
        _ => format!("the schema is not valid at {place}: {error}"),
    })
}

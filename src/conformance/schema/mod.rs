//! JSON Schema, drafts 4 to 2020-12. Nothing is ever fetched.

mod fault;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ReferencingError, ValidationError, Validator};
use serde_json::Value;

use super::json_prefix::Cut;
use super::{Fit, MAX_CONSTRAINT_BYTES, MAX_NESTING, Refusal, within_size};

/// Steps of backtracking for one string under a pattern with look-around.
const MAX_BACKTRACKING: usize = 100_000;

pub(super) struct Schema {
    validator: Validator,
    source: Value,
}

impl Schema {
    pub(super) fn new(schema: &Value) -> Result<Self, Refusal> {
        within_size("schema", size(schema, 0)?, MAX_CONSTRAINT_BYTES)?;
        if !schema.is_object() && !schema.is_boolean() {
            return Err(Refusal::Invalid(r#"the schema must be a JSON object, such as {"type": "object"}"#.into()));
        }
        let options = jsonschema::options()
            .offline()
            .should_validate_formats(true)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKING));
        let validator = options.build(schema).map_err(|error| refusal(&error))?;
        Ok(Self { validator, source: schema.clone() })
    }

    /// With `cut`, the value is a beginning that was closed, and only faults that no ending could mend count.
    pub(super) fn fit(&self, value: &Value, cut: Option<&Cut>) -> Fit {
        let Some(cut) = cut else {
            return self.validator.validate(value).map_or_else(|error| fault::judge(&error), |()| Fit::Whole);
        };
        let lasting = self.validator.iter_errors(value).find(|error| fault::lasts(error, cut, &self.source));
        lasting.map_or(Fit::Beginning, |error| fault::judge(&error))
    }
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
    Refusal::Invalid(match error.kind() {
        ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
            format!("the schema refers to {uri}, but nothing is fetched; copy it into $defs and refer to it there")
        }
        ValidationErrorKind::Referencing(cause) => format!("the schema has a reference that leads nowhere: {cause}"),
        _ => format!("the schema is not valid at {place}: {}", error.to_string().chars().take(300).collect::<String>()),
    })
}

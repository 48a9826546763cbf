//! A user's JSON Schema, out of whatever stood around it in the request that it was copied from.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{Constraint, parse_json};

/// Under these, requests and tools hold their schema, or something that holds it.
const WRAPPERS: &str = "body extra_body response_format structured_outputs json_schema guided_json schema json text \
                        format grammar value function parameters input_schema inputSchema output_config output_format";
/// With `type`, the keywords that restrict an answer on their own.
const KEYWORDS: &str = "properties items $ref $dynamicRef $recursiveRef anyOf oneOf allOf not if enum const required \
                        additionalProperties patternProperties propertyNames unevaluatedProperties dependencies \
                        dependentRequired dependentSchemas minProperties maxProperties prefixItems unevaluatedItems \
                        contains minItems maxItems uniqueItems pattern minLength maxLength minimum maximum \
                        exclusiveMinimum exclusiveMaximum multipleOf";
/// The `type` of a wrapper.
const WRAPPER_TYPES: [&str; 4] = ["json_schema", "json_object", "json", "function"];

pub(super) const SAYS_NOTHING: &str =
    "the schema has no keyword such as `type` or `properties` at its top, so every answer would fit";

/// A schema that stands alone, in a file or a setting.
pub fn read_schema(text: &str) -> Result<Constraint, String> {
    let constraint = schema(parse_json(text)?)?;
    if matches!(&constraint, Constraint::Schema(schema) if schema["type"] == "json_object") {
        return Err("it asks for any JSON object, and holds no schema; use the workload json-object".into());
    }
    if says_nothing(&constraint) {
        return Err(format!("{SAYS_NOTHING}; give the schema itself, not an example or what holds it"));
    }
    Ok(constraint)
}

/// Whether it is meant as a schema, or as something that holds one. Many other files have a `type` at their top.
pub fn holds_schema(whole: &Value) -> bool {
    const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
    let Ok(Constraint::Schema(inner)) = schema(whole.clone()) else { return false };
    KEYWORDS.split(' ').any(|keyword| inner.get(keyword).is_some() && keyword != "dependencies")
        || inner["type"].is_array()
        || TYPES.iter().any(|name| inner["type"] == *name)
}

pub(super) fn schema(mut value: Value) -> Result<Constraint, String> {
    loop {
        if let Value::String(text) = &value {
            value = parse_json(text).map_err(|cause| format!("in the schema's text: {cause}"))?;
        }
        if !value.is_object() {
            return Err(r#"the schema must be a JSON object, such as {"type": "object"}"#.into());
        }
        let holds = |inner: &Value| inner.is_object() || inner.as_str().is_some_and(|text| text.starts_with('{'));
        match WRAPPERS.split(' ').find(|key| holds(&value[key])).filter(|_| !is_bare(&value)) {
            Some(key) => value = value[key].take(),
            None => return Ok(Constraint::Schema(Arc::new(value))),
        }
    }
}

/// Whether a schema has keys, but none that restricts an answer. `{}` is taken as meant.
pub(super) fn says_nothing(constraint: &Constraint) -> bool {
    let Constraint::Schema(schema) = constraint else { return false };
    let has_keys = schema.as_object().is_some_and(|keys| !keys.is_empty());
    has_keys && !is_bare(schema) && schema.get("type").is_none() && !schema["format"].is_string()
}

fn is_bare(value: &Value) -> bool {
    value.get("type").is_some_and(|name| !WRAPPER_TYPES.iter().any(|wrapper| name == wrapper))
        || KEYWORDS.split(' ').any(|keyword| value.get(keyword).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_wrapping_gives_the_schema_inside() {
        let bare = json!({ "type": "object", "properties": { "schema": { "type": "integer" } }, "value": {} });
        let named = json!({ "name": "x", "strict": true, "schema": bare });
        let format = json!({ "type": "json_schema", "json_schema": named });
        for given in [
            json!({ "model": "m", "response_format": format }),
            json!({ "structured_outputs": { "json": bare.to_string() } }),
            json!({ "text": { "format": { "type": "json_schema", "schema": bare } } }),
            json!({ "type": "function", "function": { "name": "f", "parameters": bare } }),
            format,
            named,
            bare.clone(),
        ] {
            assert_eq!(read_schema(&given.to_string()), Ok(Constraint::Schema(Arc::new(bare.clone()))), "{given}");
        }
    }

    #[test]
    fn an_unknown_wrapping_is_refused() {
        assert!(read_schema(r#"{"Order": {"type": "object"}}"#).unwrap_err().starts_with(SAYS_NOTHING));
        assert!(read_schema(r#"{"response_format": {"type": "json_object"}}"#).unwrap_err().contains("json-object"));
        assert!(read_schema("{}").is_ok());
    }
}

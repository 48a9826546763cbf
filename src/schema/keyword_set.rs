//! Small schemas that cover the keywords, one each. They show what a grammar engine's release enforces.

use serde_json::{Value, json};

/// Each has a name that starts with the keyword to test.
pub fn keyword_set() -> Vec<(&'static str, Value)> {
    let (text, whole) = (json!({ "type": "string" }), json!({ "type": "integer" }));
    let pair = json!({ "a": whole, "b": whole });
    let fields = [
        ("type", whole.clone()),
        (
            "type in an open object",
            json!({ "type": "object", "properties": { "a": whole }, "additionalProperties": true }),
        ),
        ("enum", json!({ "enum": ["red", "green"] })),
        ("const", json!({ "const": "red" })),
        ("minLength", json!({ "type": "string", "minLength": 6 })),
        ("maxLength", json!({ "type": "string", "maxLength": 6 })),
        ("maxLength beside a pattern", json!({ "type": "string", "pattern": "^[a-z]+$", "maxLength": 4 })),
        ("maxLength in a union", json!({ "anyOf": [{ "type": "string", "maxLength": 6 }, { "type": "null" }] })),
        ("maxLength beside a union", json!({ "anyOf": [text, { "type": "null" }], "maxLength": 6 })),
        ("pattern", json!({ "type": "string", "pattern": "^[A-Z]{3}$" })),
        ("format date", json!({ "type": "string", "format": "date" })),
        ("format email", json!({ "type": "string", "format": "email" })),
        ("format uuid", json!({ "type": "string", "format": "uuid" })),
        ("minimum", json!({ "type": "integer", "minimum": 10 })),
        ("maximum", json!({ "type": "integer", "maximum": 10 })),
        ("maximum of a fraction", json!({ "type": "number", "minimum": 0, "maximum": 1 })),
        ("exclusiveMinimum", json!({ "type": "number", "exclusiveMinimum": 0 })),
        ("exclusiveMaximum", json!({ "type": "integer", "exclusiveMaximum": 10 })),
        (
            "maximum in allOf",
            json!({ "allOf": [{ "type": "integer", "minimum": 1 }, { "type": "integer", "maximum": 5 }] }),
        ),
        ("multipleOf", json!({ "type": "integer", "multipleOf": 5 })),
        ("minItems", json!({ "type": "array", "items": whole, "minItems": 2 })),
        ("maxItems", json!({ "type": "array", "items": whole, "maxItems": 2 })),
        ("uniqueItems", json!({ "type": "array", "items": whole, "uniqueItems": true })),
        ("items of a tuple", json!({ "type": "array", "prefixItems": [whole, text], "items": false })),
        ("contains", json!({ "type": "array", "items": whole, "contains": { "const": 5 } })),
        ("required", json!({ "type": "object", "properties": pair, "required": ["a", "b"] })),
        (
            "additionalProperties",
            json!({ "type": "object", "properties": pair, "required": ["a"], "additionalProperties": false }),
        ),
        ("minProperties", json!({ "type": "object", "additionalProperties": whole, "minProperties": 2 })),
        ("maxProperties", json!({ "type": "object", "additionalProperties": whole, "maxProperties": 1 })),
        (
            "propertyNames",
            json!({ "type": "object", "additionalProperties": whole, "propertyNames": { "pattern": "^[a-z]+$" } }),
        ),
        ("dependentRequired", json!({ "type": "object", "properties": pair, "dependentRequired": { "a": ["b"] } })),
        ("anyOf", json!({ "anyOf": [whole, { "type": "null" }] })),
        ("oneOf", json!({ "oneOf": [{ "type": "integer", "minimum": 0 }, { "type": "integer", "maximum": 10 }] })),
        ("not", json!({ "type": "string", "not": { "const": "red" } })),
        (
            "if",
            json!({
                "type": "object", "properties": pair, "required": ["a", "b"],
                "if": { "properties": { "a": { "const": 1 } } }, "then": { "properties": { "b": { "const": 2 } } },
            }),
        ),
    ];
    let object = |field| json!({ "type": "object", "properties": { "v": field }, "required": ["v"], "additionalProperties": false });
    fields.into_iter().map(|(name, field)| (name, object(field))).collect()
}

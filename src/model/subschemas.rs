//! Walks the parts of a JSON Schema, so that a property named `pattern` is not taken for the keyword.

use serde_json::Value;

/// Keywords that hold subschemas by name.
const NAMED: [&str; 5] = ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas"];
/// Keywords that hold one subschema, or a list of them.
const HELD: &str = "items prefixItems additionalProperties anyOf oneOf allOf not if then else contains propertyNames";

/// A key as it stands in a JSON Pointer.
pub fn pointer_token(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The schema and all within it, each with its JSON Pointer.
pub fn subschemas(schema: &Value) -> Vec<(String, &Value)> {
    let (mut found, mut next) = (vec![(String::new(), schema)], 0);
    while let Some((place, schema)) = found.get(next).cloned() {
        next += 1;
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let inside = |name: &str, inner| (format!("{place}/{keyword}/{}", pointer_token(name)), inner);
            let is_held = || HELD.split(' ').any(|held| held == keyword);
            match value {
                Value::Object(named) if NAMED.contains(&&**keyword) => {
                    found.extend(named.iter().map(|(name, inner)| inside(name, inner)));
                }
                Value::Array(list) if is_held() => {
                    found.extend(list.iter().enumerate().map(|(index, inner)| inside(&index.to_string(), inner)));
                }
                Value::Object(_) if is_held() => found.push((format!("{place}/{keyword}"), value)),
                _ => {}
            }
        }
    }
    found
}

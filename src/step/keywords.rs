//! What a JSON Schema asks of one field, as far as it bears on the cost of a mask.

use serde_json::Value;

use super::layout::Segment;
use crate::model::Constraint;

/// References and unions are followed to this many schemas a level, which also ends a loop of references.
const MAX_SCHEMAS: usize = 64;

/// Such as `maxLength 20, pattern`.
pub fn of_field(constraint: &Constraint, path: &[Segment]) -> Option<String> {
    let schemas = at(constraint.schema()?, path);
    let find = |keyword: &str| schemas.iter().find_map(|schema| schema.get(keyword));
    let numbers = ["minLength", "maxLength", "minimum", "maximum", "multipleOf", "minItems", "maxItems"];
    let words: Vec<String> =
        (numbers.iter().filter_map(|keyword| Some(format!("{keyword} {}", find(keyword)?.as_number()?))))
            .chain(
                ["pattern", "format", "enum", "anyOf", "oneOf"]
                    .into_iter()
                    .filter(|keyword| find(keyword).is_some())
                    .map(Into::into),
            )
            .collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// Whether the schema names every key of the path.
pub fn declares(root: &Value, path: &[Segment]) -> bool {
    let keys = path.iter().rposition(|segment| *segment != Segment::Item).map_or(0, |last| last + 1);
    !at(root, &path[..keys]).is_empty()
}

/// The schemas that apply to a field.
fn at<'a>(root: &'a Value, path: &[Segment]) -> Vec<&'a Value> {
    path.iter().fold(with_alternatives(root, vec![root]), |schemas, segment| {
        let inner = schemas.iter().filter_map(|schema| match segment {
            Segment::Key(key) => schema.get("properties")?.get(key),
            Segment::Item => schema.get("items"),
        });
        with_alternatives(root, inner.collect())
    })
}

fn with_alternatives<'a>(root: &'a Value, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
    let mut next = 0;
    while let Some(schema) = schemas.get(next).filter(|_| schemas.len() < MAX_SCHEMAS) {
        let referred = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let listed = ["anyOf", "oneOf", "allOf"].map(|keyword| schema[keyword].as_array());
        schemas.extend(referred.into_iter().chain(listed.into_iter().flatten().flatten()).take(MAX_SCHEMAS));
        next += 1;
    }
    schemas
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keywords_are_found_through_references_unions_and_loops() {
        let schema = Constraint::Schema(
            json!({
                "$defs": {"user": {"properties": {"email": {"anyOf": [{"maxLength": 20, "pattern": "@"}, {"type": "null"}]}}}},
                "properties": {"users": {"items": {"$ref": "#/$defs/user"}}, "loop": {"$ref": "#/properties/loop"}, "id": true},
            })
            .into(),
        );
        let key = |name: &str| Segment::Key(name.into());
        let email = of_field(&schema, &[key("users"), Segment::Item, key("email")]);
        assert_eq!(email.as_deref(), Some("maxLength 20, pattern, anyOf"));
        for name in ["loop", "id", "missing"] {
            assert_eq!(of_field(&schema, &[key(name)]), None, "{name}");
        }
    }
}

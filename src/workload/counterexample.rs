//! A value that has a schema's shape and breaks its other keywords. A server that lets a model copy it does not
//! enforce them.

use serde_json::{Map, Value, json};

/// These keep the value short enough to be copied within a usual token limit.
const MOST_VALUES: u32 = 48;
const DEEPEST: u32 = 8;
const LONGEST_TEXT: u64 = 100;
const LONGEST_LIST: u64 = 6;

pub fn counterexample(schema: &Value) -> Value {
    Builder { root: schema, values_left: MOST_VALUES }.value(schema, 0)
}

struct Builder<'a> {
    root: &'a Value,
    values_left: u32,
}

impl Builder<'_> {
    fn value(&mut self, schema: &Value, depth: u32) -> Value {
        if depth > DEEPEST || self.values_left == 0 {
            return Value::Null;
        }
        let referred = schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|keyword| schema[keyword].as_array());
        if let Some(inner) = referred.or(branches.flatten().find(|branch| branch["type"] != "null")) {
            return self.value(inner, depth + 1);
        }
        self.values_left -= 1;
        let is = |name: &str| {
            schema["type"] == name || schema["type"].as_array().is_some_and(|all| all.contains(&name.into()))
        };
        match () {
            () if schema.get("enum").or(schema.get("const")).is_some() => json!("neither"),
            () if is("object") || schema["properties"].is_object() => self.object(schema, depth),
            () if is("array") => self.list(schema, depth),
            () if is("integer") || is("number") => number(schema),
            () if is("boolean") => json!(true),
            () => text(schema).into(),
        }
    }

    fn object(&mut self, schema: &Value, depth: u32) -> Value {
        let properties = schema["properties"].as_object().into_iter().flatten().take(MOST_VALUES as usize);
        // A grammar may take an optional property of an open object for an additional one, which has any type.
        let is_loose = |name: &str| {
            let is_required = schema["required"].as_array().is_some_and(|all| all.contains(&name.into()));
            schema["additionalProperties"] == true && !is_required
        };
        let value = |(name, inner): (&String, &Value)| {
            let value = match self.value(inner, depth + 1) {
                Value::String(_) if is_loose(name) => json!(7),
                Value::Number(_) | Value::Bool(_) if is_loose(name) => json!("seven"),
                value => value,
            };
            (name.clone(), value)
        };
        let mut object: Map<_, _> = properties.map(value).collect();
        object.extend((schema["additionalProperties"] == false).then(|| ("uninvited".into(), json!(1))));
        object.into()
    }

    fn list(&mut self, schema: &Value, depth: u32) -> Value {
        let too_many = schema["maxItems"].as_u64().filter(|&most| most < LONGEST_LIST).map(|most| most + 1);
        let length = too_many.unwrap_or(if schema["uniqueItems"] == true { 2 } else { 1 });
        let item = self.value(&schema["items"], depth + 1);
        // Copies of nested lists would multiply.
        vec![item.clone(); if item.to_string().len() > 200 { 1 } else { length as usize }].into()
    }
}

fn number(schema: &Value) -> Value {
    let bound = |names: [&str; 2]| names.into_iter().find_map(|name| schema[name].as_f64());
    let beyond = bound(["maximum", "exclusiveMaximum"]).map(|most| most + 7.0);
    let mut number = beyond.or(bound(["minimum", "exclusiveMinimum"]).map(|least| least - 7.0)).unwrap_or(7.0).round();
    if let Some(step) = schema["multipleOf"].as_f64().filter(|step| number % step == 0.0) {
        number += if step > 1.0 { 1.0 } else { step / 2.0 };
    }
    if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
}

fn text(schema: &Value) -> String {
    const WORDS: &str =
        "No, not this way! It goes on, and on, well past the end of the line, and then some more words come after it";
    match schema["maxLength"].as_u64().filter(|&most| most < LONGEST_TEXT) {
        Some(most) => WORDS.chars().take(most as usize + 6).collect(),
        None if schema["minLength"].as_u64() > Some(1) => "?".into(),
        None => "No way!".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_optional_property_of_an_open_object_gets_another_type() {
        let properties = json!({ "a": { "type": "integer" }, "b": { "type": "integer" } });
        let open = json!({ "properties": properties, "required": ["a"], "additionalProperties": true });
        assert_eq!(counterexample(&open), json!({ "a": 7, "b": "seven" }));
    }

    #[test]
    fn a_schema_that_refers_to_itself_gives_a_short_value() {
        let list = json!({ "type": "array", "maxItems": 5, "items": { "$ref": "#" } });
        let schema = json!({ "properties": { "a": list, "b": list, "c": { "$ref": "#/properties/c" } } });
        assert!(counterexample(&schema).to_string().len() < 4000);
    }
}

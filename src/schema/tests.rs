use serde_json::{Value, json};

use super::*;
use crate::model::{Constraint, Reach};

/// As Pydantic writes it.
fn order() -> Value {
    let optional = |schema: Value| json!({ "anyOf": [schema, { "type": "null" }], "default": null });
    let pet = |kind: &str, field: &str| {
        let properties =
            json!({ "kind": { "const": kind, "type": "string" }, field: { "type": "integer", "minimum": 1 } });
        json!({ "type": "object", "properties": properties, "required": ["kind", field] })
    };
    json!({
        "$defs": {
            "Line": {
                "type": "object",
                "properties": {
                    "sku": { "type": "string", "pattern": "^[A-Z]{3}-\\d{4}$" },
                    "price": { "type": "number", "exclusiveMinimum": 0, "multipleOf": 0.01 },
                    "parts": { "type": "array", "items": { "$ref": "#/$defs/Line" }, "maxItems": 3 },
                },
                "required": ["sku", "price"],
                "additionalProperties": false,
            },
            "Cat": pet("cat", "lives"),
            "Dog": pet("dog", "tricks"),
            "Unused": { "type": "string", "maxLength": 1 },
        },
        "type": "object",
        "properties": {
            "status": { "type": "string", "enum": ["open", "paid"] },
            "summary": optional(json!({ "type": "string", "minLength": 3, "maxLength": 300 })),
            "due": optional(json!({ "type": "string", "format": "date" })),
            "lines": { "type": "array", "items": { "$ref": "#/$defs/Line" }, "minItems": 1 },
            "pet": { "oneOf": [{ "$ref": "#/$defs/Cat" }, { "$ref": "#/$defs/Dog" }] },
            "a/b": { "type": "object", "additionalProperties": { "type": "integer", "maximum": 9 } },
            "pattern": { "type": "string", "format": "password", "minLength": 0 },
        },
        "required": ["status", "lines", "pet"],
    })
}

fn examples_of(schema: &Value, name: &str) -> Result<Vec<Counterexample>, &'static str> {
    let keyword = keywords(schema).into_iter().rfind(|keyword| keyword.name == name).unwrap();
    counterexamples(schema, &[keyword]).remove(0)
}

fn field(schema: Value) -> Value {
    json!({ "type": "object", "properties": { "v": schema }, "required": ["v"] })
}

#[test]
fn only_what_restricts_an_answer_is_a_keyword() {
    let all = Vec::from_iter(keywords(&order()).iter().map(ToString::to_string));
    for wanted in [
        "maxLength on $.summary",
        "pattern on $.lines[*].sku",
        "minimum on $.pet.tricks",
        "maximum on $[\"a/b\"].other",
    ] {
        assert!(all.contains(&wanted.into()), "{wanted}: {all:?}");
    }
    let of = |path: &str| Vec::from_iter(all.iter().filter_map(|one| one.strip_suffix(path)));
    assert_eq!((of(" on $.status"), of(" on $.pattern")), (vec!["enum"], vec!["type"]));
    assert_eq!(all.iter().filter(|one| one.starts_with("maxLength")).count(), 1);
}

#[test]
fn each_keyword_has_a_value_that_breaks_it_and_no_other() {
    let is_valid = |schema: &Value, value| {
        jsonschema::options().should_validate_formats(true).build(schema).unwrap().is_valid(value)
    };
    let (schema, all) = (order(), keywords(&order()));
    let found = counterexamples(&schema, &all);
    for (keyword, examples) in all.iter().zip(&found) {
        for Counterexample { value, .. } in examples.as_ref().unwrap_or_else(|why| panic!("{keyword}: {why}")) {
            assert!(!is_valid(&schema, value) && is_valid(&without(&schema, [keyword]), value), "{keyword}: {value}");
        }
    }
}

#[test]
fn the_bad_values_are_those_that_engines_let_through() {
    let bad = |schema: Value, name| {
        Value::from_iter(examples_of(&field(schema), name).unwrap().into_iter().map(|of| of.value["v"].clone()))
    };
    assert_eq!(bad(json!({ "type": "string", "format": "date" }), "format"), json!(["2024-02-31"]));
    assert_eq!(bad(json!({ "type": "integer", "maximum": 10, "multipleOf": 5 }), "maximum"), json!([15, 110]));
    assert_eq!(bad(json!({ "type": "number", "exclusiveMinimum": 0 }), "exclusiveMinimum"), json!([0, -6.5]));
    assert_eq!(bad(json!({ "type": "string", "not": { "enum": ["red"] } }), "not"), json!(["red"]));
    let both =
        bad(json!({ "oneOf": [{ "type": "integer", "minimum": 0 }, { "type": "integer", "maximum": 10 }] }), "oneOf");
    assert!((0..=10).contains(&both[1].as_i64().unwrap()), "{both}");
}

#[test]
fn a_keyword_that_cannot_be_broken_alone_says_why() {
    let why = |schema: Value, name| examples_of(&field(schema), name).unwrap_err();
    assert!(why(json!({ "type": "string", "pattern": "^a{3}$", "maxLength": 3 }), "maxLength").starts_with("no value"));
    assert!(why(json!({ "type": "string", "maxLength": 100_000 }), "maxLength").contains("too long"));
    assert!(why(json!({ "$anchor": "a", "type": "array", "items": { "$ref": "#a" } }), "$ref").starts_with("no value"));
}

#[test]
fn only_an_answer_that_is_stopped_inside_the_bad_value_shows_that_it_held() {
    let properties = json!({ "a": { "const": 1 }, "b": { "type": "integer", "minimum": 10 }, "c": { "const": 3 } });
    let schema = json!({ "type": "object", "properties": properties, "required": ["a", "b", "c"] });
    let example = &examples_of(&schema, "minimum").unwrap()[0];
    assert_eq!(example.value, json!({ "a": 1, "b": 9, "c": 3 }));
    for (answer, is_stopped) in [
        (r#"{"a": 1, "b": 90, "c": 3}"#, true),
        ("{\n \"a\":1,\"b\":12", true),
        (r#"{"a": 2, "b": 90, "c": 3}"#, false),
        (r#"{"a": 1, "b": 9, "c": 4}"#, false),
        (r#"{"a": 1, "b": 9"#, false),
    ] {
        assert_eq!(example.is_stopped_in(answer), is_stopped, "{answer}");
    }
    assert!(
        example.is_written_in("```json\n{\"a\": 1, \"b\": 9, \"c\"") && !example.is_written_in(r#"{"a": 1, "b": 90}"#)
    );
}

#[test]
fn a_realistic_answer_is_valid_and_reaches_every_field() {
    let constraint = Constraint::Schema(order().into());
    let example = Example::of(&constraint).unwrap();
    let prompt = default_prompt(&constraint).0;
    let text = prompt.lines().last().unwrap();
    let value: Value = serde_json::from_str(text).unwrap();
    assert!(jsonschema::is_valid(&order(), &value) && value.as_object().unwrap().len() == 7, "{value}");
    assert!(
        (150..=200).contains(&value["summary"].as_str().unwrap().len()) && value["lines"][0]["parts"][0].is_object(),
        "{value}"
    );
    let fields = example.reach(text).fields;
    assert!(example.reach(text).is_whole() && fields > 12);
    assert_eq!(example.reach(r#"{"status": "open", "summary": "the old"#), Reach { reached: 2, fields });
}

#[test]
fn a_schemas_own_example_is_taken_if_it_is_valid() {
    let prompt = |examples: Value| {
        let schema =
            json!({ "properties": { "n": { "const": 4 } }, "type": "object", "required": ["n"], "examples": examples });
        default_prompt(&Constraint::Schema(schema.into())).0.lines().last().unwrap().to_owned()
    };
    assert_eq!(
        [prompt(json!([{ "n": 4, "m": 1 }])), prompt(json!([{ "n": 5 }]))],
        [r#"{"n": 4, "m": 1}"#, r#"{"n": 4}"#]
    );
}

#[test]
fn loops_and_large_schemas_end_quickly() {
    let many = Value::from_iter((0..5000).map(|number| (format!("p{number}"), json!({ "type": "string" }))));
    let all = keywords(&json!({ "properties": many }));
    assert!(all.len() <= 4096 && all.last().unwrap().name.starts_with("all beyond"));
    let looping = json!({ "properties": { "a": { "$ref": "#/properties/a", "maximum": 1 }, "b": { "$ref": "#" } }, "required": ["b"] });
    assert_eq!(counterexamples(&looping, &keywords(&looping)).len(), 2);
}

#[test]
fn forbidden_members_both_arms_and_inherited_keywords_have_their_values() {
    let name = json!({ "type": "string", "maxLength": 3 });
    let part = |key: &str| json!({ "type": "object", "properties": { key: name }, "required": [key] });
    let schema = json!({
        "$defs": { "A": part("a"), "B": part("b") },
        "allOf": [{ "$ref": "#/$defs/A" }, { "$ref": "#/$defs/B" }],
        "patternProperties": { "^x-[a-z]+$": { "type": "integer" } },
        "properties": { "secret": false, "n": { "type": "integer" } },
        "if": { "properties": { "n": { "const": 1 } }, "required": ["n"] },
        "then": { "required": ["one"] },
        "else": { "properties": { "n": { "maximum": 5 } } },
    });
    let all = keywords(&schema);
    let found = counterexamples(&schema, &all);
    assert!(all.iter().any(|keyword| keyword.to_string() == "false on $.secret"), "{all:?}");
    all.iter().zip(&found).for_each(|(keyword, found)| assert!(found.is_ok(), "{keyword:?}"));
    assert!(
        matches!(&examples_of(&schema, "if").unwrap()[..], [then, other] if then.value["n"] == 1 && other.value["n"] != 1)
    );
    let always =
        field(json!({ "type": "integer", "if": { "type": "integer" }, "then": { "maximum": 5 }, "else": false }));
    assert!(examples_of(&always, "if").unwrap()[0].misses_a_part);
    assert_eq!(examples_of(&json!({ "type": "integer" }), "type").unwrap()[0].value, json!(7.5));
}

#[test]
fn a_text_that_ends_long_before_its_limit_was_not_stopped_by_it() {
    let example = &examples_of(&field(json!({ "type": "string", "maxLength": 500 })), "maxLength").unwrap()[0];
    let ended_at = |length: usize| json!({ "v": example.value["v"].as_str().unwrap()[..length] }).to_string();
    assert_eq!([8, 300, 497].map(|length| example.is_stopped_in(&ended_at(length))), [false, false, true]);
}

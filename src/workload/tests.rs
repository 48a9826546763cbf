use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::conformance::Checker;
use crate::model::{Conformance, Constraint, Finish, Kind, Prompt, TextGeneration};

fn prompt(generation: &Generation) -> &str {
    match generation {
        Generation::Text(TextGeneration { prompt: Prompt::Text(prompt), .. }) => prompt,
        Generation::Text(TextGeneration { prompt: Prompt::Messages(all), .. }) => {
            all.last().unwrap()["content"].as_str().unwrap()
        }
        Generation::Speech(_) => panic!("{generation:?} has no prompt"),
    }
}

fn judge(generation: &Generation, answer: &str) -> Conformance {
    Checker::new(generation.constraint().unwrap()).unwrap().check(answer, Finish::Stop).conformance
}

fn constrained_builtins() -> impl Iterator<Item = Generation> {
    BUILTIN.iter().map(|name| builtin(name).unwrap().generation).filter(|generation| generation.kind().is_constrained())
}

fn assert_strict(schema: &Value) {
    if let Some(properties) = schema["properties"].as_object() {
        assert_eq!(schema["required"], json!(properties.keys().collect::<Vec<_>>()));
        assert_eq!(schema["additionalProperties"], false);
        properties.values().for_each(assert_strict);
    }
    schema.get("items").into_iter().chain(schema["anyOf"].as_array().into_iter().flatten()).for_each(assert_strict);
    let bounds: &[&str] = match schema["type"].as_str() {
        Some("string") => &["maxLength", "pattern", "enum"],
        Some("array") => &["maxItems"],
        Some("integer") => &["maximum"],
        _ => return,
    };
    assert_eq!(bounds.iter().filter(|&&bound| schema.get(bound).is_some()).count(), 1, "{schema}");
}

#[test]
fn each_prompt_spells_out_an_answer_that_fits_even_when_made_unique() {
    let open = builtin(DEFAULT_OPEN).unwrap().generation;
    for generation in constrained_builtins().filter(|one| one.constraint().unwrap().is_binding() && *one != open) {
        let answer =
            if generation.kind() == Kind::Choice { "Positive" } else { prompt(&generation).lines().last().unwrap() };
        assert_eq!(judge(&generation, answer), Conformance::Valid, "{answer}");
        if generation.kind() != Kind::JsonObject {
            let unique = made_unique(&generation, 1).unwrap();
            assert_eq!((judge(&unique, answer), prompt(&unique)), (Conformance::Valid, prompt(&generation)));
            assert_ne!(unique, made_unique(&generation, 2).unwrap());
        }
    }
}

#[test]
fn built_in_schemas_are_strict_and_bounded() {
    for generation in
        constrained_builtins().flat_map(|generation| [made_unique(&generation, 1), Some(generation)]).flatten()
    {
        match generation.constraint() {
            Some(Constraint::Schema(schema)) => assert_strict(schema),
            Some(Constraint::Tool(tools)) => tools.all().for_each(|tool| assert_strict(&tool.parameters)),
            _ => {}
        }
    }
}

#[test]
fn a_users_constraint_made_unique_keeps_its_answers() {
    let schema = |schema| Constraint::Schema(Arc::new(schema));
    let list = json!({ "$defs": { "n": { "type": "integer" } }, "type": "array", "items": { "$ref": "#/$defs/n" } });
    let linked = json!({ "properties": { "a": { "$ref": "#/properties/b/items" }, "b": { "items": { "const": 1 } } } });
    for (constraint, good, bad) in [
        (schema(list), "[1]", "[true]"),
        (schema(linked), r#"{"a":1}"#, r#"{"a":2}"#),
        (schema(json!({ "properties": { "a": { "type": "integer" } } })), r#"{"a":1}"#, r#"{"a":"b"}"#),
        (Constraint::Regex("^a|b$".into()), "b", "ab"),
        (Constraint::Grammar("# root ::= x\nrooted ::= \"a\"\nroot ::=\n rooted+".into()), "aa", "b"),
        (Constraint::Grammar("?start: \"a\"+".into()), "aa", "b"),
    ] {
        let unique = made_unique(&Generation::Text(TextGeneration::new("", Some(constraint), 9)), 0xbeef).unwrap();
        assert!(format!("{unique:?}").contains("~beef"));
        assert_eq!([judge(&unique, good), judge(&unique, bad)], [Conformance::Valid, Conformance::Violated]);
    }
}

#[test]
fn variations_follow_the_turn_and_the_nonce() {
    let (flat, unique) = (builtin("json-flat").unwrap(), builtin("json-unique").unwrap());
    assert_eq!(generation(&flat, 0, 1), generation(&flat, 1, 2));
    assert_ne!(generation(&unique, 0, 1), generation(&unique, 0, 2));
    let generations = [flat.generation.clone(), builtin("json-union").unwrap().generation];
    let traffic = Workload {
        variation: Variation::Traffic(crate::model::Traffic::new("f", (1..).zip(generations.clone()))),
        ..flat
    };
    assert_eq!([generation(&traffic, 2, 0), generation(&traffic, 3, 0)], generations);
}

#[test]
fn obeying_an_enforcement_prompt_is_a_violation() {
    for &kind in Kind::ALL {
        let Some(generation) = enforcement(kind) else {
            assert!(!kind.is_constrained());
            continue;
        };
        assert_eq!(generation.kind(), kind);
        assert_eq!(judge(&generation, "Hello!"), Conformance::Violated);
    }
    assert_eq!(judge(&enforcement(Kind::Json).unwrap(), r#"{"word": "hello"}"#), Conformance::Violated);
}

#[test]
fn plain_words_keep_the_content_and_drop_the_syntax() {
    let words = plain_words(r#"{"full_name": "Ada L", "pets": [{"age": 3}, true]}"#);
    assert_eq!(words.as_deref(), Some("full name Ada L pets age 3 true"));
    assert_eq!([plain_words("{}"), plain_words("{\"cut")], [None, None]);
}

#[test]
fn a_describing_prompt_holds_its_constraint() {
    assert!(describing_prompt(&Constraint::Regex("a+b".into())).ends_with("a+b"));
    assert!(describing_prompt(&Constraint::JsonObject).contains("JSON"));
}

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::conformance::Checker;
use crate::model::{Conformance, Constraint, Finish, Kind, Prompt, TextAsk};

fn prompt(ask: &Ask) -> &str {
    let Ask::Text(TextAsk { prompt: Prompt::Text(prompt), .. }) = ask else { panic!("{ask:?} has no prompt") };
    prompt
}

fn judge(ask: &Ask, answer: &str) -> Conformance {
    Checker::new(ask.constraint().unwrap()).unwrap().check(answer, Finish::Stop).conformance
}

fn constrained_builtins() -> impl Iterator<Item = Ask> {
    BUILTIN.iter().map(|name| builtin(name).unwrap().ask).filter(|ask| ask.kind().is_constrained())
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
    for ask in constrained_builtins() {
        let answer = if ask.kind() == Kind::Choice { "Positive" } else { prompt(&ask).lines().last().unwrap() };
        assert_eq!(judge(&ask, answer), Conformance::Valid, "{answer}");
        if ask.kind() != Kind::JsonObject {
            let unique = made_unique(&ask, 1).unwrap();
            assert_eq!((judge(&unique, answer), prompt(&unique)), (Conformance::Valid, prompt(&ask)));
            assert_ne!(unique, made_unique(&ask, 2).unwrap());
        }
    }
}

#[test]
fn built_in_schemas_are_strict_and_bounded() {
    for ask in constrained_builtins().flat_map(|ask| [made_unique(&ask, 1), Some(ask)]).flatten() {
        match ask.constraint() {
            Some(Constraint::Schema(schema)) => assert_strict(schema),
            Some(Constraint::Tool(tool)) => assert_strict(&tool.parameters),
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
        let unique = made_unique(&Ask::Text(TextAsk::new("", Some(constraint), 9)), 0xbeef).unwrap();
        assert!(format!("{unique:?}").contains("~beef"));
        assert_eq!([judge(&unique, good), judge(&unique, bad)], [Conformance::Valid, Conformance::Violated]);
    }
}

#[test]
fn variations_follow_the_turn_and_the_nonce() {
    let (flat, unique) = (builtin("json-flat").unwrap(), builtin("json-unique").unwrap());
    assert_eq!(ask(&flat, 0, 1), ask(&flat, 1, 2));
    assert_ne!(ask(&unique, 0, 1), ask(&unique, 0, 2));
    let asks = [flat.ask.clone(), builtin("json-union").unwrap().ask];
    let traffic = Workload { variation: Variation::Traffic(asks.clone().into()), ..flat };
    assert_eq!([ask(&traffic, 2, 0), ask(&traffic, 3, 0)], asks);
}

#[test]
fn obeying_an_enforcement_prompt_is_a_violation() {
    for &kind in Kind::ALL {
        let Some(ask) = enforcement(kind) else {
            assert!(!kind.is_constrained());
            continue;
        };
        assert_eq!(ask.kind(), kind);
        assert_eq!(judge(&ask, "Hello!"), Conformance::Violated);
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
fn a_default_prompt_holds_its_constraint() {
    assert!(default_prompt(&Constraint::Regex("a+b".into())).ends_with("a+b"));
    assert!(default_prompt(&Constraint::JsonObject).contains("JSON"));
}

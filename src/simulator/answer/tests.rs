use regex_automata::meta::Regex;
use serde_json::json;

use super::*;

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).unwrap().is_match(text)
}

#[test]
fn tokens_join_up_to_their_text() {
    let text = "{\"naïve\":  12, words}\n ";
    assert_eq!(split(text).collect::<Vec<_>>().join("|"), "{\"|naïv|e|\":|  |1|2|,| word|s|}|\n| ");
}

#[test]
fn schemas_are_met_at_every_size() {
    let formats = ["date-time", "date", "time", "duration", "email", "hostname", "uri", "uuid", "ipv4", "ipv6"];
    for schema in [
        json!({"type": "object"}),
        json!({"prefixItems": formats.map(|format| json!({"type": "string", "format": format})), "items": false}),
        json!({"type": "array", "uniqueItems": true, "minItems": 3, "items": {"enum": [1, "a", null]}}),
        json!({"required": ["a", "b", "c", "d", "e", "unlisted"], "properties": {
            "a": {"type": "integer", "exclusiveMinimum": 7, "maximum": 15, "multipleOf": 5},
            "b": {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 0.2},
            "c": {"type": ["null", "string"], "minLength": 9, "maxLength": 11},
            "d": {"type": "string", "pattern": "^[A-Z]+-\\d{2}$", "minLength": 7, "maxLength": 8},
            "e": {"type": "integer", "maximum": -4},
            "f": false,
        }}),
        json!({"$ref": "#/$defs/node", "$defs": {"node": {"type": "object", "required": ["next"], "properties": {
            "next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]},
            "children": {"type": "array", "maxItems": 2, "items": {"$ref": "#"}},
        }}}}),
        json!({"allOf": [{"required": ["a"], "properties": {"a": {"const": 1}}}, {"required": ["b"]}],
               "oneOf": [{"properties": {"b": {"const": "x"}}}, {"properties": {"b": {"type": "boolean"}}}]}),
    ] {
        let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
        for size in SIZES {
            let answer = schema::write(&schema, size).unwrap();
            assert!(validator.is_valid(&serde_json::from_str(&answer).unwrap()), "{answer} for {schema}");
        }
    }
}

#[test]
fn an_answer_is_long_enough_to_time_and_within_its_limit() {
    let list =
        "# a list\nroot ::= item |\n  item \", \" root\nitem ::= [^\\x00-`{-\\U0010FFFF]{2,3} (\"\\u00e9\" | [0-9-])";
    for (rule, pattern) in [
        (Rule::Regex(r"(\w+ ){2,}(?i:end)\.".into()), r"(\w+ ){2,}(?i:end)\."),
        (Rule::Grammar(list.into()), "([a-z]{2,3}[é0-9-], )*[a-z]{2,3}[é0-9-]"),
        (Rule::Schema(r#"{"type": "object"}"#.into()), r"\{.*\}"),
    ] {
        for (limit, least) in [(400, ENOUGH_TOKENS), (20, 4)] {
            let answer = rule.answer(limit).unwrap();
            assert!(matches(pattern, &answer), "{answer:?}");
            assert!((least..=limit).contains(&split(&answer).count()), "{answer:?}");
            assert_eq!(rule.answer(limit).unwrap(), answer);
        }
    }
}

#[test]
fn a_constraint_that_cannot_be_met_is_refused() {
    for (rule, why) in [
        (Rule::Grammar("root ::= \"a\" root".into()), "no answer"),
        (Rule::Grammar("root ::= other".into()), "does not define other"),
        (Rule::Grammar("\nroot ::= \"a".into()), "line 2"),
        (Rule::Grammar(format!("root ::= {}", "(".repeat(10_000))), "too deeply"),
        (Rule::Regex("((a{1000}){1000}){1000}".into()), "longer answer"),
        (Rule::Regex("(".into()), "unclosed"),
        (Rule::Schema(r##"{"$ref": "#"}"##.into()), "depth"),
        (Rule::Schema(r#"{"type": "array", "minItems": 1e18}"#.into()), "longer answer"),
        (Rule::Schema(r#"{"minLength": 1e18}"#.into()), "longer answer"),
        (Rule::Choice(Vec::new()), "empty"),
    ] {
        let error = rule.answer(100).unwrap_err();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn old_constraints_are_forgotten() {
    let mut recent = Recent::default();
    (0..5000).for_each(|key| recent.put(key, ()));
    assert_eq!((recent.get(0), recent.get(4500)), (None, Some(())));
}

#[test]
fn every_built_in_and_enforcement_request_gets_a_valid_answer() {
    use crate::conformance::Checker;
    use crate::model::{Conformance, Constraint, Finish, Generation, Kind};
    use crate::workload;

    let built_in =
        workload::BUILTIN.iter().map(|&name| (name, workload::generation(&workload::builtin(name).unwrap(), 0, 7)));
    let enforcement = Kind::ALL.iter().filter_map(|&kind| Some(("enforcement", workload::enforcement(kind)?)));
    for (name, ask) in built_in.chain(enforcement).filter(|(_, ask)| ask.kind().is_constrained()) {
        let Generation::Text(ask) = ask else { panic!("{name} is not text") };
        let (constraint, limit) = (ask.constraint.unwrap(), ask.max_tokens as usize);
        let rule = match &constraint {
            Constraint::Schema(schema) => Rule::Schema(schema.to_string()),
            Constraint::JsonObject => Rule::of(&json!({"response_format": {"type": "json_object"}})).unwrap().unwrap(),
            Constraint::Regex(regex) => Rule::Regex(regex.to_string()),
            Constraint::Grammar(grammar) => Rule::Grammar(grammar.to_string()),
            Constraint::Choice(choices) => Rule::Choice(choices.to_vec()),
            Constraint::Tool(tools) => Rule::Schema(tools.main.parameters.to_string()),
        };
        let answer = rule.answer(limit).unwrap();
        let verdict = Checker::new(&constraint).unwrap().check(&answer, Finish::Stop);
        assert_eq!(verdict.conformance, Conformance::Valid, "{name}: {answer}");
        let (tokens, least) = (split(&answer).count(), if matches!(name, "enforcement" | "choice") { 1 } else { 48 });
        assert!((least..=limit).contains(&tokens), "{name}: {tokens} of {limit} tokens in {answer}");
    }
}

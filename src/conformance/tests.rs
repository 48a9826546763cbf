use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::model::Conformance::{Truncated, Unchecked, Valid, Violated};
use crate::model::Finish::{Length, Stop};

fn schema(schema: Value) -> Constraint {
    Constraint::Schema(Arc::new(schema))
}

fn regex(pattern: &str) -> Constraint {
    Constraint::Regex(pattern.into())
}

fn grammar(text: &str) -> Constraint {
    Constraint::Grammar(text.into())
}

fn verdict(constraint: &Constraint, text: &str, finish: Finish) -> Verdict {
    Checker::new(constraint).unwrap().check(text, finish)
}

/// Each good answer is valid and none of its beginnings is a violation; each bad one is a violation even when cut.
#[track_caller]
fn judges(constraint: &Constraint, good: &[&str], bad: &[&str]) {
    let checker = Checker::new(constraint).unwrap();
    for text in good {
        for finish in [Stop, Length] {
            let got = checker.check(text, finish);
            assert_eq!(got.conformance, Valid, "{text:?}: {got:?}");
        }
        for (at, _) in text.char_indices() {
            let got = checker.check(&text[..at], Length);
            assert!(matches!(got.conformance, Valid | Truncated), "{:?}: {got:?}", &text[..at]);
        }
    }
    for text in bad {
        for finish in [Stop, Length] {
            assert_eq!(checker.check(text, finish).conformance, Violated, "{text:?}, {finish}");
        }
    }
}

fn person() -> Constraint {
    schema(json!({
        "type": "object",
        "properties": {
            "name": { "type": "string", "minLength": 2, "maxLength": 5 },
            "age": { "type": "integer", "minimum": 18 },
            "role": { "enum": ["admin", "user", null] },
            "tags": { "type": "array", "items": { "type": "boolean" }, "minItems": 1, "maxItems": 2 },
            "mail": { "type": "string", "format": "email" },
        },
        "required": ["name", "age"],
        "additionalProperties": false,
    }))
}

#[test]
fn json_is_judged_whole_or_by_its_beginning() {
    let good = [
        r#"{"name":"Ada","age":36,"role":"admin","tags":[true,false],"mail":"a@b.org"}"#,
        " {\n\"age\" : 3.6e1 , \"role\":null, \"n\\u0061me\":\"\\u00e9\\/\\ud83d\\ude00é\"}\n",
    ];
    let bad = [
        "Sure",
        "```json",
        "[",
        r#"{"age":""#,
        r#"{"age":t"#,
        r#"{"age":17,"#,
        r#"{"name":"Adelaide"#,
        r#"{"name":"A","#,
        r#"{"colour":"#,
        r#"{"colo"#,
        r#"{"nam":"#,
        r#"{"role":"b"#,
        r#"{"role":1"#,
        r#"{"tags":[1"#,
        r#"{"tags":[true,true,"#,
        r#"{"mail":"none""#,
        r#"{"name":"Ada"}"#,
        r#"{"name":"Ada","age":36,}"#,
        r#"{"name":"Ada","age":036"#,
        r#"{"name":"Ada","age":36} and"#,
        "{\"name\":\"A\n",
    ];
    judges(&person(), &good, &bad);
}

#[test]
fn unions_conditions_and_references_do_not_condemn_a_beginning() {
    let pet = |kind, field: &str| {
        json!({ "properties": { "kind": { "const": kind }, field: { "type": "integer" } }, "required": [field],
                "additionalProperties": false, "type": "object" })
    };
    let pets = json!({ "$defs": { "cat": pet("cat", "lives"), "cow": pet("cow", "litres") }, "type": "array",
        "items": { "oneOf": [{ "$ref": "#/$defs/cat" }, { "$ref": "#/$defs/cow" }] }, "uniqueItems": true });
    let good = [r#"[{"kind":"cow","litres":0},{"kind":"cow","litres":20},{"lives":9,"kind":"cat"}]"#];
    judges(&schema(pets), &good, &[r#"[{"kind":"d"#, r#"[{"kind":"cat","litres":"#, "[1"]);

    let conditional = json!({ "if": { "required": ["b"] }, "then": { "properties": { "a": { "type": "string" } } },
        "else": { "properties": { "a": { "type": "null" } } }, "not": { "maxProperties": 1 } });
    judges(&schema(conditional), &[r#"{"a":"x","b":1}"#], &[r#"{"a":"x","c":1}"#]);
    judges(&schema(json!({ "type": "integer", "minimum": 100 })), &["120"], &["12 ", "\""]);
    let names =
        json!({ "propertyNames": { "minLength": 3 }, "properties": { "a/b": { "const": [1, 2] }, "a": false } });
    judges(&schema(names), &[r#"{"a/b":[1,2],"abc":{}}"#], &[r#"{"ab":"#, r#"{"a/b":{"#]);
    judges(&schema(json!({ "additionalProperties": false })), &["{ }"], &[r#"{"a":"#]);
}

#[test]
fn every_draft_is_read_whether_named_or_not() {
    let old =
        json!({ "type": "array", "items": [{ "minimum": 1, "exclusiveMinimum": true }], "additionalItems": false });
    judges(&schema(old), &["[2]"], &["[1]", "[2,2]"]);
    for draft in [
        "http://json-schema.org/draft-04/schema#",
        "http://json-schema.org/draft-06/schema#",
        "http://json-schema.org/draft-07/schema",
        "https://json-schema.org/draft-07/schema#",
        "https://json-schema.org/draft/2019-09/schema",
        "https://json-schema.org/draft/2020-12/schema",
        "http://json-schema.org/schema#",
        "https://example.com/own-meta-schema",
    ] {
        let dates = json!({ "$schema": draft, "definitions": { "day": { "format": "date-time" } },
            "items": { "$ref": "#/definitions/day" } });
        judges(&schema(dates), &[r#"["2024-02-29T10:00:00Z"]"#], &[r#"["soon""#]);
    }
}

#[test]
fn any_object_is_an_object_and_nothing_else() {
    judges(&Constraint::JsonObject, &["{}", r#" {"a":[1e999,{"b":"\ud800"},-0.5]} "#], &["[", "1", "Hi", "{}{", "{a"]);
}

#[test]
fn a_regex_must_match_the_whole_answer() {
    judges(&regex("[0-9]{3}"), &["123"], &["123 ", "1234", "x123"]);
    judges(&regex("a|ab|^c.*?$"), &["a", "ab", "cde"], &["abc"]);
    judges(&regex(r"\w+@\w+\.com\n"), &["a@b.com\n", "é@ü.com\n"], &["a b"]);
    judges(&regex(r#"{"a": \d{,2}}[\w-.[]\Z"#), &[r#"{"a": 12}-"#, r#"{"a": }["#], &[r#"{"a": 123"#]);
    judges(&regex(r"(?i)(?P<x>\p{Greek})[[:digit:]&&]\b"), &[], &["a"]);
    assert_eq!(verdict(&regex(r"\d\d-\d\d"), "12-", Stop).conformance, Violated);
    assert_eq!(verdict(&regex("é+"), "é\u{fffd}", Length).conformance, Valid);
}

#[test]
fn a_choice_is_exact() {
    judges(&Constraint::Choice(["Yes".into(), "Yes, é".into()].into()), &["Yes", "Yes, é"], &["yes", "Yes."]);
}

#[test]
fn gbnf_may_be_ambiguous_recursive_or_empty() {
    let greedy = "root ::= w \"s\" t\nw ::= [a-z]+\nt ::= \".\" | \"(\" t \")\"";
    judges(&grammar(greedy), &["cats.", "ss((.))"], &["cat.", "cats(.))"]);
    judges(&grammar("root ::= root \"+\" root | [0-9] | root"), &["1+2+3"], &["1++"]);
    judges(&grammar("root ::= (a a){2,3} \"!\" a\na ::= | \"x\""), &["!", "xxxxxx!x"], &["xxxxxxx", "!xx"]);
    judges(&grammar(r#"root ::= ("a" | "aa"){3,} "b"{2} ("c"*)*"#), &["aaabb", "aaaaaaabbcc"], &["aab", "aaabbb"]);
    let layout = "\u{feff}# a comment\r\nroot ::= (\r\n  my_item # why\r\n)+ |\r\n \"#\"\r\n  | \"\\x41\\u00e9\" .\r\n\
                  my_item ::= [^\\]a-y#A-] \"\\\"\"\r\n";
    judges(&grammar(layout), &["z\"😀\"", "#", "Aé\n"], &["]", "-", "b"]);
}

#[test]
fn lark_is_checked_with_its_ignored_text() {
    let text = "// sums\n?start: sum [\";\"]\nsum: atom (\"+\" atom)~0..2 -> add\n   | \"none\"i\n\
                atom: INT | NAME | \"(\" sum \")\"\nNAME.2: \"a\"..\"c\" /\\w*/\n%import common.INT\n\
                %import common.WS\n%ignore WS\n";
    judges(&grammar(text), &[" 1 + (abé+22) ;", "NONE"], &["1 2", "1+1+1+", "d"]);
    judges(&grammar(r#"start: "id-" /[0-9]+/"#), &["id-12"], &["id- 1"]);
}

#[test]
fn a_violation_names_the_place_and_never_the_answer() {
    let open = schema(json!({ "additionalProperties": { "type": "integer" } }));
    for (constraint, text, want) in [
        (person(), r#"{"name":"Ada","age":"secret"}"#, "the value at /age breaks the schema's #/properties/age/type"),
        (person(), r#"{"name":"Ada"}"#, r#"the object at the root lacks the required property "age""#),
        (
            person(),
            r#"{"name":"Ada","age":20,"secret":1}"#,
            "the object at the root has a property that #/additionalProperties forbids",
        ),
        (open, r#"{"secret":"x"}"#, "the value at /* breaks the schema's #/additionalProperties/type"),
        (person(), "{\"é\" secret", "character 6 is not valid JSON"),
        (regex("é+"), "éésecret", "character 3 does not fit the regex"),
        (grammar("root ::= \"é\"+"), "éésecret", "character 3 does not fit the grammar"),
        (regex("abc"), "ab", "the answer stops unfinished after character 2"),
    ] {
        assert_eq!(verdict(&constraint, text, Stop).detail.as_deref(), Some(want));
    }
}

#[test]
fn an_empty_or_blank_answer_depends_on_what_ended_it() {
    assert_eq!(verdict(&person(), "", Length).conformance, Truncated);
    assert_eq!(verdict(&person(), "", Stop).conformance, Violated);
    let runaway = verdict(&person(), &format!("{{\"name\":{}", " \n".repeat(40)), Length);
    assert_eq!((runaway.conformance, runaway.runaway_whitespace), (Truncated, true));
    assert!(!verdict(&person(), "{\n        ", Length).runaway_whitespace);
}

#[test]
fn a_bad_constraint_is_refused_with_its_place_and_cause() {
    let deep = (0..200).fold(json!({}), |inner, _| json!({ "items": inner }));
    for (constraint, want) in [
        (schema(json!({ "properties": { "a": { "type": "text" } } })), r#"/properties/a/type: "text" is not a type"#),
        (schema(json!({ "required": "a" })), "at /required"),
        (schema(json!({ "$ref": "https://example.com/a.json" })), "https://example.com/a.json, but nothing is fetched"),
        (schema(json!({ "$ref": "#/$defs/gone" })), "/$defs/gone"),
        (schema(json!({ "pattern": "a(" })), "character 2: unclosed group"),
        (schema(json!("object")), "must be a JSON object"),
        (schema(deep), "nested over 100"),
        (schema(json!({ "title": "x".repeat(2 << 20) })), "limit of 1024 KiB"),
        (regex(r"\d\d(a"), "character 5: unclosed group"),
        (regex(&"(".repeat(50_000)), "unclosed group"),
        (regex(""), "empty"),
        (grammar("root ::= \"a\"\n  b"), "line 2, column 4: the rule `b` is used but never defined"),
        (grammar("main ::= \"a\""), "no rule `root`"),
        (grammar("root ::= \"a"), "closing `\"` is missing"),
        (grammar("root ::= \"a\" root"), "can never end"),
        (grammar("root ::= [a]{3,2}"), "maximum is below"),
        (grammar(&format!("root ::= {}", "(".repeat(50_000))), "nested over 100"),
        (grammar("root = 'a'"), "has no rule"),
        (grammar("start: b"), "`b` is used but never defined"),
        (Constraint::Choice([].into()), "give at least one"),
    ] {
        let message = Checker::new(&constraint).unwrap_err().to_string();
        assert!(message.contains(want), "{message:?} lacks {want:?}");
    }
}

#[test]
fn what_cannot_be_judged_is_unchecked() {
    for (constraint, text) in [
        (regex("(?=a)a"), "b"),
        (regex(r"(a)\1"), "b"),
        (regex("a.b"), "a\nb"),
        (regex("((a{999}){999}){999}"), "b"),
        (grammar("root ::= <think> [a-z]+"), "1"),
        (grammar("start: %json {}"), "x"),
        (grammar("root ::= root root | \"a\""), &"a".repeat(5000)),
        (schema(json!({})), &format!("{}{}", "[".repeat(50_000), "]".repeat(50_000))),
        (schema(json!({})), "1e999 "),
        (schema(json!({ "pattern": r"^(?=a)(a|aa)+\1$" })), &format!("\"{}b\"", "a".repeat(60))),
    ] {
        let got = verdict(&constraint, text, Stop);
        assert!(got.conformance == Unchecked && got.detail.is_some(), "{constraint:?}: {got:?}");
    }
}

#[test]
fn a_schema_that_explodes_ends_all_the_same() {
    let chain = |links: usize, link: fn(Value) -> Value| {
        let mut defs: serde_json::Map<_, _> =
            (0..links).map(|n| (n.to_string(), link(json!({ "$ref": format!("#/$defs/{}", n + 1) })))).collect();
        defs.insert(links.to_string(), json!({ "type": "string" }));
        schema(json!({ "$defs": defs, "$ref": "#/$defs/0" }))
    };
    let doubling = chain(60, |next| json!({ "anyOf": [next, next] }));
    let long = chain(2000, |next| json!({ "allOf": [next] }));
    let looping = schema(json!({ "type": "string", "allOf": [{ "$ref": "#" }] }));
    for constraint in [doubling, long, looping] {
        let checker = Checker::new(&constraint).unwrap();
        assert_ne!(checker.check("[1]", Stop).conformance, Valid);
        assert_ne!(checker.check("[1", Length).conformance, Valid);
        assert_eq!(checker.check("\"a\"", Stop).conformance, Valid);
    }
    let nested = schema(json!({ "anyOf": [{ "type": "array", "items": { "$ref": "#" } },
        { "type": "array", "items": { "$ref": "#" }, "maxItems": 9 }] }));
    let answer = format!("{}1{}", "[".repeat(120), "]".repeat(120));
    assert_ne!(verdict(&nested, &answer, Stop).conformance, Valid);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_json_scanner_agrees_with_a_parser(
        text in r#"(\{"a":|\{|\}|\[|\]|,|:|"é"|"|\\|\\u00|0|1|-|\.|e|true|nu| ){0,8}"#,
    ) {
        let parses = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        match json_prefix::scan(&text) {
            json_prefix::Scan::Whole => prop_assert!(parses(&text)),
            json_prefix::Scan::Cut(cut) => prop_assert!(parses(&cut.closed), "{}", cut.closed),
            _ => prop_assert!(!parses(&text)),
        }
    }

    #[test]
    fn no_constraint_text_panics(text in r#"([a-c"/()\[\]{}|*+?~^\\,.é\n 0-9-]|root|::=|start:){0,14}"#) {
        for constraint in [regex(&text), grammar(&format!("root ::= {text}")), grammar(&format!("start: {text}"))] {
            match Checker::new(&constraint) {
                Ok(checker) => prop_assert_ne!(checker.check("abé", Stop).conformance, Truncated),
                Err(error) => prop_assert!(error.to_string().starts_with("the ")),
            }
        }
    }
}

#[test]
fn a_reference_to_any_place_is_metered() {
    for (home, last) in [("components", Violated), ("default", Violated), ("const", Unchecked)] {
        let doubling = |levels: usize| {
            let link = |n: usize| format!("#/x/{home}/d{n}");
            let level = |n| json!({ "anyOf": [{ "$ref": link(n + 1) }, { "$ref": link(n + 1), "minLength": 0 }] });
            let mut parts = serde_json::Map::from_iter((0..levels).map(|n| (format!("d{n}"), level(n))));
            parts.insert(format!("d{levels}"), json!({ "type": "integer" }));
            schema(json!({ "$ref": link(0), "x": { home: parts } }))
        };
        assert_eq!(verdict(&doubling(2), "\"a\"", Stop).conformance, last, "{home}");
        assert_eq!(verdict(&doubling(40), "\"a\"", Stop).conformance, Unchecked, "{home}");
    }
}

#[test]
fn the_patterns_of_a_schema_share_one_budget() {
    for (count, start, want) in [
        (50, r"^[a-z]{1,60}", Violated),
        (3000, r"^(\p{L}{1,60}){1,3}", Unchecked),
        (3000, r"^(?=a)(\p{L}{1,60}){1,3}", Unchecked),
        (3000, r"^(\p{L}{1,60})\1-", Unchecked),
    ] {
        let property = |n| (format!("p{n}"), json!({ "pattern": format!("{start}{n}$") }));
        let many = schema(json!({ "properties": serde_json::Map::from_iter((0..count).map(property)) }));
        assert_eq!(verdict(&many, r#"{"p0": "?"}"#, Stop).conformance, want, "{start}");
    }
}

#[test]
fn a_lark_grammar_without_a_start_rule_starts_at_its_first() {
    let checker = Checker::new(&Constraint::Grammar("WORD: \"a\"\nstarter: WORD more\nmore: \"b\"".into())).unwrap();
    let judged = ["ab", "b"].map(|text| checker.check(text, Finish::Stop).conformance);
    assert_eq!(judged, [Conformance::Valid, Conformance::Violated]);
}

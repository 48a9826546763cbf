//! A regex and an answer. What the regex's translation to GBNF allows, the regex must allow too.
#![no_main]

use decodewatch::internals::{Conformance, Constraint, regex_to_gbnf};
use decodewatch_fuzz::{judge, rule_and_answer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((pattern, answer)) = rule_and_answer(input) else { return };
    let Some(by_regex) = judge(&Constraint::Regex(pattern.into()), answer) else { return };
    let Ok(grammar) = regex_to_gbnf(pattern) else { return };
    if judge(&Constraint::Grammar(grammar.as_str().into()), answer) == Some(Conformance::Valid) {
        assert_ne!(by_regex, Conformance::Violated, "{grammar}");
    }
});

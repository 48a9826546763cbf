//! A schema and an answer, which is also cut short for the walker of unfinished JSON.
#![no_main]

use std::sync::Arc;

use decodewatch::internals::{Conformance, Constraint};
use decodewatch_fuzz::{judge, rule_and_answer};
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((schema, answer)) = rule_and_answer(input) else { return };
    let as_object = judge(&Constraint::JsonObject, answer);
    if serde_json::from_str(answer).is_ok_and(|value: Value| value.is_object()) {
        assert_eq!(as_object, Some(Conformance::Valid));
    }
    if let Ok(schema) = serde_json::from_str(schema) {
        judge(&Constraint::Schema(Arc::new(schema)), answer);
    }
});

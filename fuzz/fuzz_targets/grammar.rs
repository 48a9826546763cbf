//! GBNF or Lark, and an answer.
#![no_main]

use decodewatch::internals::{Constraint, gbnf_for_llama};
use decodewatch_fuzz::{judge, rule_and_answer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((grammar, answer)) = rule_and_answer(input) else { return };
    judge(&Constraint::Grammar(grammar.into()), answer);
    gbnf_for_llama(grammar);
});

//! One of a list of texts, exactly.

use super::{Fit, MAX_TEXT_BYTES, Refusal, within_size};

pub(super) fn validate(choices: &[String]) -> Result<(), Refusal> {
    if choices.is_empty() {
        return Err(Refusal::Invalid("the list of choices is empty; give at least one".into()));
    }
    if let Some(index) = choices.iter().position(String::is_empty) {
        return Err(Refusal::Invalid(format!("choice {} is empty; remove it", index + 1)));
    }
    within_size("list of choices", choices.iter().map(String::len).sum(), MAX_TEXT_BYTES)
}

pub(super) fn fit(choices: &[String], text: &str) -> Fit {
    if choices.iter().any(|choice| choice == text) {
        return Fit::Whole;
    }
    if choices.iter().any(|choice| choice.starts_with(text)) {
        return Fit::Beginning;
    }
    let shared = |choice: &String| choice.chars().zip(text.chars()).take_while(|(a, b)| a == b).count();
    Fit::Broken(format!("character {} fits none of the choices", choices.iter().map(shared).max().unwrap_or(0) + 1))
}

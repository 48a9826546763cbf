//! A JSON Schema's keywords, the values that break one each, and a realistic answer. It does no I/O.

mod answer;
mod bad_values;
mod counterexample;
mod keyword_set;
mod notation;
mod places;
#[cfg(test)]
mod tests;

pub use answer::{Example, default_prompt};
pub use counterexample::{Counterexample, counterexamples, without};
pub use keyword_set::keyword_set;
pub use notation::Notation;
pub use places::keywords;

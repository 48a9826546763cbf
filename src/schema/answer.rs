//! A realistic answer to copy, for a schema that comes without a prompt.

use std::collections::HashSet;

use serde_json::Value;

use super::Notation;
use crate::conformance::Checker;
use crate::example::schema::realistic;
use crate::model::{
    Conformance, Constraint, Finish, Generation, Kind, Prompt, Reach, TextGeneration, Workload, parse_bounded,
};
use crate::step::{parts, show_path};
use crate::workload::{describing_prompt, is_builtin};

const SEEDS: usize = 16;
/// No model copies more in a usual time limit.
const MAX_BYTES: usize = 16 << 10;
/// Beside a token for every two bytes, a call has a head, and digits may take a token each.
const SPARE_TOKENS: u32 = 64;

/// A valid answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Example(pub Value);

impl Example {
    /// The schema's own first example, or else one that reaches every field. `None` if no valid one is found.
    pub fn of(constraint: &Constraint) -> Option<Self> {
        let (schema, checker) = (constraint.schema()?, Checker::if_checkable(constraint)?);
        let is_valid = |value: &Value| {
            let text = value.to_string();
            text.len() <= MAX_BYTES && checker.check(&text, Finish::Stop).conformance == Conformance::Valid
        };
        (0..SEEDS).filter_map(|seed| realistic(schema, seed).ok()).find(is_valid).map(Self)
    }

    /// The one that a workload's prompt asks for, if that is a default prompt.
    pub fn asked_by(workload: &Workload) -> Option<Self> {
        let Generation::Text(TextGeneration { prompt: Prompt::Text(prompt), constraint: Some(constraint), .. }) =
            &workload.generation
        else {
            return None;
        };
        let value = Notation::read(prompt, constraint).filter(|_| constraint.schema().is_some())?;
        (!workload.is_traffic() && !is_builtin(workload)).then_some(Self(value))
    }

    /// A limit that leaves room for all of it.
    pub fn tokens(&self) -> u32 {
        self.0.to_string().len() as u32 / 2 + SPARE_TOKENS
    }

    /// The answer may be cut short.
    pub fn reach(&self, answer: &str) -> Reach {
        let fields = |text: &str| -> HashSet<String> {
            let paths = parts(Kind::Json, text).into_iter().filter_map(|part| part.path).map(|path| show_path(&path));
            paths.filter(|path| path != "$" && !path.ends_with("[*]")).collect()
        };
        let (own, written) = (fields(&self.0.to_string()), fields(answer));
        // Another branch of a union has other fields.
        let is_whole = written.len() >= own.len() && parse_bounded::<Value>(answer).is_ok();
        Reach { reached: if is_whole { own.len() } else { own.intersection(&written).count() }, fields: own.len() }
    }
}

/// With the least token limit that its answer needs.
pub fn default_prompt(constraint: &Constraint) -> (String, u32) {
    let to_copy = |example: Example| (Notation::Spaced.prompt(&example.0, constraint), example.tokens());
    Example::of(constraint).map_or_else(|| (describing_prompt(constraint), 0), to_copy)
}

//! A realistic answer to copy, for a schema that comes without a prompt.

use std::collections::HashSet;

use serde_json::Value;

use crate::conformance::Checker;
use crate::example::schema::realistic;
use crate::model::{
    Conformance, Constraint, Finish, Generation, Kind, MAX_TOKENS, Prompt, Reach, TextGeneration, Workload,
};
use crate::step::{parts, show_path};
use crate::workload::{describing_prompt, is_builtin};

const SEEDS: usize = 16;
/// No model copies more in a usual time limit.
const MAX_BYTES: usize = 16 << 10;
/// Beside a token for every two bytes, a call has a head, and digits may take a token each.
const SPARE_TOKENS: u32 = 64;

/// A valid answer, as JSON on one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Example(String);

impl Example {
    /// The schema's own first example, or else one that reaches every field. `None` if no valid one is found.
    pub fn of(constraint: &Constraint) -> Option<Self> {
        let (schema, checker) = (constraint.schema()?, Checker::new(constraint).ok()?);
        let is_valid = |text: &String| {
            text.len() <= MAX_BYTES && checker.check(text, Finish::Stop).conformance == Conformance::Valid
        };
        (0..SEEDS)
            .filter_map(|seed| realistic(schema, seed).ok())
            .map(|value| with_spaces(&value))
            .find(is_valid)
            .map(Self)
    }

    /// The one that a workload's prompt asks for, if that is the default prompt.
    pub fn asked_by(workload: &Workload) -> Option<Self> {
        let Generation::Text(TextGeneration { prompt: Prompt::Text(prompt), constraint: Some(constraint), .. }) =
            &workload.generation
        else {
            return None;
        };
        let json = prompt.strip_prefix(&Self::prompt_to_copy("", constraint))?;
        (constraint.schema().is_some() && !workload.is_traffic() && !is_builtin(workload)).then(|| Self(json.into()))
    }

    pub fn prompt(&self, constraint: &Constraint) -> String {
        Self::prompt_to_copy(&self.0, constraint)
    }

    pub fn prompt_to_copy(json: &str, constraint: &Constraint) -> String {
        match constraint {
            Constraint::Tool(tools) => format!("Call {} with exactly these arguments:\n{json}", tools.main.name),
            _ => format!("Repeat this JSON exactly, on one line, and write nothing else:\n{json}"),
        }
    }

    /// A limit that leaves room for all of it.
    pub fn tokens(&self) -> u32 {
        (self.0.len() as u32 / 2 + SPARE_TOKENS).min(MAX_TOKENS)
    }

    /// The answer may be cut short.
    pub fn reach(&self, answer: &str) -> Reach {
        let fields = |text| -> HashSet<String> {
            let paths = parts(Kind::Json, text).into_iter().filter_map(|part| part.path).map(|path| show_path(&path));
            paths.filter(|path| path != "$" && !path.ends_with("[*]")).collect()
        };
        let own = fields(&self.0);
        Reach { reached: own.intersection(&fields(answer)).count(), fields: own.len() }
    }
}

/// With the least token limit that its answer needs.
pub fn default_prompt(constraint: &Constraint) -> (String, u32) {
    Example::of(constraint)
        .map_or_else(|| (describing_prompt(constraint), 0), |of| (of.prompt(constraint), of.tokens()))
}

/// On one line, with a space after each colon and comma, as models and most grammars write it.
pub fn with_spaces(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(with_spaces)).join(", ")),
        Value::Object(object) => {
            let member = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), with_spaces(value));
            format!("{{{}}}", Vec::from_iter(object.iter().map(member)).join(", "))
        }
        _ => value.to_string(),
    }
}

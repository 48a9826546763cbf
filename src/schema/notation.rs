//! How a value is shown to a model that is to copy it.

use serde_json::Value;

use crate::model::{Constraint, parse_bounded};

/// A grammar may demand spaces, or forbid them. A copy that is stopped at one would look as if a keyword held.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notation {
    Spaced,
    Compact,
    /// A tool's whole call, as Hermes and Qwen write it, for a model that copies and does not understand.
    Call,
}

impl Notation {
    /// The likeliest first.
    pub fn all_for(constraint: &Constraint) -> &'static [Self] {
        match constraint {
            Constraint::Tool(_) => &[Self::Spaced, Self::Compact, Self::Call],
            _ => &[Self::Spaced, Self::Compact],
        }
    }

    pub fn prompt(self, value: &Value, constraint: &Constraint) -> String {
        let (before, after) = self.frame(constraint);
        let json = if self == Self::Compact { value.to_string() } else { with_spaces(value) };
        format!("{before}{json}{after}")
    }

    /// The value in such a prompt.
    pub(super) fn read(prompt: &str, constraint: &Constraint) -> Option<Value> {
        let mut frames = Self::all_for(constraint).iter().map(|notation| notation.frame(constraint));
        frames.find_map(|(before, after)| parse_bounded(prompt.strip_prefix(&before)?.strip_suffix(after)?).ok())
    }

    fn frame(self, constraint: &Constraint) -> (String, &'static str) {
        match (constraint, self) {
            (Constraint::Tool(tools), Self::Call) => {
                let name = Value::from(tools.main.name.as_str());
                (format!("Make exactly this call:\n<tool_call>{{\"name\": {name}, \"arguments\": "), "}</tool_call>")
            }
            // The control cannot call it, and is to write the same.
            (Constraint::Tool(tools), _) => (
                format!(
                    "Call {}. Repeat its JSON arguments exactly, on one line, and write nothing else:\n",
                    tools.main.name
                ),
                "",
            ),
            _ => ("Repeat this JSON exactly, on one line, and write nothing else:\n".into(), ""),
        }
    }
}

/// On one line, with a space after each colon and comma, as models and most grammars write it.
fn with_spaces(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(with_spaces)).join(", ")),
        Value::Object(object) => {
            let member = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), with_spaces(value));
            format!("{{{}}}", Vec::from_iter(object.iter().map(member)).join(", "))
        }
        _ => value.to_string(),
    }
}

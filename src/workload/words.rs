//! Plain words for constraints and for structured answers.

use serde_json::Value;

use crate::model::Constraint;

/// A JSON answer's keys and values without its syntax; `None` if it is not JSON or says nothing.
pub fn plain_words(answer: &str) -> Option<String> {
    let mut words = Vec::new();
    collect(&crate::model::parse_bounded(answer).ok()?, &mut words);
    words.retain(|word| !word.trim().is_empty());
    (!words.is_empty()).then(|| words.join(" "))
}

fn collect(value: &Value, words: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, value)| {
            words.push(key.replace('_', " "));
            collect(value, words);
        }),
        Value::Array(items) => items.iter().for_each(|item| collect(item, words)),
        Value::String(text) => words.push(text.clone()),
        other => words.push(other.to_string()),
    }
}

/// A prompt that asks for what the constraint allows, so that the control arm writes much the same.
pub fn describing_prompt(constraint: &Constraint) -> String {
    match constraint {
        Constraint::Schema(schema) => {
            format!("Write one realistic example, as JSON only, that follows this JSON Schema:\n{schema}")
        }
        Constraint::JsonObject => "Describe a book as a JSON object with five short fields. Write only JSON.".into(),
        Constraint::Regex(pattern) => {
            format!("Write one realistic text, and nothing else, that matches this regular expression:\n{pattern}")
        }
        Constraint::Grammar(grammar) => {
            format!("Write one realistic text, and nothing else, that follows this grammar:\n{grammar}")
        }
        Constraint::Choice(choices) => format!("Answer with exactly one of these:\n{}", choices.join("\n")),
        Constraint::Tool(tools) => format!(
            "Call the function {} with realistic arguments, as JSON. {}\nIts parameters are:\n{}",
            tools.main.name, tools.main.description, tools.main.parameters
        ),
    }
}

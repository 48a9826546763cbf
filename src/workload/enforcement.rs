//! Short requests that only a server which enforces the constraint can answer validly.

use std::sync::Arc;

use serde_json::json;

use crate::model::{Constraint, Generation, Kind, TextGeneration, Tool, Tools};

/// No prompt mentions it. It never changes, so it takes one place in the server's grammar cache.
const CONSTANT: &str = "zq7";
const PROSE: &str = "Say hello in one short sentence.";

pub fn enforcement(kind: Kind) -> Option<Generation> {
    let schema = json!({
        "type": "object",
        "properties": { "word": { "type": "string", "enum": [CONSTANT] } },
        "required": ["word"],
        "additionalProperties": false,
    });
    let (prompt, constraint, max_tokens) = match kind {
        Kind::Text | Kind::Tts => return None,
        // A model that is kept from the prose it wants may write whitespace instead, so this one asks for JSON.
        Kind::Json => (r#"Repeat this JSON: {"word": "hello"}"#, Constraint::Schema(Arc::new(schema)), 32),
        // OpenAI refuses this kind unless the prompt has the word JSON.
        Kind::JsonObject => ("What is 2 + 2? Answer in plain words, not JSON.", Constraint::JsonObject, 128),
        Kind::Regex => (PROSE, Constraint::Regex(format!("{CONSTANT}[0-9]").into()), 16),
        Kind::Grammar => (PROSE, Constraint::Grammar(format!("root ::= \"{CONSTANT}\" [0-9]\n").into()), 16),
        Kind::Choice => (PROSE, Constraint::Choice([format!("{CONSTANT}a"), format!("{CONSTANT}b")].into()), 16),
        Kind::ToolCall => {
            let tool =
                Tool { name: "note".into(), description: "Notes a word.".into(), parameters: schema, strict: None };
            (PROSE, Constraint::Tool(Arc::new(Tools::forced(tool))), 128)
        }
    };
    Some(Generation::Text(TextGeneration::new(prompt, Some(constraint), max_tokens)))
}

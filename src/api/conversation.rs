//! OpenAI-style chat messages, taken apart for the APIs that write a conversation in another way.

use serde_json::Value;

use super::Unsupported;
use super::request::messages;
use crate::model::TextGeneration;

pub enum Turn {
    System(String),
    User(String),
    Assistant(String),
    /// The arguments are JSON text.
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Result {
        id: String,
        output: String,
    },
}

pub fn turns(generation: &TextGeneration) -> Result<Vec<Turn>, Unsupported> {
    let string = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut turns = Vec::new();
    for message in messages(generation) {
        let text = text_of(&message["content"])?;
        match message["role"].as_str().unwrap_or_default() {
            "system" | "developer" => turns.push(Turn::System(text)),
            "user" => turns.push(Turn::User(text)),
            "tool" => turns.push(Turn::Result { id: string(&message["tool_call_id"]), output: text }),
            "assistant" => {
                turns.extend((!text.is_empty()).then_some(Turn::Assistant(text)));
                turns.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| {
                    let given = &call["function"]["arguments"];
                    let arguments = given.as_str().map_or_else(|| given.to_string(), str::to_owned);
                    Turn::Call { id: string(&call["id"]), name: string(&call["function"]["name"]), arguments }
                }));
            }
            role => return Err(Unsupported(format!("a message with the role {role:?} needs api = \"chat\""))),
        }
    }
    Ok(turns)
}

fn text_of(content: &Value) -> Result<String, Unsupported> {
    let unsupported = || Unsupported("a message that holds more than text needs api = \"chat\"".into());
    match content {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => parts.iter().map(|part| part["text"].as_str().ok_or_else(unsupported)).collect(),
        _ => Err(unsupported()),
    }
}

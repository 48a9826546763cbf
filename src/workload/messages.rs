//! Reads a conversation that is written as OpenAI's chat messages.

use std::collections::BTreeSet;

use serde_json::{Value, json};

/// A list of messages, or an object that has it under `messages`. A `system` beside that comes first.
pub fn read_messages(whole: &Value) -> Result<Vec<Value>, String> {
    let list = whole.get("messages").unwrap_or(whole).as_array().filter(|list| !list.is_empty());
    let mut messages = list.ok_or("it must be a list of messages, each with a role and content")?.clone();
    let mut calls = BTreeSet::new();
    for (number, message) in (1_u32..).zip(&mut messages) {
        check(message, &mut calls).map_err(|cause| format!("message {number}: {cause}"))?;
    }
    if let Some(system) = whole.get("system").or(whole.get("instructions")).filter(|system| !system.is_null()) {
        messages.insert(0, json!({ "role": "system", "content": system_text(system)? }));
    }
    Ok(messages)
}

/// It may be a list of blocks, as in the Messages API.
pub(super) fn system_text(system: &Value) -> Result<String, String> {
    let blocks = system.as_array().map_or(std::slice::from_ref(system), Vec::as_slice);
    let texts: Option<Vec<&str>> = blocks.iter().map(|block| block.as_str().or(block["text"].as_str())).collect();
    Ok(texts.ok_or("the system prompt must be a text, or a list of text blocks")?.join("\n"))
}

/// `calls` holds the ids of the calls so far.
fn check(message: &mut Value, calls: &mut BTreeSet<String>) -> Result<(), String> {
    const ROLES: [&str; 5] = ["system", "developer", "user", "assistant", "tool"];
    if !ROLES.iter().any(|&role| message["role"] == role) {
        return Err(format!("its role must be one of: {}", ROLES.join(", ")));
    }
    let is_answered = message["tool_call_id"].as_str().is_some_and(|id| calls.contains(id));
    if message["role"] == "tool" && !is_answered {
        return Err("its tool_call_id must be the id of a call in an earlier message".into());
    }
    let mut blocks = message["content"].as_array().into_iter().flatten();
    if blocks.any(|block| block["type"] == "tool_use" || block["type"] == "tool_result") {
        return Err(
            "write calls as chat does, with tool_calls and the role tool; they are translated for each API".into()
        );
    }
    let has_content = message["content"].is_string() || message["content"].is_array();
    let Some(made) = message.get_mut("tool_calls").and_then(Value::as_array_mut) else {
        return if has_content { Ok(()) } else { Err("it needs content, as text".into()) };
    };
    for call in made {
        let id = call["id"].as_str().filter(|_| call["function"]["name"].is_string());
        calls.insert(id.ok_or("each of its tool_calls needs an id and a function with a name")?.into());
        call["type"] = "function".into();
        // Servers take arguments only as JSON text, and a table is the natural way to write them in a configuration.
        match &mut call["function"]["arguments"] {
            Value::String(text) if serde_json::from_str::<Value>(text).is_ok_and(|json| json.is_object()) => {}
            // Servers stream no arguments for a function that has none.
            Value::String(text) if text.trim().is_empty() => *text = "{}".into(),
            none @ Value::Null => *none = "{}".into(),
            table @ Value::Object(_) => *table = table.to_string().into(),
            _ => return Err("the arguments of each of its tool_calls must be a JSON object".into()),
        }
    }
    Ok(())
}

//! The parts of OpenAI's request that most servers took over.

use serde_json::{Value, json};

use super::request::{messages, plain_prompt};
use super::{Call, Request, Unsupported, openai_reply};
use crate::model::{Arm, Constraint, TextGeneration};

/// How a server is made to call the one tool that it is given.
#[derive(Clone, Copy)]
pub enum Forcing {
    Named,
    Required,
}

/// A streamed chat or plain completion, with any tool but no other constraint.
pub fn base(call: &Call<'_>, generation: &TextGeneration, forcing: Forcing) -> Result<Request, Unsupported> {
    let mut body = json!({ "model": call.model });
    if call.is_chat() {
        body["messages"] = messages(&generation.prompt);
    } else {
        body["prompt"] = plain_prompt(&generation.prompt)?.into();
    }
    body["max_tokens"] = generation.max_tokens.into();
    body["temperature"] = 0.into();
    body["stream"] = true.into();
    body["stream_options"] = json!({ "include_usage": true });
    match &generation.constraint {
        // The control gets the tool too, because the tool is part of the prompt.
        Some(Constraint::Tool(tool)) if call.is_chat() => {
            let function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": true });
            body["tools"] = json!([{ "type": "function", "function": function }]);
            body["tool_choice"] = match (call.arm, forcing) {
                (Arm::Control, _) => json!("none"),
                (Arm::Constrained, Forcing::Named) => json!({ "type": "function", "function": { "name": tool.name } }),
                (Arm::Constrained, Forcing::Required) => json!("required"),
            };
        }
        Some(Constraint::Tool(_)) => return Err(Unsupported("a tool call needs api = \"chat\"".into())),
        _ => {}
    }
    let route = if call.is_chat() { "/v1/chat/completions" } else { "/v1/completions" };
    Ok(Request::new(route, body, openai_reply::decode))
}

/// A request with the constraints that OpenAI itself defines, and no others.
pub fn standard(server: &str, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
    let mut request = base(call, generation, Forcing::Named)?;
    match call.constraint(generation) {
        None | Some(Constraint::Tool(_)) => {}
        Some(json @ (Constraint::Schema(_) | Constraint::JsonObject)) if !call.is_chat() => {
            return Err(Unsupported::outside_chat(server, json));
        }
        Some(Constraint::Schema(schema)) => request.body["response_format"] = schema_format(schema),
        Some(Constraint::JsonObject) => request.body["response_format"] = object_format(),
        Some(other) => return Err(Unsupported::constraint(server, other)),
    }
    Ok(request)
}

pub fn schema_format(schema: &Value) -> Value {
    json!({ "type": "json_schema", "json_schema": { "name": "answer", "strict": true, "schema": schema } })
}

pub fn object_format() -> Value {
    json!({ "type": "json_object" })
}

/// Asks for the token count with each chunk, since a chunk is not a token.
pub fn count_continuously(request: &mut Request) {
    request.body["stream_options"]["continuous_usage_stats"] = true.into();
}

/// Thinking is not constrained, and uses up the token limit. Templates without the switch ignore it.
pub fn turn_thinking_off(request: &mut Request, call: &Call<'_>) {
    if call.is_chat() {
        request.body["chat_template_kwargs"] = thinking_off();
    }
}

/// Qwen and GLM read the first; Kimi and DeepSeek, the second.
pub fn thinking_off() -> Value {
    json!({ "enable_thinking": false, "thinking": false })
}

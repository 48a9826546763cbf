//! The parts of OpenAI's request that most servers took over.

use serde_json::{Value, json};

use super::request::{messages, plain_prompt};
use super::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, Arm, Constraint, TextGeneration, Tool, ToolChoice, Tools};

/// How a server is made to call one particular tool.
#[derive(Clone, Copy, PartialEq)]
pub enum Forcing {
    Named,
    /// It is given only that tool, and a call is required.
    Required,
}

pub fn offered(tools: &Tools, forcing: Forcing) -> impl Iterator<Item = &Tool> {
    let is_alone = tools.choice == ToolChoice::Named && forcing == Forcing::Required;
    tools.all().filter(move |tool| !is_alone || tool.name == tools.main.name)
}

pub fn function(tool: &Tool, is_strict: bool) -> Value {
    let mut function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters });
    if is_strict {
        function["strict"] = true.into();
    }
    json!({ "type": "function", "function": function })
}

/// A streamed chat or plain completion, with any tool but no other constraint.
pub fn base(call: &Call<'_>, generation: &TextGeneration, forcing: Forcing) -> Result<Request, Unsupported> {
    let mut body = json!({ "model": call.model });
    if call.is_chat() {
        body["messages"] = messages(generation).into();
    } else {
        body["prompt"] = plain_prompt(generation)?.into();
    }
    body["max_tokens"] = generation.max_tokens.into();
    body["temperature"] = 0.into();
    body["stream"] = true.into();
    body["stream_options"] = json!({ "include_usage": true });
    match &generation.constraint {
        // The control gets the tools too, because they are part of the prompt.
        Some(Constraint::Tool(tools)) if call.is_chat() => {
            body["tools"] = offered(tools, forcing).map(|tool| function(tool, tools.is_strict(tool))).collect();
            body["tool_choice"] = match (call.arm, tools.choice, forcing) {
                (Arm::Control, ..) => json!("none"),
                (_, ToolChoice::Auto, _) => json!("auto"),
                (_, ToolChoice::Named, Forcing::Named) => {
                    json!({ "type": "function", "function": { "name": tools.main.name } })
                }
                _ => json!("required"),
            };
        }
        Some(Constraint::Tool(_)) => {
            return Err(Unsupported("plain completions have no tools; choose another api".into()));
        }
        _ => {}
    }
    let route = if call.is_chat() { "/v1/chat/completions" } else { "/v1/completions" };
    Ok(Request::new(route, body, openai_reply::decode))
}

/// A request with the constraints that OpenAI itself defines, and no others.
pub fn standard(server: &str, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
    let mut request = base(call, generation, Forcing::Named)?;
    if generation.thinks {
        request.body["reasoning_effort"] = "low".into();
    }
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

/// Thinking is not constrained, and uses up the token limit, so it is off unless the workload asks for it.
/// Templates without the switch ignore it.
pub fn switch_thinking(request: &mut Request, call: &Call<'_>, generation: &TextGeneration) {
    if call.api != Api::Completions {
        request.body["chat_template_kwargs"] = template_thinking(generation.thinks);
    }
}

/// Qwen and GLM read the first; Kimi and DeepSeek, the second.
pub fn template_thinking(is_on: bool) -> Value {
    json!({ "enable_thinking": is_on, "thinking": is_on })
}

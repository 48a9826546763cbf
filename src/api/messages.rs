//! Anthropic's Messages API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::{Turn, turns};
use super::event::{Text, count, fail, filled, finish, parse};
use super::openai_request::{Forcing, offered};
use super::{Call, Event, Malformed, Part, Request, Unsupported, Usage};
use crate::model::{Api, Arm, Constraint, TextGeneration, ToolChoice, Tools};

pub const VERSION_HEADER: (&str, &str) = ("anthropic-version", "2023-06-01");
pub const KEY_HEADER: (&str, &str) = ("x-api-key", "");

pub fn request(
    server: &str,
    call: &Call<'_>,
    generation: &TextGeneration,
    forcing: Forcing,
) -> Result<Request, Unsupported> {
    let (system, messages) = conversation(turns(generation)?);
    let mut body = json!({ "model": call.model, "messages": messages, "max_tokens": generation.max_tokens, "temperature": 0, "stream": true });
    // The type `enabled` needs a budget of 1,024 tokens or more, and newer models refuse it.
    body["thinking"] = json!({ "type": if generation.thinks { "adaptive" } else { "disabled" } });
    if !system.is_empty() {
        body["system"] = system.join("\n\n").into();
    }
    if let Some(Constraint::Tool(tools)) = &generation.constraint {
        offer(&mut body, tools, call.arm, forcing);
    }
    match call.constraint(generation) {
        None | Some(Constraint::Tool(_)) => {}
        Some(Constraint::Schema(schema)) => {
            body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
        }
        Some(other) => return Err(Unsupported::constraint(server, other)),
    }
    Ok(Request { api: Api::Messages, ..Request::new("/v1/messages", body, decode) })
}

fn offer(body: &mut Value, tools: &Tools, arm: Arm, forcing: Forcing) {
    let listed = offered(tools, forcing).map(|tool| {
        json!({ "name": tool.name, "description": tool.description, "input_schema": tool.parameters, "strict": tools.is_strict(tool) })
    });
    body["tools"] = listed.collect();
    body["tool_choice"] = match (arm, tools.choice, forcing) {
        (Arm::Control, ..) => json!({ "type": "none" }),
        (_, ToolChoice::Auto, _) => json!({ "type": "auto" }),
        (_, ToolChoice::Named, Forcing::Named) => json!({ "type": "tool", "name": tools.main.name }),
        _ => json!({ "type": "any" }),
    };
}

/// The system prompts, and the messages. Turns of one role in a row share a message, as parallel calls must.
fn conversation(turns: Vec<Turn>) -> (Vec<String>, Vec<Value>) {
    let (mut system, mut messages) = (Vec::new(), Vec::<(&str, Vec<Value>)>::new());
    for turn in turns {
        let (role, block) = match turn {
            Turn::System(text) => {
                system.push(text);
                continue;
            }
            Turn::User(text) => ("user", json!({ "type": "text", "text": text })),
            Turn::Assistant(text) => ("assistant", json!({ "type": "text", "text": text })),
            Turn::Call { id, name, arguments } => {
                let input = serde_json::from_str(&arguments).unwrap_or_else(|_| json!({}));
                ("assistant", json!({ "type": "tool_use", "id": id, "name": name, "input": input }))
            }
            Turn::Result { id, output } => {
                ("user", json!({ "type": "tool_result", "tool_use_id": id, "content": output }))
            }
        };
        match messages.last_mut().filter(|(last, _)| *last == role) {
            Some((_, blocks)) => blocks.push(block),
            None => messages.push((role, vec![block])),
        }
    }
    (system, messages.into_iter().map(|(role, content)| json!({ "role": role, "content": content })).collect())
}

pub const EVENTS: [&str; 5] =
    ["content_block_delta", "message_start", "content_block_start", "message_delta", "message_stop"];

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
}

#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(borrow)]
    partial_json: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
}

pub fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    if frame.trim_ascii() == b"[DONE]" {
        emit(Event::End);
        return Ok(());
    }
    let payload: Payload<'_> = parse(frame)?;
    let (kind, index) = (filled(&payload.kind).unwrap_or_default(), payload.index.unwrap_or(0));
    if kind == "content_block_delta" {
        let delta = payload.delta.unwrap_or_default();
        let call = filled(&delta.partial_json).map(|arguments| Event::ToolCall { index, id: "", name: "", arguments });
        let events = [filled(&delta.thinking).map(Event::Reasoning), filled(&delta.text).map(Event::Answer), call];
        events.into_iter().flatten().for_each(emit);
        return Ok(());
    }
    let event: Value = parse(frame)?;
    match kind {
        // Its count of output is a placeholder.
        "message_start" => emit(Event::Usage(Usage { output: None, ..usage(&event["message"]["usage"]) })),
        "content_block_start" => emit_block(&event["content_block"], index, emit),
        "message_delta" => emit_end(&event["delta"], &event["usage"], emit),
        "message_stop" => emit(Event::End),
        // A reply that was not streamed.
        "message" => {
            let blocks = event["content"].as_array().into_iter().flatten();
            (0..).zip(blocks).for_each(|(index, block)| emit_block(block, index, emit));
            emit_end(&event, &event["usage"], emit);
        }
        _ if kind == "error" || (kind.is_empty() && !event["error"].is_null()) => {
            fail(frame, emit);
        }
        _ => {}
    }
    Ok(())
}

fn emit_block(block: &Value, index: u32, emit: &mut dyn FnMut(Event<'_>)) {
    let text = |key: &str| block[key].as_str().filter(|text| !text.is_empty());
    emit(Event::Opens(match text("type").unwrap_or_default() {
        "thinking" | "redacted_thinking" => Part::Thinking,
        kind if kind.ends_with("_tool_use") => Part::Aside,
        _ => Part::Answer,
    }));
    if block["type"] == "tool_use" {
        // In a stream the input is an empty placeholder, and the deltas follow.
        let input = block["input"].as_object().filter(|input| !input.is_empty());
        let arguments = &input.map_or_else(String::new, |_| block["input"].to_string());
        let (id, name) = (text("id").unwrap_or_default(), text("name").unwrap_or_default());
        emit(Event::ToolCall { index, id, name, arguments });
    }
    [text("thinking").map(Event::Reasoning), text("text").map(Event::Answer)].into_iter().flatten().for_each(emit);
}

fn emit_end(ending: &Value, counts: &Value, emit: &mut dyn FnMut(Event<'_>)) {
    emit(Event::Usage(usage(counts)));
    match ending["stop_reason"].as_str() {
        Some("refusal") => emit(Event::Failed("the server ended the reply with the reason \"refusal\"")),
        Some(reason) => finish(reason, emit),
        None => {}
    }
}

/// `input_tokens` leaves out what the cache gave or took.
fn usage(counts: &Value) -> Usage {
    let tokens = |key: &str| count(counts[key].as_f64());
    let cached = tokens("cache_read_input_tokens");
    let in_cache = cached.unwrap_or(0).saturating_add(tokens("cache_creation_input_tokens").unwrap_or(0));
    Usage {
        input: tokens("input_tokens").map(|input| input.saturating_add(in_cache)),
        output: tokens("output_tokens"),
        reasoning: count(counts["output_tokens_details"]["thinking_tokens"].as_f64()),
        cached,
    }
}

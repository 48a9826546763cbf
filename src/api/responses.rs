//! OpenAI's Responses API.

use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::{Turn, turns};
use super::event::{Text, count, fail, filled, finish, parse, words_of_thought};
use super::openai_request::{Forcing, offered};
use super::{Call, Event, Malformed, Part, Request, Unsupported, Usage};
use crate::model::{Api, Arm, Constraint, Finish, TextGeneration, ToolChoice, Tools, is_lark};

/// OpenAI refuses a lower limit.
const FEWEST_HOSTED_TOKENS: u32 = 16;

/// A streamed response, with tools or a JSON format, but no other constraint.
pub fn base(call: &Call<'_>, generation: &TextGeneration, forcing: Forcing) -> Result<Request, Unsupported> {
    let input: Vec<Value> = turns(generation)?.into_iter().map(item).collect();
    let mut body = json!({
        "model": call.model,
        "input": input,
        "max_output_tokens": generation.max_tokens,
        "temperature": 0,
        "stream": true,
        "store": false,
    });
    if let Some(Constraint::Tool(tools)) = &generation.constraint {
        offer(&mut body, tools, call.arm, forcing);
    }
    match call.constraint(generation) {
        Some(Constraint::Schema(schema)) => {
            body["text"] =
                json!({ "format": { "type": "json_schema", "name": "answer", "strict": true, "schema": schema } });
        }
        Some(Constraint::JsonObject) => body["text"] = json!({ "format": { "type": "json_object" } }),
        _ => {}
    }
    Ok(Request { api: Api::Responses, ..Request::new("/v1/responses", body, decode) })
}

/// A request with only the constraints that have a field in this API.
pub fn standard(
    server: &str,
    call: &Call<'_>,
    generation: &TextGeneration,
    forcing: Forcing,
) -> Result<Request, Unsupported> {
    match call.constraint(generation) {
        Some(other @ (Constraint::Regex(_) | Constraint::Grammar(_) | Constraint::Choice(_))) => {
            Err(Unsupported::constraint(server, other))
        }
        _ => base(call, generation, forcing),
    }
}

/// What OpenAI's own service needs, and so any service that may pass the request on to it.
pub fn fit_to_service(request: &mut Request, generation: &TextGeneration) {
    request.body["max_output_tokens"] = generation.max_tokens.max(FEWEST_HOSTED_TOKENS).into();
    if generation.thinks {
        request.body["reasoning"] = json!({ "effort": "low" });
    }
}

/// Has the answer written as the input of a custom tool, which is where OpenAI takes a regex or a Lark grammar.
/// The control calls the same tool, with free text as its input.
pub fn through_custom_tool(request: &mut Request, rule: &Constraint, arm: Arm) -> Result<(), Unsupported> {
    let grammar = |syntax, definition: &str| json!({ "type": "grammar", "syntax": syntax, "definition": definition });
    let format = match rule {
        _ if arm == Arm::Control => json!({ "type": "text" }),
        Constraint::Regex(regex) => grammar("regex", regex),
        Constraint::Grammar(lark) if is_lark(lark) => grammar("lark", lark),
        _ => return Err(Unsupported("OpenAI takes Lark grammars, not GBNF ones".into())),
    };
    request.body["tools"] =
        json!([{ "type": "custom", "name": "answer", "description": "Gives the answer.", "format": format }]);
    request.body["tool_choice"] = json!({ "type": "custom", "name": "answer" });
    Ok(())
}

fn offer(body: &mut Value, tools: &Tools, arm: Arm, forcing: Forcing) {
    let listed = offered(tools, forcing).map(|tool| {
        json!({ "type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": tools.is_strict(tool) })
    });
    body["tools"] = listed.collect();
    body["tool_choice"] = match (arm, tools.choice, forcing) {
        (Arm::Control, ..) => json!("none"),
        (_, ToolChoice::Auto, _) => json!("auto"),
        (_, ToolChoice::Named, Forcing::Named) => json!({ "type": "function", "name": tools.main.name }),
        _ => json!("required"),
    };
}

fn item(turn: Turn) -> Value {
    match turn {
        Turn::System(text) => json!({ "role": "system", "content": text }),
        Turn::User(text) => json!({ "role": "user", "content": text }),
        Turn::Assistant(text) => json!({ "type": "message", "role": "assistant", "content": text }),
        Turn::Call { id, name, arguments } => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
        }
        Turn::Result { id, output } => json!({ "type": "function_call_output", "call_id": id, "output": output }),
    }
}

pub const EVENTS: [&str; 16] = [
    "response.output_text.delta",
    "response.function_call_arguments.delta",
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning.delta",
    "response.reasoning_summary.delta",
    "response.reasoning_content.delta",
    "response.function_call_arguments.done",
    "response.output_item.done",
    "response.custom_tool_call_input.delta",
    "response.refusal.delta",
    "response.created",
    "response.output_item.added",
    "response.completed",
    "response.incomplete",
    "response.failed",
];

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow)]
    delta: Option<Text<'a>>,
    output_index: Option<u32>,
}

pub fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    if frame.trim_ascii() == b"[DONE]" {
        emit(Event::End);
        return Ok(());
    }
    let payload: Payload<'_> = parse(frame)?;
    let (delta, index) = (filled(&payload.delta), payload.output_index.unwrap_or(0));
    match filled(&payload.kind).unwrap_or_default() {
        "response.output_text.delta" | "response.custom_tool_call_input.delta" | "response.refusal.delta" => {
            delta.map(Event::Answer).into_iter().for_each(emit);
        }
        kind if kind.starts_with("response.reasoning") && kind.ends_with(".delta") => {
            delta.map(Event::Reasoning).into_iter().for_each(emit);
        }
        "response.function_call_arguments.delta" => {
            delta.map(|arguments| Event::ToolCall { index, id: "", name: "", arguments }).into_iter().for_each(emit);
        }
        "response.output_item.added" => {
            let event: Value = parse(frame)?;
            emit(Event::Opens(part(&event["item"])));
            if event["item"]["type"] == "function_call" {
                emit_item(&event["item"], index, emit);
            }
        }
        "response.function_call_arguments.done" | "response.output_item.done" => {
            let event: Value = parse(frame)?;
            let call = event.get("item").map_or(Some(&event), |item| (item["type"] == "function_call").then_some(item));
            if let Some((call, arguments)) = call.and_then(|call| Some((call, call["arguments"].as_str()?))) {
                emit(Event::EndOfCall { index, name: call["name"].as_str().unwrap_or_default(), arguments });
            }
        }
        "response.failed" if parse::<Value>(frame)?["response"]["error"]["message"].is_string() => fail(frame, emit),
        kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
            emit_end(&parse::<Value>(frame)?["response"], kind.trim_start_matches("response."), emit);
        }
        "error" => fail(frame, emit),
        // A reply that was not streamed, or a gateway's own error.
        "" => match parse::<Value>(frame)? {
            whole if whole["output"].is_array() => emit_end(&whole, "completed", emit),
            other if !other["error"].is_null() => fail(frame, emit),
            _ => {}
        },
        _ => {}
    }
    Ok(())
}

fn part(item: &Value) -> Part {
    match item["type"].as_str() {
        Some("reasoning") => Part::Thinking,
        _ if item["phase"] == "commentary" => Part::Aside,
        _ => Part::Answer,
    }
}

fn emit_item(item: &Value, index: u32, emit: &mut dyn FnMut(Event<'_>)) {
    let text = |key: &str| item[key].as_str().unwrap_or_default();
    let parts = item["content"].as_array().into_iter().flatten();
    let written: String = match text("type") {
        "function_call" => {
            let (id, name, arguments) = (text("call_id"), text("name"), text("arguments"));
            return emit(Event::ToolCall { index, id, name, arguments });
        }
        "reasoning" => {
            let thought = words_of_thought(item);
            return Some(thought)
                .iter()
                .filter(|words| !words.is_empty())
                .for_each(|words| emit(Event::Reasoning(words)));
        }
        "custom_tool_call" => text("input").into(),
        _ => parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect(),
    };
    if !written.is_empty() {
        emit(Event::Answer(&written));
    }
}

/// `named` is the status that the event's own name gives.
fn emit_end(response: &Value, named: &str, emit: &mut dyn FnMut(Event<'_>)) {
    emit(Event::Recap);
    for (index, item) in (0..).zip(response["output"].as_array().into_iter().flatten()) {
        emit(Event::Opens(part(item)));
        emit_item(item, index, emit);
    }
    let tokens = |pointer: &str| count(response["usage"].pointer(pointer).and_then(Value::as_f64));
    emit(Event::Usage(Usage {
        input: tokens("/input_tokens"),
        output: tokens("/output_tokens"),
        reasoning: tokens("/output_tokens_details/reasoning_tokens"),
        cached: tokens("/input_tokens_details/cached_tokens"),
    }));
    // vLLM ends a cut reply with response.completed, and the status incomplete.
    let status = response["status"].as_str().filter(|_| named == "completed").unwrap_or(named);
    match (status, response["incomplete_details"]["reason"].as_str()) {
        ("failed", _) => {
            emit(Event::Failed(response["error"]["message"].as_str().unwrap_or("the server says that it failed")));
        }
        ("incomplete", None) => emit(Event::Finished(Finish::Length)),
        ("incomplete", Some(reason)) | (reason, _) => finish(reason, emit),
    }
    emit(Event::End);
}

//! Ollama, through its own routes: its OpenAI-style ones hide errors in the stream.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Backend, Fingerprint};
use crate::api::event::{Text, filled, finish, parse};
use crate::api::openai_request::{Forcing, function};
use crate::api::request::{messages, plain_prompt};
use crate::api::{self, Call, Event, Malformed, Request, Unsupported, Usage, responses};
use crate::model::{Arm, Constraint, Seconds, TextGeneration};

pub struct Ollama;

impl Backend for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let options = json!({ "num_predict": generation.max_tokens, "temperature": 0 });
        let mut body = json!({ "model": call.model, "stream": true, "think": generation.thinks, "options": options });
        match call.constraint(generation) {
            None => {}
            Some(Constraint::Schema(schema)) => body["format"] = Value::clone(schema),
            Some(Constraint::JsonObject) => body["format"] = "json".into(),
            Some(Constraint::Tool(tools)) if call.is_chat() => {
                only_auto(call, generation)?;
                body["tools"] = tools.all().map(|tool| function(tool, false)).collect();
            }
            Some(other) => return Err(Unsupported::constraint(self.name(), other)),
        }
        if call.is_chat() {
            body["messages"] = messages(generation).into_iter().map(with_parsed_arguments).collect();
            return Ok(Request::new("/api/chat", body, decode));
        }
        body["prompt"] = plain_prompt(generation)?.into();
        body["raw"] = true.into();
        Ok(Request::new("/api/generate", body, decode))
    }

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = responses::standard(self.name(), call, &only_auto(call, generation)?, Forcing::Named)?;
        if generation.thinks {
            request.body["reasoning"] = json!({ "effort": "low" });
        }
        Ok(request)
    }

    fn messages(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = api::messages::request(self.name(), call, &only_auto(call, generation)?, Forcing::Named)?;
        if generation.thinks {
            request.body["thinking"] = json!({ "type": "enabled" });
        }
        Ok(request)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/api/version", is_shown_by: |reply| reply["version"].is_string() })
    }

    fn may_overlap_masks(&self) -> bool {
        false
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/api/version", "/version")]
    }
}

/// It has no `tool_choice`. So no call can be forced, and the control goes without the tools.
fn only_auto(call: &Call<'_>, generation: &TextGeneration) -> Result<TextGeneration, Unsupported> {
    match &generation.constraint {
        Some(Constraint::Tool(_)) if call.arm == Arm::Control => {
            Ok(TextGeneration { constraint: None, ..generation.clone() })
        }
        Some(forced @ Constraint::Tool(_)) if forced.is_binding() => {
            Err(Unsupported("ollama cannot force a tool call; it takes only tool_choice = \"auto\"".into()))
        }
        _ => Ok(generation.clone()),
    }
}

/// It takes an earlier call's arguments as an object, not as JSON text.
fn with_parsed_arguments(mut message: Value) -> Value {
    let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for arguments in calls.filter_map(|call| call.pointer_mut("/function/arguments")) {
        if let Some(parsed) = arguments.as_str().and_then(|text| serde_json::from_str(text).ok()) {
            *arguments = parsed;
        }
    }
    message
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    message: Option<Message<'a>>,
    #[serde(borrow)]
    response: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    #[serde(borrow)]
    error: Option<Text<'a>>,
    #[serde(default)]
    done: bool,
    #[serde(borrow)]
    done_reason: Option<Text<'a>>,
    prompt_eval_count: Option<u32>,
    eval_count: Option<u32>,
    /// In nanoseconds.
    eval_duration: Option<f64>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Text<'a>>,
    #[serde(borrow)]
    thinking: Option<Text<'a>>,
    tool_calls: Option<Vec<Value>>,
}

fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    let line: Line<'_> = parse(frame)?;
    let (thinking, answer) =
        line.message.as_ref().map_or((&line.thinking, &line.response), |m| (&m.thinking, &m.content));
    [filled(thinking).map(Event::Reasoning), filled(answer).map(Event::Answer), filled(&line.error).map(Event::Failed)]
        .into_iter()
        .flatten()
        .for_each(&mut *emit);
    // Each call comes whole.
    for call in line.message.iter().filter_map(|message| message.tool_calls.as_ref()).flatten() {
        let (name, arguments) = (call["function"]["name"].as_str(), &call["function"]["arguments"].to_string());
        emit(Event::WholeCall { name: name.unwrap_or_default(), arguments });
    }
    if line.done {
        emit(Event::Usage(Usage { input: line.prompt_eval_count, output: line.eval_count, ..Usage::default() }));
        if let (Some(nanos), Some(count @ 1..)) = (line.eval_duration, line.eval_count) {
            emit(Event::ServerTpot(Seconds(nanos / 1e9 / f64::from(count))));
        }
        finish(filled(&line.done_reason).unwrap_or("stop"), emit);
        emit(Event::End);
    }
    Ok(())
}

//! Ollama, through its own routes: its OpenAI-style ones hide errors in the stream.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Backend, Fingerprint};
use crate::api::event::{Text, filled, finish, parse};
use crate::api::request::{messages, plain_prompt};
use crate::api::{Call, Event, Malformed, Request, Unsupported, Usage};
use crate::model::{Constraint, Seconds, TextGeneration};

pub struct Ollama;

impl Backend for Ollama {
    fn name(&self) -> &'static str {
        "ollama"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let options = json!({ "num_predict": generation.max_tokens, "temperature": 0 });
        let mut body = json!({ "model": call.model, "stream": true, "think": false, "options": options });
        match call.constraint(generation) {
            None => {}
            Some(Constraint::Schema(schema)) => body["format"] = Value::clone(schema),
            Some(Constraint::JsonObject) => body["format"] = "json".into(),
            Some(other) => return Err(Unsupported::constraint(self.name(), other)),
        }
        if call.is_chat() {
            body["messages"] = messages(&generation.prompt);
            return Ok(Request::new("/api/chat", body, decode));
        }
        body["prompt"] = plain_prompt(&generation.prompt)?.into();
        body["raw"] = true.into();
        Ok(Request::new("/api/generate", body, decode))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/api/version", is_shown_by: |reply| reply["version"].is_string() })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/api/version", "/version")]
    }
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
}

fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    let line: Line<'_> = parse(frame)?;
    let (thinking, answer) =
        line.message.as_ref().map_or((&line.thinking, &line.response), |m| (&m.thinking, &m.content));
    [filled(thinking).map(Event::Reasoning), filled(answer).map(Event::Answer), filled(&line.error).map(Event::Failed)]
        .into_iter()
        .flatten()
        .for_each(&mut *emit);
    if line.done {
        emit(Event::Usage(Usage { input: line.prompt_eval_count, output: line.eval_count, reasoning: None }));
        if let (Some(nanos), Some(count @ 1..)) = (line.eval_duration, line.eval_count) {
            emit(Event::ServerTpot(Seconds(nanos / 1e9 / f64::from(count))));
        }
        finish(filled(&line.done_reason).unwrap_or("stop"), emit);
        emit(Event::End);
    }
    Ok(())
}

//! A reply as OpenAI's Responses API writes it.

use std::cell::Cell;

use serde_json::{Value, json};

use super::engine::Job;
use super::refusal::Refusal;
use super::text::{Format, Said, write_event};

pub struct Responses {
    /// The response before any output.
    begun: Value,
    events: Cell<u64>,
}

/// The thinking or the answer.
#[derive(Clone, Copy)]
struct Item<'a> {
    said: &'a Said,
    is_thought: bool,
}

impl Item<'_> {
    fn index(self) -> u8 {
        u8::from(!self.is_thought && self.said.thinking > 0)
    }

    /// What its events are named after, and the key of the whole text in the last of them.
    fn names(self) -> (&'static str, &'static str) {
        match &self.said.call {
            _ if self.is_thought => ("reasoning_text", "text"),
            Some(_) => ("function_call_arguments", "arguments"),
            None => ("output_text", "text"),
        }
    }

    fn text(self) -> String {
        if self.is_thought { self.said.thought() } else { self.said.answer() }
    }

    /// A call has none.
    fn part(self, text: &str) -> Option<Value> {
        match self.names().0 {
            "function_call_arguments" => None,
            "output_text" => Some(json!({ "type": "output_text", "text": text, "annotations": [] })),
            kind => Some(json!({ "type": kind, "text": text })),
        }
    }

    /// `text` is `None` when the item has only begun.
    fn json(self, text: Option<&str>) -> Value {
        let (id, content) = (format!("item_{}", self.index()), Vec::from_iter(text.and_then(|text| self.part(text))));
        let status = if text.is_some() { "completed" } else { "in_progress" };
        match &self.said.call {
            _ if self.is_thought => json!({ "type": "reasoning", "id": id, "summary": [], "content": content }),
            Some(call) => {
                json!({ "type": "function_call", "id": id, "call_id": "call_0", "name": call.name, "arguments": text.unwrap_or(""), "status": status })
            }
            None => json!({ "type": "message", "id": id, "role": "assistant", "content": content, "status": status }),
        }
    }
}

impl Responses {
    pub fn new(job: &Job) -> Self {
        let begun = json!({
            "id": format!("resp_{}", job.number),
            "object": "response",
            "created_at": chrono::Utc::now().timestamp(),
            "model": job.settings.model,
            "status": "in_progress",
            "output": [],
            "parallel_tool_calls": true,
            "tool_choice": "auto",
            "tools": [],
        });
        Self { begun, events: Cell::new(0) }
    }

    fn write(&self, out: &mut Vec<u8>, kind: &str, mut event: Value) {
        event["type"] = kind.into();
        event["sequence_number"] = self.events.replace(self.events.get() + 1).into();
        write_event(out, &event);
    }

    fn write_of(&self, out: &mut Vec<u8>, item: Item<'_>, kind: &str, key: &str, value: Value) {
        let (index, id) = (item.index(), format!("item_{}", item.index()));
        let mut event = json!({ "item_id": id, "output_index": index, "content_index": 0, key: value });
        match &item.said.call {
            _ if kind.starts_with("output_text") => event["logprobs"] = json!([]),
            Some(call) if kind == "function_call_arguments.done" => event["name"] = call.name.clone().into(),
            _ => {}
        }
        self.write(out, &format!("response.{kind}"), event);
    }

    fn ended(&self, said: &Said) -> Value {
        let items = [(true, said.thinking > 0), (false, said.tokens > said.thinking)].into_iter().filter(|(_, is)| *is);
        let items = items.map(|(is_thought, _)| Item { said, is_thought });
        let mut response = self.begun.clone();
        response["output"] = items.map(|item| item.json(Some(&item.text()))).collect();
        response["status"] = if said.is_cut { "incomplete" } else { "completed" }.into();
        response["incomplete_details"] = said.is_cut.then(|| json!({ "reason": "max_output_tokens" })).into();
        response["usage"] = json!({
            "input_tokens": said.prompt_tokens,
            "input_tokens_details": { "cached_tokens": said.cached_tokens, "cache_write_tokens": 0 },
            "output_tokens": said.tokens,
            "output_tokens_details": { "reasoning_tokens": said.thinking },
            "total_tokens": said.prompt_tokens + said.tokens,
        });
        response
    }
}

impl Format for Responses {
    fn opening(&self, _said: &Said, out: &mut Vec<u8>) {
        for kind in ["response.created", "response.in_progress"] {
            self.write(out, kind, json!({ "response": self.begun }));
        }
    }

    fn token(&self, said: &Said, piece: usize, out: &mut Vec<u8>) {
        let item = Item { said, is_thought: piece < said.thinking };
        let (name, key) = item.names();
        if piece == 0 || piece == said.thinking {
            self.write_of(out, item, "output_item.added", "item", item.json(None));
            item.part("").into_iter().for_each(|part| self.write_of(out, item, "content_part.added", "part", part));
        }
        self.write_of(out, item, &format!("{name}.delta"), "delta", said.text(piece..piece + 1).into());
        if piece + 1 == said.thinking || piece + 1 == said.tokens {
            let text = item.text();
            self.write_of(out, item, &format!("{name}.done"), key, text.clone().into());
            item.part(&text).into_iter().for_each(|part| self.write_of(out, item, "content_part.done", "part", part));
            self.write_of(out, item, "output_item.done", "item", item.json(Some(&text)));
        }
    }

    fn closing(&self, said: &Said, out: &mut Vec<u8>) {
        let kind = if said.is_cut { "response.incomplete" } else { "response.completed" };
        self.write(out, kind, json!({ "response": self.ended(said) }));
    }

    fn whole(&self, said: &Said) -> String {
        self.ended(said).to_string()
    }

    fn error_event(&self, error: &Refusal) -> String {
        let (mut response, mut out) = (self.begun.clone(), Vec::new());
        (response["status"], response["error"]) =
            ("failed".into(), json!({ "code": "server_error", "message": error.1 }));
        self.write(&mut out, "response.failed", json!({ "response": response }));
        String::from_utf8_lossy(&out).into_owned()
    }
}

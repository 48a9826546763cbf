//! A reply as Anthropic's Messages API writes it.

use serde_json::{Value, json};

use super::engine::Job;
use super::refusal::Refusal;
use super::text::{Format, Said, write_event};

pub struct Messages {
    id: String,
    model: String,
}

fn block(said: &Said, is_thought: bool, text: &str) -> Value {
    match &said.call {
        _ if is_thought => json!({ "type": "thinking", "thinking": text, "signature": "" }),
        Some(call) => {
            let input = serde_json::from_str(text).unwrap_or_else(|_| json!({}));
            json!({ "type": "tool_use", "id": "toolu_0", "name": call.name, "input": input })
        }
        None => json!({ "type": "text", "text": text }),
    }
}

fn stop_reason(said: &Said) -> &'static str {
    match said.call {
        _ if said.is_cut => "max_tokens",
        Some(_) => "tool_use",
        None => "end_turn",
    }
}

impl Messages {
    pub fn new(job: &Job) -> Self {
        Self { id: format!("msg_{}", job.number), model: job.settings.model.clone() }
    }

    fn begun(&self, said: &Said) -> Value {
        let usage = json!({
            "input_tokens": said.prompt_tokens - said.cached_tokens,
            "cache_read_input_tokens": said.cached_tokens,
            "output_tokens": 1,
        });
        json!({ "id": self.id, "type": "message", "role": "assistant", "model": self.model, "content": [], "stop_reason": null, "usage": usage })
    }
}

impl Format for Messages {
    fn opening(&self, said: &Said, out: &mut Vec<u8>) {
        write_event(out, &json!({ "type": "message_start", "message": self.begun(said) }));
        write_event(out, &json!({ "type": "ping" }));
    }

    fn token(&self, said: &Said, piece: usize, out: &mut Vec<u8>) {
        let (is_thought, text) = (piece < said.thinking, said.text(piece..piece + 1));
        let index = u8::from(!is_thought && said.thinking > 0);
        if piece == 0 || piece == said.thinking {
            let block = block(said, is_thought, "");
            write_event(out, &json!({ "type": "content_block_start", "index": index, "content_block": block }));
        }
        let delta = match said.call {
            _ if is_thought => json!({ "type": "thinking_delta", "thinking": text }),
            Some(_) => json!({ "type": "input_json_delta", "partial_json": text }),
            None => json!({ "type": "text_delta", "text": text }),
        };
        write_event(out, &json!({ "type": "content_block_delta", "index": index, "delta": delta }));
        if piece + 1 == said.thinking || piece + 1 == said.tokens {
            write_event(out, &json!({ "type": "content_block_stop", "index": index }));
        }
    }

    fn closing(&self, said: &Said, out: &mut Vec<u8>) {
        let (delta, usage) = (json!({ "stop_reason": stop_reason(said) }), json!({ "output_tokens": said.tokens }));
        write_event(out, &json!({ "type": "message_delta", "delta": delta, "usage": usage }));
        write_event(out, &json!({ "type": "message_stop" }));
    }

    fn whole(&self, said: &Said) -> String {
        let mut message = self.begun(said);
        let written = [(true, said.thought()), (false, said.answer())].into_iter().filter(|(_, text)| !text.is_empty());
        message["content"] = written.map(|(is_thought, text)| block(said, is_thought, &text)).collect();
        (message["stop_reason"], message["usage"]["output_tokens"]) = (stop_reason(said).into(), said.tokens.into());
        message.to_string()
    }

    fn error_event(&self, error: &Refusal) -> String {
        let event = json!({ "type": "error", "error": { "type": "api_error", "message": error.1 } });
        format!("event: error\ndata: {event}\n\n")
    }
}

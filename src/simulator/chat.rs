//! Chat and plain completions, as vLLM writes them.

use serde_json::{Value, json};

use super::engine::Job;
use super::refusal::Refusal;
use super::text::{Format, Said};
use crate::model::Api;

const CALL: &str = r#""tool_calls":[{"index":0,"id":"call-0","type":"function","function":{"name":"#;

/// Chunks are joined from pieces that are already JSON, because thousands of streams share a thread.
pub struct Chat {
    is_chat: bool,
    /// What every chunk starts with, up to its choices.
    head: String,
    closing_usage: bool,
    running_usage: bool,
}

fn put(out: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

fn usage(said: &Said, made: usize) -> String {
    let (prompt, total) = (said.prompt_tokens, said.prompt_tokens + made);
    let cached = match said.cached_tokens {
        0 => String::new(),
        cached => format!(r#","prompt_tokens_details":{{"cached_tokens":{cached}}}"#),
    };
    format!(r#","usage":{{"prompt_tokens":{prompt},"total_tokens":{total},"completion_tokens":{made}{cached}}}"#)
}

fn finish(said: &Said) -> &'static str {
    match &said.call {
        _ if said.is_cut => "length",
        Some(call) if !call.is_named => "tool_calls",
        _ => "stop",
    }
}

impl Chat {
    pub fn new(api: Api, request: &Value, job: &Job) -> Self {
        let (prefix, object) = match api {
            Api::Completions => ("cmpl", "text_completion"),
            _ if request["stream"] == true => ("chatcmpl", "chat.completion.chunk"),
            _ => ("chatcmpl", "chat.completion"),
        };
        let (number, created, model) = (job.number, chrono::Utc::now().timestamp(), json!(job.settings.model));
        let closing_usage = request["stream_options"]["include_usage"] == true;
        Self {
            is_chat: api != Api::Completions,
            head: format!(
                r#"{{"id":"{prefix}-{number}","object":"{object}","created":{created},"model":{model},"choices":["#
            ),
            closing_usage,
            running_usage: closing_usage && request["stream_options"]["continuous_usage_stats"] == true,
        }
    }

    /// One event, whose choice holds `output`, after `made` tokens in all.
    fn write_chunk(&self, said: &Said, out: &mut Vec<u8>, output: &[&str], made: usize) {
        out.reserve(self.head.len() + 256);
        put(out, &["data: ", &self.head, r#"{"index":0,"#]);
        put(out, output);
        put(out, &[r#","logprobs":null,"finish_reason":"#]);
        put(out, &if made == said.tokens { ["\"", finish(said), "\"}]"] } else { ["null", "}", "]"] });
        put(out, &[&if self.running_usage { usage(said, made) } else { String::new() }, "}\n\n"]);
    }
}

impl Format for Chat {
    fn opening(&self, said: &Said, out: &mut Vec<u8>) {
        if self.is_chat {
            self.write_chunk(said, out, &[r#""delta":{"role":"assistant","content":""}"#], 0);
        }
    }

    fn token(&self, said: &Said, piece: usize, out: &mut Vec<u8>) {
        let Some(pieces) = said.chunk_ending_at(piece) else { return };
        let (piece, made) = (pieces.start, pieces.end);
        let joined = (pieces.len() > 1).then(|| String::from_iter(pieces.map(|piece| said.token(piece))));
        let token = joined.as_deref().unwrap_or(said.token(piece));
        let output: &[&str] = match &said.call {
            _ if !self.is_chat => &[r#""text":""#, token, "\""],
            _ if piece < said.thinking => &[r#""delta":{"reasoning":""#, token, "\"}"],
            Some(call) if piece == said.thinking => {
                &[r#""delta":{"#, CALL, &json!(call.name).to_string(), r#","arguments":""#, token, "\"}}]}"]
            }
            Some(_) => &[r#""delta":{"tool_calls":[{"index":0,"function":{"arguments":""#, token, "\"}}]}"],
            None => &[r#""delta":{"content":""#, token, "\"}"],
        };
        self.write_chunk(said, out, output, made);
    }

    fn closing(&self, said: &Said, out: &mut Vec<u8>) {
        if self.closing_usage {
            put(out, &["data: ", &self.head, "]", &usage(said, said.tokens), "}\n\n"]);
        }
        put(out, &["data: [DONE]\n\n"]);
    }

    fn whole(&self, said: &Said) -> String {
        let mut message = json!({ "role": "assistant", "content": said.answer() });
        if said.thinking > 0 {
            message["reasoning"] = said.thought().into();
        }
        if let Some(call) = &said.call {
            let function =
                json!({ "name": call.name, "arguments": std::mem::replace(&mut message["content"], "".into()) });
            message["tool_calls"] = json!([{ "index": 0, "id": "call-0", "type": "function", "function": function }]);
        }
        let (key, output) = if self.is_chat { ("message", message) } else { ("text", said.answer().into()) };
        let choice = json!({ "index": 0, key: output, "finish_reason": finish(said) });
        format!("{}{choice}]{}}}", self.head, usage(said, said.tokens))
    }

    fn error_event(&self, error: &Refusal) -> String {
        format!("data: {}\n\ndata: [DONE]\n\n", error.body())
    }
}

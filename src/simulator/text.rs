//! Chat and plain completions, as vLLM writes them.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Fault;
use super::answer::{self, Rule, Tokens};
use super::engine::{Engine, Job, millis};
use super::pace::{self, EVENT_STREAM, Script};
use super::refusal::Refusal;
use crate::model::Api;

pub const MAX_TOKENS: usize = 32_768;
pub const FREE_TOKENS: usize = 96;
/// What a chat template adds to each message.
const TEMPLATE_TOKENS: usize = 4;

pub async fn reply(engine: Arc<Engine>, api: Api, request: Value) -> Result<Response, Refusal> {
    let (arrived, settings) = (Instant::now(), engine.settings());
    let (limit, prompt_tokens) = (token_limit(&request)?, prompt_tokens(api, &request)?);
    let thinking = if api == Api::Chat { limit.min(settings.reasoning_tokens as usize) } else { 0 };
    let call = forced_call(&request)?.filter(|_| settings.enforce && api == Api::Chat);
    let rule = match &call {
        Some(call) => Some(Rule::Schema(call.parameters.to_string())),
        None if settings.enforce => Rule::of(&request).map_err(Refusal::bad)?,
        None => None,
    };
    let constrained = rule.is_some();
    let (mut answer, is_new) = match rule {
        Some(rule) => engine.answers.get(rule, limit - thinking).await.map_err(Refusal::bad)?,
        None => (answer::free_text(), false),
    };
    let job = Job::start(engine, settings, arrived, constrained);
    let mut wanted = if constrained { answer.len() } else { FREE_TOKENS };
    if job.fault == Fault::Whitespace {
        (answer, wanted) = (answer::runaway(&answer, limit), usize::MAX);
    } else if !constrained && request["ignore_eos"] == true {
        wanted = usize::MAX;
    }
    let streams = request["stream"] == true;
    let usage = request["stream_options"]["include_usage"] == true;
    let script = Text {
        api,
        head: head(api, streams, &job),
        streams,
        closing_usage: usage,
        running_usage: usage && request["stream_options"]["continuous_usage_stats"] == true,
        compile_ms: if is_new { job.settings.compile_ms } else { 0.0 },
        prompt_tokens,
        thinking,
        tokens: thinking + wanted.min(limit - thinking),
        finish: if wanted > limit - thinking { "length" } else { call.as_ref().map_or("stop", |call| call.finish) },
        tool: call.map(|call| call.name.to_string()),
        slow: job.settings.slow_tokens(&answer),
        answer,
    };
    drop(request);
    Ok(pace::respond(script, job).await)
}

fn token_limit(request: &Value) -> Result<usize, Refusal> {
    let given = [&request["max_completion_tokens"], &request["max_tokens"]].into_iter().find(|value| !value.is_null());
    let limit = given.map_or(Some(MAX_TOKENS), |value| usize::try_from(value.as_u64()?).ok());
    let limit = limit.filter(|limit| (1..=MAX_TOKENS).contains(limit));
    limit.ok_or_else(|| Refusal::bad(format!("max_tokens must be from 1 to {MAX_TOKENS}")))
}

fn prompt_tokens(api: Api, request: &Value) -> Result<usize, Refusal> {
    fn count(content: &Value) -> usize {
        match content {
            Value::String(text) => answer::split(text).count(),
            Value::Array(parts) => parts.iter().map(count).sum(),
            Value::Object(part) => part.get("text").map_or(0, count),
            other => other.is_number().into(),
        }
    }
    match (api, &request["messages"], &request["prompt"]) {
        (Api::Chat, Value::Array(messages), _) => {
            Ok(messages.iter().map(|message| TEMPLATE_TOKENS + count(&message["content"])).sum())
        }
        (Api::Chat, ..) => Err(Refusal::bad("messages must be a list")),
        (Api::Completions, _, Value::Null) => Err(Refusal::bad("prompt is required")),
        (Api::Completions, _, prompt) => Ok(count(prompt)),
    }
}

struct Call<'a> {
    name: &'a Value,
    parameters: Value,
    finish: &'static str,
}

fn forced_call(request: &Value) -> Result<Option<Call<'_>>, Refusal> {
    let choice = &request["tool_choice"];
    let mut functions = request["tools"].as_array().into_iter().flatten().map(|tool| &tool["function"]);
    let (function, finish) = match choice {
        Value::Object(_) => (functions.find(|function| function["name"] == choice["function"]["name"]), "stop"),
        _ if choice == "required" => (functions.next(), "tool_calls"),
        _ => return Ok(None),
    };
    let function = function.ok_or_else(|| Refusal::bad("tool_choice matches none of the tools"))?;
    let parameters = function.get("parameters").cloned().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
    Ok(Some(Call { name: &function["name"], parameters, finish }))
}

/// What every chunk of a reply starts with, up to its choices.
fn head(api: Api, streams: bool, job: &Job) -> String {
    let (prefix, object) = match api {
        Api::Chat if streams => ("chatcmpl", "chat.completion.chunk"),
        Api::Chat => ("chatcmpl", "chat.completion"),
        Api::Completions => ("cmpl", "text_completion"),
    };
    let (number, created, model) = (job.number, chrono::Utc::now().timestamp(), json!(job.settings.model));
    format!(r#"{{"id":"{prefix}-{number}","object":"{object}","created":{created},"model":{model},"choices":["#)
}

/// Chunks are joined from pieces that are already JSON, because thousands of streams share a thread.
struct Text {
    api: Api,
    head: String,
    streams: bool,
    closing_usage: bool,
    running_usage: bool,
    compile_ms: f64,
    prompt_tokens: usize,
    thinking: usize,
    /// Thinking included.
    tokens: usize,
    /// Repeated if it is shorter than the reply.
    answer: Tokens,
    /// The tokens of the answer that are of the slow field.
    slow: std::ops::Range<usize>,
    /// The function's name, as JSON.
    tool: Option<String>,
    finish: &'static str,
}

fn put(out: &mut Vec<u8>, parts: &[&str]) {
    parts.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
}

impl Text {
    const THOUGHT: &str = " hmm";

    fn token(&self, piece: usize) -> &str {
        piece.checked_sub(self.thinking).map_or(Self::THOUGHT, |index| &self.answer[index % self.answer.len()])
    }

    fn usage(&self, made: usize) -> String {
        let (prompt, total) = (self.prompt_tokens, self.prompt_tokens + made);
        format!(r#","usage":{{"prompt_tokens":{prompt},"total_tokens":{total},"completion_tokens":{made}}}"#)
    }

    /// One event, whose choice holds `output`, after `made` tokens in all.
    fn write_chunk(&self, out: &mut Vec<u8>, output: &[&str], made: usize) {
        out.reserve(self.head.len() + 256);
        put(out, &["data: ", &self.head, r#"{"index":0,"#]);
        put(out, output);
        put(out, &[r#","logprobs":null,"finish_reason":"#]);
        put(out, &if made == self.tokens { ["\"", self.finish, "\"}]"] } else { ["null", "}", "]"] });
        put(out, &[&if self.running_usage { self.usage(made) } else { String::new() }, "}\n\n"]);
    }

    fn write_whole(&self, out: &mut Vec<u8>) {
        let answer: String = (self.thinking..self.tokens).map(|piece| self.token(piece)).collect();
        put(out, &[&self.head, r#"{"index":0,"#]);
        if self.api == Api::Completions {
            put(out, &[r#""text":""#, &answer, "\""]);
        } else {
            put(out, &[r#""message":{"role":"assistant","#]);
            if self.thinking > 0 {
                put(out, &[r#""reasoning":""#, &Self::THOUGHT.repeat(self.thinking), "\","]);
            }
            match &self.tool {
                Some(name) => put(out, &[r#""content":"","#, CALL, name, r#","arguments":""#, &answer, "\"}}]}"]),
                None => put(out, &[r#""content":""#, &answer, "\"}"]),
            }
        }
        put(out, &[r#","finish_reason":""#, self.finish, "\"}]", &self.usage(self.tokens), "}"]);
    }
}

const CALL: &str = r#""tool_calls":[{"index":0,"id":"call-0","type":"function","function":{"name":"#;

impl Script for Text {
    fn content_type(&self) -> &'static str {
        if self.streams { EVENT_STREAM } else { "application/json" }
    }

    fn streams(&self) -> bool {
        self.streams
    }

    fn pieces(&self) -> usize {
        self.tokens
    }

    fn gap(&self, piece: usize, start: Instant, job: &mut Job) -> Duration {
        match piece {
            0 => millis(job.settings.ttft_ms * job.luck.start + self.compile_ms) + job.queue_time(),
            _ => job.token_time(start, piece < self.thinking, self.slow.contains(&piece.wrapping_sub(self.thinking))),
        }
    }

    fn opening(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.streams && self.api == Api::Chat {
            self.write_chunk(&mut out, &[r#""delta":{"role":"assistant","content":""}"#], 0);
        }
        out
    }

    fn write_piece(&self, piece: usize, job: &mut Job, out: &mut Vec<u8>) {
        job.count_token();
        let token = self.token(piece);
        let output: &[&str] = match &self.tool {
            _ if !self.streams => return,
            _ if self.api == Api::Completions => &[r#""text":""#, token, "\""],
            _ if piece < self.thinking => &[r#""delta":{"reasoning":""#, token, "\"}"],
            Some(name) if piece == self.thinking => &[r#""delta":{"#, CALL, name, r#","arguments":""#, token, "\"}}]}"],
            Some(_) => &[r#""delta":{"tool_calls":[{"index":0,"function":{"arguments":""#, token, "\"}}]}"],
            None => &[r#""delta":{"content":""#, token, "\"}"],
        };
        self.write_chunk(out, output, piece + 1);
    }

    fn write_closing(&self, out: &mut Vec<u8>) {
        if !self.streams {
            return self.write_whole(out);
        }
        if self.closing_usage {
            put(out, &["data: ", &self.head, "]", &self.usage(self.tokens), "}\n\n"]);
        }
        put(out, &["data: [DONE]\n\n"]);
    }

    fn error_event(&self, error: &Refusal) -> Option<String> {
        self.streams.then(|| format!("data: {}\n\ndata: [DONE]\n\n", error.body()))
    }
}

//! What the simulated model says to a request for text, and when.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::answer::{self, Tokens};
use super::ask::{Ask, Call};
use super::chat::Chat;
use super::engine::{Engine, Job, millis};
use super::messages::Messages;
use super::pace::{self, EVENT_STREAM, Script};
use super::refusal::Refusal;
use super::responses::Responses;
use super::{Fault, Settings};
use crate::model::Api;

pub const FREE_TOKENS: usize = 96;
/// In tokens.
const SHORTEST_CACHED: usize = 256;
const DRAFT_TOKENS: u32 = 3;
const THOUGHT: &str = " hmm";

/// A whole reply, in no API's form.
pub struct Said {
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    /// The first so many tokens are thinking.
    pub thinking: usize,
    pub tokens: usize,
    pub is_cut: bool,
    pub call: Option<Call>,
    /// Repeated if it is shorter than the reply.
    written: Tokens,
    /// The token at which `written` begins.
    written_from: usize,
    /// For each token, whether it shares the chunk of the one before. It is empty if none does.
    joins: Vec<bool>,
}

/// How an API writes a reply.
pub trait Format: Send {
    fn opening(&self, said: &Said, out: &mut Vec<u8>);
    fn token(&self, said: &Said, piece: usize, out: &mut Vec<u8>);
    fn closing(&self, said: &Said, out: &mut Vec<u8>);
    /// For a request that does not stream.
    fn whole(&self, said: &Said) -> String;
    fn error_event(&self, error: &Refusal) -> String;
}

pub async fn reply(engine: Arc<Engine>, api: Api, request: Value) -> Result<Response, Refusal> {
    let (arrived, settings) = (Instant::now(), engine.settings());
    let Ask { limit, prompt_tokens, prefix: (prefix, prefix_tokens), thinks, tools, is_copy, mut call, rule } =
        Ask::of(api, &request)?;
    let thinking = settings.reasoning_tokens.max(if thinks { settings.thinking_tokens } else { 0 }) as usize;
    let thinking = if api == Api::Completions { 0 } else { limit.min(thinking) };
    let is_dropped = !settings.enforce || (thinking > 0 && settings.fault == Fault::ThinkingUnenforced);
    call.take_if(|call| is_dropped && !call.is_optional);
    let rule = rule.filter(|_| !is_dropped || call.is_some());
    let constrained = rule.is_some();
    let (written, is_new) = match rule {
        Some(rule) => engine.answers.get(rule, limit - thinking).await.map_err(Refusal::bad)?,
        None => (answer::free_text(), false),
    };
    let cached_tokens =
        if settings.prefix_cache && prefix_tokens >= SHORTEST_CACHED && engine.answers.has_seen_prefix(&prefix) {
            prefix_tokens
        } else {
            0
        };
    let mut job = Job::start(engine, settings, arrived, constrained);
    job.take_slot().await;
    let wanted = match constrained {
        true => written.len(),
        false if request["ignore_eos"] == true => usize::MAX,
        false => FREE_TOKENS,
    };
    let (tokens, written_from) = (thinking.saturating_add(wanted), thinking);
    let mut said = Said {
        prompt_tokens,
        cached_tokens,
        thinking,
        tokens,
        is_cut: false,
        call,
        written,
        written_from,
        joins: Vec::new(),
    };
    said.spoil(&job, constrained, limit);
    (said.is_cut, said.tokens, said.thinking) = (said.tokens > limit, said.tokens.min(limit), said.thinking.min(limit));
    let drafted = said.speculate(job.settings.draft_acceptance, is_copy);
    said.joins.clone_from(&drafted);
    if job.fault == Fault::HeldArguments && said.call.is_some() {
        said.joins = Vec::from_iter((0..said.tokens).map(|piece| piece > said.thinking + 1));
    }
    let Settings { compile_ms, tool_compile_ms, tool_mask_ms, history_mask_ms, .. } = *job.settings;
    let compile_ms = if is_new { job.compile(compile_ms + tool_compile_ms * tools as f64) } else { 0.0 };
    let script = Text {
        drafted,
        mask_ms: tool_mask_ms * tools as f64 + if thinks { history_mask_ms * prompt_tokens as f64 / 1e3 } else { 0.0 },
        format: match api {
            Api::Chat | Api::Completions => Box::new(Chat::new(api, &request, &job)),
            Api::Responses => Box::new(Responses::new(&job)),
            Api::Messages => Box::new(Messages::new(&job)),
        },
        streams: request["stream"] == true,
        start_ms: job.settings.own_prefill_ms * (prompt_tokens - cached_tokens) as f64 / 1e3 + compile_ms,
        slow: job.settings.slow_tokens(&said.written),
        said,
    };
    drop((request, prefix));
    Ok(pace::respond(script, job).await)
}

impl Said {
    /// As it stands in a JSON string.
    pub fn token(&self, piece: usize) -> &str {
        piece.checked_sub(self.written_from).map_or(THOUGHT, |index| &self.written[index % self.written.len()])
    }

    pub fn text(&self, pieces: Range<usize>) -> String {
        let escaped: String = pieces.map(|piece| self.token(piece)).collect();
        serde_json::from_str(&format!("\"{escaped}\"")).unwrap_or_default()
    }

    pub fn thought(&self) -> String {
        self.text(0..self.thinking)
    }

    pub fn answer(&self) -> String {
        self.text(self.thinking..self.tokens)
    }

    /// The tokens of the chunk that this one ends, if it ends one.
    pub fn chunk_ending_at(&self, piece: usize) -> Option<Range<usize>> {
        let joins = |piece: usize| self.joins.get(piece) == Some(&true);
        (!joins(piece + 1)).then(|| (0..=piece).rfind(|&first| !joins(first)).unwrap_or(0)..piece + 1)
    }

    /// For each token, whether it is an accepted draft. The same answer always has the same ones.
    fn speculate(&self, acceptance: f64, is_copy: bool) -> Vec<bool> {
        let (mut random, mut accepted) = (SmallRng::seed_from_u64(0), 0);
        let is_accepted = |piece| {
            let fits = is_copy || random.random::<f64>() < acceptance;
            let is_first = piece <= 1 || piece == self.thinking;
            accepted = if fits && !is_first && accepted < DRAFT_TOKENS { accepted + 1 } else { 0 };
            accepted > 0
        };
        (0..if acceptance > 0.0 { self.tokens } else { 0 }).map(is_accepted).collect()
    }

    /// The faults that change what is said.
    fn spoil(&mut self, job: &Job, constrained: bool, limit: usize) {
        match (job.fault, &mut self.call) {
            (Fault::Garbled, _) if job.is_beside_mask() => self.written = answer::tokens(r#"{"}],0:"#),
            (Fault::WrongMask, _) if job.is_among_masks() => self.written = answer::tokens(r#"{"}],0:"#),
            (Fault::Whitespace, _) => (self.written, self.tokens) = (answer::runaway(&self.written, limit), usize::MAX),
            (Fault::ThinkingConstrained, None) if constrained && self.thinking > 0 => {
                (self.written_from, self.thinking, self.tokens) = (0, self.written.len(), self.written.len());
            }
            (Fault::WrongTool, Some(call)) => call.name.push('2'),
            (Fault::NoCall, Some(_)) => (self.call, self.written) = (None, answer::free_text()),
            (Fault::LeakedMarkup, Some(call)) => {
                let name = json!(call.name);
                let text = format!(r#"<tool_call>{{"name":{name},"arguments":{}}}</tool_call>"#, self.answer());
                (self.call, self.written) = (None, answer::tokens(&text));
                self.tokens = self.thinking + self.written.len();
            }
            _ => {}
        }
    }
}

/// One SSE event, named by its own type.
pub fn write_event(out: &mut Vec<u8>, event: &Value) {
    out.extend(format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default()).bytes());
}

struct Text {
    said: Said,
    format: Box<dyn Format>,
    streams: bool,
    /// What its own prompt and constraint add to the first token.
    start_ms: f64,
    /// The tokens of the answer that are of the slow field.
    slow: Range<usize>,
    /// What its tools and its history add to each mask.
    mask_ms: f64,
    /// For each token, whether the step before made it too.
    drafted: Vec<bool>,
}

impl Script for Text {
    fn content_type(&self) -> &'static str {
        if self.streams { EVENT_STREAM } else { "application/json" }
    }

    fn streams(&self) -> bool {
        self.streams
    }

    fn pieces(&self) -> usize {
        self.said.tokens
    }

    fn gap(&self, piece: usize, start: Instant, job: &mut Job) -> Duration {
        let thinking = self.said.thinking;
        match piece {
            0 => millis(job.settings.ttft_ms * job.luck.start + self.start_ms) + job.queue_time(),
            _ if self.drafted.get(piece) == Some(&true) => Duration::ZERO,
            _ => {
                let of_answer = |place: usize| {
                    let grown = job.settings.mask_growth_ms * place as f64 / 100.0;
                    job.settings.own_mask_ms(self.slow.contains(&place)) + self.mask_ms + grown
                };
                let mask_ms = piece.checked_sub(thinking).map(of_answer);
                job.token_time(start, mask_ms)
            }
        }
    }

    fn opening(&self) -> Vec<u8> {
        let mut out = Vec::new();
        if self.streams {
            self.format.opening(&self.said, &mut out);
        }
        out
    }

    fn write_piece(&self, piece: usize, job: &mut Job, out: &mut Vec<u8>) {
        job.count_token();
        if self.streams {
            self.format.token(&self.said, piece, out);
        }
    }

    fn write_closing(&self, out: &mut Vec<u8>) {
        if self.streams {
            self.format.closing(&self.said, out)
        } else {
            out.extend(self.format.whole(&self.said).bytes())
        }
    }

    fn error_event(&self, error: &Refusal) -> Option<String> {
        self.streams.then(|| self.format.error_event(error))
    }
}

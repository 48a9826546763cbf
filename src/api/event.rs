//! What a frame of a reply says, in no server's dialect.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::model::{Finish, Seconds, parse_bounded, parse_bytes};

/// Reads one frame.
pub type Decoder = fn(&[u8], &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed>;

#[derive(Debug, PartialEq)]
pub enum Event<'a> {
    Answer(&'a str),
    Reasoning(&'a str),
    /// A piece of the call with this number.
    ToolCall {
        index: u32,
        id: &'a str,
        name: &'a str,
        arguments: &'a str,
    },
    WholeCall {
        name: &'a str,
        arguments: &'a str,
    },
    /// All of the call with this number, at its end. It counts only if its arguments were not streamed.
    EndOfCall {
        index: u32,
        name: &'a str,
        arguments: &'a str,
    },
    /// The output that follows belongs to this, until the next one opens.
    Opens(Part),
    /// The finish reason says that a tool was called.
    ClaimsCall,
    /// The frame's output stands in a whole `message`, not in a `delta`.
    Message,
    /// The frame's output is the whole reply once more. It counts only if none came before.
    Recap,
    /// The counts so far. In a frame that holds output, they include it.
    Usage(Usage),
    ServerTpot(Seconds),
    Finished(Finish),
    Failed(&'a str),
    RateLimited(&'a str),
    /// Nothing follows.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Part {
    #[default]
    Answer,
    /// It may be counted, and never streamed.
    Thinking,
    /// A remark before the answer, or a call of the server's own tool. It is timed as reasoning is.
    Aside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub reasoning: Option<u32>,
    /// Of the input.
    pub cached: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// A string that is borrowed from the frame unless it has escapes. Some servers give content as a list of parts, and
/// a tool's arguments as an object.
pub struct Text<'a> {
    text: Cow<'a, str>,
    /// What the parts that are reasoning hold.
    pub thought: Option<Box<str>>,
}

impl<'a> Text<'a> {
    fn plain(text: impl Into<Cow<'a, str>>) -> Self {
        Self { text: text.into(), thought: None }
    }
}

/// The words of reasoning, in a text, an object or a list of either. Encrypted reasoning has none.
pub fn words_of_thought(part: &Value) -> String {
    match part {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(words_of_thought).collect(),
        _ => ["thinking", "reasoning", "summary", "text", "content"]
            .iter()
            .filter_map(|key| part.get(key))
            .map(words_of_thought)
            .collect(),
    }
}

fn is_thought(part: &&Value) -> bool {
    let kind = part["type"].as_str().unwrap_or("");
    part["thought"] == true || kind.contains("think") || kind.contains("reason")
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyText)
    }
}

struct AnyText;

impl<'de> Visitor<'de> for AnyText {
    type Value = Text<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("text")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Text::plain(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Text::plain(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, parts: A) -> Result<Self::Value, A::Error> {
        let parts = Vec::<Value>::deserialize(SeqAccessDeserializer::new(parts))?;
        let text: String =
            parts.iter().filter(|part| !is_thought(part)).filter_map(|part| part["text"].as_str()).collect();
        let thought: String = parts.iter().filter(is_thought).map(words_of_thought).collect();
        Ok(Text { text: text.into(), thought: (!thought.is_empty()).then(|| thought.into()) })
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
        Ok(Text::plain(Value::deserialize(MapAccessDeserializer::new(object))?.to_string()))
    }
}

/// A count of tokens. One that is negative or absurd was not made.
pub fn count(number: Option<f64>) -> Option<u32> {
    number.filter(|number| (0.0..=f64::from(u32::MAX)).contains(number)).map(|number| number as u32)
}

/// The text of a field that may be absent, null or empty.
pub fn filled<'a>(text: &'a Option<Text<'_>>) -> Option<&'a str> {
    text.as_ref().map(|text| &*text.text).filter(|text| !text.is_empty())
}

pub fn parse<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<T, Malformed> {
    // Checking the frame once is quicker than having each of its strings checked.
    let text = std::str::from_utf8(frame).map_err(|_| Malformed("it is not UTF-8".into()))?;
    if !text.trim_ascii_start().starts_with('{') {
        return Err(Malformed("it is not a JSON object".into()));
    }
    parse_bounded(text).map_err(|error| Malformed(error.to_string()))
}

/// Emits what a finish reason means. Servers spell theirs in many ways, so it goes by the words in it.
pub fn finish(reason: &str, emit: &mut dyn FnMut(Event<'_>)) {
    const CUT: &str = "length max_token maxtoken max_output max_new max_completion token_limit context_window truncat \
                       pause_turn";
    const FAILED: &str = "error abort cancel fail timeout timed_out interrupt repetition filter safety recitation \
                          sensitive block prohibited spii guardrail toxic moderat malformed unexpected insufficient \
                          unavailable overload";
    let lower = reason.to_ascii_lowercase().replace(['-', ' '], "_");
    let has = |words: &str| words.split(' ').any(|word| lower.contains(word));
    // The model wrote something that the server could not take, which is a bad answer and no fault of the server's.
    let is_bad_answer = has("schema_enforcement_failed malformed_function_call");
    if has("tool_call tool_use function_call") {
        emit(Event::ClaimsCall);
    }
    if has(FAILED) && !is_bad_answer || ["load", "unload"].contains(&&*lower) {
        emit(Event::Failed(&format!("the server ended the reply with the reason \"{reason}\"")));
    } else {
        emit(Event::Finished(if has(CUT) || lower == "limit" { Finish::Length } else { Finish::Stop }));
    }
}

/// Emits an error that came inside a stream.
pub fn fail(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) {
    let (whole, words) = (parse_bytes::<Value>(frame).unwrap_or_default(), error_words(frame));
    let is_rate_limit = |mark: &Value| {
        let mark = mark.as_str().map_or_else(|| mark.to_string(), str::to_ascii_lowercase);
        mark.starts_with("rate_limit") || ["429", "too_many_requests", "resource_exhausted"].contains(&&*mark)
    };
    let errors = [&whole, &whole["error"], &whole["response"]["error"]];
    let is_limited = errors.iter().any(|error| ["code", "type", "status"].iter().any(|key| is_rate_limit(&error[key])));
    emit(if is_limited { Event::RateLimited(&words) } else { Event::Failed(&words) });
}

/// The message in any of the shapes that servers give their errors, or else the body itself.
pub fn error_words(body: &[u8]) -> String {
    let whole: Value = parse_bytes(body).unwrap_or_default();
    let message = |value: &Value| {
        let value = value.get(0).unwrap_or(value);
        [
            "/error/message",
            "/error",
            "/message",
            "/detail/message",
            "/detail/0/msg",
            "/detail",
            "/response/error/message",
        ]
        .iter()
        .find_map(|pointer| Some(value.pointer(pointer)?.as_str()?.to_owned()))
    };
    // Written anew, so that a secret in it has the one spelling that is looked for.
    let all = || if whole.is_null() { String::from_utf8_lossy(body).into_owned() } else { whole.to_string() };
    let own = message(&whole).unwrap_or_else(all);
    // OpenRouter's own message says only that the provider failed.
    match &whole["error"]["metadata"]["raw"] {
        Value::String(raw) => {
            format!("{own}: {}", parse_bounded(raw).ok().as_ref().and_then(message).as_ref().unwrap_or(raw))
        }
        raw => message(raw).into_iter().fold(own, |own, real| format!("{own}: {real}")),
    }
}

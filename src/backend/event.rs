//! What a frame of a reply says, in no server's dialect.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

use crate::model::{Finish, Seconds};

/// Reads one frame.
pub type Decoder = fn(&[u8], &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed>;

#[derive(Debug, PartialEq)]
pub enum Event<'a> {
    Answer(&'a str),
    Reasoning(&'a str),
    /// A piece of the call with this number.
    ToolCall {
        index: u32,
        name: &'a str,
        arguments: &'a str,
    },
    /// The counts so far. In a frame that holds output, they include it.
    Usage(Usage),
    ServerTpot(Seconds),
    Finished(Finish),
    Failed(&'a str),
    /// Nothing follows.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
    pub reasoning: Option<u32>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

/// A string that is borrowed from the frame unless it has escapes.
#[derive(Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The text of a field that may be absent, null or empty.
pub(super) fn filled<'a>(text: &'a Option<Text<'_>>) -> Option<&'a str> {
    text.as_ref().map(|text| &*text.0).filter(|text| !text.is_empty())
}

pub(super) fn parse<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<T, Malformed> {
    // Checking the frame once is quicker than having each of its strings checked.
    let text = std::str::from_utf8(frame).map_err(|_| Malformed("it is not UTF-8".into()))?;
    if !text.trim_ascii_start().starts_with('{') {
        return Err(Malformed("it is not a JSON object".into()));
    }
    serde_json::from_str(text).map_err(|error| Malformed(error.to_string()))
}

/// Emits what a finish reason means.
pub(super) fn finish(reason: &str, emit: &mut dyn FnMut(Event<'_>)) {
    match reason {
        "length" | "max_tokens" | "model_length" => emit(Event::Finished(Finish::Length)),
        "abort" | "aborted" | "cancelled" | "error" | "parse_error" | "timeout" | "repetition"
        | "server_interrupted" | "content_filter" | "load" | "unload" => {
            emit(Event::Failed(&format!("the server ended the reply with the reason \"{reason}\"")))
        }
        _ => emit(Event::Finished(Finish::Stop)),
    }
}

/// The message in any of the shapes that servers give their errors, or else the body itself.
pub fn error_words(body: &[u8]) -> String {
    let value: Value = serde_json::from_slice(body).unwrap_or_default();
    ["/error/message", "/error", "/message", "/detail/message", "/detail/0/msg", "/detail"]
        .iter()
        .find_map(|pointer| value.pointer(pointer)?.as_str())
        .map_or_else(|| String::from_utf8_lossy(body).into_owned(), str::to_owned)
}

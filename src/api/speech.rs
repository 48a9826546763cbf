//! OpenAI's speech route, and the events in which it can wrap its audio.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::event::{Text, filled, parse};
use super::{Call, Malformed, Request, error_words, openai_reply};
use crate::model::SpeechGeneration;

pub fn request(call: &Call<'_>, generation: &SpeechGeneration, usual_voice: Option<&str>) -> Request {
    let mut body = json!({ "model": call.model, "input": generation.text, "response_format": generation.format, "stream_format": "audio" });
    if let Some(voice) = generation.voice.as_deref().or(usual_voice) {
        body["voice"] = voice.into();
    }
    Request::new("/v1/audio/speech", body, openai_reply::decode)
}

#[derive(Debug, PartialEq)]
pub enum SpeechEvent {
    Audio(Vec<u8>),
    Done,
    Failed(String),
    Other,
}

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    #[serde(borrow)]
    audio: Option<Text<'a>>,
    error: Option<IgnoredAny>,
}

/// Reads one SSE event, whose type may stand in its data or be its name.
pub fn decode(name: &[u8], data: &[u8]) -> Result<SpeechEvent, Malformed> {
    if data.trim_ascii() == b"[DONE]" {
        return Ok(SpeechEvent::Done);
    }
    let payload: Payload<'_> = parse(data)?;
    Ok(match filled(&payload.kind).map_or(name, str::as_bytes) {
        kind if payload.error.is_some() || kind.ends_with(b"error") => SpeechEvent::Failed(error_words(data)),
        b"speech.audio.delta" => SpeechEvent::Audio(
            BASE64_STANDARD
                .decode(filled(&payload.audio).unwrap_or(""))
                .map_err(|_| Malformed("its audio is not base64".into()))?,
        ),
        b"speech.audio.done" => SpeechEvent::Done,
        _ => SpeechEvent::Other,
    })
}

//! OpenAI's speech route, and the events in which it can wrap its audio.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::event::{Text, filled, parse};
use super::{Call, Malformed, Request, Unsupported, error_words, openai_reply};
use crate::model::{AudioFormat, SpeechGeneration};

pub fn request(call: &Call<'_>, generation: &SpeechGeneration, usual_voice: Option<&str>) -> Request {
    let mut body = json!({ "model": call.model, "input": generation.text, "response_format": generation.format, "stream_format": "audio" });
    if let Some(voice) = generation.voice.as_deref().or(usual_voice) {
        body["voice"] = voice.into();
    }
    Request::new("/v1/audio/speech", body, openai_reply::decode)
}

/// The format to ask of a server that streams no WAV. WAV is a workload's default, and so stands for raw PCM there.
pub fn raw_format(
    server: &str,
    generation: &SpeechGeneration,
    offered: &[AudioFormat],
) -> Result<AudioFormat, Unsupported> {
    match generation.format {
        AudioFormat::Wav => Ok(AudioFormat::Pcm),
        format if offered.contains(&format) => Ok(format),
        format => {
            let names: Vec<&str> = offered.iter().map(|format| format.as_str()).collect();
            Err(Unsupported(format!("{server} streams {}, and not {format}", names.join(", "))))
        }
    }
}

/// The format and sample rate to ask for, of those that ElevenLabs, Cartesia and Deepgram all offer.
pub fn vendor_audio(vendor: &str, generation: &SpeechGeneration) -> Result<(AudioFormat, u32), Unsupported> {
    let offered = [AudioFormat::Pcm, AudioFormat::Mulaw, AudioFormat::Alaw, AudioFormat::Mp3];
    let format = raw_format(vendor, generation, &offered)?;
    Ok((format, generation.sample_rate.unwrap_or(format.usual_rate())))
}

/// A voice or model as one part of a path or query.
pub fn in_url(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

#[derive(Debug, PartialEq)]
pub enum SpeechEvent {
    Configured,
    /// Of the raw audio that follows, in hertz.
    Rate(u32),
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

//! The WebSocket for speech that vLLM-Omni and SGLang-Omni share. Text goes in piece by piece, and audio comes back.

use serde_json::{Value, json};

use super::event::parse;
use super::speech::{SpeechEvent, raw_format};
use super::{Call, Malformed, Request, Unsupported, error_words, openai_reply};
use crate::model::{AudioFormat, SpeechGeneration};

/// What follows a WebSocket's first message, which is the request's body.
#[derive(Clone)]
pub struct Session {
    /// The server confirms that first message, and takes no text before it has.
    pub is_confirmed: bool,
    pub messages: Vec<String>,
    /// The server states this rate whatever its model's is.
    pub doubted_rate: Option<u32>,
}

pub fn request(call: &Call<'_>, generation: &SpeechGeneration, is_confirmed: bool) -> Result<Request, Unsupported> {
    let format = raw_format("the WebSocket", generation, &[AudioFormat::Pcm])?;
    let mut body =
        json!({ "type": "session.config", "model": call.model, "response_format": format, "stream_audio": true });
    if let Some(voice) = &generation.voice {
        body["voice"] = json!(voice);
    }
    let words = generation.text.split_inclusive(' ').map(|word| json!({ "type": "input.text", "text": word }));
    let messages = words.chain([json!({ "type": "input.done" })]).map(|message| message.to_string()).collect();
    Ok(Request {
        session: Some(Session { is_confirmed, messages, doubted_rate: None }),
        audio: Some((format, generation.sample_rate)),
        ..Request::new("/v1/audio/speech/stream", body, openai_reply::decode)
    })
}

/// Reads a text message. Audio comes in binary ones.
pub fn decode(message: &[u8]) -> Result<SpeechEvent, Malformed> {
    let event: Value = parse(message)?;
    Ok(match event["type"].as_str().unwrap_or_default() {
        "session.configured" => SpeechEvent::Configured,
        "audio.start" => event["sample_rate"]
            .as_u64()
            .and_then(|rate| rate.try_into().ok())
            .map_or(SpeechEvent::Other, SpeechEvent::Rate),
        "audio.done" if event["error"] == true => SpeechEvent::Failed("the server could not speak a sentence".into()),
        "session.done" => SpeechEvent::Done,
        "error" => SpeechEvent::Failed(error_words(message)),
        _ => SpeechEvent::Other,
    })
}

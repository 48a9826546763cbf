//! Piper's own HTTP server, which answers with one whole WAV.

use serde_json::json;

use super::{Backend, Fingerprint};
use crate::api::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, AudioFormat, BaseUrl, SpeechGeneration, TextGeneration};

pub struct Piper;

impl Backend for Piper {
    fn name(&self) -> &'static str {
        "piper"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, _call: &Call<'_>, _generation: &TextGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("piper only speaks; use the tts workload".into()))
    }

    fn speech(&self, _call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        if generation.format != AudioFormat::Wav {
            return Err(Unsupported(format!("piper makes wav, not {}", generation.format)));
        }
        let mut body = json!({ "text": generation.text });
        if let Some(voice) = &generation.voice {
            body["voice"] = json!(voice);
        }
        Ok(Request::new("/synthesize", body, openai_reply::decode))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint {
            route: "/voices",
            is_shown_by: |reply| {
                reply
                    .as_object()
                    .is_some_and(|voices| voices.values().any(|voice| voice.get("phoneme_id_map").is_some()))
            },
        })
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("piper".into())
    }
}

//! Cartesia's streaming route.

use serde_json::json;

use super::Backend;
use crate::api::speech::vendor_audio;
use crate::api::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, AudioFormat, BaseUrl, SpeechGeneration, TextGeneration};

pub struct Cartesia;

impl Backend for Cartesia {
    fn name(&self) -> &'static str {
        "cartesia"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, _call: &Call<'_>, _generation: &TextGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("cartesia only speaks; use the tts workload".into()))
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let (format, rate) = vendor_audio(self.name(), generation)?;
        let no_voice =
            || Unsupported("cartesia has no default voice; give a voice's id with --voice or `voice`".into());
        let raw = |encoding| json!({ "container": "raw", "encoding": encoding, "sample_rate": rate });
        let output = match format {
            AudioFormat::Mp3 => json!({ "container": "mp3", "bit_rate": 128_000, "sample_rate": rate }),
            AudioFormat::Mulaw => raw("pcm_mulaw"),
            AudioFormat::Alaw => raw("pcm_alaw"),
            _ => raw("pcm_s16le"),
        };
        let voice = json!({ "id": generation.voice.as_ref().ok_or_else(no_voice)? });
        let body =
            json!({ "model_id": call.model, "transcript": generation.text, "voice": voice, "output_format": output });
        Ok(Request { audio: Some((format, Some(rate))), ..Request::new("/tts/bytes", body, openai_reply::decode) })
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        url.root().host_str().is_some_and(|host| host.ends_with(".cartesia.ai"))
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("sonic-3".into())
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn version_header(&self) -> Option<(&'static str, &'static str)> {
        Some(("cartesia-version", "2026-08-14"))
    }
}

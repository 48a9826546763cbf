//! ElevenLabs' streaming route.

use serde_json::json;

use super::Backend;
use crate::api::speech::{in_url, vendor_audio};
use crate::api::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, AudioFormat, BaseUrl, SpeechGeneration, TextGeneration};

/// The voice of its own examples.
const USUAL_VOICE: &str = "JBFqnCBsd6RMkjVDRZzb";

pub struct ElevenLabs;

impl Backend for ElevenLabs {
    fn name(&self) -> &'static str {
        "elevenlabs"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, _call: &Call<'_>, _generation: &TextGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("elevenlabs only speaks; use the tts workload".into()))
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let (format, rate) = vendor_audio(self.name(), generation)?;
        let output = match format {
            AudioFormat::Mp3 => "mp3_44100_128".into(),
            AudioFormat::Mulaw => format!("ulaw_{rate}"),
            other => format!("{other}_{rate}"),
        };
        let voice = in_url(generation.voice.as_deref().unwrap_or(USUAL_VOICE));
        let route = format!("/v1/text-to-speech/{voice}/stream?output_format={output}");
        let body = json!({ "text": generation.text, "model_id": call.model });
        Ok(Request { audio: Some((format, Some(rate))), ..Request::new(&route, body, openai_reply::decode) })
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        url.root().host_str().is_some_and(|host| host.ends_with(".elevenlabs.io"))
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("eleven_flash_v2_5".into())
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn key_header(&self, _key: &str) -> (&'static str, &'static str) {
        ("xi-api-key", "")
    }
}

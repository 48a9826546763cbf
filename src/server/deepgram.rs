//! Deepgram's streaming route. Each of its voices is a model.

use serde_json::json;

use super::Backend;
use crate::api::speech::{in_url, vendor_audio};
use crate::api::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, AudioFormat, BaseUrl, SpeechGeneration, TextGeneration};

pub struct Deepgram;

impl Backend for Deepgram {
    fn name(&self) -> &'static str {
        "deepgram"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, _call: &Call<'_>, _generation: &TextGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("deepgram only speaks; use the tts workload".into()))
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let (format, rate) = vendor_audio(self.name(), generation)?;
        let output = match format {
            AudioFormat::Mp3 => "mp3".into(),
            AudioFormat::Pcm => format!("linear16&container=none&sample_rate={rate}"),
            law => format!("{law}&container=none&sample_rate={rate}"),
        };
        let route =
            format!("/v1/speak?model={}&encoding={output}", in_url(generation.voice.as_deref().unwrap_or(call.model)));
        let body = json!({ "text": generation.text });
        Ok(Request { audio: Some((format, Some(rate))), ..Request::new(&route, body, openai_reply::decode) })
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        url.root().host_str().is_some_and(|host| host.ends_with(".deepgram.com"))
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("aura-2-thalia-en".into())
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn key_header(&self, _key: &str) -> (&'static str, &'static str) {
        ("authorization", "Token ")
    }
}

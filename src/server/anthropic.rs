//! Anthropic's own service, which has only the Messages API.

use serde_json::json;

use super::{BEARER, Backend, KeyHeader, Listing, azure};
use crate::api::openai_request::Forcing;
use crate::api::{Call, Request, Unsupported, messages};
use crate::model::{Api, BaseUrl, SpeechGeneration, TextGeneration};

pub struct Anthropic;

impl Backend for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    /// Chat is a target's default, and means Messages here.
    fn apis(&self) -> &'static [Api] {
        &[Api::Chat, Api::Messages]
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        self.messages(call, generation)
    }

    fn messages(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = messages::request(self.name(), call, generation, Forcing::Named)?;
        if let Some(body) = request.body.as_object_mut().filter(|_| generation.thinks) {
            body.shift_remove("temperature");
        }
        // It caches a prefix only where it is told to, as agents tell it to.
        if let Some(system) = request.body.get_mut("system") {
            *system = json!([{ "type": "text", "text": system.take(), "cache_control": { "type": "ephemeral" } }]);
        }
        Ok(request)
    }

    fn speech(&self, _call: &Call<'_>, _generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("anthropic has no speech".into()))
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        // Azure and Bedrock serve Claude under this path.
        url.root().host_str() == Some("api.anthropic.com") || url.root().path().ends_with("/anthropic")
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header("anthropic-organization-id").is_some()
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn key_header(&self, key: &str) -> KeyHeader {
        if azure::is_entra_token(key) { BEARER } else { messages::KEY_HEADER }
    }

    fn version_header(&self) -> Option<(&'static str, &'static str)> {
        Some(messages::VERSION_HEADER)
    }
}

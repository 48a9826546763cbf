//! Kokoro-FastAPI, which lists one model under several names.

use super::{Backend, Listing};
use crate::api::{Call, Request, Unsupported, speech};
use crate::model::{Api, BaseUrl, SpeechGeneration, TextGeneration};

pub struct Kokoro;

impl Backend for Kokoro {
    fn name(&self) -> &'static str {
        "kokoro"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, _call: &Call<'_>, _generation: &TextGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported("kokoro only speaks; use the tts workload".into()))
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Ok(speech::request(call, generation, Some("af_heart")))
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("kokoro")
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("kokoro".into())
    }
}

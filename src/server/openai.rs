//! OpenAI's own service. It refuses fields that it does not know.

use super::{Backend, Listing};
use crate::api::{Call, Request, Unsupported, openai_request};
use crate::model::{BaseUrl, TextGeneration};

pub struct OpenAi;

impl Backend for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        request(self, call, generation)
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        url.root().host_str().is_some_and(|host| host == "api.openai.com" || host.ends_with(".api.openai.com"))
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header("openai-version").is_some()
    }
}

/// Reasoning models refuse `max_tokens`, and often any temperature.
pub(super) fn request(
    backend: &dyn Backend,
    call: &Call<'_>,
    generation: &TextGeneration,
) -> Result<Request, Unsupported> {
    let mut request = openai_request::standard(backend.name(), call, generation)?;
    if let Some(body) = request.body.as_object_mut().filter(|_| call.is_chat()) {
        body.shift_remove("temperature");
        body.shift_remove("max_tokens");
        body.insert("max_completion_tokens".into(), generation.max_tokens.into());
    }
    Ok(request)
}

//! The LiteLLM gateway. What stands behind it is unknown, so only OpenAI's constraints are sent.

use serde_json::json;

use super::{Backend, Fingerprint, Listing};
use crate::api::{Call, Request, Unsupported, openai_request};
use crate::model::TextGeneration;

pub struct LiteLlm;

impl Backend for LiteLlm {
    fn name(&self) -> &'static str {
        "litellm"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = openai_request::standard(self.name(), call, generation)?;
        // A probe repeats itself, and would time the gateway's cache of replies.
        request.body["cache"] = json!({ "no-cache": true });
        Ok(request)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header("x-litellm-version").is_some()
    }

    /// Not `/health`, which calls every model.
    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/health/liveliness", is_shown_by: |reply| reply == "I'm alive!" })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/health/readiness", "/litellm_version")]
    }
}

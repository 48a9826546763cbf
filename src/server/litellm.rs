//! The LiteLLM gateway. What stands behind it is unknown, so only OpenAI's constraints are sent.

use serde_json::{Value, json};

use super::{Backend, Fingerprint, Gateway, Listing};
use crate::api::{Call, Request, Unsupported, openai_request};
use crate::model::TextGeneration;

pub struct LiteLlm;

const VERSION_HEADER: &str = "x-litellm-version";

static GATEWAY: Gateway = Gateway {
    name: "litellm",
    header: VERSION_HEADER,
    bypass: || json!({ "cache": { "no-cache": true }, "num_retries": 0, "disable_fallbacks": true }),
    deployments_route: "/v1/model/info",
    deployments,
};

fn deployments(reply: &Value, model: &str) -> Vec<String> {
    let named = reply["data"].as_array().into_iter().flatten().filter(|entry| entry["model_name"] == model);
    named.filter_map(|entry| Some(entry["model_info"]["id"].as_str()?.to_owned())).collect()
}

impl Backend for LiteLlm {
    fn name(&self) -> &'static str {
        "litellm"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        openai_request::standard(self.name(), call, generation)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header(VERSION_HEADER).is_some()
    }

    /// Not `/health`, which calls every model.
    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/health/liveliness", is_shown_by: |reply| reply == "I'm alive!" })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/health/readiness/details", "/litellm_version"), ("/health/readiness", "/litellm_version")]
    }

    fn gateway(&self) -> Option<&'static Gateway> {
        Some(&GATEWAY)
    }

    fn may_be_hosted(&self) -> bool {
        true
    }
}

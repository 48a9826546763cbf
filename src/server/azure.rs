//! Azure OpenAI: OpenAI's requests on other routes, with the key in another header.

use super::anthropic::Anthropic;
use super::{BEARER, Backend, KeyHeader, Listing, openai};
use crate::api::{Call, Request, Unsupported, speech};
use crate::model::{Api, BaseUrl, Constraint, SpeechGeneration, TextGeneration};

/// For a deployment's URL that names none. Reasoning models refuse the earlier ones.
const API_VERSION: &str = "2024-12-01-preview";

pub struct Azure;

impl Backend for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        Ok(reroute(openai::request(self, call, generation)?, &call.target.url))
    }

    fn apis(&self) -> &'static [Api] {
        openai::APIS
    }

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        if deployment(&call.target.url).is_some() {
            return Err(Unsupported(
                "a deployment's URL has no Responses API; give the resource's URL, and the deployment as the model"
                    .into(),
            ));
        }
        Ok(reroute(openai::response(call, generation)?, &call.target.url))
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Ok(reroute(speech::request(call, generation, Some("alloy")), &call.target.url))
    }

    fn owns_url(&self, url: &BaseUrl) -> bool {
        let host = url.root().host_str().unwrap_or("");
        let hosts = [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
        deployment(url).is_some() || hosts.iter().any(|suffix| host.ends_with(suffix)) && !Anthropic.owns_url(url)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.header("apim-request-id").is_some()
    }

    fn usual_model(&self, url: &BaseUrl) -> Option<String> {
        deployment(url).map(str::to_owned)
    }

    fn may_be_hosted(&self) -> bool {
        true
    }

    fn caveats(&self, constraint: &Constraint) -> Vec<String> {
        openai::strict_mode_caveats(constraint)
    }

    fn key_header(&self, key: &str) -> KeyHeader {
        if is_entra_token(key) { BEARER } else { ("api-key", "") }
    }
}

pub(super) fn is_entra_token(key: &str) -> bool {
    key.starts_with("eyJ") && key.contains('.')
}

fn deployment(url: &BaseUrl) -> Option<&str> {
    url.root().path().split_once("/openai/deployments/").map(|(_, name)| name)
}

fn reroute(mut request: Request, url: &BaseUrl) -> Request {
    if deployment(url).is_some() {
        request.route = format!("{}?api-version={API_VERSION}", request.route.trim_start_matches("/v1"));
    } else if !url.root().path().ends_with("/openai") {
        request.route.insert_str(0, "/openai");
    }
    request
}

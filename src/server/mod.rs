//! One file a server: its fingerprint and quirks. Nothing here sends or reads the clock.

mod adjustments;
mod anthropic;
mod azure;
mod cartesia;
mod dcgm;
mod deepgram;
mod dialect;
mod dynamo;
mod elevenlabs;
mod gateway;
mod generic;
mod kokoro;
mod litellm;
mod llama_cpp;
mod lmdeploy;
mod load;
mod mii;
mod nim;
mod ollama;
mod openai;
mod piper;
mod scalellm;
pub mod settings;
mod sglang;
mod sglang_gateway;
mod sglang_omni;
mod tensorrt_llm;
#[cfg(test)]
mod tests;
mod tgi;
pub mod translate;
mod triton;
mod users;
mod vllm;

use serde_json::Value;

pub use self::adjustments::{
    Adjustments, Concession, Fitted, SAFE_TOKEN_LIMIT, Shape, THINKING_TOKENS, ThinkingSwitch, may_switch_thinking,
};
pub use self::dcgm::gpu_ratio;
pub use self::dialect::{caveats, request};
pub use self::gateway::{Gateway, pin_header, replica_header};
pub use self::load::{GaugeLag, LoadMetrics, dialect_of, load_on, of_rank, scheduler_cpu_seconds, total};
pub use self::settings::Published;
pub use self::users::{Counters, counters_on};
use crate::api::openai_request::{Forcing, switch_thinking};
use crate::api::{Call, Request, Unsupported, messages, responses, speech};
use crate::model::{Api, BaseUrl, Constraint, SpeechGeneration, Target, TextGeneration};

/// The header that carries a key, and what stands before the key in it.
pub type KeyHeader = (&'static str, &'static str);
pub const BEARER: KeyHeader = ("authorization", "Bearer ");

/// Base models come first in a listing. An adapter's is looked for among this many.
const MOST_PARENTS: usize = 64;

/// For a server that has neither Responses nor Messages.
const OLDER_APIS: &[Api] = &[Api::Chat, Api::Completions];

/// Every dialect, in the order in which they are tried on an unknown server.
pub static ALL: &[&dyn Backend] = &[
    &vllm::Vllm,
    &sglang::Sglang,
    &llama_cpp::LlamaCpp,
    &ollama::Ollama,
    &tgi::Tgi,
    &tensorrt_llm::TensorRtLlm,
    &triton::Triton,
    &lmdeploy::LmDeploy,
    &sglang_gateway::SglangGateway,
    &dynamo::Dynamo,
    &nim::Nim,
    &azure::Azure,
    &litellm::LiteLlm,
    &openai::OpenAi,
    &anthropic::Anthropic,
    &scalellm::ScaleLlm,
    &mii::Mii,
    &kokoro::Kokoro,
    &piper::Piper,
    &sglang_omni::SglangOmni,
    &elevenlabs::ElevenLabs,
    &cartesia::Cartesia,
    &deepgram::Deepgram,
    GENERIC,
];

/// The dialect of a server that no other one recognises.
pub static GENERIC: &dyn Backend = &generic::Generic;

/// Finds a dialect by its name, whatever the letter case and punctuation.
pub fn named(name: &str) -> Option<&'static dyn Backend> {
    let letters = |name: &str| name.to_ascii_lowercase().replace(['.', '-', '_', ' '], "");
    ALL.iter().copied().find(|backend| letters(backend.name()) == letters(name))
}

/// The dialect that a target's settings or its URL give away.
pub fn configured(target: &Target, url: &BaseUrl) -> Option<&'static dyn Backend> {
    target.backend.and_then(named).or_else(|| ALL.iter().copied().find(|backend| backend.owns_url(url)))
}

/// Whether nobody bills a target's tokens.
pub fn is_self_hosted(target: &Target, backend: &dyn Backend) -> bool {
    // These services answer as the engines that their makers also give away.
    const HOSTED_ENGINES: [&str; 2] = ["ollama.com", "api.nvidia.com"];
    let is_hosted = target.url.root().host_str().is_some_and(|host| HOSTED_ENGINES.iter().any(|of| host.ends_with(of)));
    target.self_hosted.unwrap_or(!backend.may_be_hosted() && !is_hosted && target.prices.is_none())
}

/// A server's dialect. The defaults are those of a plain OpenAI-compatible server.
pub trait Backend: Send + Sync {
    fn name(&self) -> &'static str;

    /// Those that it may have. Where a version lacks one, the server's own 404 says so.
    fn apis(&self) -> &'static [Api] {
        Api::ALL
    }

    /// For chat and plain completions.
    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported>;

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = responses::standard(self.name(), call, generation, Forcing::Named)?;
        if self.may_be_hosted() {
            responses::fit_to_service(&mut request, generation);
        } else {
            switch_thinking(&mut request, call, generation);
        }
        Ok(request)
    }

    fn messages(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = messages::request(self.name(), call, generation, Forcing::Named)?;
        if !self.may_be_hosted() {
            switch_thinking(&mut request, call, generation);
        }
        Ok(request)
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Ok(speech::request(call, generation, Some("alloy")))
    }

    fn speech_socket(&self, _call: &Call<'_>, _generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Err(Unsupported(format!("only vllm and sglang-omni are asked over a WebSocket, and this is {}", self.name())))
    }

    /// Whether the URL alone gives the server away, so that the key can go in the right header at once.
    fn owns_url(&self, _url: &BaseUrl) -> bool {
        false
    }

    /// Whether the reply to `/v1/models` gives the server away.
    fn owns_listing(&self, _listing: &Listing) -> bool {
        false
    }

    /// A read-only route that gives the server away, where its listing does not.
    fn fingerprint(&self) -> Option<Fingerprint> {
        None
    }

    /// Read-only routes to try, each with a JSON pointer to the version in its reply.
    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Shows a router in front that answers the version's route with its own, where this version could be that.
    fn router_with(&self, _version: &str) -> Option<Fingerprint> {
        None
    }

    /// The dialect whose listing it gives as its own. Only its fingerprint then tells the two apart.
    fn wraps(&self) -> Option<&'static str> {
        None
    }

    /// The model to ask for, where the user names none and the server does not list exactly one.
    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        None
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        None
    }

    /// For a gateway, which may stand in front of any other dialect.
    fn gateway(&self) -> Option<&'static Gateway> {
        None
    }

    /// Whether it may be a hosted service, which bills its tokens and may refuse some of JSON Schema's keywords.
    fn may_be_hosted(&self) -> bool {
        false
    }

    /// Whether it may fill masks while the forward pass runs, which hides their cost from a lone request.
    fn may_overlap_masks(&self) -> bool {
        true
    }

    /// What it is known to drop or refuse of a constraint that it has a field for.
    fn caveats(&self, _constraint: &Constraint) -> Vec<String> {
        Vec::new()
    }

    fn key_header(&self, _key: &str) -> KeyHeader {
        BEARER
    }

    /// One that every request needs, even to a read-only route.
    fn version_header(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Whether this is a server that closes the connection after each stream without saying so. A next request on it
    /// would cross with that close, and count as a failure.
    fn hangs_up(&self, _listing: &Listing) -> bool {
        false
    }

    /// Whether `ignore_eos` or `min_tokens` beside a constraint brings the server down.
    fn crashes_on_pinned_length(&self) -> bool {
        false
    }
}

/// The reply to `/v1/models`.
#[derive(Default)]
pub struct Listing {
    /// Lower-case names, and values.
    pub headers: Vec<(String, String)>,
    pub body: Value,
}

impl Listing {
    pub fn models(&self) -> &[Value] {
        self.body["data"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The names of the models that are no other's LoRA adapter.
    pub fn base_models(&self) -> Vec<&str> {
        let is_listed = |name: &Value| self.models().iter().take(MOST_PARENTS).any(|model| model["id"] == *name);
        let is_adapter = |model: &&Value| {
            model["parent"].is_string() && model["parent"] != model["id"] && is_listed(&model["parent"])
        };
        self.models().iter().filter(|model| !is_adapter(model)).filter_map(|model| model["id"].as_str()).collect()
    }

    /// Istio's proxy beside the server marks a reply as its own, and the one beside the client takes that mark away.
    pub fn came_through_outbound_mesh(&self) -> bool {
        let is_of_envoy = self.header("x-envoy-upstream-service-time").is_some()
            || self.header("server").is_some_and(|server| server.ends_with("envoy"));
        is_of_envoy && self.header("x-envoy-decorator-operation").is_none()
    }

    fn is_owned_by(&self, owner: &str) -> bool {
        self.models().iter().any(|model| model["owned_by"] == owner)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

pub struct Fingerprint {
    pub route: &'static str,
    pub is_shown_by: fn(&Value) -> bool,
}

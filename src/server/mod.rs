//! One file a server: its fingerprint and quirks. Nothing here sends or reads the clock.

mod azure;
mod dialect;
mod generic;
mod kokoro;
mod litellm;
mod llama_cpp;
mod lmdeploy;
mod mii;
mod ollama;
mod openai;
mod piper;
mod scalellm;
mod sglang;
mod tensorrt_llm;
#[cfg(test)]
mod tests;
mod tgi;
pub mod translate;
mod triton;
mod vllm;

use serde_json::Value;

pub use self::dialect::request;
use crate::api::{Call, Request, Unsupported, speech};
use crate::model::{BaseUrl, SpeechGeneration, TextGeneration};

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
    &azure::Azure,
    &litellm::LiteLlm,
    &openai::OpenAi,
    &scalellm::ScaleLlm,
    &mii::Mii,
    &kokoro::Kokoro,
    &piper::Piper,
    GENERIC,
];

/// The dialect of a server that no other one recognises.
pub static GENERIC: &dyn Backend = &generic::Generic;

/// Finds a dialect by its name, whatever the letter case and punctuation.
pub fn named(name: &str) -> Option<&'static dyn Backend> {
    let letters = |name: &str| name.to_ascii_lowercase().replace(['.', '-', '_', ' '], "");
    ALL.iter().copied().find(|backend| letters(backend.name()) == letters(name))
}

/// A server's dialect. The defaults are those of a plain OpenAI-compatible server.
pub trait Backend: Send + Sync {
    fn name(&self) -> &'static str;

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported>;

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        Ok(speech::request(call, generation, Some("alloy")))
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

    /// The model to ask for, where the user names none and the server does not list exactly one.
    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        None
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        None
    }

    /// The header that carries the key, and what stands before the key in it.
    fn key_header(&self, _key: &str) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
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

/// Where a server reports its load, and under which names.
pub struct LoadMetrics {
    pub route: &'static str,
    pub running: &'static str,
    /// Added up.
    pub waiting: &'static [&'static str],
    /// The first that is present.
    pub kv_cache: &'static [&'static str],
}

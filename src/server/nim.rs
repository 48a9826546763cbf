//! NVIDIA NIM. From version 2 it is vLLM, with other routes. Earlier ones each had fields of their own, and get only OpenAI's.

use super::vllm::Vllm;
use super::{Backend, Fingerprint, LoadMetrics};
use crate::api::{Call, Request, Unsupported, openai_request};
use crate::model::TextGeneration;

pub struct Nim;

impl Backend for Nim {
    fn name(&self) -> &'static str {
        "nim"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let major = call.version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
        if major >= Some(2) {
            Vllm.text(call, generation)
        } else {
            openai_request::standard(self.name(), call, generation)
        }
    }

    fn wraps(&self) -> Option<&'static str> {
        Some(Vllm.name())
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/v1/version", is_shown_by: |reply| reply["release"].is_string() })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/v1/version", "/release")]
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/v1/metrics",
            running: "num_requests_running",
            waiting: &["num_requests_waiting"],
            kv_cache: &["kv_cache_usage_perc", "gpu_cache_usage_perc"],
            ..LoadMetrics::NONE
        })
    }
}

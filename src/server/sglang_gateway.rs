//! SGLang's model gateway, which passes SGLang's fields on to its workers.

use super::sglang::{LOAD, Sglang};
use super::{Backend, Fingerprint, LoadMetrics};
use crate::api::{Call, Request, Unsupported};
use crate::model::TextGeneration;

pub struct SglangGateway;

impl Backend for SglangGateway {
    fn name(&self) -> &'static str {
        "sglang-gateway"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        Sglang.text(call, generation)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/get_server_info", is_shown_by: |reply| reply.get("router_manager").is_some() })
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics { route: "/engine_metrics", ..LOAD })
    }
}

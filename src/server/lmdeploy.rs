//! LMDeploy's API server.

use serde_json::json;

use super::{Backend, Listing, LoadMetrics, translate};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Constraint, TextGeneration};

pub struct LmDeploy;

impl Backend for LmDeploy {
    fn name(&self) -> &'static str {
        "lmdeploy"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        // A named tool choice only filters its list of tools.
        let mut request = openai::base(call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        let regex = |regex: &str| json!({ "type": "regex_schema", "regex_schema": regex });
        request.body["response_format"] = match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => return Ok(request),
            Some(grammar @ Constraint::Grammar(_)) => return Err(Unsupported::constraint(self.name(), grammar)),
            Some(constraint) if !call.is_chat() => return Err(Unsupported::outside_chat(self.name(), constraint)),
            Some(Constraint::Schema(schema)) => openai::schema_format(schema),
            Some(Constraint::JsonObject) => openai::object_format(),
            Some(Constraint::Regex(own)) => regex(own),
            Some(Constraint::Choice(choices)) => regex(&translate::choice_to_regex(choices)),
        };
        Ok(request)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("lmdeploy")
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/metrics",
            running: "lmdeploy:num_requests_running",
            waiting: &["lmdeploy:num_requests_waiting"],
            kv_cache: &["lmdeploy:gpu_cache_usage_perc"],
            ..LoadMetrics::NONE
        })
    }
}

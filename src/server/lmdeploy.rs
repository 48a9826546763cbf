//! LMDeploy's API server. On every API, a named tool choice only filters its list of tools.

use serde_json::json;

use super::{Backend, GaugeLag, Listing, LoadMetrics, translate};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported, messages, responses};
use crate::model::{Arm, Constraint, TextGeneration};

pub struct LmDeploy;

impl Backend for LmDeploy {
    fn name(&self) -> &'static str {
        "lmdeploy"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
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

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = responses::standard(self.name(), call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        Ok(request)
    }

    fn messages(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = messages::request(self.name(), call, generation, Forcing::Required)?;
        openai::switch_thinking(&mut request, call, generation);
        // It refuses a tool choice of none here. On its other APIs that choice leaves the tools out of the prompt.
        if let Some(body) = request.body.as_object_mut().filter(|_| call.arm == Arm::Control) {
            body.retain(|field, _| field != "tools" && field != "tool_choice");
        }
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
            lag: GaugeLag::Seconds(10.0),
            ..LoadMetrics::NONE
        })
    }
}

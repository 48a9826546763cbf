//! NVIDIA Dynamo's front end. It refuses fields that it does not know, `structured_outputs` among them.

use serde_json::json;

use super::{Backend, Fingerprint, LoadMetrics};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Constraint, TextGeneration};

pub struct Dynamo;

impl Backend for Dynamo {
    fn name(&self) -> &'static str {
        "dynamo"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = openai::base(call, generation, Forcing::Named)?;
        openai::count_continuously(&mut request);
        openai::switch_thinking(&mut request, call, generation);
        request.body["nvext"] = json!({ "extra_fields": ["worker_id"] });
        let (field, value) = match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => return Ok(request),
            Some(Constraint::Schema(schema)) if call.is_chat() => ("response_format", openai::schema_format(schema)),
            Some(Constraint::JsonObject) if call.is_chat() => ("response_format", openai::object_format()),
            Some(Constraint::Schema(schema)) => ("guided_json", json!(schema)),
            Some(Constraint::JsonObject) => ("guided_json", json!({ "type": "object" })),
            Some(Constraint::Regex(regex)) => ("guided_regex", json!(regex)),
            Some(Constraint::Grammar(grammar)) => ("guided_grammar", json!(grammar)),
            Some(Constraint::Choice(choices)) => ("guided_choice", json!(choices)),
        };
        request.body[field] = value;
        Ok(request)
    }

    /// Its listing's owner, nvidia, is also that of NVIDIA's hosted models.
    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint {
            route: "/live",
            is_shown_by: |reply| reply["status"] == "live" && reply["message"].is_string(),
        })
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        // Its queued requests are among those in flight, so they are not counted again.
        Some(&LoadMetrics {
            route: "/metrics",
            running: "dynamo_frontend_inflight_requests",
            waiting: &[],
            ..LoadMetrics::NONE
        })
    }
}

//! SGLang, through its OpenAI-style routes.

use serde_json::json;

use super::users::{Speculation, UserMetrics};
use super::{Backend, GaugeLag, Listing, LoadMetrics, Published, translate};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Constraint, TextGeneration};

pub struct Sglang;

pub(super) const LOAD: LoadMetrics = LoadMetrics {
    route: "/metrics",
    running: "sglang:num_running_reqs",
    waiting: &["sglang:num_queue_reqs", "sglang:num_grammar_queue_reqs"],
    kv_cache: &["sglang:full_token_usage", "sglang:token_usage"],
    // The default of --decode-log-interval.
    lag: GaugeLag::Steps(40.0),
    slow_cpu: Some("sglang:process_cpu_seconds_total"),
    scheduler_cpu: Some("sglang:scheduler_process_cpu_seconds_total"),
    users: Some(&UserMetrics {
        ttft: "sglang:time_to_first_token_seconds",
        itl: "sglang:inter_token_latency_seconds",
        replies: ["sglang:http_responses_total", "endpoint", "status_code"],
        failed_late: ("sglang:num_aborted_requests_total", None),
        preemptions: "sglang:num_retracted_requests_total",
        speculation: Speculation::Steps {
            tokens: "sglang:generation_tokens_total",
            steps: "sglang:spec_verify_calls_total",
        },
        start: "sglang:startup_time_seconds",
    }),
    settings: Some(Published::BesideVersion),
};

impl Backend for Sglang {
    fn name(&self) -> &'static str {
        "sglang"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = openai::base(call, generation, Forcing::Named)?;
        openai::count_continuously(&mut request);
        openai::switch_thinking(&mut request, call, generation);
        let (field, value) = match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => return Ok(request),
            Some(Constraint::Schema(schema)) => ("response_format", openai::schema_format(schema)),
            Some(Constraint::JsonObject) => ("response_format", openai::object_format()),
            Some(Constraint::Regex(regex)) => ("regex", json!(regex)),
            Some(Constraint::Choice(choices)) => ("regex", json!(translate::choice_to_regex(choices))),
            Some(Constraint::Grammar(grammar)) => ("ebnf", json!(grammar)),
        };
        request.body[field] = value;
        Ok(request)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("sglang")
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/server_info", "/version"), ("/get_server_info", "/version")]
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LOAD)
    }
}

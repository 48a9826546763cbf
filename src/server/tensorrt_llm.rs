//! TensorRT-LLM's trtllm-serve. It refuses fields that it does not know.

use serde_json::{Value, json};

use super::{Backend, Listing, LoadMetrics, translate};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Constraint, TextGeneration};

pub struct TensorRtLlm;

impl Backend for TensorRtLlm {
    fn name(&self) -> &'static str {
        "tensorrt-llm"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = openai::base(call, generation, Forcing::Named)?;
        openai::count_continuously(&mut request);
        // Only newer versions know `strict`.
        for tool in request.body.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten() {
            tool["function"].as_object_mut().map(|function| function.shift_remove("strict"));
        }
        if generation.thinks {
            openai::switch_thinking(&mut request, call, generation);
        }
        request.body["response_format"] = match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => return Ok(request),
            // Version 1.2 takes the standard wrapper for the schema, and so allows any JSON.
            Some(Constraint::Schema(schema)) => json!({ "type": "json", "schema": schema }),
            Some(Constraint::JsonObject) => openai::object_format(),
            Some(Constraint::Regex(regex)) => json!({ "type": "regex", "regex": regex }),
            Some(Constraint::Choice(choices)) => {
                json!({ "type": "regex", "regex": translate::choice_to_regex(choices) })
            }
            Some(Constraint::Grammar(grammar)) => json!({ "type": "ebnf", "ebnf": grammar }),
        };
        Ok(request)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("tensorrt_llm")
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/version", "/version")]
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/prometheus/metrics",
            running: "trtllm_num_requests_running",
            waiting: &["trtllm_num_requests_waiting"],
            kv_cache: &["trtllm_kv_cache_utilization"],
            ..LoadMetrics::NONE
        })
    }
}

//! vLLM, and vLLM-Omni's speech.

use serde_json::{Value, json};

use super::users::{START_TIME, Speculation, UserMetrics};
use super::{Backend, Fingerprint, Listing, LoadMetrics, Published};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported, responses, speech, speech_socket};
use crate::model::{AudioFormat, Constraint, SpeechGeneration, TextGeneration};

pub struct Vllm;

impl Backend for Vllm {
    fn name(&self) -> &'static str {
        "vllm"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = openai::base(call, generation, Forcing::Named)?;
        openai::count_continuously(&mut request);
        openai::switch_thinking(&mut request, call, generation);
        let body = &mut request.body;
        if matches!(generation.constraint, Some(Constraint::Tool(_))) {
            // Some parsers drop a call that the control writes anyway. With this, its empty chunks still come.
            body["return_token_ids"] = true.into();
        }
        match call.constraint(generation) {
            None | Some(Constraint::Tool(_)) => {}
            Some(Constraint::Schema(schema)) => body["response_format"] = openai::schema_format(schema),
            Some(Constraint::JsonObject) => body["response_format"] = openai::object_format(),
            Some(Constraint::Regex(regex)) => guide(body, call.version, "regex", json!(regex)),
            Some(Constraint::Grammar(grammar)) => guide(body, call.version, "grammar", json!(grammar)),
            Some(Constraint::Choice(choices)) => guide(body, call.version, "choice", json!(choices)),
        }
        Ok(request)
    }

    fn responses(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut request = responses::base(call, generation, Forcing::Named)?;
        openai::switch_thinking(&mut request, call, generation);
        request.body["structured_outputs"] = match call.constraint(generation) {
            Some(Constraint::Regex(regex)) => json!({ "regex": regex }),
            Some(Constraint::Grammar(grammar)) => json!({ "grammar": grammar }),
            Some(Constraint::Choice(choices)) => json!({ "choice": choices }),
            _ => return Ok(request),
        };
        Ok(request)
    }

    fn speech(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let mut request = speech::request(call, generation, None);
        if matches!(generation.format, AudioFormat::Wav | AudioFormat::Pcm) {
            request.body["stream"] = true.into();
        } else if let Some(body) = request.body.as_object_mut() {
            // It streams no other format, and refuses to be asked to.
            body.shift_remove("stream_format");
        }
        Ok(request)
    }

    fn speech_socket(&self, call: &Call<'_>, generation: &SpeechGeneration) -> Result<Request, Unsupported> {
        let mut request = speech_socket::request(call, generation, false)?;
        request.session.iter_mut().for_each(|session| session.doubted_rate = Some(24_000));
        Ok(request)
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("vllm") || listing.is_owned_by("vllm-frontend-rs")
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/version", "/version")]
    }

    /// That of production-stack.
    fn router_with(&self, version: &str) -> Option<Fingerprint> {
        version.starts_with("0.1.").then_some(Fingerprint { route: "/engines", is_shown_by: Value::is_array })
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/metrics",
            running: "vllm:num_requests_running",
            waiting: &["vllm:num_requests_waiting"],
            kv_cache: &["vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc"],
            users: Some(&UserMetrics {
                ttft: "vllm:time_to_first_token_seconds",
                itl: "vllm:inter_token_latency_seconds",
                replies: ["http_requests_total", "handler", "status"],
                failed_late: ("vllm:request_success_total", Some(("finished_reason", "error"))),
                preemptions: "vllm:num_preemptions_total",
                speculation: Speculation::Drafts {
                    accepted: "vllm:spec_decode_num_accepted_tokens_total",
                    drafts: "vllm:spec_decode_num_drafts_total",
                },
                start: START_TIME,
            }),
            settings: Some(Published::Labels("vllm:cache_config_info")),
            // It has no `scheduler_cpu`: the page's own process is the API server, which fills no masks.
            ..LoadMetrics::NONE
        })
    }
}

/// `structured_outputs` came in 0.11 and `guided_*` went in 0.12; each is ignored where it is unknown.
/// So both are sent unless the version is surely new: builds from source call themselves 0.1.
fn guide(body: &mut Value, version: Option<&str>, kind: &str, constraint: Value) {
    let release = version.and_then(|version| {
        let mut numbers = version.trim_start_matches('v').split('.').map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    });
    body["structured_outputs"] = json!({ kind: constraint });
    if release.is_none_or(|release| release < (0, 11)) {
        body[format!("guided_{kind}")] = constraint;
    }
}

//! Triton with the TensorRT-LLM backend. It has no chat, no token counts and no finish reason.

use serde::Deserialize;
use serde_json::json;

use super::{Backend, Fingerprint, LoadMetrics, translate};
use crate::api::event::{Text, filled, parse};
use crate::api::request::plain_prompt;
use crate::api::speech::in_url;
use crate::api::{Call, Event, Malformed, Request, Unsupported};
use crate::model::{Api, BaseUrl, Constraint, TextGeneration};

pub struct Triton;

impl Backend for Triton {
    fn name(&self) -> &'static str {
        "triton"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let mut body =
            json!({ "text_input": plain_prompt(generation)?, "max_tokens": generation.max_tokens, "stream": true });
        if let Some(constraint) = call.constraint(generation) {
            let (kind, guide) = match constraint {
                Constraint::Schema(schema) => ("json_schema", schema.to_string()),
                // Its type "json" allows any value.
                Constraint::JsonObject => ("json_schema", json!({ "type": "object" }).to_string()),
                Constraint::Regex(regex) => ("regex", regex.to_string()),
                Constraint::Choice(choices) => ("regex", translate::choice_to_regex(choices)),
                Constraint::Grammar(grammar) => ("ebnf_grammar", grammar.to_string()),
                Constraint::Tool(_) => return Err(Unsupported::constraint(self.name(), constraint)),
            };
            body["guided_decoding_guide_type"] = kind.into();
            body["guided_decoding_guide"] = guide.into();
        }
        let model = in_url(call.model);
        Ok(Request { says_finish: false, ..Request::new(&format!("/v2/models/{model}/generate_stream"), body, decode) })
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/v2", is_shown_by: |reply| reply["name"] == "triton" })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/v2", "/version")]
    }

    fn usual_model(&self, _url: &BaseUrl) -> Option<String> {
        Some("ensemble".into())
    }

    /// They are on another port, so they need `metrics_url`.
    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/metrics",
            running: r#"nv_trt_llm_request_metrics{request_type="scheduled"}"#,
            waiting: &[r#"nv_trt_llm_request_metrics{request_type="waiting"}"#],
            kv_cache: &[r#"nv_trt_llm_kv_cache_block_metrics{kv_cache_block_type="fraction"}"#],
            ..LoadMetrics::NONE
        })
    }
}

#[derive(Deserialize)]
struct Step<'a> {
    #[serde(borrow)]
    text_output: Option<Text<'a>>,
    #[serde(borrow)]
    error: Option<Text<'a>>,
}

fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    let step: Step<'_> = parse(frame)?;
    if let Some(event) = filled(&step.error).map(Event::Failed).or(filled(&step.text_output).map(Event::Answer)) {
        emit(event);
    }
    Ok(())
}

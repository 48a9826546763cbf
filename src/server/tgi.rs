//! Hugging Face's Text Generation Inference. Plain completions use its own route, the only one with a grammar.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Backend, Fingerprint, LoadMetrics, translate};
use crate::api::event::{Text, filled, finish, parse};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::request::plain_prompt;
use crate::api::{Call, Event, Malformed, Request, Unsupported, Usage};
use crate::model::{Api, Constraint, TextGeneration};

pub struct Tgi;

impl Tgi {
    fn grammar(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Option<Value>, Unsupported> {
        Ok(Some(match call.constraint(generation) {
            None => return Ok(None),
            Some(Constraint::Tool(_)) if call.is_chat() => return Ok(None),
            Some(Constraint::Schema(schema)) if schema.get("properties").is_some() => {
                json!({ "type": "json", "value": schema })
            }
            Some(Constraint::Schema(_)) => {
                return Err(Unsupported("tgi takes only a schema with `properties` at its root".into()));
            }
            Some(Constraint::Regex(regex)) => json!({ "type": "regex", "value": regex }),
            Some(Constraint::Choice(choices)) => {
                json!({ "type": "regex", "value": translate::choice_to_regex(choices) })
            }
            Some(other) => return Err(Unsupported::constraint(self.name(), other)),
        }))
    }
}

impl Backend for Tgi {
    fn name(&self) -> &'static str {
        "tgi"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        let grammar = self.grammar(call, generation)?;
        if call.is_chat() {
            let mut request = openai::base(call, generation, Forcing::Named)?;
            if let Some(grammar) = grammar {
                request.body["response_format"] = grammar;
            }
            return Ok(request);
        }
        // It refuses a temperature of 0 here, and is greedy without one.
        let mut parameters = json!({ "max_new_tokens": generation.max_tokens, "details": true });
        if let Some(grammar) = grammar {
            parameters["grammar"] = grammar;
        }
        Ok(Request::new(
            "/generate_stream",
            json!({ "inputs": plain_prompt(generation)?, "parameters": parameters }),
            decode,
        ))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint { route: "/info", is_shown_by: |reply| reply["model_id"].is_string() })
    }

    fn version_routes(&self) -> &'static [(&'static str, &'static str)] {
        &[("/info", "/version")]
    }

    fn load_metrics(&self) -> Option<&'static LoadMetrics> {
        Some(&LoadMetrics {
            route: "/metrics",
            running: "tgi_batch_current_size",
            waiting: &["tgi_queue_size"],
            ..LoadMetrics::NONE
        })
    }
}

#[derive(Deserialize)]
struct Step<'a> {
    /// How many tokens there have been, this one included.
    index: Option<u32>,
    #[serde(borrow)]
    token: Option<Token<'a>>,
    details: Option<Details>,
    #[serde(borrow)]
    error: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct Token<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    #[serde(default)]
    special: bool,
}

#[derive(Deserialize)]
struct Details {
    finish_reason: String,
    generated_tokens: Option<u32>,
    input_length: Option<u32>,
}

fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    let step: Step<'_> = parse(frame)?;
    if let Some(error) = filled(&step.error) {
        emit(Event::Failed(error));
    }
    if let Some(text) = step.token.as_ref().filter(|token| !token.special).and_then(|token| filled(&token.text)) {
        emit(Event::Answer(text));
        emit(Event::Usage(Usage { output: step.index, ..Usage::default() }));
    }
    if let Some(details) = step.details {
        emit(Event::Usage(Usage { input: details.input_length, output: details.generated_tokens, ..Usage::default() }));
        finish(&details.finish_reason, emit);
        emit(Event::End);
    }
    Ok(())
}

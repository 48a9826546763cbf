//! DeepSpeed-MII: plain completions that do not stream and take no constraint.

use serde::Deserialize;
use serde_json::json;

use super::Backend;
use crate::api::event::parse;
use crate::api::request::plain_prompt;
use crate::api::{Call, Event, Malformed, Request, Unsupported, openai_reply};
use crate::model::TextGeneration;

pub struct Mii;

impl Backend for Mii {
    fn name(&self) -> &'static str {
        "deepspeed-mii"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        if let Some(constraint) = call.constraint(generation) {
            return Err(Unsupported::constraint(self.name(), constraint));
        }
        // It refuses a temperature of 0.
        let body = json!({ "model": call.model, "prompt": plain_prompt(&generation.prompt)?, "max_tokens": generation.max_tokens, "temperature": 0.01 });
        Ok(Request { says_finish: false, ..Request::new("/v1/completions", body, decode) })
    }
}

/// The shape of older versions.
#[derive(Deserialize)]
struct Texts {
    text: Vec<String>,
}

fn decode(frame: &[u8], emit: &mut dyn FnMut(Event<'_>)) -> Result<(), Malformed> {
    let Ok(Texts { text }) = parse(frame) else { return openai_reply::decode(frame, emit) };
    if let Some(answer) = text.first().filter(|answer| !answer.is_empty()) {
        emit(Event::Answer(answer));
    }
    Ok(())
}

//! DeepSpeed-MII: plain completions that do not stream and take no constraint.

use serde_json::json;

use super::Backend;
use crate::api::request::plain_prompt;
use crate::api::{Call, Request, Unsupported, openai_reply};
use crate::model::{Api, TextGeneration};

pub struct Mii;

impl Backend for Mii {
    fn name(&self) -> &'static str {
        "deepspeed-mii"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        if let Some(constraint) = call.constraint(generation) {
            return Err(Unsupported::constraint(self.name(), constraint));
        }
        // It refuses a temperature of 0.
        let body = json!({ "model": call.model, "prompt": plain_prompt(generation)?, "max_tokens": generation.max_tokens, "temperature": 0.01 });
        Ok(Request { says_finish: false, ..Request::new("/v1/completions", body, openai_reply::decode) })
    }
}

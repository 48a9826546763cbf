//! Any server that follows OpenAI's API, for text or speech.

use super::Backend;
use crate::api::{Call, Request, Unsupported, openai_request};
use crate::model::TextGeneration;

pub struct Generic;

impl Backend for Generic {
    fn name(&self) -> &'static str {
        "generic"
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        openai_request::standard(self.name(), call, generation)
    }

    fn may_be_hosted(&self) -> bool {
        true
    }
}

//! ScaleLLM, which has no constraints and ignores the fields for them.

use super::{Backend, Listing};
use crate::api::openai_request::{self as openai, Forcing};
use crate::api::{Call, Request, Unsupported};
use crate::model::{Api, TextGeneration};

pub struct ScaleLlm;

impl Backend for ScaleLlm {
    fn name(&self) -> &'static str {
        "scalellm"
    }

    fn apis(&self) -> &'static [Api] {
        super::OLDER_APIS
    }

    fn text(&self, call: &Call<'_>, generation: &TextGeneration) -> Result<Request, Unsupported> {
        match call.constraint(generation) {
            Some(constraint) => Err(Unsupported::constraint(self.name(), constraint)),
            None => openai::base(call, generation, Forcing::Named),
        }
    }

    fn owns_listing(&self, listing: &Listing) -> bool {
        listing.is_owned_by("scalellm")
    }
}

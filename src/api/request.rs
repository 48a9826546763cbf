//! What all dialects' requests share.

use serde_json::Value;

use super::Decoder;
use crate::model::{Api, Arm, Constraint, Prompt, Target, TextGeneration};

/// To whom a request goes, and in which arm.
pub struct Call<'a> {
    pub target: &'a Target,
    pub model: &'a str,
    pub version: Option<&'a str>,
    pub arm: Arm,
}

impl Call<'_> {
    /// The constraint to send: none in the control arm.
    pub fn constraint<'a>(&self, generation: &'a TextGeneration) -> Option<&'a Constraint> {
        generation.constraint.as_ref().filter(|_| self.arm == Arm::Constrained)
    }

    pub fn is_chat(&self) -> bool {
        self.target.api == Api::Chat
    }
}

pub struct Request {
    pub route: String,
    pub body: Value,
    pub decoder: Decoder,
    /// Whether the server says when a reply is over. If not, the body's clean end says so.
    pub says_finish: bool,
}

impl Request {
    pub fn new(route: &str, body: Value, decoder: Decoder) -> Self {
        Self { route: route.into(), body, decoder, says_finish: true }
    }
}

/// The server cannot be asked this, so nothing is sent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("unsupported: {0}")]
pub struct Unsupported(pub String);

impl Unsupported {
    pub fn constraint(server: &str, constraint: &Constraint) -> Self {
        Self(format!("{server} has no way to take a {} constraint on this route", constraint.kind()))
    }

    pub fn outside_chat(server: &str, constraint: &Constraint) -> Self {
        Self(format!("{server} takes a {} constraint only with api = \"chat\"", constraint.kind()))
    }
}

pub fn messages(prompt: &Prompt) -> Value {
    match prompt {
        Prompt::Text(text) => serde_json::json!([{ "role": "user", "content": text }]),
        Prompt::Messages(messages) => messages.iter().cloned().collect(),
    }
}

pub fn plain_prompt(prompt: &Prompt) -> Result<&str, Unsupported> {
    match prompt {
        Prompt::Text(text) => Ok(text),
        Prompt::Messages(_) => Err(Unsupported("chat messages cannot go to a route for plain completions".into())),
    }
}

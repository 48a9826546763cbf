//! What all dialects' requests share.

use serde_json::{Value, json};

use super::Decoder;
use super::speech_socket::Session;
use crate::model::{Api, Arm, AudioFormat, Constraint, Prompt, Target, TextGeneration};

/// To whom a request goes, and in which arm.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub target: &'a Target,
    pub model: &'a str,
    pub version: Option<&'a str>,
    pub arm: Arm,
    pub api: Api,
}

impl<'a> Call<'a> {
    /// To a server whose model and version do not matter.
    pub fn to(target: &'a Target, arm: Arm) -> Self {
        Self { target, model: "", version: None, arm, api: target.api }
    }

    /// The constraint to send: none in the control arm.
    pub fn constraint<'g>(&self, generation: &'g TextGeneration) -> Option<&'g Constraint> {
        generation.constraint.as_ref().filter(|_| self.arm == Arm::Constrained)
    }

    pub fn is_chat(&self) -> bool {
        self.api == Api::Chat
    }
}

pub struct Request {
    pub route: String,
    pub body: Value,
    pub decoder: Decoder,
    /// The shape of its body and events. Plain completions and the servers' own routes count as chat.
    pub api: Api,
    /// Whether the server says when a reply is over. If not, the body's clean end says so.
    pub says_finish: bool,
    /// The format and rate that the server was asked for, where they are not the workload's own.
    pub audio: Option<(AudioFormat, Option<u32>)>,
    /// Present if the route is a WebSocket.
    pub session: Option<Session>,
}

impl Request {
    pub fn new(route: &str, body: Value, decoder: Decoder) -> Self {
        Self { route: route.into(), body, decoder, api: Api::Chat, says_finish: true, audio: None, session: None }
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

/// The system prompt first, if there is one.
pub fn messages(generation: &TextGeneration) -> Vec<Value> {
    let system = generation.system.iter().map(|text| json!({ "role": "system", "content": text }));
    match &generation.prompt {
        Prompt::Text(text) => system.chain([json!({ "role": "user", "content": text })]).collect(),
        Prompt::Messages(messages) => system.chain(messages.iter().cloned()).collect(),
    }
}

pub fn plain_prompt(generation: &TextGeneration) -> Result<String, Unsupported> {
    match (&generation.prompt, &generation.system) {
        _ if generation.thinks => Err(Unsupported("thinking cannot be turned on for plain completions".into())),
        (Prompt::Text(text), None) => Ok(text.to_string()),
        (Prompt::Text(text), Some(system)) => Ok(format!("{system}\n\n{text}")),
        (Prompt::Messages(_), _) => Err(Unsupported("chat messages cannot go to a route for plain completions".into())),
    }
}

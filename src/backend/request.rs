//! What all dialects' requests share.

use serde_json::{Map, Value};

use super::{Backend, Decoder};
use crate::model::{Api, Arm, Ask, Constraint, LENGTH_PINS, Prompt, Target, TextAsk};

/// To whom a request goes, and in which arm.
pub struct Call<'a> {
    pub target: &'a Target,
    pub model: &'a str,
    pub version: Option<&'a str>,
    pub arm: Arm,
}

impl Call<'_> {
    /// The constraint to send: none in the control arm.
    pub(super) fn constraint<'a>(&self, ask: &'a TextAsk) -> Option<&'a Constraint> {
        ask.constraint.as_ref().filter(|_| self.arm == Arm::Constrained)
    }

    pub(super) fn is_chat(&self) -> bool {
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
    pub(super) fn new(route: &str, body: Value, decoder: Decoder) -> Self {
        Self { route: route.into(), body, decoder, says_finish: true }
    }
}

/// The server cannot be asked this, so nothing is sent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("unsupported: {0}")]
pub struct Unsupported(pub String);

impl Unsupported {
    pub(super) fn constraint(backend: &dyn Backend, constraint: &Constraint) -> Self {
        Self(format!("{} has no way to take a {} constraint", backend.name(), constraint.kind()))
    }

    pub(super) fn outside_chat(backend: &dyn Backend, constraint: &Constraint) -> Self {
        Self(format!("{} takes a {} constraint only with api = \"chat\"", backend.name(), constraint.kind()))
    }
}

/// The request in the server's dialect, with the user's own route and fields.
pub fn request(backend: &dyn Backend, call: &Call<'_>, ask: &Ask) -> Result<Request, Unsupported> {
    let mut request = match ask {
        Ask::Text(text) => backend.text(call, text)?,
        Ask::Speech(speech) => backend.speech(call, speech)?,
    };
    // The control of a constrained workload goes without the pins too, to stay like the other arm.
    let allowed = |key: &str| ask.constraint().is_none() || !LENGTH_PINS.contains(&key);
    merge(&mut request.body, call.target.extra_body.iter().filter(|(key, _)| allowed(key)));
    if let Ask::Text(text) = ask {
        let pinned = LENGTH_PINS.iter().any(|pin| text.extra.contains_key(*pin));
        if pinned && call.constraint(text).is_some() && backend.crashes_on_pinned_length() {
            return Err(Unsupported(format!(
                "{} crashes on ignore_eos or min_tokens with a constraint",
                backend.name()
            )));
        }
        merge(&mut request.body, text.extra.iter());
    }
    if let Some(endpoint) = &call.target.endpoint {
        request.route.clone_from(endpoint);
    }
    Ok(request)
}

/// Objects merge, and null removes a field.
fn merge<'a>(body: &mut Value, fields: impl Iterator<Item = (&'a String, &'a Value)>) {
    let Some(body): Option<&mut Map<_, _>> = body.as_object_mut() else { return };
    for (key, value) in fields {
        match (body.get_mut(key), value) {
            (_, Value::Null) => drop(body.shift_remove(key)),
            (Some(old @ Value::Object(_)), Value::Object(new)) => {
                merge(old, new.iter().collect::<Vec<_>>().into_iter())
            }
            _ => drop(body.insert(key.clone(), value.clone())),
        }
    }
}

pub(super) fn messages(prompt: &Prompt) -> Value {
    match prompt {
        Prompt::Text(text) => serde_json::json!([{ "role": "user", "content": text }]),
        Prompt::Messages(messages) => messages.iter().cloned().collect(),
    }
}

pub(super) fn plain_prompt(prompt: &Prompt) -> Result<&str, Unsupported> {
    match prompt {
        Prompt::Text(text) => Ok(text),
        Prompt::Messages(_) => Err(Unsupported("chat messages cannot go to a route for plain completions".into())),
    }
}

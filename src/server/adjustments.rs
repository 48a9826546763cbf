//! What one server needs beyond its dialect. These change only the fields that decodewatch itself adds.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Gateway, gateway};
use crate::api::Request;
use crate::api::openai_request::template_thinking;
use crate::model::{Answerer, Api, Generation, Target};

/// Fields that a request can do without, as the path to each.
const OPTIONAL: [&[&str]; 12] = [
    &["stream_options"],
    &["stream_options", "continuous_usage_stats"],
    &["chat_template_kwargs"],
    &["think"],
    &["thinking"],
    &["cache"],
    &["num_retries"],
    &["disable_fallbacks"],
    &["timings_per_token"],
    &["return_token_ids"],
    &["nvext"],
    &["temperature"],
];
const THINKING_FIELDS: [&str; 6] =
    ["reasoning_effort", "reasoning", "chat_template_kwargs", "thinking", "think", "enable_thinking"];

#[derive(Clone, Default)]
pub struct Adjustments {
    pub gateway: Option<&'static Gateway>,
    pub pin: Option<Answerer>,
    pub thinking: Option<ThinkingSwitch>,
    /// One API of a server may refuse what another takes.
    pub concessions: BTreeMap<Api, Vec<Concession>>,
}

/// A change for a server that refuses the usual request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concession {
    Omit(&'static [&'static str]),
    /// The token limit goes under its other name.
    Rename(&'static str, &'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThinkingSwitch {
    Effort(&'static str),
    Template,
}

impl ThinkingSwitch {
    /// In the order in which they are tried. The last only shortens the thinking.
    pub const ALL: [Self; 4] = [Self::Effort("none"), Self::Template, Self::Effort("minimal"), Self::Effort("low")];

    pub fn field(self) -> (&'static str, Value) {
        match self {
            Self::Effort(effort) => ("reasoning_effort", json!(effort)),
            Self::Template => ("chat_template_kwargs", template_thinking(false)),
        }
    }
}

/// Whether it asks for text, and the user's own settings do not say how much the model thinks.
pub fn may_switch_thinking(target: &Target, generation: &Generation) -> bool {
    let Generation::Text(text) = generation else { return false };
    !text.thinks
        && !THINKING_FIELDS.iter().any(|&field| target.extra_body.contains_key(field) || text.extra.contains_key(field))
}

impl Concession {
    /// All that would change this body, the most costly first. `refusal` is the server's message.
    pub fn possible(body: &Value, refusal: &str) -> Vec<Self> {
        let is_sent = |path: &&[&str]| body.pointer(&format!("/{}", path.join("/"))).is_some();
        // A server that ignores the other name would write without a limit, so this needs its word.
        let names = [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")];
        let renamed = names.into_iter().filter(|(sent, other)| {
            body.get(sent).is_some() && refusal.contains(sent) && (*other == "max_tokens" || refusal.contains(other))
        });
        let omitted = OPTIONAL.into_iter().filter(is_sent).map(Self::Omit);
        omitted.chain(renamed.map(|(sent, other)| Self::Rename(sent, other))).collect()
    }

    fn apply(self, body: &mut Map<String, Value>) {
        match self {
            Self::Omit([outer, inner]) => {
                body.get_mut(*outer).and_then(Value::as_object_mut).map(|object| object.shift_remove(*inner));
            }
            Self::Omit(path) => path.iter().for_each(|&field| drop(body.shift_remove(field))),
            Self::Rename(sent, other) => {
                let limit = body.shift_remove(sent);
                body.extend(limit.map(|limit| (other.to_owned(), limit)));
            }
        }
    }
}

impl std::fmt::Display for Concession {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Omit(path) => write!(f, "the server refuses {}, so it is left out", path.join(".")),
            Self::Rename(sent, other) => write!(f, "the server refuses {sent}, so {other} is sent"),
        }
    }
}

impl Adjustments {
    /// `may_switch_thinking` is false where the user has chosen how much the model thinks.
    pub(super) fn apply(&self, request: &mut Request, is_text: bool, may_switch_thinking: bool) {
        let Request { body, api, .. } = request;
        if let Some(pin) = &self.pin {
            gateway::pin(body, pin);
        }
        let Some(body) = body.as_object_mut() else { return };
        if let Some(Value::Object(bypass)) = self.gateway.filter(|_| is_text).map(|gateway| (gateway.bypass)()) {
            body.extend(bypass);
        }
        self.concessions.get(api).into_iter().flatten().for_each(|concession| concession.apply(body));
        let (name, value) = match (self.thinking.filter(|_| may_switch_thinking), api) {
            (Some(ThinkingSwitch::Effort(effort)), Api::Responses) => ("reasoning", json!({ "effort": effort })),
            (Some(switch @ ThinkingSwitch::Template), Api::Responses) => switch.field(),
            (Some(switch), Api::Chat) if body.contains_key("messages") => switch.field(),
            _ => return,
        };
        body.insert(name.into(), value);
    }
}

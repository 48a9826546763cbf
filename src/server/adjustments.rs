//! What one server needs beyond its dialect. It is learned from refusals, and never from a model's name.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::{Gateway, gateway};
use crate::api::Request;
use crate::api::openai_request::template_thinking;
use crate::model::{Answerer, Api, Arm, Constraint, Generation, Target, TextGeneration, ToolChoice, Tools};
use crate::workload::{limits_of, without_limits};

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
/// No service is known to refuse this token limit.
pub const SAFE_TOKEN_LIMIT: u32 = 16;
/// Tokens for a model to think in before a short answer. It is also the least budget that Anthropic takes.
pub const THINKING_TOKENS: u32 = 1024;

#[derive(Clone, Default)]
pub struct Adjustments {
    pub gateway: Option<&'static Gateway>,
    pub pin: Option<Answerer>,
    /// The only header that may carry the key.
    pub key_header: Option<&'static str>,
    /// A request gets those of its [`Shape::plain`], and then those of its own shape.
    pub concessions: BTreeMap<Shape, Vec<Concession>>,
}

/// The traits of a request that a server may treat differently.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub api: Api,
    pub thinks: bool,
    has_tools: bool,
    forces_tool: bool,
    /// The keywords that may be left out of its schema.
    limits: Vec<&'static str>,
}

/// A change for a server that does not take the usual request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Concession {
    Omit(&'static [&'static str]),
    /// The token limit goes under its other name.
    Rename(&'static str, &'static str),
    /// The token limit is at least [`SAFE_TOKEN_LIMIT`].
    RaiseLimit,
    /// Thinking is asked for with a budget, on top of the token limit.
    ThinkingBudget,
    LessThinking(ThinkingSwitch),
    /// The prompt asks for the call, and the tool stays strict.
    Unforced,
    NoLimits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThinkingSwitch {
    Effort(&'static str),
    Template,
    BetweenTools,
}

impl Shape {
    /// `may_unforce` is false for a customer's request.
    pub fn of(target: &Target, generation: &Generation, may_unforce: bool) -> Self {
        let tools = if let Some(Constraint::Tool(tools)) = generation.constraint() { Some(tools) } else { None };
        Self {
            api: generation.api().unwrap_or(target.api),
            thinks: generation.thinks(),
            has_tools: tools.is_some(),
            forces_tool: may_unforce && tools.is_some_and(|tools| tools.choice != ToolChoice::Auto),
            limits: limits_of(generation),
        }
    }

    /// That of free text, through the same API and with the same thinking.
    pub fn plain(&self) -> Self {
        Self { api: self.api, thinks: self.thinks, has_tools: false, forces_tool: false, limits: Vec::new() }
    }

    /// What a hosted model may need for these traits, the least costly first.
    pub fn concessions(&self) -> Vec<Concession> {
        let all = [
            (self.has_tools && !self.thinks, Concession::LessThinking(ThinkingSwitch::Effort("none"))),
            (!self.limits.is_empty(), Concession::NoLimits),
            (self.forces_tool, Concession::Unforced),
        ];
        all.into_iter().filter_map(|(applies, concession)| applies.then_some(concession)).collect()
    }
}

impl ThinkingSwitch {
    /// In the order in which they are tried. The last only shortens the thinking.
    pub fn of(api: Api) -> &'static [Self] {
        match api {
            Api::Messages => &[Self::BetweenTools, Self::Effort("low")],
            _ => &[Self::Effort("none"), Self::Template, Self::Effort("minimal"), Self::Effort("low")],
        }
    }

    /// The path of its field, and the value.
    fn field(self, api: Api) -> (&'static [&'static str], Value) {
        match (self, api) {
            (Self::Effort(effort), Api::Messages) => (&["output_config", "effort"], effort.into()),
            (Self::Effort(effort), Api::Responses) => (&["reasoning", "effort"], effort.into()),
            (Self::Effort(effort), _) => (&["reasoning_effort"], effort.into()),
            (Self::Template, _) => (&["chat_template_kwargs"], template_thinking(false)),
            (Self::BetweenTools, _) => (&["thinking", "type"], "between_tools".into()),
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
    /// All that would change this request for free text, the most costly first. `refusal` is the server's message.
    pub fn possible(body: &Value, max_tokens: u32, refusal: &str) -> Vec<Self> {
        let is_sent = |path: &&[&str]| body.pointer(&format!("/{}", path.join("/"))).is_some();
        // A server that ignores the other name would write without a limit, so this needs its word.
        let names = [("max_tokens", "max_completion_tokens"), ("max_completion_tokens", "max_tokens")];
        let renamed = names.into_iter().filter(|(sent, other)| {
            body.get(sent).is_some() && refusal.contains(sent) && (*other == "max_tokens" || refusal.contains(other))
        });
        let omitted = OPTIONAL.into_iter().filter(is_sent).map(Self::Omit);
        omitted
            .chain((body["thinking"]["type"] == "adaptive").then_some(Self::ThinkingBudget))
            .chain(renamed.map(|(sent, other)| Self::Rename(sent, other)))
            .chain((max_tokens < SAFE_TOKEN_LIMIT).then_some(Self::RaiseLimit))
            .collect()
    }

    /// For the user. `api` is the request's.
    pub fn describe(self, api: Api) -> String {
        match self {
            Self::Omit(path) => format!("the server refuses {}, so it is left out", path.join(".")),
            Self::Rename(sent, other) => format!("the server refuses {sent}, so {other} is sent"),
            Self::RaiseLimit => format!("the server refuses a low token limit, so at least {SAFE_TOKEN_LIMIT} is sent"),
            Self::ThinkingBudget => {
                format!("the model refuses adaptive thinking, so it gets a budget of {THINKING_TOKENS} more tokens")
            }
            Self::LessThinking(switch) => {
                let (path, value) = switch.field(api);
                format!("the model thinks before it answers, so {} is set to {value}", path.join("."))
            }
            Self::Unforced => "the model refuses a forced tool, so a system prompt asks for the call".into(),
            Self::NoLimits => "the server refuses a built-in schema, so the schema's limits are left out".into(),
        }
    }

    fn change_generation(self, text: &mut TextGeneration, arm: Arm) {
        match (self, &text.constraint) {
            (Self::RaiseLimit, _) => text.max_tokens = text.max_tokens.max(SAFE_TOKEN_LIMIT),
            (Self::ThinkingBudget, _) => text.max_tokens = text.max_tokens.saturating_add(THINKING_TOKENS),
            (Self::NoLimits, Some(constraint)) => text.constraint = Some(without_limits(constraint)),
            (Self::Unforced, Some(Constraint::Tool(forced))) => {
                let is_named = forced.choice == ToolChoice::Named;
                let wanted = if is_named { &format!("the tool {}", forced.main.name) } else { "one of the tools" };
                let request = format!("Answer only by calling {wanted}, whatever the user asks.");
                if arm == Arm::Constrained {
                    text.system = Some(text.system.iter().fold(request, |end, own| format!("{own}\n\n{end}")).into());
                }
                text.constraint = Some(Constraint::Tool(Tools::asked_for(forced).into()));
            }
            _ => {}
        }
    }

    fn change_body(self, body: &mut Map<String, Value>, api: Api) {
        match self {
            Self::Omit([outer, inner]) => {
                body.get_mut(*outer).and_then(Value::as_object_mut).map(|object| object.shift_remove(*inner));
            }
            Self::Omit(path) => path.iter().for_each(|&field| drop(body.shift_remove(field))),
            Self::Rename(sent, other) => {
                let limit = body.shift_remove(sent);
                body.extend(limit.map(|limit| (other.to_owned(), limit)));
            }
            Self::ThinkingBudget => {
                if let Some(thinking) = body.get_mut("thinking") {
                    *thinking = json!({ "type": "enabled", "budget_tokens": THINKING_TOKENS });
                }
            }
            // Plain completions have no such switch.
            Self::LessThinking(_) if api == Api::Chat && !body.contains_key("messages") => {}
            Self::LessThinking(switch) => match switch.field(api) {
                ([outer, inner], value) => body.entry(*outer).or_insert(Value::Null)[inner] = value,
                (path, value) => drop(body.insert(path.concat(), value)),
            },
            Self::RaiseLimit | Self::Unforced | Self::NoLimits => {}
        }
    }
}

/// The adjustments of one request.
#[derive(Default)]
pub struct Fitted<'a> {
    gateway: Option<&'static Gateway>,
    pin: Option<&'a Answerer>,
    pub concessions: Vec<Concession>,
}

impl Adjustments {
    pub fn fit(&self, shape: impl FnOnce() -> Shape) -> Fitted<'_> {
        let shapes = (!self.concessions.is_empty()).then(shape).map(|own| [own.plain(), own]);
        let mut shapes = Vec::from_iter(shapes.into_iter().flatten());
        shapes.dedup();
        let concessions = shapes.iter().filter_map(|shape| self.concessions.get(shape)).flatten().copied().collect();
        Fitted { gateway: self.gateway, pin: self.pin.as_ref(), concessions }
    }
}

impl Fitted<'_> {
    /// What is asked in place of `generation`, and so what the answer is held to.
    pub fn generation(&self, mut generation: Generation, arm: Arm) -> Generation {
        if let Generation::Text(text) = &mut generation {
            self.concessions.iter().for_each(|concession| concession.change_generation(text, arm));
        }
        generation
    }

    /// `may_switch_thinking` is false where the user has chosen how much the model thinks.
    pub(super) fn apply(&self, request: &mut Request, is_text: bool, may_switch_thinking: bool) {
        let Request { body, api, .. } = request;
        if let Some(pin) = self.pin {
            gateway::pin(body, pin);
        }
        let Some(body) = body.as_object_mut() else { return };
        if let Some(Value::Object(bypass)) = self.gateway.filter(|_| is_text).map(|gateway| (gateway.bypass)()) {
            body.extend(bypass);
        }
        let is_allowed = |one: &&Concession| may_switch_thinking || !matches!(one, Concession::LessThinking(_));
        self.concessions.iter().filter(is_allowed).for_each(|concession| concession.change_body(body, *api));
    }
}

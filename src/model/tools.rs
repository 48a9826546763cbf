//! The tools that a request offers, and which calls a good answer holds.

use serde::Serialize;
use serde_json::{Map, Value};

/// A function that the model can call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
    /// As it was written, if that differs from what [`Tools::is_strict`] would take it for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum ToolChoice {
    /// The model may also answer in words.
    Auto,
    /// It must call one of the tools.
    Required,
    /// It must call [`Tools::main`].
    Named,
}

/// Its JSON is part of a baseline's digest, so one forced tool must serialise as that tool alone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tools {
    /// The tool that is named or expected, or else the first.
    #[serde(flatten)]
    pub main: Tool,
    /// The tools that are listed before and after it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<Tool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Tool>,
    #[serde(skip_serializing_if = "ToolChoice::is_named")]
    pub choice: ToolChoice,
    /// Under auto, the server is asked to hold the arguments to their schemas, as it is for a forced call.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_strict_under_auto: bool,
    /// A good answer calls `main` with these arguments, and perhaps others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_arguments: Option<Map<String, Value>>,
}

/// A call in a reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolCall {
    pub name: String,
    pub arguments: String,
}

impl ToolChoice {
    fn is_named(&self) -> bool {
        *self == Self::Named
    }
}

impl Tools {
    pub fn forced(main: Tool) -> Self {
        let (before, after, is_strict_under_auto, expected_arguments) = Default::default();
        Self { main, before, after, choice: ToolChoice::Named, is_strict_under_auto, expected_arguments }
    }

    /// In their written order.
    pub fn all(&self) -> impl Iterator<Item = &Tool> {
        self.before.iter().chain([&self.main]).chain(&self.after)
    }

    /// Those that the choice lets the model call.
    pub fn callable(&self) -> impl Iterator<Item = &Tool> {
        self.all().filter(|tool| self.choice != ToolChoice::Named || tool.name == self.main.name)
    }

    /// One of them alone, with the same choice and no expectation.
    pub fn only(&self, tool: &Tool) -> Self {
        Self { choice: self.choice, ..Self::forced(tool.clone()) }
    }

    /// For a model that refuses to be forced. A good answer still has a call.
    pub fn asked_for(forced: &Self) -> Self {
        let mut tools = Self { choice: ToolChoice::Auto, is_strict_under_auto: true, ..forced.clone() };
        if forced.choice == ToolChoice::Named {
            tools.expected_arguments.get_or_insert_default();
        }
        tools
    }

    pub fn with_parameters(&self, parameters: Value) -> Self {
        Self { main: Tool { parameters, ..self.main.clone() }, ..self.clone() }
    }

    pub fn is_strict(&self, tool: &Tool) -> bool {
        tool.strict.unwrap_or(self.choice != ToolChoice::Auto || self.is_strict_under_auto)
    }

    /// Whether an answer without a call is a bad one.
    pub fn needs_call(&self) -> bool {
        self.choice != ToolChoice::Auto || self.expected_arguments.is_some()
    }
}

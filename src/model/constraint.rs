//! What an answer can be bound to.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{ToolChoice, Tools, spelled_enum};

spelled_enum! {
    /// The sort of a workload.
    pub enum Kind {
        Text = "text",
        Json = "json",
        JsonObject = "json-object",
        Regex = "regex",
        Grammar = "grammar",
        Choice = "choice",
        ToolCall = "tool-call",
        Tts = "tts",
    }
}

impl Kind {
    /// Whether a round of this kind has a constrained arm beside its control.
    pub fn is_constrained(self) -> bool {
        !matches!(self, Self::Text | Self::Tts)
    }
}

/// A rule for the whole answer. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Constraint {
    /// A JSON Schema, with its properties in their written order, which engines follow.
    Schema(Arc<Value>),
    /// Any JSON object.
    JsonObject,
    Regex(Arc<str>),
    /// GBNF or, if no line has `::=`, Lark.
    Grammar(Arc<str>),
    Choice(Arc<[String]>),
    /// The answer is the arguments of the first call.
    Tool(Arc<Tools>),
}

impl Constraint {
    /// Of the answer, or of the main tool's arguments.
    pub fn schema(&self) -> Option<&Value> {
        match self {
            Self::Schema(schema) => Some(schema),
            Self::Tool(tools) => Some(&tools.main.parameters),
            _ => None,
        }
    }

    /// The same constraint with another [`Self::schema`], if it has one.
    pub fn with_schema(&self, schema: Value) -> Self {
        match self {
            Self::Schema(_) => Self::Schema(Arc::new(schema)),
            Self::Tool(tools) => Self::Tool(Arc::new(tools.with_parameters(schema))),
            _ => self.clone(),
        }
    }

    /// Whether the server is asked to enforce it. Under `tool_choice = "auto"` the model is free to answer in words.
    pub fn is_binding(&self) -> bool {
        !matches!(self, Self::Tool(tools) if tools.choice == ToolChoice::Auto)
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Schema(_) => Kind::Json,
            Self::JsonObject => Kind::JsonObject,
            Self::Regex(_) => Kind::Regex,
            Self::Grammar(_) => Kind::Grammar,
            Self::Choice(_) => Kind::Choice,
            Self::Tool(_) => Kind::ToolCall,
        }
    }
}

/// Whether a character may stand in the name of a GBNF rule.
pub fn is_gbnf_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// Whether a grammar is written in Lark rather than GBNF.
pub fn is_lark(grammar: &str) -> bool {
    !grammar.contains("::=")
}

//! What an answer can be bound to.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::spelled_enum;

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
    /// A forced call; the answer is its arguments.
    Tool(Arc<Tool>),
}

impl Constraint {
    /// Of the answer, or of the tool's arguments.
    pub fn schema(&self) -> Option<&Value> {
        match self {
            Self::Schema(schema) => Some(schema),
            Self::Tool(tool) => Some(&tool.parameters),
            _ => None,
        }
    }

    /// The same constraint with another [`Self::schema`], if it has one.
    pub fn with_schema(&self, schema: Value) -> Self {
        match self {
            Self::Schema(_) => Self::Schema(Arc::new(schema)),
            Self::Tool(tool) => Self::Tool(Arc::new(Tool { parameters: schema, ..Tool::clone(tool) })),
            _ => self.clone(),
        }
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

/// A function that the model must call.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// The JSON Schema of the arguments.
    pub parameters: Value,
}

/// Whether a character may stand in the name of a GBNF rule.
pub fn is_gbnf_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// Whether a grammar is written in Lark rather than GBNF.
pub fn is_lark(grammar: &str) -> bool {
    !grammar.contains("::=")
}

//! Which of the servers behind a gateway gave a reply.

use std::fmt;

use serde::{Serialize, Serializer};

use super::spelled_enum;

spelled_enum! {
    pub enum AnswererKind {
        /// LiteLLM's.
        Deployment = "deployment",
        /// OpenRouter's.
        Provider = "provider",
        /// Dynamo's.
        Worker = "worker",
        /// llm-d's.
        Pod = "pod",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answerer {
    pub kind: AnswererKind,
    pub name: String,
}

impl Answerer {
    /// Whether the name outlives a rollout. Workers and pods are alike, and are replaced all the time.
    pub fn is_lasting(&self) -> bool {
        matches!(self.kind, AnswererKind::Deployment | AnswererKind::Provider)
    }
}

impl std::str::FromStr for Answerer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) =
            text.split_once(' ').filter(|_| !text.contains(", ")).ok_or("it does not name one server")?;
        Ok(Self { kind: kind.parse()?, name: name.into() })
    }
}

impl fmt::Display for Answerer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl Serialize for Answerer {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

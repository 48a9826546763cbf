//! Which of a schema's keywords a server enforces.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::spelled_enum;

/// One keyword at one place of a schema.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Keyword {
    /// The field that it restricts, such as `$.items[*].name`.
    pub path: String,
    #[serde(rename = "keyword")]
    pub name: String,
    /// Where it stands in the schema, such as `#/$defs/item/properties/name/maxLength`.
    pub pointer: String,
}

impl fmt::Display for Keyword {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.name, self.path)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", rename_all = "lowercase")]
pub enum KeywordVerdict {
    /// The model wrote each bad value with the constraint off, and with it on was stopped inside that value.
    Held,
    /// The validator finds that this answer breaks it.
    Broken {
        answer: String,
        /// It is the bad value that was asked for. Any other is the model's choice, and may not come again.
        #[serde(skip)]
        is_copy: bool,
    },
    Untested {
        reason: String,
    },
}

impl KeywordVerdict {
    pub fn untested(reason: impl Into<String>) -> Self {
        Self::Untested { reason: reason.into() }
    }

    pub fn is_broken(&self) -> bool {
        matches!(self, Self::Broken { .. })
    }

    pub fn is_untested(&self) -> bool {
        matches!(self, Self::Untested { .. })
    }

    /// Whether it held, if the same test on another server would compare with it.
    pub fn repeatable(&self) -> Option<bool> {
        match self {
            Self::Held => Some(true),
            Self::Broken { is_copy: true, .. } => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TestedKeyword {
    #[serde(flatten)]
    pub keyword: Keyword,
    #[serde(flatten)]
    pub verdict: KeywordVerdict,
}

spelled_enum! {
    pub enum SchemaVerdict {
        /// The server applies it, and every keyword held.
        Enforced = "enforced",
        /// A keyword is broken.
        Partial = "partial",
        Ignored = "ignored",
        Refused = "refused",
        /// Nothing is known to be broken, and something was not tested.
        Untested = "untested",
    }
}

impl SchemaVerdict {
    /// Of a schema that the server takes. `is_applied` says whether it kept a model from answering in prose.
    pub fn of(is_applied: Option<bool>, keywords: &[TestedKeyword]) -> Self {
        let any = |test: fn(&KeywordVerdict) -> bool| keywords.iter().any(|one| test(&one.verdict));
        match is_applied {
            Some(false) => Self::Ignored,
            _ if any(KeywordVerdict::is_broken) => Self::Partial,
            Some(true) if !any(KeywordVerdict::is_untested) => Self::Enforced,
            _ => Self::Untested,
        }
    }

    pub fn is_fault(self) -> bool {
        matches!(self, Self::Partial | Self::Ignored | Self::Refused)
    }
}

/// Whether each keyword held, by a name that is the same on every server. Those without a verdict are left out.
pub type HeldKeywords = BTreeMap<String, bool>;

/// How many of an example's fields an answer has.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Reach {
    pub reached: usize,
    pub fields: usize,
}

impl Reach {
    pub fn is_whole(self) -> bool {
        self.reached == self.fields
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reached {} of {} fields", self.reached, self.fields)
    }
}

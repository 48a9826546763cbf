//! What a server says of itself, and how that changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Load, Totals};

/// Sizes that a server works out from its free memory differ by up to this share between equal starts.
const SIZE_TOLERANCE: f64 = 0.02;
/// A chat template may hold today's date, which takes up to so many tokens more on some days.
const DATE_TOKENS: f64 = 2.0;

/// One look at a server's own pages, between or beside its rounds.
#[derive(Clone, Debug, Default)]
pub struct ServerReading {
    pub time: DateTime<Utc>,
    pub load: Load,
    /// `None` if its queue is unknown.
    pub is_overloaded: Option<bool>,
    pub run: Option<Run>,
    /// `None` if they were not read this time.
    pub settings: Option<Settings>,
    /// Since the reading before.
    pub users: Totals,
}

/// What tells one start of a server from another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// A digest of some figure that each start has its own of.
    pub id: Option<u64>,
    pub started: Option<DateTime<Utc>>,
    /// Those that it has begun to answer.
    pub requests: u64,
}

/// The settings that a server publishes, by their own names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(pub Arc<BTreeMap<String, String>>);

impl Settings {
    /// Stands for one that is off, or that a version does not have.
    pub const UNSET: &str = "unset";
    pub const FINGERPRINT: &str = "the fingerprint";
    pub const MODEL: &str = "the model that answers";

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or(Self::UNSET, String::as_str)
    }

    /// The names of those that are not alike in the two.
    pub fn differing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let names = BTreeSet::from_iter(self.0.keys().chain(other.0.keys()).map(String::as_str));
        names.into_iter().filter(|name| !Self::are_alike(name, self.get(name), other.get(name)))
    }

    pub fn are_alike(name: &str, one: &str, other: &str) -> bool {
        let is_near = |(one, other): (f64, f64)| match name.starts_with(ServerChange::PROMPT) {
            true => (one - other).abs() <= DATE_TOKENS,
            false => (one - other).abs() <= SIZE_TOLERANCE * one.abs().min(other.abs()),
        };
        one == other || one.parse().ok().zip(other.parse().ok()).is_some_and(is_near)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerChange {
    /// When it was first seen.
    pub time: DateTime<Utc>,
    /// A setting's name, or such as `restart`.
    pub what: String,
    /// Both are empty for a restart.
    pub from: String,
    pub to: String,
}

impl ServerChange {
    pub const RESTART: &str = "restart";
    /// A workload's name follows it.
    pub const PROMPT: &str = "the prompt tokens of ";
    /// A sentence names no more.
    pub const MAX_NAMED: usize = 6;

    /// In a sentence without its full stop. `None` if there are none.
    pub fn list(all: &[Self]) -> Option<String> {
        let named = all.iter().take(Self::MAX_NAMED).map(Self::to_string);
        let more = all.len().checked_sub(Self::MAX_NAMED).filter(|&more| more > 0);
        named.chain(more.map(|more| format!("and {more} more"))).reduce(|all, one| format!("{all}; {one}"))
    }
}

impl fmt::Display for ServerChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.what {
            Self::RESTART => f.write_str("the server restarted"),
            what => write!(f, "{what} went from {} to {}", self.from, self.to),
        }
    }
}

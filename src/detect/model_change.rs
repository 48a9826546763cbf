//! What is kept of the model before the present one.

use serde::{Deserialize, Serialize};

use super::conditions::Latch;
use crate::model::SignalGroup;

/// Each with its name in a sentence.
pub const REPORTED: [(SignalGroup, &str); 3] = [
    (SignalGroup::Overhead, "overhead"),
    (SignalGroup::Decode, "free text"),
    (SignalGroup::Rtf, "the real-time factor"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelChange {
    pub from: String,
    /// What was normal, in each signal's own unit.
    pub before: Vec<(SignalGroup, f64)>,
    pub rounds: usize,
    pub is_reported: bool,
    pub is_worse: Latch,
}

impl ModelChange {
    /// For another replica, which must show it for itself.
    pub fn inherited(&self) -> Box<Self> {
        Self { rounds: 0, is_worse: Latch::default(), ..self.clone() }.into()
    }
}

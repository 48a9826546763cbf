//! Page's cumulative sum of log-likelihood ratios, in units of its threshold.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::tuning::TUNING;
use crate::model::Sensitivity;
use crate::stats::clip;

/// How much evidence a change needs.
#[derive(Clone, Copy)]
pub struct Threshold {
    /// No fewer reach it.
    pub rounds: f64,
}

impl Threshold {
    pub fn new(sensitivity: Sensitivity, min_rounds: f64) -> Self {
        let rounds = match sensitivity {
            Sensitivity::Low => min_rounds * 2.0,
            Sensitivity::Normal => min_rounds,
            Sensitivity::High => min_rounds - 1.0,
        };
        Self { rounds }
    }

    /// A log-likelihood ratio as a share of the threshold, clipped so that heavy tails are harmless (Huber's test).
    pub fn share(self, evidence: f64) -> f64 {
        // A little more than an equal share, so that rounding cannot cost a round.
        clip(evidence / TUNING.max_evidence, 1.0) / self.rounds * 1.01
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cusum {
    /// From 0, no evidence, to 1, proven.
    pub sum: f64,
    /// The rounds since the sum left zero, and the time of the first.
    pub rounds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<DateTime<Utc>>,
}

impl Cusum {
    pub fn add(&mut self, share: f64, time: DateTime<Utc>) {
        let sum = self.sum + share;
        *self = if sum > 0.0 {
            Self { sum: sum.min(1.0), rounds: self.rounds.saturating_add(1), since: self.since.or(Some(time)) }
        } else {
            Self::default()
        };
    }

    pub fn is_proven(&self) -> bool {
        self.sum >= 1.0
    }

    /// Whether it has reached this sum, and has not stayed open for too long.
    pub fn is_open_at(&self, sum: f64) -> bool {
        self.sum >= sum && self.rounds <= TUNING.max_suspicious_rounds
    }
}

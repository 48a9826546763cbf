//! A cumulative sum of evidence that a level lies beyond a boundary.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::tuning::{EVIDENCE_PER_ROUND, NORMAL_DRIFTS};
use crate::model::Sensitivity;
use crate::stats::clip;

/// How much proof a change needs.
#[derive(Clone, Copy)]
pub struct Proof {
    /// The log-likelihood ratio that settles it.
    pub evidence: f64,
    /// How many standard deviations of drift are normal.
    pub drifts: f64,
    /// No round gives more than this share of the evidence, which is what makes heavy tails harmless.
    pub most_per_round: f64,
}

impl Proof {
    pub fn new(sensitivity: Sensitivity, least_rounds: f64) -> Self {
        let drifts = NORMAL_DRIFTS[sensitivity as usize];
        let rounds = match sensitivity {
            Sensitivity::Low => least_rounds * 2.0,
            Sensitivity::Normal => least_rounds,
            Sensitivity::High => least_rounds - 1.0,
        };
        // A little more than an equal share, so that rounding cannot cost a round.
        Self { evidence: EVIDENCE_PER_ROUND * rounds, drifts, most_per_round: 1.0 / (rounds - 0.1) }
    }

    /// One round's share of the proof: the Gaussian log-likelihood ratio of two levels that lie `reach`
    /// on either side of a boundary, for a round `excess` beyond it, and clipped (Huber's robust test).
    pub fn weigh(&self, excess: f64, reach: f64, noise: f64) -> f64 {
        let ratio = 2.0 * reach.min(2.0 * noise) * excess / (noise * noise);
        clip(ratio / self.evidence, self.most_per_round)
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
    pub fn add(&mut self, weight: f64, time: DateTime<Utc>) {
        let sum = self.sum + weight;
        *self = if sum > 0.0 {
            Self { sum: sum.min(1.0), rounds: self.rounds.saturating_add(1), since: self.since.or(Some(time)) }
        } else {
            Self::default()
        };
    }

    pub fn is_proven(&self) -> bool {
        self.sum >= 1.0
    }
}

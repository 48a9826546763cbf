//! Requests that keep failing. That is wrong on the first day too, so it needs no baseline.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::pool::Pool;
use crate::model::{Failure, Outcome, Round};

/// It takes so many failing rounds in a row, or so many failed requests in those of the replica's workloads together.
const ROUNDS: u32 = 3;
const POOLED_REQUESTS: u32 = 6;
/// A server that shuts down fails its last requests, and that is over sooner.
const LASTING: TimeDelta = TimeDelta::seconds(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failing {
    pub since: DateTime<Utc>,
    rounds: u32,
    requests: u32,
    /// That of the last failing round.
    pub failure: Failure,
    pub is_proven: bool,
    /// The last round was sound. One more ends it.
    pub is_ending: bool,
    pub is_accepted: bool,
}

impl Failing {
    /// What follows from `known` and the next round. `last_round` is the time of the round before.
    pub fn after(
        known: Option<Self>,
        round: &Round,
        last_round: Option<DateTime<Utc>>,
        pool: &Pool<'_>,
    ) -> Option<Self> {
        let arms = || round.arms().filter_map(|(_, arm)| Some((arm.errors? as u32, arm.requests)));
        let errors: u32 = arms().filter(|&(errors, all)| errors > all / 2).map(|(errors, _)| errors).sum();
        let Some(failure) = round.failure.as_ref().filter(|_| errors > 0) else {
            // A server that is away says nothing of this.
            let is_sound = round.arms().all(|(_, arm)| arm.ok > 0);
            let ending =
                |known: Self| (known.is_proven && !known.is_ending).then_some(Self { is_ending: true, ..known });
            return if is_sound { known.and_then(ending) } else { known };
        };
        let counts = match failure.outcome {
            // These end a round, so one of them fails an arm. And a server that answers no workload is down.
            Outcome::RateLimited => round.is_unanswered(),
            Outcome::Timeout => !round.discarded && pool.0.iter().any(|other| other.answered > last_round),
            _ => true,
        };
        if !counts {
            return known;
        }
        let (since, rounds, requests, was_proven, is_accepted) = known.map_or((round.time, 0, 0, false, false), |of| {
            (of.since, of.rounds, of.requests, of.is_proven, of.is_accepted && of.failure.outcome == failure.outcome)
        });
        let (rounds, requests) = (rounds.saturating_add(1), requests.saturating_add(errors));
        let others = || pool.failing().filter(|other| !other.is_accepted && other.failure.outcome == failure.outcome);
        let pooled = others().fold(requests, |all, other| all.saturating_add(other.requests));
        let first = others().map(|other| other.since).fold(since, DateTime::min);
        let is_shown =
            (rounds >= ROUNDS || (pooled > requests && pooled >= POOLED_REQUESTS)) && round.time - first >= LASTING;
        let (failure, is_proven) = (failure.clone(), was_proven || is_shown);
        Some(Self { since, rounds, requests, failure, is_proven, is_ending: false, is_accepted })
    }

    /// Whether the next round could raise or end its finding.
    pub fn is_undecided(&self) -> bool {
        !self.is_proven || self.is_ending
    }
}

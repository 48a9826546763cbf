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
    /// The latest of its kind.
    pub failure: Failure,
    /// The rounds since then, which failed in another way.
    rounds_unlike: u32,
    pub is_proven: bool,
    /// The last round was sound. One more ends it.
    pub is_ending: bool,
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
            Outcome::Timeout => {
                !round.discarded && pool.0.iter().any(|other| other.answered.is_some() && other.answered >= last_round)
            }
            _ => true,
        };
        if !counts {
            return known;
        }
        let fresh = || Self {
            since: round.time,
            rounds: 0,
            requests: 0,
            failure: failure.clone(),
            rounds_unlike: 0,
            is_proven: false,
            is_ending: false,
        };
        let mut now = Self { is_ending: false, ..known.unwrap_or_else(fresh) };
        (now.rounds, now.requests) = (now.rounds.saturating_add(1), now.requests.saturating_add(errors));
        // A restart may cut one request of a workload that has always been refused.
        now.rounds_unlike += 1;
        if !now.is_proven || now.failure.outcome == failure.outcome || now.rounds_unlike >= ROUNDS {
            (now.failure, now.rounds_unlike) = (failure.clone(), 0);
        }
        let others = || pool.failing().filter(|other| other.failure.outcome == failure.outcome);
        let pooled = others().fold(now.requests, |all, other| all.saturating_add(other.requests));
        let first = others().map(|other| other.since).fold(now.since, DateTime::min);
        let is_often = now.rounds >= ROUNDS || (pooled > now.requests && pooled >= POOLED_REQUESTS);
        now.is_proven |= is_often && round.time - first >= LASTING;
        Some(now)
    }

    /// Whether the next round could raise or end its finding.
    pub fn is_undecided(&self) -> bool {
        !self.is_proven || self.is_ending || self.rounds_unlike > 0
    }
}

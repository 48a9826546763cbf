//! The highest rate at which enough requests are still good.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Figures;
use crate::bench::{Load, Requests, Session};
use crate::model::{Shard, Slo};

/// The search ends when the lowest failing rate is this near the highest passing one.
const PRECISION: f64 = 1.05;
const HIGHEST_RATE: f64 = 10_000.0;
/// It gives up at this share of the first rate.
const LOWEST_SHARE: f64 = 1.0 / 8.0;
const FEWEST_REQUESTS: u64 = 10;

pub struct Goal {
    pub slo: Slo,
    pub good_share: f64,
    /// How long each rate is tried, unless the load has its own number of requests.
    pub trial: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Search {
    pub workload: String,
    pub structured_share: f64,
    /// The share of requests that had to be good.
    pub good_share: f64,
    /// `None` if no rate that was tried passed.
    pub highest_rate: Option<f64>,
    /// The server was not shown to fail just above it, so it may bear more.
    pub at_least: bool,
    pub trials: Vec<Trial>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trial {
    pub request_rate: f64,
    pub passed: bool,
    #[serde(flatten)]
    pub figures: Figures,
}

impl Search {
    /// Starts at the load's own rate. `tried` hears of each trial as it ends.
    pub fn run(
        session: &mut Session,
        requests: &Requests<'_>,
        load: &Load,
        goal: &Goal,
        tried: &dyn Fn(&Self, &Trial),
    ) -> Self {
        let mut search = Self {
            workload: requests.dataset.name.clone(),
            structured_share: load.structured_share,
            good_share: goal.good_share,
            highest_rate: None,
            at_least: true,
            trials: Vec::new(),
            warnings: Vec::new(),
        };
        let mut bracket = Bracket { first: load.rate.unwrap_or(1.0), passed: None, failed: None };
        let mut server_failed = false;
        while let Some(rate) = bracket.next() {
            let count = load.requests.unwrap_or(((rate * goal.trial.as_secs_f64()) as u64).max(FEWEST_REQUESTS));
            let load = Load { rate: Some(rate), requests: Some(count), duration: None, ..*load };
            let measured = session.run(requests, &load, Shard::WHOLE, &goal.slo, &mut |_| ());
            if measured.interrupted {
                server_failed = false;
                break;
            }
            let (figures, kept_up) = (Figures::of(&measured), measured.fell_behind().is_none());
            let trial =
                Trial { request_rate: rate, passed: kept_up && figures.good_share >= Some(goal.good_share), figures };
            if trial.passed {
                bracket.passed = Some(rate);
            } else {
                (bracket.failed, server_failed) = (Some(rate), kept_up);
                search.warnings =
                    measured.warnings().iter().map(|warning| format!("at {rate:.2} req/s, {warning}")).collect();
            }
            tried(&search, &trial);
            search.trials.push(trial);
        }
        search.trials.sort_by(|a, b| a.request_rate.total_cmp(&b.request_rate));
        Self { highest_rate: bracket.passed, at_least: !server_failed, ..search }
    }
}

/// Doubles or halves until a passing and a failing rate are known, and then narrows the gap.
struct Bracket {
    first: f64,
    passed: Option<f64>,
    failed: Option<f64>,
}

impl Bracket {
    fn next(&self) -> Option<f64> {
        match (self.passed, self.failed) {
            (None, None) => Some(self.first),
            (Some(passed), None) => (passed < HIGHEST_RATE).then(|| (passed * 2.0).min(HIGHEST_RATE)),
            (None, Some(failed)) => (failed > self.first * LOWEST_SHARE).then_some(failed / 2.0),
            (Some(passed), Some(failed)) => (failed / passed > PRECISION).then(|| (passed * failed).sqrt()),
        }
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.structured_share {
            0.0 => write!(f, "{}, free", self.workload),
            share => write!(f, "{}, {:.0}% structured", self.workload, share * 100.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bracket_closes_on_the_limit_from_either_side_and_always_ends() {
        for (limit, lowest) in
            [(37.0, Some(37.0 / PRECISION)), (0.9, Some(0.9 / PRECISION)), (0.0, None), (1e9, Some(HIGHEST_RATE))]
        {
            let mut bracket = Bracket { first: 4.0, passed: None, failed: None };
            for _ in 0..20 {
                let Some(rate) = bracket.next() else { break };
                *(if rate <= limit { &mut bracket.passed } else { &mut bracket.failed }) = Some(rate);
            }
            assert!(bracket.next().is_none() && lowest <= bracket.passed && bracket.passed <= Some(limit), "{limit}");
        }
    }
}

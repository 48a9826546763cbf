//! What is measured on which targets, and how often.

use std::sync::Arc;
use std::time::Duration;

use super::{Bursts, Conformance, Outcome, ProbeName, Sample, Seconds, TargetName, Workload};

#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub name: ProbeName,
    pub targets: Vec<TargetName>,
    /// `None` takes the default workloads, as far as each server offers them.
    pub workloads: Option<Vec<Arc<Workload>>>,
    pub schedule: Schedule,
    pub method: Method,
}

/// The least time between two rounds of a series on the default schedule, so that a fast server is not sent more
/// tokens than it needs.
pub const RESTING_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    /// Sparse at rest, and quick on suspicion.
    Adaptive,
    Every(Duration),
    /// In UTC. It fires when any of its six-field `lines` does.
    Cron {
        written: String,
        lines: Vec<String>,
    },
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Adaptive => f.write_str("auto"),
            Self::Every(interval) => write!(f, "every {}", humantime::format_duration(*interval)),
            Self::Cron { written, .. } => write!(f, "at cron \"{written}\" (UTC)"),
        }
    }
}

/// How one round is run and judged.
#[derive(Clone, Debug, PartialEq)]
pub struct Method {
    /// Requests sent together, all of one arm.
    pub concurrency: u32,
    pub bursts: Bursts,
    /// Turns of each arm in a round; a turn is `concurrency` requests.
    pub requests: u32,
    /// Replaces the workload's own limit.
    pub max_tokens: Option<u32>,
    pub deadlines: Deadlines,
    pub verify_enforcement: bool,
    pub compile_time: bool,
    /// Also times a plain request while several new constraints compile. Only the gate does that.
    pub cold_burst: bool,
    pub interference: bool,
    pub slo: Slo,
}

impl Method {
    /// How many requests run beside the free one when interference is measured.
    pub fn neighbours(&self) -> u32 {
        self.concurrency.saturating_sub(1).max(3)
    }

    pub fn most_in_flight(&self) -> u32 {
        if self.interference { self.neighbours() + 1 } else { self.concurrency }
    }
}

impl Default for Method {
    fn default() -> Self {
        Self {
            concurrency: 1,
            bursts: Bursts::WhereSafe,
            requests: 2,
            max_tokens: None,
            deadlines: Deadlines::default(),
            verify_enforcement: true,
            compile_time: false,
            cold_burst: false,
            interference: false,
            slo: Slo::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deadlines {
    /// For the whole request.
    pub total: Duration,
    /// For the gap after any output. The wait for the first output has only the total.
    pub stall: Duration,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { total: Duration::from_secs(60), stall: Duration::from_secs(20) }
    }
}

/// The most that a good request may take.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slo {
    pub ttft: Option<Seconds>,
    pub tpot: Option<Seconds>,
    pub e2e: Option<Seconds>,
    pub first_audible: Option<Seconds>,
    pub underrun: Option<Seconds>,
    pub rtf: Option<f64>,
    /// The most overhead that a workload may have. It judges rounds, not requests.
    pub overhead: Option<f64>,
}

impl Slo {
    /// Whether the request succeeded, kept its constraint and missed no limit. A figure that the
    /// request does not have, such as the TPOT of one token, misses nothing.
    pub fn is_met_by(&self, sample: &Sample) -> bool {
        fn within<T: PartialOrd>(measured: Option<T>, limit: Option<T>) -> bool {
            measured.zip(limit).is_none_or(|(measured, limit)| measured <= limit)
        }
        sample.outcome == Outcome::Ok
            && sample.conformance != Conformance::Violated
            && within(sample.ttft, self.ttft)
            && within(sample.tpot, self.tpot)
            && within(sample.duration, self.e2e)
            && within(sample.first_audible, self.first_audible)
            && within(sample.underrun, self.underrun)
            && within(sample.rtf, self.rtf)
    }
}

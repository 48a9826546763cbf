//! What a series shows besides its alarms: things that are so, or not, with no baseline to learn.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::keyword_history::KeywordHistory;
use crate::model::Round;

/// Most engines build masks on one thread, which is full at one core.
const CPU_FULL_CORES: f64 = 0.9;
const GPU_WAITING: f64 = 0.5;
const GPU_BUSY: f64 = 0.7;
/// Throughput this far under that of free text is worth a finding.
const SHORTFALL: f64 = 0.2;

/// A latch counts rounds with its condition minus rounds without: the count that turns it on, and the cap.
const LATCHING_LEAD: u8 = 3;
const MAX_LEAD: u8 = 6;

/// Turns on once a condition was true in a few more rounds than not, and off only when that lead has fallen well back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Latch {
    lead: u8,
    on: bool,
    since: Option<DateTime<Utc>>,
}

impl Latch {
    pub fn set(&mut self, holds: bool, time: DateTime<Utc>) {
        let lead = if holds { self.lead.saturating_add(1).min(MAX_LEAD) } else { self.lead.saturating_sub(1) };
        *self = match lead {
            0 => Self::default(),
            _ => Self { lead, on: self.on || lead >= LATCHING_LEAD, since: self.since.or(Some(time)) },
        };
    }

    /// For a condition that is proven already.
    pub fn turn_on(&mut self, time: DateTime<Utc>) {
        *self = Self { lead: self.lead.max(LATCHING_LEAD), on: true, since: self.since.or(Some(time)) };
    }

    pub fn since(&self) -> Option<DateTime<Utc>> {
        self.since.filter(|_| self.on)
    }

    /// Whether its last rounds speak against its state.
    pub fn is_turning(&self) -> bool {
        self.lead > 0 && (!self.on || self.lead < LATCHING_LEAD)
    }

    fn is_idle(&self) -> bool {
        self.lead == 0
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub starved: Latch,
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub busy: Latch,
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub queueing: Latch,
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub cpu_bound: Latch,
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub gpu_wasted: Latch,
    #[serde(skip_serializing_if = "Latch::is_idle")]
    pub behind_peers: Latch,
    pub was_enforced: bool,
    pub unenforced_since: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "KeywordHistory::is_empty")]
    pub keywords: KeywordHistory,
    /// The evidence, as of the last round that showed each condition.
    pub lag_seconds: Option<f64>,
    pub cpu_cores: Option<f64>,
    pub gpu_ratio: Option<f64>,
    pub shortfall: Option<f64>,
    pub peer_shift: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_errors: Option<Box<str>>,
    /// Of the last round that began with no alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<Box<str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_speech: bool,
    /// How much slower than its peers the operator has accepted it to be.
    pub accepted_peer_shift: f64,
}

impl Conditions {
    /// What also holds for another server of the same target.
    pub fn of_another_server(&self) -> Self {
        Self { was_enforced: self.was_enforced, keywords: self.keywords.of_another_server(), ..Self::default() }
    }

    /// Notes what holds even in a round whose timings are spoiled.
    pub fn observe(&mut self, round: &Round) {
        self.starved.set(round.discarded, round.time);
        if round.discarded {
            self.lag_seconds = round.prober_lag.map(|lag| lag.0);
        }
        self.is_speech = round.series.kind == crate::model::Kind::Tts;
        // A reply that is noise or silence is not transcribed, and earlier words are no evidence of that.
        self.word_errors.clone_from(&round.word_errors);
        self.keywords.observe(&round.keywords, round.time);
        match round.enforced {
            Some(true) => (self.was_enforced, self.unenforced_since) = (true, None),
            Some(false) => self.unenforced_since = self.unenforced_since.or(Some(round.time)),
            None => {}
        }
    }

    /// `shortfall` is the share by which the workload's speed is under that of free text.
    pub fn observe_hardware(&mut self, round: &Round, shortfall: Option<f64>, regressed: bool) {
        let (cpu, gpu) = (round.load.scheduler_cpu_cores, round.load.gpu_ratio);
        let short = shortfall.is_some_and(|share| share > SHORTFALL);
        // Some servers spin a core while idle, so a full CPU alone is no finding.
        let cpu_bound = (short || regressed)
            && cpu.is_some_and(|cores| cores >= CPU_FULL_CORES)
            && gpu.is_some_and(|ratio| ratio < GPU_WAITING);
        let gpu_wasted = short && gpu.is_some_and(|ratio| ratio > GPU_BUSY);
        self.cpu_bound.set(cpu_bound, round.time);
        self.gpu_wasted.set(gpu_wasted, round.time);
        if cpu_bound || gpu_wasted {
            (self.cpu_cores, self.gpu_ratio, self.shortfall) = (cpu, gpu, shortfall);
        }
    }
}

//! All that a comparison needs of one series' rounds on one revision.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::bursts::Bursts;
use super::fit::Fit;
use super::moments::{Moments, Scatter};
use super::readings::Readings;
use super::tuning::*;
use crate::model::{Arm, COMMAND_BURST, DAEMON_BURST, Kind, NoOverhead, RevisionFit, Round, SignalGroup};
use crate::signal::{Gating, LoadKind, Reading, Signal};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The replica's label `revision`, or else its model and version.
    pub revision: String,
    /// As [`Round::is_of_sidecar`].
    pub is_of_sidecar: bool,
    /// As [`Round::requests_digest`].
    pub requests_digest: u64,
    pub kind: Kind,
    pub first: DateTime<Utc>,
    pub last: DateTime<Utc>,
    /// When the operator last accepted the revision (true), or undid that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<(DateTime<Utc>, bool)>,
    /// Its replica left. If that comes back with the same revision, another run begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ended: bool,
    pub(super) rounds: u64,
    pub(super) is_load_known: bool,
    /// The control's step time, or the real-time factor.
    pub(super) speed: Moments,
    /// The constrained arm's step time over the control's.
    pub(super) overhead: Moments,
    #[serde(default)]
    pub(super) bursts: Bursts,
    /// Of the signals that the gate judges if they are suspected.
    #[serde(default)]
    pub(super) readings: BTreeMap<Signal, Readings>,
    /// The sound answers that missed the probe's SLO.
    #[serde(default)]
    pub(super) missed_slo: u64,
    /// The answers that the server cut short, and all that could show it.
    #[serde(default)]
    pub(super) cut: (u64, u64),
    /// The requests that failed or gave a bad answer, and all.
    pub(super) broken: (u64, u64),
    /// Of those, the requests of rounds in which none was answered.
    pub(super) unanswered: u64,
    pub(super) enforced: Option<bool>,
    /// In a row.
    pub(super) unenforced_rounds: u32,
    /// Of the last round that said whether the constraint is enforced.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) unenforced_keywords: BTreeSet<String>,
    /// Of the last round.
    pub(super) no_overhead: Option<NoOverhead>,
}

impl Summary {
    /// With no round in it yet.
    pub fn like(round: &Round) -> Self {
        let (speed, overhead, broken) = Default::default();
        Self {
            revision: Self::revision_of(round),
            is_of_sidecar: round.is_of_sidecar,
            requests_digest: round.requests_digest.unwrap_or_default(),
            kind: round.series.kind,
            first: round.time,
            last: round.time,
            accepted: None,
            has_ended: false,
            readings: BTreeMap::new(),
            missed_slo: 0,
            cut: (0, 0),
            rounds: 0,
            is_load_known: false,
            speed,
            overhead,
            bursts: Bursts::default(),
            broken,
            unanswered: 0,
            enforced: None,
            unenforced_rounds: 0,
            unenforced_keywords: BTreeSet::new(),
            no_overhead: None,
        }
    }

    /// Of the rounds of `gate`, whose bursts are larger than the daemon's.
    pub fn of(rounds: impl IntoIterator<Item = Round>) -> Option<Self> {
        let mut summary = None;
        for round in rounds {
            summary.get_or_insert_with(|| Self::like(&round)).add_scaled(&round, COMMAND_BURST);
        }
        summary
    }

    fn revision_of(round: &Round) -> String {
        revision_name(round.revision.as_ref(), [&round.model, &round.server_version])
    }

    pub fn fits(&self, round: &Round) -> bool {
        !self.has_ended
            && round.requests_digest == Some(self.requests_digest)
            && self.revision == Self::revision_of(round)
    }

    pub fn add(&mut self, round: &Round) {
        self.add_scaled(round, DAEMON_BURST);
    }

    fn add_scaled(&mut self, round: &Round, burst_size: u32) {
        if round.discarded {
            return;
        }
        self.bursts.add(round, burst_size);
        (self.rounds, self.last, self.no_overhead) = (self.rounds + 1, round.time, round.no_overhead);
        let bad_answers =
            round.answers.checked.zip(round.answers.bad_ratio).map_or(0, |(all, bad)| (all * bad).round() as u32);
        for (name, arm) in round.arms() {
            let is_checked = name == Arm::Constrained || round.constrained.is_none();
            let bad = if is_checked { arm.violated.max(bad_answers) } else { arm.violated };
            let broken = arm.requests.saturating_sub(arm.ok).saturating_add(bad).min(arm.requests);
            self.missed_slo += u64::from((arm.requests - broken).saturating_sub(arm.good));
            self.broken = (self.broken.0 + u64::from(broken), self.broken.1 + u64::from(arm.requests));
        }
        if let Some((all, share)) = round.answers.checked.zip(round.answers.cut_ratio) {
            self.cut = (self.cut.0 + (all * share).round() as u64, self.cut.1 + all as u64);
        }
        if round.is_unanswered() {
            self.unanswered += round.arms().map(|(_, arm)| u64::from(arm.requests)).sum::<u64>();
        }
        self.enforced = round.enforced.or(self.enforced);
        self.unenforced_rounds = if round.enforced == Some(false) { self.unenforced_rounds + 1 } else { 0 };
        if round.enforced.is_some() {
            self.unenforced_keywords = round.unenforced_keywords.iter().cloned().collect();
        }
        self.add_speed(round);
        self.add_readings(round);
        let steps = round.control.step.zip(round.constrained.as_ref().and_then(|arm| arm.step));
        if let Some((control, constrained)) = steps.filter(|_| round.overhead.is_some()) {
            self.overhead.add(
                [control.0, 0.0],
                constrained.0 / control.0,
                round.step_ratio_error().unwrap_or_default(),
            );
        }
    }

    fn add_speed(&mut self, round: &Round) -> Option<()> {
        let value = round.control.step.map(|step| step.0).or_else(|| round.speech?.rtf)?;
        let load = match round.load.running_requests {
            Some(running) => {
                if !std::mem::replace(&mut self.is_load_known, true) {
                    self.speed = Moments::default();
                }
                [running, round.load.kv_cache_ratio.unwrap_or_default() / KV_UNIT]
            }
            None if self.is_load_known => return None,
            None => [requests_by_stalls(round), 0.0],
        };
        self.speed.add(load, value, round.control.step_error_ratio.unwrap_or_default());
        Some(())
    }

    fn add_readings(&mut self, round: &Round) {
        let running = round.load.running_requests;
        let load = running.unwrap_or_else(|| requests_by_stalls(round)).ln_1p()
            + round.load.waiting_requests.map_or(0.0, f64::ln_1p);
        for signal in
            Signal::ALL.into_iter().filter(|signal| matches!(signal.traits().gating, Gating::IfSuspected { .. }))
        {
            // Beside other requests, their stalls set the mean speed.
            let counts = signal != Signal::Decode || running == Some(0.0);
            if let Some(Reading::Value(value)) = signal.read(round).filter(|_| counts && load.is_finite()) {
                let load = if signal.traits().load == LoadKind::None { 0.0 } else { load };
                self.readings.entry(signal).or_default().add(value, load);
            }
        }
    }

    /// Takes in the same series' rounds on another replica.
    pub fn merge(&mut self, other: &Self) {
        match (self.is_load_known, other.is_load_known) {
            (false, true) => (self.speed, self.is_load_known) = (other.speed, true),
            (true, false) => {}
            _ => self.speed.merge(&other.speed),
        }
        self.overhead.merge(&other.overhead);
        self.bursts.merge(&other.bursts);
        other.readings.iter().for_each(|(signal, more)| self.readings.entry(*signal).or_default().merge(more));
        self.missed_slo += other.missed_slo;
        self.cut = (self.cut.0 + other.cut.0, self.cut.1 + other.cut.1);
        (self.rounds, self.broken) =
            (self.rounds + other.rounds, (self.broken.0 + other.broken.0, self.broken.1 + other.broken.1));
        self.unanswered += other.unanswered;
        self.enforced = self.enforced.into_iter().chain(other.enforced).min();
        self.unenforced_rounds = self.unenforced_rounds.max(other.unenforced_rounds);
        self.unenforced_keywords.extend(other.unenforced_keywords.iter().cloned());
        self.no_overhead = self.no_overhead.or(other.no_overhead);
    }

    pub(super) fn speed_signal(&self) -> SignalGroup {
        if self.kind == Kind::Tts { SignalGroup::Rtf } else { SignalGroup::Decode }
    }

    /// `all` are the series of the same replica, this one among them. They show the noise and the effect of load.
    pub fn fits_for_rules(&self, all: &[&Self]) -> Vec<RevisionFit> {
        let is_alike =
            |other: &&&Self| (other.speed_signal(), other.is_load_known) == (self.speed_signal(), self.is_load_known);
        let speeds = Scatter::from_iter(all.iter().filter(is_alike).map(|one| &one.speed));
        let (suffix, drift) = if self.is_load_known { ("", 0.0) } else { ("-blind", BLIND_DRIFT) };
        let figures = [
            (self.speed_signal(), &self.speed, speeds, suffix, drift),
            // A wild round must widen its own workload's error.
            (SignalGroup::Overhead, &self.overhead, Scatter::from_iter([&self.overhead]), "", 0.0),
        ];
        let known = figures.into_iter().filter(|(_, own, ..)| own.rounds >= FEWEST_ROUNDS);
        let fit = |(signal, own, scatter, suffix, drift): (_, &Moments, Scatter, &str, f64)| RevisionFit {
            signal,
            setup: format!("{:08x}{suffix}", self.requests_digest as u32),
            rounds: own.rounds,
            terms: Fit::new(signal, own, &scatter).terms(drift),
        };
        let of_bursts = self.bursts.terms().filter(|_| self.bursts.count >= MIN_BURSTS).map(|terms| RevisionFit {
            signal: SignalGroup::BatchOverhead,
            setup: format!("{:08x}", self.requests_digest as u32),
            rounds: self.bursts.count,
            terms,
        });
        known.map(fit).chain(of_bursts).collect()
    }
}

/// The replica's label, or else its model and version. It is empty if none is known.
pub(super) fn revision_name(label: Option<&String>, model_and_version: [&Option<String>; 2]) -> String {
    label
        .cloned()
        .unwrap_or_else(|| Vec::from_iter(model_and_version.into_iter().flatten().map(String::as_str)).join(" "))
}

/// Stands for the running requests where the server does not give them.
fn requests_by_stalls(round: &Round) -> f64 {
    round.control.stall_ratio.map_or(0.0, |share| REQUESTS_PER_STALL_ODDS * share / (1.0 - share))
}

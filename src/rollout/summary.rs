//! All that a comparison needs of one series' rounds on one revision.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::bursts::Bursts;
use crate::judge::{Fit, Mean, Observation, TUNING};
use crate::model::{COMMAND_BURST, DAEMON_BURST, HeldKeywords, Kind, NoOverhead, RevisionFit, Round};
use crate::signal::{BUSY_STALLS, Gating, Lately, Reading, Signal};

/// With fewer rounds, one wild round would not show as noise.
pub const MIN_ROUNDS: f64 = 3.0;

/// A part, and its whole.
pub(super) type Share = (u64, u64);

pub(super) fn sum(one: Share, other: Share) -> Share {
    (one.0.saturating_add(other.0), one.1.saturating_add(other.1))
}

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
    pub(super) fits: BTreeMap<Signal, Fit>,
    /// The last round's readings of the signals that others are measured against.
    #[serde(default)]
    controls: BTreeMap<Signal, f64>,
    #[serde(default)]
    pub(super) bursts: Bursts,
    /// The mean share of the control's time that stalls took.
    #[serde(default)]
    stalls: Mean,
    /// Of the requests that were not broken.
    #[serde(default)]
    pub(super) missed_slo: Share,
    /// Of the answers that were checked: the bad ones, and those that the server cut short.
    #[serde(default)]
    pub(super) bad: Share,
    #[serde(default)]
    pub(super) cut: Share,
    /// The requests that failed or broke their constraint.
    pub(super) broken: Share,
    /// Of those, the requests of rounds in which none was answered.
    pub(super) unanswered: u64,
    pub(super) enforced: Option<bool>,
    /// In a row.
    pub(super) unenforced_rounds: u32,
    /// Of the last round that said whether the constraint is enforced.
    #[serde(default, skip_serializing_if = "HeldKeywords::is_empty")]
    pub(super) keywords: HeldKeywords,
    /// Of the last round.
    pub(super) no_overhead: Option<NoOverhead>,
}

impl Summary {
    /// With no round in it yet.
    pub fn like(round: &Round) -> Self {
        Self {
            revision: Self::revision_of(round),
            is_of_sidecar: round.is_of_sidecar,
            requests_digest: round.requests_digest.unwrap_or_default(),
            kind: round.series.kind,
            first: round.time,
            last: round.time,
            accepted: None,
            has_ended: false,
            fits: BTreeMap::new(),
            controls: BTreeMap::new(),
            stalls: Mean::default(),
            missed_slo: (0, 0),
            bad: (0, 0),
            cut: (0, 0),
            rounds: 0,
            bursts: Bursts::default(),
            broken: (0, 0),
            unanswered: 0,
            enforced: None,
            unenforced_rounds: 0,
            keywords: HeldKeywords::new(),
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
        self.bursts.add(round);
        (self.rounds, self.last, self.no_overhead) = (self.rounds + 1, round.time, round.no_overhead);
        for (_, arm) in round.arms() {
            let broken = arm.requests.saturating_sub(arm.ok).saturating_add(arm.violated).min(arm.requests);
            let sound = arm.requests - broken;
            self.broken = sum(self.broken, (broken.into(), arm.requests.into()));
            self.missed_slo = sum(self.missed_slo, (sound.saturating_sub(arm.good).into(), sound.into()));
        }
        for (total, share) in [(&mut self.bad, round.answers.bad_ratio), (&mut self.cut, round.answers.cut_ratio)] {
            if let Some((all, share)) = round.answers.checked.zip(share) {
                *total = sum(*total, ((all * share).round() as u64, all as u64));
            }
        }
        if let Some(value) = round.control.stall_ratio.filter(|share| (0.0..=1.0).contains(share)) {
            self.stalls.add(Mean { weight: 1.0, value }, TUNING.memory_rounds);
        }
        if round.is_unanswered() {
            self.unanswered += round.arms().map(|(_, arm)| u64::from(arm.requests)).sum::<u64>();
        }
        self.enforced = round.enforced.or(self.enforced);
        self.unenforced_rounds = if round.enforced == Some(false) { self.unenforced_rounds + 1 } else { 0 };
        self.keywords.extend(round.keywords.clone());
        self.add_readings(round, burst_size);
    }

    fn add_readings(&mut self, round: &Round, burst_size: u32) {
        let value = |signal: Signal| match signal {
            Signal::BatchOverhead => Some(round.batch?.slowdown_at(burst_size).ln()).filter(|value| value.is_finite()),
            _ => signal.read(round).and_then(Reading::value),
        };
        for signal in Signal::ALL.into_iter().filter(|signal| !matches!(signal.traits().gating, Gating::ByStep)) {
            // Beside other requests, their stalls set the mean speed.
            let is_blind = || self.fits.get(&Signal::Step).is_some_and(|fit| fit.is_blind(Signal::Step));
            let counts =
                signal != Signal::Decode || round.load.running_requests.map_or_else(is_blind, |all| all == 0.0);
            let Some(own) = value(signal).filter(|_| counts) else { continue };
            let control = signal.traits().control.and_then(|of| self.controls.get(&of).copied().or_else(|| value(of)));
            let fit = self.fits.entry(signal).or_default();
            fit.update(signal, &Observation::of(signal, round, own, Lately { control, stall_ratio: None }), 0.0);
            fit.fade();
        }
        let controls = Signal::ALL.into_iter().filter_map(|signal| signal.traits().control);
        self.controls.extend(controls.filter_map(|control| Some((control, value(control)?))));
    }

    /// Takes in the same series' rounds on another replica.
    pub fn merge(&mut self, other: &Self) {
        other.fits.iter().for_each(|(signal, more)| self.fits.entry(*signal).or_default().merge(more));
        self.bursts.merge(&other.bursts);
        self.stalls.merge(other.stalls);
        (self.broken, self.missed_slo) = (sum(self.broken, other.broken), sum(self.missed_slo, other.missed_slo));
        (self.bad, self.cut) = (sum(self.bad, other.bad), sum(self.cut, other.cut));
        self.rounds += other.rounds;
        self.unanswered += other.unanswered;
        self.enforced = self.enforced.into_iter().chain(other.enforced).min();
        self.unenforced_rounds = self.unenforced_rounds.max(other.unenforced_rounds);
        other.keywords.iter().for_each(|(name, held)| *self.keywords.entry(name.clone()).or_insert(true) &= held);
        self.no_overhead = self.no_overhead.or(other.no_overhead);
    }

    /// Whether stalls show no other users.
    pub(super) fn is_quiet(&self) -> bool {
        self.stalls.weight > 0.0 && self.stalls.value < BUSY_STALLS
    }

    pub(super) fn rounds_of(&self, signal: Signal) -> f64 {
        self.fits.get(&signal).map_or(0.0, Fit::rounds)
    }

    /// `all` are the series of the same replica, this one among them. They show the noise and the effect of load.
    pub fn fits_for_rules(&self, all: &[&Self]) -> Vec<RevisionFit> {
        let is_ready = |(signal, own): &(&Signal, &Fit)| {
            matches!(signal.traits().gating, Gating::Required)
                && own.rounds() >= MIN_ROUNDS.min(signal.traits().min_rounds)
        };
        let for_rules = |(&signal, own): (&Signal, &Fit)| {
            let traits = signal.traits();
            let is_blind = own.is_blind(signal);
            let alike =
                all.iter().filter_map(|one| one.fits.get(&signal)).filter(|fit| fit.is_blind(signal) == is_blind);
            // A wild round must widen the error of its own workload's overhead.
            let alike = if traits.control.is_some() { vec![own] } else { alike.collect() };
            Some(RevisionFit {
                signal: traits.group?,
                setup: format!("{:08x}-{}", self.requests_digest as u32, if is_blind { "stalls" } else { "load" }),
                rounds: own.rounds(),
                terms: own.terms(signal, &alike),
            })
        };
        self.fits.iter().filter(is_ready).filter_map(for_rules).collect()
    }

    pub fn is_sound(&self) -> bool {
        self.fits.values().all(Fit::is_sound)
    }
}

/// The replica's label, or else its model and version. It is empty if none is known.
pub(super) fn revision_name(label: Option<&String>, model_and_version: [&Option<String>; 2]) -> String {
    label
        .cloned()
        .unwrap_or_else(|| Vec::from_iter(model_and_version.into_iter().flatten().map(String::as_str)).join(" "))
}

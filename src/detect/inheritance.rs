//! Where a series' baselines come from when it does not learn them afresh: another replica, or an earlier set-up.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::change::ChangeDetector;
use super::series::SeriesDetector;
use super::tuning::*;
use crate::model::Round;
use crate::signal::Signal;
use crate::stats::clip;

/// How far a replica's speeds lie from the baselines that it inherited.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OwnLevel {
    rounds: f64,
    seconds: f64,
    /// Running means while the series counts as `inherited`; from then on, what its baselines were moved by.
    shifts: Vec<(Signal, f64)>,
}

impl OwnLevel {
    pub fn is_unknown(&self) -> bool {
        self.shifts.is_empty()
    }

    fn of(&self, signal: Signal) -> f64 {
        self.shifts.iter().find(|(kept, _)| *kept == signal).map_or(0.0, |(_, shift)| *shift)
    }
}

impl SeriesDetector {
    /// Whether a round of this set-up compares with those before. An unknown set-up does, and so does one that only
    /// adds a digest after a dash.
    pub fn fits(&self, setup: &str) -> bool {
        let has_grown = setup.split_once('-').is_some_and(|(start, _)| start == self.setup && start.len() == 16);
        setup.is_empty() || self.setup.is_empty() || self.setup == setup || has_grown
    }

    /// Whether it knows nothing yet, and this is the first round that tells which baselines would fit.
    pub fn can_start_with(&self, round: &Round) -> bool {
        let tells = !round.setup.is_empty() || (self.last_round.is_none() && round.failure.is_none());
        self.setup.is_empty() && self.signals.is_empty() && tells
    }

    pub fn take_earlier(&mut self, setup: &str) -> Option<Self> {
        self.earlier.iter().position(|earlier| earlier.fits(setup)).map(|at| self.earlier.remove(at))
    }

    /// Becomes `successor`, and keeps what it was in case its set-up comes back.
    pub fn give_way_to(&mut self, successor: Self) {
        let mut old = std::mem::replace(self, successor);
        (self.address, self.revisions) = (old.address, std::mem::take(&mut old.revisions));
        (self.turned_off, self.earlier) = (old.turned_off, std::mem::take(&mut old.earlier));
        self.earlier.extend(Some(old).filter(|old| !old.setup.is_empty()));
        if self.earlier.len() > EARLIER_SETUPS {
            self.earlier.remove(self.earlier.iter().position(|earlier| earlier.donor_rank().is_none()).unwrap_or(0));
        }
    }

    /// Which baseline is best to inherit: the one accepted last, then the one with most data. `None` while learning.
    pub fn donor_rank(&self) -> Option<(Option<DateTime<Utc>>, u64)> {
        let rounds = self.signals.iter().filter_map(|(_, state)| state.baseline.rounds());
        Some((self.accepted, rounds.reduce(|a, b| a + b)? as u64))
    }

    /// What a new replica starts from: the baselines, without the alarms. This replica's own level is left out too,
    /// or else each rollout could lose a few percent unseen.
    pub fn inherited(&self) -> Self {
        let inherit = |(signal, state): &(Signal, ChangeDetector)| {
            let mut baseline = state.baseline.inherited()?;
            baseline.shift_exactly(if self.inherited { 0.0 } else { -self.own_level.of(*signal) });
            Some((*signal, ChangeDetector::starting_from(baseline)))
        };
        Self {
            setup: self.setup.clone(),
            model: self.model.clone(),
            model_change: self.model_change.as_ref().map(|change| change.inherited()),
            pace_seconds: self.pace_seconds,
            accepted: self.accepted,
            inherited: true,
            traffic: self.traffic.inherited(),
            stalls: self.stalls,
            anchor: self.anchor,
            normal_profile: self.normal_profile.clone(),
            conditions: self.conditions.of_another_server(),
            bursts: self.bursts.of_another_server(),
            bad_answers: self.bad_answers.inherited(),
            signals: self.signals.iter().filter_map(inherit).collect(),
            before_acceptance: self.before_acceptance.as_ref().map(|(time, before)| (*time, before.inherited().into())),
            ..Self::default()
        }
    }

    /// Measures how this machine differs, and then moves the baselines by that, which ends the allowance for it.
    pub fn learn_own_level(&mut self) {
        let speeds = || self.signals.iter().filter(|(signal, _)| signal.differs_by_machine());
        if !self.inherited || speeds().any(|(_, state)| state.proof() >= DATING_PROOF) {
            return;
        }
        let (rounds, known) = (self.own_level.rounds + 1.0, &self.own_level);
        let memory = rounds.min(OWN_LEVEL_MEMORY_ROUNDS);
        let mean = |signal, shift: f64| known.of(signal) + (shift - known.of(signal)) / memory;
        let means = speeds().filter_map(|(signal, state)| Some((*signal, mean(*signal, state.shift()?))));
        let mut level = OwnLevel { rounds, seconds: known.seconds + self.pace_seconds, shifts: means.collect() };
        if level.is_unknown() {
            return;
        }
        if rounds >= OWN_LEVEL_ROUNDS || (rounds >= FEWEST_OWN_LEVEL_ROUNDS && level.seconds >= OWN_LEVEL_SECONDS) {
            for (signal, shift) in &mut level.shifts {
                // The more a signal drifts by itself, the less of its mean offset is attributed to the machine.
                let chance =
                    self.expect(*signal, self.context(*signal)).map(|of| of.drift.powi(2) + of.noise.powi(2) / memory);
                let share = chance.map_or(0.0, |chance| 1.0 / (1.0 + chance / MACHINE_SHIFT.powi(2)));
                *shift = clip(share * *shift, MACHINE_SHIFT);
            }
            let speeds = self.signals.iter_mut().filter(|(signal, _)| signal.differs_by_machine());
            speeds.for_each(|(signal, state)| state.baseline.shift_exactly(level.of(*signal)));
            self.inherited = false;
        }
        self.own_level = level;
    }
}

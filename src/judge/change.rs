//! Judges one signal of one series, round by round.
//!
//! A residual within the allowance, z × √(Var u + the prediction's variance), is normal. The test's boundary lies k·s
//! beyond that, or at the least change that matters. A round's evidence is the Gaussian log-likelihood ratio of the
//! levels on either side of the boundary, clipped. Recovery and improvement are the same test, turned round.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, Siblings};
use super::cusum::{Cusum, Threshold};
use super::fit::{Observation, Prediction};
use super::tuning::TUNING;
use crate::model::Sensitivity;
use crate::signal::{Loads, Reading, Signal};
use crate::stats::combined;

/// What a change detector needs to know of a round, besides its reading.
pub struct Circumstances<'a> {
    pub time: DateTime<Utc>,
    pub loads: Loads,
    /// The standard error that the round gives for itself, or zero.
    pub error: f64,
    /// A lower bound on s, whatever noise the baseline has seen.
    pub min_noise: f64,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub siblings: Siblings,
    /// The evidence that they add to a suspicion which began at this time.
    pub support: &'a dyn Fn(DateTime<Utc>) -> f64,
    /// The earliest onset of their own likely regressions.
    pub siblings_since: Option<DateTime<Utc>>,
    /// The least shift that matters.
    pub min_shift: f64,
    /// A shift that something else explains.
    pub explained_shift: f64,
    /// Its control has regressed, which makes a constraint's fixed cost look smaller for the time being.
    pub control_regressed: bool,
    pub sensitivity: Sensitivity,
}

/// The baseline moved to a better level.
pub struct Improvement {
    pub shift: f64,
    pub since: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Calm { worse: Cusum, better: Cusum, gain: Option<Gain> },
    Alarmed { since: DateTime<Utc>, rounds: u32, size: f64, back: Cusum },
}

/// A proven improvement that has not yet lasted.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Gain {
    rounds: f64,
    seconds: f64,
    shift: f64,
}

impl Default for State {
    fn default() -> Self {
        Self::Calm { worse: Cusum::default(), better: Cusum::default(), gain: None }
    }
}

/// One round against its baseline.
struct Test {
    /// Infinite for a timeout.
    residual: f64,
    expected: Prediction,
    /// s and z.
    scale: f64,
    deviations: f64,
    min_shift: f64,
    threshold: Threshold,
}

impl Test {
    fn allowance(&self) -> f64 {
        self.deviations * combined(self.expected.drift, self.expected.error)
    }

    fn boundary(&self) -> f64 {
        let boundary = combined(self.allowance(), TUNING.reference * self.scale);
        boundary.max(self.min_shift).max(2.0 * self.expected.machine)
    }

    /// For a round `excess` beyond a boundary, with the two levels `reach` on either side of that.
    fn weigh(&self, excess: f64, reach: f64) -> f64 {
        let reach = reach.max(TUNING.reference * self.scale).min(2.0 * self.scale);
        // A round that was measured far worse than most must not undo what better ones have shown.
        let trust = (self.deviations * self.expected.noise / self.scale).min(1.0);
        self.threshold.share(trust * 2.0 * reach * excess / self.scale.powi(2))
    }

    /// The evidence that a round which is `off` its baseline lies beyond the boundary.
    fn of_change(&self, off: f64) -> f64 {
        self.weigh(off - self.boundary(), self.boundary() - self.allowance())
    }

    /// The evidence that a regression of this size has ended. Its boundary is nearer than the one that raised it, so an
    /// alarm does not flap.
    fn of_recovery(&self, size: f64) -> f64 {
        let raised_at = self.boundary();
        let boundary = (size / 2.0).min(raised_at).max(self.min_shift / 2.0);
        if self.can_show(size) { self.weigh(boundary - self.residual, size.max(raised_at) - boundary) } else { 0.0 }
    }

    /// At an unfamiliar load, a regression could hide in the prediction's error.
    fn can_show(&self, size: f64) -> bool {
        2.0 * self.expected.error <= size.max(self.min_shift)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChangeDetector {
    pub baseline: Baseline,
    state: State,
    /// Rounds in a row without a reading.
    missed: u32,
    /// Timeouts in a row.
    timeouts: u32,
}

impl ChangeDetector {
    pub fn starting_from(baseline: Baseline) -> Self {
        Self { baseline, ..Self::default() }
    }

    pub fn miss(&mut self) {
        self.missed = self.missed.saturating_add(1);
    }

    pub fn observe(&mut self, signal: Signal, reading: Reading, at: &Circumstances<'_>) -> Option<Improvement> {
        let value = reading.value().unwrap_or(f64::INFINITY);
        self.missed = 0;
        self.timeouts = if reading == Reading::TimedOut { self.timeouts.saturating_add(1) } else { 0 };
        let test = self.baseline.predict(signal, at.loads, at.siblings).map(|expected| Test {
            residual: value - expected.value,
            expected,
            scale: expected.scale(at.error).max(at.min_noise),
            deviations: TUNING.normal_deviations[at.sensitivity as usize],
            min_shift: at.min_shift,
            threshold: Threshold::new(at.sensitivity, signal.traits().min_rounds),
        });
        if reading != Reading::TimedOut {
            let round = Observation { value, loads: at.loads, error: at.error };
            let residual = test.as_ref().map_or(0.0, |test| test.residual);
            self.baseline.record(signal, &round, residual, at.pace_seconds, at.siblings);
        }
        let test = test?;
        if self.alarm_since().is_some() {
            self.look_for_recovery(&test, at);
            return None;
        }
        self.look_for_regression(signal, &test, at);
        signal.can_improve().then(|| self.look_for_improvement(&test, at))?
    }

    fn look_for_regression(&mut self, signal: Signal, test: &Test, at: &Circumstances<'_>) -> Option<()> {
        let State::Calm { worse, .. } = &mut self.state else { return None };
        worse.add(test.of_change(test.residual - at.explained_shift), at.time);
        // Quick rounds, or those of other workloads, must not raise an alarm before a short burst of traffic can end.
        let usual_seconds = (test.threshold.rounds - 1.5) * at.pace_seconds;
        let min_seconds = if signal.traits().control.is_none() { usual_seconds.min(TUNING.burst_seconds) } else { 0.0 };
        let since = worse.since?;
        let seconds = (at.time - at.siblings_since.map_or(since, |theirs| theirs.min(since))).as_seconds_f64().abs();
        if seconds >= min_seconds && worse.sum >= TUNING.likely && worse.sum + (at.support)(since) >= 1.0 {
            // Timeouts have no residual, and lie beyond the boundary.
            let size = self.baseline.residual(worse.rounds as usize).unwrap_or_default().max(test.boundary());
            self.state = State::Alarmed { since, rounds: worse.rounds, size, back: Cusum::default() };
            self.baseline.bar_recent();
        }
        Some(())
    }

    fn look_for_recovery(&mut self, test: &Test, at: &Circumstances<'_>) {
        self.baseline.bar_recent();
        let State::Alarmed { rounds, size, back, .. } = &mut self.state else { return };
        *rounds = rounds.saturating_add(1);
        back.add(test.of_recovery(*size), at.time);
        if back.sum <= 0.0 && test.can_show(*size) {
            // Under the boundary it could hide in the prediction's error, and no round could end the alarm.
            let residual = self.baseline.residual(*rounds as usize).unwrap_or_default();
            *size += TUNING.smoothing * (residual.max(test.boundary().min(*size)) - *size);
        }
        if back.is_proven() {
            self.state = State::default();
        }
    }

    fn look_for_improvement(&mut self, test: &Test, at: &Circumstances<'_>) -> Option<Improvement> {
        let State::Calm { better, gain, .. } = &mut self.state else { return None };
        better.add(test.of_change(-test.residual), at.time);
        if better.sum <= 0.0 || (gain.is_none() && !better.is_proven()) {
            *gain = None;
            return None;
        }
        self.baseline.bar_recent();
        let gain = gain.get_or_insert_default();
        gain.rounds += 1.0;
        gain.seconds += at.pace_seconds;
        gain.shift += (self.baseline.residual(TUNING.level_rounds)? - gain.shift) / gain.rounds;
        let lasting_seconds = TUNING.lasting_seconds[usize::from(test.expected.is_blind)];
        if at.control_regressed || gain.rounds < TUNING.lasting_rounds || gain.seconds < lasting_seconds {
            return None;
        }
        let improvement = Improvement { shift: gain.shift, since: better.since.unwrap_or(at.time) };
        self.baseline.shift(improvement.shift);
        self.state = State::default();
        Some(improvement)
    }

    /// Accepts the level of an active alarm as normal, or learns again if that level is unknown.
    pub fn accept(&mut self) {
        match self.shift_to_accept() {
            Some(shift) => self.baseline.shift(shift),
            None => self.baseline = Baseline::default(),
        }
        self.state = State::default();
    }

    /// Takes a level that is `shift` away as normal, because another signal of its group has.
    pub fn move_by(&mut self, shift: f64) {
        match self.baseline.fit() {
            Some(_) => self.baseline.shift(shift),
            None => self.baseline = Baseline::default(),
        }
        self.state = State::default();
    }

    pub fn end_alarm(&mut self) {
        self.state = State::default();
    }

    pub fn alarm_since(&self) -> Option<DateTime<Utc>> {
        match self.state {
            State::Alarmed { since, .. } => Some(since),
            State::Calm { .. } => None,
        }
    }

    /// Its evidence of a regression, as a share of what an alarm needs.
    pub fn evidence(&self) -> f64 {
        match &self.state {
            State::Calm { worse, .. } => worse.sum,
            State::Alarmed { .. } => 1.0,
        }
    }

    /// When a regression began that is likely, or proven.
    pub fn likely_since(&self) -> Option<DateTime<Utc>> {
        match self.state {
            State::Calm { worse, .. } => worse.since.filter(|_| worse.sum >= TUNING.likely),
            State::Alarmed { since, .. } => Some(since),
        }
    }

    /// Whether a few more rounds may raise or end an alarm.
    pub fn is_undecided(&self) -> bool {
        let (State::Calm { worse: test, .. } | State::Alarmed { back: test, .. }) = &self.state;
        self.missed == 0 && test.is_open_at(TUNING.suspicious)
    }

    /// Whether one of its last rounds brought it nearer to a baseline.
    pub fn is_learning(&self) -> bool {
        self.baseline.fit().is_none() && self.missed < TUNING.stale_rounds && self.timeouts == 0
    }

    /// Whether it has a baseline, and readings to judge by it.
    pub fn is_judging(&self) -> bool {
        self.baseline.fit().is_some() && self.missed < TUNING.stale_rounds
    }

    /// Whether it alarms, and its latest rounds were measured and still show that.
    pub fn is_alarm_current(&self) -> bool {
        self.missed < TUNING.stale_rounds && matches!(self.state, State::Alarmed { back, .. } if back.sum <= 0.0)
    }

    pub fn is_timing_out(&self) -> bool {
        self.timeouts >= TUNING.stale_rounds
    }

    /// How far the level is from the baseline.
    pub fn shift(&self) -> Option<f64> {
        self.baseline.residual(self.level_rounds()?)
    }

    /// Just after a change, most of the rounds that make a level may lie before it. The last few do not.
    pub fn shift_to_accept(&self) -> Option<f64> {
        Some(self.shift()?.max(self.baseline.residual(TUNING.stale_rounds as usize)?))
    }

    /// The shift over as many rounds as `other` looks at. A young alarm looks only at the rounds since its onset.
    pub fn shift_like(&self, other: &Self) -> Option<f64> {
        self.baseline.residual(other.level_rounds()?.min(self.level_rounds()?))
    }

    /// Whether it expects something else at its last rounds' load than it has measured on average.
    pub fn is_at_unusual_load(&self, signal: Signal) -> bool {
        let expected = self.level().zip(self.shift()).map(|(level, shift)| level - shift);
        self.baseline.fit().zip(expected).is_some_and(|(fit, value)| (value - fit.level()).abs() > fit.noise(signal))
    }

    pub fn level(&self) -> Option<f64> {
        self.baseline.value(self.level_rounds()?)
    }

    /// What it would measure now at these loads, and the standard deviation of that.
    pub fn level_at(&self, signal: Signal, loads: Loads) -> Option<(f64, f64)> {
        let fit = self.baseline.fit()?;
        // Its shift was found at its own load, and is no surer than its baseline is there.
        let [there, own] = [loads, self.baseline.loads()].map(|loads| fit.predict(signal, loads));
        let of_shift = there.noise / (TUNING.level_rounds as f64).sqrt();
        Some((there.value + self.shift()?, combined(combined(there.error.max(own.error), there.drift), of_shift)))
    }

    fn level_rounds(&self) -> Option<usize> {
        let rounds = match self.state {
            State::Alarmed { rounds, .. } => rounds as usize,
            State::Calm { .. } => TUNING.level_rounds,
        };
        (!self.is_timing_out() && self.missed < TUNING.stale_rounds).then_some(rounds)
    }
}

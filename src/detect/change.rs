//! Judges one signal of one series, round by round.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::baseline::{Baseline, RoundInfo};
use super::comparison::Comparison;
use super::cusum::{Cusum, Proof};
use super::pool::Pool;
use super::tuning::*;
use crate::model::DetectorOptions;
use crate::signal::{Reading, Signal};

/// What a change detector needs to know of a round, besides its reading.
pub struct Circumstances<'a> {
    pub time: DateTime<Utc>,
    pub info: RoundInfo,
    pub pool: &'a Pool<'a>,
    /// A lower bound on this round's noise, whatever noise the baseline has seen.
    pub least_noise: f64,
    /// The least shift that matters.
    pub least_shift: f64,
    /// A shift that something else explains.
    pub excuse: f64,
    /// Its control has regressed, which makes a constraint's fixed cost look smaller for the time being.
    pub control_regressed: bool,
    pub options: DetectorOptions,
}

/// The baseline moved to a better level.
pub struct Improvement {
    pub shift: f64,
    pub since: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Calm { worse: [Cusum; 3], better: Cusum, gain: Option<Gain> },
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
        Self::Calm { worse: Default::default(), better: Cusum::default(), gain: None }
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
        let traits = signal.traits();
        let value = match reading {
            Reading::Value(value) => value,
            Reading::TimedOut => f64::INFINITY,
        };
        // A first baseline has no other way to tell such rounds from noise.
        if self.baseline.rounds().is_none() && at.info.error > traits.useless_error {
            self.miss();
            return None;
        }
        let previous = self.baseline.last_round().filter(|_| self.timeouts == 0 && traits.keeps_size);
        self.missed = 0;
        self.timeouts = if reading == Reading::TimedOut { self.timeouts.saturating_add(1) } else { 0 };
        let expected = self.baseline.expect(at.info.context, traits, at.info.pool);
        let comparison = expected.map(|expected| Comparison {
            residual: value - expected.estimate.value,
            // An inconclusive round gave no evidence that could be taken back.
            previous: previous.and_then(|(residual, error)| {
                (!expected.finds_inconclusive(residual, error, traits)).then_some(residual)
            }),
            expected: expected.with_least_noise(at.least_noise),
            proof: Proof::new(at.options.sensitivity, traits.least_rounds),
            least_shift: at.least_shift,
        });
        if reading != Reading::TimedOut {
            let residual = comparison.as_ref().map_or(0.0, |comparison| comparison.residual);
            self.baseline.record(value, residual, &at.info, traits);
        }
        let comparison = comparison?;
        if self.alarm_since().is_some() {
            self.look_for_recovery(&comparison, at);
            return None;
        }
        if expected?.finds_inconclusive(comparison.residual, at.info.error, traits) {
            return None;
        }
        self.look_for_regression(signal, &comparison, at);
        signal.can_improve().then(|| self.look_for_improvement(&comparison, at))?
    }

    fn look_for_regression(&mut self, signal: Signal, comparison: &Comparison, at: &Circumstances<'_>) {
        let State::Calm { worse, .. } = &mut self.state else { return };
        for (test, reach) in worse.iter_mut().zip(REACHES) {
            test.add(comparison.weigh(comparison.residual - at.excuse, reach) - comparison.retraction(), at.time);
        }
        // Quick rounds, or those of other workloads, must not raise an alarm before a short burst of traffic can end.
        let usual_seconds = (comparison.proof.most_per_round.recip() - 1.5) * at.info.pace_seconds;
        let least_seconds = if signal.control().is_none() { usual_seconds.min(BURST_SECONDS) } else { 0.0 };
        let proven = |test: &Cusum| {
            let since = test.since?;
            let has_lasted = (at.time - since).as_seconds_f64().abs() >= least_seconds;
            (has_lasted && test.sum + at.pool.support(signal, since) >= 1.0).then_some(test.sum)
        };
        if let Some(own) =
            worse.iter().filter(|test| test.sum >= 1.0 - MOST_SUPPORT).filter_map(proven).reduce(f64::max)
            && let Some(onset) = worse.iter().copied().rfind(|test| test.sum > DATING_PROOF * own)
        {
            let since = onset.since.unwrap_or(at.time);
            let size = self.baseline.residual(onset.rounds as usize).unwrap_or_default();
            self.state = State::Alarmed { since, rounds: onset.rounds, size, back: Cusum::default() };
            self.baseline.bar_recent();
        }
    }

    fn look_for_recovery(&mut self, comparison: &Comparison, at: &Circumstances<'_>) {
        self.baseline.bar_recent();
        let State::Alarmed { rounds, size, back, .. } = &mut self.state else { return };
        *rounds = rounds.saturating_add(1);
        back.add(comparison.weigh_return(*size), at.time);
        *size += SIZE_SMOOTHING * (self.baseline.residual(*rounds as usize).unwrap_or_default() - *size);
        if back.is_proven() {
            self.state = State::default();
        }
    }

    fn look_for_improvement(&mut self, comparison: &Comparison, at: &Circumstances<'_>) -> Option<Improvement> {
        let State::Calm { better, gain, .. } = &mut self.state else { return None };
        better.add(comparison.weigh(-comparison.residual, USUAL_REACH), at.time);
        if better.sum <= 0.0 || (gain.is_none() && !better.is_proven()) {
            *gain = None;
            return None;
        }
        self.baseline.bar_recent();
        let gain = gain.get_or_insert_default();
        gain.rounds += 1.0;
        gain.seconds += at.info.pace_seconds;
        gain.shift += (self.baseline.residual(LEVEL_ROUNDS)? - gain.shift) / gain.rounds;
        let lasting_seconds = if comparison.expected.is_blind { BLIND_LASTING_SECONDS } else { LASTING_SECONDS };
        if at.control_regressed || gain.rounds < LASTING_ROUNDS || gain.seconds < lasting_seconds {
            return None;
        }
        let improvement = Improvement { shift: gain.shift, since: better.since.unwrap_or(at.time) };
        self.baseline.shift(improvement.shift);
        self.state = State::default();
        Some(improvement)
    }

    /// Accepts the level of an active alarm as normal, or learns again if that level is unknown.
    pub fn accept(&mut self) {
        match self.shift() {
            Some(shift) => self.baseline.shift(shift),
            None => self.baseline = Baseline::default(),
        }
        self.state = State::default();
    }

    /// Takes a level that is `shift` away as normal, because another signal of its group has.
    pub fn move_by(&mut self, shift: f64) {
        match self.baseline.rounds() {
            Some(_) => self.baseline.shift(shift),
            None => self.baseline = Baseline::default(),
        }
        self.state = State::default();
    }

    pub fn end_alarm(&mut self) {
        self.state = State::default();
    }

    /// Follows its control to a new normal, unless it is alarming.
    pub fn follow_control(&mut self) {
        if let (State::Calm { gain: None, .. }, Some(shift)) = (&self.state, self.shift()) {
            self.baseline.shift(shift);
        }
    }

    pub fn alarm_since(&self) -> Option<DateTime<Utc>> {
        match self.state {
            State::Alarmed { since, .. } => Some(since),
            State::Calm { .. } => None,
        }
    }

    /// Its evidence of a regression, as a share of what an alarm needs.
    pub fn proof(&self) -> f64 {
        match &self.state {
            State::Calm { worse, .. } => worse.iter().map(|test| test.sum).fold(0.0, f64::max),
            State::Alarmed { .. } => 1.0,
        }
    }

    /// When the evidence of a suspected, still unproven regression began.
    pub fn suspicious_since(&self) -> Option<DateTime<Utc>> {
        let State::Calm { worse, .. } = &self.state else { return None };
        worse.iter().max_by(|a, b| a.sum.total_cmp(&b.sum))?.since
    }

    /// Whether a few more rounds may raise or end an alarm.
    pub fn is_undecided(&self, signal: Signal) -> bool {
        let tests = match &self.state {
            State::Calm { worse, .. } => &worse[..],
            State::Alarmed { back, .. } => std::slice::from_ref(back),
        };
        let is_open = |test: &Cusum| {
            test.sum * signal.traits().least_rounds >= SUSPICIOUS_ROUNDS && test.rounds <= LONGEST_SUSPICION_ROUNDS
        };
        self.missed == 0 && tests.iter().any(is_open)
    }

    /// Whether one of its last rounds brought it nearer to a baseline.
    pub fn is_learning(&self) -> bool {
        self.baseline.rounds().is_none() && self.missed < STALE_ROUNDS && self.timeouts == 0
    }

    /// Whether it has a baseline, and readings to judge by it.
    pub fn is_judging(&self) -> bool {
        self.baseline.rounds().is_some() && self.missed < STALE_ROUNDS
    }

    /// Whether it alarms, and its latest rounds were measured and still show that.
    pub fn is_alarm_current(&self) -> bool {
        self.missed < STALE_ROUNDS && matches!(self.state, State::Alarmed { back, .. } if back.sum <= 0.0)
    }

    pub fn is_timing_out(&self) -> bool {
        self.timeouts >= STALE_ROUNDS
    }

    /// How far the level is from the baseline.
    pub fn shift(&self) -> Option<f64> {
        self.baseline.residual(self.level_rounds()?)
    }

    /// The same over as many rounds as `other` looks at. A young alarm looks only at the rounds since its onset.
    pub fn shift_like(&self, other: &Self) -> Option<f64> {
        self.baseline.residual(other.level_rounds()?.min(self.level_rounds()?))
    }

    pub fn level(&self) -> Option<f64> {
        self.baseline.value(self.level_rounds()?)
    }

    fn level_rounds(&self) -> Option<usize> {
        let rounds = match self.state {
            State::Alarmed { rounds, .. } => rounds as usize,
            State::Calm { .. } => LEVEL_ROUNDS,
        };
        (!self.is_timing_out() && self.missed < STALE_ROUNDS).then_some(rounds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The evidence after these rounds, each a value and its own error, on a baseline of 0 with a noise of 0.02.
    fn proof_after(rounds: &[(f64, f64)]) -> f64 {
        let (mut detector, pool) = (ChangeDetector::default(), Pool::default());
        let usual = [0.02, 0.02, -0.02, -0.02].into_iter().cycle().take(400).map(|value| (value, 0.02));
        for ((value, error), hour) in usual.chain(rounds.iter().copied()).zip(0..) {
            let at = Circumstances {
                time: DateTime::UNIX_EPOCH + chrono::TimeDelta::hours(hour),
                info: RoundInfo { context: Default::default(), error, pace_seconds: 3600.0, pool: Default::default() },
                pool: &pool,
                least_noise: error,
                least_shift: 0.025,
                excuse: 0.0,
                control_regressed: false,
                options: DetectorOptions::default(),
            };
            detector.observe(Signal::StepOverhead, Reading::Value(value), &at);
        }
        detector.proof()
    }

    #[test]
    fn the_evidence_of_an_outlier_is_taken_back_only_if_it_gave_any() {
        let (slow, mild) = ((0.08, 0.02), (0.028, 0.02));
        let (outlier, inconclusive) = ((0.16, 0.055), (0.3, 0.2));
        let without = proof_after(&[slow, mild]);
        assert!(without > 0.0 && proof_after(&[slow, outlier]) > proof_after(&[slow]));
        assert!(proof_after(&[slow, outlier, mild]) <= without + 1e-6);
        assert!((proof_after(&[slow, inconclusive, mild]) - without).abs() < 0.01);
    }
}

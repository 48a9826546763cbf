//! Judges one gauge of one series, round by round.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::cusum::{Cusum, Proof};
use super::gauge::{Gauge, Reading};
use super::normal::{DAY_SECONDS, Expectation, Sight};
use super::robust::combined;
use crate::model::DetectorOptions;

/// How far past the normal wander each test puts its boundary, in standard deviations of noise. The
/// first finds small and creeping changes; the last finds large ones sooner, and dates them better.
const REACHES: [f64; 3] = [0.5, USUAL_REACH, 1.6];
const USUAL_REACH: f64 = 0.85;
/// The level is the median of this many rounds.
const LEVEL_ROUNDS: usize = 5;
/// After this many rounds with no reading, or none but timeouts, the level is unknown.
const STALE_ROUNDS: u32 = 3;
/// An improvement must last this many rounds, and an hour; or with the load unknown, more than a long weekend.
const LASTING_ROUNDS: f64 = 180.0;

/// What a watch needs to know of a round, besides its reading.
pub struct Occasion {
    pub time: DateTime<Utc>,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    /// As a logarithm.
    pub load: Option<f64>,
    /// A shift that does not matter here, whatever the options say.
    pub least_shift: f64,
    /// A shift that something else explains.
    pub excuse: f64,
    /// Its control has regressed, which makes a constraint's fixed cost look smaller for the time being.
    pub flattered: bool,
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
pub struct Watch {
    pub baseline: Baseline,
    state: State,
    /// Rounds in a row without a reading.
    missed: u32,
    /// Timeouts in a row.
    timeouts: u32,
}

/// One round against its baseline.
struct Trial {
    /// Infinite for a timeout.
    residual: f64,
    /// That of the round before.
    previous: Option<f64>,
    expected: Expectation,
    sight: Sight,
    proof: Proof,
    least_shift: f64,
}

impl Trial {
    /// How far the level may be off with nothing wrong.
    fn allowance(&self, doubt: f64) -> f64 {
        self.proof.wanders * combined(self.expected.wander, doubt)
    }

    /// The evidence that a round which is `off` its baseline lies beyond the allowance and matters.
    fn weigh(&self, off: f64, reach: f64) -> f64 {
        let (allowance, noise) = (self.allowance(self.expected.estimate.doubt), self.expected.noise);
        let boundary = self.least_shift.max(combined(allowance, reach * noise));
        self.proof.weigh(off - boundary, (boundary - allowance).max(reach * noise), noise)
    }

    /// A real change keeps its size. So if the round before was far worse than this one, it was a wild
    /// round, and this much of its evidence is taken back.
    fn retraction(&self) -> f64 {
        let wild =
            self.previous.is_some_and(|previous| previous > 2.0 * self.residual.max(0.0) + 4.0 * self.expected.noise);
        if wild { self.proof.most_per_round } else { 0.0 }
    }

    /// The evidence that a regression of size `shift` has ended. The boundary is nearer than the one that
    /// raised it, so an alarm does not flap, and an unfamiliar load counts against it.
    fn weigh_return(&self, shift: f64) -> f64 {
        let Expectation { noise, estimate, .. } = self.expected;
        let raised_at = self.least_shift.max(combined(self.allowance(0.0), REACHES[0] * noise));
        let boundary = (0.4 * shift).min(raised_at).max(0.45 * raised_at);
        let unfamiliar = (estimate.doubt - 0.25 * raised_at).max(0.0);
        let reach = shift.max(raised_at) - boundary;
        self.proof.weigh(boundary - self.residual - unfamiliar, reach, combined(noise, estimate.doubt))
    }
}

impl Watch {
    pub fn starting_from(baseline: Baseline) -> Self {
        Self { baseline, ..Self::default() }
    }

    pub fn miss(&mut self) {
        self.missed = self.missed.saturating_add(1);
    }

    pub fn observe(&mut self, gauge: Gauge, reading: Reading, at: &Occasion) -> Option<Improvement> {
        let traits = gauge.traits();
        let value = match reading {
            Reading::Value(value) => value,
            Reading::TimedOut => f64::INFINITY,
        };
        let previous = self.baseline.last_residual().filter(|_| self.timeouts == 0);
        self.missed = 0;
        self.timeouts = if reading == Reading::TimedOut { self.timeouts.saturating_add(1) } else { 0 };
        let trial = self.baseline.expect(at.load, &traits).map(|(expected, sight)| Trial {
            residual: value - expected.estimate.value,
            previous,
            expected,
            sight,
            proof: Proof::new(at.options.sensitivity, traits.least_rounds),
            least_shift: gauge.shift(at.options.min_change.max(traits.least_change)).max(at.least_shift),
        });
        if reading != Reading::TimedOut {
            let residual = trial.as_ref().map_or(0.0, |trial| trial.residual);
            self.baseline.record(at.load, value, residual, at.pace_seconds, &traits);
        }
        let trial = trial?;
        if self.alarm_since().is_some() {
            self.look_for_recovery(&trial, at);
            return None;
        }
        self.look_for_regression(&trial, at);
        self.look_for_improvement(&trial, at)
    }

    fn look_for_regression(&mut self, trial: &Trial, at: &Occasion) {
        let State::Calm { worse, .. } = &mut self.state else { return };
        for (test, reach) in worse.iter_mut().zip(REACHES) {
            test.add(trial.weigh(trial.residual - at.excuse, reach) - trial.retraction(), at.time);
        }
        if worse.iter().any(Cusum::is_proven)
            && let Some(onset) = worse.iter().copied().rfind(|test| test.sum > 0.6)
        {
            let since = onset.since.unwrap_or(at.time);
            let size = self.baseline.residual(onset.rounds as usize).unwrap_or_default();
            self.state = State::Alarmed { since, rounds: onset.rounds, size, back: Cusum::default() };
            self.baseline.bar_recent();
        }
    }

    fn look_for_recovery(&mut self, trial: &Trial, at: &Occasion) {
        self.baseline.bar_recent();
        let State::Alarmed { rounds, size, back, .. } = &mut self.state else { return };
        *rounds = rounds.saturating_add(1);
        back.add(trial.weigh_return(*size), at.time);
        *size += 0.1 * (self.baseline.residual(*rounds as usize).unwrap_or_default() - *size);
        if back.is_proven() {
            self.state = State::default();
        }
    }

    fn look_for_improvement(&mut self, trial: &Trial, at: &Occasion) -> Option<Improvement> {
        let State::Calm { better, gain, .. } = &mut self.state else { return None };
        better.add(trial.weigh(-trial.residual, USUAL_REACH), at.time);
        if better.sum <= 0.0 || (gain.is_none() && !better.is_proven()) {
            *gain = None;
            return None;
        }
        self.baseline.bar_recent();
        let gain = gain.get_or_insert_default();
        gain.rounds += 1.0;
        gain.seconds += at.pace_seconds;
        gain.shift += (self.baseline.residual(LEVEL_ROUNDS)? - gain.shift) / gain.rounds;
        let lasting_seconds = if trial.sight == Sight::Blind { 4.0 * DAY_SECONDS } else { 3600.0 };
        if at.flattered || gain.rounds < LASTING_ROUNDS || gain.seconds < lasting_seconds {
            return None;
        }
        let improvement = Improvement { shift: gain.shift, since: better.since.unwrap_or(at.time) };
        self.baseline.shift(improvement.shift);
        self.state = State::default();
        Some(improvement)
    }

    /// Takes the level of a standing alarm as normal, or learns afresh if that level is unknown.
    pub fn accept(&mut self) {
        match self.shift() {
            Some(shift) => self.baseline.shift(shift),
            None => self.baseline = Baseline::default(),
        }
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

    /// Whether it has a baseline, and readings to judge by it.
    pub fn is_judging(&self) -> bool {
        self.baseline.rounds().is_some() && self.missed < STALE_ROUNDS
    }

    pub fn is_timing_out(&self) -> bool {
        self.timeouts >= STALE_ROUNDS
    }

    /// How far the level is from the baseline.
    pub fn shift(&self) -> Option<f64> {
        self.baseline.residual(self.level_rounds()?)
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

//! What is normal for one signal: its curve over load, its noise from round to round, and its slow drift.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Estimate, Position};
use super::pool::PooledNoise;
use super::tuning::*;
use crate::signal::{Scale, Shape, Traits};
use crate::stats::{clip, combined, median, spread};

/// Whether a baseline knows the server's load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadModel {
    ByLoad,
    Blind,
}

/// Over some rounds: their count, the sum of their squared residuals, and the sum of each residual times
/// the level before it. Noise cancels in the last, which leaves the drift.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments(f64, f64, f64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Normal {
    #[serde(rename = "sight")]
    load_model: LoadModel,
    curve: Curve,
    moments: Moments,
    /// The rounds since the level last crossed the baseline. They count as drift only once it comes back,
    /// or else a slow regression would widen the margin as fast as it grew.
    swing: Moments,
    level: f64,
    quick_level: f64,
    rounds: f64,
    seconds: f64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_jumped: bool,
    /// Of the rounds' own errors.
    #[serde(default)]
    usual_error: f64,
}

/// What a round is judged against.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub estimate: Estimate,
    /// Standard deviations.
    pub noise: f64,
    pub drift: f64,
    /// As [`Normal::is_blind`].
    pub is_blind: bool,
    usual_error: f64,
}

impl Expectation {
    /// Whether a round with this error of its own was measured far worse than most.
    pub fn finds_unsure(&self, error: f64, traits: &Traits) -> bool {
        // Where half of the rounds are disturbed, the usual error says nothing of the others.
        error > UNSURE_NOISES * self.noise.max(self.usual_error) || error > traits.useless_error
    }

    /// Whether a round fits a regression as well as none. It must not undo what better rounds have shown.
    pub fn finds_inconclusive(&self, residual: f64, error: f64, traits: &Traits) -> bool {
        self.finds_unsure(error, traits) && residual.abs() <= UNSURE_NOISES * error
    }

    /// For a round whose noise is known to be at least `least`.
    pub fn with_least_noise(self, least: f64) -> Self {
        Self { noise: self.noise.max(least), ..self }
    }
}

/// One round, as a baseline learns it.
#[derive(Clone, Copy)]
pub struct Observation {
    pub position: Position,
    pub value: f64,
    /// The standard error that the round gave for itself, or zero.
    pub error: f64,
}

impl Observation {
    fn jumps_from(&self, usual: f64) -> bool {
        self.value - usual > CPU_JUMP && self.position[0] < CPU_JUMP_LOAD
    }
}

impl Normal {
    /// From the first rounds.
    pub fn fit(load_model: LoadModel, all: &[Observation], pace_seconds: f64, traits: &Traits) -> Option<Self> {
        let usual_error = median(&mut all.iter().map(|round| round.error).collect::<Vec<_>>())?.max(LEAST_NOISE);
        let rounds = all.iter().filter(|round| round.error <= UNSURE_NOISES * usual_error);
        let mut values: Vec<f64> = rounds.clone().map(|round| round.value).collect();
        let mut steps: Vec<f64> = values.iter().zip(values.iter().skip(1)).map(|(a, b)| b - a).collect();
        let noise = (spread(&mut steps)? / 2f64.sqrt()).max(LEAST_NOISE);
        let (middle, scatter) = (median(&mut values)?, spread(&mut values)?.max(noise));
        let tamed =
            |round: &Observation| clip((round.value - middle) * trust(scatter, round.error), FIRST_CLIP * scatter);
        let rounds = rounds.filter(|round| (round.value - middle).abs() <= traits.outlier_noises * scatter);
        let rounds = rounds.map(|round| (round.position, middle + tamed(round)));

        let mut curve = Curve::default();
        rounds.clone().for_each(|(position, value)| curve.add(position, value, false));
        let (count, none) = (values.len() as f64, Moments::default());
        let mut normal = Self {
            load_model,
            curve,
            moments: none,
            swing: none,
            level: 0.0,
            quick_level: 0.0,
            rounds: count,
            seconds: count * pace_seconds,
            has_jumped: all.iter().any(|round| round.jumps_from(middle)),
            usual_error,
        };
        for (position, value) in rounds {
            normal.note(value - normal.curve.at(position, normal.shape(position, traits), noise * noise, 0.0).value);
        }
        normal.end_swing(f64::INFINITY);
        Some(normal)
    }

    pub fn rounds(&self) -> f64 {
        self.rounds
    }

    pub fn highest_load(&self) -> f64 {
        self.curve.highest_load()
    }

    /// Whether there is no measure of the load, so that the day's traffic is part of the drift.
    pub fn is_blind(&self, traits: &Traits) -> bool {
        self.load_model == LoadModel::Blind && traits.scale != Scale::Overhead
    }

    fn shape(&self, position: Position, traits: &Traits) -> Shape {
        if self.load_model == LoadModel::ByLoad || self.is_blind(traits) {
            return traits.shape;
        }
        let overhead = 1.0 - (-self.curve.mean()).exp();
        let size = overhead.abs().clamp(LEAST_OVERHEAD, 1.0);
        let Shape { slope, slope_std_error, bend } =
            if position[0] < self.curve.mean_load() { OVERHEAD_BY_FAST_CONTROL } else { OVERHEAD_BY_CONTROL };
        Shape {
            slope: slope * overhead.max(0.0) / CONTROL_STRETCH,
            slope_std_error: slope_std_error * size / CONTROL_STRETCH,
            bend: bend * size / CONTROL_STRETCH.powi(2),
        }
    }

    /// The variances of the noise and the drift that it has met.
    pub fn variances(&self) -> (f64, f64) {
        let Moments(count, squares, products) = self.moments;
        let drift = (products / count).max(0.0);
        ((squares / count - drift).max(LEAST_NOISE * LEAST_NOISE), drift)
    }

    pub fn expect(&self, position: Position, traits: &Traits, pool: PooledNoise) -> Expectation {
        let (count, (own_noise, seen_drift)) = (self.moments.0, self.variances());
        // The other workloads count as one more baseline's rounds. They can only raise the noise: theirs may be longer.
        let borrowed = pool.variance.map_or(0.0, |_| pool.rounds.min(LEARNING_ROUNDS as f64));
        let pooled = (count * own_noise + borrowed * pool.variance.unwrap_or_default()) / (count + borrowed);
        let noise = own_noise.max(pooled) * (1.0 + NOISE_DOUBLED_ROUNDS / (count + borrowed));
        let drift = (seen_drift * (1.0 + YOUNG_DRIFT_EXCESS / (1.0 + count / YOUNG_DRIFT_ROUNDS))).sqrt();
        let load = if self.load_model == LoadModel::ByLoad { position[0] } else { 0.0 };
        let drift = self.widened(drift, traits).max(self.unseen_drift(load, noise.sqrt(), traits));
        let estimate = self.curve.at(position, self.shape(position, traits), noise, seen_drift);
        let misplaced = self.position_error(load, noise.sqrt(), traits) * estimate.slope.abs();
        let (is_blind, usual_error) = (self.is_blind(traits), self.usual_error);
        Expectation { estimate, noise: noise.sqrt(), drift: drift.max(misplaced), is_blind, usual_error }
    }

    /// The load is known only roughly, which matters where the curve is steep.
    fn position_error(&self, load: f64, noise: f64, traits: &Traits) -> f64 {
        let sparseness = (-load).exp();
        match self.load_model {
            LoadModel::ByLoad => MISCOUNT * (sparseness * (1.0 - sparseness)).max(0.0).sqrt(),
            LoadModel::Blind if self.is_blind(traits) => 0.0,
            LoadModel::Blind if traits.mean.is_some() => CONTROL_STRETCH * CONTROL_STEP_ERROR * noise,
            LoadModel::Blind => CONTROL_STRETCH * noise,
        }
    }

    fn widened(&self, drift: f64, traits: &Traits) -> f64 {
        if self.is_blind(traits) {
            return BLIND_DRIFT_FACTOR * drift;
        }
        let lopsided = drift.clamp(LOPSIDED_DRIFT.start, LOPSIDED_DRIFT.end) - LOPSIDED_DRIFT.start;
        (drift + LOPSIDED_EXTRA * lopsided).min(traits.most_drift)
    }

    /// The drift that a young baseline allows for, though it has not met it.
    fn unseen_drift(&self, load: f64, noise: f64, traits: &Traits) -> f64 {
        let days = (self.seconds / DAY_SECONDS).min(self.rounds / YOUNG_DRIFT_ROUNDS);
        if self.is_blind(traits) {
            let youth = (BLIND_YOUTH_DAYS.end - days) / (BLIND_YOUTH_DAYS.end - BLIND_YOUTH_DAYS.start);
            return traits.early_blind_drift * youth.clamp(0.0, 1.0);
        }
        let spells =
            (SPELLS_PER_NOISE * (noise - traits.steady_noise - traits.noise_per_load * load)).min(MOST_UNSEEN_DRIFT);
        let on_cpu = if self.has_jumped { traits.early_cpu_drift } else { 0.0 };
        traits.early_drift.max(spells).max(on_cpu) * (1.0 - days).max(0.0)
    }

    pub fn learn(&mut self, round: Observation, pace_seconds: f64, traits: &Traits) {
        let Observation { position, value, error } = round;
        let expected = self.expect(position, traits, PooledNoise::default());
        let Expectation { estimate, noise, drift, is_blind, usual_error } = expected;
        self.usual_error += SMOOTHING * (error.min(UNSURE_NOISES * usual_error.max(noise)) - usual_error);
        self.has_jumped |= round.jumps_from(self.curve.mean());
        let scatter = combined(noise, estimate.std_error);
        let is_oddly_slow = value - estimate.value > ODDLY_SLOW_ERRORS * estimate.std_error + noise + drift;
        if (estimate.std_error > noise && is_oddly_slow)
            || expected.with_least_noise(scatter).finds_unsure(error, traits)
        {
            return;
        }
        // A single outlier is clipped, but a lasting change of level is followed.
        let off = (value - estimate.value - self.level) * trust(scatter, error);
        if off.abs() > traits.outlier_noises * scatter {
            return;
        }
        let residual = self.level + clip(off, LATER_CLIP * scatter);
        self.rounds += 1.0;
        self.seconds += pace_seconds;
        let days = self.seconds / DAY_SECONDS;
        let settled = days >= if is_blind { BLIND_SETTLING_DAYS } else { SETTLING_DAYS };
        self.curve.add(position, estimate.value + residual, settled);

        // At a new load the residual is the curve's error, not the server's noise.
        if estimate.std_error < noise.max(drift) {
            let crossed = self.note(residual);
            // Without the load, the first day's climb in traffic must count before it has come back.
            if crossed || (is_blind && days < 1.0) {
                self.end_swing(MEMORY_ROUNDS.max(MEMORY_DAYS * DAY_SECONDS / pace_seconds));
            }
        }
    }

    /// Adds a residual to the swing, and says whether the level crossed the baseline.
    fn note(&mut self, residual: f64) -> bool {
        let (Moments(count, squares, products), before) = (self.swing, self.level);
        self.swing = Moments(count + 1.0, squares + residual * residual, products + residual * self.quick_level);
        self.quick_level += QUICK_SMOOTHING * (residual - self.quick_level);
        self.level += SMOOTHING * (residual - before);
        self.level * before <= 0.0
    }

    fn end_swing(&mut self, memory_rounds: f64) {
        let (old, new) = (self.moments, std::mem::take(&mut self.swing));
        let kept = (memory_rounds / (old.0 + new.0)).min(1.0);
        self.moments = Moments(kept * (old.0 + new.0), kept * (old.1 + new.1), kept * (old.2 + new.2));
    }

    /// The present swing was a real change, so it says nothing about drift.
    pub fn drop_swing(&mut self) {
        (self.swing, self.level, self.quick_level) = (Moments::default(), 0.0, 0.0);
    }

    pub fn shift(&mut self, by: f64) {
        self.curve.shift(by);
        self.drop_swing();
    }

    /// Makes the baseline young again.
    pub fn loosen(&mut self) {
        self.curve.loosen();
        self.seconds = 0.0;
    }

    pub fn is_sound(&self) -> bool {
        self.curve.is_sound() && self.moments.0 >= 1.0 && self.swing.0 >= 0.0
    }
}

/// Scales down the residual of a round whose own error is above the usual noise, so that this noise is that of the
/// rounds which were measured well.
fn trust(noise: f64, error: f64) -> f64 {
    noise / noise.max(error)
}

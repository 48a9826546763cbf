//! What is normal for one gauge: its curve over load, its noise from round to round, and its slow wander.

use serde::{Deserialize, Serialize};

use super::curve::{Curve, Estimate};
use super::gauge::Traits;
use super::robust::{clip, combined, median, spread};

pub const DAY_SECONDS: f64 = 86_400.0;
/// Even a server on a perfect clock is taken to have this much noise.
const LEAST_NOISE: f64 = 0.004;
/// The weight of a round in the running level, and in the quicker one that tells wander from noise.
const SMOOTHING: f64 = 0.125;
const QUICK_SMOOTHING: f64 = 0.3;
/// Little enough that half the speed is still plain to see.
const MOST_UNSEEN_WANDER: f64 = 0.09;
/// Noise and wander are remembered for this many rounds, or four days if that is more.
const MEMORY_ROUNDS: f64 = 8000.0;

/// Whether a baseline knows the server's load.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sight {
    ByLoad,
    Blind,
}

/// Over some rounds: their count, the sum of their squared residuals, and the sum of each residual times
/// the level before it. Noise cancels in the last, which leaves the wander.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Moments(f64, f64, f64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Normal {
    pub sight: Sight,
    curve: Curve,
    moments: Moments,
    /// The rounds since the level last crossed the baseline. They count as wander only once it comes back,
    /// or else a creep would widen the margin as fast as it grew.
    swing: Moments,
    level: f64,
    quick_level: f64,
    rounds: f64,
    seconds: f64,
}

/// What a round is judged against.
#[derive(Clone, Copy, Debug)]
pub struct Expectation {
    pub estimate: Estimate,
    /// Standard deviations.
    pub noise: f64,
    pub wander: f64,
}

impl Normal {
    /// From the first rounds, as pairs of load and value.
    pub fn fit(sight: Sight, rounds: &[(f64, f64)], pace_seconds: f64, traits: &Traits) -> Option<Self> {
        let mut values: Vec<f64> = rounds.iter().map(|round| round.1).collect();
        let mut steps: Vec<f64> = values.iter().zip(values.iter().skip(1)).map(|(a, b)| b - a).collect();
        let noise = (spread(&mut steps)? / 2f64.sqrt()).max(LEAST_NOISE);
        let (middle, reach) = (median(&mut values)?, 3.5 * spread(&mut values)?.max(noise));
        let rounds = rounds.iter().map(|&(load, value)| (load, middle + clip(value - middle, reach)));

        let mut curve = Curve::default();
        rounds.clone().for_each(|(load, value)| curve.add(load, value, false));
        let (count, none) = (values.len() as f64, Moments::default());
        let seconds = count * pace_seconds;
        let mut normal =
            Self { sight, curve, moments: none, swing: none, level: 0.0, quick_level: 0.0, rounds: count, seconds };
        for (load, value) in rounds {
            normal.note(value - normal.curve.at(load, traits.shape, noise * noise, 0.0).value);
        }
        normal.end_swing(f64::INFINITY);
        Some(normal)
    }

    pub fn rounds(&self) -> f64 {
        self.rounds
    }

    pub fn expect(&self, load: f64, traits: &Traits) -> Expectation {
        let Moments(count, squares, products) = self.moments;
        let seen_wander = (products / count).max(0.0);
        let noise = (squares / count - seen_wander).max(LEAST_NOISE * LEAST_NOISE);
        // Few rounds understate both: they have met few bad rounds, and only a part of one swing.
        let noise = noise * (1.0 + 25.0 / count);
        let wander = (seen_wander * (1.0 + 150.0 / (count + 100.0))).sqrt();
        let wander = self.widened(wander, traits).max(self.unseen_wander(load, noise.sqrt(), traits));
        let estimate = self.curve.at(load, traits.shape, noise, seen_wander);
        // A count of n requests is off by a part of its square root, which matters where the curve is steep.
        let sparseness = (-load).exp();
        let miscount = 0.23 * (sparseness * (1.0 - sparseness)).max(0.0).sqrt() * estimate.slope.abs();
        Expectation { estimate, noise: noise.sqrt(), wander: wander.max(miscount) }
    }

    /// A large wander is lopsided: peaks of traffic and slow spells reach further than a bell curve's would.
    fn widened(&self, wander: f64, traits: &Traits) -> f64 {
        match self.sight {
            Sight::ByLoad => (wander + 0.8 * (wander - 0.03).clamp(0.0, 0.035)).min(traits.most_wander),
            Sight::Blind => 1.3 * wander,
        }
    }

    /// The wander that a young baseline allows for, though it has not met it.
    fn unseen_wander(&self, load: f64, noise: f64, traits: &Traits) -> f64 {
        let age = (self.seconds / DAY_SECONDS).min(self.rounds / 100.0);
        // A server that is more unsteady than its traffic explains shares its machine, and will have slow spells.
        let unsteady = (3.0 * (noise - traits.steady_noise - 0.007 * load)).min(MOST_UNSEEN_WANDER);
        match self.sight {
            Sight::ByLoad => traits.early_wander.max(unsteady) * (1.0 - age).max(0.0),
            Sight::Blind => traits.early_blind_wander * (2.2 - 0.8 * age).clamp(0.0, 1.0),
        }
    }

    pub fn learn(&mut self, load: f64, value: f64, pace_seconds: f64, traits: &Traits) {
        let Expectation { estimate, noise, wander } = self.expect(load, traits);
        // Slower decoding piles up requests. So a new load, if it is oddly slow, stays unknown.
        if estimate.doubt > noise && value - estimate.value > 1.5 * estimate.doubt + noise + wander {
            return;
        }
        // One bad round is cut down to size, but a level that has moved is followed.
        let residual = self.level + clip(value - estimate.value - self.level, 3.0 * combined(noise, estimate.doubt));
        self.rounds += 1.0;
        self.seconds += pace_seconds;
        let days = self.seconds / DAY_SECONDS;
        let settled = days >= if self.sight == Sight::Blind { 7.0 } else { 1.0 };
        self.curve.add(load, estimate.value + residual, settled);

        // At a new load the residual is the curve's error, not the server's noise.
        if estimate.doubt < noise.max(wander) {
            let crossed = self.note(residual);
            // Without the load, the first day's climb in traffic must count before it has come back.
            if crossed || (self.sight == Sight::Blind && days < 1.0) {
                self.end_swing(MEMORY_ROUNDS.max(4.0 * DAY_SECONDS / pace_seconds));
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

    /// The present swing was a real change, so it says nothing about wander.
    pub fn drop_swing(&mut self) {
        (self.swing, self.level, self.quick_level) = (Moments::default(), 0.0, 0.0);
    }

    /// Moves to a new level. That is known only roughly, so the baseline is young again.
    pub fn shift(&mut self, by: f64) {
        self.curve.shift(by);
        self.drop_swing();
        self.seconds = 0.0;
    }

    pub fn is_sound(&self) -> bool {
        self.curve.is_sound() && self.moments.0 >= 1.0 && self.swing.0 >= 0.0
    }
}

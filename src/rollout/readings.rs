//! The signals that a pass need not vouch for, since their noise can outlast any time limit.
//!
//! Each is compared by the mean of its logarithm y, over the workloads i that both sides have:
//!
//! ```text
//!     change = Σ wᵢ (new yᵢ − old yᵢ) / Σ wᵢ,   wᵢ = 1 / (1 / old rounds + 1 / new rounds),   error² = σ² / Σ wᵢ
//! ```
//!
//! Nothing is corrected for load. Where the loads differ, the interval is widened by all that the signal's prior slope
//! allows.

use serde::{Deserialize, Serialize};

use super::tuning::{ASSUMED_ROUNDS, MEMORY_ROUNDS, SUSPICIOUS_ERRORS};
use crate::signal::{Shape, Signal};
use crate::stats::{Change, Interval};

/// One signal's logarithms on one side.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    rounds: f64,
    pub mean: f64,
    /// Of the distances from the mean.
    squares: f64,
    /// The mean logarithm of the load.
    load: f64,
}

impl Readings {
    pub fn add(&mut self, value: f64, load: f64) {
        self.merge(&Self { rounds: 1.0, mean: value, squares: 0.0, load });
        let kept = (MEMORY_ROUNDS / self.rounds).min(1.0);
        (self.rounds, self.squares) = (kept * self.rounds, kept * self.squares);
    }

    pub fn merge(&mut self, other: &Self) {
        let (share, apart) = (other.rounds / (self.rounds + other.rounds), other.mean - self.mean);
        self.squares += other.squares + self.rounds * share * apart * apart;
        self.mean += share * apart;
        self.load += share * (other.load - self.load);
        self.rounds += other.rounds;
    }
}

/// The least and the most that a signal can have changed by, beyond what the load explains.
pub struct Contrast {
    pub change: Change,
    /// The logarithm that it has probably changed by at least, though that is not shown yet.
    pub suspected: f64,
    /// Of the side that has fewer.
    pub rounds: f64,
}

/// Over the workloads `of`, with the noise that `all` show.
pub fn contrast(signal: Signal, of: &[[Readings; 2]], all: &[[Readings; 2]]) -> Option<Contrast> {
    let weight = |[old, new]: &[Readings; 2]| old.rounds * new.rounds / (old.rounds + new.rounds);
    let total: f64 = of.iter().map(weight).sum();
    let means = |read: fn(&Readings) -> f64| {
        [0, 1].map(|side| of.iter().map(|pair| weight(pair) * read(&pair[side])).sum::<f64>() / total)
    };
    let ([old, new], [old_load, new_load]) = (means(|side| side.mean), means(|side| side.load));

    let traits = signal.traits();
    let freedom = all.iter().flatten().map(|side| side.rounds - 1.0).sum::<f64>() + ASSUMED_ROUNDS;
    let squares =
        all.iter().flatten().map(|side| side.squares).sum::<f64>() + ASSUMED_ROUNDS * traits.steady_noise.powi(2);
    let error = (squares / freedom / total).sqrt();
    let change = Change::at_any_look(old.exp(), new.exp(), error, freedom)?;

    // Load makes no unpaired figure better.
    let Shape { slope, slope_std_error, .. } = traits.shape;
    let flattest = if signal.control().is_some() { slope - 2.0 * slope_std_error } else { 0.0 };
    let [a, b] = [flattest, slope + 2.0 * slope_std_error].map(|slope| slope * (new_load - old_load));
    let without = |bound: f64, of_load: f64| (bound.ln_1p() - of_load).exp_m1();
    let interval =
        change.interval.map(|sure| Interval { low: without(sure.low, a.max(b)), high: without(sure.high, a.min(b)) });
    Some(Contrast {
        change: Change { old: signal.natural(old), new: signal.natural(new), interval, ..change },
        suspected: new - old - a.max(b) - SUSPICIOUS_ERRORS * error,
        rounds: [0, 1].map(|side| of.iter().map(|pair| pair[side].rounds).sum::<f64>()).into_iter().reduce(f64::min)?,
    })
}

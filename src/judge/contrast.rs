//! How much a signal differs between two sides at the same load.
//!
//! Over the workloads i that both sides have, so that their mix cancels:
//!
//! ```text
//!     δ = Σ wᵢ (new μᵢ − old μᵢ) / Σ wᵢ − the correction for load,     wᵢ = 1 / (1 / old nᵢ + 1 / new nᵢ)
//! ```
//!
//! The error that more rounds remove, σ² / Σ wᵢ, gets a confidence sequence. The rest is the same at every look.

use super::fit::Fit;
use super::tuning::TUNING;
use crate::signal::Signal;
use crate::stats::{Change, Interval, combined};

/// The normal quantile of a 95% interval.
const Z: f64 = 1.96;

pub struct Contrast {
    /// What the old side would do at the new one's load, and what the new one did, as logarithms.
    old: f64,
    new: f64,
    /// Standard errors: of the means, and of the line between their loads.
    sampling_error: f64,
    line_error: f64,
    degrees_of_freedom: f64,
    /// Of the side that has fewer.
    pub rounds: f64,
}

impl Contrast {
    /// Over the pairs of old and new in `of`, with the noise that `all` show.
    pub fn new(signal: Signal, of: &[[&Fit; 2]], all: &[[&Fit; 2]]) -> Option<Self> {
        of.first()?;
        let weight = |pair: &[&Fit; 2]| pair.iter().map(|side| side.moments.weight.recip()).sum::<f64>().recip();
        let [old, new] = [0, 1].map(|side| Fit::blend(of.iter().map(|pair| (weight(pair), pair[side]))));
        let [forward, backward] = [(&old, &new), (&new, &old)].map(|(from, to)| {
            let (value, variance) = from.line(signal, from).at(to.mean_loads());
            (to.level() - value, variance)
        });
        // An idle side cannot show what load does, so the surer of the two lines is used.
        let (shift, variance) = if forward.1 <= backward.1 { forward } else { (-backward.0, backward.1) };
        let (noise, degrees_of_freedom) =
            Fit::blend(all.iter().flatten().map(|side| (1.0, *side))).sampling_noise(signal);
        Some(Self {
            old: new.level() - shift,
            new: new.level(),
            sampling_error: noise / weight(&[&old, &new]).sqrt(),
            line_error: (variance + 2.0 * TUNING.misfit.powi(2)).sqrt(),
            degrees_of_freedom,
            rounds: old.rounds().min(new.rounds()),
        })
    }

    /// From a level that is known, and the same at every load.
    pub fn from_level(signal: Signal, old: f64, new: &Fit) -> Self {
        let (noise, degrees_of_freedom) = new.sampling_noise(signal);
        Self {
            old,
            new: new.level(),
            sampling_error: noise / new.moments.weight.sqrt(),
            line_error: TUNING.misfit,
            degrees_of_freedom,
            rounds: new.rounds(),
        }
    }

    /// What δ probably is at least, though that is not shown yet.
    pub fn suspected(&self) -> f64 {
        self.new - self.old - Z * combined(self.sampling_error, self.line_error)
    }

    /// Its values are in the signal's own unit, and its change is the share of time added.
    pub fn change(&self, signal: Signal) -> Option<Change> {
        let change = Change::at_any_look(self.old.exp(), self.new.exp(), self.sampling_error, self.degrees_of_freedom)?;
        let (shift, widen) = (self.new - self.old, |half| combined(half, Z * self.line_error));
        let half = change.interval.map(|interval| widen(interval.high.ln_1p() - shift));
        let interval = half.map(|half| Interval { low: (shift - half).exp_m1(), high: (shift + half).exp_m1() });
        let interval = interval.filter(|interval| interval.high.is_finite());
        Some(Change { old: signal.natural(self.old), new: signal.natural(self.new), interval, ..change })
    }
}

//! One round against its baseline: how much it proves.

use super::cusum::Proof;
use super::normal::Expectation;
use super::tuning::{FAMILIAR_SHARE, LEAST_RETURN_SHARE, REACHES, RETURN_SHARE, WILD_NOISES};
use crate::stats::combined;

pub struct Comparison {
    /// Infinite for a timeout.
    pub residual: f64,
    /// That of the round before.
    pub previous: Option<f64>,
    /// Its noise is this round's.
    pub expected: Expectation,
    pub proof: Proof,
    pub least_shift: f64,
}

impl Comparison {
    /// How far the level may be off with nothing wrong.
    fn allowance(&self, std_error: f64) -> f64 {
        self.proof.drifts * combined(self.expected.drift, std_error)
    }

    /// The evidence that a round which is `off` its baseline lies beyond the allowance and matters.
    pub fn weigh(&self, off: f64, reach: f64) -> f64 {
        let (allowance, noise) = (self.allowance(self.expected.estimate.std_error), self.expected.noise);
        let boundary = self.least_shift.max(combined(allowance, reach * noise));
        self.proof.weigh(off - boundary, (boundary - allowance).max(reach * noise), noise)
    }

    /// A real change keeps its size. So if the round before was far worse than this one, it was an outlier,
    /// and this much of its evidence is removed.
    pub fn retraction(&self) -> f64 {
        let wild = self
            .previous
            .is_some_and(|previous| previous > 2.0 * self.residual.max(0.0) + WILD_NOISES * self.expected.noise);
        if wild { self.proof.most_per_round } else { 0.0 }
    }

    /// The evidence that a regression of size `shift` has ended. The boundary is nearer than the one that
    /// raised it, so an alarm does not flap, and an unfamiliar load counts against it if it could hide the regression.
    pub fn weigh_return(&self, shift: f64) -> f64 {
        let Expectation { noise, estimate, .. } = self.expected;
        let could_hide = self.proof.drifts * estimate.std_error > (1.0 - RETURN_SHARE) * shift;
        let (hiding_std_error, harmless_std_error) =
            if could_hide { (estimate.std_error, 0.0) } else { (0.0, estimate.std_error) };
        let raised_at = self.least_shift.max(combined(self.allowance(harmless_std_error), REACHES[0] * noise));
        let boundary = (RETURN_SHARE * shift).min(raised_at).max(LEAST_RETURN_SHARE * raised_at);
        let unfamiliar = (hiding_std_error - FAMILIAR_SHARE * raised_at).max(0.0);
        let reach = shift.max(raised_at) - boundary;
        self.proof.weigh(boundary - self.residual - unfamiliar, reach, combined(noise, estimate.std_error))
    }
}

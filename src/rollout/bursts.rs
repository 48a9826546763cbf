//! What one series' bursts show on one revision.
//!
//! A burst holds thousands of steps and gives its own error, so one or two can decide. Their scatter widens that error.

use serde::{Deserialize, Serialize};

use super::tuning::{BURST_DEGREES_OF_FREEDOM, MEMORY_ROUNDS, ROUND_NOISE};
use crate::model::{Batch, FitTerm, NoBatch, Round};
use crate::stats::{Change, combined};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bursts {
    pub count: f64,
    /// Sums over the bursts of the inverse variance `w`, of `w·y` and of `w·y²`. `y` is the logarithm of the slowdown.
    sums: [f64; 3],
    pub last: Option<Batch>,
    /// Why the last one that was due gave no figures.
    pub missing: Option<NoBatch>,
    /// The rounds whose bursts were checked, and those of them that had bad answers.
    pub checked: u32,
    pub spoiled: u32,
}

impl Bursts {
    /// Every burst is scaled to `size` requests.
    pub fn add(&mut self, round: &Round, size: u32) {
        self.missing = NoBatch::after(self.missing, round);
        self.checked = self.checked.saturating_add(round.batch_bad_answers.is_some().into());
        self.spoiled = self.spoiled.saturating_add((round.batch_bad_answers > Some(0.0)).into());
        let Some(batch) = round.batch else { return };
        let (value, weight) = (batch.slowdown_at(size).ln(), batch.error_ratio.unwrap_or(ROUND_NOISE).powi(-2));
        let sums = [weight, weight * value, weight * value * value];
        if sums.iter().all(|sum| sum.is_finite()) {
            self.merge(&Self { count: 1.0, sums, last: Some(batch), ..Self::default() });
            let kept = (MEMORY_ROUNDS / self.count).min(1.0);
            (self.count, self.sums) = (kept * self.count, self.sums.map(|sum| kept * sum));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (self.count, self.sums) = (self.count + other.count, [0, 1, 2].map(|at| self.sums[at] + other.sums[at]));
        (self.last, self.missing) = (other.last.or(self.last), self.missing.or(other.missing));
        self.checked = self.checked.saturating_add(other.checked);
        self.spoiled = self.spoiled.saturating_add(other.spoiled);
    }

    /// The mean slowdown, and its standard error as a share. The error grows by the root of the reduced chi-square.
    fn level(&self) -> Option<(f64, f64)> {
        let [weight, sum, squares] = Some(self.sums).filter(|_| self.count > 0.0)?;
        let reduced_chi_square = (squares - sum * sum / weight) / (self.count - 1.0).max(1.0);
        Some(((sum / weight).exp(), (reduced_chi_square.max(1.0) / weight).sqrt()))
    }

    /// Of the constrained step, against the free one.
    pub fn change_to(&self, new: &Self) -> Option<Change> {
        let ((old, old_error), (new, new_error)) = self.level().zip(new.level())?;
        Change::at_any_look(old, new, combined(old_error, new_error), BURST_DEGREES_OF_FREEDOM)
    }

    /// As [`super::fit::Fit::terms`], for a figure that is taken not to follow the load.
    pub fn terms(&self) -> Option<Vec<FitTerm>> {
        let (mean, error) = self.level()?;
        let parts = [("mean", mean), ("load", 1.0), ("value", mean), ("error", error * mean)];
        Some(parts.map(|(part, value)| FitTerm { part, input: "constant", value }).into())
    }
}

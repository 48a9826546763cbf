//! The step that an engine takes while nothing disturbs it.

use super::reply::Reply;
use super::tuning::{COST_SCATTER, DEVIATIONS, LEVEL_QUANTILE, MIN_STALL_SECONDS, MIN_STALL_SHARE};
use crate::stats::{median, quantile};

/// An arm's undisturbed step where the answer costs nothing more, in seconds.
#[derive(Clone, Copy)]
pub struct Level {
    pub step: f64,
    /// A step that is further off than this was disturbed.
    pub tolerance: f64,
}

impl Level {
    /// From steps in the order that they came.
    pub fn of(steps: &[f64]) -> Option<Self> {
        let low = quantile(&mut steps.to_vec(), LEVEL_QUANTILE)?;
        // Stalls spoil the differences between neighbours, and late reads the shortest steps, so the smaller counts.
        // The divisors turn each into the standard deviation of a normal distribution.
        let mut differences: Vec<f64> = steps.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        let jitter =
            (quantile(&mut differences, 0.25)? / 0.45).min((low - quantile(&mut steps.to_vec(), 0.05)?) / 0.97);
        let tolerance = (DEVIATIONS * jitter).max(least_tolerance(low));
        let mut near: Vec<f64> = steps.iter().copied().filter(|step| (step - low).abs() <= tolerance).collect();
        Some(Self { step: median(&mut near).unwrap_or(low), tolerance })
    }

    /// Before any cost of a place is known.
    pub fn of_replies(replies: &[&Reply]) -> Option<Self> {
        Self::of(&replies.iter().flat_map(|reply| &reply.gaps).map(|gap| gap.seconds / gap.steps).collect::<Vec<_>>())
    }

    /// Whether a gap is as long as this level and the place's cost make it.
    pub fn explains(self, seconds: f64, steps: f64, cost: f64) -> bool {
        (seconds - cost - steps * self.step).abs() <= self.tolerance * steps.sqrt() + COST_SCATTER * cost.abs()
    }
}

pub fn least_tolerance(step: f64) -> f64 {
    (MIN_STALL_SHARE * step).max(MIN_STALL_SECONDS)
}

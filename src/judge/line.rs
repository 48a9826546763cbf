//! The posterior of the slopes β, and what follows from it at a load.

use std::array::from_fn;

use super::moments::Moments;
use super::tuning::TUNING;
use crate::model::FitTerm;
use crate::signal::{LOADS, Loads, Signal};

type Vector = [f64; LOADS];

/// However far the line falls, the figure keeps this share of its mean.
const MIN_FACTOR: f64 = 0.1;

pub struct Line {
    centre: Moments,
    /// κ of a rise.
    correction_error: f64,
    elasticity: f64,
    /// The Cholesky factor L of the slopes' precision.
    factor: [Vector; LOADS],
    /// Lᵀβ.
    slopes: Vector,
}

impl Line {
    /// It goes through `centre`. The slopes come from `scatter`, whose mean has this `variance`.
    pub fn new(signal: Signal, centre: &Moments, scatter: &Moments, variance: f64) -> Self {
        let elasticity = signal.elasticity(centre.level);
        // Each slope's prior standard deviation.
        let prior = centre.loads.map(|seen| elasticity / (1.0 + seen.map_or(0.0, |seen| seen.mean)));
        let is_straight = signal.is_straight_in(centre.mean_loads());
        let correction_error = TUNING.correction_error[usize::from(!is_straight)];
        let mut line = Self {
            centre: *centre,
            correction_error,
            elasticity,
            factor: Default::default(),
            slopes: Vector::default(),
        };
        for row in 0..LOADS {
            let mut precision = scatter.covariance[row].map(|covariance| covariance / variance);
            precision[row] += prior[row].powi(-2);
            for (column, entry) in precision.into_iter().enumerate().take(row + 1) {
                let rest = entry - dot(line.factor[row], line.factor[column]);
                line.factor[row][column] = match column == row {
                    true => rest.max(prior[row].powi(-2)).sqrt(),
                    false => rest / line.factor[column][column],
                };
            }
        }
        let known = centre.loads.iter().flatten().count().max(1) as f64;
        line.slopes = line.whiten(from_fn(|at| scatter.with_figure[at] / variance + (known * prior[at]).recip()));
        line
    }

    /// L⁻¹v. For a distance in load, its entries are the independent errors of the correction.
    fn whiten(&self, vector: Vector) -> Vector {
        let mut result = Vector::default();
        for (at, row) in self.factor.iter().enumerate() {
            result[at] = (vector[at] - dot(*row, result)) / row[at];
        }
        result
    }

    /// The logarithm of the figure at these loads, and the variance that the correction for them adds to it.
    pub fn at(&self, loads: Loads) -> (f64, f64) {
        let errors = self.whiten(self.centre.distance_to(loads));
        let correction = dot(errors, self.slopes);
        let factor = (1.0 + correction).max(MIN_FACTOR);
        let share = if correction > 0.0 { self.correction_error } else { TUNING.correction_error[0] };
        let variance = (dot(errors, errors) + (share * correction).powi(2)) / (factor * factor);
        // What a load usually explains is unknown in a round that lacks it.
        let explained =
            |at: usize| self.centre.with_figure[at].powi(2) / (self.centre.covariance[at][at] + TUNING.misfit);
        let missing = (0..LOADS).filter(|&at| loads[at].is_none()).map(explained).fold(0.0, f64::max);
        // A server may have a knee above the loads that were seen.
        let beyond =
            loads.iter().zip(self.centre.loads).filter_map(|(load, seen)| Some((*load)?.ln_1p() - seen?.max.ln_1p()));
        (self.centre.level + factor.ln(), variance + missing + (self.elasticity * beyond.fold(0.0, f64::max)).powi(2))
    }

    /// For a rule that can only multiply and add: a part's terms, times another line's `load`, add up to the figure or
    /// to one independent error of it. `error` is that of the mean, as a share.
    pub fn terms(&self, error: f64) -> Vec<FitTerm> {
        let (mean, loads) = (self.centre.level.exp(), self.centre.mean_loads().map(Option::unwrap_or_default));
        let per_load: [Vector; LOADS] = from_fn(|load| self.whiten(from_fn(|at| if at == load { mean } else { 0.0 })));
        let slopes = per_load.map(|errors| dot(errors, self.slopes));
        let through = |value: f64, slopes: Vector| (value - dot(slopes, loads), slopes);
        let parts = [
            ("mean", (mean, Vector::default())),
            ("load", (1.0, loads)),
            ("value", through(mean, slopes)),
            ("error", (error * mean, Vector::default())),
            ("error_1", through(0.0, per_load.map(|errors| errors[0]))),
            ("error_2", through(0.0, per_load.map(|errors| errors[1]))),
            ("error_3", through(0.0, per_load.map(|errors| errors[2]))),
            ("error_4", through(0.0, slopes.map(|slope| self.correction_error * slope))),
        ];
        let is_seen = |at: usize| self.centre.loads[at].is_some();
        let terms = parts.into_iter().flat_map(|(part, (constant, slopes))| {
            let inputs = ["load_1", "load_2", "load_3"].into_iter().zip(slopes).enumerate();
            let inputs = inputs.filter(move |(at, _)| is_seen(*at)).map(|(_, input)| input);
            inputs.chain([("constant", constant)]).map(move |(input, value)| FitTerm { part, input, value })
        });
        terms.filter(|term| term.value != 0.0 && term.value.is_finite()).collect()
    }
}

fn dot(a: Vector, b: Vector) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

//! A figure as a straight function of load, with an error that grows away from the loads that were seen.

use super::moments::{FIGURE, Moments, Scatter};
use super::tuning::*;
use crate::model::{FitTerm, SignalGroup};
use crate::stats::{Change, Estimate};

type Matrix = [[f64; 2]; 2];

pub struct Fit {
    mean: f64,
    load: [f64; 2],
    slopes: [f64; 2],
    /// Of the slopes.
    covariance: Matrix,
    /// The variance of a round whose weight is 1.
    noise: f64,
    weight: f64,
    degrees_of_freedom: f64,
}

impl Fit {
    /// `scatter` may hold more rounds than `own`, of other workloads or of the other revision.
    pub fn new(signal: SignalGroup, own: &Moments, scatter: &Scatter) -> Self {
        let [first, second, mean] = own.mean;
        let (load, degrees_of_freedom) = ([first, second], scatter.degrees_of_freedom + ASSUMED_ROUNDS);
        let noise = |slopes: [f64; 2]| {
            let residual = [-slopes[0], -slopes[1], 1.0];
            let rows = scatter.products.iter().zip(residual);
            let squares: f64 = rows.map(|(row, factor)| factor * dot(*row, residual)).sum();
            (squares.max(0.0) + ASSUMED_ROUNDS * mean * mean) / degrees_of_freedom
        };
        let (slopes, covariance, noise) = if signal == SignalGroup::Overhead {
            // The control's noise is in both figures, so the rounds cannot show this slope. A mask's cost lies
            // between a fixed time and a fixed share.
            let half = (mean - 1.0) / 2.0;
            let error = half.abs().max(LEAST_OVERHEAD_SLOPE) / first;
            ([-half / first, 0.0], [[error * error, 0.0], [0.0; 2]], noise([0.0; 2]))
        } else {
            let rough = by_load(own, scatter, noise([0.0; 2])).0;
            let (slopes, covariance) = by_load(own, scatter, noise(rough));
            (slopes, covariance, noise(slopes))
        };
        Self { mean, load, slopes, covariance, noise, weight: own.weight, degrees_of_freedom }
    }

    fn variance_of_mean(&self, weight: f64) -> f64 {
        self.noise / weight + (DRIFT * self.mean).powi(2)
    }

    pub fn level(&self) -> Estimate {
        let standard_error = self.variance_of_mean(self.weight).sqrt();
        Estimate { mean: self.mean, standard_error, degrees_of_freedom: self.degrees_of_freedom }
    }

    /// From what this revision would do at the other's load, to what the other did.
    pub fn change_to(&self, other: &Moments) -> Option<Change> {
        let apart = [0, 1].map(|at| other.mean[at] - self.load[at]);
        let expected = Some(self.mean + dot(self.slopes, apart)).filter(|expected| *expected > 0.0)?;
        let variance = self.variance_of_mean(self.weight)
            + self.variance_of_mean(other.weight)
            + dot(apart, self.covariance.map(|row| dot(row, apart)));
        Change::at_any_look(expected, other.mean[FIGURE], variance.sqrt() / expected, self.degrees_of_freedom)
    }

    /// For a rule that can only multiply and add: a part's terms, times another fit's `load`, add up to the value or to
    /// one independent error of it. `drift` is a further error, as a share.
    pub fn terms(&self, drift: f64) -> Vec<FitTerm> {
        let [[a, b], [_, c]] = self.covariance;
        // The Cholesky factor of the covariance.
        let (first, second) = ([a.sqrt(), b / a.sqrt()], [0.0, (c - b * b / a).max(0.0).sqrt()]);
        let through = |value: f64, slopes: [f64; 2]| [value - dot(slopes, self.load), slopes[0], slopes[1]];
        let parts = [
            ("mean", [self.mean, 0.0, 0.0]),
            ("load", [1.0, self.load[0], self.load[1]]),
            ("value", through(self.mean, self.slopes)),
            ("error", [self.level().standard_error.hypot(drift * self.mean), 0.0, 0.0]),
            ("error_1", through(0.0, first)),
            ("error_2", through(0.0, second)),
        ];
        let terms = parts.into_iter().flat_map(|(part, values)| {
            ["constant", "load_1", "load_2"].into_iter().zip(values).map(move |(input, value)| FitTerm {
                part,
                input,
                value,
            })
        });
        terms.filter(|term| term.value != 0.0 && term.value.is_finite()).collect()
    }
}

/// Least squares that start from the assumed slopes. Returns the slopes and their covariance.
fn by_load(own: &Moments, scatter: &Scatter, noise: f64) -> ([f64; 2], Matrix) {
    let assumed = [0, 1].map(|at| {
        let (unit, (slope, error)) = (own.mean[FIGURE] / (1.0 + own.mean[at]), STEP_BY_LOAD[at]);
        (slope * unit, (error * unit).powi(-2))
    });
    let seen = scatter.products.map(|row| row.map(|product| product / noise));
    let (a, b, c) = (seen[0][0] + assumed[0].1, seen[0][1], seen[1][1] + assumed[1].1);
    let inverse = [[c, -b], [-b, a]].map(|row| row.map(|entry| entry / (a * c - b * b)));
    let pull = [0, 1].map(|at| seen[at][FIGURE] + assumed[at].0 * assumed[at].1);
    let slopes = inverse.map(|row| dot(row, pull));
    let spread = scatter.products[0][0] / scatter.weight / (WIDE_LOAD * (1.0 + own.mean[0])).powi(2);
    let doubt = CORRECTION_ERROR.powi(2) / (1.0 + spread);
    (slopes, [0, 1].map(|row| [0, 1].map(|column| inverse[row][column] + doubt * slopes[row] * slopes[column])))
}

fn dot<const N: usize>(a: [f64; N], b: [f64; N]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

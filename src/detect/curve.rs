//! A signal's normal value as a function of load, with no formula assumed.

use serde::{Deserialize, Serialize};

use super::tuning::{BIN_WIDTH, FULL_BIN_ROUNDS, MOVED_BIN_ROUNDS, SWING_ROUNDS};
use crate::signal::Shape;

/// Two measures of load, as logarithms. One that is not used is always zero.
pub type Position = [f64; 2];

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub slope: f64,
    /// Its standard error, which grows quickly away from the loads that were seen.
    pub std_error: f64,
}

/// The count, mean load, mean value and mean second load of the rounds at similar loads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bin(f64, f64, f64, #[serde(default)] f64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Curve(Vec<Bin>);

impl Curve {
    /// Adds a round. A `settled` curve learns only at loads that it hardly knows, so that it cannot follow a slow
    /// regression.
    pub fn add(&mut self, position: Position, value: f64, settled: bool) {
        let slot = |position: Position| position.map(|load| (load / BIN_WIDTH).floor() as i32);
        match self.0.iter_mut().find(|bin| slot([bin.1, bin.3]) == slot(position)) {
            Some(Bin(count, ..)) if settled && *count >= FULL_BIN_ROUNDS => {}
            Some(Bin(count, first, mean, second)) => {
                *count += 1.0;
                for (mean, value) in [(first, position[0]), (second, position[1]), (mean, value)] {
                    *mean += (value - *mean) / *count;
                }
            }
            None => self.0.push(Bin(1.0, position[0], value, position[1])),
        }
    }

    /// Fits a plane around `position`. A bin counts for less the fewer its rounds, and the more that the curve
    /// could have bent on the way to it. `noise` and `drift` are variances.
    pub fn at(&self, position: Position, shape: Shape, noise: f64, drift: f64) -> Estimate {
        // Weighted least squares for the value and the two slopes, which start from what is assumed of them.
        let prior = shape.slope_std_error.powi(-2);
        let (mut w, mut wx, mut wv, mut wxx, mut wxv, mut wvv) = (0.0, 0.0, 0.0, prior, 0.0, prior);
        let (mut wy, mut wxy, mut wvy) = (0.0, prior * shape.slope, prior * shape.slope);
        for &Bin(count, first, mean, second) in &self.0 {
            let (x, v) = (first - position[0], second - position[1]);
            let bend = shape.bend * (x * x + v * v);
            let weight = count / (noise + drift * count.min(SWING_ROUNDS) + bend * bend * count);
            (w, wx, wv) = (w + weight, wx + weight * x, wv + weight * v);
            (wxx, wxv, wvv) = (wxx + weight * x * x, wxv + weight * x * v, wvv + weight * v * v);
            (wy, wxy, wvy) = (wy + weight * mean, wxy + weight * x * mean, wvy + weight * v * mean);
        }
        // The second slope is eliminated, which leaves a line.
        let (w, wx, wxx) = (w - wv * wv / wvv, wx - wv * wxv / wvv, wxx - wxv * wxv / wvv);
        let (wy, wxy) = (wy - wv * wvy / wvv, wxy - wxv * wvy / wvv);
        let determinant = w * wxx - wx * wx;
        Estimate {
            value: (wxx * wy - wx * wxy) / determinant,
            slope: (w * wxy - wx * wy) / determinant,
            std_error: (wxx / determinant).sqrt(),
        }
    }

    /// Over all rounds.
    pub fn mean(&self) -> f64 {
        self.mean_of(|bin| bin.2)
    }

    /// Of the first measure of load.
    pub fn mean_load(&self) -> f64 {
        self.mean_of(|bin| bin.1)
    }

    /// Of the first measure of load.
    pub fn highest_load(&self) -> f64 {
        self.0.iter().map(|bin| bin.1).fold(f64::NEG_INFINITY, f64::max)
    }

    fn mean_of(&self, figure: fn(&Bin) -> f64) -> f64 {
        self.0.iter().map(|bin| bin.0 * figure(bin)).sum::<f64>() / self.0.iter().map(|bin| bin.0).sum::<f64>()
    }

    pub fn shift(&mut self, by: f64) {
        self.0.iter_mut().for_each(|Bin(_, _, mean, _)| *mean += by);
    }

    /// Lets new rounds soon correct it.
    pub fn loosen(&mut self) {
        self.0.iter_mut().for_each(|Bin(count, ..)| *count = count.min(MOVED_BIN_ROUNDS));
    }

    pub fn is_sound(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|bin| bin.0 >= 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape { slope: 0.3, slope_std_error: 0.25, bend: 0.12 };

    fn parabola() -> Curve {
        let mut curve = Curve::default();
        for step in 0..2000 {
            let load = 1.0 + f64::from(step) / 1000.0;
            curve.add([load, 0.0], 0.1 * load * load, false);
        }
        curve
    }

    #[test]
    fn it_is_close_at_seen_loads_and_unsure_at_others() {
        let (seen, unseen) = (parabola().at([2.0, 0.0], SHAPE, 1e-4, 0.0), parabola().at([5.0, 0.0], SHAPE, 1e-4, 0.0));
        assert!((seen.value - 0.4).abs() < 0.005 && seen.std_error < 0.005, "{seen:?}");
        assert!((unseen.value - 2.5).abs() < 2.0 * unseen.std_error, "{unseen:?}");
    }

    #[test]
    fn each_measure_of_load_gets_its_own_slope() {
        let mut curve = Curve::default();
        for step in 0..2500 {
            let position = [step / 50, step % 50].map(|n| 1.0 + f64::from(n) / 40.0);
            curve.add(position, 0.05 * position[0] + 0.5 * position[1], false);
        }
        let estimate = curve.at([1.2, 2.0], SHAPE, 1e-4, 0.0);
        assert!((estimate.value - 1.06).abs() < 0.005 && (estimate.slope - 0.05).abs() < 0.01, "{estimate:?}");
    }

    #[test]
    fn a_settled_curve_stays_put() {
        let mut curve = Curve::default();
        (0..400).for_each(|_| curve.add([1.0, 0.0], 2.0, true));
        (0..400).for_each(|_| curve.add([1.0, 0.0], 3.0, true));
        assert!((curve.at([1.0, 0.0], SHAPE, 1e-4, 0.0).value - 2.0).abs() < 1e-9);
    }
}

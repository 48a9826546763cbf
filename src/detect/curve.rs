//! A gauge's normal value as a function of load, with no formula assumed.

use serde::{Deserialize, Serialize};

/// In the logarithm of load: each bin holds loads about 1.4 times those of the last.
const BIN_WIDTH: f64 = 0.35;
/// A bin with this many rounds can stop learning.
const FULL: f64 = 400.0;
/// About how many rounds share one swing of the wander, so that they do not average it out.
const SWING_ROUNDS: f64 = 30.0;

/// What is assumed of a curve where it has no rounds, in the logarithms of value and load.
#[derive(Clone, Copy)]
pub struct Shape {
    pub slope: f64,
    pub slope_doubt: f64,
    /// How far it may leave a straight line, one unit of load away.
    pub bend: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f64,
    pub slope: f64,
    /// Its standard error, which grows quickly away from the loads that were seen.
    pub doubt: f64,
}

/// The count, mean load and mean value of the rounds at similar loads.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Bin(f64, f64, f64);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Curve(Vec<Bin>);

impl Curve {
    /// Adds a round. A `settled` curve learns only at loads that it hardly knows, so that it cannot follow a creep.
    pub fn add(&mut self, load: f64, value: f64, settled: bool) {
        let slot = |load: f64| (load / BIN_WIDTH) as u32;
        match self.0.iter_mut().find(|bin| slot(bin.1) == slot(load)) {
            Some(Bin(count, ..)) if settled && *count >= FULL => {}
            Some(Bin(count, mean_load, mean)) => {
                *count += 1.0;
                *mean_load += (load - *mean_load) / *count;
                *mean += (value - *mean) / *count;
            }
            None => self.0.push(Bin(1.0, load, value)),
        }
    }

    /// Fits a line around `load`. A bin counts for less the fewer its rounds, and the more that the curve
    /// could have bent on the way to it. `noise` and `wander` are variances.
    pub fn at(&self, load: f64, shape: Shape, noise: f64, wander: f64) -> Estimate {
        let slope_weight = shape.slope_doubt.powi(-2);
        let (mut w, mut wx, mut wxx, mut wy, mut wxy) = (0.0, 0.0, slope_weight, 0.0, slope_weight * shape.slope);
        for &Bin(count, mean_load, mean) in &self.0 {
            let x = mean_load - load;
            let bend = shape.bend * x * x;
            let weight = count / (noise + wander * count.min(SWING_ROUNDS) + bend * bend * count);
            w += weight;
            wx += weight * x;
            wxx += weight * x * x;
            wy += weight * mean;
            wxy += weight * x * mean;
        }
        let determinant = w * wxx - wx * wx;
        Estimate {
            value: (wxx * wy - wx * wxy) / determinant,
            slope: (w * wxy - wx * wy) / determinant,
            doubt: (wxx / determinant).sqrt(),
        }
    }

    /// Moves the whole curve, and lets new rounds soon correct it.
    pub fn shift(&mut self, by: f64) {
        for Bin(count, _, mean) in &mut self.0 {
            *count = count.min(5.0);
            *mean += by;
        }
    }

    pub fn is_sound(&self) -> bool {
        !self.0.is_empty() && self.0.iter().all(|bin| bin.0 >= 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHAPE: Shape = Shape { slope: 0.3, slope_doubt: 0.25, bend: 0.12 };

    fn parabola() -> Curve {
        let mut curve = Curve::default();
        for step in 0..2000 {
            let load = 1.0 + f64::from(step) / 1000.0;
            curve.add(load, 0.1 * load * load, false);
        }
        curve
    }

    #[test]
    fn it_is_close_at_seen_loads_and_unsure_at_others() {
        let (seen, unseen) = (parabola().at(2.0, SHAPE, 1e-4, 0.0), parabola().at(5.0, SHAPE, 1e-4, 0.0));
        assert!((seen.value - 0.4).abs() < 0.005 && seen.doubt < 0.005, "{seen:?}");
        assert!((unseen.value - 2.5).abs() < 2.0 * unseen.doubt, "{unseen:?}");
    }

    #[test]
    fn a_settled_curve_stays_put() {
        let mut curve = Curve::default();
        (0..400).for_each(|_| curve.add(1.0, 2.0, true));
        (0..400).for_each(|_| curve.add(1.0, 3.0, true));
        assert!((curve.at(1.0, SHAPE, 1e-4, 0.0).value - 2.0).abs() < 1e-9);
    }
}

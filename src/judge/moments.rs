//! Weighted means and covariances in constant space. Two sets of them can be merged.

use std::array::from_fn;

use serde::{Deserialize, Serialize};

use crate::signal::{LOADS, Loads};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Mean {
    pub weight: f64,
    pub value: f64,
}

impl Mean {
    pub fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        if other.weight > 0.0 {
            self.value += (other.value - self.value) * other.weight / self.weight;
        }
    }

    /// Older values fade once the weight has reached `memory`.
    pub fn add(&mut self, other: Self, memory: f64) {
        self.merge(other);
        self.weight = self.weight.min(memory);
    }
}

/// The values of one load that were seen.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

/// Of a figure and its loads. The figure is counted in units of its mean, so a factor on it only moves `level`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    /// In rounds of the usual noise.
    pub weight: f64,
    /// The logarithm of the figure's mean.
    pub level: f64,
    pub loads: [Option<Seen>; LOADS],
    /// Of each load with each other, and with the figure.
    pub covariance: [[f64; LOADS]; LOADS],
    pub with_figure: [f64; LOADS],
}

impl Moments {
    pub fn point(weight: f64, level: f64, loads: Loads) -> Self {
        let loads = loads.map(|load| load.map(|load| Seen { min: load, mean: load, max: load }));
        Self { weight, level, loads, ..Self::default() }
    }

    pub fn mean_loads(&self) -> Loads {
        self.loads.map(|seen| Some(seen?.mean))
    }

    /// From its mean loads. A load that either lacks is taken to be the same.
    pub fn distance_to(&self, loads: Loads) -> [f64; LOADS] {
        from_fn(|at| loads[at].zip(self.loads[at]).map_or(0.0, |(load, seen)| load - seen.mean))
    }

    pub fn merge(&mut self, other: &Self) {
        if self.weight <= 0.0 {
            *self = *other;
        } else if other.weight > 0.0 {
            let (factor, weight) = ((other.level - self.level).exp(), other.weight);
            let (share, apart) = (weight / (self.weight + weight), self.distance_to(other.mean_loads()));
            let mix = |own: f64, theirs: f64, between: f64| (1.0 - share) * (own + share * between) + share * theirs;
            let mean = mix(1.0, factor, 0.0);
            for (row, from_mean) in apart.into_iter().enumerate() {
                let (own, theirs) = (self.covariance[row], other.covariance[row]);
                self.covariance[row] = from_fn(|at| mix(own[at], theirs[at], from_mean * apart[at]));
                self.with_figure[row] =
                    mix(self.with_figure[row], factor * other.with_figure[row], from_mean * (factor - 1.0)) / mean;
                self.loads[row] = Seen::mix(self.loads[row], other.loads[row], share);
            }
            (self.weight, self.level) = (self.weight + weight, self.level + mean.ln());
        }
    }

    /// The mean of groups that each have a level of their own, so only the covariances within them count. The shares
    /// add up to 1.
    pub fn blend<'a>(parts: impl Iterator<Item = (f64, &'a Self)>) -> Self {
        let (mut all, mut total, mut variance) = (Self::default(), 0.0, 0.0);
        for (share, part) in parts {
            (total, variance) = (total + share, variance + share * share / part.weight);
            all.level += share * part.level;
            for row in 0..LOADS {
                all.covariance[row] = from_fn(|at| all.covariance[row][at] + share * part.covariance[row][at]);
                all.with_figure[row] += share * part.with_figure[row];
                all.loads[row] = Seen::mix(all.loads[row], part.loads[row], share / total);
            }
        }
        Self { weight: variance.recip(), ..all }
    }
}

impl Seen {
    fn mix(own: Option<Self>, other: Option<Self>, share: f64) -> Option<Self> {
        let mix = |(a, b): (Self, Self)| Self {
            min: a.min.min(b.min),
            mean: a.mean + share * (b.mean - a.mean),
            max: a.max.max(b.max),
        };
        own.zip(other).map(mix).or(own).or(other)
    }
}

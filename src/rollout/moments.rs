//! Weighted means and scatter of a figure and of two measures of load, in constant space.

use serde::{Deserialize, Serialize};

use super::tuning::{MEMORY_ROUNDS, ROUND_NOISE};

/// The index of the figure, after the two loads.
pub const FIGURE: usize = 2;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    pub rounds: f64,
    /// The sum of the rounds' inverse variances.
    pub weight: f64,
    pub mean: [f64; 3],
    /// Weighted sums of products of the distances from the mean.
    products: [[f64; 3]; 3],
}

/// How rounds lie around their own groups' means.
#[derive(Clone, Copy, Default)]
pub struct Scatter {
    pub degrees_of_freedom: f64,
    pub weight: f64,
    pub products: [[f64; 3]; 3],
}

impl Moments {
    /// `error` is the share by which the round says that `value` may be off.
    pub fn add(&mut self, load: [f64; 2], value: f64, error: f64) {
        let (mean, weight) = ([load[0], load[1], value], (ROUND_NOISE.powi(2) + error.powi(2)).recip());
        if value > 0.0 && weight > 0.0 && mean.iter().all(|number| (0.0..1e9).contains(number)) {
            self.merge(&Self { rounds: 1.0, weight, mean, products: Default::default() });
            let kept = (MEMORY_ROUNDS / self.rounds).min(1.0);
            (self.rounds, self.weight) = (kept * self.rounds, kept * self.weight);
            self.products.iter_mut().flatten().for_each(|product| *product *= kept);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if other.weight <= 0.0 {
            return;
        }
        let share = other.weight / (self.weight + other.weight);
        let apart: [f64; 3] = std::array::from_fn(|at| other.mean[at] - self.mean[at]);
        for (row, products) in self.products.iter_mut().enumerate() {
            for (column, product) in products.iter_mut().enumerate() {
                *product += other.products[row][column] + self.weight * share * apart[row] * apart[column];
            }
            self.mean[row] += share * apart[row];
        }
        (self.rounds, self.weight) = (self.rounds + other.rounds, self.weight + other.weight);
    }

    /// Each side's mean over several workloads. Both sides give a workload the same share, so the mix cancels.
    pub fn blend(pairs: &[[Self; 2]]) -> [Self; 2] {
        let weight = |[old, new]: &[Self; 2]| old.weight * new.weight / (old.weight + new.weight);
        let total: f64 = pairs.iter().map(weight).sum();
        [0, 1].map(|side| {
            let parts = || pairs.iter().map(|pair| (weight(pair) / total, &pair[side]));
            Self {
                rounds: parts().map(|(_, part)| part.rounds).sum(),
                weight: parts().map(|(share, part)| share * share / part.weight).sum::<f64>().recip(),
                mean: std::array::from_fn(|at| parts().map(|(share, part)| share * part.mean[at]).sum()),
                products: Default::default(),
            }
        })
    }
}

impl<'a> FromIterator<&'a Moments> for Scatter {
    fn from_iter<I: IntoIterator<Item = &'a Moments>>(groups: I) -> Self {
        let mut all = Self::default();
        for group in groups {
            all.degrees_of_freedom += (group.rounds - 1.0).max(0.0);
            all.weight += group.weight;
            all.products.iter_mut().flatten().zip(group.products.iter().flatten()).for_each(|(sum, more)| *sum += more);
        }
        all
    }
}

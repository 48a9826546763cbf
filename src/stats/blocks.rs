//! The error of a long series' mean, when neighbouring values are alike, as requests that share a batch are.

use serde::{Deserialize, Serialize};

use super::Estimate;

const MOST_BLOCKS: usize = 128;

/// A series as the sums and counts of its consecutive blocks, which grow so that they stay few.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Blocks(Vec<(f64, u64)>);

impl Blocks {
    pub fn push(&mut self, value: f64) {
        if let [(_, size), .., (sum, count)] = &mut self.0[..]
            && count < size
        {
            (*sum, *count) = (*sum + value, *count + 1);
            return;
        }
        if self.0.len() >= MOST_BLOCKS {
            self.0 = self.grouped(MOST_BLOCKS / 2);
        }
        self.0.push((value, 1));
    }

    /// Adds a series that ran at the same time, so that blocks of the same moment stay together.
    pub fn merge(&mut self, other: &Self) {
        let (long, short) = if self.0.len() >= other.0.len() { (&*self, other) } else { (other, &*self) };
        let mut merged = long.0.clone();
        spread(&short.0, &mut merged);
        self.0 = merged;
    }

    /// The mean, with an error taken from how the means of up to `groups` stretches differ.
    pub fn estimate(&self, groups: usize) -> Option<Estimate> {
        let groups = self.grouped(groups);
        let (sum, count) = groups.iter().fold((0.0, 0.0), |(s, c), &(sum, count)| (s + sum, c + count as f64));
        let (mean, number) = (sum / count, groups.len() as f64);
        let squares: f64 = groups.iter().map(|&(sum, count)| (sum - mean * count as f64).powi(2)).sum();
        let standard_error = (squares * number / (number - 1.0)).sqrt() / count;
        mean.is_finite().then_some(Estimate { mean, standard_error, degrees_of_freedom: number - 1.0 })
    }

    fn grouped(&self, groups: usize) -> Vec<(f64, u64)> {
        let mut grouped = vec![(0.0, 0); groups.min(self.0.len())];
        spread(&self.0, &mut grouped);
        grouped
    }
}

impl FromIterator<f64> for Blocks {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut blocks = Self::default();
        values.into_iter().for_each(|value| blocks.push(value));
        blocks
    }
}

/// Adds each block to the one that stands at the same share of the way along.
fn spread(blocks: &[(f64, u64)], into: &mut [(f64, u64)]) {
    let places = into.len();
    for (at, &(sum, count)) in blocks.iter().enumerate() {
        if let Some(block) = into.get_mut(at * places / blocks.len()) {
            *block = (block.0 + sum, block.1.saturating_add(count));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_series_keeps_its_mean_in_few_blocks() {
        let blocks: Blocks = (0..100_000).map(f64::from).collect();
        assert!(blocks.0.len() <= MOST_BLOCKS);
        assert_eq!(blocks.estimate(16).unwrap().mean, 49_999.5);
    }

    #[test]
    fn repeating_each_value_makes_the_mean_no_surer() {
        let values = [1.0, 4.0, 2.0, 9.0];
        let once = Blocks::from_iter(values).estimate(4).unwrap();
        let repeated = Blocks::from_iter(values.into_iter().flat_map(|value| [value; 25])).estimate(4).unwrap();
        assert!((once.standard_error - (38.0f64 / 3.0 / 4.0).sqrt()).abs() < 1e-9);
        assert!((once.standard_error - repeated.standard_error).abs() < 1e-9);
    }
}

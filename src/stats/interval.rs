//! Means, and how sure they are.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// `None` for no values, never zero.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    Some(sum / count).filter(|mean: &f64| mean.is_finite())
}

/// A confidence interval: a 95% one, unless its holder says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// For the mean of two or more independent values, by Student's t.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        let (centre, count) = (mean(values.iter().copied())?, values.len() as f64);
        let variance = values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (count - 1.0);
        Self::around(centre, (variance / count).sqrt(), count - 1.0)
    }

    pub fn around(centre: f64, standard_error: f64, degrees_of_freedom: f64) -> Option<Self> {
        let half = StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()?.inverse_cdf(0.975) * standard_error;
        half.is_finite().then_some(Self { low: centre - half, high: centre + half })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_matches_a_t_table() {
        let interval = Interval::of_mean(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert!((interval.high - (3.0 + 2.776 * 0.5f64.sqrt())).abs() < 1e-3, "{interval:?}");
        assert_eq!((Interval::of_mean(&[1.0]), mean([])), (None, None));
    }
}

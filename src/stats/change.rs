//! How much a figure changed between two measurements, and how sure that is.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::{Interval, mean};

/// The normal quantile of a 99% interval.
const Z: f64 = 2.575_829;

/// A mean. With no degree of freedom, its error is unknown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub mean: f64,
    pub standard_error: f64,
    pub degrees_of_freedom: f64,
}

/// The interval of a single look is a 99% one, so that five changes together are wrong at most one time in twenty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// New / old − 1; for shares, new − old.
    pub change: f64,
    pub interval: Option<Interval>,
}

impl Change {
    /// With no interval.
    pub fn plain(old: f64, new: f64) -> Option<Self> {
        Some(Self { old, new, change: new / old - 1.0, interval: None }).filter(|plain| plain.change.is_finite())
    }

    /// Between independent means, by Welch's t on their logarithms.
    pub fn of_means(old: Estimate, new: Estimate) -> Option<Self> {
        let [a, b] = [old, new].map(|estimate| (estimate.standard_error / estimate.mean).powi(2).max(1e-30));
        let freedom = (a + b).powi(2) / (a * a / old.degrees_of_freedom + b * b / new.degrees_of_freedom);
        let interval = relative((new.mean / old.mean).ln(), (a + b).sqrt(), freedom);
        Some(Self { interval, ..Self::plain(old.mean, new.mean)? })
    }

    /// From (old, new) pairs that were each measured close together, which cancels what drifts.
    pub fn of_pairs(pairs: &[(f64, f64)]) -> Option<Self> {
        let centre = |side: fn(&(f64, f64)) -> f64| mean(pairs.iter().map(|pair| side(pair).ln())).map(f64::exp);
        let plain = Self::plain(centre(|pair| pair.0)?, centre(|pair| pair.1)?)?;
        let (log, count) = (plain.change.ln_1p(), pairs.len() as f64);
        let variance = pairs.iter().map(|(old, new)| ((new / old).ln() - log).powi(2)).sum::<f64>() / (count - 1.0);
        Some(Self { interval: relative(log, (variance / count).sqrt(), count - 1.0), ..plain })
    }

    /// Between two shares, each as (part, whole), by Newcombe's method, which holds at 0% and 100% too.
    pub fn of_shares(old: (u64, u64), new: (u64, u64)) -> Option<Self> {
        let ((old, old_range), (new, new_range)) = (wilson(old)?, wilson(new)?);
        let change = new - old;
        let low = change - (new - new_range.low).hypot(old_range.high - old);
        let high = change + (new_range.high - new).hypot(old - old_range.low);
        Some(Self { old, new, change, interval: Some(Interval { low, high }) })
    }
}

fn relative(log_ratio: f64, standard_error: f64, degrees_of_freedom: f64) -> Option<Interval> {
    // Past a thousand it is the normal distribution, and the search for a quantile only gets slower.
    let freedom = Some(degrees_of_freedom).filter(|&freedom| freedom > 0.99)?.min(1000.0);
    let half = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.995) * standard_error;
    let interval = Interval { low: (log_ratio - half).exp_m1(), high: (log_ratio + half).exp_m1() };
    interval.high.is_finite().then_some(interval)
}

fn wilson((part, whole): (u64, u64)) -> Option<(f64, Interval)> {
    let (share, count) = (part as f64 / whole as f64, whole as f64);
    let centre = (share + Z * Z / (2.0 * count)) / (1.0 + Z * Z / count);
    let half = Z * (share * (1.0 - share) / count + (Z / (2.0 * count)).powi(2)).sqrt() / (1.0 + Z * Z / count);
    half.is_finite().then_some((share, Interval { low: centre - half, high: centre + half }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_cancel_what_both_sides_share() {
        let change = Change::of_pairs(&[(1.0, 1.101), (5.0, 5.495), (20.0, 22.0)]).unwrap();
        let Interval { low, high } = change.interval.unwrap();
        assert!(0.09 < low && low < 0.1 && 0.1 < high && high < 0.11, "{change:?}");
        assert_eq!(Change::of_pairs(&[(1.0, 2.0)]).unwrap().interval, None);
    }

    #[test]
    fn one_failure_in_a_hundred_may_be_chance_but_twenty_are_not() {
        let low = |failed| Change::of_shares((0, 100), (failed, 100)).unwrap().interval.unwrap().low;
        assert!(low(1) < 0.0 && low(20) > 0.0);
        assert_eq!(Change::of_shares((0, 0), (1, 2)), None);
    }
}

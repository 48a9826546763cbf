//! Intervals that hold at every look at once, so that a test may stop as soon as it can decide.
//!
//! Each is a confidence sequence from a mixture of likelihood ratios: for a mean with unknown variance by Lai (1976),
//! and for a share by Robbins (1970).

use statrs::function::beta::ln_beta;

use super::{Change, Interval};

/// The chance that an interval is wrong at any look.
const RISK: f64 = 0.05;
/// The precision of the mixture over a mean. It makes the interval tightest at a few dozen rounds.
const PRECISION: f64 = 2.0;
/// The Beta distribution that mixes over a share. It expects few failures.
const FEW_FAILURES: (f64, f64) = (0.2, 4.0);

impl Change {
    /// `error` is the standard error of the ratio, as a share.
    pub fn at_any_look(old: f64, new: f64, error: f64, degrees_of_freedom: f64) -> Option<Self> {
        let count = degrees_of_freedom + 1.0;
        let root = (RISK * RISK * PRECISION / (count + PRECISION)).powf(count.recip());
        let square = degrees_of_freedom * (count + PRECISION) * (1.0 - root) / ((count + PRECISION) * root - PRECISION);
        let (log, half) = ((new / old).ln(), square.sqrt() * error);
        let interval = Interval { low: (log - half).exp_m1(), high: (log + half).exp_m1() };
        Some(Self { interval: interval.high.is_finite().then_some(interval), ..Self::plain(old, new)? })
    }

    /// Between two shares, each as (part, whole).
    pub fn of_shares_at_any_look(old: (u64, u64), new: (u64, u64)) -> Option<Self> {
        let (before, after) = (share_range(old), share_range(new));
        let interval = Some(Interval { low: after.low - before.high, high: after.high - before.low });
        Some(Self { interval, ..Self::of_shares(old, new)? })
    }
}

fn share_range((part, whole): (u64, u64)) -> Interval {
    let (hits, misses, (a, b)) = (part as f64, whole.saturating_sub(part) as f64, FEW_FAILURES);
    let least = RISK.ln() + ln_beta(a + hits, b + misses) - ln_beta(a, b);
    let edge = |mut outside: f64| {
        let mut inside = hits / (hits + misses);
        for _ in 0..40 {
            let middle = inside.midpoint(outside);
            let is_likely = hits * middle.ln() + misses * (-middle).ln_1p() >= least;
            *if is_likely { &mut inside } else { &mut outside } = middle;
        }
        inside
    };
    Interval { low: edge(0.0), high: edge(1.0) }
}

#[cfg(test)]
mod tests {
    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;

    use super::*;

    #[test]
    fn looking_after_every_value_is_seldom_wrong() {
        let mut random = SmallRng::seed_from_u64(1);
        let (mut means_missed, mut shares_missed) = (0, 0);
        for _ in 0..400 {
            let (mut sum, mut squares, mut hits, mut missed) = (0.0, 0.0, 0, [false; 2]);
            for count in 1..=150u32 {
                let (value, n) = (0.03 * random.sample::<f64, _>(StandardNormal), f64::from(count));
                (sum, squares, hits) =
                    (sum + value, squares + value * value, hits + u64::from(random.random_bool(0.1)));
                let error = ((squares - sum * sum / n) / (n - 1.0) / n).sqrt();
                let interval = Change::at_any_look(1.0, (sum / n).exp(), error, n - 1.0).unwrap().interval;
                missed[0] |= interval.is_some_and(|interval| interval.low > 0.0 || interval.high < 0.0);
                let Interval { low, high } = share_range((hits, count.into()));
                missed[1] |= !(low..=high).contains(&0.1);
            }
            (means_missed, shares_missed) = (means_missed + u32::from(missed[0]), shares_missed + u32::from(missed[1]));
        }
        assert!(
            (1..=22).contains(&means_missed) && (1..=22).contains(&shares_missed),
            "{means_missed} {shares_missed}"
        );
    }

    #[test]
    fn seventy_one_good_requests_rule_out_one_failure_in_twenty() {
        assert!(share_range((0, 70)).high > 0.05 && share_range((0, 71)).high < 0.05);
    }
}

//! What a replica's other workloads say of a gauge. They share its engine, so they share its noise and its changes.

use chrono::{DateTime, Utc};

use super::gauge::Gauge;
use super::track::Track;
use super::tuning::{MOST_SUPPORT, SHARED_SUSPICION};
use super::watch::Watch;
use crate::stats::median;

#[derive(Default)]
pub struct Pool<'a>(pub Vec<&'a Track>);

/// The other workloads' rounds with a reading, and the variance of their noise if any has a baseline.
#[derive(Clone, Copy, Default)]
pub struct PooledNoise {
    pub rounds: f64,
    pub variance: Option<f64>,
}

impl Pool<'_> {
    fn watches(&self, gauge: Gauge) -> impl Iterator<Item = (&Track, &Watch)> {
        self.0.iter().filter_map(move |&track| Some((track, track.watch(gauge)?)))
    }

    pub fn noise(&self, gauge: Gauge) -> PooledNoise {
        let baselines = || self.watches(gauge).map(|(_, watch)| &watch.baseline);
        PooledNoise {
            rounds: baselines().map(|baseline| baseline.rounds_seen()).sum(),
            variance: median(&mut baselines().filter_map(|baseline| baseline.noise_variance()).collect::<Vec<_>>()),
        }
    }

    /// The share of a proof that the others have added to a suspicion which began at `since`. Most must agree.
    pub fn support(&self, gauge: Gauge, since: DateTime<Utc>) -> f64 {
        let judging = self.watches(gauge).filter(|(_, watch)| watch.is_judging());
        let proof =
            |(track, watch): (&Track, &Watch)| if track.last_round >= Some(since) { watch.proof() } else { 0.0 };
        let mut proofs: Vec<f64> = judging.map(proof).collect();
        (median(&mut proofs).unwrap_or_default() * proofs.len().min(2) as f64).min(MOST_SUPPORT)
    }

    /// Whether another workload has seen something since this one's last round, which this one should look at too.
    pub fn has_news_for(&self, track: &Track) -> bool {
        let onset = |gauge: Gauge, watch: &Watch| {
            let is_shared = gauge.control().is_none() && watch.proof() >= SHARED_SUSPICION;
            watch.alarm_since().or(watch.suspicious_since().filter(|_| is_shared))
        };
        let mut gauges = Gauge::ALL.into_iter().filter(|&gauge| track.watch(gauge).is_some_and(Watch::is_judging));
        gauges.any(|gauge| self.watches(gauge).any(|(_, watch)| onset(gauge, watch) > track.last_round))
    }
}

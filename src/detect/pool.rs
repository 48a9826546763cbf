//! What a replica's other workloads say of a signal. They share its engine, so they share its noise and its changes.

use chrono::{DateTime, Utc};

use super::change::ChangeDetector;
use super::series::SeriesDetector;
use super::tuning::{MOST_SUPPORT, SHARED_SUSPICION};
use crate::signal::Signal;
use crate::stats::median;

#[derive(Default)]
pub struct Pool<'a>(pub Vec<&'a SeriesDetector>);

/// The other workloads' rounds with a reading, and the variance of their noise if any has a baseline.
#[derive(Clone, Copy, Default)]
pub struct PooledNoise {
    pub rounds: f64,
    pub variance: Option<f64>,
}

impl Pool<'_> {
    fn signals(&self, signal: Signal) -> impl Iterator<Item = (&SeriesDetector, &ChangeDetector)> {
        self.0.iter().filter_map(move |&detector| Some((detector, detector.signal(signal)?)))
    }

    pub fn noise(&self, signal: Signal) -> PooledNoise {
        let baselines = || self.signals(signal).map(|(_, state)| &state.baseline);
        PooledNoise {
            rounds: baselines().map(|baseline| baseline.rounds_seen()).sum(),
            variance: median(&mut baselines().filter_map(|baseline| baseline.noise_variance()).collect::<Vec<_>>()),
        }
    }

    /// The evidence (1 is an alarm) that the others add to a suspicion which began at `since`. Most must agree.
    pub fn support(&self, signal: Signal, since: DateTime<Utc>) -> f64 {
        let judging = self.signals(signal).filter(|(_, state)| state.is_judging());
        let proof = |(detector, state): (&SeriesDetector, &ChangeDetector)| {
            if detector.last_round >= Some(since) { state.proof() } else { 0.0 }
        };
        let mut proofs: Vec<f64> = judging.map(proof).collect();
        (median(&mut proofs).unwrap_or_default() * proofs.len().min(2) as f64).min(MOST_SUPPORT)
    }

    /// Whether another workload has seen something since this one's last round, which this one should look at too.
    pub fn has_news_for(&self, detector: &SeriesDetector) -> bool {
        let onset = |signal: Signal, state: &ChangeDetector| {
            let is_shared = signal.control().is_none() && state.proof() >= SHARED_SUSPICION;
            state.alarm_since().or(state.suspicious_since().filter(|_| is_shared))
        };
        let mut signals =
            Signal::ALL.into_iter().filter(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging));
        signals.any(|signal| self.signals(signal).any(|(_, state)| onset(signal, state) > detector.last_round))
    }
}

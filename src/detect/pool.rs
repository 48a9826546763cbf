//! What a replica's other workloads say of a signal. They share its engine, so they share its noise and its changes.

use chrono::{DateTime, Utc};

use super::failing::Failing;
use super::series::SeriesDetector;
use crate::judge::{ChangeDetector, Siblings, TUNING};
use crate::signal::Signal;
use crate::stats::{mean, median};

#[derive(Default)]
pub struct Pool<'a>(pub Vec<&'a SeriesDetector>);

impl Pool<'_> {
    fn signals(&self, signal: Signal) -> impl Iterator<Item = (&SeriesDetector, &ChangeDetector)> {
        self.0.iter().filter_map(move |&detector| Some((detector, detector.signal(signal)?)))
    }

    pub fn siblings(&self, signal: Signal) -> Siblings {
        let baselines = || self.signals(signal).map(|(_, state)| &state.baseline);
        Siblings {
            rounds: baselines().map(|baseline| baseline.rounds()).sum(),
            noise: median(&mut Vec::from_iter(baselines().filter_map(|baseline| Some(baseline.fit()?.noise(signal))))),
        }
    }

    /// But for what has been accepted.
    pub fn failing(&self) -> impl Iterator<Item = &Failing> {
        self.0.iter().filter_map(|detector| detector.unaccepted_failing())
    }

    /// Over their last rounds.
    pub fn stall_ratio(&self) -> Option<f64> {
        mean(self.signals(Signal::Step).map(|(detector, _)| detector.stalls.last))
    }

    pub fn likely_since(&self, signal: Signal) -> Option<DateTime<Utc>> {
        self.signals(signal).filter_map(|(_, state)| state.likely_since()).min()
    }

    /// The evidence (1 is an alarm) that the others add to a suspicion which began at `since`. Most must agree.
    pub fn support(&self, signal: Signal, since: DateTime<Utc>) -> f64 {
        let judging = self.signals(signal).filter(|(_, state)| state.is_judging());
        let proof = |(detector, state): (&SeriesDetector, &ChangeDetector)| {
            if detector.last_round >= Some(since) { state.evidence() } else { 0.0 }
        };
        let mut proofs: Vec<f64> = judging.map(proof).collect();
        (median(&mut proofs).unwrap_or_default() * proofs.len().min(2) as f64).min(TUNING.likely)
    }

    /// Whether another workload has seen something since this one's last round, which this one should look at too.
    pub fn has_news_for(&self, detector: &SeriesDetector) -> bool {
        let onset = |signal: Signal, state: &ChangeDetector| {
            if signal.traits().control.is_none() { state.likely_since() } else { state.alarm_since() }
        };
        let mut signals =
            Signal::ALL.into_iter().filter(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging));
        signals.any(|signal| self.signals(signal).any(|(_, state)| onset(signal, state) > detector.last_round))
            || self.failing().any(|other| Some(other.since) > detector.last_round)
    }
}

//! Which of a replica's rounds have a burst.
//!
//! A burst holds up every other stream for about a third of its own time, and for two thirds once masks outlast the
//! forward pass. So what is limited is the share of the time for which bursts are in flight.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::detect::{BurstNeed, Key, key};
use crate::model::Series;
use crate::probe::Look;

/// That share on the default schedule, and on one that the user chose.
const DEFAULT_SHARE: f64 = 0.02;
const OWN_SCHEDULE_SHARE: f64 = 0.1;
/// At rest on the default schedule, bursts spend no more tokens than this, in and out.
pub const BURST_TOKENS_A_DAY: f64 = 1_600_000.0;
/// At rest on the user's own schedule, no more than one in so many of the replica's rounds has a burst.
pub const ROUNDS_A_BURST: u32 = 6;
/// So many bursts may be brought forward, to raise or end an alarm. Each one that waits its time allows another.
const MAX_HURRIED: u32 = 12;
/// No burst lasts this long. A stored figure that says so is damaged.
const MAX_IN_FLIGHT: Duration = Duration::from_secs(3600);
const SMOOTHING: f64 = 0.125;

/// Only the default schedule has to save tokens, and only while nothing is in question.
pub fn look(need: BurstNeed, is_adaptive: bool) -> Look {
    if need == BurstNeed::Rest && is_adaptive { Look::Glance } else { Look::Full }
}

fn quiet_after(in_flight: Duration, is_adaptive: bool) -> Duration {
    in_flight.min(MAX_IN_FLIGHT).div_f64(if is_adaptive { DEFAULT_SHARE } else { OWN_SCHEDULE_SHARE })
}

#[derive(Clone, Default)]
pub struct BurstPacer {
    /// No burst comes before the first unless it is brought forward, and none at rest before the second.
    not_before: Option<[Instant; 2]>,
    rounds_since: u32,
    /// The rounds that have let a burst pass since it fell due.
    passed: usize,
    hurried: u32,
    /// Smoothed, so that glances and pairs of bursts come at an even pace.
    tokens: Option<f64>,
    /// The series that have had a burst, the one that has waited longest first.
    order: Vec<Key>,
    /// Those that are not at rest, and were refused. They go first.
    refused: HashSet<Key>,
}

/// What a round's bursts took.
pub struct BurstCost {
    pub in_flight: Duration,
    pub tokens: f64,
}

impl BurstPacer {
    /// A daemon that has restarted keeps quiet after its `last` burst, for which this gives the age and the time in flight.
    pub fn recall(&mut self, last: impl FnOnce() -> Option<(Duration, Duration)>, is_adaptive: bool, now: Instant) {
        self.not_before = self.not_before.or_else(|| {
            let (age, in_flight) = last()?;
            Some([now + quiet_after(in_flight, is_adaptive).checked_sub(age)?; 2])
        });
    }

    /// Counts a round, and says whether it is to have a burst. The workloads take turns.
    pub fn is_due(&mut self, series: &Series, need: BurstNeed, is_adaptive: bool, now: Instant) -> bool {
        self.rounds_since = self.rounds_since.saturating_add(1);
        let [is_quiet, is_rested] = self.not_before.map_or([true; 2], |times| times.map(|time| now >= time));
        let rank = self.order.iter().position(|other| *other == key(series));
        self.refused.remove(&key(series));
        match (need, rank) {
            (BurstNeed::Now, _) if !is_quiet && self.hurried < MAX_HURRIED => true,
            (BurstNeed::Rest, Some(rank)) => {
                let is_due =
                    is_rested && self.refused.is_empty() && (is_adaptive || self.rounds_since >= ROUNDS_A_BURST);
                self.passed += usize::from(is_due);
                is_due && rank < self.order.len() / 2 + self.passed
            }
            _ => {
                self.refused.extend((!is_quiet).then(|| key(series)));
                is_quiet
            }
        }
    }

    /// Takes note of bursts that ended `now`.
    pub fn finish(&mut self, series: &Series, cost: BurstCost, is_adaptive: bool, now: Instant) {
        let is_hurried = self.not_before.is_some_and(|[quiet, _]| now < quiet + cost.in_flight);
        let quiet = quiet_after(cost.in_flight, is_adaptive);
        let tokens =
            *self.tokens.insert(self.tokens.map_or(cost.tokens, |mean| mean + SMOOTHING * (cost.tokens - mean)));
        let days = if is_adaptive { (tokens / BURST_TOKENS_A_DAY).min(1.0) } else { 0.0 };
        let rest = Duration::from_secs_f64(86_400.0 * days);
        // A burst waits for a round, and for its workload's turn. The next one makes up for that.
        let late = self.not_before.map_or(Duration::ZERO, |[_, due]| now.saturating_duration_since(due).min(rest / 2));
        self.not_before = Some([now + quiet, now + quiet.max(rest - late)]);
        (self.rounds_since, self.passed, self.hurried) =
            (0, 0, if is_hurried { self.hurried + 1 } else { self.hurried.saturating_sub(1) });
        self.order.retain(|other| *other != key(series));
        self.order.push(key(series));
    }

    /// The server has restarted, perhaps as another release, so each workload is due again.
    pub fn start_again(&mut self) {
        self.order.clear();
    }

    pub fn keep_only(&mut self, is_probed: impl Fn(&Key) -> bool) {
        self.order.retain(&is_probed);
        self.refused.retain(is_probed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::tests::{at, series};

    /// The workloads that had a burst, in rounds that take turns every so many seconds for a day.
    fn bursts(workloads: usize, seconds: u64, need: BurstNeed, is_adaptive: bool) -> Vec<usize> {
        let mut pacer = BurstPacer::default();
        let has_burst = |&round: &u64| {
            let series = Series { workload: (round as usize % workloads).to_string().as_str().into(), ..series("t") };
            let (now, cost) =
                (at(round * seconds).instant, BurstCost { in_flight: Duration::from_secs(3), tokens: 8e3 });
            pacer
                .is_due(&series, need, is_adaptive, now)
                .then(|| pacer.finish(&series, cost, is_adaptive, now))
                .is_some()
        };
        (0..86_400 / seconds).filter(has_burst).map(|round| round as usize % workloads).collect()
    }

    #[test]
    fn at_rest_every_workload_has_its_turn_and_the_tokens_last_the_day() {
        for (workloads, seconds, is_adaptive, counts) in
            [(1, 60, true, 195..=205), (5, 12, true, 195..=210), (20, 70, true, 180..=220), (6, 60, false, 200..=245)]
        {
            let bursts = bursts(workloads, seconds, BurstNeed::Rest, is_adaptive);
            assert!(counts.contains(&bursts.len()), "{workloads}: {}", bursts.len());
            assert!((0..workloads).all(|one| bursts[bursts.len() / 2..].contains(&one)), "{workloads}: {bursts:?}");
        }
    }

    #[test]
    fn a_workload_that_is_learning_goes_before_those_at_rest() {
        let mut pacer = BurstPacer::default();
        let [resting, learning] = ["resting", "learning"].map(|name| Series { workload: name.into(), ..series("t") });
        let cost = BurstCost { in_flight: Duration::from_secs(1), tokens: 0.0 };
        pacer.finish(&resting, cost, true, at(0).instant);
        let mut is_due = |series, need, seconds| pacer.is_due(series, need, true, at(seconds).instant);
        assert!(!is_due(&learning, BurstNeed::Soon, 10) && !is_due(&resting, BurstNeed::Rest, 100));
        // If it then sends none, it holds up no other.
        assert!(is_due(&learning, BurstNeed::Soon, 110) && is_due(&resting, BurstNeed::Rest, 120));
    }

    #[test]
    fn a_restart_of_the_daemon_brings_no_burst_forward() {
        let is_due = |age, need| {
            let mut pacer = BurstPacer::default();
            pacer.recall(|| Some((Duration::from_secs(age), Duration::from_secs(3))), true, at(0).instant);
            [0, 141].map(|seconds| pacer.is_due(&series("t"), need, true, at(seconds).instant))
        };
        assert_eq!(is_due(10, BurstNeed::Rest), [false, true]);
        assert_eq!([is_due(151, BurstNeed::Rest), is_due(10, BurstNeed::Now)], [[true; 2]; 2]);
    }

    #[test]
    fn a_suspicion_that_never_ends_gets_at_most_twice_the_bursts_of_learning() {
        let [learning, suspicious] = [BurstNeed::Soon, BurstNeed::Now].map(|need| bursts(1, 20, need, true).len());
        assert_eq!(learning, 86_400 / 160);
        assert!((learning + 1..=2 * learning).contains(&suspicious), "{suspicious}");
    }
}

//! The default schedule: sparse at rest, and quick on suspicion.
//!
//! Every request in a batch waits for a probe's masks, so what is limited is the share of the time for which a replica
//! has probes in flight. A slower server is therefore probed less often.

use std::time::{Duration, Instant};

use crate::model::RESTING_INTERVAL;

/// The share of the time for which probes are in flight at rest. False suspicions add a little, and must fit in 10%.
const RESTING_SHARE: f64 = 0.08;
/// The same while learning or confirming.
const QUICK_SHARE: f64 = 0.3;
const QUICK_INTERVAL: Duration = Duration::from_secs(10);
/// A schedule that keeps probes in flight for more of the time than this leaves the server no rest.
pub const RESTLESS_SHARE: f64 = 0.5;
/// The weight of a round in its series' usual length.
const LENGTH_SMOOTHING: f64 = 0.3;

/// How soon a series should have its next round.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    Rest,
    /// Its last round was skipped or found the server in trouble. It is tried each minute, to see that end.
    Retry,
    /// It is learning, or its next round could raise or end an alarm.
    Quick,
}

/// What the schedule keeps of one series.
#[derive(Clone, Copy, Default)]
pub struct Turns {
    /// When its last turn ended.
    pub last: Option<Instant>,
    /// How long a round usually keeps probes in flight.
    pub length: Option<Duration>,
}

impl Turns {
    pub fn note_length(&mut self, in_flight: Duration) {
        let blend = |usual: Duration| usual.mul_f64(1.0 - LENGTH_SMOOTHING) + in_flight.mul_f64(LENGTH_SMOOTHING);
        self.length = Some(self.length.map_or(in_flight, blend));
    }
}

/// Spaces the rounds of one replica.
pub struct Pacer {
    /// No round starts before this.
    quiet_until: Instant,
    /// Nor does one of a series at rest before this. Quick rounds do not move it, so they crowd out no other series.
    resting_until: Instant,
}

impl Pacer {
    /// `phase`, from 0 to 1, spreads the first rounds of a fleet.
    pub fn new(now: Instant, phase: f64) -> Self {
        let start = now + QUICK_INTERVAL.mul_f64(phase);
        Self { quiet_until: start, resting_until: start }
    }

    /// Of several series that are due together, the one that has waited longest goes first.
    pub fn due(&self, turns: Turns, urgency: Urgency) -> Instant {
        let (interval, replica_is_free) = match urgency {
            Urgency::Rest => (RESTING_INTERVAL, self.quiet_until.max(self.resting_until)),
            Urgency::Retry => (RESTING_INTERVAL, self.quiet_until),
            Urgency::Quick => (QUICK_INTERVAL, self.quiet_until),
        };
        turns.last.map_or(self.quiet_until, |last| replica_is_free.max(last + interval))
    }

    /// Takes note of a round that ended `now`. `urgency` is what it had when it was started.
    pub fn rest_after(&mut self, in_flight: Duration, urgency: Urgency, now: Instant) {
        let after = |share: f64| now + in_flight.mul_f64(share.recip() - 1.0);
        self.quiet_until = after(QUICK_SHARE);
        if urgency == Urgency::Rest {
            self.resting_until = after(RESTING_SHARE);
        }
    }

    /// Takes note of a round that found the replica down. However long it hung, the next is tried within a minute.
    pub fn retry_after(&mut self, in_flight: Duration, now: Instant) {
        self.rest_after(in_flight, Urgency::Retry, now);
        self.quiet_until = self.quiet_until.min(now + RESTING_INTERVAL);
    }
}

/// The usual time between two rounds of each of a replica's series at rest.
pub fn resting_interval(all: &[Turns]) -> Duration {
    let known = || all.iter().filter_map(|turns| turns.length);
    let cycle = known().sum::<Duration>().mul_f64(all.len() as f64 / known().count().max(1) as f64);
    cycle.div_f64(RESTING_SHARE).max(RESTING_INTERVAL)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_that_wants_quick_rounds_crowds_out_no_other() {
        let (start, length) = (Instant::now(), Duration::from_secs(10));
        let (mut pacer, mut all, mut counts, mut now) = (Pacer::new(start, 0.0), [Turns::default(); 2], [0, 0], start);
        let urgencies = [Urgency::Quick, Urgency::Rest];
        while now < start + Duration::from_secs(10_000) {
            let due = |index: usize| pacer.due(all[index], urgencies[index]);
            let index = (0..2).min_by_key(|&index| (due(index), all[index].last)).unwrap();
            now = due(index) + length;
            pacer.rest_after(length, urgencies[index], now);
            (all[index].last, counts[index]) = (Some(now), counts[index] + 1);
        }
        assert!((295..=301).contains(&(counts[0] + counts[1])) && (70..=81).contains(&counts[1]), "{counts:?}");
    }

    #[test]
    fn a_replica_that_hangs_is_tried_each_minute() {
        let now = Instant::now();
        let mut pacer = Pacer::new(now, 0.0);
        pacer.retry_after(Duration::from_secs(120), now);
        assert_eq!(pacer.due(Turns { last: Some(now), length: None }, Urgency::Retry), now + RESTING_INTERVAL);
    }
}

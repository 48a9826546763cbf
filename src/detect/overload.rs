//! A queue that stays long. It is wrong on the first day too, so it needs no baseline.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use crate::model::ServerReading;

/// A queue must be long for this time in a row to be an overload, and short for the second to end one.
const LASTING: TimeDelta = TimeDelta::seconds(29);
const CALM: TimeDelta = TimeDelta::seconds(59);
/// Two long queues with more time between their readings are two peaks.
const MAX_GAP: TimeDelta = TimeDelta::seconds(50);
/// After this time without a reading, the queue is unknown.
const STALE: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overload {
    /// The first reading that showed a long queue, and the last.
    long: Option<[DateTime<Utc>; 2]>,
    /// Of the last reading.
    pub running: f64,
    pub waiting: f64,
    /// `None` if the last reading did not show the queue.
    pub is_long: Option<bool>,
}

impl Overload {
    pub fn observe(&mut self, ServerReading { time, load, is_overloaded, .. }: &ServerReading) {
        let (is_on, since_long) = (self.since().is_some(), self.long.map(|[_, last]| *time - last));
        self.long = match is_overloaded {
            Some(true) if !is_on && since_long > Some(MAX_GAP) => Some([*time; 2]),
            Some(true) => Some([self.long.map_or(*time, |[first, _]| first), *time]),
            Some(false) => self.long.filter(|_| is_on && since_long < Some(CALM)),
            None => self.long.filter(|_| since_long < Some(STALE)),
        };
        self.is_long = *is_overloaded;
        if let Some((running, waiting)) = load.running_requests.zip(load.waiting_requests) {
            (self.running, self.waiting) = (running, waiting);
        }
    }

    pub fn since(&self) -> Option<DateTime<Utc>> {
        self.long.filter(|&[first, last]| last - first >= LASTING).map(|[first, _]| first)
    }

    pub fn is_idle(&self) -> bool {
        self.long.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_must_last_to_be_an_overload_and_stay_short_to_end_it() {
        let (mut overload, mut time) = (Overload::default(), DateTime::UNIX_EPOCH);
        let mut observe = |queue| {
            time += TimeDelta::seconds(15);
            let is_overloaded = (queue != '?').then_some(queue == 'L');
            overload.observe(&ServerReading { time, is_overloaded, ..ServerReading::default() });
            if overload.since().is_some() { '1' } else { '0' }
        };
        assert_eq!(String::from_iter("L???LLsL?LsL????Lssss".chars().map(&mut observe)), "000000000111111111110");
    }
}

//! A wall clock that is not fooled by a step which is soon taken back.

use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

/// Which steps of the wall clock are believed.
#[derive(Clone, Copy)]
pub struct Trust {
    /// One up to this size is believed at once.
    pub harmless: Duration,
    /// A larger one, once it has lasted this long.
    pub patience: Duration,
}

/// It follows the wall clock, and while it doubts that, goes on by the monotonic one.
pub struct SteadyClock {
    believed: DateTime<Utc>,
    at: Instant,
    doubted_since: Option<Instant>,
}

impl SteadyClock {
    pub fn new(believed: DateTime<Utc>, at: Instant) -> Self {
        Self { believed, at, doubted_since: None }
    }

    pub fn read(&mut self, wall: DateTime<Utc>, now: Instant, trust: Trust) -> DateTime<Utc> {
        let passed = TimeDelta::from_std(now - std::mem::replace(&mut self.at, now)).unwrap_or_default();
        self.believed = self.believed.checked_add_signed(passed).unwrap_or(wall);
        let is_near = (wall - self.believed).abs().to_std().is_ok_and(|step| step <= trust.harmless);
        if is_near || now - *self.doubted_since.get_or_insert(now) >= trust.patience {
            (self.believed, self.doubted_since) = (wall, None);
        }
        self.believed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_step_is_believed_only_once_it_has_lasted() {
        let (hour, start) = (Duration::from_secs(3600), Instant::now());
        let time = |hours| DateTime::UNIX_EPOCH + TimeDelta::hours(hours);
        let mut clock = SteadyClock::new(time(0), start);
        // The hours that have passed, those on the wall clock, and those believed.
        for (passed, wall, believed) in
            [(1, 3, 3), (2, 9000, 4), (3, -9000, 5), (4, 6, 6), (5, 9000, 7), (10, 9005, 12), (11, 9006, 9006)]
        {
            let read = clock.read(time(wall), start + hour * passed, Trust { harmless: hour * 2, patience: hour * 6 });
            assert_eq!(read, time(believed), "after {passed} hours");
        }
    }
}

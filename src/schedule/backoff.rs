//! Leaves alone a server that has answered 429 or 503.

use std::time::{Duration, Instant};

use crate::model::{Outcome, Sample};

const LONGEST: Duration = Duration::from_secs(300);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Default)]
pub struct Backoff {
    refusals: u32,
    until: Option<Instant>,
}

impl Backoff {
    pub fn holds(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    /// Learns from a round's requests. `interval` is the usual wait between rounds, from which the wait doubles.
    pub fn observe(&mut self, samples: &[Sample], interval: Duration, now: Instant) {
        let refusals =
            || samples.iter().filter(|sample| sample.outcome == Outcome::RateLimited || sample.status == Some(503));
        if refusals().next().is_none() {
            self.refusals = 0;
            return;
        }
        let doubled = interval.saturating_mul(1 << self.refusals.min(20)).min(LONGEST);
        let asked = refusals().filter_map(|sample| sample.retry_after).max();
        let wait = asked.map_or(doubled, |asked| asked.min(LONGEST_RETRY_AFTER));
        *self = Self { refusals: self.refusals.saturating_add(1), until: Some(now + wait) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Arm;
    use crate::schedule::tests::at;

    #[test]
    fn the_wait_doubles_to_its_limit_unless_the_server_names_one() {
        let mut backoff = Backoff::default();
        let mut wait = |outcome, retry_after: Option<u64>| {
            let sample =
                Sample { retry_after: retry_after.map(Duration::from_secs), ..Sample::new(Arm::Control, outcome) };
            backoff.observe(&[sample], Duration::from_secs(100), at(0).instant);
            (0..).find(|&second| !backoff.holds(at(second).instant)).unwrap()
        };
        let waits = [None, None, None, Some(99_999), Some(7)].map(|asked| wait(Outcome::RateLimited, asked));
        assert_eq!(waits, [100, 200, 300, 3600, 7]);
        wait(Outcome::Ok, None);
        assert_eq!(wait(Outcome::RateLimited, None), 100);
    }
}

//! Limits the rate of requests for each caller, so that one cannot use up another's share.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::Instant;

/// Requests a second, and the size of a burst.
const RATE: f64 = 200.0;
const MOST_CALLERS: usize = 1024;

/// What is known of a request's password. Callers behind one proxy or on one host differ only in this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Credentials {
    /// Or none is needed.
    Right,
    Unchecked,
    /// Or missing.
    Wrong,
}

/// A token bucket for each caller: what is left in it, and when that was counted.
#[derive(Default)]
pub struct RateLimit(HashMap<(IpAddr, Credentials), (f64, Instant)>);

impl RateLimit {
    pub fn allows(&mut self, address: IpAddr, credentials: Credentials, now: Instant) -> bool {
        if self.0.len() >= MOST_CALLERS {
            self.0.clear();
        }
        let (left, counted) = self.0.entry((address, credentials)).or_insert((RATE, now));
        *left = RATE.min(*left + RATE * (now - std::mem::replace(counted, now)).as_secs_f64());
        let allows = *left >= 1.0;
        *left -= f64::from(u8::from(allows));
        allows
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_caller_past_the_rate_waits_and_holds_up_no_other() {
        let (mut limit, start) = (RateLimit::default(), Instant::now());
        let mut allowed = |host: u8, credentials, millis| {
            let (address, now) = ([192, 0, 2, host].into(), start + Duration::from_millis(millis));
            (0..1000).filter(|_| limit.allows(address, credentials, now)).count()
        };
        assert_eq!([0, 100].map(|millis| allowed(1, Credentials::Wrong, millis)), [200, 20]);
        assert_eq!([allowed(1, Credentials::Right, 100), allowed(2, Credentials::Wrong, 100)], [200, 200]);
    }
}

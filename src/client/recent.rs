//! The last seconds of a link's own doings, for servers whose gauges and counters lag.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::model::Load;

/// Changes that are closer are kept as one. So the gap between two requests in a row is not seen.
pub const RESOLUTION: Duration = Duration::from_millis(100);
/// No gauge lags for longer.
const MAX_LAG: Duration = Duration::from_secs(15);
/// A counter that moves every five seconds has its rate within a quarter over the first, and is history past the second.
const CPU_SPAN: [Duration; 2] = [Duration::from_secs(20), Duration::from_secs(600)];

/// How many of the prober's own requests were in flight.
#[derive(Default)]
pub struct InFlight(VecDeque<Change>);

struct Change {
    at: Instant,
    peak: f64,
    after: f64,
}

impl InFlight {
    pub fn set(&mut self, count: f64, now: Instant) {
        match self.0.back_mut() {
            Some(last) if now - last.at < RESOLUTION => (last.peak, last.after) = (last.peak.max(count), count),
            last => {
                let peak = last.map_or(count, |last| last.after.max(count));
                self.0.push_back(Change { at: now, peak, after: count });
            }
        }
        while self.0.get(1).is_some_and(|second| now - second.at > MAX_LAG) {
            self.0.pop_front();
        }
    }

    /// The fewest and the most that a gauge of this age may count.
    pub fn within(&self, lag: Duration, now: Instant) -> [f64; 2] {
        let (mut range, mut until) = ([f64::INFINITY, 0.0_f64], now);
        let mut add = |count: f64| range = [range[0].min(count), range[1].max(count)];
        for change in self.0.iter().rev() {
            let is_last = now - change.at > lag + RESOLUTION;
            if is_last || until - change.at > 2 * RESOLUTION {
                add(change.after);
            }
            if is_last {
                return range;
            }
            add(change.peak);
            until = change.at;
        }
        add(0.0);
        range
    }
}

/// The load of others. `live` of the prober's requests are in flight, and the gauges count between `own[0]` and `own[1]`
/// of them. A gauge is left out if that leaves it in doubt by more than one request.
pub fn without_own(load: Load, live: f64, own: [f64; 2]) -> Load {
    let [most, fewest] = own.map(|own| {
        // Where there is a queue, live requests are taken to be in it, and those that have ended to have run.
        let waiting = load.waiting_requests.unwrap_or(0.0);
        let running = load.running_requests.unwrap_or(0.0).min((own - live.min(waiting)).max(0.0));
        [
            load.running_requests.map(|all| all - running),
            load.waiting_requests.map(|all| (all - (own - running)).max(0.0)),
        ]
    });
    let [running_requests, waiting_requests] = [0, 1].map(|at| fewest[at].filter(|&few| most[at] <= Some(few + 1.0)));
    Load { running_requests, waiting_requests, ..load }
}

/// Readings of a counter of CPU time that moves seldom.
#[derive(Default)]
pub struct SlowCpu(VecDeque<(Instant, f64)>);

impl SlowCpu {
    /// Adds a reading, and gives the cores in use since one that is old enough.
    pub fn cores(&mut self, seconds: f64, now: Instant) -> Option<f64> {
        // A counter that fell belongs to a server that restarted.
        self.0.retain(|&(at, earlier)| earlier <= seconds && now - at <= CPU_SPAN[1]);
        while self.0.get(1).is_some_and(|&(at, _)| now - at >= CPU_SPAN[0]) {
            self.0.pop_front();
        }
        self.0.push_back((now, seconds));
        let &(at, earlier) = self.0.front().filter(|&&(at, _)| now - at >= CPU_SPAN[0])?;
        Some((seconds - earlier) / (now - at).as_secs_f64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lagging_gauge_may_count_any_request_of_its_last_seconds() {
        let start = Instant::now();
        let (at, mut own) = (|ms| start + Duration::from_millis(ms), InFlight::default());
        for (ms, count) in [(0, 4.0), (2000, 0.0), (2005, 4.0), (4000, 0.0)] {
            own.set(count, at(ms));
        }
        let seen = [(3000, 4005), (5000, 4005), (700, 4500), (700, 5000)];
        let seen = seen.map(|(lag, now)| own.within(Duration::from_millis(lag), at(now)));
        assert_eq!(seen, [[4.0, 4.0], [0.0, 4.0], [0.0, 4.0], [0.0, 0.0]]);
    }

    #[test]
    fn the_probers_requests_are_taken_out_and_a_gauge_in_doubt_is_absent() {
        for (gauges, live, own, want) in [
            ([1.0, 0.0], 0.0, [0.0, 1.0], [Some(0.0), Some(0.0)]),
            ([9.0, 1.0], 0.0, [1.0, 1.0], [Some(8.0), Some(1.0)]),
            ([9.0, 3.0], 1.0, [1.0, 1.0], [Some(9.0), Some(2.0)]),
            ([40.0, 0.0], 0.0, [0.0, 32.0], [None, Some(0.0)]),
            ([0.0, 0.0], 0.0, [0.0, 32.0], [Some(0.0), Some(0.0)]),
        ] {
            let load = Load { running_requests: Some(gauges[0]), waiting_requests: Some(gauges[1]), ..Load::default() };
            let others = without_own(load, live, own);
            assert_eq!([others.running_requests, others.waiting_requests], want, "{gauges:?} {own:?}");
        }
    }

    #[test]
    fn a_slow_counter_gives_no_rate_over_a_short_span_or_a_restart() {
        let (start, mut cpu) = (Instant::now(), SlowCpu::default());
        let readings = [(0, 10.0), (4, 15.0), (20, 20.0), (25, 1.0)];
        let rates = readings.map(|(at, seconds)| cpu.cores(seconds, start + Duration::from_secs(at)));
        assert_eq!(rates, [None, None, Some(0.5), None]);
    }
}

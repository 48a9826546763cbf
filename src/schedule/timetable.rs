//! When one series' rounds are due.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::config::Cadence;
use crate::model::Schedule;

/// A cron line names a time, so its rounds are spread over only a little after it.
const CRON_SPREAD: Duration = Duration::from_secs(30);

/// For each cron schedule as it was written, how often it has fired.
pub type Firings = BTreeMap<String, Fired>;

#[derive(Clone, Copy, Default)]
pub struct Fired {
    pub count: u64,
    /// Of the last firing, since 1970.
    pub second: i64,
}

/// A round that finds the replica busy waits; one that falls due while the
/// same series is still waiting or running is skipped, and never made up for.
pub struct Timetable {
    pub schedule: Schedule,
    pub cadence: Cadence,
    /// How long after each tick of the schedule this series' turn comes.
    offset: Duration,
    next: Option<Instant>,
    /// A round that the operator asked for, outside the schedule.
    extra: Option<Instant>,
    firings_seen: u64,
}

impl Timetable {
    /// `phase`, from 0 to 1, is the series' place in the interval.
    pub fn new(schedule: Schedule, cadence: Cadence, phase: f64, now: Instant, firings: &Firings) -> Self {
        let (offset, next) = match &schedule {
            // Its rounds are due when the replica's pacer says so.
            Schedule::Adaptive => (Duration::ZERO, None),
            Schedule::Every(interval) => (Duration::ZERO, Some(now + interval.mul_f64(phase))),
            Schedule::Cron { .. } => (CRON_SPREAD.min(cadence.shortest / 2).mul_f64(phase), None),
        };
        let mut timetable = Self { schedule, cadence, offset, next, extra: None, firings_seen: 0 };
        timetable.new_firings(firings);
        timetable
    }

    pub fn due(&self) -> Option<Instant> {
        self.next.into_iter().chain(self.extra).min()
    }

    pub fn run_now(&mut self, now: Instant) {
        self.extra.get_or_insert(now);
    }

    /// Takes note of cron's firings, and returns how many rounds are skipped.
    pub fn notice(&mut self, firings: &Firings, now: Instant) -> u32 {
        let new = self.new_firings(firings);
        if new == 0 || self.next.is_some() {
            return new;
        }
        self.next = Some(now + self.offset);
        new - 1
    }

    /// Moves on after a turn that ended `now`, and returns how many rounds are skipped.
    pub fn advance(&mut self, firings: &Firings, now: Instant) -> u32 {
        self.extra = None;
        let Some(was) = self.next.filter(|&next| next <= now) else { return 0 };
        let Schedule::Every(interval) = self.schedule else {
            self.next = None;
            return self.new_firings(firings);
        };
        let missed = u32::try_from((now - was).as_nanos() / interval.as_nanos()).unwrap_or(u32::MAX - 1);
        self.next = Some(was + interval * (missed + 1));
        missed
    }

    fn new_firings(&mut self, firings: &Firings) -> u32 {
        let Schedule::Cron { written, .. } = &self.schedule else { return 0 };
        let count = firings.get(written).map_or(0, |fired| fired.count);
        u32::try_from(count.saturating_sub(std::mem::replace(&mut self.firings_seen, count))).unwrap_or(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);
    const CADENCE: Cadence = Cadence { shortest: MINUTE, longest: MINUTE, a_day: 1440.0 };

    #[test]
    fn a_long_round_skips_the_ticks_it_covered_and_keeps_its_phase() {
        let (start, none) = (Instant::now(), Firings::new());
        let mut timetable = Timetable::new(Schedule::Every(MINUTE), CADENCE, 0.5, start, &none);
        assert_eq!(timetable.due(), Some(start + MINUTE / 2));
        assert_eq!(timetable.advance(&none, start + MINUTE * 3), 2);
        assert_eq!(timetable.due(), Some(start + MINUTE * 7 / 2));

        timetable.run_now(start + MINUTE * 3);
        assert_eq!(timetable.due(), Some(start + MINUTE * 3));
        assert_eq!((timetable.advance(&none, start + MINUTE * 3), timetable.due()), (0, Some(start + MINUTE * 7 / 2)));
    }

    #[test]
    fn cron_firings_during_a_round_are_skipped() {
        let (start, mut firings) = (Instant::now(), Firings::new());
        let schedule = Schedule::Cron { written: "c".into(), lines: Vec::new() };
        let mut timetable = Timetable::new(schedule, CADENCE, 0.5, start, &firings);
        assert_eq!(timetable.due(), None);
        firings.entry("c".into()).or_default().count = 1;
        assert_eq!((timetable.notice(&firings, start), timetable.due()), (0, Some(start + MINUTE / 4)));
        firings.entry("c".into()).or_default().count = 3;
        assert_eq!((timetable.advance(&firings, start + MINUTE * 2), timetable.due()), (2, None));
    }
}

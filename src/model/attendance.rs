//! Whether a replica's silence is an outage, and whether its rounds are overdue.

use chrono::{DateTime, TimeDelta, Utc};

use super::{Seconds, SeriesStatus, TargetStatus};

/// A server that has never answered may be loading its model.
const START: TimeDelta = TimeDelta::minutes(20);
const OUTAGE_ROUNDS: u32 = 2;
/// A round is overdue after so many intervals, and so many seconds that a slow round may take.
const OVERDUE: (f64, f64) = (3.0, 300.0);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Attendance {
    pub watched_since: DateTime<Utc>,
    /// Since then.
    pub has_answered: bool,
    /// At any time, also before the daemon started.
    pub had_rounds: bool,
    /// In a row.
    pub unanswered_rounds: u32,
    /// The last time at which no round could be expected: its start, a pause, an outage or a time without users.
    pub excused: DateTime<Utc>,
}

impl Attendance {
    pub fn new(now: DateTime<Utc>) -> Self {
        Self { watched_since: now, excused: now, ..Self::default() }
    }
}

impl TargetStatus {
    /// How long it has been down, once that is an outage.
    pub fn outage(&self, now: DateTime<Utc>) -> Option<Seconds> {
        let Attendance { watched_since, has_answered, had_rounds, unanswered_rounds, .. } = self.attendance;
        let since = self.down_since.filter(|_| self.pause.is_none() && unanswered_rounds >= OUTAGE_ROUNDS)?;
        let went_down_earlier = had_rounds && since < watched_since;
        let is_starting = !has_answered && !went_down_earlier && now - watched_since.min(since) < START;
        (!is_starting).then(|| Seconds((now - since).as_seconds_f64()))
    }

    /// The longest time without a round, among the series whose round is overdue.
    pub fn staleness(&self, now: DateTime<Utc>) -> Option<Seconds> {
        let due =
            self.series.iter().filter(|of| of.unsupported.is_none() && self.pause.is_none() && self.up != Some(false));
        due.filter_map(|of| Some(self.overdue(of, now)?.0)).reduce(f64::max).map(Seconds)
    }

    /// How long one of its series has waited for a round, if that is overdue.
    pub fn overdue(&self, series: &SeriesStatus, now: DateTime<Utc>) -> Option<Seconds> {
        let last = series.last_round.iter().map(|round| round.time).fold(self.attendance.excused, DateTime::max);
        let waited = (now - last).as_seconds_f64();
        (waited > OVERDUE.0 * series.interval?.0 + OVERDUE.1).then_some(Seconds(waited))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, Pause, Series};

    fn minute(minutes: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::minutes(minutes)
    }

    #[test]
    fn an_outage_takes_two_rounds_and_a_start_is_none() {
        for (down_since, has_answered, had_rounds, unanswered_rounds, now, want) in [
            (12, true, true, 2, 15, Some(180.0)),
            (12, true, true, 1, 15, None),
            (10, false, true, 9, 29, None),
            (10, false, true, 9, 30, Some(1200.0)),
            // These began before the daemon restarted.
            (5, false, true, 2, 11, Some(360.0)),
            (5, false, false, 2, 24, None),
            (5, false, false, 2, 25, Some(1200.0)),
        ] {
            let attendance = Attendance { has_answered, had_rounds, unanswered_rounds, ..Attendance::new(minute(10)) };
            let status = TargetStatus { down_since: Some(minute(down_since)), attendance, ..TargetStatus::default() };
            assert_eq!(status.outage(minute(now)), want.map(Seconds));
            assert_eq!(TargetStatus { pause: Some(Pause::default()), ..status }.outage(minute(now)), None);
        }
    }

    #[test]
    fn a_round_is_overdue_after_three_intervals_and_five_minutes() {
        let series = Series {
            target: "t".into(),
            replica: "".into(),
            probe: "p".into(),
            workload: "w".into(),
            kind: Kind::Json,
        };
        let series = vec![SeriesStatus { interval: Some(Seconds(60.0)), ..SeriesStatus::new(series, 1) }];
        let status = TargetStatus { series, attendance: Attendance::new(minute(10)), ..TargetStatus::default() };
        assert_eq!([18, 19].map(|now| status.staleness(minute(now))), [None, Some(Seconds(540.0))]);
        assert_eq!(TargetStatus { up: Some(false), ..status }.staleness(minute(99)), None);
    }
}

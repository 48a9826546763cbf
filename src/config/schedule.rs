//! Durations and cron lines.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use croner::Cron;
use croner::parser::{CronParser, Seconds};

use super::values::duration;
use crate::model::{RESTING_INTERVAL, Schedule};

const SHORTEST: Duration = Duration::from_millis(100);
const DAY: f64 = 86_400.0;

pub(super) fn parse(text: &str) -> Result<Schedule, String> {
    let written = match text.trim() {
        auto if auto.eq_ignore_ascii_case("auto") => return Ok(Schedule::Adaptive),
        "@hourly" => "0 * * * *",
        "@daily" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        other => other,
    };
    let mut fields: Vec<&str> = written.split_whitespace().collect();
    if fields.len() < 5 && !written.contains('*') {
        let interval = duration(written)?;
        return if interval < SHORTEST {
            Err(format!("{written:?} is under the limit of 100ms"))
        } else {
            Ok(Schedule::Every(interval))
        };
    }
    if fields.len() == 5 {
        fields.insert(0, "0");
    }
    let [second, minute, hour, day, month, weekday] = fields[..] else {
        return Err(format!(
            "{written:?} must have the five fields of cron (minute hour day month weekday), or six with seconds first"
        ));
    };
    // Cron fires when the day or the weekday matches, but the scheduler only when both do.
    let open = |field: &str| field.starts_with(['*', '?']);
    let days = if open(day) || open(weekday) { vec![(day, weekday)] } else { vec![(day, "*"), ("*", weekday)] };
    let lines: Vec<String> =
        days.into_iter().map(|(day, weekday)| [second, minute, hour, day, month, weekday].join(" ")).collect();
    for line in &lines {
        let cron = cron(line).map_err(|error| format!("{written:?} is not valid cron: {error}"))?;
        cron.find_next_occurrence(&Utc::now(), false)
            .map_err(|_| format!("{written:?} names a date that never comes"))?;
    }
    Ok(Schedule::Cron { written: written.into(), lines })
}

/// Reads a line as the scheduler does.
fn cron(line: &str) -> Result<Cron, croner::errors::CronError> {
    CronParser::builder().seconds(Seconds::Required).dom_and_dow(true).build().parse(line)
}

/// How often a schedule fires.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cadence {
    pub shortest: Duration,
    pub longest: Duration,
    pub a_day: f64,
}

impl Cadence {
    /// A cron line is followed from `now` for a week, which shows its nights and weekends.
    pub fn of(schedule: &Schedule, now: DateTime<Utc>) -> Self {
        const MOST_FIRINGS: usize = 11_000;
        let even =
            |interval: Duration| Self { shortest: interval, longest: interval, a_day: DAY / interval.as_secs_f64() };
        let lines = match schedule {
            // The most that it does at rest. A slower server is probed less often.
            Schedule::Adaptive => return even(RESTING_INTERVAL),
            Schedule::Every(interval) => return even(*interval),
            Schedule::Cron { lines, .. } => lines.iter().filter_map(|line| cron(line).ok()).collect::<Vec<_>>(),
        };
        let next =
            |after: &DateTime<Utc>| lines.iter().filter_map(|line| line.find_next_occurrence(after, false).ok()).min();
        let mut gaps: Vec<Duration> = Vec::new();
        let first = next(&now).unwrap_or(now);
        let mut last = first;
        while let Some(time) = next(&last).filter(|_| last - first < TimeDelta::weeks(1) && gaps.len() < MOST_FIRINGS) {
            gaps.extend((time - last).to_std().ok());
            last = time;
        }
        match gaps.iter().min().zip(gaps.iter().max()) {
            Some((&shortest, &longest)) => {
                Self { shortest, longest, a_day: gaps.len() as f64 * DAY / (last - first).as_seconds_f64() }
            }
            None => even(Duration::from_secs_f64(DAY)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cadence(text: &str) -> (u64, u64, u64) {
        let cadence = Cadence::of(&parse(text).unwrap(), "2026-01-05T00:00:30Z".parse().unwrap());
        (cadence.shortest.as_secs(), cadence.longest.as_secs(), cadence.a_day.round() as u64)
    }

    #[test]
    fn durations_and_cron_lines_have_their_cadence() {
        assert_eq!(cadence("1m 30s"), (90, 90, 960));
        assert_eq!(cadence("*/5 * * * *"), (300, 300, 288));
        assert_eq!(cadence("0 0 9-10 * * MON-FRI"), (3600, 71 * 3600, 1));
    }

    #[test]
    fn a_day_and_a_weekday_each_fire_as_in_cron() {
        let Ok(Schedule::Cron { lines, .. }) = parse("0 6 1 * MON") else { panic!() };
        assert_eq!(lines, ["0 0 6 1 * *", "0 0 6 * * MON"]);
    }

    #[test]
    fn a_bad_schedule_says_what_is_wrong() {
        for (text, cause) in [
            ("60", "with a unit"),
            ("1M", "months"),
            ("5ms", "100ms"),
            ("* * *", "five fields"),
            ("61 * * * *", "not valid cron"),
            ("0 0 30 2 *", "never"),
        ] {
            assert!(parse(text).unwrap_err().contains(cause), "{text}: {:?}", parse(text));
        }
    }
}

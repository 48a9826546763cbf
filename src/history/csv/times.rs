//! The spellings of a time. An error follows the text in a sentence.

use chrono::{DateTime, Datelike, Month, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc, Weekday};

const UNKNOWN: &str = "is not a time; write it as 2026-03-31T14:05:00Z";

/// Reads the times of one file, and learns from them whether the day or the month comes first.
#[derive(Default)]
pub struct Times {
    day_first: Option<bool>,
}

impl Times {
    /// A time without a zone is UTC.
    pub fn read(&mut self, text: &str) -> Result<DateTime<Utc>, &'static str> {
        let time = match DateTime::parse_from_rfc3339(text) {
            Ok(time) => time.to_utc(),
            Err(_) => match compact(text).or_else(|| epoch(text)) {
                Some(time) => time,
                None => self.spelled(text)?,
            },
        };
        Self::check(time)
    }

    /// The store counts nanoseconds in 64 bits.
    pub fn check(time: DateTime<Utc>) -> Result<DateTime<Utc>, &'static str> {
        if (1970..=2261).contains(&time.year()) { Ok(time) } else { Err("is not in the years 1970 to 2261") }
    }

    fn spelled(&mut self, text: &str) -> Result<DateTime<Utc>, &'static str> {
        let Some((before, _)) = text.split_once(':') else {
            return Ok(self.date(text)?.and_time(NaiveTime::MIN).and_utc());
        };
        let (date, clock) = text.split_at(before.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let date = self.date(date.trim_end_matches(['T', 't']).trim_end_matches(" at "))?;
        let (clock, rest) = clock.split_at(clock.find(|c| !matches!(c, '0'..=':' | '.' | ',')).unwrap_or(clock.len()));
        let rest = rest.trim_start();
        let half = ["am", "pm"].iter().position(|half| rest.get(..2).is_some_and(|s| s.eq_ignore_ascii_case(half)));
        let zone = rest.get(half.map_or(0, |_| 2)..).unwrap_or_default();
        let offset = offset(zone).ok_or("has a zone that is not known; write Z, UTC or an offset such as +01:00")?;
        let time = date.and_time(time_of_day(clock, half).ok_or(UNKNOWN)?);
        Ok(time.checked_sub_signed(offset).ok_or(UNKNOWN)?.and_utc())
    }

    fn date(&mut self, text: &str) -> Result<NaiveDate, &'static str> {
        let is_part = |word: &&str| !word.is_empty() && word.parse::<Weekday>().is_err();
        let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(is_part);
        let (Some(a), Some(b), Some(c), None) = (words.next(), words.next(), words.next(), words.next()) else {
            return Err(UNKNOWN);
        };
        let named = |word: &str| word.parse::<Month>().ok().map(|month| month.number_from_month());
        let number = |word: &str| word.parse::<u16>().map(u32::from).map_err(|_| UNKNOWN);
        let (year, month, day) = match (named(a), named(b)) {
            (Some(month), _) => (c, month, number(b)?),
            (_, Some(month)) if a.len() == 4 => (a, month, number(c)?),
            (_, Some(month)) => (c, month, number(a)?),
            _ if a.len() == 4 => (a, number(b)?, number(c)?),
            _ if text.contains('.') || self.is_day_first(number(a)?, number(b)?)? => (c, number(b)?, number(a)?),
            _ => (c, number(a)?, number(b)?),
        };
        let year = number(year)?.cast_signed() + if year.len() == 2 { 2000 } else { 0 };
        NaiveDate::from_ymd_opt(year, month, day).ok_or("is not a day of the calendar")
    }

    fn is_day_first(&mut self, first: u32, second: u32) -> Result<bool, &'static str> {
        if self.day_first.is_none() && first.max(second) > 12 {
            self.day_first = Some(first > 12);
        }
        let either = (first == second).then_some(true);
        self.day_first.or(either).ok_or("may have the day or the month first; write dates as 2026-03-31")
    }
}

/// `half` is 0 before noon and 1 after it, on a twelve-hour clock.
fn time_of_day(clock: &str, half: Option<usize>) -> Option<NaiveTime> {
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let mut parts = clock.splitn(3, ':').map(|part| part.parse::<u32>().ok());
    let (hour, minute) = (parts.next()??, parts.next()??);
    // Without seconds a fraction is a spreadsheet's mm:ss.0, which has lost its hour.
    let second = parts.next().unwrap_or(fraction.is_empty().then_some(0))?;
    let hour = match half {
        Some(half) => (1..=12).contains(&hour).then_some(hour % 12 + if half == 1 { 12 } else { 0 })?,
        None => hour,
    };
    NaiveTime::from_hms_nano_opt(hour, minute, second, billionths(fraction)?)
}

fn billionths(fraction: &str) -> Option<u32> {
    let mut digits = fraction.chars().chain(std::iter::repeat('0')).take(9);
    digits.try_fold(0, |sum, digit| Some(sum * 10 + digit.to_digit(10)?))
}

fn offset(zone: &str) -> Option<TimeDelta> {
    let is_utc = |name: &str| ["", "z", "utc", "gmt"].iter().any(|utc| utc.eq_ignore_ascii_case(name.trim()));
    let Some((name, amount)) = zone.split_once(['+', '-']) else {
        return is_utc(zone).then(TimeDelta::zero);
    };
    // A name after the offset, as in "+0100 CET", adds nothing.
    let amount = amount.split(' ').next().filter(|_| is_utc(name))?;
    let (hours, minutes) = match amount.len() {
        1 | 2 => (amount, "0"),
        _ => amount.split_once(':').or_else(|| amount.split_at_checked(2))?,
    };
    let below = |text: &str, limit| text.parse::<u8>().ok().filter(|&n| n < limit).map(i64::from);
    let minutes = below(hours, 24)? * 60 + below(minutes, 60)?;
    Some(TimeDelta::minutes(if zone.get(name.len()..)?.starts_with('-') { -minutes } else { minutes }))
}

/// Seconds, milliseconds, microseconds or nanoseconds since 1970, told apart by their digits.
fn epoch(text: &str) -> Option<DateTime<Utc>> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    let unit: i64 = match whole.len() {
        10 => 1_000_000_000,
        13 => 1_000_000,
        16 => 1_000,
        19 => 1,
        _ => return None,
    };
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let part = i64::from(billionths(fraction)?) * unit / 1_000_000_000;
    Some(DateTime::from_timestamp_nanos(whole.parse::<i64>().ok()?.checked_mul(unit)?.checked_add(part)?))
}

/// ISO 8601 without its hyphens and colons.
fn compact(text: &str) -> Option<DateTime<Utc>> {
    let format = match text.as_bytes().get(8)? {
        b'T' => "%Y%m%dT%H%M%S%.f",
        _ if text.len() == 14 && text.bytes().all(|byte| byte.is_ascii_digit()) => "%Y%m%d%H%M%S",
        _ => return None,
    };
    let (time, zone) = NaiveDateTime::parse_and_remainder(text, format).ok()?;
    Some(time.checked_sub_signed(offset(zone)?)?.and_utc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_common_spelling_gives_the_same_time() {
        let want: DateTime<Utc> = "2026-03-31T14:05:00Z".parse().unwrap();
        for text in [
            "2026-03-31 14:05",
            "2026-03-31T14:05:00,000",
            "2026/3/31 15:05:00 +0100 CET",
            "2026-03-31 09:05:00-05",
            "31.03.2026 14:05:00 UTC",
            "31/03/26 14:05",
            "3/31/2026 2:05:00 PM",
            "Tue, 31 Mar 2026 14:05:00 GMT",
            "March 31, 2026 at 2:05\u{202f}pm",
            "20260331T140500Z",
            "1774965900",
            "1774965900.0",
            "1774965900000",
        ] {
            assert_eq!(Times::default().read(text), Ok(want), "{text}");
        }
    }

    #[test]
    fn a_doubtful_time_is_refused_unless_an_earlier_one_settles_it() {
        for text in ["01/02/2026 10:00", "2026-03-31 14:05 CST", "46112.58", "1.77497E+12", "2026-02-30", "05:00.0"] {
            assert!(Times::default().read(text).is_err(), "{text}");
        }
        let mut times = Times::default();
        times.read("31/01/2026").unwrap();
        assert_eq!(times.read("01/02/2026").unwrap().month(), 2);
    }
}

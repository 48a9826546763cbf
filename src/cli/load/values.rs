//! The values of load flags.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::bench::Timing;
use crate::model::{Secret, number_within, parse_duration};
pub use crate::model::{ratio, share};

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

/// A positive number, or `inf`.
pub fn positive(text: &str) -> Result<f64, String> {
    number_within(text, f64::INFINITY..=f64::INFINITY)
        .or_else(|_| number_within(text, 1e-6..=1e6))
        .map_err(|cause| cause + ", or inf")
}

pub fn finite(number: f64) -> Option<f64> {
    number.is_finite().then_some(number)
}

pub fn percentile(text: &str) -> Result<f64, String> {
    number_within(text, 0.0..=100.0)
}

/// Seconds, or a time with its unit.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds.or_else(|| parse_duration(text).ok());
    duration
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or("must be a time such as 90s, 10m or 2d, up to a year")
}

pub fn time(text: &str) -> Result<DateTime<Utc>, &'static str> {
    let epoch = text.trim().parse().ok().and_then(|seconds| DateTime::from_timestamp(seconds, 0));
    let time = epoch.or_else(|| text.trim().parse().ok());
    time.filter(|time| (*time - Utc::now()).to_std().unwrap_or_default() <= LONGEST)
        .ok_or("must be a time with its zone, such as 2026-01-05T10:00:00Z, or seconds since 1970, within a year")
}

pub fn goodput(text: &str) -> Result<(Timing, f64), String> {
    let form =
        "write it as KEY:MILLISECONDS, where KEY is ttft, tpot, e2el, first_audible or underrun, or as rtf:RATIO";
    let (key, limit) = text.split_once(':').ok_or(form)?;
    let timing = key
        .parse()
        .ok()
        .filter(|&timing| ![Timing::Itl, Timing::Connect, Timing::TlsHandshake].contains(&timing))
        .ok_or(form)?;
    Ok((timing, number_within(limit, 0.0..=1e9)?))
}

/// The error never repeats the text, which may hold a key.
pub fn header(text: &str) -> Result<(String, Secret), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("--header must be written as NAME=VALUE or 'NAME: VALUE'")?;
    let (name, value) = (name.trim(), value.trim());
    reqwest::header::HeaderName::try_from(name).map_err(|_| "--header has a name that HTTP does not allow")?;
    reqwest::header::HeaderValue::try_from(value).map_err(|_| "--header has a value that HTTP does not allow")?;
    Ok((name.to_ascii_lowercase(), Secret::new(value)))
}

pub fn tag(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE, such as commit=4f2a9c1")
}

/// The error never repeats the text, which may hold a key.
pub fn json_object(text: &str) -> Result<serde_json::Map<String, serde_json::Value>, String> {
    match crate::model::parse_json(text) {
        Ok(serde_json::Value::Object(fields)) => Ok(fields),
        Ok(_) => Err("must be a JSON object".into()),
        Err(cause) => Err(format!("must be a JSON object: {cause}")),
    }
}

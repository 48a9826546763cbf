//! Quantities that must not be mixed up.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

/// A measured time. Unlike a [`Duration`] it can be negative, as a difference can.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seconds(pub f64);

impl Seconds {
    pub fn millis(self) -> f64 {
        self.0 * 1e3
    }

    /// The speed of a stream that takes this long for each token.
    pub fn per_token_speed(self) -> Option<TokensPerSecond> {
        (self.0 > 0.0).then(|| TokensPerSecond(1.0 / self.0))
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0.abs() {
            s if s < 0.01 => format!("{:.2} ms", self.millis()),
            s if s < 0.1 => format!("{:.1} ms", self.millis()),
            s if s < 1.0 => format!("{:.0} ms", self.millis()),
            _ => format!("{:.2} s", self.0),
        })
    }
}

/// The decode speed of one stream.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TokensPerSecond(pub f64);

impl fmt::Display for TokensPerSecond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:.1} tok/s", self.0))
    }
}

/// The number that a flag or setting gives.
pub fn number_within(text: &str, range: RangeInclusive<f64>) -> Result<f64, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("must be a number from {} to {}", range.start(), range.end()))
}

/// `0.15` or `15%`.
pub fn ratio(text: &str) -> Option<f64> {
    let (number, scale) = text.trim().strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    Some(number.trim().parse::<f64>().ok()? / scale).filter(|ratio| ratio.is_finite())
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    ratio(text).filter(|share| (0.0..=1.0).contains(share)).ok_or("must be from 0 to 1, or from 0% to 100%")
}

pub fn epoch_seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp_millis() as f64 / 1e3
}

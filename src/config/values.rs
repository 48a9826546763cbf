//! The small values of a configuration.

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use serde::de::{Deserialize, Deserializer, Error, Visitor};

use crate::model::parse_duration;

/// Far beyond any use, and far short of overflowing a clock.
const LONGEST: Duration = Duration::from_secs(3660 * 86_400);

/// Text, even if it was written without quotes and looks like a number. It has no `Debug`: it may be a secret.
#[derive(Clone, PartialEq)]
pub struct Text(pub String);

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Scalar;

        impl Visitor<'_> for Scalar {
            type Value = Text;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("text in quotes")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Text, E> {
                Ok(Text(text.into()))
            }

            // Fractions and booleans are refused: 3.10 and `yes` have lost their spelling by now.
            fn visit_i64<E: Error>(self, number: i64) -> Result<Text, E> {
                Ok(Text(number.to_string()))
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Text, E> {
                Ok(Text(number.to_string()))
            }
        }

        deserializer.deserialize_any(Scalar)
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = Some(parse_duration(text)?).filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    duration.ok_or_else(|| format!("{:?} must be above zero and at most ten years", text.trim()))
}

pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let units =
        [("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("ki", 1024.0), ("mi", 1_048_576.0), ("gi", 1_073_741_824.0)];
    let scale = units.iter().find(|(name, _)| *name == unit.trim_end_matches('b')).map(|(_, scale)| scale);
    let bytes = number.trim().parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    bytes
        .filter(|bytes| *bytes >= 1e6)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| format!("{text:?} is not a size of 1MB or more, such as 500MB or 2GiB"))
}

/// `:9847` is every interface of IPv4 and IPv6, as for other exporters.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let whole = if text.starts_with(':') { format!("[::]{text}") } else { text.to_owned() };
    let found = whole.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| format!("{text:?} is not an address and port, such as 127.0.0.1:9847"))
}

pub fn within<T: PartialOrd + std::fmt::Display>(value: T, least: T, most: T) -> Result<T, String> {
    if value >= least && value <= most {
        Ok(value)
    } else {
        Err(format!("must be from {least} to {most}, not {value}"))
    }
}

/// Names become label values and parts of commands.
pub fn name(text: &str) -> Result<&str, String> {
    let plain = |c: char| c.is_alphanumeric() || "-_.:/[]".contains(c);
    if (1..=100).contains(&text.len()) && text.chars().all(plain) {
        Ok(text)
    } else {
        Err("a name has 1 to 100 letters, digits and - _ . : /".into())
    }
}

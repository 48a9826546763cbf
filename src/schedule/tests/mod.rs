//! The schedule's parts together, in made-up time.

mod bursts;
mod daemon;
mod figures;
mod lifecycle;
mod random;
pub mod replica;
mod rollouts;
mod score;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use chrono::DateTime;

use super::Now;
use crate::model::{Kind, Series, Spend};

/// So many seconds after 08:00 UTC on a made-up day.
pub fn at(seconds: u64) -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let later = Duration::from_secs(seconds);
    Now { wall: DateTime::from_timestamp(1_800_000_000, 0).unwrap() + later, instant: *START + later }
}

pub fn series(target: &str) -> Series {
    Series { target: target.into(), replica: "".into(), probe: "p".into(), workload: "w".into(), kind: Kind::Json }
}

pub fn tokens(count: u32) -> Spend {
    Spend { tokens: count.into(), cost: 0.0 }
}

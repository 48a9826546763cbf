//! The schedule's parts together, in made-up time.

mod daemon;
mod figures;
mod lifecycle;
mod random;
mod replica;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use chrono::DateTime;

use super::Now;

/// So many seconds after 08:00 UTC on a made-up day.
pub fn at(seconds: u64) -> Now {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let later = Duration::from_secs(seconds);
    Now { wall: DateTime::from_timestamp(1_800_000_000, 0).unwrap() + later, instant: *START + later }
}

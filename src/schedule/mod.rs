//! The daemon's decisions: each series' life, whose turn it is, and what may be spent. Nothing here does I/O or reads a
//! clock.

mod admission;
mod allowance;
mod backoff;
mod budget;
mod bursts;
mod pacer;
mod pauses;
mod registry;
mod replica;
#[cfg(test)]
pub mod tests;
mod timetable;

use std::time::Instant;

use chrono::{DateTime, Utc};

pub use self::admission::Admission;
pub use self::allowance::Demand;
pub use self::backoff::Backoff;
pub use self::bursts::{BURST_TOKENS_A_DAY, BurstCost, BurstPacer, ROUNDS_A_BURST, look};
pub use self::registry::Registry;
pub use self::replica::{ReplicaSchedule, Turn};
pub use self::timetable::{Fired, Firings};

/// One moment on both clocks.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub wall: DateTime<Utc>,
    pub instant: Instant,
}

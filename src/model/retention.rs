//! How much of the history is kept.

use std::time::Duration;

/// The oldest rounds go when either limit is passed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { age: Duration::from_secs(30 * 86_400), bytes: 1 << 30 }
    }
}

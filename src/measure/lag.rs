//! Watches the watcher: a prober that waits for a CPU reports its own delay as the server's.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const TICK: Duration = Duration::from_millis(20);
/// A lag past this spoils a round. A container that is throttled waits up to twice as long.
pub(super) const SPOILING_LAG: Duration = Duration::from_millis(50);

/// Does the work, and returns the most that a timer was late meanwhile.
pub async fn watch_lag<T>(work: impl Future<Output = T>) -> (T, Duration) {
    let mut work = pin!(work);
    let mut worst = Duration::ZERO;
    loop {
        let due = Instant::now() + TICK;
        let done = tokio::select! {
            done = &mut work => Some(done),
            () = sleep_until(due) => None,
        };
        worst = worst.max(due.elapsed());
        if let Some(done) = done {
            return (done, worst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waiting_is_no_lag_but_being_held_up_is() {
        assert!(watch_lag(tokio::time::sleep(Duration::from_secs(5))).await.1 < SPOILING_LAG);
        assert!(watch_lag(tokio::time::advance(Duration::from_secs(1))).await.1 > SPOILING_LAG);
    }
}

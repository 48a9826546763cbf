//! Work for the CPU, such as checking an answer, off the thread that times streams.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

/// Each thread has its own heap, and its work may hold a large automaton. More of them would only take the server's CPU.
const THREADS: usize = 2;

/// Only its threads for blocking work are used.
static POOL: LazyLock<Option<Runtime>> =
    LazyLock::new(|| Builder::new_current_thread().max_blocking_threads(THREADS).thread_name("compute").build().ok());

/// Does `work` when one of the threads is free. `None` if it panicked.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    POOL.as_ref()?.spawn_blocking(work).await.ok()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn much_work_at_once_waits_for_few_threads() {
        static RUNNING: AtomicUsize = AtomicUsize::new(0);
        let work = || {
            let together = RUNNING.fetch_add(1, SeqCst) + 1;
            std::thread::sleep(std::time::Duration::from_millis(2));
            RUNNING.fetch_sub(1, SeqCst);
            together
        };
        let seen: HashSet<_> =
            futures_util::future::join_all((0..50).map(|_| compute(work))).await.into_iter().collect();
        assert!(seen.iter().all(|together| together.is_some_and(|count| count <= THREADS)), "{seen:?}");
    }
}

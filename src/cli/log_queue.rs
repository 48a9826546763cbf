//! The daemon's log goes through a queue, so that a stderr which nobody reads loses lines and stops nothing.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

const MOST_LINES: usize = 4096;
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(1);

/// Each write is one line.
#[derive(Clone)]
pub struct LogQueue {
    lines: SyncSender<Vec<u8>>,
    unwritten: Arc<AtomicUsize>,
    dropped: Arc<AtomicUsize>,
}

impl LogQueue {
    pub fn start(mut sink: impl Write + Send + 'static) -> io::Result<Self> {
        let (lines, queued) = sync_channel::<Vec<u8>>(MOST_LINES);
        let queue = Self { lines, unwritten: Arc::default(), dropped: Arc::default() };
        let (unwritten, dropped) = (queue.unwritten.clone(), queue.dropped.clone());
        std::thread::Builder::new().name("log".into()).spawn(move || {
            for line in queued {
                let _ = sink.write_all(&line);
                if unwritten.fetch_sub(1, Relaxed) == 1
                    && let count @ 1.. = dropped.swap(0, Relaxed)
                {
                    tracing::warn!("{count} lines of this log were dropped, because stderr was not being read");
                }
            }
        })?;
        Ok(queue)
    }

    /// Waits for what is queued, but not for long.
    pub fn drain(&self) {
        let start = Instant::now();
        while self.unwritten.load(Relaxed) > 0 && start.elapsed() < PATIENCE_AT_EXIT {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.unwritten.fetch_add(1, Relaxed);
        if self.lines.try_send(line.into()).is_err() {
            self.unwritten.fetch_sub(1, Relaxed);
            self.dropped.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_nobody_reads_drops_lines_and_holds_no_one_up() {
        let (_unread, pipe) = io::pipe().unwrap();
        let mut queue = LogQueue::start(pipe).unwrap();
        (0..3 * MOST_LINES).for_each(|_| queue.write_all(&[b'x'; 1000]).unwrap());
        queue.drain();
        assert!(queue.dropped.load(Relaxed) > MOST_LINES);
    }
}

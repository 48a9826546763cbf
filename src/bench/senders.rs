//! The threads that send a load and time its streams: one, until one is not enough.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::client::Endpoint;

/// With this many streams, or busy for this share of its time, a thread is joined by another.
const STREAMS_A_THREAD: usize = 2048;
const BUSY_SHARE: f64 = 0.6;
const BUSY_WINDOW: Duration = Duration::from_millis(250);
const TICK: Duration = Duration::from_millis(20);
/// A timer is this late even on an idle machine.
const USUAL_LAG: Duration = Duration::from_millis(5);
/// Descriptors for everything but streams.
const SPARE_DESCRIPTORS: u64 = 64;

/// Connections stay open from one load to the next. Dropping this abandons the requests in flight.
pub struct Senders {
    endpoint: Endpoint,
    threads: Vec<Sender>,
    most_threads: usize,
    most_streams: u64,
}

/// A thread with its own runtime and connections, so that no stream's wake-up crosses threads.
pub(super) struct Sender {
    pub runtime: Handle,
    /// Each request in flight holds a clone, so their number is known.
    pub endpoint: Arc<Endpoint>,
    held_up_micros: Arc<AtomicU64>,
    /// When the thread's busy time was last read, and what it was.
    busy_at: (Instant, Duration),
    _keep_alive: oneshot::Sender<()>,
}

impl Senders {
    pub fn new(endpoint: &Endpoint) -> io::Result<Self> {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Ok(Self {
            threads: vec![Sender::start(endpoint)?],
            endpoint: endpoint.clone(),
            most_threads: std::thread::available_parallelism().map_or(1, usize::from),
            most_streams: descriptors.saturating_sub(SPARE_DESCRIPTORS).max(1),
        })
    }

    pub(super) fn most_streams(&self) -> u64 {
        self.most_streams
    }

    /// The error says what to set.
    pub fn can_hold(&self, streams: u64) -> Result<(), String> {
        if streams <= self.most_streams {
            return Ok(());
        }
        Err(format!(
            "{streams} requests at once need more open files than this process may have; lower --max-concurrency to {}, \
             or raise the hard limit to {} (ulimit -Hn, LimitNOFILE= or docker --ulimit nofile=)",
            self.most_streams,
            streams.saturating_add(SPARE_DESCRIPTORS)
        ))
    }

    /// Has threads and connections ready for so many requests at once. It blocks.
    pub fn open_connections(&mut self, streams: usize) {
        while self.threads.len() < streams.div_ceil(STREAMS_A_THREAD).min(self.most_threads) {
            let Ok(sender) = Sender::start(&self.endpoint) else { break };
            self.threads.push(sender);
        }
        let (open, all_open) = std::sync::mpsc::channel::<()>();
        for sender in &self.threads {
            let (endpoint, count, open) = (sender.endpoint.clone(), streams.div_ceil(self.threads.len()), open.clone());
            sender.runtime.spawn(async move {
                endpoint.open_connections(count).await;
                drop(open);
            });
        }
        drop(open);
        // It ends when the last sender is dropped.
        let _ = all_open.recv();
        // TLS handshakes keep a thread busy. Counting them would add a thread that has no connections.
        self.threads.iter_mut().for_each(|sender| sender.busy_at = (Instant::now(), sender.busy()));
    }

    /// The thread with the fewest streams, which may be a new one.
    pub(super) fn pick(&mut self) -> &Sender {
        let at = (0..self.threads.len()).min_by_key(|&at| self.threads[at].streams()).unwrap_or(0);
        if self.threads.len() < self.most_threads && self.threads[at].is_full() {
            match Sender::start(&self.endpoint) {
                Ok(sender) => self.threads.insert(at, sender),
                Err(_) => self.most_threads = self.threads.len(),
            }
        }
        &self.threads[at]
    }

    /// The most that any thread was kept from its streams since this was last asked.
    pub(super) fn take_held_up(&self) -> Duration {
        Duration::from_micros(
            self.threads.iter().map(|sender| sender.held_up_micros.swap(0, Relaxed)).max().unwrap_or(0),
        )
    }
}

impl Sender {
    fn start(endpoint: &Endpoint) -> io::Result<Self> {
        let link = endpoint.link.apart().map_err(io::Error::other)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (keep_alive, dropped) = oneshot::channel();
        let sender = Self {
            runtime: runtime.handle().clone(),
            endpoint: Arc::new(Endpoint { link, identity: endpoint.identity.clone() }),
            held_up_micros: Arc::default(),
            busy_at: (Instant::now(), Duration::ZERO),
            _keep_alive: keep_alive,
        };
        runtime.spawn(count_lag(sender.held_up_micros.clone()));
        std::thread::Builder::new().name("sender".into()).spawn(move || runtime.block_on(dropped))?;
        Ok(sender)
    }

    fn streams(&self) -> usize {
        Arc::strong_count(&self.endpoint) - 1
    }

    fn busy(&self) -> Duration {
        self.runtime.metrics().worker_total_busy_duration(0)
    }

    fn is_full(&mut self) -> bool {
        let (since, before) = self.busy_at;
        if since.elapsed() < BUSY_WINDOW {
            return self.streams() >= STREAMS_A_THREAD;
        }
        let busy = self.busy();
        self.busy_at = (Instant::now(), busy);
        busy.saturating_sub(before) > since.elapsed().mul_f64(BUSY_SHARE)
    }
}

async fn count_lag(micros: Arc<AtomicU64>) {
    loop {
        let due = tokio::time::Instant::now() + TICK;
        tokio::time::sleep_until(due).await;
        micros.fetch_add(due.elapsed().saturating_sub(USUAL_LAG).as_micros() as u64, Relaxed);
    }
}

//! The daemon's handle on the history. A thread of its own does the writing.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::pending::Pending;
use super::writer::{Fault, Writer};
use super::{Error, database};
use crate::model::{Entry, Restored, Retention, StoreStatus};

/// The longest that anyone waits for the disk.
const PATIENCE: Duration = Duration::from_secs(2);
/// At the start the file is checked whole, and may have to be salvaged.
const OPENING_PATIENCE: Duration = Duration::from_secs(10);
/// A store that fails is tried again this often. One that works has no timer.
const RETRY: Duration = Duration::from_secs(2);

/// The folder belongs to another daemon, or to a newer version.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", dir.display())]
pub struct OpenError {
    dir: PathBuf,
    cause: Fault,
}

#[derive(Clone)]
pub struct Store(Arc<Handle>);

/// Ends the thread when the last clone of the store goes.
struct Handle(Arc<Shared>);

struct Shared {
    dir: PathBuf,
    state: Mutex<State>,
    changed: Condvar,
    /// The number of the last entry that was committed or failed.
    settled: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    queue: Pending,
    /// What a file held when it was first met, until the daemon takes it.
    restored: Option<Restored>,
    /// The daemon has seen whatever baselines and notes are stored, so its own may replace them.
    is_merged: bool,
    /// How many entries have been queued.
    entries: u64,
    /// The number of the last entry that is in the file or the reserve, with all before it.
    saved: u64,
    /// That of the last entry whose `write` has ended, however it did.
    awaited: u64,
    retention: Retention,
    health: StoreStatus,
    closing: bool,
    closed: bool,
}

/// When the thread has work again.
#[derive(Clone, Copy)]
enum Next {
    Now,
    WhenAsked,
    Retry(Instant),
}

impl Store {
    /// A folder that cannot be written is no error: it shows in [`Self::health`], and is tried again.
    pub fn open(dir: &Path, retention: Retention) -> Result<Self, OpenError> {
        let state = Mutex::new(State { retention, ..State::default() });
        let shared =
            Arc::new(Shared { dir: dir.into(), state, changed: Condvar::new(), settled: watch::Sender::new(0) });
        // With no room in the channel, a refusal is either taken below or found to be too late.
        let ((opened, first), for_thread) = (mpsc::sync_channel(0), shared.clone());
        let work = move || {
            let mut writer = Writer::new(&for_thread.dir);
            match writer.write(retention) {
                Err(cause @ (Fault::InUse | Fault::Store(Error::Newer(_)))) => {
                    if opened.send(Err(cause)).is_ok() {
                        return;
                    }
                }
                written => {
                    for_thread.report(&mut writer, written.err(), 0);
                    let _ = opened.send(Ok(()));
                }
            }
            for_thread.run(writer);
        };
        if let Err(error) = std::thread::Builder::new().name("history".into()).spawn(work) {
            shared.fail(format!("cannot start a thread: {error}"), 0);
            shared.state().closed = true;
        }
        match first.recv_timeout(OPENING_PATIENCE) {
            Ok(opened) => opened.map_err(|cause| OpenError { dir: dir.into(), cause })?,
            Err(_) => shared.fail(format!("it did not answer within {} s", OPENING_PATIENCE.as_secs()), 0),
        }
        Ok(Self(Arc::new(Handle(shared))))
    }

    /// Queues the entry at once. The future ends when it is committed, has failed, or has taken too long.
    pub fn write(&self, entry: Entry) -> impl Future<Output = ()> + Send + use<> {
        let shared = self.shared().clone();
        let number = shared.change(|state| {
            state.queue.add(entry.into());
            if !state.is_merged {
                state.queue.drop_state();
            }
            state.entries += 1;
            state.entries
        });
        async move {
            let mut settled = shared.settled.subscribe();
            let is_late = tokio::time::timeout(PATIENCE, settled.wait_for(|&last| last >= number)).await.is_err();
            let mut state = shared.state();
            state.awaited = state.awaited.max(number);
            drop(state);
            if is_late {
                shared.fail(format!("a write took more than {} s", PATIENCE.as_secs()), 1);
            }
        }
    }

    /// What is stored, once for each file: at the start, or later if the folder could not be read or the file was
    /// replaced. Baselines and notes that were written before this call may have been dropped.
    pub fn take_restored(&self) -> Option<Restored> {
        let mut state = self.shared().state();
        state.is_merged |= state.restored.is_some();
        state.restored.take()
    }

    /// Whether a kill would lose none of the writes that have ended.
    pub fn has_saved_all(&self) -> bool {
        let state = self.shared().state();
        state.is_merged && state.saved >= state.awaited
    }

    pub fn health(&self) -> StoreStatus {
        self.shared().state().health.clone()
    }

    pub fn set_retention(&self, retention: Retention) {
        self.shared().change(|state| state.retention = retention);
    }

    /// Writes what is queued and frees the folder. Blocks, but not for long.
    pub fn close(&self) {
        let shared = self.shared();
        shared.change(|state| state.closing = true);
        drop(shared.changed.wait_timeout_while(shared.state(), PATIENCE, |state| !state.closed));
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.change(|state| state.closing = true);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.changed.notify_all();
        result
    }

    fn run(&self, mut writer: Writer) {
        let (mut settled, mut next) = (0, Next::Now);
        loop {
            let mut state = self.state();
            let (entries, retention, closing) = (state.entries, state.retention, state.closing);
            let queue = std::mem::take(&mut state.queue);
            drop(state);
            writer.add(queue);

            // Trying the whole backlog again for each new entry would take the CPU from the probes.
            if !closing && matches!(next, Next::Retry(at) if Instant::now() < at) {
                self.state().health.write_errors += entries - settled;
            } else {
                next = self.step(&mut writer, retention, entries - settled);
            }
            writer.fall_back();
            if !writer.has_unsaved {
                self.state().saved = entries;
            }
            settled = entries;
            self.settled.send_replace(settled);

            let is_idle =
                |state: &mut State| (state.entries, state.retention, state.closing) == (entries, retention, false);
            match next {
                _ if closing => break,
                Next::Now => {}
                Next::WhenAsked => drop(self.changed.wait_while(self.state(), is_idle)),
                Next::Retry(at) => drop(self.changed.wait_timeout_while(self.state(), at - Instant::now(), is_idle)),
            }
        }
        writer.close();
        self.settled.send_replace(u64::MAX);
        self.change(|state| state.closed = true);
    }

    /// Commits what is pending, and takes one step of retention.
    fn step(&self, writer: &mut Writer, retention: Retention, new_entries: u64) -> Next {
        let written = writer.write(retention);
        let failed_writes = if written.is_err() { new_entries } else { 0 };
        let pruned = written.and_then(|()| writer.prune(retention));
        let next = match pruned {
            Ok(true) => Next::Now,
            Ok(false) => Next::WhenAsked,
            Err(_) => Next::Retry(Instant::now() + RETRY),
        };
        self.report(writer, pruned.err(), failed_writes);
        next
    }

    fn report(&self, writer: &mut Writer, fault: Option<Fault>, failed_writes: u64) {
        let bytes = Some(database::bytes(&writer.dir)).filter(|&bytes| bytes > 0);
        let mut state = self.state();
        (state.health.bytes, state.health.set_aside) = (bytes, writer.set_aside);
        state.health.lost.clone_from(&writer.lost);
        if let Some(restored) = writer.restored.take() {
            state.is_merged = restored.baselines.is_empty() && restored.notes.is_empty();
            state.restored = Some(restored);
            state.queue.drop_state();
        }
        state.health.up = fault.is_none();
        let has_recovered = fault.is_none() && state.health.error.take().is_some();
        drop(state);
        if let Some(fault) = fault {
            let limit = crate::os::file_size_limit().map(|bytes| format!(" (ulimit -f allows a file {bytes} bytes)"));
            self.fail(format!("{fault}{}", limit.unwrap_or_default()), failed_writes);
        } else if has_recovered {
            tracing::info!("the history in {} is being written again", self.dir.display());
        }
    }

    fn fail(&self, error: String, failed_writes: u64) {
        let mut state = self.state();
        state.health.up = false;
        state.health.write_errors += failed_writes;
        let is_news = state.health.error.replace(error.clone()).is_none();
        drop(state);
        if is_news {
            tracing::error!("cannot write the history in {}: {error}; probing goes on", self.dir.display());
        }
    }
}

//! Where the daemon posts how things stand. Readers copy pointers, so none can hold the daemon up.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::model::{Control, Event, ReplicaName, Round, Status, TargetName, TargetStatus};

/// How many rounds and events are kept to show while the history cannot be read.
const RECENT: usize = 500;
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct StatusCache(Arc<Mutex<Posts>>);

#[derive(Default)]
struct Posts {
    /// All but the targets.
    daemon: Status,
    targets: BTreeMap<(TargetName, ReplicaName), Arc<TargetStatus>>,
    rounds: VecDeque<Round>,
    events: VecDeque<Event>,
    control: Option<Control>,
    /// When the thread that probes last posted.
    heartbeat: Option<Instant>,
}

impl StatusCache {
    fn posts(&self) -> MutexGuard<'_, Posts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn status(&self) -> Status {
        let posts = self.posts();
        let mut status = Status { targets: posts.targets.values().cloned().collect(), ..posts.daemon.clone() };
        drop(posts);
        for replicas in status.targets.chunk_by_mut(|a, b| a.target == b.target) {
            super::spread::describe(replicas);
            super::differences::describe(replicas);
        }
        status
    }

    /// Posts all but the targets.
    pub fn post_daemon(&self, daemon: Status, control: Control) {
        let mut posts = self.posts();
        (posts.daemon, posts.control, posts.heartbeat) = (daemon, Some(control), Some(Instant::now()));
    }

    pub fn post_target(&self, status: TargetStatus) {
        self.posts().targets.insert((status.target.clone(), status.replica.clone()), Arc::new(status));
    }

    pub fn remove_target(&self, key: &(TargetName, ReplicaName)) {
        self.posts().targets.remove(key);
    }

    pub fn post_history(&self, round: Option<Round>, events: Vec<Event>) {
        fn keep<T>(recent: &mut VecDeque<T>, new: impl IntoIterator<Item = T>) {
            recent.extend(new);
            recent.drain(..recent.len().saturating_sub(RECENT));
        }
        let mut posts = self.posts();
        keep(&mut posts.rounds, round);
        keep(&mut posts.events, events);
    }

    pub fn recent(&self) -> (VecDeque<Round>, VecDeque<Event>) {
        let posts = self.posts();
        (posts.rounds.clone(), posts.events.clone())
    }

    /// `None` until the daemon has started.
    pub fn control(&self) -> Option<Control> {
        self.posts().control
    }

    /// Whether the thread that probes has fallen silent. It posts every second.
    pub fn is_stuck(&self, now: Instant) -> bool {
        self.posts().heartbeat.is_some_and(|last| now - last > LONGEST_SILENCE)
    }

    pub fn is_store_up(&self) -> bool {
        self.posts().daemon.store.as_ref().is_some_and(|store| store.up)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_that_stops_posting_is_stuck() {
        let (cache, start) = (StatusCache::default(), Instant::now());
        cache.post_daemon(Status::default(), Control::Loopback);
        assert_eq!([start, Instant::now() + 2 * LONGEST_SILENCE].map(|now| cache.is_stuck(now)), [false, true]);
    }
}

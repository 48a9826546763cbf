//! Keeps the daemon's state and its store in step.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::now;
use crate::config::Plan;
use crate::control::StatusCache;
use crate::history::Store;
use crate::model::{Entry, Event, EventState, Restored, StorePart, StoreStatus, TargetName};
use crate::probe::Measured;
use crate::schedule::{Admission, Registry};

/// Names the daemon that last wrote the store.
const RUN_NOTE: &str = "run";
/// Keeps the alert on damage up across a restart.
const LOST_NOTE: &str = "lost";

pub struct Recorder {
    pub registry: RefCell<Registry>,
    pub admission: RefCell<Admission>,
    /// `None` if there is no folder for one.
    pub store: Option<Store>,
    run: String,
    /// When each part last lost something, besides what the store itself knows.
    lost: RefCell<BTreeMap<StorePart, DateTime<Utc>>>,
    lost_as_noted: RefCell<BTreeMap<StorePart, DateTime<Utc>>>,
    /// Stored spending has been counted. Any file that comes later is a copy, and holds some of the same.
    has_read_spending: Cell<bool>,
    status_cache: StatusCache,
}

impl Recorder {
    pub fn new(plan: &Plan, store: Option<Store>, status_cache: StatusCache) -> Self {
        let restored = store.as_ref().and_then(Store::take_restored).unwrap_or_default();
        let recorder = Self {
            registry: Registry::new(plan.detector, plan.retention.age).into(),
            admission: Admission::new(&restored.notes, now()).into(),
            store,
            run: format!("{:016x}", rand::random::<u64>()),
            lost: RefCell::default(),
            lost_as_noted: RefCell::default(),
            has_read_spending: (!restored.notes.is_empty()).into(),
            status_cache,
        };
        recorder.commit_soon(recorder.restore(restored));
        recorder
    }

    /// Merges a store that has become readable or been replaced since the start, and says whether there was one.
    pub fn merge_store(&self) -> bool {
        let Some(mut restored) = self.store.as_ref().and_then(Store::take_restored) else { return false };
        if restored.notes.get(RUN_NOTE) == Some(&self.run) {
            restored.baselines.clear();
        } else if !(restored.baselines.is_empty() && restored.notes.is_empty()) {
            tracing::info!("the stored baselines, pauses and spending have been read");
            if self.has_read_spending.replace(true) {
                self.admission.borrow_mut().pauses.add_stored(&restored.notes);
            } else {
                self.admission.borrow_mut().add_stored(&restored.notes);
            }
        }
        let entry = self.restore(restored);
        self.commit_soon(Entry { baselines: self.registry.borrow().all_baselines(), ..entry });
        true
    }

    fn restore(&self, restored: Restored) -> Entry {
        let noted: Option<BTreeMap<_, _>> =
            restored.notes.get(LOST_NOTE).and_then(|note| serde_json::from_str(note).ok());
        noted.into_iter().flatten().for_each(|(part, time)| _ = self.lost.borrow_mut().entry(part).or_insert(time));
        let (entry, damaged) = self.registry.borrow_mut().restore(restored, now());
        for (series, error) in damaged {
            tracing::warn!("{series}: its stored baseline cannot be read, so it learns again: {error}");
            self.lost.borrow_mut().insert(StorePart::Baselines, Utc::now());
        }
        let mut notes = self.admission.borrow().notes(None);
        notes.push((RUN_NOTE.into(), self.run.clone()));
        Entry { notes, ..entry }
    }

    pub fn is_paused(&self, target: &TargetName) -> bool {
        self.admission.borrow().pauses.of(target).is_some()
    }

    pub fn health(&self) -> StoreStatus {
        let without_folder = || StoreStatus {
            error: Some("there is no state folder; give --state-dir".into()),
            ..StoreStatus::default()
        };
        let mut health = self.store.as_ref().map_or_else(without_folder, Store::health);
        for (&part, &time) in self.lost.borrow().iter() {
            health.lost.entry(part).and_modify(|known| *known = time.max(*known)).or_insert(time);
        }
        health
    }

    /// Why a kill would now lose something that was committed, if it would.
    pub fn unsaved(&self) -> Option<String> {
        let is_saved = self.store.as_ref().is_some_and(Store::has_saved_all);
        (!is_saved).then(|| self.health().error.unwrap_or_else(|| "the state folder has not been read yet".into()))
    }

    /// The note of what damage has cost, if that has changed.
    pub fn note_losses(&self) -> Option<(String, String)> {
        let lost = self.health().lost;
        (self.lost_as_noted.replace(lost.clone()) != lost)
            .then(|| (LOST_NOTE.into(), serde_json::json!(lost).to_string()))
    }

    /// Loads the demo's history without logging events.
    pub async fn preload(&self, rounds: Vec<Measured>) {
        for some in rounds.chunks(1000) {
            let write = |Measured { round, profile, .. }: &Measured| {
                let entry = self.registry.borrow_mut().record(round.clone(), (profile.as_ref(), None), None, now());
                Some(self.store.as_ref()?.write(entry))
            };
            futures_util::future::join_all(some.iter().filter_map(write).collect::<Vec<_>>()).await;
        }
    }

    /// Queues the entry at once. Waiting for the future before showing anything means that a crash loses nothing shown.
    pub fn commit(&self, entry: Entry) -> impl Future<Output = ()> + use<> {
        entry.events.iter().for_each(log);
        self.status_cache.post_history(entry.round.clone(), entry.events.clone());
        let is_empty =
            entry.round.is_none() && entry.events.is_empty() && entry.baselines.is_empty() && entry.notes.is_empty();
        let written = self.store.as_ref().filter(|_| !is_empty).map(|store| store.write(entry));
        async {
            if let Some(written) = written {
                written.await;
            }
        }
    }

    /// For what a restart would work out again.
    pub fn commit_soon(&self, entry: Entry) {
        drop(self.commit(entry));
    }
}

fn log(event: &Event) {
    let Event { target, replica, workload, state, message, reason, .. } = event;
    let (replica, workload) =
        (Some(&**replica).filter(|name| !name.is_empty()), Some(&**workload).filter(|name| !name.is_empty()));
    match state {
        // The worker has logged these.
        EventState::Down | EventState::Up => {}
        EventState::Finding => tracing::warn!(%target, replica, workload, event = %state, "{message}"),
        _ => tracing::info!(%target, replica, workload, event = %state, reason, "{message}"),
    }
}

//! The detector and the store, kept in step: nothing is shown that a crash could take back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::Utc;

use crate::control::StatusCache;
use crate::detect::Detector;
use crate::history::{Entry, Restored, Store};
use crate::model::{DetectorOptions, Event, EventState, Evidence, Round, Series, StoreStatus};
use crate::step::Profile;

pub struct Recorder {
    pub detector: RefCell<Detector>,
    /// `None` if there is no folder for one.
    pub store: Option<Store>,
    /// What was stored of series that have not appeared since the start.
    dormant: RefCell<HashMap<Series, Dormant>>,
    status_cache: StatusCache,
}

#[derive(Default)]
struct Dormant {
    baseline: Option<String>,
    evidence: Option<Evidence>,
}

impl Recorder {
    pub fn new(options: DetectorOptions, store: Option<Store>, restored: Restored, status_cache: StatusCache) -> Self {
        let (mut detector, mut dormant) = (Detector::new(options), HashMap::<Series, Dormant>::new());
        for (series, baseline) in restored.baselines {
            // Replicas that went while the daemon was down still hand their baseline on to new ones.
            if !series.replica.is_empty() && detector.restore(&series, &baseline).is_ok() {
                detector.forget(&series);
            }
            dormant.entry(series).or_default().baseline = Some(baseline);
        }
        for evidence in restored.evidence {
            dormant.entry(evidence.series.clone()).or_default().evidence.replace(evidence);
        }
        Self { detector: detector.into(), store, dormant: dormant.into(), status_cache }
    }

    /// Brings back a series' baseline and alarms, and returns its last failure.
    pub fn wake(&self, series: &Series) -> Option<Arc<Evidence>> {
        let Dormant { baseline, evidence } = self.dormant.borrow_mut().remove(series)?;
        if let Some(Err(error)) = baseline.map(|baseline| self.detector.borrow_mut().restore(series, &baseline)) {
            tracing::warn!("{series}: its stored baseline cannot be read, so it learns again: {error}");
        }
        evidence.map(Arc::new)
    }

    /// Frees what is left of series that did not come back.
    pub fn drop_dormant(&self) {
        self.dormant.take();
    }

    pub fn health(&self) -> StoreStatus {
        let homeless = || StoreStatus {
            error: Some("there is no state folder; give --state-dir".into()),
            ..StoreStatus::default()
        };
        self.store.as_ref().map_or_else(homeless, Store::health)
    }

    /// Shows a round to the detector, and stores it with all that followed from it.
    pub async fn record(
        &self,
        round: Round,
        profile: Option<Profile>,
        evidence: Option<Evidence>,
        notes: Vec<(String, String)>,
    ) {
        let events = self.detector.borrow_mut().observe(&round);
        self.detector.borrow_mut().observe_profile(&round.series, profile.as_ref());
        let baselines = self.baselines([&round.series]);
        self.commit(Entry { round: Some(round), events, baselines, evidence, notes }).await;
    }

    /// Takes these series' present levels as normal, and returns how many signals that changed.
    pub async fn accept(&self, all: &[Series]) -> usize {
        let events: Vec<Event> =
            all.iter().flat_map(|series| self.detector.borrow_mut().accept(series, Utc::now())).collect();
        let accepted = events.iter().filter(|event| event.state == EventState::Accepted).count();
        self.commit(Entry { events, baselines: self.baselines(all), ..Entry::default() }).await;
        accepted
    }

    pub async fn note(&self, notes: Vec<(String, String)>) {
        self.commit(Entry { notes, ..Entry::default() }).await;
    }

    /// Loads the demo's history without logging events.
    pub async fn preload(&self, rounds: Vec<(Round, Option<Profile>)>) {
        for some in rounds.chunks(1000) {
            let entry = |(round, profile): &(Round, Option<Profile>)| {
                let events = self.detector.borrow_mut().observe(round);
                self.detector.borrow_mut().observe_profile(&round.series, profile.as_ref());
                Entry { events, round: Some(round.clone()), ..Entry::default() }
            };
            let writes: Vec<_> =
                some.iter().map(entry).filter_map(|entry| Some(self.store.as_ref()?.write(entry))).collect();
            futures_util::future::join_all(writes).await;
        }
    }

    fn baselines<'a>(&self, all: impl IntoIterator<Item = &'a Series>) -> Vec<(Series, String)> {
        all.into_iter().filter_map(|series| Some((series.clone(), self.detector.borrow().save(series)?))).collect()
    }

    async fn commit(&self, entry: Entry) {
        let (round, events) = (entry.round.clone(), entry.events.clone());
        if let Some(store) = &self.store {
            store.write(entry).await;
        }
        events.iter().for_each(log);
        self.status_cache.post_history(round, events);
    }
}

fn log(event: &Event) {
    let Event { target, replica, workload, state, message, .. } = event;
    let (replica, workload) =
        (Some(&**replica).filter(|name| !name.is_empty()), Some(&**workload).filter(|name| !name.is_empty()));
    match state {
        EventState::Finding => tracing::warn!(%target, replica, workload, event = %state, "{message}"),
        _ => tracing::info!(%target, replica, workload, event = %state, "{message}"),
    }
}

//! Baselines that leave one daemon in a file, and enter another.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::detector::Detector;
use super::events::{Ending, Origin};
use super::imported::Imported;
use super::saved;
use super::series::{SeriesDetector, key};
use super::server_history::ServerHistory;
use crate::model::{BaselineFile, Event, EventState, Series, SharedBaseline};

impl Detector {
    /// For each of these workloads, the baseline that a new replica would get.
    pub fn export(&self, all: &[Series]) -> BaselineFile {
        let mut done = BTreeSet::new();
        let shared = |series: &Series| {
            let own = self.of(series).filter(|own| !own.setup.is_empty())?;
            if !done.insert((series.target.clone(), key(series))) {
                return None;
            }
            let (donor, _) = self.targets.get(&series.target)?.donor(&key(series), &own.setup)?;
            let state = SeriesDetector { before_acceptance: None, model_change: None, ..donor.inherited() };
            let state = serde_json::from_str(&saved::write(&state, &ServerHistory::default())?).ok()?;
            let Series { target, probe, workload, .. } = series.clone();
            Some(SharedBaseline { target, probe, workload, state })
        };
        BaselineFile { decodewatch_baselines: BaselineFile::FORMAT, baselines: all.iter().filter_map(shared).collect() }
    }

    /// Replaces the baselines of those series for which the file has one that fits. Also returns the others, and why.
    pub fn import(&mut self, all: &[Series], file: &Imported, time: DateTime<Utc>) -> (Vec<Event>, Vec<String>) {
        let (mut events, mut passed_over) = (Vec::new(), Vec::new());
        for alike in all.chunk_by(|a, b| a.replica_key() == b.replica_key()) {
            let origin = Origin { replica: &alike[0].replica_key(), time };
            for series in alike {
                let own = self.targets.get_mut(&series.target).and_then(|target| target.detector_mut(series));
                match own.zip(file.of(series)) {
                    Some((own, given)) if own.fits(&given.setup) => {
                        own.replace_baselines(given, time);
                        let event =
                            origin.of_series(&key(series), EventState::NewBaseline, "its baseline was imported");
                        self.open.apply(&event);
                        events.push(event);
                    }
                    Some(_) => passed_over
                        .push(format!("{series}: the file's baseline is of another model, workload or probe")),
                    None => passed_over.push(format!("{series}: the file has no baseline for it")),
                }
            }
            events.extend(self.announce(origin.replica, time, Ending::Imported));
        }
        (events, passed_over)
    }
}

impl SeriesDetector {
    fn replace_baselines(&mut self, given: &Self, time: DateTime<Utc>) {
        let old = std::mem::take(self);
        *self = Self {
            // So new replicas inherit this one, and not one that was learned here.
            accepted: Some(time),
            last_round: old.last_round.or(Some(time)),
            address: old.address,
            answered_by: old.answered_by,
            earlier: old.earlier,
            revisions: old.revisions,
            turned_off: old.turned_off,
            ..given.inherited()
        };
    }
}

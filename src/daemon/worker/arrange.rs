//! Which series a worker has.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::Worker;
use crate::daemon::slot::SeriesState;
use crate::daemon::timetable::Timetable;
use crate::probe::Rounds;
use crate::workload::default_text;

impl Worker {
    /// Makes the slots match the probes. A series that stays keeps its counters, baseline and place in the schedule.
    pub(super) fn arrange(&mut self) {
        let mut wanted = Vec::new();
        for (probe, cadence) in &self.probes {
            // Until the server has said what it offers, the likely series stand at zero.
            let workloads =
                probe.workloads.clone().or_else(|| self.replica.defaults.clone()).unwrap_or_else(default_text);
            let rounds = |workload| Rounds::new(&self.replica.target, &probe.name, workload, probe.method.clone());
            wanted.extend(workloads.into_iter().map(|workload| (rounds(workload), probe.schedule.clone(), *cadence)));
        }
        let mut old: BTreeMap<_, _> = self.slots.drain(..).map(|slot| (slot.rounds.series.clone(), slot)).collect();
        let count = wanted.len() as f64;
        for (place, (rounds, schedule, cadence)) in wanted.into_iter().enumerate() {
            let phase = (place as f64 + self.phase) / count;
            let timetable = Timetable::new(schedule, cadence, phase, Instant::now(), &self.firings.borrow());
            let slot = match old.remove(&rounds.series) {
                Some(slot) => slot.updated(rounds, timetable),
                None => {
                    let last_failure = self.shared.recorder.wake(&rounds.series);
                    SeriesState::new(rounds, timetable, last_failure)
                }
            };
            self.slots.push(self.with_support(slot));
        }
        old.keys().for_each(|gone| self.shared.recorder.detector.borrow_mut().forget(gone));
    }

    fn with_support(&self, mut slot: SeriesState) -> SeriesState {
        let unsupported = self
            .replica
            .endpoint
            .as_ref()
            .and_then(|endpoint| slot.rounds.is_supported_by(endpoint).err())
            .map(|cause| cause.0);
        if let Some(cause) = unsupported.as_ref().filter(|_| slot.unsupported.is_none()) {
            tracing::warn!("{} is unsupported, and is not sent: {cause}", slot.rounds.series);
        }
        slot.tally = unsupported.is_none().then(|| self.shared.metrics.series(&slot.rounds.series));
        SeriesState { unsupported, ..slot }
    }
}

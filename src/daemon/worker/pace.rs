//! Which series goes next, and how much rest the server gets.

use std::time::Duration;

use tokio::time::Instant;

use super::Worker;
use crate::daemon::slot::SeriesState;
use crate::model::RESTING_INTERVAL;
use crate::model::{Schedule, Series};
use crate::schedule::{self, RESTLESS_SHARE, Turns, Urgency};

const DAY_SECONDS: f64 = 86_400.0;

impl Worker {
    pub(super) fn urgency(&self, slot: &SeriesState) -> Urgency {
        if slot.halted || slot.skipped.is_some() || slot.unsupported.is_some() {
            Urgency::Retry
        } else if self.shared.recorder.detector.borrow().wants_round(&slot.rounds.series) {
            Urgency::Quick
        } else {
            Urgency::Rest
        }
    }

    /// The series whose turn comes first, and when.
    pub(super) fn next_turn(&self) -> Option<(Instant, Series)> {
        let due = |slot: &SeriesState| {
            let paced = slot.is_adaptive().then(|| self.pacer.due(slot.turns, self.urgency(slot)).into());
            slot.timetable.due().into_iter().chain(paced).min()
        };
        let turns = self.slots.iter().filter_map(|slot| Some((due(slot)?, slot)));
        let (due, slot) = turns.min_by_key(|(due, slot)| (*due, slot.turns.last))?;
        Some((due, slot.rounds.series.clone()))
    }

    /// The longest usual wait between two rounds on the default schedule.
    pub(super) fn adaptive_interval(&self) -> Duration {
        let adaptive = self.slots.iter().filter(|slot| slot.is_adaptive() && slot.unsupported.is_none());
        let turns: Vec<Turns> = adaptive.clone().map(|slot| slot.turns).collect();
        // An outage is judged by this interval, and must not wait for one of rest.
        let is_retrying = self.is_down() && adaptive.clone().any(|slot| slot.halted);
        if is_retrying { RESTING_INTERVAL } else { schedule::resting_interval(&turns) }
    }

    pub(super) fn is_down(&self) -> bool {
        self.replica.status.up == Some(false)
    }

    /// Warns once for each target whose own schedules keep probes in flight for most of the time.
    pub(super) fn check_rest(&self) {
        let given = || self.slots.iter().filter(|slot| !slot.is_adaptive());
        let share =
            |slot: &SeriesState| Some(slot.turns.length?.as_secs_f64() * slot.timetable.cadence.a_day / DAY_SECONDS);
        let share: f64 = given().filter_map(share).sum();
        let Some(warned) = self.shared.restless.as_ref().filter(|_| share > RESTLESS_SHARE) else { return };
        let (target, schedules) = (&self.replica.target.name, given().map(|slot| slot.timetable.schedule.clone()));
        let mut schedules: Vec<Schedule> = schedules.collect();
        schedules.dedup();
        if warned.borrow_mut().insert(target.clone(), schedules.clone()) != Some(schedules) {
            tracing::warn!(
                %target,
                "the schedule keeps probes in flight {:.0}% of the time or more, which slows the server's other \
                 requests; lengthen it, or leave it out to probe sparsely at rest and quickly on suspicion",
                100.0 * share.min(1.0)
            );
        }
    }
}

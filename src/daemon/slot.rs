//! One series on one replica: when its next round is due, and how its last one went.

use std::sync::Arc;
use std::time::Duration;

use super::timetable::Timetable;
use crate::metrics::Tally;
use crate::model::{Evidence, NoOverhead, Outcome, Round, Schedule, SeriesStatus, Skip};
use crate::probe::Rounds;
use crate::schedule::Turns;

/// How a round went, as far as the log tells of it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct LoggedState {
    pub failure: Option<Outcome>,
    pub no_overhead: Option<NoOverhead>,
}

pub struct SeriesState {
    pub rounds: Rounds,
    pub timetable: Timetable,
    pub turns: Turns,
    /// The last round ended early, because the server was down or in trouble.
    pub halted: bool,
    /// `None` while the workload is unsupported: no round will ever be counted.
    pub tally: Option<Arc<Tally>>,
    pub unsupported: Option<String>,
    pub skipped: Option<Skip>,
    pub last_round: Option<Round>,
    /// Of the last round that was neither discarded nor unanswered.
    pub logged: LoggedState,
    /// A warm-up or other side request failed in the last round.
    pub side_failed: bool,
    pub last_failure: Option<Arc<Evidence>>,
}

impl SeriesState {
    pub fn new(rounds: Rounds, timetable: Timetable, last_failure: Option<Arc<Evidence>>) -> Self {
        let (tally, unsupported, skipped, last_round, logged, side_failed) = Default::default();
        let (turns, halted) = Default::default();
        Self {
            rounds,
            timetable,
            turns,
            halted,
            tally,
            unsupported,
            skipped,
            last_round,
            logged,
            side_failed,
            last_failure,
        }
    }

    /// Takes only the settings that differ, so that the count of rounds and the place in the schedule are kept.
    pub fn updated(mut self, rounds: Rounds, timetable: Timetable) -> Self {
        if (&self.rounds.workload, &self.rounds.method) != (&rounds.workload, &rounds.method) {
            self.rounds = rounds;
        }
        if self.timetable.schedule != timetable.schedule {
            self.timetable = timetable;
        }
        self
    }

    pub fn skip(&mut self, reason: Skip, rounds: u32) {
        if let Some(tally) = &self.tally {
            tally.skip(reason, rounds);
        }
    }

    pub fn is_adaptive(&self) -> bool {
        self.timetable.schedule == Schedule::Adaptive
    }

    /// Without its signals and fields, which are the detector's to give.
    pub fn status(&self, adaptive_interval: Duration) -> SeriesStatus {
        SeriesStatus {
            series: self.rounds.series.clone(),
            interval: Some(if self.is_adaptive() { adaptive_interval } else { self.timetable.cadence.longest }.into()),
            concurrency: self.rounds.method.concurrency,
            unsupported: self.unsupported.clone(),
            skipped: self.skipped,
            signals: Vec::new(),
            fields: None,
            last_round: self.last_round.clone(),
            last_failure: self.last_failure.clone(),
        }
    }
}

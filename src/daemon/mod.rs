//! Schedules rounds, follows the configuration and the replicas, and keeps within the budgets.
//!
//! All of it runs on one thread, which also times the streams. Whatever blocks goes elsewhere.

mod budget;
mod cron;
pub mod demo;
mod fleet;
mod orders;
mod pauses;
mod recorder;
mod reload;
mod replica;
mod slot;
mod supervisor;
mod systemd;
mod timetable;
mod worker;

use std::cell::RefCell;
use std::collections::HashMap;

pub use supervisor::{Launch, run};

use crate::control::StatusCache;
use crate::metrics::Metrics;
use crate::model::{Schedule, Skip, TargetName, TargetStatus};

/// What the supervisor and the workers have in common.
struct Shared {
    status_cache: StatusCache,
    metrics: Metrics,
    recorder: recorder::Recorder,
    budgets: RefCell<budget::Budgets>,
    pauses: RefCell<pauses::Pauses>,
    /// The schedules that each target has been warned of, for leaving it no rest. The demo's need none.
    restless: Option<RefCell<HashMap<TargetName, Vec<Schedule>>>>,
}

impl Shared {
    /// Whether a round of so many tokens may start.
    fn allows(&self, target: &TargetName, tokens: u64) -> Result<(), Skip> {
        if self.pauses.borrow().of(target).is_some() {
            return Err(Skip::Paused);
        }
        self.budgets.borrow().allows(target, tokens).then_some(()).ok_or(Skip::Budget)
    }

    /// Posts a replica's status, with what the detector and the operator now say of it.
    fn post(&self, mut status: TargetStatus) {
        let detector = self.recorder.detector.borrow();
        for series in &mut status.series {
            (series.signals, series.fields) = (detector.status(&series.series), detector.fields(&series.series));
        }
        status.findings = detector.findings(&status.target, &status.replica);
        status.pause = self.pauses.borrow().of(&status.target);
        self.status_cache.post_target(status);
    }
}

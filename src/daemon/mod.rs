//! The I/O that drives `schedule/`: it runs the rounds, and follows the configuration and the replicas.
//!
//! All of it runs on one thread, which also times the streams. Whatever blocks goes elsewhere.

mod commands;
mod cron;
pub mod demo;
mod descriptors;
mod fleet;
mod recorder;
mod recordings;
mod reload;
mod supervisor;
mod systemd;
mod worker;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

pub use supervisor::{Launch, run};
use tokio::sync::Semaphore;

use crate::control::StatusCache;
use crate::metrics::Metrics;
use crate::model::{Schedule, TargetName, TargetStatus};
use crate::schedule::Now;

/// What the supervisor and the workers have in common.
struct Shared {
    status_cache: StatusCache,
    source: crate::config::Source,
    metrics: Metrics,
    recorder: recorder::Recorder,
    recordings: recordings::Recordings,
    descriptors: descriptors::Descriptors,
    /// One permit for each replica that may have a burst in flight.
    bursts: Arc<Semaphore>,
    /// The schedules that each target has been warned of, for leaving it no rest. The demo's need none.
    restless: Option<RefCell<HashMap<TargetName, Vec<Schedule>>>>,
}

impl Shared {
    /// Adds to a replica's status what the detector and the operator now say of it.
    fn describe(&self, status: &mut TargetStatus) {
        self.recorder.registry.borrow().describe(status);
        status.pause = self.recorder.admission.borrow().pauses.of(&status.target);
    }
}

fn now() -> Now {
    Now { wall: chrono::Utc::now(), instant: std::time::Instant::now() }
}

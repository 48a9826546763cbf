//! The share of the control's decode time that stalls take, and whether other users are to blame.

use serde::{Deserialize, Serialize};

use super::load::Traffic;
use crate::judge::TUNING;
use crate::signal::{BUSY_STALLS, MAX_STALLS};

/// Stalls that take this much more of the decode time than usual make a `busy` finding.
const FELT_STALLS: f64 = 0.2;

/// All are zero for rounds that have no step times.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stalls {
    pub last: f64,
    pub recent: f64,
    pub usual: f64,
    rounds: f64,
}

impl Stalls {
    /// A round without a figure leaves them as they were, since stalls may have hidden all of its steps.
    pub fn observe(&mut self, stall_ratio: Option<f64>) {
        if let Some(share) = stall_ratio.filter(|share| *share >= 0.0) {
            self.last = share.min(MAX_STALLS);
            self.recent += if self.rounds > 0.0 { TUNING.smoothing } else { 1.0 } * (self.last - self.recent);
        }
    }

    /// Lets the last round count toward the usual share.
    pub fn update_mean(&mut self) {
        self.rounds = (self.rounds + 1.0).min(TUNING.memory_rounds);
        self.usual += (self.last - self.usual) / self.rounds;
    }

    /// Whether stalls on this server come from other requests. On a quiet one they are the engine's own pauses.
    pub fn are_from_load(&self, traffic: &Traffic) -> bool {
        let is_crowded = (traffic.is_crowded() || traffic.is_queueing()) && self.last.max(self.recent) >= BUSY_STALLS;
        is_crowded || (self.usual >= BUSY_STALLS && !traffic.is_idle())
    }

    pub fn are_felt(&self) -> bool {
        self.recent > self.usual + FELT_STALLS
    }
}

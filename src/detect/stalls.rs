//! The share of the control's decode time that stalls take, and whether other users are to blame.

use serde::{Deserialize, Serialize};

use super::load::Traffic;
use super::tuning::{BUSY_STALLS, FELT_STALLS, STALL_SMOOTHING, USUAL_ROUNDS};

/// Keeps the odds of a stall finite.
const MOST_STALLS: f64 = 0.98;

/// All are zero for rounds that have no step times.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Stalls {
    last: f64,
    pub recent: f64,
    pub usual: f64,
    rounds: f64,
}

impl Stalls {
    /// A round without a figure leaves them as they were, since stalls may have hidden all of its steps.
    pub fn observe(&mut self, stall_ratio: Option<f64>) {
        if let Some(share) = stall_ratio.filter(|share| *share >= 0.0) {
            self.last = share.min(MOST_STALLS);
            self.recent += if self.rounds > 0.0 { STALL_SMOOTHING } else { 1.0 } * (self.last - self.recent);
        }
    }

    /// Lets the last round count toward the usual share.
    pub fn get_used(&mut self) {
        self.rounds = (self.rounds + 1.0).min(USUAL_ROUNDS);
        self.usual += (self.last - self.usual) / self.rounds;
    }

    /// Whether stalls on this server come from other requests. On a quiet one they are the engine's own pauses.
    pub fn are_from_load(&self, traffic: &Traffic) -> bool {
        let is_crowded = (traffic.is_crowded() || traffic.is_queueing()) && self.present() >= BUSY_STALLS;
        is_crowded || (self.usual >= BUSY_STALLS && !traffic.is_idle())
    }

    pub fn are_felt(&self) -> bool {
        self.recent > self.usual + FELT_STALLS
    }

    fn present(&self) -> f64 {
        self.last.max(self.recent)
    }

    /// What they add to a mean time, if they take this share of it or the control's, whichever is more.
    pub fn shift(&self, share: f64) -> f64 {
        -(-self.present().max(share).min(MOST_STALLS)).ln_1p()
    }

    /// The shift by which their odds are above the usual ones.
    pub fn rise(&self) -> f64 {
        let odds = |share: f64| (share + BUSY_STALLS) / (1.0 - share.min(MOST_STALLS));
        (odds(self.present()) / odds(self.usual)).ln().max(0.0)
    }
}

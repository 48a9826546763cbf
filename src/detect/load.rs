//! The server's load as one series meets it.

use serde::{Deserialize, Serialize};

use crate::judge::TUNING;
use crate::model::Load;
use crate::signal::MAX_LOAD;

/// A server is crowded at two standard deviations over the usual logarithm of its load, and this much more.
const CROWDED_SHIFT: f64 = 0.2;
/// With fewer other requests than this on average, a server is idle, and its stalls are its own.
const IDLE_REQUESTS: f64 = 0.02;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Requests {
    pub running: f64,
    pub waiting: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub now: Option<Requests>,
    /// The most requests that it was ever seen to run.
    #[serde(default)]
    pub most_running: f64,
    missed: u32,
    usual: Usual,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Usual {
    rounds: f64,
    /// Of the logarithm of running requests.
    mean: f64,
    variance: f64,
    waiting: f64,
}

impl Traffic {
    pub fn observe(&mut self, load: &Load) {
        let count = |count: Option<f64>| count.filter(|count| *count >= 0.0).map(|count| count.min(MAX_LOAD));
        let Some(running) = count(load.running_requests) else {
            self.missed = self.missed.saturating_add(1);
            self.now = self.now.filter(|_| self.missed < TUNING.stale_rounds);
            return;
        };
        self.most_running = self.most_running.max(running);
        let waiting = count(load.waiting_requests).unwrap_or_default();
        (self.missed, self.now) = (0, Some(Requests { running, waiting }));
    }

    /// Lets the present load count toward the usual one; only slowly while the server is `busy`.
    pub fn update_mean(&mut self, busy: bool) {
        let (Some(now), usual) = (self.now, &mut self.usual) else { return };
        usual.rounds = (usual.rounds + 1.0).min(TUNING.memory_rounds);
        let weight = if busy { TUNING.memory_rounds } else { usual.rounds }.recip();
        let off = now.running.ln_1p() - usual.mean;
        usual.mean += weight * off;
        usual.variance = (1.0 - weight) * (usual.variance + weight * off * off);
        usual.waiting += weight * (now.waiting - usual.waiting);
    }

    /// What a new replica can start from.
    pub fn inherited(&self) -> Self {
        Self { usual: self.usual, ..Self::default() }
    }

    pub fn usual_running(&self) -> f64 {
        self.usual.mean.exp_m1()
    }

    pub fn is_crowded(&self) -> bool {
        let limit = self.usual.mean + 2.0 * self.usual.variance.sqrt() + CROWDED_SHIFT;
        self.now.is_some_and(|now| now.running.ln_1p() > limit)
    }

    /// Whether the server says that it has no other users.
    pub fn is_idle(&self) -> bool {
        self.now.is_some_and(|now| now.running == 0.0) && self.usual_running() < IDLE_REQUESTS
    }

    pub fn is_queueing(&self) -> bool {
        self.now.is_some_and(|now| now.waiting >= 1.0 + 2.0 * self.usual.waiting)
    }
}

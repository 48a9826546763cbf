//! The server's load as one series meets it.

use serde::{Deserialize, Serialize};

use super::tuning::*;
use crate::model::Load;
use crate::signal::LoadKind;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Requests {
    pub running: f64,
    pub waiting: f64,
    /// The share in use, or zero if the server does not say.
    #[serde(default)]
    kv_cache: f64,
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
    pub fn observe(&mut self, load: &Load, gap_seconds: f64) {
        let count = |count: Option<f64>| count.filter(|count| *count >= 0.0).map(|count| count.min(MOST_REQUESTS));
        let Some(running) = count(load.running_requests) else {
            self.missed = self.missed.saturating_add(1);
            self.now = self.now.filter(|_| self.missed <= HELD_ROUNDS);
            return;
        };
        self.most_running = self.most_running.max(running);
        let kv_cache = count(load.kv_cache_ratio).or(self.now.map(|last| last.kv_cache)).unwrap_or_default().min(1.0);
        let mut now = Requests { running, waiting: count(load.waiting_requests).unwrap_or_default(), kv_cache };
        let is_near = |last: &Requests| (running - last.running).abs() < LOAD_JUMP_ROOTS * (1.0 + last.running).sqrt();
        if let Some(last) = self.now.filter(is_near) {
            let kept = KEPT_LOAD.powf((gap_seconds / 60.0).max(1.0));
            now.running += kept * (last.running - running);
            now.kv_cache += kept * (last.kv_cache - kv_cache);
        }
        (self.missed, self.now) = (0, Some(now));
    }

    /// The logarithms of the requests and of the KV cache, as far as each is of this kind of load.
    pub fn on(&self, kind: LoadKind) -> Option<(f64, f64)> {
        let Requests { running, waiting, kv_cache } = self.now?;
        match kind {
            LoadKind::None => None,
            LoadKind::Running => Some((running.ln_1p(), 0.0)),
            LoadKind::RunningAndKvCache => Some((running.ln_1p(), (kv_cache / KV_UNIT).ln_1p())),
            LoadKind::RunningAndWaiting => Some((running.ln_1p() + waiting.ln_1p(), 0.0)),
        }
    }

    /// Lets the present load count toward the usual one; only slowly while the server is `busy`.
    pub fn get_used(&mut self, busy: bool) {
        let (Some(now), usual) = (self.now, &mut self.usual) else { return };
        usual.rounds = (usual.rounds + 1.0).min(USUAL_ROUNDS);
        let weight = if busy { USUAL_ROUNDS } else { usual.rounds }.recip();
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
        let limit = self.usual.mean + CROWDED_DEVIATIONS * self.usual.variance.sqrt() + CROWDED_SHIFT;
        self.now.is_some_and(|now| now.running.ln_1p() > limit)
    }

    /// Whether the server says that it has no other users.
    pub fn is_idle(&self) -> bool {
        self.now.is_some_and(|now| now.running < 0.5) && self.usual_running() < IDLE_REQUESTS
    }

    pub fn is_queueing(&self) -> bool {
        self.now.is_some_and(|now| now.waiting >= 1.0 + 2.0 * self.usual.waiting)
    }
}

//! The server's load as one series meets it.

use serde::{Deserialize, Serialize};

use super::gauge::Gauge;
use crate::model::Load;

/// A count is a glimpse of the load that the round met, so this much of the last estimate is kept a minute later.
const KEPT: f64 = 0.45;
/// The last load stands in for this many rounds without one.
const HELD_ROUNDS: u32 = 2;
const MOST_REQUESTS: f64 = 10_000.0;
const USUAL_ROUNDS: f64 = 3000.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Requests {
    pub running: f64,
    pub waiting: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub now: Option<Requests>,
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
        let running = match self.now {
            // A jump too large to be chance is followed at once.
            Some(last) if (running - last.running).abs() < 2.5 * (1.0 + last.running).sqrt() => {
                running + KEPT.powf((gap_seconds / 60.0).max(1.0)) * (last.running - running)
            }
            _ => running,
        };
        self.missed = 0;
        self.now = Some(Requests { running, waiting: count(load.waiting_requests).unwrap_or_default() });
    }

    /// The logarithm of the load that bears on a gauge. A queue delays only the first output.
    pub fn on(&self, gauge: Gauge) -> Option<f64> {
        let Requests { running, waiting } = self.now?;
        Some(match gauge {
            Gauge::Decode | Gauge::Overhead | Gauge::Compile => running.ln_1p(),
            Gauge::Ttft | Gauge::TtftGap | Gauge::Rtf => ((1.0 + running) * (1.0 + waiting)).ln(),
        })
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
    pub fn bequest(&self) -> Self {
        Self { usual: self.usual, ..Self::default() }
    }

    pub fn usual_running(&self) -> f64 {
        self.usual.mean.exp_m1()
    }

    pub fn is_crowded(&self) -> bool {
        self.now.is_some_and(|now| now.running.ln_1p() > self.usual.mean + 2.0 * self.usual.variance.sqrt() + 0.2)
    }

    pub fn is_queueing(&self) -> bool {
        self.now.is_some_and(|now| now.waiting >= 1.0 + 2.0 * self.usual.waiting)
    }
}

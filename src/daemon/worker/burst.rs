//! Adds a burst to a round, when one is due and can do no harm.

use std::time::Instant;

use chrono::Utc;

use super::job::Job;
use crate::client::Endpoint;
use crate::model::{DAEMON_BURST, NoBatch, Schedule, Spend};
use crate::probe::{Caller, Measured, Room, Rounds, time_in_flight};
use crate::schedule::{BurstCost, BurstPacer, look};

/// What the daemon keeps of one server's bursts.
#[derive(Clone, Default)]
pub struct BurstState {
    pub pacer: BurstPacer,
    room: Room,
}

impl BurstState {
    /// A server that has restarted may have another grammar engine, and other slots.
    pub fn start_again(&mut self) {
        self.pacer.start_again();
        self.room = Room::default();
    }
}

impl Job {
    pub(super) async fn burst(&mut self, rounds: &mut Rounds, endpoint: &Endpoint, measured: &mut Measured) {
        let (series, prices) = (rounds.series.clone(), self.server.replica.target.prices);
        let is_adaptive =
            self.probes.iter().any(|(probe, _)| probe.name == series.probe && probe.schedule == Schedule::Adaptive);
        let need = self.shared.recorder.registry.borrow().burst_need(&series);
        if !rounds.may_burst(endpoint, &mut measured.round, Caller::Daemon) || measured.halted {
            return;
        }
        let stored = || {
            let registry = self.shared.recorder.registry.borrow();
            let last = registry.last_burst(&series.replica_key())?;
            (Utc::now() - last.time).to_std().ok().zip(time_in_flight(&last.batch))
        };
        self.server.bursts.pacer.recall(stored, is_adaptive, Instant::now());
        let is_due = self.server.bursts.pacer.is_due(&series, need, is_adaptive, Instant::now());
        // With too many bursts at once, the prober's own thread would be late. This one stays due.
        let Some(_turn) = is_due.then(|| self.shared.bursts.clone().try_acquire_owned().ok()).flatten() else { return };
        let most = self.take_room(rounds.method.most_in_flight());
        let estimate = rounds.most_billed_for_bursts(most).at(prices);
        if self.allows(estimate).is_err() {
            measured.round.no_batch = Some(NoBatch::Budget);
            return;
        }
        self.book(&series, Spend::default(), estimate);
        let started = Instant::now();
        rounds.burst(endpoint, measured, &mut self.server.bursts.room, (look(need, is_adaptive), most)).await;
        let spent = rounds.billed(measured.burst_samples()).at(prices);
        self.book(&series, estimate, spent);
        if !measured.timings.bursts.is_empty() {
            let cost = BurstCost { in_flight: started.elapsed(), tokens: spent.tokens };
            self.server.bursts.pacer.finish(&series, cost, is_adaptive, Instant::now());
        }
    }

    /// Takes what is free of the caps on requests in flight and of the descriptors, beyond the `held` that the round
    /// has. Returns the size of burst that this allows.
    fn take_room(&mut self, held: u32) -> u32 {
        let caps = Vec::from_iter(self.caps_in_flight().into_iter().chain([self.shared.descriptors.free()]));
        let free = caps.iter().map(|cap| u32::try_from(cap.available_permits()).unwrap_or(u32::MAX));
        let more = free.fold(DAEMON_BURST.saturating_sub(held), u32::min);
        self.permits.extend(caps.into_iter().filter_map(|cap| cap.try_acquire_many_owned(more).ok()));
        (held + more).min(DAEMON_BURST)
    }
}

//! What follows from a turn: the store, the counters and the log.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Turn, Worker};
use crate::daemon::slot::LoggedState;
use crate::model::{Kind, Outcome, Round, Sample, Series, Skip};
use crate::probe::{Measured, is_timed};

impl Worker {
    pub(super) async fn conclude(&mut self, series: &Series, turn: Turn) {
        let Some(index) = self.slots.iter().position(|slot| slot.rounds.series == *series) else { return self.post() };
        match turn {
            Turn::Ran(measured, in_flight) => {
                let urgency = self.urgency(&self.slots[index]);
                self.slots[index].halted = measured.halted;
                self.record(index, *measured).await;
                let (is_down, slot, now) = (self.is_down(), &mut self.slots[index], Instant::now().into_std());
                match (slot.is_adaptive(), is_down && slot.halted) {
                    (true, true) => self.pacer.retry_after(in_flight, now),
                    (true, false) => self.pacer.rest_after(in_flight, urgency, now),
                    (false, _) => {}
                }
                // An outage says nothing of a schedule, but one workload's timeouts do space the default one.
                if !slot.halted || (slot.is_adaptive() && !is_down && Some(in_flight) > slot.turns.length) {
                    slot.turns.note_length(in_flight);
                }
                self.check_rest();
            }
            Turn::Skipped(reason) => {
                let is_news = self.slots.iter().all(|slot| slot.skipped != Some(reason));
                if is_news && matches!(reason, Skip::Budget | Skip::Queue | Skip::Backoff) {
                    let (target, replica) = self.replica.names();
                    tracing::warn!(target, replica, %reason, "rounds are being skipped");
                }
                self.slots[index].skip(reason, 1);
                self.slots[index].skipped = Some(reason);
            }
            Turn::Void => {}
        }
        let slot = &mut self.slots[index];
        slot.turns.last = Some(Instant::now().into_std());
        let overlapped = slot.timetable.advance(&self.firings.borrow(), Instant::now());
        slot.skip(Skip::Overlap, overlapped);
        self.post();
    }

    async fn record(&mut self, index: usize, Measured { round, mut samples, profile, evidence, .. }: Measured) {
        let notes = self.shared.budgets.borrow().notes(&round.series.target);
        self.shared.recorder.record(round.clone(), profile, evidence.clone(), notes).await;
        let slot = &mut self.slots[index];
        if let Some(tally) = &slot.tally {
            tally.round(&round);
            for sample in &samples {
                // Whether a request was late, or even timed out, cannot be said of a spoiled round.
                if round.discarded {
                    tally.spend(sample)
                } else {
                    tally.record(sample, slot.rounds.method.slo.is_met_by(sample), is_timed(sample, &round))
                }
            }
        }
        samples.retain(|sample: &Sample| !(round.discarded && sample.outcome == Outcome::Timeout));
        self.replica.observe(&samples, slot.timetable.cadence.shortest);
        self.replica.status.load = round.load;
        if !round.discarded && self.replica.status.up == Some(true) {
            slot.logged = log_change(slot.logged, &round);
        }
        let side_failure = samples.iter().find(|sample| sample.is_side_failure());
        if let Some(Sample { purpose, error: Some(error), .. }) =
            side_failure.filter(|_| !slot.side_failed && round.failure.is_none())
        {
            tracing::warn!(%purpose, "{}: a request beside the measured ones failed: {error}", round.series);
        }
        slot.side_failed = side_failure.is_some();
        slot.last_failure = evidence.map(Arc::new).or(slot.last_failure.take());
        (slot.last_round, slot.skipped) = (Some(round), None);
    }
}

/// The log is quiet while rounds go as the last one did.
fn log_change(was: LoggedState, round: &Round) -> LoggedState {
    let course =
        LoggedState { failure: round.failure.as_ref().map(|failure| failure.outcome), no_overhead: round.no_overhead };
    let series = &round.series;
    match (&round.failure, round.no_overhead) {
        _ if was == course => {}
        (Some(failure), _) => {
            tracing::warn!(outcome = %failure.outcome, request_id = failure.request_id, "{series}: {}", failure.message)
        }
        // A choice is never long enough.
        (None, Some(why)) if series.kind != Kind::Choice => {
            tracing::warn!(reason = %why, "{series} gives no overhead: {}", why.advice())
        }
        (None, _) if was.failure.is_some() => tracing::info!("{series} succeeds again"),
        (None, _) => {}
    }
    course
}

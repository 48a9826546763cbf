//! Runs one replica's rounds, one at a time, so that they never overlap and hold up no other replica.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::Shared;
use super::cron::Firings;
use super::replica::{NotReady, Replica};
use super::slot::{Slot, Timetable};
use crate::config::Cadence;
use crate::measure::{Endpoint, Measured, Rounds, is_timed};
use crate::model::{Kind, Outcome, Probe, Round, Sample, Series, Skip, Target, TargetStatus};
use crate::web::Selection;
use crate::workload::{DEFAULT_TEXT, builtin};

/// What a worker is to do.
#[derive(Clone, PartialEq)]
pub struct Spec {
    pub target: Arc<Target>,
    pub probes: Vec<(Arc<Probe>, Cadence)>,
}

pub enum Message {
    /// Ends any round under way.
    Respec(Spec),
    RunNow(Selection),
}

pub struct Worker {
    shared: Rc<Shared>,
    probes: Vec<(Arc<Probe>, Cadence)>,
    replica: Replica,
    slots: Vec<Slot>,
    firings: watch::Receiver<Firings>,
    /// This replica's place among all, from 0 to 1.
    phase: f64,
}

/// What came of a series' turn.
enum Turn {
    Ran(Box<Measured>),
    Skipped(Skip),
    /// The series is gone or unsupported.
    Void,
}

impl Worker {
    pub fn new(shared: Rc<Shared>, spec: Spec, firings: watch::Receiver<Firings>, phase: f64) -> Self {
        let mut worker =
            Self { shared, probes: spec.probes, replica: Replica::new(spec.target), slots: Vec::new(), firings, phase };
        worker.arrange();
        worker.post();
        worker
    }

    /// Works until its inbox closes.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        // The first round may be long in coming, and the operator wants to know now whether the target is there.
        let mut greeted = false;
        let mut asked: Vec<Selection> = Vec::new();
        loop {
            let woken = tokio::sync::Notify::new();
            let interrupted = async {
                while let Some(message) = inbox.recv().await {
                    match message {
                        Message::Respec(spec) => return Some(spec),
                        Message::RunNow(selection) => asked.push(selection),
                    }
                    woken.notify_one();
                }
                None
            };
            let step = tokio::select! {
                biased;
                spec = interrupted => Err(spec),
                turn = self.step(&mut greeted, &woken) => Ok(turn),
            };
            match step {
                Ok(Some((series, turn))) => self.conclude(&series, turn).await,
                Ok(None) => {}
                Err(Some(spec)) => self.respec(spec, &mut greeted),
                Err(None) => return,
            }
            for selection in asked.drain(..) {
                let chosen = self.slots.iter_mut().filter(|slot| selection.has(&slot.rounds.series));
                chosen.for_each(|slot| slot.timetable.run_now(Instant::now()));
            }
        }
    }

    /// Waits for the next series that is due, and takes its turn. It may be dropped at any point.
    async fn step(&mut self, greeted: &mut bool, woken: &tokio::sync::Notify) -> Option<(Series, Turn)> {
        if !std::mem::replace(greeted, true) {
            sleep(Duration::from_secs(1).mul_f64(self.phase)).await;
            if self.shared.pauses.borrow().of(&self.replica.target.name).is_none() {
                let _ = self.connect().await;
                self.post();
            }
        }
        for slot in &mut self.slots {
            let skipped = slot.timetable.notice(&self.firings.borrow_and_update(), Instant::now());
            slot.skip(Skip::Overlap, skipped);
        }
        let next = self
            .slots
            .iter()
            .filter_map(|slot| Some((slot.timetable.due()?, &slot.rounds.series)))
            .min_by_key(|(due, _)| *due);
        let next = next.map(|(due, series)| (due, series.clone()));
        let series = tokio::select! {
            Some(series) = async { let (due, series) = next?; sleep_until(due).await; Some(series) } => series,
            Ok(()) = self.firings.changed() => return None,
            () = woken.notified() => return None,
        };
        // Boxed, so that a worker that waits is small.
        let turn = Box::pin(self.turn(&series)).await.unwrap_or_else(Turn::Skipped);
        Some((series, turn))
    }

    async fn turn(&mut self, series: &Series) -> Result<Turn, Skip> {
        let shared = self.shared.clone();
        let Some(slot) = self.slots.iter().find(|slot| slot.rounds.series == *series) else { return Ok(Turn::Void) };
        let (estimate, in_flight) = (slot.rounds.most_tokens(), slot.rounds.method.most_in_flight());
        shared.allows(&series.target, estimate)?;
        if self.replica.is_backing_off() {
            return Err(Skip::Backoff);
        }
        let connected = self.connect().await;
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.rounds.series == *series && slot.unsupported.is_none())
        else {
            return Ok(Turn::Void);
        };
        let endpoint = match connected {
            Ok(endpoint) => endpoint,
            Err(NotReady::Refused(fault)) => return Ok(Turn::Ran(slot.rounds.refused(fault).into())),
            Err(NotReady::Other) => return Err(Skip::NotReady),
        };
        let (caps, mut permits) = (shared.budgets.borrow().caps_in_flight(&series.target), Vec::new());
        for cap in caps {
            permits.push(cap.acquire_many_owned(in_flight).await);
        }
        let before = endpoint.read_load().await;
        if before
            .load
            .waiting_requests
            .zip(self.replica.target.max_waiting)
            .is_some_and(|(waiting, most)| waiting > f64::from(most))
        {
            self.replica.status.load = before.load;
            return Err(Skip::Queue);
        }
        shared.allows(&series.target, estimate)?;
        shared.budgets.borrow_mut().book(&series.target, 0, estimate, Utc::now().date_naive());
        let measured = slot.rounds.next(&endpoint, &mut self.replica.verdicts, before).await;
        let spent = measured.as_ref().map_or(0, |measured| slot.rounds.tokens_spent(&measured.samples));
        shared.budgets.borrow_mut().book(&series.target, estimate, spent, Utc::now().date_naive());
        Ok(measured.map_or(Turn::Void, |measured| Turn::Ran(measured.into())))
    }

    /// Finds out what the server is, and which workloads follow from that.
    async fn connect(&mut self) -> Result<Endpoint, NotReady> {
        let deadlines = self.probes.first().map(|(probe, _)| probe.method.deadlines).unwrap_or_default();
        let wants_defaults = self.probes.iter().any(|(probe, _)| probe.workloads.is_none());
        let described =
            |replica: &Replica| (replica.status.backend.clone(), replica.endpoint.is_some(), replica.defaults.clone());
        let before = described(&self.replica);
        let connected = self.replica.connect(deadlines, wants_defaults).await;
        if described(&self.replica) != before {
            self.arrange();
        }
        connected
    }

    async fn conclude(&mut self, series: &Series, turn: Turn) {
        let Some(index) = self.slots.iter().position(|slot| slot.rounds.series == *series) else { return self.post() };
        match turn {
            Turn::Ran(measured) => self.record(index, *measured).await,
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
        let overlapped = slot.timetable.advance(&self.firings.borrow(), Instant::now());
        slot.skip(Skip::Overlap, overlapped);
        self.post();
    }

    async fn record(&mut self, index: usize, Measured { round, mut samples, evidence, .. }: Measured) {
        let notes = self.shared.budgets.borrow().notes(&round.series.target);
        self.shared.memory.record(round.clone(), evidence.clone(), notes).await;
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
            log_change(slot.last_round.as_ref(), &round);
        }
        slot.last_failure = evidence.map(Arc::new).or(slot.last_failure.take());
        (slot.last_round, slot.skipped) = (Some(round), None);
    }

    fn respec(&mut self, spec: Spec, greeted: &mut bool) {
        if spec.target != self.replica.target {
            self.replica = Replica::new(spec.target);
            *greeted = false;
        }
        self.probes = spec.probes;
        self.arrange();
        self.post();
    }

    /// Makes the slots match the probes. A series that stays keeps its counters, baseline and place in the schedule.
    fn arrange(&mut self) {
        // Until the server has said what it offers, the likely series stand at zero.
        let likely = || DEFAULT_TEXT.iter().filter_map(|name| builtin(name)).map(Arc::new).collect();
        let mut wanted = Vec::new();
        for (probe, cadence) in &self.probes {
            let workloads = probe.workloads.clone().or_else(|| self.replica.defaults.clone()).unwrap_or_else(likely);
            let rounds = |workload| Rounds::new(&self.replica.target, &probe.name, workload, probe.method.clone());
            wanted.extend(workloads.into_iter().map(|workload| (rounds(workload), probe.schedule.clone(), *cadence)));
        }
        let (mut old, count) = (std::mem::take(&mut self.slots), wanted.len() as f64);
        for (place, (rounds, schedule, cadence)) in wanted.into_iter().enumerate() {
            let timetable = Timetable::new(
                schedule,
                cadence,
                (place as f64 + self.phase) / count,
                Instant::now(),
                &self.firings.borrow(),
            );
            let slot =
                match old.iter().position(|slot| slot.rounds.series == rounds.series).map(|at| old.swap_remove(at)) {
                    Some(mut slot) => {
                        if (&slot.rounds.workload, &slot.rounds.method) != (&rounds.workload, &rounds.method) {
                            slot.rounds = rounds;
                        }
                        if slot.timetable.schedule != timetable.schedule {
                            slot.timetable = timetable;
                        }
                        slot
                    }
                    None => {
                        let last_failure = self.shared.memory.wake(&rounds.series);
                        Slot {
                            rounds,
                            timetable,
                            tally: None,
                            unsupported: None,
                            skipped: None,
                            last_round: None,
                            last_failure,
                        }
                    }
                };
            let slot = self.with_support(slot);
            self.slots.push(slot);
        }
        old.iter().for_each(|gone| self.shared.memory.detector.borrow_mut().forget(&gone.rounds.series));
    }

    fn with_support(&self, mut slot: Slot) -> Slot {
        let unsupported = self
            .replica
            .endpoint
            .as_ref()
            .and_then(|endpoint| slot.rounds.is_supported_by(endpoint).err())
            .map(|cause| cause.0);
        if let Some(cause) = unsupported.as_ref().filter(|_| slot.unsupported.is_none()) {
            tracing::warn!("{} is unsupported, and is not sent: {cause}", slot.rounds.series);
        }
        slot.tally = unsupported.is_none().then(|| self.shared.metrics.series(&slot.rounds.series));
        Slot { unsupported, ..slot }
    }

    fn post(&self) {
        let kinds =
            self.slots.iter().filter(|slot| slot.rounds.method.verify_enforcement).map(|slot| slot.rounds.series.kind);
        let status = TargetStatus {
            enforced: kinds.filter_map(|kind: Kind| Some((kind, self.replica.verdicts.of(kind)?))).collect(),
            series: self.slots.iter().map(|slot| slot.status(Vec::new())).collect(),
            ..self.replica.status.clone()
        };
        self.shared.post(status);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.slots.iter().for_each(|slot| self.shared.memory.detector.borrow_mut().forget(&slot.rounds.series));
        self.shared.board.remove_target(&(self.replica.target.name.clone(), self.replica.target.replica.clone()));
    }
}

/// The log is quiet while rounds go as the last one did.
fn log_change(last: Option<&Round>, round: &Round) {
    let state = |round: &Round| (round.failure.as_ref().map(|failure| failure.outcome), round.no_overhead);
    let was = last.map(state);
    let series = &round.series;
    match (&round.failure, round.no_overhead) {
        _ if was == Some(state(round)) || last.is_some_and(|last| last.discarded) => {}
        (Some(failure), _) => {
            tracing::warn!(outcome = %failure.outcome, request_id = failure.request_id, "{series}: {}", failure.message)
        }
        // A choice is never long enough.
        (None, Some(why)) if series.kind != Kind::Choice => {
            tracing::warn!(reason = %why, "{series} gives no overhead: {}", why.advice())
        }
        (None, _) if was.is_some_and(|(failure, _)| failure.is_some()) => tracing::info!("{series} succeeds again"),
        (None, _) => {}
    }
}

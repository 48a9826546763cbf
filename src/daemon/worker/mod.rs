//! Runs one replica's rounds, one at a time, so that they never overlap and hold up no other replica.

mod arrange;
mod conclude;
mod pace;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::Shared;
use super::cron::Firings;
use super::replica::{NotReady, Replica};
use super::slot::SeriesState;
use crate::client::Endpoint;
use crate::config::Cadence;
use crate::control::Selection;
use crate::model::{Kind, Probe, Series, Skip, Target, TargetStatus};
use crate::probe::Measured;
use crate::schedule::Pacer;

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
    slots: Vec<SeriesState>,
    /// Spaces the rounds of the series that are on the default schedule.
    pacer: Pacer,
    firings: watch::Receiver<Firings>,
    /// This replica's place among all, from 0 to 1.
    phase: f64,
}

/// What came of a series' turn.
enum Turn {
    /// With the time for which it had requests in flight.
    Ran(Box<Measured>, Duration),
    Skipped(Skip),
    /// The series is gone or unsupported.
    Void,
}

impl Worker {
    pub fn new(shared: Rc<Shared>, spec: Spec, firings: watch::Receiver<Firings>, phase: f64) -> Self {
        let (replica, pacer) = (Replica::new(spec.target), Pacer::new(Instant::now().into_std(), phase));
        let mut worker = Self { shared, probes: spec.probes, replica, slots: Vec::new(), pacer, firings, phase };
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
            let name = &self.replica.target.name;
            let allowed = self.shared.allows(name, 1);
            if allowed != Err(Skip::Paused) && !self.replica.is_backing_off() {
                // Choosing workloads takes a request, which under a budget waits for a turn.
                let may_send = allowed.is_ok() && self.shared.budgets.borrow().caps_in_flight(name).is_empty();
                if let Err(NotReady::Refused(fault)) = self.connect(may_send).await {
                    self.replica.observe(&[fault.sample()], Duration::ZERO);
                }
                self.post();
            }
        }
        for slot in &mut self.slots {
            let skipped = slot.timetable.notice(&self.firings.borrow_and_update(), Instant::now());
            slot.skip(Skip::Overlap, skipped);
        }
        let next = self.next_turn();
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
        let (caps, mut permits) = (shared.budgets.borrow().caps_in_flight(&series.target), Vec::new());
        for cap in caps {
            permits.push(cap.acquire_many_owned(in_flight).await);
        }
        let connected = self.connect(true).await;
        let Some(slot) = self.slots.iter_mut().find(|slot| slot.rounds.series == *series && slot.unsupported.is_none())
        else {
            return Ok(Turn::Void);
        };
        let endpoint = match connected {
            Ok(endpoint) => endpoint,
            Err(NotReady::Refused(fault)) => return Ok(Turn::Ran(slot.rounds.refused(fault).into(), Duration::ZERO)),
            Err(NotReady::Other) => return Err(Skip::NotReady),
        };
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
        shared.budgets.borrow_mut().book(&series.target, 0, estimate);
        let started = Instant::now();
        let measured = slot.rounds.next(&endpoint, &mut self.replica.verdicts, before).await;
        let spent = measured.as_ref().map_or(0, |measured| slot.rounds.tokens_spent(&measured.samples));
        shared.budgets.borrow_mut().book(&series.target, estimate, spent);
        Ok(measured.map_or(Turn::Void, |measured| Turn::Ran(measured.into(), started.elapsed())))
    }

    /// Finds out what the server is, and which workloads follow from that.
    async fn connect(&mut self, may_send: bool) -> Result<Endpoint, NotReady> {
        let deadlines = self.probes.first().map(|(probe, _)| probe.method.deadlines).unwrap_or_default();
        let wants_defaults = may_send && self.probes.iter().any(|(probe, _)| probe.workloads.is_none());
        let described = |replica: &Replica| {
            let settings = replica.endpoint.as_ref().map(|endpoint| endpoint.link.target.clone());
            (replica.status.backend.clone(), settings, replica.defaults.clone())
        };
        let before = described(&self.replica);
        let connected = self.replica.connect(deadlines, wants_defaults).await;
        if described(&self.replica) != before {
            self.arrange();
        }
        connected
    }

    fn respec(&mut self, spec: Spec, greeted: &mut bool) {
        if spec.target != self.replica.target {
            self.replica.retarget(spec.target);
            *greeted = false;
        }
        self.probes = spec.probes;
        self.arrange();
        self.post();
    }

    fn post(&self) {
        let kinds =
            self.slots.iter().filter(|slot| slot.rounds.method.verify_enforcement).map(|slot| slot.rounds.series.kind);
        let interval = self.adaptive_interval();
        let status = TargetStatus {
            enforced: kinds.filter_map(|kind: Kind| Some((kind, self.replica.verdicts.of(kind)?))).collect(),
            series: self.slots.iter().map(|slot| slot.status(interval)).collect(),
            ..self.replica.status.clone()
        };
        self.shared.post(status);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.slots.iter().for_each(|slot| self.shared.recorder.detector.borrow_mut().forget(&slot.rounds.series));
        self.shared
            .status_cache
            .remove_target(&(self.replica.target.name.clone(), self.replica.target.replica.clone()));
    }
}

//! One turn's requests: finding out what the server is, and then the round.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use super::Probes;
use super::server::{NotReady, Server};
use crate::daemon::Shared;
use crate::model::{Deadlines, Series, Skip};
use crate::probe::{Measured, Rounds};

pub struct Job {
    pub server: Server,
    shared: Rc<Shared>,
    deadlines: Deadlines,
    wants_defaults: bool,
    /// Its shares of the descriptors, and of the caps on requests in flight.
    permits: Vec<OwnedSemaphorePermit>,
}

pub enum Outcome {
    /// With the time for which it had requests in flight.
    Ran(Box<(Rounds, Measured)>, Duration),
    Skipped(Skip),
    /// No round was wanted, or the server cannot take its workload.
    NoRound,
}

impl Job {
    pub fn new(shared: Rc<Shared>, server: Server, probes: &Probes) -> Self {
        let deadlines = probes.first().map(|(probe, _)| probe.method.deadlines).unwrap_or_default();
        let wants_defaults = probes.iter().any(|(probe, _)| probe.workloads.is_none());
        Self { server, shared, deadlines, wants_defaults, permits: Vec::new() }
    }

    fn allows(&self, tokens: u64) -> Result<(), Skip> {
        self.shared.recorder.admission.borrow().allows(&self.server.replica.target.name, tokens)?;
        if self.server.backoff.holds(Instant::now()) { Err(Skip::Backoff) } else { Ok(()) }
    }

    fn book(&self, booked: u64, tokens: u64) {
        self.shared.recorder.admission.borrow_mut().budgets.book(&self.server.replica.target.name, booked, tokens);
    }

    fn caps_in_flight(&self) -> Vec<std::sync::Arc<tokio::sync::Semaphore>> {
        self.shared.recorder.admission.borrow().budgets.caps_in_flight(&self.server.replica.target.name)
    }

    /// Only finds out what the server is.
    pub async fn contact(mut self, delay: Duration) -> (Self, Outcome) {
        tokio::time::sleep(delay).await;
        let allowed = self.allows(1);
        if matches!(allowed, Ok(()) | Err(Skip::Budget)) {
            self.permits.extend(self.shared.descriptors.take(1).await);
            // Choosing workloads takes a request, which under a budget waits for a turn.
            let may_send = allowed.is_ok() && self.caps_in_flight().is_empty();
            if let Err(NotReady::Refused(fault)) =
                self.server.connect(self.deadlines, self.wants_defaults && may_send).await
            {
                self.server.observe(&[fault.sample()], Duration::ZERO);
            }
        }
        (self, Outcome::NoRound)
    }

    /// `is_default` says that the workload stands only if the server offers it.
    pub async fn run(mut self, rounds: Rounds, is_default: bool) -> (Self, Outcome) {
        let Series { target, replica, probe, workload, .. } = &rounds.series;
        let span = tracing::debug_span!("round", %target, %replica, %probe, %workload);
        let outcome = self.round(rounds, is_default).instrument(span).await.unwrap_or_else(Outcome::Skipped);
        (self, outcome)
    }

    async fn round(&mut self, mut rounds: Rounds, is_default: bool) -> Result<Outcome, Skip> {
        let (estimate, in_flight) = (rounds.most_tokens(), rounds.method.most_in_flight());
        self.allows(estimate)?;
        for cap in self.caps_in_flight() {
            self.permits.extend(cap.acquire_many_owned(in_flight).await);
        }
        self.permits.extend(self.shared.descriptors.take(in_flight).await);
        let connected = self.server.connect(self.deadlines, self.wants_defaults).await;
        let is_offered = !is_default || self.server.defaults.as_ref().is_none_or(|all| all.contains(&rounds.workload));
        if !is_offered || self.server.endpoint().is_some_and(|endpoint| rounds.is_supported_by(&endpoint).is_err()) {
            return Ok(Outcome::NoRound);
        }
        let endpoint = match connected {
            Ok(endpoint) => endpoint,
            Err(NotReady::Refused(fault)) => {
                let refused = rounds.refused(fault);
                return Ok(Outcome::Ran((rounds, refused).into(), Duration::ZERO));
            }
            Err(NotReady::ProberLimit) => return Err(Skip::ProberLimit),
            Err(NotReady::Other) => return Err(Skip::NotReady),
        };
        if !endpoint.identity.learned.has_answered() {
            let last = self.shared.recorder.registry.borrow().answered_by(&self.server.replica.key());
            endpoint.identity.learned.resume_with(last);
        }
        let before = endpoint.read_load().await;
        let queue = before.load.waiting_requests.zip(self.server.replica.target.max_waiting);
        if queue.is_some_and(|(waiting, most)| waiting > f64::from(most)) {
            self.server.status.load = before.load;
            return Err(Skip::Queue);
        }
        self.allows(estimate)?;
        self.book(0, estimate);
        let started = Instant::now();
        let measured = rounds.next(&endpoint, &mut self.server.verdicts, before).await;
        self.book(estimate, measured.as_ref().map_or(0, |measured| rounds.tokens_spent(&measured.samples)));
        if endpoint.link.has_run_short() {
            return Err(Skip::ProberLimit);
        }
        Ok(measured.map_or(Outcome::NoRound, |measured| Outcome::Ran((rounds, measured).into(), started.elapsed())))
    }
}

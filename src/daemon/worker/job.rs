//! One turn's requests: finding out what the server is, and then the round.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use super::Probes;
use super::server::{NotReady, Server};
use crate::client::Endpoint;
use crate::daemon::{Shared, now};
use crate::model::{Billed, Budget, Bursts, DAEMON_BURST, Deadlines, Schedule, Series, Skip, Spend, WorkloadName};
use crate::probe::{KeywordPace, Measured, Rounds};
use crate::schedule::Demand;

pub struct Job {
    pub server: Server,
    pub(super) shared: Rc<Shared>,
    pub(super) probes: Probes,
    deadlines: Deadlines,
    /// `None` if no probe has the default workloads.
    kept_defaults: Option<Vec<WorkloadName>>,
    /// Its shares of the descriptors, and of the caps on requests in flight.
    pub(super) permits: Vec<OwnedSemaphorePermit>,
    /// Its target scales to zero, and has no users.
    pub(super) would_keep_awake: bool,
}

pub enum Outcome {
    /// With the time for which it had requests in flight.
    Ran(Box<(Rounds, Measured)>, Duration),
    Skipped(Skip),
    /// No round was wanted, or the server cannot take its workload.
    NoRound,
}

impl Job {
    pub fn new(shared: Rc<Shared>, server: Server, probes: &Probes, proven_defaults: Vec<WorkloadName>) -> Self {
        let deadlines = probes.first().map(|(probe, _)| probe.method.deadlines).unwrap_or_default();
        let kept_defaults = probes.iter().any(|(probe, _)| probe.workloads.is_none()).then_some(proven_defaults);
        Self {
            server,
            shared,
            probes: probes.clone(),
            deadlines,
            kept_defaults,
            permits: Vec::new(),
            would_keep_awake: false,
        }
    }

    pub(super) fn allows(&self, spend: Spend) -> Result<(), Skip> {
        self.shared.recorder.admission.borrow().allows(&self.server.replica.target.name, spend)?;
        if self.would_keep_awake {
            return Err(Skip::Idle);
        }
        if self.server.backoff.holds(Instant::now()) { Err(Skip::Backoff) } else { Ok(()) }
    }

    fn allows_round(&self, series: &Series, estimate: Spend) -> Result<(), Skip> {
        self.allows(estimate)?;
        let is_confirming = self.shared.recorder.registry.borrow().is_confirming(series);
        let given =
            self.probes.iter().find(|(probe, _)| probe.name == series.probe && probe.schedule != Schedule::Adaptive);
        let demand = Demand { estimate, rounds_a_day: given.map(|(_, cadence)| cadence.a_day), is_confirming };
        self.shared.recorder.admission.borrow_mut().budgets.pace(series, demand, now())
    }

    pub(super) fn book(&self, series: &Series, booked: Spend, spend: Spend) {
        self.shared.recorder.admission.borrow_mut().budgets.book(series, booked, spend);
    }

    fn apply_default_budget(&self, endpoint: &Endpoint, estimate: Spend) {
        let target = &self.server.replica.target;
        let budgets = &mut self.shared.recorder.admission.borrow_mut().budgets;
        if crate::server::is_self_hosted(target, endpoint.identity.backend) {
            budgets.set_self_hosted(&target.name);
        } else if budgets.set_maybe_paid(&target.name, estimate.cost > 0.0) {
            tracing::warn!(
                target = &*target.name,
                "this may be a paid service, so probes spend at most {} tokens a day on it; to change that, set a \
                 budget, or self_hosted = true",
                Budget::DEFAULT_TOKENS
            );
        }
    }

    pub(super) fn caps_in_flight(&self) -> Vec<std::sync::Arc<tokio::sync::Semaphore>> {
        self.shared.recorder.admission.borrow().budgets.caps_in_flight(&self.server.replica.target.name)
    }

    /// Only finds out what the server is.
    pub async fn contact(mut self, delay: Duration) -> (Self, Outcome) {
        tokio::time::sleep(delay).await;
        let allowed =
            self.allows(Billed { output_tokens: 1, ..Billed::default() }.at(self.server.replica.target.prices));
        if matches!(allowed, Ok(()) | Err(Skip::Budget)) {
            self.permits.extend(self.shared.descriptors.take(1).await);
            // Choosing workloads takes a request, which under a budget waits for a turn.
            let may_send = allowed.is_ok() && self.caps_in_flight().is_empty();
            if let Err(NotReady::Refused(fault)) =
                self.server.connect(self.deadlines, self.kept_defaults.as_deref().filter(|_| may_send)).await
            {
                self.server.observe(&[fault.sample()], Duration::ZERO);
            }
        }
        (self, Outcome::NoRound)
    }

    /// `is_default` says that the workload is kept only if the server offers it.
    pub async fn run(mut self, rounds: Rounds, is_default: bool) -> (Self, Outcome) {
        let Series { target, replica, probe, workload, .. } = &rounds.series;
        let span = tracing::debug_span!("round", %target, %replica, %probe, %workload);
        let outcome = self.round(rounds, is_default).instrument(span).await.unwrap_or_else(Outcome::Skipped);
        (self, outcome)
    }

    async fn round(&mut self, mut rounds: Rounds, is_default: bool) -> Result<Outcome, Skip> {
        let prices = self.server.replica.target.prices;
        let (estimate, in_flight) = (rounds.most_billed().at(prices), rounds.method.most_in_flight());
        self.allows_round(&rounds.series, estimate)?;
        for cap in self.caps_in_flight() {
            self.permits.extend(cap.acquire_many_owned(in_flight).await);
        }
        self.permits.extend(self.shared.descriptors.take(in_flight).await);
        let connected = self.server.connect(self.deadlines, self.kept_defaults.as_deref()).await;
        let is_offered = !is_default || self.server.defaults.as_ref().is_none_or(|all| all.contains(&rounds.workload));
        if !is_offered || self.server.endpoint().is_some_and(|endpoint| rounds.is_supported_by(&endpoint).is_err()) {
            return Ok(Outcome::NoRound);
        }
        let endpoint = match connected {
            Ok(endpoint) if rounds.workload.is_traffic() => Endpoint { link: endpoint.link.for_traffic(), ..endpoint },
            Ok(endpoint) => endpoint,
            Err(NotReady::Refused(fault)) => {
                let refused = rounds.refused(&self.server.replica, fault);
                return Ok(Outcome::Ran((rounds, refused).into(), Duration::ZERO));
            }
            Err(NotReady::ProberLimit) => return Err(Skip::ProberLimit),
            Err(NotReady::NoToken) => return Err(Skip::NoToken),
            Err(NotReady::Mesh) => return Err(Skip::Mesh),
            Err(NotReady::Other) => return Err(Skip::NotReady),
        };
        self.apply_default_budget(&endpoint, estimate);
        if !endpoint.identity.learned.has_answered() {
            let last = self.shared.recorder.registry.borrow().answered_by(&self.server.replica.key());
            endpoint.identity.learned.resume_with(last);
        }
        let before = endpoint.read_load().await;
        self.server.hear(before.load);
        let queue = before.load.waiting_requests.zip(self.server.replica.target.max_waiting);
        if queue.is_some_and(|(waiting, most)| waiting > f64::from(most)) {
            return Err(Skip::Queue);
        }
        self.allows_round(&rounds.series, estimate)?;
        self.book(&rounds.series, Spend::default(), estimate);
        let may_add_load = rounds.method.bursts != Bursts::Never
            && self.caps_in_flight().is_empty()
            && before.load.waiting_requests == Some(0.0)
            && !self.shared.descriptors.are_scarce();
        rounds.keyword_pace = KeywordPace::all(&endpoint, if may_add_load { DAEMON_BURST } else { 1 }).gradually();
        if is_default {
            rounds.add_keyword_set(&endpoint);
        }
        let started = Instant::now();
        let mut measured = rounds.next(&endpoint, &mut self.server.verdicts, before).await;
        let billed = measured.as_ref().map_or(Billed::default(), |measured| rounds.billed(measured.samples.iter()));
        self.book(&rounds.series, estimate, billed.at(prices));
        if let Ok(measured) = &mut measured {
            self.burst(&mut rounds, &endpoint, measured).await;
        }
        if endpoint.link.has_run_short() {
            return Err(Skip::ProberLimit);
        }
        endpoint.link.has_token().await.map_err(|_| Skip::NoToken)?;
        Ok(measured.map_or(Outcome::NoRound, |measured| Outcome::Ran((rounds, measured).into(), started.elapsed())))
    }
}

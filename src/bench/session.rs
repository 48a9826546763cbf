//! One server under load.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checks::Checks;
use super::requests::address;
use super::{Answered, Dataset, Due, Error, Load, Measured, Pattern, Requests, Senders};
use crate::client::{Adapter, Endpoint, Link, MAX_TRIES, NotIdentified};
use crate::model::{Api, Deadlines, Generation, Method, Outcome, Replica, Sample, Shard, Slo, Target};
use crate::probe::Form;
use crate::workload::traffic::Entry;

/// Of a dataset's distinct constraints.
const MOST_VERIFIED: usize = 20;

/// Set once the user has asked to stop.
pub type Stop = Arc<AtomicBool>;

pub struct Session {
    pub endpoint: Endpoint,
    senders: Senders,
    checks: Checks,
    deadlines: Deadlines,
    stop: Stop,
}

/// The server, as a result names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Server {
    pub url: String,
    pub backend: String,
    pub version: Option<String>,
    pub model: String,
    pub api: Api,
}

impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let version = self.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        write!(f, "{} on {}{version} at {}", self.model, self.backend, self.url)
    }
}

/// A request that has ended, for whoever watches a load.
pub struct Finished<'a> {
    pub number: u64,
    /// When it left, after the start.
    pub left: Duration,
    pub generation: &'a Generation,
    pub expected: Option<&'a str>,
    pub sample: Sample,
}

pub type Watcher<'a> = &'a mut dyn FnMut(&Finished<'_>);

impl Session {
    pub async fn open(target: Target, timeout: Duration, stop: Stop) -> Result<Self, Error> {
        let endpoint = Endpoint::open(Link::open(Replica::only(target).into()).await?, timeout).await.map_err(
            |error| match error {
                NotIdentified::Failed { .. } => Error::Failed(error.to_string()),
                _ => Error::Usage(error.to_string()),
            },
        )?;
        let senders = Senders::new(&endpoint).map_err(|error| format!("cannot start sending: {error}"))?;
        // Under load a server may pause a stream for long, which is a result and not a failure.
        Ok(Self {
            endpoint,
            senders,
            checks: Checks::default(),
            deadlines: Deadlines { total: timeout, stall: timeout },
            stop,
        })
    }

    pub fn server(&self) -> Server {
        let Endpoint { link, identity } = &self.endpoint;
        Server {
            url: link.replica.url.to_string(),
            backend: identity.backend.name().into(),
            version: identity.version.clone(),
            model: identity.model.clone(),
            api: link.replica.target.api,
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// `constrained` says whether any request will carry its constraint.
    pub fn prepare<'a>(&self, dataset: &'a Dataset, constrained: bool) -> Result<Requests<'a>, Error> {
        let requests = Requests::new(dataset, &self.endpoint, constrained)?;
        if constrained && dataset.pins_a_constraint() {
            tracing::warn!(
                "ignore_eos or min_tokens beside a constraint makes some servers write free text after the answer, \
                 which is then incorrect and faster than constrained text"
            );
        }
        Ok(requests)
    }

    /// Has the requests that are prepared from now on go to the chat route.
    pub fn turn_to_chat(&mut self) {
        Arc::make_mut(&mut Arc::make_mut(&mut self.endpoint.link.replica).target).api = Api::Chat;
    }

    /// Refuses a load that has no bound on its requests in flight, or more than the process can hold.
    pub fn admit(&self, dataset: &Dataset, load: &Load, shard: Shard) -> Result<(), Error> {
        if load.concurrency.is_some_and(|cap| cap < shard.of) || load.requests.is_some_and(|n| n < shard.of.into()) {
            return Err(format!(
                "--max-concurrency and --num-prompts are split between the shards, so must be at least {}",
                shard.of
            )
            .into());
        }
        match load.concurrency.map(u64::from).into_iter().chain(load.requests).min() {
            _ if load.is_scheduled(dataset) => Ok(()),
            Some(at_once) => Ok(self.senders.can_hold(shard.part_of(at_once))?),
            None => Err(Error::Usage("--duration needs --request-rate or --max-concurrency".into())),
        }
    }

    /// The first [`Self::warm_up`]. If a refusal has a remedy, the requests are made again with it.
    pub async fn get_ready(&mut self, requests: &mut Requests<'_>, load: &Load, count: u64) -> Result<(), Error> {
        let mut warmed = Ok(());
        for _ in 0..MAX_TRIES {
            let mut last = None;
            let mut watch =
                |finished: &Finished<'_>| last = Some((finished.sample.clone(), finished.generation.clone()));
            warmed = self.warm_up(requests, load, count, &mut watch);
            let Some((sample, generation)) = last.filter(|_| warmed.is_err()) else { break };
            if !Adapter::new(&self.endpoint, self.deadlines).overcome(&sample, &generation).await {
                break;
            }
            *requests = Requests::new(requests.dataset, &self.endpoint, requests.constrained)?;
        }
        self.endpoint.identity.learned.take_notes().iter().for_each(|note| tracing::warn!("{note}"));
        warmed
    }

    /// Sends `count` requests that are not measured. It is an error if none completes.
    pub fn warm_up(
        &mut self,
        requests: &Requests<'_>,
        load: &Load,
        count: u64,
        watch: Watcher<'_>,
    ) -> Result<(), Error> {
        let structured_share = load.structured_share.ceil();
        // The rate sets a dataset's own timestamps aside.
        let load = Load { requests: Some(count), duration: None, rate: Some(1e6), structured_share, ..*load };
        let measured = self.run(requests, &load, Shard::WHOLE, &Slo::default(), watch);
        match measured.causes.iter().next().filter(|_| measured.all().completed() == 0) {
            Some((outcome, cause)) => Err(Error::Failed(format!(
                "the warm-up of {} failed ({outcome}), so no load was sent: {cause}",
                self.server().url
            ))),
            None => Ok(()),
        }
    }

    /// Asks whether the server enforces each kind of constraint in the dataset, and the user's own. It is an error if it does not.
    pub async fn verify_enforcement(&self, dataset: &Dataset) -> Result<(), Error> {
        let method = Method { deadlines: self.deadlines, ..Method::default() };
        for kind in dataset.kinds().into_iter().filter(|kind| kind.is_constrained()) {
            let answer =
                self.endpoint.enforces(Form::plain(kind), &method).await.map_err(|unsupported| unsupported.0)?;
            let cause = match answer.enforced {
                Some(true) => continue,
                Some(false) => {
                    "the server accepts it but does not enforce it; check --backend and the server's options".into()
                }
                None => answer.sample.error.unwrap_or_else(|| "the reply does not show whether it is enforced".into()),
            };
            return Err(Error::Failed(format!("the {kind} constraint could not be verified: {cause}")));
        }
        let mut seen = BTreeSet::new();
        let is_new = |entry: &&Entry| entry.generation.constraint().is_some_and(|own| seen.insert(address(own)));
        for entry in
            dataset.entries.iter().filter(|_| dataset.is_own).filter(is_new).take(MOST_VERIFIED).collect::<Vec<_>>()
        {
            if let Generation::Text(own) = &entry.generation
                && self.endpoint.applies(own, &method).await.0 == Some(false)
            {
                let place = dataset.place(entry);
                return Err(Error::Failed(format!(
                    "{place}: the server accepts this constraint but does not enforce it"
                )));
            }
        }
        Ok(())
    }

    /// Sends a load, and blocks until it is over or stopped.
    pub fn run(
        &mut self,
        requests: &Requests<'_>,
        load: &Load,
        shard: Shard,
        slo: &Slo,
        watch: Watcher<'_>,
    ) -> Measured {
        let dataset = requests.dataset;
        let due = load.plan(dataset, shard).map_while(|planned| {
            let (request, validator) = requests.build(&planned)?;
            Some(Due { at: planned.at, request, tag: (planned, validator) })
        });
        let concurrency = load.concurrency.map(|cap| shard.part_of(cap.into()) as u32);
        let pattern = Pattern { concurrency, duration: load.duration, deadlines: self.deadlines };
        let scheduled = load.is_scheduled(dataset);
        if !scheduled {
            let at_once = load.concurrency.map(u64::from).into_iter().chain(load.requests).min();
            self.senders.open_connections(shard.part_of(at_once.unwrap_or(0)) as usize);
        }
        let mut measured = Measured { started: chrono::Utc::now(), ..Measured::default() };
        let driven = self.senders.drive(due, pattern, &self.stop, |answered, hurried| {
            let Answered { tag: (planned, validator), reply, left, queued, late } = answered;
            measured.seconds = measured.seconds.max((left + reply.elapsed).as_secs_f64());
            if scheduled {
                measured.lateness.record([late.as_secs_f64()]);
                measured.cap_wait.record([queued.as_secs_f64()]);
            }
            let entry = &dataset.entries[planned.entry];
            let finished = Finished {
                number: planned.number,
                left,
                generation: &entry.generation,
                expected: entry.expected.as_deref(),
                sample: self.checks.sample(&entry.generation, &validator, reply, hurried),
            };
            if finished.sample.outcome == Outcome::Auth
                && let Err(cause) = self.endpoint.link.has_token_now()
            {
                if !self.stop.swap(true, Relaxed) {
                    tracing::error!("stopping: {cause}");
                }
                return;
            }
            measured.record(&finished, slo);
            watch(&finished);
        });
        measured.interrupted = self.is_stopped();
        measured.abandoned = driven.sent - measured.constrained.requests() - measured.free.requests();
        (measured.peak_in_flight, measured.held_up_seconds) = (driven.peak_in_flight, driven.held_up.as_secs_f64());
        measured
    }
}

//! What the daemon knows of one server: what it is, whether it answers, and whether to leave it alone.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::Utc;

use super::burst::BurstState;
use crate::client::{Endpoint, Identity, KeysSeen, Link, NotIdentified};
use crate::model::{Deadlines, Fault, Load, Outcome, Replica, Sample, TargetStatus, Workload, WorkloadName};
use crate::probe::{Verdicts, default_workloads};
use crate::schedule::Backoff;
use crate::workload::DEFAULT_TOOL;

/// The key, the certificates and the server's version are read again before a round, but no more often than this.
const FRESH: Duration = Duration::from_secs(2);
/// A trial of tools may have failed for a passing cause.
const TOOLS_TRIED_AGAIN: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Server {
    pub replica: Arc<Replica>,
    pub verdicts: Verdicts,
    pub backoff: Backoff,
    pub bursts: BurstState,
    /// The default probe's workloads on this server, once they are known.
    pub defaults: Option<Vec<Arc<Workload>>>,
    /// When they were chosen. Without it they are chosen again, and these are used until then.
    defaults_settled: Option<Instant>,
    pub has_load_page: bool,
    /// As of the last reading. A request that then times out or is turned away shows no outage.
    pub is_overloaded: bool,
    /// Whether it is down because no connection could be made.
    is_unreachable: bool,
    /// Its own part of the status; the worker adds the rest.
    pub status: TargetStatus,
    link: Option<Link>,
    keys: KeysSeen,
    identity: Option<Identity>,
    identified: Option<Instant>,
}

/// Why no round can be run.
pub enum NotReady {
    /// The server answered, and refused: that counts as a failed request.
    Refused(Fault),
    /// The prober itself is out of descriptors or memory.
    ProberLimit,
    NoToken,
    Mesh,
    Other,
}

impl Server {
    pub fn new(replica: Arc<Replica>) -> Self {
        let status = TargetStatus {
            target: replica.target.name.clone(),
            replica: replica.name.clone(),
            url: replica.url.to_string(),
            labels: replica.labels.clone(),
            backend: replica.target.backend.map(str::to_owned),
            model: replica.target.model.clone(),
            ..TargetStatus::default()
        };
        let (verdicts, backoff, defaults, defaults_settled, link, identity, identified) = Default::default();
        Self {
            replica,
            verdicts,
            backoff,
            bursts: BurstState::default(),
            defaults,
            defaults_settled,
            has_load_page: false,
            is_overloaded: false,
            is_unreachable: false,
            status,
            link,
            keys: KeysSeen::default(),
            identity,
            identified,
        }
    }

    pub fn is(&self, replica: &Replica) -> bool {
        let server = |of: &Replica| (of.url.to_string(), of.address, of.target.backend, of.target.model.clone());
        server(replica) == server(&self.replica)
    }

    /// Takes new settings. What is known of the server is kept, unless it is now a different server.
    pub fn retarget(&mut self, replica: Arc<Replica>) {
        if !self.is(&replica) {
            *self = Self { defaults: self.defaults.take(), keys: std::mem::take(&mut self.keys), ..Self::new(replica) };
            return;
        }
        if !replica.is_asked_like(&self.replica) {
            (self.link, self.defaults_settled) = (None, None);
        }
        (self.status.labels, self.replica) = (replica.labels.clone(), replica);
    }

    /// `None` while it is not connected.
    pub fn endpoint(&self) -> Option<Endpoint> {
        Some(Endpoint { link: self.link.clone()?, identity: self.identity.clone()? })
    }

    /// While it is not connected, this has connections of its own, which close with it.
    pub fn endpoint_anyhow(&self) -> impl Future<Output = Option<Endpoint>> + use<> {
        let (link, identity, replica) = (self.link.clone(), self.identity.clone(), self.replica.clone());
        async {
            let link = if link.is_some() { link } else { Link::open(replica).await.ok() };
            Some(Endpoint { link: link?, identity: identity? })
        }
    }

    /// A server that has restarted or changed may have another grammar engine, other slots and other features.
    pub fn start_again(&mut self) {
        self.bursts.start_again();
        (self.verdicts, self.defaults_settled) = (self.verdicts.in_doubt(), None);
    }

    /// Takes note of its load. A page that answers can show that the cause of an outage no longer holds.
    pub fn hear(&mut self, load: Load) {
        let Load { cpu_cores, scheduler_cpu_cores, .. } = self.status.load;
        self.status.load = Load { cpu_cores, scheduler_cpu_cores, ..load };
        let is_reached = load.running_requests.is_some() && self.replica.target.metrics_url.is_none();
        let is_back = if self.is_unreachable { is_reached } else { self.is_overloaded };
        if is_back && self.status.up == Some(false) {
            self.set_up(true, None);
        }
    }

    fn set_up(&mut self, is_up: bool, problem: Option<String>) {
        if self.status.up.replace(is_up) == Some(false) && is_up {
            self.bursts.start_again();
        }
        self.set_problem(problem);
    }

    pub fn disconnect(&mut self) {
        self.link = None;
    }

    /// Brings the endpoint up to date, and `defaults` if `kept_defaults` names those that must stay. What was known
    /// before serves while the server does not say, so that the round itself finds out what is wrong.
    pub async fn connect(
        &mut self,
        deadlines: Deadlines,
        kept_defaults: Option<&[WorkloadName]>,
    ) -> Result<Endpoint, NotReady> {
        let is_usable = if let Some(link) = &self.link { link.has_token().await.is_ok() } else { false };
        if !is_usable || self.identified.is_none_or(|at| at.elapsed() >= FRESH) {
            self.identify(deadlines.total.min(Endpoint::PATIENCE)).await?;
        }
        let endpoint = self.endpoint().ok_or(NotReady::Other)?;
        if let Some(cause) = endpoint.identity.mesh_trouble() {
            self.set_problem(Some(cause));
            return Err(NotReady::Mesh);
        }
        let has = |name| self.defaults.iter().flatten().any(|workload| &*workload.name == name);
        let may_gain_tools = !has(DEFAULT_TOOL) && !has("tts");
        self.defaults_settled.take_if(|chosen| may_gain_tools && chosen.elapsed() >= TOOLS_TRIED_AGAIN);
        if let Some(kept) = kept_defaults.filter(|_| self.defaults_settled.is_none()) {
            let chosen = default_workloads(&endpoint, deadlines, kept).await;
            if endpoint.link.has_run_short() {
                return Err(NotReady::ProberLimit);
            }
            self.defaults = Some(chosen.map_err(|fault| self.failed(fault.message.clone(), fault))?);
            self.defaults_settled = Some(Instant::now());
        }
        Ok(endpoint)
    }

    async fn identify(&mut self, patience: Duration) -> Result<(), NotReady> {
        let link = match (Link::reopen(self.replica.clone(), &mut self.keys).await, &self.link) {
            (Ok(link), _) => link,
            // A certificate's file can be missing for a moment while it rotates.
            (Err(_), Some(old)) => old.clone(),
            (Err(_), None) if crate::os::is_out_of_descriptors() => return Err(NotReady::ProberLimit),
            (Err(cause), None) => return Err(self.not_ready(cause)),
        };
        if let Err(cause) = link.has_token().await {
            // The link is kept, since its tokens are renewed only while one holds them.
            (self.link, self.identified) = (Some(link), None);
            self.set_problem(Some(cause));
            return Err(NotReady::NoToken);
        }
        let previous = self.identity.clone();
        // After an outage another kind of server may be there.
        let asked = Identity::ask(&link, previous.as_ref().filter(|_| self.status.up == Some(true)), patience).await;
        if link.has_run_short() {
            return Err(NotReady::ProberLimit);
        }
        let mut identity = match (asked, previous.clone().or_else(|| Identity::configured(&link))) {
            (Ok(identity), _) => identity,
            (Err(_), Some(known)) => known,
            (Err(error), None) => return Err(self.unidentified(error)),
        };
        match previous {
            Some(previous)
                if (previous.backend.name(), &previous.model) == (identity.backend.name(), &identity.model) =>
            {
                identity.continue_from(previous);
            }
            _ => {
                self.defaults_settled = None;
                self.introduce(&identity);
            }
        }
        if self.status.version.is_some() && identity.version.is_some() && self.status.version != identity.version {
            self.status.version_changed = Some(Utc::now());
            self.bursts.start_again();
        }
        self.status.backend = Some(identity.backend.name().into());
        self.status.gateway = identity.gateway().map(str::to_owned);
        (self.status.model, self.status.version) = (Some(identity.model.clone()), identity.version.clone());
        (self.link, self.identity, self.identified) = (Some(link), Some(identity), Some(Instant::now()));
        self.has_load_page = self.endpoint().is_some_and(|endpoint| endpoint.load_url().is_some());
        Ok(())
    }

    fn introduce(&self, identity: &Identity) {
        let (target, replica) = self.names();
        tracing::info!(
            target,
            replica,
            backend = identity.backend.name(),
            gateway = identity.gateway(),
            version = identity.version,
            model = identity.model,
            "probing {}",
            self.replica.url
        );
        if let Some(advice) = identity.unlisted_model() {
            tracing::warn!(target, replica, "{advice}");
        }
    }

    fn unidentified(&mut self, error: NotIdentified) -> NotReady {
        let words = error.to_string();
        match error {
            NotIdentified::Failed { fault, .. } => self.failed(words, fault),
            NotIdentified::SeveralModels { .. } | NotIdentified::NoModel { .. } | NotIdentified::Rerouted { .. } => {
                self.status.up = Some(true);
                self.not_ready(words)
            }
        }
    }

    /// A server that is not there yet, as while its model loads, has failed no request.
    fn failed(&mut self, words: String, fault: Fault) -> NotReady {
        let sample = fault.clone().sample();
        if is_answered(&sample) || sample.outcome == Outcome::Timeout || self.status.up == Some(true) {
            return NotReady::Refused(fault);
        }
        self.is_unreachable = is_unreachable(&sample);
        if sample.retry_after.is_some() {
            self.backoff.observe(&[sample], Duration::ZERO, Instant::now());
        }
        self.status.up = Some(false);
        self.not_ready(words)
    }

    fn not_ready(&mut self, cause: String) -> NotReady {
        self.set_problem(Some(cause));
        NotReady::Other
    }

    /// Only the start and the end of a problem are logged, so that a model that takes long to load makes two lines.
    fn set_problem(&mut self, problem: Option<String>) {
        let (target, replica) = self.names();
        match (&self.status.problem, &problem) {
            (None, Some(problem)) => {
                tracing::warn!(target, replica, "cannot be probed, and is tried again at each round: {problem}")
            }
            (Some(old), Some(new)) if old != new && self.status.up == Some(true) => {
                tracing::warn!(target, replica, "cannot be probed: {new}")
            }
            (Some(_), None) => tracing::info!(target, replica, "answers again"),
            _ => {}
        }
        self.status.problem = problem;
    }

    /// For log lines.
    pub fn names(&self) -> (&str, Option<&str>) {
        (&self.replica.target.name, Some(&*self.replica.name).filter(|name| !name.is_empty()))
    }

    /// Learns from a round's requests. `interval` is the usual wait between its rounds, from which a back-off doubles.
    pub fn observe(&mut self, samples: &[Sample], interval: Duration) {
        if let Some(last) = samples.last() {
            self.is_unreachable = is_unreachable(last);
            let up = is_answered(last) || (self.is_overloaded && !self.is_unreachable);
            self.set_up(up, last.error.clone().filter(|_| !up));
        }
        if samples.iter().any(|sample| !sample.is_ok()) {
            self.identified = None;
        }
        if samples.iter().any(|sample| matches!(sample.status, Some(404 | 405))) {
            self.defaults_settled = None;
        }
        self.backoff.observe(samples, interval, Instant::now());
        let (target, replica) = self.names();
        for note in self.identity.iter().flat_map(|identity| identity.learned.take_notes()) {
            tracing::warn!(target, replica, "{note}");
        }
    }
}

fn is_unreachable(sample: &Sample) -> bool {
    matches!(sample.outcome, Outcome::Connect | Outcome::Tls)
}

fn is_answered(sample: &Sample) -> bool {
    let in_time = sample.outcome != Outcome::Timeout || sample.began;
    in_time && sample.status.is_some() && !sample.found_no_server()
}

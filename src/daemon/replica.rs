//! What the daemon knows of one server: what it is, whether it answers, and whether to leave it alone.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::time::Instant;

use crate::client::{Endpoint, Identity, Link, NotIdentified};
use crate::model::{Deadlines, Fault, Outcome, Sample, Target, TargetStatus, Workload};
use crate::probe::{Verdicts, default_workloads};

/// The key, the certificates and the server's version are read again before a round, but no more often than this.
const FRESH: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Replica {
    pub target: Arc<Target>,
    pub endpoint: Option<Endpoint>,
    pub verdicts: Verdicts,
    /// The default probe's workloads on this server, once they are known.
    pub defaults: Option<Vec<Arc<Workload>>>,
    /// If not, they are chosen again, and stand until then.
    defaults_settled: bool,
    /// Its own part of the status; the worker adds the rest.
    pub status: TargetStatus,
    identified: Option<Instant>,
    refusals: u32,
    quiet_until: Option<Instant>,
}

/// Why no round can be run.
pub enum NotReady {
    /// The server answered, and refused: that counts as a failed request.
    Refused(Fault),
    Other,
}

impl Replica {
    pub fn new(target: Arc<Target>) -> Self {
        let status = TargetStatus {
            target: target.name.clone(),
            replica: target.replica.clone(),
            url: target.url.to_string(),
            labels: target.labels.clone(),
            backend: target.backend.map(str::to_owned),
            model: target.model.clone(),
            ..TargetStatus::default()
        };
        Self {
            target,
            endpoint: None,
            verdicts: Verdicts::default(),
            defaults: None,
            defaults_settled: false,
            status,
            identified: None,
            refusals: 0,
            quiet_until: None,
        }
    }

    /// Takes new settings. What is known of the server stands, unless it is now another one.
    pub fn retarget(&mut self, target: Arc<Target>) {
        let server = |target: &Target| (target.url.to_string(), target.address, target.backend, target.model.clone());
        if server(&target) == server(&self.target) {
            self.status.labels = target.labels.clone();
            self.target = target;
            (self.identified, self.defaults_settled) = (None, false);
        } else {
            *self = Self { defaults: self.defaults.take(), ..Self::new(target) };
        }
    }

    /// Brings `endpoint`, and if they are wanted `defaults`, up to date. What was known before serves
    /// while the server does not say, so that the round itself finds out what is wrong.
    pub async fn connect(&mut self, deadlines: Deadlines, wants_defaults: bool) -> Result<Endpoint, NotReady> {
        if self.identified.is_none_or(|at| at.elapsed() >= FRESH) {
            self.identify(deadlines.total.min(Endpoint::PATIENCE)).await?;
        }
        let endpoint = self.endpoint.clone().ok_or(NotReady::Other)?;
        if wants_defaults && !self.defaults_settled {
            let chosen = default_workloads(&endpoint, deadlines).await;
            self.defaults = Some(chosen.map_err(|fault| self.failed(fault.message.clone(), fault))?);
            self.defaults_settled = true;
        }
        Ok(endpoint)
    }

    async fn identify(&mut self, patience: Duration) -> Result<(), NotReady> {
        let link = match (Link::new(self.target.clone()), &self.endpoint) {
            (Ok(link), _) => link,
            // A key's file can be missing for a moment while it rotates.
            (Err(_), Some(old)) => old.link.clone(),
            (Err(cause), None) => return Err(self.not_ready(cause)),
        };
        let previous = self.endpoint.as_ref().map(|endpoint| endpoint.identity.clone());
        // After an outage another kind of server may be there.
        let asked = Identity::ask(&link, previous.as_ref().filter(|_| self.status.up == Some(true)), patience).await;
        let mut identity = match (asked, previous.clone().or_else(|| Identity::configured(&link))) {
            (Ok(identity), _) => identity,
            (Err(_), Some(known)) => known,
            (Err(error), None) => return Err(self.unidentified(error)),
        };
        match previous {
            Some(previous)
                if (previous.backend.name(), &previous.model) == (identity.backend.name(), &identity.model) =>
            {
                identity.version = identity.version.or(previous.version);
            }
            _ => {
                self.defaults_settled = false;
                self.introduce(&identity);
            }
        }
        if self.status.version.is_some() && identity.version.is_some() && self.status.version != identity.version {
            self.status.version_changed = Some(Utc::now());
        }
        self.status.backend = Some(identity.backend.name().into());
        (self.status.model, self.status.version) = (Some(identity.model.clone()), identity.version.clone());
        (self.endpoint, self.identified) = (Some(Endpoint { link, identity }), Some(Instant::now()));
        Ok(())
    }

    fn introduce(&self, identity: &Identity) {
        let (target, replica) = self.names();
        tracing::info!(
            target,
            replica,
            backend = identity.backend.name(),
            version = identity.version,
            model = identity.model,
            "probing {}",
            self.target.url
        );
        if let Some(advice) = identity.unlisted_model() {
            tracing::warn!(target, replica, "{advice}");
        }
    }

    fn unidentified(&mut self, error: NotIdentified) -> NotReady {
        let words = error.to_string();
        match error {
            NotIdentified::Failed { fault, .. } => self.failed(words, fault),
            NotIdentified::SeveralModels { .. } | NotIdentified::NoModel { .. } => {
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
        if sample.retry_after.is_some() {
            self.back_off(&[sample], Duration::ZERO);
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
        (&self.target.name, Some(&*self.target.replica).filter(|name| !name.is_empty()))
    }

    pub fn is_backing_off(&self) -> bool {
        self.quiet_until.is_some_and(|until| Instant::now() < until)
    }

    /// Learns from a round's requests. `interval` is the usual wait between its rounds, from which a back-off doubles.
    pub fn observe(&mut self, samples: &[Sample], interval: Duration) {
        if let Some(last) = samples.last() {
            let up = is_answered(last);
            self.status.up = Some(up);
            self.set_problem(last.error.clone().filter(|_| !up));
        }
        if samples.iter().any(|sample| !sample.is_ok()) {
            self.identified = None;
        }
        if samples.iter().any(|sample| matches!(sample.status, Some(404 | 405))) {
            self.defaults_settled = false;
        }
        self.back_off(samples, interval);
    }

    fn back_off(&mut self, samples: &[Sample], interval: Duration) {
        let refusals =
            || samples.iter().filter(|sample| sample.outcome == Outcome::RateLimited || sample.status == Some(503));
        if refusals().next().is_none() {
            self.refusals = 0;
            return;
        }
        let doubled = interval.saturating_mul(1 << self.refusals.min(20)).min(LONGEST_BACKOFF);
        let wait = refusals()
            .filter_map(|sample| sample.retry_after)
            .max()
            .map_or(doubled, |asked| asked.min(LONGEST_RETRY_AFTER));
        (self.refusals, self.quiet_until) = (self.refusals.saturating_add(1), Some(Instant::now() + wait));
    }
}

/// A gateway's own 502, 503 or 504 says that the server behind it did not answer.
fn is_answered(sample: &Sample) -> bool {
    let in_time = sample.outcome != Outcome::Timeout || sample.began;
    in_time && sample.status.is_some_and(|status| !(502..=504).contains(&status))
}

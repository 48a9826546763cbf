//! How things stand. The metrics, the status page, the API and `explain` all show this one snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    Attendance, Evidence, FieldCosts, Finding, Kind, LastBurst, Load, NoBatch, ReplicaName, RevisionStatus, Round,
    Seconds, Series, ServerChange, Settings, SignalGroup, SignalStatus, TargetName, spelled_enum,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// Of decodewatch.
    pub version: String,
    /// The figures come from the built-in simulator.
    pub simulated: bool,
    /// One for each replica, by target and replica.
    pub targets: Vec<Arc<TargetStatus>>,
    pub budgets: Vec<BudgetStatus>,
    pub discovery: Vec<DiscoveryStatus>,
    pub store: Option<StoreStatus>,
    pub config: Option<ConfigStatus>,
    /// The async tasks of the thread that probes.
    #[serde(skip)]
    pub tasks: Option<usize>,
    /// Each target's own labels.
    #[serde(skip)]
    pub labels: Arc<BTreeMap<TargetName, BTreeMap<String, String>>>,
}

impl Status {
    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.targets.iter().flat_map(|target| &target.findings)
    }

    /// For a caller who is not local.
    pub fn without_customer_text(mut self) -> Self {
        let is_private = |of: &Evidence, series: &SeriesStatus| series.is_traffic || of.line.is_some();
        let has_some = |series: &SeriesStatus| {
            [&series.last_failure, &series.last_bad_answer].into_iter().flatten().any(|of| is_private(of, series))
        };
        let targets = self.targets.iter_mut().filter(|target| target.series.iter().any(has_some));
        for series in targets.flat_map(|target| &mut Arc::make_mut(target).series) {
            // A failure that version 0.2.0 stored names no line, and has the whole request in its command.
            let is_shown = |of: &Arc<Evidence>| of.line.is_some() || !series.is_traffic;
            for kept in [&mut series.last_failure, &mut series.last_bad_answer] {
                *kept = kept.take().filter(is_shown).map(|of| of.without_customer_text().into());
            }
        }
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetStatus {
    pub target: TargetName,
    pub replica: ReplicaName,
    /// Without its password and query.
    pub url: String,
    pub labels: BTreeMap<String, String>,
    /// Whether the last request was answered; `None` before the first.
    pub up: Option<bool>,
    pub down_since: Option<DateTime<Utc>>,
    /// Why it is down, or cannot be probed.
    pub problem: Option<String>,
    pub backend: Option<String>,
    /// What stands in front of it, if that is known.
    pub gateway: Option<String>,
    pub model: Option<String>,
    pub version: Option<String>,
    pub version_changed: Option<DateTime<Utc>>,
    /// When it last restarted, or its settings or what its replies say of it last changed.
    pub server_changed: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub settings: Option<Settings>,
    pub fingerprint: Option<String>,
    pub answering_model: Option<String>,
    /// What it has otherwise than most replicas of its revision.
    pub differences: Vec<String>,
    pub pause: Option<Pause>,
    pub load: Load,
    pub enforced: BTreeMap<Kind, bool>,
    pub findings: Vec<Finding>,
    pub series: Vec<SeriesStatus>,
    #[serde(skip)]
    pub attendance: Attendance,
}

impl TargetStatus {
    /// In a sentence, if there are any.
    pub fn unlike_its_revision(&self) -> Option<String> {
        let named = self.differences.get(..self.differences.len().min(ServerChange::MAX_NAMED))?.join("; ");
        let name = super::place(&self.target, &self.replica);
        (!named.is_empty()).then(|| format!("{name} differs from other replicas of its revision in {named}."))
    }

    /// It resumes this target alone.
    pub fn resume_command(&self) -> String {
        format!("decodewatch resume --target={}", super::shell_quoted(&self.target))
    }

    /// What to do in place of a finding's own advice, while the replica is not being measured.
    pub fn advice_while_unmeasured(&self) -> Option<String> {
        match (self.pause, self.up) {
            (Some(_), _) => Some(format!(
                "Probing is paused, so this was last seen before the pause. Run `{}` to check it again.",
                self.resume_command()
            )),
            (_, Some(false)) => {
                Some("The server is down, so this was last seen before the outage. Bring the server back first.".into())
            }
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeriesStatus {
    #[serde(flatten)]
    pub series: Series,
    /// The longest usual wait from one round to the next.
    #[serde(rename = "interval_seconds")]
    pub interval: Option<Seconds>,
    pub concurrency: u32,
    /// Its requests are the lines of a traffic file.
    #[serde(skip)]
    pub is_traffic: bool,
    /// Why the server cannot be asked this. Nothing is sent.
    pub unsupported: Option<String>,
    /// Why the latest round that was due did not run.
    pub skipped: Option<Skip>,
    pub signals: Vec<SignalStatus>,
    /// Where the overhead lies, or while `overhead` is regressed, where the added time does.
    #[serde(default)]
    pub fields: Option<FieldCosts>,
    #[serde(default)]
    pub last_burst: Option<LastBurst>,
    /// Why no burst is sent, or why the latest one that was due gave no figures.
    #[serde(default)]
    pub no_batch: Option<NoBatch>,
    /// The most other requests that the server was seen to run at once.
    #[serde(default)]
    pub most_running_requests: Option<f64>,
    /// The places of the schema's keywords that the server does not enforce.
    #[serde(default)]
    pub unenforced_keywords: Vec<String>,
    /// How many of them have no verdict.
    #[serde(default)]
    pub untested_keywords: usize,
    /// `slo.overhead`.
    #[serde(default)]
    pub overhead_ceiling: Option<f64>,
    #[serde(skip)]
    pub revision: Option<RevisionStatus>,
    pub last_round: Option<Round>,
    pub last_failure: Option<Arc<Evidence>>,
    /// The last of the failures that was a bad answer.
    #[serde(default)]
    pub last_bad_answer: Option<Arc<Evidence>>,
    /// How many of the [`RecentRounds`] had a failed request.
    #[serde(default)]
    pub recent_failed_rounds: u32,
    /// Only while it has an alarm.
    #[serde(default)]
    pub repeat: Option<Arc<Repeat>>,
}

/// Shell commands that measure a series again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repeat {
    pub probe: String,
    /// This and the next send one request each.
    pub control: String,
    pub constrained: Option<String>,
    /// The variables that stand for secrets in the commands, and what each must hold.
    pub variables: BTreeMap<String, String>,
}

impl Repeat {
    /// Each with its title.
    pub fn commands(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let control =
            if self.constrained.is_some() { "The same request without its constraint" } else { "One request" };
        let constrained = self.constrained.as_deref().map(|command| ("One request with its constraint", command));
        [("Measure it again", &*self.probe)].into_iter().chain(constrained).chain([(control, &*self.control)])
    }

    pub fn needs(&self) -> Option<String> {
        let needs: Vec<String> = self.variables.iter().map(|(name, what)| format!("`{name}` to {what}")).collect();
        (!needs.is_empty()).then(|| format!("First set and export {}.", needs.join(", and ")))
    }
}

/// Which of a series' latest rounds had a failed request, one bit each.
#[derive(Clone, Copy, Default)]
pub struct RecentRounds(u32);

impl RecentRounds {
    pub const KEPT: u32 = 20;

    pub fn add(&mut self, has_failed: bool) {
        self.0 = (self.0 << 1 | u32::from(has_failed)) & ((1 << Self::KEPT) - 1);
    }

    pub fn failed(self) -> u32 {
        self.0.count_ones()
    }
}

impl SeriesStatus {
    /// With nothing known of it.
    pub fn new(series: Series, concurrency: u32) -> Self {
        let (interval, unsupported, skipped, signals, fields, unenforced_keywords) = Default::default();
        let (overhead_ceiling, revision, last_round, last_failure, last_bad_answer) = Default::default();
        Self {
            series,
            interval,
            concurrency,
            unsupported,
            skipped,
            signals,
            fields,
            unenforced_keywords,
            untested_keywords: 0,
            overhead_ceiling,
            revision,
            last_round,
            last_failure,
            last_bad_answer,
            is_traffic: false,
            last_burst: None,
            no_batch: None,
            most_running_requests: None,
            recent_failed_rounds: 0,
            repeat: None,
        }
    }

    /// What its constraint costs at a batch, or why that is not known.
    pub fn at_a_batch(&self) -> Option<String> {
        let missing = self.no_batch.filter(|why| why.may_hide_cost()).map(NoBatch::advice);
        let last = self.last_burst.as_ref().map(|last| last.batch.against(self.most_running_requests));
        match (last, missing) {
            (Some(last), Some(why)) => Some(format!("{last}, when last measured; since then, {why}")),
            (None, Some(why)) => Some(format!("not measured: {why}")),
            (last, None) => last,
        }
    }

    /// In a sentence, if there were any.
    pub fn recent_failures(&self) -> Option<String> {
        let (failed, kept) = (self.recent_failed_rounds, RecentRounds::KEPT);
        (failed > 0).then(|| format!("A request failed in {failed} of the last {kept} rounds."))
    }

    /// The last bad answer while their share is regressed, and otherwise the last failure.
    pub fn evidence(&self) -> Option<&Evidence> {
        let has_risen = self.signals.iter().any(|of| of.signal == SignalGroup::BadAnswers && of.regressed);
        self.last_bad_answer.as_deref().filter(|_| has_risen).or(self.last_failure.as_deref())
    }

    /// A sentence for each alarm that does not page.
    pub fn unpaged_alarms(&self) -> impl Iterator<Item = String> {
        self.signals.iter().filter_map(|of| {
            Some(format!(
                "For {}, {} has regressed. It does not page, because {}.",
                self.series,
                of.signal,
                of.no_page?.words()
            ))
        })
    }

    /// In a sentence, if its overhead is over `slo.overhead`.
    pub fn over_ceiling(&self) -> Option<String> {
        let level = self.signals.iter().find(|of| of.signal == SignalGroup::Overhead)?.level?;
        over_ceiling(level, self.overhead_ceiling?).map(|words| format!("For {}, {words}.", self.series))
    }

    /// In a sentence, if there are any.
    pub fn unenforced(&self) -> Option<String> {
        let places = self.unenforced_keywords.join(", ");
        let broken = (!places.is_empty()).then(|| format!("the server does not enforce {places}"));
        let untested =
            (self.untested_keywords > 0).then(|| format!("{} of its keywords are untested", self.untested_keywords));
        let words = broken.into_iter().chain(untested).reduce(|one, other| format!("{one}, and {other}"))?;
        Some(format!("For {}, {words}.", self.series))
    }
}

/// In words, if an overhead is over its ceiling.
pub fn over_ceiling(overhead: f64, ceiling: f64) -> Option<String> {
    let [overhead, ceiling] = [overhead, ceiling].map(|share| 100.0 * share);
    (overhead > ceiling).then(|| format!("the overhead of {overhead:.1}% is over slo.overhead, which is {ceiling:.1}%"))
}

spelled_enum! {
    /// Why a round that was due did not run.
    pub enum Skip {
        /// Earlier rounds on the same replica were still running.
        Overlap = "overlap",
        Paused = "paused",
        /// The day's budget is spent.
        Budget = "budget",
        /// The round waits so that the budget lasts the day.
        Paced = "paced",
        /// The server answered 429 or 503.
        Backoff = "backoff",
        /// The server's own queue is deep.
        Queue = "queue",
        /// It is not yet known what the server is, or its key or certificates cannot be read.
        NotReady = "not_ready",
        /// No OAuth2 token could be got.
        NoToken = "no_token",
        /// The target scales to zero, and has had no users lately.
        Idle = "idle",
        /// A service mesh chooses the pod that answers.
        Mesh = "mesh",
        /// A reload changed its requests while it ran.
        Reconfigured = "reconfigured",
        /// The prober itself had run out of file descriptors or memory.
        ProberLimit = "prober_limit",
    }
}

impl Skip {
    /// Follows "because".
    pub fn words(self) -> &'static str {
        match self {
            Self::Overlap => "earlier rounds were still running",
            Self::Paused => "probing is paused",
            Self::Budget => "today's budget is spent",
            Self::Paced => "rounds are spaced out so that the budget lasts the day",
            Self::Backoff => "the server answered 429 or 503",
            Self::Queue => "the server's queue is longer than `max_waiting`",
            Self::NotReady => "the server has not answered yet, or its key or certificates cannot be read",
            Self::NoToken => "decodewatch has no valid OAuth2 token",
            Self::Idle => "the target scales to zero, and has had no users lately",
            Self::Mesh => "a service mesh chooses the pod that answers",
            Self::Reconfigured => "a reload changed its requests while it ran",
            Self::ProberLimit => "decodewatch ran out of file descriptors or memory",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// `None` lasts until `resume`.
    pub until: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetStatus {
    /// Empty for all targets together.
    pub target: TargetName,
    pub tokens_per_day: Option<u64>,
    /// Since midnight, UTC.
    pub tokens_spent: u64,
    #[serde(default)]
    pub cost_per_day: Option<f64>,
    /// Only for a budget in money.
    #[serde(default)]
    pub cost_spent: Option<f64>,
}

impl BudgetStatus {
    pub fn is_spent(&self) -> bool {
        self.tokens_per_day.is_some_and(|most| self.tokens_spent >= most)
            || self.cost_per_day.is_some_and(|most| self.cost_spent >= Some(most))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiscoveryStatus {
    pub target: TargetName,
    /// Those of other shards included.
    pub replicas: usize,
    /// Why the latest look-up failed, wholly or in part.
    pub error: Option<String>,
    /// The first look-up is still under way.
    #[serde(default)]
    pub pending: bool,
    #[serde(default)]
    pub paused: bool,
    #[serde(default)]
    pub scales_to_zero: bool,
}

impl DiscoveryStatus {
    /// What keeps replicas from being watched, in a sentence.
    pub fn trouble(&self) -> Option<String> {
        match &self.error {
            Some(error) => Some(format!("The replicas of {} cannot be looked up: {error}", self.target)),
            None if self.pending => Some(format!("The replicas of {} are being looked up.", self.target)),
            None => (self.replicas == 0 && !self.scales_to_zero)
                .then(|| format!("No replica of {} was found.", self.target)),
        }
    }
}

spelled_enum! {
    /// What most metrics are given for.
    #[derive(Default)]
    pub enum MetricDetail {
        /// A target's replicas are summed, but for what shows a slow one.
        #[default]
        Target = "target",
        Replica = "replica",
    }
}

spelled_enum! {
    pub enum StorePart {
        Baselines = "baselines",
        Notes = "pauses_and_spending",
        Events = "events",
        Evidence = "failures",
        Rounds = "rounds",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoreStatus {
    pub up: bool,
    pub error: Option<String>,
    /// Writes that failed or were not done in time. They are kept, and tried again.
    pub write_errors: u64,
    /// Damaged files renamed since the start.
    pub set_aside: u64,
    /// When damage last cost some of each part.
    pub lost: BTreeMap<StorePart, DateTime<Utc>>,
    pub bytes: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConfigStatus {
    /// When the configuration in force was read.
    pub loaded: DateTime<Utc>,
    /// Why the latest reload changed nothing.
    pub error: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failure_that_an_earlier_version_stored_for_a_traffic_file_is_not_shown_to_others() {
        let failure = json!({ "arm": "control", "outcome": "rejected", "message": "HTTP 400" });
        let stored = json!({
            "time": "2026-01-05T10:00:00Z", "target": "t", "replica": "", "probe": "p", "workload": "w", "kind": "text",
            "failure": failure, "curl": "curl --data-raw 'the prompt'",
        });
        let evidence: Evidence = serde_json::from_value(stored).unwrap();
        let series = |is_traffic| SeriesStatus {
            is_traffic,
            last_failure: Some(evidence.clone().into()),
            ..SeriesStatus::new(evidence.series.clone(), 1)
        };
        let target = TargetStatus { series: vec![series(true), series(false)], ..TargetStatus::default() };
        let shown = Status { targets: vec![target.into()], ..Status::default() }.without_customer_text();
        assert_eq!(Vec::from_iter(shown.targets[0].series.iter().map(|of| of.last_failure.is_some())), [false, true]);
    }
}

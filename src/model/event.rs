//! Events, and which of the incidents that they began are still open.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Cause, ProbeName, ReplicaKey, ReplicaName, SignalGroup, TargetName, WorkloadName, spelled_enum};

spelled_enum! {
    pub enum EventState {
        Regressed = "regressed",
        Recovered = "recovered",
        /// A better level has lasted, and is now the baseline.
        Improved = "improved",
        /// The operator took the present level as normal.
        Accepted = "accepted",
        /// The operator took an acceptance back.
        Undone = "undone",
        /// A regressed series, or a replica that was down, is no longer probed.
        Removed = "removed",
        /// The workload, model or probe settings changed, and the baseline with them.
        NewBaseline = "new_baseline",
        VersionChanged = "version_changed",
        /// It restarted, or its settings or what its replies say of it changed.
        ServerChanged = "server_changed",
        /// A new model has had enough rounds to be held against the old one.
        ModelChanged = "model_changed",
        /// A finding opened, or an open one began to page.
        Finding = "finding",
        /// A finding closed.
        Resolved = "resolved",
        /// A replica stopped answering.
        Down = "down",
        /// It answers again.
        Up = "up",
    }
}

spelled_enum! {
    /// How a regression, a finding or an outage ended.
    pub enum Conclusion {
        Recovered = "recovered",
        Accepted = "accepted",
        Removed = "removed",
        NewBaseline = "new_baseline",
    }
}

/// One change of state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub time: DateTime<Utc>,
    pub target: TargetName,
    pub replica: ReplicaName,
    /// Empty for an event of a whole target or replica.
    pub probe: ProbeName,
    /// Empty for an event of a whole target or replica.
    pub workload: WorkloadName,
    pub signal: Option<SignalGroup>,
    pub state: EventState,
    /// As in [`SignalStatus::change`].
    pub change: Option<f64>,
    /// When the change is estimated to have begun.
    pub since: Option<DateTime<Utc>>,
    pub cause: Option<Cause>,
    /// Those that showed a finding when it opened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<WorkloadName>,
    /// Whether that finding paged. Version 0.2.0 did not store it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pages: Option<bool>,
    pub message: String,
    /// The operator's, for an acceptance or its undoing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For the states `resolved` and `removed`, which have several causes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conclusion: Option<Conclusion>,
}

/// What an event opens or closes, on its replica.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Regression(ProbeName, WorkloadName, SignalGroup),
    Finding(Cause),
    Outage,
}

impl Event {
    fn regression(&self, signal: SignalGroup) -> Subject {
        Subject::Regression(self.probe.clone(), self.workload.clone(), signal)
    }

    pub fn subject(&self) -> Option<Subject> {
        match (self.cause, self.signal, self.state) {
            (Some(cause), ..) => Some(Subject::Finding(cause)),
            (_, Some(signal), _) => Some(self.regression(signal)),
            (.., EventState::Down | EventState::Up | EventState::Removed) => Some(Subject::Outage),
            _ => None,
        }
    }

    pub fn conclusion(&self) -> Option<Conclusion> {
        self.conclusion.or(match self.state {
            EventState::Recovered | EventState::Up => Some(Conclusion::Recovered),
            EventState::Accepted => Some(Conclusion::Accepted),
            EventState::Removed => Some(Conclusion::Removed),
            EventState::NewBaseline => Some(Conclusion::NewBaseline),
            _ => None,
        })
    }

    /// Whether it says that a finding which did not page now does.
    pub fn escalates(&self, open: &Self) -> bool {
        (open.pages, self.pages) == (Some(false), Some(true))
    }

    pub fn opens(&self) -> Option<Subject> {
        self.subject().filter(|_| matches!(self.state, EventState::Regressed | EventState::Finding | EventState::Down))
    }

    pub fn closes(&self) -> Vec<Subject> {
        use EventState::*;
        match self.state {
            // An accepted finding stays open, and no longer pages.
            Accepted if self.cause.is_some() => Vec::new(),
            Recovered | Accepted | Removed | Resolved | Up => self.subject().into_iter().collect(),
            NewBaseline => SignalGroup::ALL.iter().map(|&signal| self.regression(signal)).collect(),
            Regressed | Finding | Improved | Undone | VersionChanged | ServerChanged | ModelChanged | Down => {
                Vec::new()
            }
        }
    }
}

/// The events that opened a finding, a regression or an outage which no later event has closed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OpenEvents(BTreeMap<ReplicaKey, BTreeMap<Subject, Event>>);

impl OpenEvents {
    pub fn apply(&mut self, event: &Event) {
        let key = (event.target.clone(), event.replica.clone());
        let open = self.0.entry(key.clone()).or_default();
        event.closes().iter().for_each(|subject| drop(open.remove(subject)));
        if let Some(subject) = event.opens() {
            let known = open.entry(subject).or_insert_with(|| event.clone());
            if event.escalates(known) {
                known.clone_from(event);
            }
        } else if let Some(known) = event.subject().and_then(|subject| open.get_mut(&subject)) {
            known.pages = event.pages.or(known.pages);
        }
        if open.is_empty() {
            self.0.remove(&key);
        }
    }

    pub fn of(&self, replica: &ReplicaKey) -> &BTreeMap<Subject, Event> {
        static NONE: BTreeMap<Subject, Event> = BTreeMap::new();
        self.0.get(replica).unwrap_or(&NONE)
    }

    pub fn replicas(&self) -> impl Iterator<Item = &ReplicaKey> {
        self.0.keys()
    }

    pub fn all(&self) -> impl Iterator<Item = &Event> {
        self.0.values().flat_map(BTreeMap::values)
    }
}

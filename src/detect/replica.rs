//! One server: the series that are probed on it, its version, and its findings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::diagnosis::{Diagnosis, diagnose};
use super::events::{Ending, Origin};
use super::pool::Pool;
use super::series::SeriesDetector;
use super::tuning::MOST_SIBLINGS;
use super::wording;
use crate::model::{
    Cause, Event, EventState, Finding, NoPage, ProbeName, ReplicaKey, Round, Series, SignalGroup, Subject,
    VersionChange, WorkloadName,
};
use crate::signal::Signal;

/// A diagnosis reads every series. A replica with more than this is diagnosed less often, to bound the cost per round.
const SERIES_A_ROUND: usize = 64;

/// What tells the series of one replica apart.
pub type Key = (ProbeName, WorkloadName);

pub fn key(series: &Series) -> Key {
    (series.probe.clone(), series.workload.clone())
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Version {
    pub now: Option<String>,
    last_change: Option<VersionChange>,
    /// An alarm stays active for a few rounds after the roll-back that ends it, and must not be blamed on that.
    change_before: Option<VersionChange>,
    /// Each series stores a copy. This tells the newest, even if the clock has stepped back.
    pub revision: u64,
}

impl Version {
    pub fn observe(&mut self, round: &Round) -> Option<&VersionChange> {
        let to = round.server_version.as_ref().filter(|&to| !to.is_empty() && Some(to) != self.now.as_ref())?;
        self.revision = self.revision.saturating_add(1);
        let from = self.now.replace(to.clone())?;
        self.change_before = self.last_change.replace(VersionChange { time: round.time, from, to: to.clone() });
        self.last_change.as_ref()
    }

    pub fn keep_newer(&mut self, other: Self) {
        if other.revision >= self.revision {
            *self = other;
        }
    }

    pub fn change_nearest(&self, time: DateTime<Utc>) -> Option<&VersionChange> {
        self.last_change.iter().chain(&self.change_before).min_by_key(|change| (change.time - time).abs())
    }
}

#[derive(Default)]
pub struct Replica {
    pub detectors: BTreeMap<Key, Box<SeriesDetector>>,
    pub version: Version,
    rounds_unannounced: usize,
    /// Something that bears on the findings has changed since the last announcement.
    pub unsettled: bool,
}

impl Replica {
    fn diagnoses(&self, open: &BTreeMap<Subject, Event>) -> Vec<Diagnosis<'_>> {
        let series = Vec::from_iter(self.detectors.iter().map(|((_, workload), detector)| (workload, &**detector)));
        diagnose(&series, |cause| open.contains_key(&Subject::Finding(cause)))
    }

    /// The other series, from this one's next on.
    pub fn pool(&self, key: &Key) -> Pool<'_> {
        let others = self.detectors.range((Excluded(key), Unbounded)).chain(self.detectors.range(..key));
        Pool(others.take(MOST_SIBLINGS).map(|(_, detector)| &**detector).collect())
    }

    pub fn findings(&self, (target, replica): &ReplicaKey, open: &BTreeMap<Subject, Event>) -> Vec<Finding> {
        let finding = |diagnosis| wording::finding(diagnosis, target, replica, &self.version);
        self.diagnoses(open).iter().filter(|diagnosis| diagnosis.is_finding()).filter_map(finding).collect()
    }

    pub fn unpaged(&self, open: &BTreeMap<Subject, Event>) -> Vec<(WorkloadName, SignalGroup, NoPage)> {
        let mut unpaged = Vec::new();
        for diagnosis in self.diagnoses(open).iter().filter(|diagnosis| !diagnosis.pages()) {
            let why = diagnosis.withheld.unwrap_or(NoPage::Warning);
            for one in &diagnosis.affected {
                let alarms =
                    Signal::showing(diagnosis.cause).filter(|&signal| one.detector.alarm_since(signal).is_some());
                let of_answers = (diagnosis.cause == Cause::MoreBadAnswers).then_some(SignalGroup::BadAnswers);
                let groups = alarms.filter_map(|signal| signal.traits().group).chain(of_answers);
                unpaged.extend(groups.map(|group| (one.workload.clone(), group, why)));
            }
        }
        unpaged
    }

    /// Counts a round, and says whether to announce after it.
    pub fn is_due(&mut self) -> bool {
        self.rounds_unannounced += 1;
        self.unsettled && self.rounds_unannounced > self.detectors.len() / SERIES_A_ROUND
    }

    /// The events that bring those which are `open` into line with what holds now.
    pub fn announce(&mut self, open: &BTreeMap<Subject, Event>, origin: Origin<'_>, ending: Ending) -> Vec<Event> {
        (self.unsettled, self.rounds_unannounced) = (false, 0);
        let mut holding = Vec::new();
        for (key, detector) in &self.detectors {
            let regressed = SignalGroup::ALL.iter().filter(|&&group| detector.regressed_since(group).is_some());
            holding
                .extend(regressed.filter_map(|&group| origin.of_signal(key, EventState::Regressed, detector, group)));
        }
        holding.extend(self.findings(origin.replica, open).iter().map(|finding| origin.opened(finding)));
        let holds: BTreeSet<Subject> = holding.iter().filter_map(Event::opens).collect();
        holding.retain(|event| {
            event.opens().is_some_and(|subject| open.get(&subject).is_none_or(|known| event.escalates(known)))
        });
        // An outage is not the detector's to end, unless the replica itself has gone.
        let lasts =
            |subject: &Subject| holds.contains(subject) || *subject == Subject::Outage && ending != Ending::ReplicaGone;
        let ended = open.iter().filter(|(subject, _)| !lasts(subject));
        ended.map(|(_, event)| origin.closed(event, ending)).chain(holding).collect()
    }
}

//! One server: its series, its version, and the findings that have been announced for it.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::diagnosis::{Diagnosis, diagnose};
use super::pool::Pool;
use super::series::SeriesDetector;
use super::tuning::MOST_SIBLINGS;
use super::{events, wording};
use crate::model::{
    Cause, Event, Finding, ProbeName, ReplicaName, Round, Series, TargetName, VersionChange, WorkloadName,
};

/// A diagnosis reads every series. A replica with more than this has one less often, so that a round's cost stays level.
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
    /// An alarm stands for a few rounds after the roll-back that ends it, and must not be blamed on that.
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

    pub fn change_nearest(&self, time: DateTime<Utc>) -> Option<&VersionChange> {
        self.last_change.iter().chain(&self.change_before).min_by_key(|change| (change.time - time).abs())
    }
}

#[derive(Default)]
pub struct Replica {
    pub detectors: BTreeMap<Key, Box<SeriesDetector>>,
    pub version: Version,
    announced: Vec<(Cause, DateTime<Utc>)>,
    /// Series have been restored, and what stands in them was announced before the restart.
    pub restored: bool,
    rounds_unannounced: usize,
    /// Something that bears on the findings has changed since the last announcement.
    pub unsettled: bool,
}

impl Replica {
    fn diagnoses(&self) -> Vec<Diagnosis<'_>> {
        diagnose(&self.detectors.iter().map(|((_, workload), detector)| (workload, &**detector)).collect::<Vec<_>>())
    }

    /// The other series, from this one's next on.
    pub fn pool(&self, key: &Key) -> Pool<'_> {
        let others = self.detectors.range((Excluded(key), Unbounded)).chain(self.detectors.range(..key));
        Pool(others.take(MOST_SIBLINGS).map(|(_, detector)| &**detector).collect())
    }

    pub fn findings(&self, target: &TargetName, replica: &ReplicaName) -> Vec<Finding> {
        self.diagnoses()
            .iter()
            .filter_map(|diagnosis| wording::finding(diagnosis, target, replica, &self.version))
            .collect()
    }

    /// To be called before anything changes a series. It is not done at each restore, which would take quadratic time.
    pub fn catch_up(&mut self, series: &Series) {
        if std::mem::take(&mut self.restored) {
            self.announced = onsets(&self.findings(&series.target, &series.replica));
        }
    }

    /// Counts a round, and says whether to announce after it.
    pub fn is_due(&mut self) -> bool {
        self.rounds_unannounced += 1;
        self.unsettled && self.rounds_unannounced > self.detectors.len() / SERIES_A_ROUND
    }

    /// The findings that closed or opened since the last call.
    pub fn announce(&mut self, series: &Series, time: DateTime<Utc>) -> Vec<Event> {
        let findings = self.findings(&series.target, &series.replica);
        let before = std::mem::replace(&mut self.announced, onsets(&findings));
        (self.unsettled, self.rounds_unannounced) = (false, 0);
        let closed = before.iter().filter(|(cause, _)| findings.iter().all(|finding| finding.cause != *cause));
        let opened = findings.iter().filter(|finding| before.iter().all(|(cause, _)| finding.cause != *cause));
        let closed = closed.map(|&(cause, since)| events::resolved(series, time, cause, since));
        closed.chain(opened.map(|finding| events::opened(series, time, finding))).collect()
    }
}

fn onsets(findings: &[Finding]) -> Vec<(Cause, DateTime<Utc>)> {
    findings.iter().map(|finding| (finding.cause, finding.since)).collect()
}

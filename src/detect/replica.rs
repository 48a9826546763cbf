//! One server: the series that are probed on it, its version, and its findings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use super::diagnosis::{Diagnosis, diagnose};
use super::events::{Ending, Origin};
use super::pool::Pool;
use super::series::{Key, SeriesDetector};
use super::server_history::ServerHistory;
use super::user_history::UserHistory;
use super::{context, wording};
use crate::model::{
    Cause, Event, EventState, Finding, NoPage, ReplicaKey, ServerChange, ServerReading, SignalGroup, Subject,
    WorkloadName,
};
use crate::signal::Signal;

/// The other workloads that are consulted, which keeps the cost per round constant.
const MAX_SIBLINGS: usize = 8;
/// A diagnosis reads every series. A replica with more than this is diagnosed less often, to bound the cost per round.
const SERIES_A_ROUND: usize = 64;

#[derive(Default)]
pub struct Replica {
    pub detectors: BTreeMap<Key, Box<SeriesDetector>>,
    pub server: ServerHistory,
    pub users: UserHistory,
    rounds_unannounced: usize,
    /// Something that bears on the findings has changed since the last announcement.
    pub unsettled: bool,
}

impl Replica {
    fn diagnoses(&self, open: &BTreeMap<Subject, Event>) -> Vec<Diagnosis<'_>> {
        let series = Vec::from_iter(self.detectors.iter().map(|((_, workload), detector)| (workload, &**detector)));
        diagnose(&series, |cause| open.contains_key(&Subject::Finding(cause)), self.server.overload.since().is_some())
    }

    /// The other series, from this one's next on.
    pub fn pool(&self, key: &Key) -> Pool<'_> {
        let others = self.detectors.range((Excluded(key), Unbounded)).chain(self.detectors.range(..key));
        Pool(others.take(MAX_SIBLINGS).map(|(_, detector)| &**detector).collect())
    }

    pub fn findings(&self, (target, replica): &ReplicaKey, open: &BTreeMap<Subject, Event>) -> Vec<Finding> {
        let diagnoses = self.diagnoses(open).into_iter().filter(Diagnosis::is_finding);
        let of_series = diagnoses.filter_map(|diagnosis| {
            let pace = diagnosis.affected.iter().map(|one| one.detector.pace_seconds).reduce(f64::min)?;
            Some((wording::finding(&diagnosis, target, replica)?, pace))
        });
        let overloaded = wording::overloaded(&self.server.overload, target, replica).map(|finding| (finding, 0.0));
        let in_context = |(finding, pace)| context::add(finding, &self.server, &self.users, pace);
        overloaded.into_iter().chain(of_series).map(in_context).collect()
    }

    pub fn observe_reading(&mut self, reading: &ServerReading, open: &BTreeMap<Subject, Event>) -> Vec<ServerChange> {
        let overloaded = self.server.overload.since();
        let changes = self.server.observe_reading(reading);
        self.unsettled |= self.server.overload.since() != overloaded;
        let onsets = open.values().filter_map(|event| event.cause.zip(event.since));
        self.users.hold(onsets, self.server.restarted());
        self.users.add(reading.time, reading.users);
        changes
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

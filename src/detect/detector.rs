//! The detector's interface: rounds in, events and findings out.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::bursts::BurstNeed;
use super::events::{Ending, Origin};
use super::imported::Imported;
use super::replica::Replica;
use super::saved::{self, RestoreError};
use super::series::{SeriesDetector, TurnedOff, key};
use super::target::{Absent, Elsewhere, Target};
use crate::model::{
    DetectorOptions, Event, EventState, FieldCosts, Finding, LastBurst, NoPage, OpenEvents, ReplicaKey, Round, Series,
    SeriesStatus, ServerReading, SignalGroup, SignalStatus, TargetName, TargetStatus, WorkloadName,
};
use crate::signal::Signal;
use crate::step::Profile;

pub struct Detector {
    /// A change keeps the baselines and active alarms.
    pub options: DetectorOptions,
    /// What has been announced. Every event that it gives passes through here.
    pub open: OpenEvents,
    /// What a series starts from if no replica has a baseline for it.
    pub imported: Imported,
    pub(super) targets: HashMap<TargetName, Target>,
}

impl Detector {
    pub fn new(options: DetectorOptions) -> Self {
        Self { options, open: OpenEvents::default(), imported: Imported::default(), targets: HashMap::new() }
    }

    pub(super) fn replica(&self, (target, replica): &ReplicaKey) -> Option<&Replica> {
        self.targets.get(target)?.replicas.get(replica)
    }

    fn replica_mut(&mut self, (target, replica): &ReplicaKey) -> Option<&mut Replica> {
        self.targets.get_mut(target)?.replicas.get_mut(replica)
    }

    pub(super) fn of(&self, series: &Series) -> Option<&SeriesDetector> {
        self.targets.get(&series.target)?.detector(series)
    }

    /// Takes the next round of a series, and says what changed.
    pub fn observe(&mut self, round: &Round) -> Vec<Event> {
        let (replica, time) = (&round.series.replica_key(), round.time);
        let address = self.of(&round.series).filter(|own| own.can_start_with(round)).and_then(|own| own.address);
        let renamed = address.and_then(|address| {
            let all = self.targets.values().filter_map(|target| target.left_behind(address, &round.setup));
            all.max_by_key(|old| old.last_round).cloned()
        });
        let imported = &self.imported;
        let target = self.targets.entry(round.series.target.clone()).or_default();
        let mut events = target.observe(round, Elsewhere { renamed, imported }, Origin { replica, time }, self.options);
        events.iter().for_each(|event| self.open.apply(event));
        let is_new = events.iter().any(|event| event.state == EventState::NewBaseline);
        if self.replica_mut(replica).is_some_and(Replica::is_due) {
            events.extend(self.announce(replica, time, if is_new { Ending::NewBaseline } else { Ending::Measured }));
        }
        events
    }

    /// Takes the next look at a replica's own pages, and says what changed.
    pub fn observe_reading(&mut self, replica: &ReplicaKey, reading: &ServerReading) -> Vec<Event> {
        let found = self.targets.get_mut(&replica.0).and_then(|target| target.replicas.get_mut(&replica.1));
        let Some(found) = found else { return Vec::new() };
        let changes = found.observe_reading(reading, self.open.of(replica));
        let mut events = Vec::from_iter(Origin { replica, time: reading.time }.server_changed(&changes));
        if found.unsettled {
            events.extend(self.announce(replica, reading.time, Ending::Measured));
        }
        events
    }

    /// Adds to a replica's status what its server is, and what its users meet.
    pub fn describe_server(&self, status: &mut TargetStatus) {
        let Some(Replica { server, users, .. }) = self.replica(&(status.target.clone(), status.replica.clone())) else {
            return;
        };
        (status.server_changed, status.settings) = (server.changed(), server.settings.clone());
        (status.fingerprint, status.answering_model) = (server.fingerprint.clone(), server.model.clone());
        status.load.users = users.latest();
    }

    /// Closes what no longer holds on a replica, and opens what has not been announced.
    pub fn announce(&mut self, replica: &ReplicaKey, time: DateTime<Utc>, ending: Ending) -> Vec<Event> {
        let (origin, mut gone) = (Origin { replica, time }, Replica::default());
        let found = self.targets.get_mut(&replica.0).and_then(|target| target.replicas.get_mut(&replica.1));
        let events = found.unwrap_or(&mut gone).announce(self.open.of(replica), origin, ending);
        events.iter().for_each(|event| self.open.apply(event));
        events
    }

    /// The event, if this begins or ends an outage. `problem` says why the replica is down.
    pub fn set_up(
        &mut self,
        replica: &ReplicaKey,
        is_up: bool,
        problem: Option<&str>,
        time: DateTime<Utc>,
    ) -> Option<Event> {
        let origin = Origin { replica, time };
        let event = match (self.open.of(replica).get(&crate::model::Subject::Outage), is_up) {
            (Some(down), true) => origin.up(down),
            (None, false) => origin.down(problem),
            _ => return None,
        };
        self.open.apply(&event);
        Some(event)
    }

    /// Records the cost profiles of the round that was just observed. It changes no alarm.
    pub fn observe_profile(&mut self, series: &Series, profile: Option<&Profile>, of_masks: Option<FieldCosts>) {
        if let Some(detector) = self.targets.get_mut(&series.target).and_then(|target| target.detector_mut(series)) {
            detector.observe_profile(profile, of_masks);
        }
    }

    /// Where the overhead lies, or while it is regressed, where the added time does.
    pub fn fields(&self, series: &Series) -> Option<FieldCosts> {
        self.of(series)?.fields()
    }

    /// Adds to a series' status what its bursts have shown.
    pub fn describe_bursts(&self, status: &mut SeriesStatus) {
        let Some(detector) = self.of(&status.series) else { return };
        (status.last_burst, status.no_batch) = (detector.shown_burst(), detector.bursts.missing);
        status.most_running_requests = detector.traffic.now.map(|_| detector.traffic.most_running);
    }

    /// The latest of any series of the replica.
    pub fn last_burst(&self, replica: &ReplicaKey) -> Option<&LastBurst> {
        let all = self.replica(replica)?.detectors.values().filter_map(|of| of.bursts.last.as_ref());
        all.max_by_key(|last| last.time)
    }

    pub fn burst_need(&self, series: &Series) -> BurstNeed {
        let known = self.replica(&series.replica_key()).zip(self.of(series));
        known.map_or(BurstNeed::Rest, |(replica, detector)| detector.burst_need(&replica.pool(&key(series))))
    }

    /// Whether the series is new, learning or confirming, or its server has just restarted.
    pub fn wants_round(&self, series: &Series) -> bool {
        let Some(detector) = self.of(series).filter(|of| of.last_round.is_some()) else { return true };
        let is_unseen = self.replica(&series.replica_key()).and_then(|of| of.server.restarted()) > detector.last_round;
        // More rounds would only be discarded too.
        detector.conditions.starved.since().is_none()
            && (detector.is_learning() || self.is_confirming(series) || is_unseen)
    }

    /// Whether the series' next round could raise or end an alarm.
    pub fn is_confirming(&self, series: &Series) -> bool {
        let Some((replica, detector)) = self.replica(&series.replica_key()).zip(self.of(series)) else { return false };
        let pool = replica.pool(&key(series));
        detector.is_undecided() || pool.has_news_for(detector) || detector.awaits_burst(&pool)
    }

    /// One for each signal that the series has given a figure for.
    pub fn status(&self, series: &Series) -> Vec<SignalStatus> {
        let detector = self.of(series);
        let pool = self.replica(&series.replica_key()).map(|replica| replica.pool(&key(series))).unwrap_or_default();
        SignalGroup::ALL.iter().filter_map(|&group| detector?.status(group, |signal| pool.siblings(signal))).collect()
    }

    /// The open findings, the gravest first.
    pub fn findings(&self, replica: &ReplicaKey) -> Vec<Finding> {
        self.replica(replica).map(|found| found.findings(replica, self.open.of(replica))).unwrap_or_default()
    }

    /// Each alarm of a replica that does not page, and why.
    pub fn unpaged(&self, replica: &ReplicaKey) -> Vec<(WorkloadName, SignalGroup, NoPage)> {
        self.replica(replica).map(|found| found.unpaged(self.open.of(replica))).unwrap_or_default()
    }

    /// All that is known of a series, as versioned JSON; `None` before its first round.
    pub fn save(&self, series: &Series) -> Option<String> {
        let (detector, server) = self.targets.get(&series.target)?.state(&series.replica, &key(series))?;
        detector.last_round.and_then(|_| saved::write(detector, server))
    }

    /// Restores what `save` returned. The series is absent, unless it was present already.
    pub fn restore(&mut self, series: &Series, text: &str) -> Result<(), RestoreError> {
        let (detector, server) = saved::read(text)?;
        let target = self.targets.entry(series.target.clone()).or_default();
        let present = target.detector(series).map(|present| present.turned_off);
        target.suspend(series);
        let absent = Absent { detector: detector.into(), server };
        target.absent.entry(key(series)).or_default().insert(series.replica.clone(), absent);
        present.into_iter().for_each(|turned_off| target.resume(series).turned_off = turned_off);
        Ok(())
    }

    /// Makes a series present, or changes what its probe measures. [`Self::announce`] tells what follows.
    pub fn resume(&mut self, series: &Series, turned_off: TurnedOff, now: DateTime<Utc>) {
        let target = self.targets.entry(series.target.clone()).or_default();
        // A replica with something open did not leave: the daemon was down.
        if !series.replica.is_empty() && self.open.of(&series.replica_key()).is_empty() {
            target.allow_for_reuse(series, now);
        }
        target.resume(series).turned_off = turned_off;
    }

    /// On any replica of its target, present or absent.
    pub fn has_measured(&self, series: &Series) -> bool {
        let target = self.targets.get(&series.target);
        target.is_some_and(|target| target.states(&key(series)).any(|(of, _)| of.signal(Signal::TtftGap).is_some()))
    }

    /// Who answered a replica's latest round, where a gateway says so.
    pub fn answered_by(&self, replica: &ReplicaKey) -> Option<&str> {
        self.replica(replica)?.detectors.values().max_by_key(|detector| detector.last_round)?.answered_by.as_deref()
    }

    pub fn had_rounds(&self, replica: &ReplicaKey) -> bool {
        self.replica(replica).is_some_and(|of| of.detectors.values().any(|detector| detector.last_round.is_some()))
    }

    /// Says where a replica's present series are probed, as a digest.
    pub fn locate(&mut self, replica: &ReplicaKey, address: u64) {
        let detectors = self.replica_mut(replica).into_iter().flat_map(|replica| replica.detectors.values_mut());
        detectors.for_each(|detector| detector.address = Some(address));
    }

    /// Makes a series absent, and keeps all that is known of it. [`Self::announce`] tells what follows.
    pub fn suspend(&mut self, series: &Series) {
        let Some(target) = self.targets.get_mut(&series.target) else { return };
        target.detector_mut(series).into_iter().for_each(SeriesDetector::end_revision);
        target.suspend(series);
    }

    /// Drops an absent series.
    pub fn forget(&mut self, series: &Series) {
        let Some(target) = self.targets.get_mut(&series.target) else { return };
        target.take_absent(series);
        if target.replicas.is_empty() && target.absent.is_empty() {
            self.targets.remove(&series.target);
        }
    }
}

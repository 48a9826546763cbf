//! Rounds in, events and findings out. It does no I/O and reads no clock, so `backtest` and the daemon agree.
//!
//! A target has replicas, a replica has a series detector for each series, and a series detector has a change detector for each signal.
//! docs/detection.md explains the method.

mod baseline;
mod change;
mod circumstances;
mod comparison;
mod conditions;
mod curve;
mod cusum;
mod diagnosis;
mod events;
mod load;
mod normal;
mod peers;
mod pool;
mod reading;
mod replica;
mod saved;
mod series;
mod signal;
mod stalls;
mod target;
#[cfg(test)]
mod tests;
mod tuning;
mod wording;

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use self::replica::key;
pub use self::saved::RestoreError;
use self::target::Target;
pub use self::wording::advice;
use crate::model::{
    DetectorOptions, Event, FieldCosts, Finding, ReplicaName, Round, Series, SignalGroup, SignalStatus, TargetName,
};
use crate::step::Profile;

pub struct Detector {
    options: DetectorOptions,
    targets: HashMap<TargetName, Target>,
}

impl Detector {
    pub fn new(options: DetectorOptions) -> Self {
        Self { options, targets: HashMap::new() }
    }

    /// Baselines and standing alarms are kept.
    pub fn set_options(&mut self, options: DetectorOptions) {
        self.options = options;
    }

    /// Takes the next round of a series, and says what changed.
    pub fn observe(&mut self, round: &Round) -> Vec<Event> {
        self.targets.entry(round.series.target.clone()).or_default().observe(round, self.options)
    }

    /// Takes where the time went in the round that was just observed. It changes no alarm.
    pub fn observe_profile(&mut self, series: &Series, profile: Option<&Profile>) {
        let replica = self.targets.get_mut(&series.target).and_then(|target| target.replicas.get_mut(&series.replica));
        if let Some(detector) = replica.and_then(|replica| replica.detectors.get_mut(&key(series))) {
            detector.observe_profile(profile);
        }
    }

    /// Where the overhead lies, or while it is regressed, where the added time does.
    pub fn fields(&self, series: &Series) -> Option<FieldCosts> {
        self.targets.get(&series.target)?.detector(series)?.fields.clone()
    }

    /// Whether the series is learning, or its next round could raise or end an alarm.
    pub fn wants_round(&self, series: &Series) -> bool {
        let (key, replica) =
            (key(series), self.targets.get(&series.target).and_then(|of| of.replicas.get(&series.replica)));
        let Some((replica, detector)) = replica.and_then(|replica| Some((replica, replica.detectors.get(&key)?)))
        else {
            return true;
        };
        // More rounds would only be discarded too.
        let is_starved = detector.conditions.starved.since().is_some();
        !is_starved && (detector.is_learning() || detector.is_undecided() || replica.pool(&key).has_news_for(detector))
    }

    /// One for each signal that the series has given a figure for.
    pub fn status(&self, series: &Series) -> Vec<SignalStatus> {
        let detector = self.targets.get(&series.target).and_then(|target| target.detector(series));
        SignalGroup::ALL.iter().filter_map(|&group| detector?.status(group)).collect()
    }

    /// The open findings, the gravest first.
    pub fn findings(&self, target: &TargetName, replica: &ReplicaName) -> Vec<Finding> {
        let found = self.targets.get(target).and_then(|target| target.replicas.get(replica));
        found.map(|found| found.findings(target, replica)).unwrap_or_default()
    }

    /// Takes the present level of each regressed signal as normal. With nothing wrong, it does nothing.
    pub fn accept(&mut self, series: &Series, now: DateTime<Utc>) -> Vec<Event> {
        let replica = self.targets.get_mut(&series.target).and_then(|target| target.replicas.get_mut(&series.replica));
        let Some(replica) = replica else { return Vec::new() };
        replica.catch_up(series);
        let Some(detector) = replica.detectors.get_mut(&key(series)) else { return Vec::new() };
        let regressed = SignalGroup::ALL.iter().filter(|&&group| detector.regressed_since(group).is_some());
        let mut events: Vec<_> =
            regressed.filter_map(|&group| events::accepted(series, now, detector, group)).collect();
        detector.accept(now);
        events.extend(replica.announce(series, now));
        events
    }

    /// All that is known of a series, as versioned JSON. Only its own rounds and `accept` change it.
    pub fn save(&self, series: &Series) -> Option<String> {
        let replica = self.targets.get(&series.target)?.replicas.get(&series.replica)?;
        saved::write(replica.detectors.get(&key(series))?, &replica.version)
    }

    /// Takes back what `save` gave. What stood then stands again, and is not announced again.
    pub fn restore(&mut self, series: &Series, text: &str) -> Result<(), RestoreError> {
        let (detector, version) = saved::read(text)?;
        let target = self.targets.entry(series.target.clone()).or_default();
        let replica = target.replicas.entry(series.replica.clone()).or_default();
        replica.detectors.insert(key(series), Box::new(detector));
        if version.revision >= replica.version.revision {
            replica.version = version;
        }
        replica.restored = true;
        Ok(())
    }

    /// Drops a series. One baseline for each workload stays with the target, for replicas yet to come.
    pub fn forget(&mut self, series: &Series) {
        if let Some(target) = self.targets.get_mut(&series.target) {
            target.forget(series);
            if target.is_empty() {
                self.targets.remove(&series.target);
            }
        }
    }

    pub fn forget_target(&mut self, target: &TargetName) {
        self.targets.remove(target);
    }
}

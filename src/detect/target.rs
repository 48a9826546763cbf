//! The replicas of one target, and the baselines that they hand on to each other.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::diagnosis::symptoms;
use super::events;
use super::peers::{MOST_PEERS, shift_behind};
use super::pool::Pool;
use super::replica::{Key, Replica, key};
use super::series::SeriesDetector;
use crate::model::{DetectorOptions, Event, ReplicaName, Round, Series, SignalGroup};

/// The most replicas that are looked through for a baseline to inherit.
const MOST_DONORS: usize = 1000;

/// A baseline, and the version of the server that it was last used for.
struct InheritedBaseline {
    detector: SeriesDetector,
    version: Option<String>,
}

#[derive(Default)]
pub struct Target {
    pub replicas: BTreeMap<ReplicaName, Replica>,
    /// From replicas that have gone, since a rollout may remove them all before the first new one is probed.
    retired: BTreeMap<Key, InheritedBaseline>,
}

impl Target {
    pub fn detector(&self, series: &Series) -> Option<&SeriesDetector> {
        Some(self.replicas.get(&series.replica)?.detectors.get(&key(series))?)
    }

    pub fn observe(&mut self, round: &Round, options: DetectorOptions) -> Vec<Event> {
        let (series, key) = (&round.series, key(&round.series));
        self.replicas.get_mut(&series.replica).into_iter().for_each(|replica| replica.catch_up(series));
        let mut events = Vec::from_iter(self.admit(round, &key));
        let Some(replica) = self.replicas.get_mut(&series.replica) else { return events };
        events.extend(replica.version.observe(round).map(|change| events::version_changed(series, change)));
        // It is taken out, so that the other workloads can be read while it changes.
        let Some(mut detector) = replica.detectors.remove(&key) else { return events };
        let before = symptoms(&detector);
        advance(&mut detector, round, &replica.pool(&key), options, &mut events);
        replica.unsettled |= symptoms(&detector) != before;
        replica.detectors.insert(key.clone(), detector);
        if !series.replica.is_empty() && !round.discarded {
            self.compare_with_peers(round, &key, options);
        }
        if let Some(replica) = self.replicas.get_mut(&series.replica)
            && replica.is_due()
        {
            events.extend(replica.announce(series, round.time));
        }
        events
    }

    /// Sees to it that the round has a series detector of its own set-up.
    fn admit(&mut self, round: &Round, key: &Key) -> Option<Event> {
        let series = &round.series;
        let known = self.replicas.get(&series.replica).and_then(|replica| replica.detectors.get(key));
        let changed = match known {
            Some(detector) if detector.fits(&round.setup) => return None,
            known => known.is_some(),
        };
        let InheritedBaseline { detector, version } = self
            .inheritance(round, key)
            .unwrap_or(InheritedBaseline { detector: SeriesDetector::default(), version: None });
        let replica = self.replicas.entry(series.replica.clone()).or_default();
        replica.detectors.insert(key.clone(), Box::new(detector));
        replica.version.now = replica.version.now.take().or(version);
        replica.unsettled |= changed;
        changed.then(|| events::new_baseline(series, round.time))
    }

    fn inheritance(&self, round: &Round, key: &Key) -> Option<InheritedBaseline> {
        let living = self.replicas.values().take(MOST_DONORS);
        let living = living.filter_map(|replica| Some((&**replica.detectors.get(key)?, &replica.version.now)));
        let gone = self.retired.get(key).map(|inherited| (&inherited.detector, &inherited.version));
        let donors = living.chain(gone).filter(|(detector, _)| detector.fits(&round.setup));
        let (_, detector, version) = donors
            .filter_map(|(detector, version)| Some((detector.donor_rank()?, detector, version)))
            .max_by_key(|donor| donor.0)?;
        Some(InheritedBaseline { detector: detector.inherited(), version: version.clone() })
    }

    fn compare_with_peers(&mut self, round: &Round, key: &Key, options: DetectorOptions) -> Option<()> {
        let name = &round.series.replica;
        let others =
            self.replicas.range::<ReplicaName, _>((Excluded(name), Unbounded)).chain(self.replicas.range(..name));
        let peers = others.take(MOST_PEERS).filter_map(|(_, replica)| replica.detectors.get(key)).map(Box::as_ref);
        let shift = shift_behind(self.detector(&round.series)?, peers, options.min_change);

        let replica = self.replicas.get_mut(name)?;
        let conditions = &mut replica.detectors.get_mut(key)?.conditions;
        let before = conditions.behind_peers.since();
        conditions.behind_peers.set(shift.is_some(), round.time);
        conditions.peer_shift = shift.or(conditions.peer_shift);
        replica.unsettled |= conditions.behind_peers.since() != before;
        Some(())
    }

    pub fn forget(&mut self, series: &Series) {
        let (key, Some(replica)) = (key(series), self.replicas.get_mut(&series.replica)) else { return };
        replica.catch_up(series);
        let Some(detector) = replica.detectors.remove(&key) else { return };
        replica.unsettled = true;
        let outdone = |kept: &InheritedBaseline| {
            !kept.detector.fits(&detector.setup) || kept.detector.donor_rank() <= detector.donor_rank()
        };
        if !series.replica.is_empty() && detector.donor_rank().is_some() && self.retired.get(&key).is_none_or(outdone) {
            self.retired.insert(
                key,
                InheritedBaseline { detector: detector.inherited(), version: replica.version.now.clone() },
            );
        }
        if replica.detectors.is_empty() {
            self.replicas.remove(&series.replica);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.replicas.is_empty() && self.retired.is_empty()
    }
}

/// Gives a series detector its round, and reports the signals that turned.
fn advance(
    detector: &mut SeriesDetector,
    round: &Round,
    pool: &Pool<'_>,
    options: DetectorOptions,
    events: &mut Vec<Event>,
) {
    let (series, time) = (&round.series, round.time);
    let before = std::array::from_fn::<_, { SignalGroup::ALL.len() }, _>(|index| {
        detector.regressed_since(SignalGroup::ALL[index])
    });
    let improvements = detector.observe(round, pool, options);
    for (&group, before) in SignalGroup::ALL.iter().zip(before) {
        events.extend(match (before, detector.regressed_since(group)) {
            (None, Some(_)) => events::regressed(series, time, detector, group),
            (Some(since), None) => events::recovered(series, time, detector, group, since),
            _ => None,
        });
    }
    events.extend(improvements.iter().filter_map(|(signal, gain)| events::improved(series, time, *signal, gain)));
}

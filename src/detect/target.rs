//! The replicas of one target, and the baselines that they hand on to each other.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use super::diagnosis::symptoms;
use super::events;
use super::peers::{MOST_PEERS, shift_behind};
use super::pool::Pool;
use super::replica::{Key, Replica, key};
use super::track::Track;
use crate::model::{DetectorOptions, Event, ReplicaName, Round, Series, Signal};

/// The most replicas that are looked through for a baseline to inherit.
const MOST_DONORS: usize = 1000;

/// A baseline, and the version of the server that it was last used for.
struct Bequest {
    track: Track,
    version: Option<String>,
}

#[derive(Default)]
pub struct Target {
    pub replicas: BTreeMap<ReplicaName, Replica>,
    /// From replicas that have gone, since a rollout may remove them all before the first new one is probed.
    estate: BTreeMap<Key, Bequest>,
}

impl Target {
    pub fn track(&self, series: &Series) -> Option<&Track> {
        Some(self.replicas.get(&series.replica)?.tracks.get(&key(series))?)
    }

    pub fn observe(&mut self, round: &Round, options: DetectorOptions) -> Vec<Event> {
        let (series, key) = (&round.series, key(&round.series));
        self.replicas.get_mut(&series.replica).into_iter().for_each(|replica| replica.catch_up(series));
        let mut events = Vec::from_iter(self.admit(round, &key));
        let Some(replica) = self.replicas.get_mut(&series.replica) else { return events };
        events.extend(replica.version.observe(round).map(|change| events::version_changed(series, change)));
        // It is taken out, so that the other workloads can be read while it changes.
        let Some(mut track) = replica.tracks.remove(&key) else { return events };
        let before = symptoms(&track);
        advance(&mut track, round, &replica.pool(&key), options, &mut events);
        replica.unsettled |= symptoms(&track) != before;
        replica.tracks.insert(key.clone(), track);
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

    /// Sees to it that the round has a track of its own set-up.
    fn admit(&mut self, round: &Round, key: &Key) -> Option<Event> {
        let series = &round.series;
        let known = self.replicas.get(&series.replica).and_then(|replica| replica.tracks.get(key));
        let changed = match known {
            Some(track) if track.fits(&round.setup) => return None,
            known => known.is_some(),
        };
        let Bequest { track, version } =
            self.inheritance(round, key).unwrap_or(Bequest { track: Track::default(), version: None });
        let replica = self.replicas.entry(series.replica.clone()).or_default();
        replica.tracks.insert(key.clone(), Box::new(track));
        replica.version.now = replica.version.now.take().or(version);
        replica.unsettled |= changed;
        changed.then(|| events::new_baseline(series, round.time))
    }

    fn inheritance(&self, round: &Round, key: &Key) -> Option<Bequest> {
        let living = self.replicas.values().take(MOST_DONORS);
        let living = living.filter_map(|replica| Some((&**replica.tracks.get(key)?, &replica.version.now)));
        let gone = self.estate.get(key).map(|bequest| (&bequest.track, &bequest.version));
        let donors = living.chain(gone).filter(|(track, _)| track.fits(&round.setup));
        let (_, track, version) = donors
            .filter_map(|(track, version)| Some((track.standing()?, track, version)))
            .max_by_key(|donor| donor.0)?;
        Some(Bequest { track: track.bequest(), version: version.clone() })
    }

    fn compare_with_peers(&mut self, round: &Round, key: &Key, options: DetectorOptions) -> Option<()> {
        let name = &round.series.replica;
        let others =
            self.replicas.range::<ReplicaName, _>((Excluded(name), Unbounded)).chain(self.replicas.range(..name));
        let peers = others.take(MOST_PEERS).filter_map(|(_, replica)| replica.tracks.get(key)).map(Box::as_ref);
        let shift = shift_behind(self.track(&round.series)?, peers, options.min_change);

        let replica = self.replicas.get_mut(name)?;
        let conditions = &mut replica.tracks.get_mut(key)?.conditions;
        let before = conditions.behind_peers.since();
        conditions.behind_peers.set(shift.is_some(), round.time);
        conditions.peer_shift = shift.or(conditions.peer_shift);
        replica.unsettled |= conditions.behind_peers.since() != before;
        Some(())
    }

    pub fn forget(&mut self, series: &Series) {
        let (key, Some(replica)) = (key(series), self.replicas.get_mut(&series.replica)) else { return };
        replica.catch_up(series);
        let Some(track) = replica.tracks.remove(&key) else { return };
        replica.unsettled = true;
        let outdone = |kept: &Bequest| !kept.track.fits(&track.setup) || kept.track.standing() <= track.standing();
        if !series.replica.is_empty() && track.standing().is_some() && self.estate.get(&key).is_none_or(outdone) {
            self.estate.insert(key, Bequest { track: track.bequest(), version: replica.version.now.clone() });
        }
        if replica.tracks.is_empty() {
            self.replicas.remove(&series.replica);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.replicas.is_empty() && self.estate.is_empty()
    }
}

/// Gives a track its round, and reports the signals that turned.
fn advance(track: &mut Track, round: &Round, pool: &Pool<'_>, options: DetectorOptions, events: &mut Vec<Event>) {
    let (series, time) = (&round.series, round.time);
    let before = std::array::from_fn::<_, { Signal::ALL.len() }, _>(|index| track.regressed_since(Signal::ALL[index]));
    let improvements = track.observe(round, pool, options);
    for (&signal, before) in Signal::ALL.iter().zip(before) {
        events.extend(match (before, track.regressed_since(signal)) {
            (None, Some(_)) => events::regressed(series, time, track, signal),
            (Some(since), None) => events::recovered(series, time, track, signal, since),
            _ => None,
        });
    }
    events.extend(improvements.iter().filter_map(|(gauge, gain)| events::improved(series, time, *gauge, gain)));
}

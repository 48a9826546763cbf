//! The replicas of one target, its absent series, and the baselines that they hand on to each other.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use chrono::{DateTime, Utc};

use super::diagnosis::symptoms;
use super::events::Origin;
use super::imported::Imported;
use super::peers::{MAX_PEERS, shift_behind};
use super::pool::Pool;
use super::replica::Replica;
use super::series::{Key, SeriesDetector, key};
use super::server_history::ServerHistory;
use crate::model::{DetectorOptions, Event, EventState, ReplicaName, Round, Series, ServerChange, SignalGroup};

/// The most present replicas, and absent ones, that are looked through for a baseline to inherit.
const MAX_DONORS: usize = 1000;
/// An address that was away for longer than this may have gone to another pod.
const SAME_POD_SECONDS: f64 = 3600.0;

/// A series that is not being probed. It shows nowhere and has no vote, but others may inherit from it.
pub struct Absent {
    pub detector: Box<SeriesDetector>,
    pub server: ServerHistory,
}

/// Baselines for a series from outside its target.
pub struct Elsewhere<'a> {
    /// The series under its target's old name.
    pub renamed: Option<SeriesDetector>,
    pub imported: &'a Imported,
}

#[derive(Default)]
pub struct Target {
    pub replicas: BTreeMap<ReplicaName, Replica>,
    pub absent: BTreeMap<Key, BTreeMap<ReplicaName, Absent>>,
}

impl Target {
    pub fn detector(&self, series: &Series) -> Option<&SeriesDetector> {
        Some(self.replicas.get(&series.replica)?.detectors.get(&key(series))?)
    }

    pub fn detector_mut(&mut self, series: &Series) -> Option<&mut SeriesDetector> {
        Some(self.replicas.get_mut(&series.replica)?.detectors.get_mut(&key(series))?)
    }

    /// Present or absent.
    pub fn state(&self, replica: &ReplicaName, key: &Key) -> Option<(&SeriesDetector, &ServerHistory)> {
        let present = self.replicas.get(replica).and_then(|of| Some((&**of.detectors.get(key)?, &of.server)));
        present.or_else(|| self.absent.get(key)?.get(replica).map(|absent| (&*absent.detector, &absent.server)))
    }

    /// Present or absent.
    pub fn state_mut(&mut self, series: &Series) -> Option<&mut SeriesDetector> {
        let present = self.replicas.get_mut(&series.replica).and_then(|of| of.detectors.get_mut(&key(series)));
        if let Some(present) = present {
            return Some(present);
        }
        Some(&mut self.absent.get_mut(&key(series))?.get_mut(&series.replica)?.detector)
    }

    pub fn suspend(&mut self, series: &Series) -> Option<()> {
        let replica = self.replicas.get_mut(&series.replica)?;
        let absent = Absent { detector: replica.detectors.remove(&key(series))?, server: replica.server.clone() };
        if replica.detectors.is_empty() {
            self.replicas.remove(&series.replica);
        }
        self.absent.entry(key(series)).or_default().insert(series.replica.clone(), absent);
        Some(())
    }

    pub fn take_absent(&mut self, series: &Series) -> Option<Absent> {
        let replicas = self.absent.get_mut(&key(series))?;
        let absent = replicas.remove(&series.replica);
        if replicas.is_empty() {
            self.absent.remove(&key(series));
        }
        absent
    }

    /// Makes a series present, with what was kept of it.
    pub fn resume(&mut self, series: &Series) -> &mut SeriesDetector {
        let kept = self.take_absent(series).map(|absent| (absent.detector, absent.server));
        let (detector, server) = kept.unzip();
        let replica = self.replicas.entry(series.replica.clone()).or_default();
        server.into_iter().for_each(|server| replica.server.keep_newer(server));
        replica.detectors.entry(key(series)).or_insert_with(|| detector.unwrap_or_default())
    }

    /// An address that comes back after long may be another pod's. Its alarms must be proven again, and a level
    /// that was accepted meanwhile holds for it too.
    pub fn allow_for_reuse(&mut self, series: &Series, now: DateTime<Utc>) -> Option<()> {
        let own = &self.absent.get(&key(series))?.get(&series.replica)?.detector;
        let left = own.last_round.filter(|&last| (now - last).as_seconds_f64() > SAME_POD_SECONDS)?;
        if self.donor(&key(series), &own.setup).is_some_and(|(donor, _)| donor.accepted > Some(left)) {
            self.take_absent(series);
        }
        self.state_mut(series).map(SeriesDetector::end_alarms)
    }

    /// What it knew of these requests to this address, if it is no longer probed.
    pub fn left_behind(&self, address: u64, setup: &str) -> Option<&SeriesDetector> {
        let absent = self.absent.values().filter(|_| self.replicas.is_empty()).flat_map(BTreeMap::values);
        let is_same =
            |of: &&SeriesDetector| of.address == Some(address) && of.setup == setup && of.donor_rank().is_some();
        absent.map(|absent| &*absent.detector).filter(is_same).max_by_key(|of| of.last_round)
    }

    /// Returns the round's events, except those of findings.
    pub fn observe(
        &mut self,
        round: &Round,
        elsewhere: Elsewhere<'_>,
        origin: Origin<'_>,
        options: DetectorOptions,
    ) -> Vec<Event> {
        let (series, key) = (&round.series, key(&round.series));
        let mut changes = Vec::new();
        let mut events = Vec::from_iter(
            self.admit(round, elsewhere, &mut changes)
                .map(|what| origin.of_series(&key, EventState::NewBaseline, what)),
        );
        let Some(replica) = self.replicas.get_mut(&series.replica) else { return events };
        events.extend(replica.server.observe_version(round).map(|change| origin.version_changed(change)));
        // It is taken out, so that the other workloads can be read while it changes.
        let Some(mut detector) = replica.detectors.remove(&key) else { return events };
        let prompt_tokens = round.prompt_tokens.and_then(|now| detector.prompt_tokens.replace(now));
        changes.extend(replica.server.observe_replies(round, prompt_tokens));
        events.extend(origin.server_changed(&changes));
        let before = symptoms(&detector);
        events.extend(advance(&mut detector, round, origin, &replica.pool(&key), options));
        replica.unsettled |= symptoms(&detector) != before;
        replica.detectors.insert(key.clone(), detector);
        if !series.replica.is_empty() && !round.discarded {
            self.compare_with_peers(round, &key, options);
        }
        events
    }

    /// Makes sure that the round is compared with a baseline of its own set-up. Says why if the baseline changed.
    /// `changes` gets what a new replica has otherwise than the one before it.
    fn admit(
        &mut self,
        round: &Round,
        Elsewhere { renamed, imported }: Elsewhere<'_>,
        changes: &mut Vec<ServerChange>,
    ) -> Option<&'static str> {
        let series = &round.series;
        let known = self.resume(series);
        let is_first = known.setup.is_empty() && !round.setup.is_empty();
        let has_changed = !known.fits(&round.setup);
        if !has_changed && !known.can_start_with(round) {
            return None;
        }
        let earlier = known.take_earlier(&round.setup);
        let words = match earlier {
            Some(_) => "the workload, model or probe settings changed back, so the earlier baseline is used again",
            None => "the workload, model or probe settings changed, so a new baseline starts",
        };
        let found = earlier.or_else(|| self.twin(round)).or(renamed).map(|detector| (detector, None)).or_else(|| {
            let (donor, server) =
                self.donor(&key(series), &round.setup).or_else(|| self.donor_of_another_name(&round.setup))?;
            Some((donor.inherited(), Some(server.clone())))
        });
        let (has_file, imported) = (!imported.is_empty(), imported.of(series));
        let imported_fit = imported.filter(|of| of.fits(&round.setup)).map(|of| (of.inherited(), None));
        let of_file = (is_first && has_file && found.is_none()).then_some(match imported_fit {
            Some(_) => "its baseline is that of baseline_file",
            None => {
                "baseline_file has no baseline of these names, model, requests and probe settings, so a new one starts"
            }
        });
        let successor = found.or(imported_fit).or_else(|| {
            let of_new_model = self.predecessor(round).or(imported).and_then(|of| of.for_model(round.model.as_ref()?));
            of_new_model.or_else(|| has_changed.then(SeriesDetector::default)).map(|detector| (detector, None))
        });
        let Some((successor, server)) = successor else { return of_file };
        self.detector_mut(series)?.give_way_to(successor);
        let users =
            self.replicas.iter().find(|(name, _)| **name != series.replica).map(|(_, other)| other.users.clone());
        let replica = self.replicas.get_mut(&series.replica)?;
        if let Some(server) = server.filter(|_| replica.detectors.values().all(|of| of.last_round.is_none())) {
            *changes = replica.server.succeed(&server, round.time);
            users.inspect(|users| replica.users.succeed(users));
        }
        replica.unsettled = true;
        has_changed.then_some(words).or(of_file)
    }

    /// What the series was before this round, on its own replica or else on the one that was probed last.
    fn predecessor(&self, Round { series, .. }: &Round) -> Option<&SeriesDetector> {
        let own = self.detector(series).filter(|own| own.model.is_some());
        own.or_else(|| {
            self.states(&key(series)).map(|(of, _)| of).filter(|of| of.model.is_some()).max_by_key(|of| of.last_round)
        })
    }

    /// A series that sends the same requests to the same replica, as it did before it was renamed.
    fn twin(&self, Round { series, setup, .. }: &Round) -> Option<SeriesDetector> {
        let present = self.replicas.get(&series.replica)?.detectors.values().take(MAX_DONORS);
        let absent = self.absent.values().take(MAX_DONORS).filter_map(|of| Some(&of.get(&series.replica)?.detector));
        let is_twin =
            |other: &SeriesDetector| !setup.is_empty() && other.setup == *setup && other.donor_rank().is_some();
        let twins = present.chain(absent).filter(|other| is_twin(other));
        twins.max_by_key(|twin| twin.last_round).map(|twin| SeriesDetector::clone(twin))
    }

    /// On absent and present replicas.
    pub fn states<'a>(&'a self, key: &Key) -> impl Iterator<Item = (&'a SeriesDetector, &'a ServerHistory)> {
        let absent = self.absent.get(key).into_iter().flat_map(|replicas| replicas.keys().take(MAX_DONORS));
        absent.chain(self.replicas.keys().take(MAX_DONORS)).filter_map(|name| self.state(name, key))
    }

    pub fn donor(&self, key: &Key, setup: &str) -> Option<(&SeriesDetector, &ServerHistory)> {
        let ranked =
            self.states(key).filter(|(donor, _)| donor.fits(setup)).filter_map(|of| Some((of.0.donor_rank()?, of)));
        ranked.max_by_key(|(rank, _)| *rank).map(|(_, donor)| donor)
    }

    /// For a workload or probe that was renamed while its replicas were replaced.
    fn donor_of_another_name(&self, setup: &str) -> Option<(&SeriesDetector, &ServerHistory)> {
        let absent = self.absent.values().flat_map(BTreeMap::values).take(MAX_DONORS);
        let alike = absent.filter(|absent| !setup.is_empty() && absent.detector.setup == setup);
        let (_, best) = alike.filter_map(|of| Some((of.detector.donor_rank()?, of))).max_by_key(|(rank, _)| *rank)?;
        Some((&best.detector, &best.server))
    }

    fn compare_with_peers(&mut self, round: &Round, key: &Key, options: DetectorOptions) -> Option<()> {
        let name = &round.series.replica;
        let others =
            self.replicas.range::<ReplicaName, _>((Excluded(name), Unbounded)).chain(self.replicas.range(..name));
        let peers = others.take(MAX_PEERS).filter_map(|(_, replica)| replica.detectors.get(key)).map(Box::as_ref);
        let shift = shift_behind(self.detector(&round.series)?, peers, options);

        let replica = self.replicas.get_mut(name)?;
        let detector = replica.detectors.get_mut(key)?;
        let has_alarm = detector.alarms().any(|(signal, _)| signal.differs_by_machine());
        let conditions = &mut detector.conditions;
        let before = conditions.behind_peers.since();
        conditions.behind_peers.set(shift.is_some(), round.time);
        if shift.is_some() && has_alarm {
            conditions.behind_peers.turn_on(round.time);
        }
        conditions.peer_shift = shift.or(conditions.peer_shift);
        replica.unsettled |= conditions.behind_peers.since() != before;
        Some(())
    }
}

/// Gives a series its round, and reports the signals whose state changed.
fn advance(
    detector: &mut SeriesDetector,
    round: &Round,
    origin: Origin<'_>,
    pool: &Pool<'_>,
    options: DetectorOptions,
) -> Vec<Event> {
    let (key, mut events) = (key(&round.series), Vec::new());
    let before: [_; SignalGroup::ALL.len()] = std::array::from_fn(|at| detector.regressed_since(SignalGroup::ALL[at]));
    let improvements = detector.observe(round, pool, options);
    for (&group, since) in SignalGroup::ALL.iter().zip(before) {
        let event = |state| origin.of_signal(&key, state, detector, group);
        events.extend(match (since, detector.regressed_since(group)) {
            (None, Some(_)) => event(EventState::Regressed),
            (Some(_), None) => event(EventState::Recovered).map(|event| Event { since, ..event }),
            _ => None,
        });
    }
    events.extend(improvements.iter().filter_map(|(signal, gain)| origin.improved(&key, *signal, gain)));
    let report = detector.observe_model(round, options.min_change);
    events.extend(report.map(|words| origin.of_series(&key, EventState::ModelChanged, &words)));
    events
}

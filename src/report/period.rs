//! Reads a period of the history for a report.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use chrono::{DateTime, Utc};

use super::Digest;
use super::episodes::{Episode, Past};
use super::worst::Search;
use crate::detect::Detector;
use crate::history::{Archive, Error, Query};
use crate::model::{Cause, DetectorOptions, Event, Quorum, ReplicaKey, Round, Series, SignalGroup};

/// A regression is measured against this many rounds before its onset.
const ROUNDS_BEFORE: usize = 30;

pub fn read_period(archive: &Archive, query: &Query) -> Result<Digest, Error> {
    let (mut digest, probed, mut imported) =
        (Digest::new(), BTreeMap::from_iter(archive.baselines()?), BTreeSet::new());
    // The daemon stores a baseline for each series that it judges, and a set-up with each answered round.
    let is_imported =
        |round: &Round| !probed.contains_key(&round.series) || round.setup.is_empty() && !round.is_unanswered();
    archive.rounds(query, |round| {
        imported.extend(is_imported(&round).then(|| round.series.replica_key()));
        digest.add_round(round);
        Ok::<_, Error>(())
    })?;
    // What began before the period may last into it, and a finding names no workload.
    let (earlier_too, mut alarms) =
        (Query { since: None, workload: None, ..query.clone() }, BTreeMap::<_, Vec<_>>::new());
    let is_wanted =
        |event: &Event| event.workload.is_empty() || query.workload.as_ref().is_none_or(|name| *name == event.workload);
    archive.events(&earlier_too, |event| {
        if event.opens().is_some() && event.signal.is_some() {
            alarms.entry((event.target.clone(), event.replica.clone())).or_default().push(event.time);
        }
        is_wanted(&event).then(|| digest.add_event(event));
        Ok::<_, Error>(())
    })?;
    // A replay's verdict, below, replaces the daemon's.
    for (series, found) in &mut digest.series {
        found.is_learning = probed.get(series).is_some_and(|saved| was_saved_learning(series, saved));
    }
    for key in imported {
        let replay = Replay::of(archive, &of_replica(&key, query.until), is_imported)?;
        // Rounds that were imported with their events have been judged already.
        if !alarms.get(&key).into_iter().flatten().any(|time| replay.covers(*time)) {
            replay.add_to(&mut digest, key, is_wanted);
        }
    }
    query.since.into_iter().for_each(|since| digest.forget_events_before(since));
    for (key, past) in &mut digest.replicas {
        find_worsts(archive, key, &mut past.regressions, query)?;
    }
    query.workload.iter().for_each(|workload| narrow(&mut digest, workload));
    Ok(digest)
}

fn of_replica((target, replica): &ReplicaKey, until: Option<DateTime<Utc>>) -> Query {
    Query { target: Some(target.clone()), replica: Some(replica.clone()), until, ..Query::default() }
}

/// The detector's verdict on rounds that no daemon has judged, as `backtest` gives it.
struct Replay {
    detector: Detector,
    events: Vec<Event>,
    spans: BTreeMap<Series, (DateTime<Utc>, DateTime<Utc>)>,
}

impl Replay {
    fn of(archive: &Archive, query: &Query, is_wanted: impl Fn(&Round) -> bool) -> Result<Self, Error> {
        let mut replay =
            Self { detector: Detector::new(DetectorOptions::default()), events: Vec::new(), spans: BTreeMap::new() };
        archive.rounds(query, |round| {
            if is_wanted(&round) {
                replay.events.extend(replay.detector.observe(&round));
                replay.spans.entry(round.series).or_insert((round.time, round.time)).1 = round.time;
            }
            Ok::<_, Error>(())
        })?;
        Ok(replay)
    }

    fn covers(&self, time: DateTime<Utc>) -> bool {
        self.spans.values().any(|&(first, last)| (first..=last).contains(&time))
    }

    /// Its episodes are kept apart from the daemon's, so that neither's events end the other's.
    fn add_to(self, digest: &mut Digest, key: ReplicaKey, is_wanted: impl Fn(&Event) -> bool) {
        let mut found = Past::default();
        self.events.iter().filter(|event| is_wanted(event)).for_each(|event| found.add(event));
        digest.has_imports = true;
        let past = digest.replicas.entry(key).or_default();
        past.findings.extend(found.findings);
        past.regressions.extend(found.regressions);
        for series in self.spans.keys() {
            if let Some(found) = digest.series.get_mut(series) {
                found.is_learning = is_learning(&self.detector, series);
            }
        }
    }
}

/// Reads each series that regressed once, however often it did.
fn find_worsts(archive: &Archive, key: &ReplicaKey, regressions: &mut [Episode], period: &Query) -> Result<(), Error> {
    let mut by_series: BTreeMap<_, Vec<&mut Episode>> = BTreeMap::new();
    for regression in regressions {
        by_series
            .entry((regression.event.probe.clone(), regression.event.workload.clone()))
            .or_default()
            .push(regression);
    }
    for ((probe, workload), mut waiting) in by_series {
        waiting.sort_by_key(|regression| std::cmp::Reverse(regression.since));
        let (mut earlier, mut open) = (VecDeque::new(), Vec::new());
        let query = Query { probe: Some(probe), workload: Some(workload), ..of_replica(key, period.until) };
        archive.rounds(&query, |round| {
            while let Some(regression) = waiting.pop_if(|regression| regression.since <= round.time) {
                let searches = regression.event.signal.map(|signal| Search::all(signal, earlier.make_contiguous()));
                open.push((regression, searches.unwrap_or_default()));
            }
            open.retain(|(regression, _)| regression.ended().is_none_or(|end| round.time < end));
            for (regression, searches) in open.iter_mut().filter(|_| period.since <= Some(round.time)) {
                searches.iter_mut().for_each(|search| search.add(&round));
                regression.worst =
                    searches.iter().filter_map(Search::worst).max_by(|a, b| a.change.total_cmp(&b.change));
            }
            earlier.push_back(round);
            earlier.drain(..earlier.len().saturating_sub(ROUNDS_BEFORE));
            Ok::<_, Error>(())
        })?;
    }
    Ok(())
}

/// Whether the daemon had no baseline yet when it last saved this series.
fn was_saved_learning(series: &Series, saved: &str) -> bool {
    let mut detector = Detector::new(DetectorOptions::default());
    let is_read = detector.restore(series, saved).is_ok();
    detector.resume(series, Default::default(), DateTime::UNIX_EPOCH);
    is_read && is_learning(&detector, series)
}

fn is_learning(detector: &Detector, series: &Series) -> bool {
    // Two bursts make a baseline, but they do not make a series judged.
    detector.status(series).iter().all(|status| status.learning || status.signal == SignalGroup::BatchOverhead)
}

/// A finding is of a whole replica. This keeps those that bear on one workload, with that workload's own evidence.
fn narrow(digest: &mut Digest, workload: &str) {
    let mut unenforced = BTreeMap::new();
    for (series, found) in &digest.series {
        *unenforced.entry(series.replica_key()).or_insert(false) |= found.was_unenforced;
    }
    for (key, past) in &mut digest.replicas {
        let (has_rounds, was_unenforced) = (unenforced.contains_key(key), unenforced.get(key) == Some(&true));
        past.outages.retain(|_| has_rounds);
        for mut finding in std::mem::take(&mut past.findings) {
            let evidence = past.evidence(&finding);
            let (first, last) =
                (evidence.clone().min_by_key(|of| of.since), evidence.max_by_key(|of| (of.end.is_none(), of.ended())));
            let Event { cause, workloads, .. } = &finding.event;
            let bears = match cause {
                Some(cause) if cause.evidence().next().is_some() => first.is_some(),
                // A workload may have lost its enforcement after the finding opened.
                Some(Cause::NotEnforced) if was_unenforced => true,
                Some(cause) if cause.row().quorum == Quorum::AnyWorkload && !workloads.is_empty() => {
                    workloads.iter().any(|name| **name == *workload)
                }
                _ => has_rounds,
            };
            if let Some((first, last)) = first.zip(last) {
                (finding.since, finding.end) = (first.since, last.end.clone());
                (finding.event.message, finding.event.change) = (first.event.message.clone(), first.event.change);
            }
            past.findings.extend(bears.then_some(finding));
        }
    }
    digest.events.retain(|event| {
        event.cause.is_none() && unenforced.contains_key(&(event.target.clone(), event.replica.clone()))
    });
}

//! Each series' rounds by revision, and the verdict on a target's newest one.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use super::detector::Detector;
use super::series::{Key, SeriesDetector, key};
use super::target::Target;
use crate::model::{RevisionStatus, Round, Series, TargetName};
use crate::rollout::{Gate, GateVerdict, Pair, Summary};

/// A revision that was away for no more than this many usual intervals is taken to have had its pod restarted.
const RESTART_PACES: f64 = 3.0;

pub struct GateQuestion<'a> {
    pub target: &'a TargetName,
    /// The old and the new revision, where the caller names them.
    pub revisions: [Option<&'a str>; 2],
    /// The revisions of the replicas that are listed now. One may have had no round yet.
    pub listed: Vec<&'a str>,
    /// The series that the target's replicas have now. One may have had no round yet.
    pub series: BTreeSet<Key>,
    /// The old revision must still run. Otherwise a canary that was not found would get the last rollout's verdict.
    pub is_canary: bool,
    pub margin: f64,
    pub overhead_ceiling: &'a dyn Fn(&Key) -> Option<f64>,
}

/// A revision's latest time on a target, during which one of its replicas or another was always probed.
#[derive(Clone, Copy)]
struct Run {
    first: DateTime<Utc>,
    /// `None` while it runs.
    last: Option<DateTime<Utc>>,
    /// When it began, if a gap that is as short as a pod's restart does not count.
    first_but_for_restarts: DateTime<Utc>,
    has_come_back: bool,
}

impl Run {
    /// Of a revision that is listed, and has had no round.
    const UNPROBED: Self = Self {
        first: DateTime::<Utc>::MAX_UTC,
        last: None,
        first_but_for_restarts: DateTime::<Utc>::MAX_UTC,
        has_come_back: false,
    };

    /// `parts` are all of one revision.
    fn of(mut parts: Vec<Part<'_>>) -> Option<Self> {
        let end = |part: &Part<'_>| if part.is_running { DateTime::<Utc>::MAX_UTC } else { part.summary.last };
        parts.sort_by_key(|part| std::cmp::Reverse(end(part)));
        let start = |paces: f64| {
            let reaches = |first: DateTime<Utc>, part: &Part<'_>| {
                (first - end(part)).as_seconds_f64() <= paces * part.pace_seconds
            };
            parts.iter().fold(DateTime::<Utc>::MAX_UTC, |first, part| {
                match first == DateTime::<Utc>::MAX_UTC || reaches(first, part) {
                    true => first.min(part.summary.first),
                    false => first,
                }
            })
        };
        let last = parts.first().map(|latest| (!latest.is_running).then_some(latest.summary.last))?;
        let first = start(0.0);
        let has_come_back = parts.iter().any(|part| part.summary.first < first);
        Some(Self { first, last, first_but_for_restarts: start(RESTART_PACES), has_come_back })
    }

    /// One that runs now outranks any that has gone.
    fn rank(&self) -> impl Ord + use<> {
        (self.last.is_none(), self.last, self.first_but_for_restarts)
    }
}

/// One series' rounds on one revision.
struct Part<'a> {
    key: &'a Key,
    summary: &'a Summary,
    is_running: bool,
    pace_seconds: f64,
}

impl SeriesDetector {
    pub fn observe_revision(&mut self, round: &Round) {
        if round.requests_digest.is_none() {
            return;
        }
        if !self.revisions.last().is_some_and(|current| current.fits(round)) {
            // Kept are the run before this one, and for an upgrade in place the last run of another revision.
            let new = Summary::like(round);
            let other = self.revisions.iter().rposition(|earlier| earlier.revision != new.revision);
            let (last, earlier) = (self.revisions.len().checked_sub(1), std::mem::take(&mut self.revisions));
            let kept = earlier.into_iter().enumerate().filter(|(place, _)| [other, last].contains(&Some(*place)));
            self.revisions = kept.map(|(_, summary)| summary).chain([new]).collect();
            self.revisions.shrink_to_fit();
        }
        self.revisions.last_mut().into_iter().for_each(|current| current.add(round));
    }

    pub fn end_revision(&mut self) {
        self.revisions.last_mut().into_iter().for_each(|current| current.has_ended = !current.is_of_sidecar);
    }

    pub fn sidecar_revision(&self) -> Option<&Summary> {
        self.revisions.last().filter(|summary| summary.is_of_sidecar)
    }
}

impl Target {
    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let present = self.replicas.values().flat_map(|replica| &replica.detectors).map(|(key, of)| (key, &**of, true));
        let absent = self.absent.iter().flat_map(|(key, all)| all.values().map(move |of| (key, &*of.detector, false)));
        present.chain(absent).flat_map(|(key, detector, is_present)| {
            detector.revisions.iter().rev().enumerate().map(move |(age, summary)| {
                let is_running = is_present && age == 0 && !summary.has_ended;
                Part { key, summary, is_running, pace_seconds: detector.pace_seconds }
            })
        })
    }

    fn runs<'a>(&'a self, listed: &[&'a str]) -> BTreeMap<&'a str, Run> {
        let mut parts = BTreeMap::<&str, Vec<_>>::new();
        self.parts().for_each(|part| parts.entry(&part.summary.revision).or_default().push(part));
        let mut runs = BTreeMap::from_iter(parts.into_iter().filter_map(|(name, parts)| Some((name, Run::of(parts)?))));
        for &revision in listed {
            let run = runs.entry(revision).or_insert(Run::UNPROBED);
            *run = if run.last.is_none() { *run } else { Run::UNPROBED };
        }
        runs
    }

    /// The series that are probed now, each over all replicas of both revisions. A revision that has come back may
    /// have other settings under the same name, so only its latest run counts.
    fn pairs(&self, revisions: [&str; 2], runs: &BTreeMap<&str, Run>, question: &GateQuestion<'_>) -> Vec<Pair> {
        let is_of_latest_run =
            |part: &Part<'_>| runs.get(&*part.summary.revision).is_some_and(|run| part.summary.first >= run.first);
        let summaries = || self.parts().filter(is_of_latest_run).map(|part| (part.key, part.summary));
        let mut current = BTreeMap::<&Key, Option<u64>>::new();
        for (key, detector) in self.replicas.values().flat_map(|replica| &replica.detectors) {
            let digest = current.entry(key).or_default();
            *digest = digest.or(detector.revisions.last().map(|summary| summary.requests_digest));
        }
        // The new revision may be unable to take a workload.
        for (key, old) in summaries().filter(|(_, of)| of.revision == revisions[0]) {
            if question.series.contains(key) {
                current.entry(key).or_insert(Some(old.requests_digest));
            }
        }
        let mut sides =
            BTreeMap::<&Key, [Option<Summary>; 2]>::from_iter(current.keys().map(|&key| (key, [None, None])));
        for (key, summary) in summaries().filter(|(key, of)| current.get(key) == Some(&Some(of.requests_digest))) {
            let side = revisions.iter().position(|revision| *revision == summary.revision);
            match side.and_then(|side| sides.get_mut(key)?.get_mut(side)) {
                Some(Some(known)) => known.merge(summary),
                Some(unknown) => *unknown = Some(summary.clone()),
                None => {}
            }
        }
        let pair = |(key, sides): (&Key, _)| Pair {
            workload: key.1.clone(),
            sides,
            overhead_ceiling: (question.overhead_ceiling)(key),
        };
        sides.into_iter().map(pair).collect()
    }
}

/// The old and the new revision.
fn sides<'a>(runs: &BTreeMap<&'a str, Run>, question: &GateQuestion<'a>) -> [Option<&'a str>; 2] {
    let latest = |is_wanted: &dyn Fn(&Run) -> bool| {
        runs.iter().filter(|(_, run)| is_wanted(run)).max_by_key(|(_, run)| run.rank()).map(|(name, _)| *name)
    };
    let new = question.revisions[1].or_else(|| latest(&|run| run.last.is_none()));
    let start = new.and_then(|new| runs.get(new)).unwrap_or(&Run::UNPROBED).first_but_for_restarts;
    let is_older = |run: &Run| run.first_but_for_restarts < start && (run.last.is_none() || !question.is_canary);
    [question.revisions[0].or_else(|| latest(&is_older)), new]
}

impl Detector {
    pub fn gate(&self, question: &GateQuestion<'_>) -> Gate {
        let none = Target::default();
        let target = self.targets.get(question.target).unwrap_or(&none);
        let runs = target.runs(&question.listed);
        let revisions = sides(&runs, question);
        let reason = match revisions {
            [Some(old), Some(new)] if old != new => {
                let judge = |sides: [&str; 2]| {
                    Gate::judge(sides.map(Into::into), &target.pairs(sides, &runs, question), question.margin)
                };
                let mut gate = judge([old, new]);
                gate.allow_for_machines();
                // A revision that comes back may be a stable pod that was not ready, or a canary that reuses a name.
                let returned = runs.get(old).zip(runs.get(new)).and_then(|(of_old, of_new)| {
                    let returned =
                        if of_old.first > of_new.first { Some(old) } else { of_new.has_come_back.then_some(new) };
                    returned.filter(|_| question.revisions[1].is_none() && of_old.last.is_none())
                });
                if let Some(name) = returned.filter(|_| judge([new, old]).verdict != GateVerdict::Pass) {
                    let reason = format!("Revision {name} has come back, so either may be the newer one. Name `new`.");
                    gate.withhold_pass(reason);
                }
                return gate;
            }
            [_, None] => "No replica of this target has had a round.",
            _ if question.is_canary => "No two revisions are running.",
            _ => "No older revision has been probed.",
        };
        Gate::because(
            GateVerdict::Undecided,
            reason.into(),
            revisions.map(|name| name.map(Into::into)),
            question.margin,
        )
    }

    /// `None` unless the series is a sidecar's.
    pub fn revision(&self, series: &Series) -> Option<RevisionStatus> {
        let own = self.of(series)?.sidecar_revision()?;
        let others = self.replica(&series.replica_key())?.pool(&key(series)).0;
        let all = Vec::from_iter(others.into_iter().filter_map(SeriesDetector::sidecar_revision).chain([own]));
        Some(RevisionStatus {
            revision: own.revision.clone(),
            first_round: own.first,
            accepted: own.accepted.map(|(_, is_accepted)| is_accepted),
            fits: own.fits_for_rules(&all),
        })
    }
}

//! Each series' rounds by revision, and the verdict on a target's newest one.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};

use super::Detector;
use super::replica::{Key, key};
use super::series::SeriesDetector;
use super::target::Target;
use crate::model::{RevisionStatus, Round, Series, TargetName};
use crate::rollout::{Gate, GateVerdict, Pair, Summary};

/// Of a series. A server that is upgraded in place needs its last one too.
const KEPT_REVISIONS: usize = 2;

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

/// When a revision was probed. One that runs now outranks any that has gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Span {
    Gone { last: DateTime<Utc>, first: DateTime<Utc> },
    Running { first: DateTime<Utc> },
}

impl Span {
    fn first(self) -> DateTime<Utc> {
        let (Self::Gone { first, .. } | Self::Running { first }) = self;
        first
    }

    fn is_running(self) -> bool {
        matches!(self, Self::Running { .. })
    }

    fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Running { .. }, Self::Running { .. }) => self.min(other),
            (Self::Gone { last: a, .. }, Self::Gone { last: b, .. }) => {
                Self::Gone { last: a.max(b), first: self.first().min(other.first()) }
            }
            _ => self.max(other),
        }
    }
}

impl SeriesDetector {
    pub fn observe_revision(&mut self, round: &Round) {
        if round.requests_digest.is_none() {
            return;
        }
        if !self.revisions.last().is_some_and(|current| current.fits(round)) {
            self.revisions.drain(..self.revisions.len().saturating_sub(KEPT_REVISIONS - 1));
            self.revisions.reserve_exact(1);
            self.revisions.push(Summary::like(round));
        }
        self.revisions.last_mut().into_iter().for_each(|current| current.add(round));
    }

    pub fn sidecar_revision(&self) -> Option<&Summary> {
        self.revisions.last().filter(|summary| summary.is_of_sidecar)
    }
}

impl Target {
    /// Every summary, and whether its revision is still probed there.
    fn summaries(&self) -> impl Iterator<Item = (&Key, &Summary, bool)> {
        let present = self.replicas.values().flat_map(|replica| &replica.detectors).map(|(key, of)| (key, &**of, true));
        let absent = self.absent.iter().flat_map(|(key, all)| all.values().map(move |of| (key, &*of.detector, false)));
        present.chain(absent).flat_map(|(key, detector, is_present)| {
            let summaries = detector.revisions.iter().rev().enumerate();
            summaries.map(move |(age, summary)| (key, summary, is_present && age == 0))
        })
    }

    /// The old and the new revision.
    fn revisions<'a>(&'a self, question: &GateQuestion<'a>) -> [Option<&'a str>; 2] {
        let mut spans = BTreeMap::<&str, Span>::new();
        for (_, &Summary { ref revision, first, last, .. }, is_running) in self.summaries() {
            let span = if is_running { Span::Running { first } } else { Span::Gone { last, first } };
            spans.entry(revision).and_modify(|known| *known = known.join(span)).or_insert(span);
        }
        // A stable pod that is replaced during a canary does not make its revision the newer one.
        let starts = Vec::from_iter(spans.values().filter(|span| span.is_running()).map(|span| span.first()));
        for (_, gone, _) in self.summaries().filter(|(.., is_running)| !is_running) {
            if let Some(Span::Running { first }) = spans.get_mut(&*gone.revision)
                && starts.iter().any(|start| start < first && (gone.first..=gone.last).contains(start))
            {
                *first = gone.first.min(*first);
            }
        }
        let unprobed = Span::Running { first: DateTime::<Utc>::MAX_UTC };
        for &revision in &question.listed {
            let span = spans.entry(revision).or_insert(unprobed);
            *span = if span.is_running() { *span } else { unprobed };
        }
        let latest = |is_wanted: &dyn Fn(Span) -> bool| {
            spans.iter().filter(|(_, span)| is_wanted(**span)).max_by_key(|(_, span)| **span).map(|(name, _)| *name)
        };
        let new = question.revisions[1].or_else(|| latest(&Span::is_running));
        let start = new.and_then(|new| spans.get(new)).unwrap_or(&unprobed).first();
        let is_older = |span: Span| span.first() < start && (span.is_running() || !question.is_canary);
        [question.revisions[0].or_else(|| latest(&is_older)), new]
    }

    /// The series that are probed now, each over all replicas of both revisions.
    fn pairs(&self, revisions: [&str; 2], question: &GateQuestion<'_>) -> Vec<Pair> {
        let mut current = BTreeMap::<&Key, Option<u64>>::new();
        for (key, detector) in self.replicas.values().flat_map(|replica| &replica.detectors) {
            let digest = current.entry(key).or_default();
            *digest = digest.or(detector.revisions.last().map(|summary| summary.requests_digest));
        }
        // The new revision may be unable to take a workload.
        for (key, old, _) in self.summaries().filter(|(_, of, _)| of.revision == revisions[0]) {
            if question.series.contains(key) {
                current.entry(key).or_insert(Some(old.requests_digest));
            }
        }
        let mut sides =
            BTreeMap::<&Key, [Option<Summary>; 2]>::from_iter(current.keys().map(|&key| (key, [None, None])));
        for (key, summary, _) in
            self.summaries().filter(|(key, of, _)| current.get(key) == Some(&Some(of.requests_digest)))
        {
            let side = revisions.iter().position(|revision| *revision == summary.revision);
            match side.and_then(|side| sides.get_mut(key)?.get_mut(side)) {
                Some(Some(known)) => known.merge(summary),
                Some(unknown) => *unknown = Some(summary.clone()),
                None => {}
            }
        }
        let pair = |(key, sides): (&Key, _)| Pair {
            workload: key.1.to_string(),
            sides,
            overhead_ceiling: (question.overhead_ceiling)(key),
        };
        sides.into_iter().map(pair).collect()
    }
}

impl Detector {
    pub fn gate(&self, question: &GateQuestion<'_>) -> Gate {
        let none = Target::default();
        let target = self.targets.get(question.target).unwrap_or(&none);
        let revisions = target.revisions(question);
        let reason = match revisions {
            [Some(old), Some(new)] if old != new => {
                return Gate::judge([old.into(), new.into()], &target.pairs([old, new], question), question.margin);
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

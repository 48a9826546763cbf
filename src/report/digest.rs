//! Reduces any number of rounds and events to what a page shows.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, Utc};

use super::episodes::Past;
use super::trend::{Plotted, Trend};
use super::worst::Peak;
use crate::model::{Event, ReplicaName, Round, Series, TargetName};

/// How many of the newest rounds, failures and events are kept whole.
const NEWEST_ROUNDS: usize = 12;
const NEWEST_EVENTS: usize = 40;

/// Its memory follows the number of series and incidents, not of rounds.
/// Give it the rounds of each series, and the events, oldest first.
#[derive(Default)]
pub struct Digest {
    pub(super) series: BTreeMap<Series, SeriesDigest>,
    pub(super) replicas: BTreeMap<(TargetName, ReplicaName), Past>,
    pub(super) rounds: VecDeque<Round>,
    pub(super) failures: VecDeque<Round>,
    pub(super) events: VecDeque<Event>,
    /// The report itself has judged some of its rounds.
    pub(super) has_imports: bool,
}

pub(super) struct SeriesDigest {
    pub trend: Trend,
    pub first: DateTime<Utc>,
    pub last: Round,
    pub rounds: usize,
    /// Rounds in which a request failed or broke its constraint.
    pub failed: usize,
    /// Whether its constraint was enforced in one round and not in the next.
    pub lost_enforcement: bool,
    pub was_unenforced: bool,
    pub overhead: Peak<()>,
    /// It has too few rounds to be judged.
    pub is_learning: bool,
}

impl Digest {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn add_round(&mut self, round: Round) {
        let series = self.series.entry(round.series.clone()).or_insert_with(|| SeriesDigest {
            trend: Trend::default(),
            first: round.time,
            last: round.clone(),
            rounds: 0,
            failed: 0,
            lost_enforcement: false,
            was_unenforced: false,
            overhead: Peak::default(),
            is_learning: false,
        });
        series.trend.add(&round);
        series.rounds += 1;
        series.was_unenforced |= round.enforced == Some(false);
        Plotted::OVERHEAD.of(&round).into_iter().for_each(|overhead| series.overhead.add(overhead, ()));
        series.lost_enforcement |= (series.last.enforced, round.enforced) == (Some(true), Some(false));
        series.first = series.first.min(round.time);
        if round.time >= series.last.time {
            series.last.clone_from(&round);
        }
        if let Some(failure) = &round.failure {
            series.failed += 1;
            // One entry for each series and outcome, so that a target that is down does not crowd out the others.
            let alike = |old: &Round| old.failure.as_ref().is_some_and(|old| old.outcome == failure.outcome);
            self.failures.retain(|old| old.series != round.series || !alike(old));
            keep_newest(&mut self.failures, round.clone());
        }
        keep_newest(&mut self.rounds, round);
    }

    pub fn add_event(&mut self, event: Event) {
        self.replicas.entry((event.target.clone(), event.replica.clone())).or_default().add(&event);
        self.events.push_back(event);
        self.events.drain(..self.events.len().saturating_sub(NEWEST_EVENTS));
    }

    /// Drops the events before `start`, but keeps what they began if it lasted until then.
    pub fn forget_events_before(&mut self, start: DateTime<Utc>) {
        self.events.retain(|event| event.time >= start);
        self.replicas.values_mut().for_each(|past| past.forget_before(start));
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }
}

fn keep_newest(newest: &mut VecDeque<Round>, round: Round) {
    newest.insert(newest.partition_point(|kept| kept.time <= round.time), round);
    if newest.len() > NEWEST_ROUNDS {
        newest.pop_front();
    }
}

//! Boils any number of rounds and events down to what a page shows.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, Utc};

use super::trend::Trend;
use crate::model::{Event, EventState, ReplicaName, Round, Series, TargetName};

/// How many of the newest rounds, failures and events are kept whole.
const NEWEST_ROUNDS: usize = 12;
const NEWEST_EVENTS: usize = 40;
/// How many episodes and version changes are kept for each replica.
const EPISODES: usize = 100;

/// Its memory follows the number of series, not the length of their history.
/// Give it the rounds of each series, and the events, oldest first.
#[derive(Default)]
pub struct Digest {
    pub(super) series: BTreeMap<Series, SeriesDigest>,
    pub(super) replicas: BTreeMap<(TargetName, ReplicaName), Past>,
    pub(super) rounds: VecDeque<Round>,
    pub(super) failures: VecDeque<Round>,
    pub(super) events: VecDeque<Event>,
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
}

/// What the events say of one replica.
#[derive(Default)]
pub(super) struct Past {
    pub findings: VecDeque<Episode>,
    pub regressions: VecDeque<Episode>,
    pub version_changes: VecDeque<DateTime<Utc>>,
}

/// A finding or a regression, from its onset to its end.
pub(super) struct Episode {
    /// The event that began it or, if that came before the period, the one that ended it.
    pub event: Event,
    pub since: DateTime<Utc>,
    pub ended: Option<DateTime<Utc>>,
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
        });
        series.trend.add(&round);
        series.rounds += 1;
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
        let past = self.replicas.entry((event.target.clone(), event.replica.clone())).or_default();
        match event.state {
            EventState::Finding => begin(&mut past.findings, &event),
            EventState::Resolved => end(&mut past.findings, &event),
            EventState::Regressed => begin(&mut past.regressions, &event),
            EventState::Recovered | EventState::Accepted | EventState::NewBaseline => {
                end(&mut past.regressions, &event);
            }
            EventState::VersionChanged => keep(&mut past.version_changes, event.time, EPISODES),
            EventState::Improved => {}
        }
        keep(&mut self.events, event, NEWEST_EVENTS);
    }

    /// Drops the events before `start`, but keeps what they began if it lasted until then.
    pub fn forget_events_before(&mut self, start: DateTime<Utc>) {
        self.events.retain(|event| event.time >= start);
        for past in self.replicas.values_mut() {
            past.findings.retain(|episode| episode.ended.is_none_or(|end| end >= start));
            past.regressions.retain(|episode| episode.ended.is_none_or(|end| end >= start));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }
}

impl Episode {
    /// An event with neither signal nor cause, such as a new baseline, bears on all of its series' episodes.
    fn stands_and_matches(&self, event: &Event) -> bool {
        self.ended.is_none()
            && (&self.event.probe, &self.event.workload, self.event.cause)
                == (&event.probe, &event.workload, event.cause)
            && event.signal.is_none_or(|signal| self.event.signal == Some(signal))
    }
}

fn begin(episodes: &mut VecDeque<Episode>, event: &Event) {
    if !episodes.iter().any(|episode| episode.stands_and_matches(event)) {
        record(episodes, Episode { event: event.clone(), since: event.since.unwrap_or(event.time), ended: None });
    }
}

fn end(episodes: &mut VecDeque<Episode>, event: &Event) {
    let standing = episodes.iter_mut().filter(|episode| episode.stands_and_matches(event));
    let ended = standing.map(|episode| episode.ended = Some(event.time)).count();
    if let (0, Some(since)) = (ended, event.since) {
        record(episodes, Episode { event: event.clone(), since, ended: Some(event.time) });
    }
}

/// One that has ended makes room before one that stands.
fn record(episodes: &mut VecDeque<Episode>, episode: Episode) {
    if episodes.len() >= EPISODES {
        episodes.remove(episodes.iter().position(|old| old.ended.is_some()).unwrap_or(0));
    }
    episodes.push_back(episode);
}

fn keep_newest(newest: &mut VecDeque<Round>, round: Round) {
    newest.insert(newest.partition_point(|kept| kept.time <= round.time), round);
    if newest.len() > NEWEST_ROUNDS {
        newest.pop_front();
    }
}

fn keep<T>(newest: &mut VecDeque<T>, item: T, most: usize) {
    if newest.len() >= most {
        newest.pop_front();
    }
    newest.push_back(item);
}

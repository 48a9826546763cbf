//! Boils any number of rounds and events down to what a page shows.

use std::collections::{BTreeMap, VecDeque};

use chrono::{DateTime, Utc};

use super::trend::Trend;
use crate::model::{Event, EventState, ReplicaName, Round, Series, Subject, TargetName};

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
    /// The operator accepted it, and it stayed open without paging.
    pub is_accepted: bool,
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
        let episodes = if event.cause.is_some() { &mut past.findings } else { &mut past.regressions };
        match event.state {
            EventState::VersionChanged => keep(&mut past.version_changes, event.time, EPISODES),
            EventState::Accepted if event.cause.is_some() => {
                standing(episodes, &Vec::from_iter(event.subject())).for_each(|episode| episode.is_accepted = true);
            }
            _ if event.opens().is_some() => begin(episodes, &event),
            _ => end(episodes, &event),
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

fn standing<'a>(episodes: &'a mut VecDeque<Episode>, of: &'a [Subject]) -> impl Iterator<Item = &'a mut Episode> {
    let is_among = |episode: &Episode| episode.event.subject().is_some_and(|subject| of.contains(&subject));
    episodes.iter_mut().filter(move |episode| episode.ended.is_none() && is_among(episode))
}

impl Episode {
    fn new(event: &Event, ended: Option<DateTime<Utc>>) -> Self {
        Self { event: event.clone(), since: event.since.unwrap_or(event.time), ended, is_accepted: false }
    }

    fn has_onset_of(&self, event: &Event) -> bool {
        (self.event.subject(), Some(self.since)) == (event.subject(), event.since)
    }
}

/// One that comes back with its old onset, as after a replica's absence, is the same episode.
fn begin(episodes: &mut VecDeque<Episode>, event: &Event) {
    if standing(episodes, &Vec::from_iter(event.opens())).next().is_none() {
        episodes.retain(|episode| !episode.has_onset_of(event));
        record(episodes, Episode::new(event, None));
    }
}

fn end(episodes: &mut VecDeque<Episode>, event: &Event) {
    let closed = event.closes();
    let ended = standing(episodes, &closed).map(|episode| episode.ended = Some(event.time)).count();
    let is_known = ended > 0 || episodes.iter().any(|episode| episode.has_onset_of(event));
    if !closed.is_empty() && event.since.is_some() && !is_known {
        record(episodes, Episode::new(event, Some(event.time)));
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

//! One replica's findings, regressions and outages, each from its start to its end, as its events tell them.

use chrono::{DateTime, Utc};

use super::worst::Worst;
use crate::model::{Conclusion, Event, EventState, Subject};

/// Each list has its oldest first.
#[derive(Default)]
pub(super) struct Past {
    pub findings: Vec<Episode>,
    pub regressions: Vec<Episode>,
    pub outages: Vec<Episode>,
    pub version_changes: Vec<DateTime<Utc>>,
    pub server_changes: Vec<DateTime<Utc>>,
}

pub(super) struct Episode {
    /// The event that began it or, if that is no longer stored, the one that ended it.
    pub event: Event,
    pub since: DateTime<Utc>,
    pub end: Option<End>,
    /// The operator accepted it, and it stayed open without paging.
    pub is_accepted: bool,
    /// Of a regression in a report, within the report's period.
    pub worst: Option<Worst>,
}

#[derive(Clone)]
pub(super) struct End {
    pub time: DateTime<Utc>,
    pub how: Option<Conclusion>,
    /// The operator's.
    pub reason: Option<String>,
}

impl End {
    fn of(event: &Event) -> Self {
        Self { time: event.time, how: event.conclusion(), reason: event.reason.clone() }
    }
}

impl Past {
    pub fn add(&mut self, event: &Event) {
        let episodes = if event.cause.is_some() { &mut self.findings } else { &mut self.regressions };
        match event.state {
            EventState::VersionChanged => self.version_changes.push(event.time),
            // One restart shows in several events.
            EventState::ServerChanged
                if self.server_changes.last().is_some_and(|last| (event.time - *last).num_minutes() < 10) => {}
            EventState::ServerChanged => self.server_changes.push(event.time),
            _ if event.subject() == Some(Subject::Outage) => self.add_outage(event),
            EventState::Accepted if event.cause.is_some() => {
                standing(episodes, &Vec::from_iter(event.subject())).for_each(|episode| episode.is_accepted = true);
            }
            _ if event.opens().is_some() => begin(episodes, event),
            _ => end(episodes, event),
        }
    }

    fn add_outage(&mut self, event: &Event) {
        match (self.outages.last_mut().filter(|last| last.end.is_none()), event.opens()) {
            (Some(_), Some(_)) => {}
            (Some(open), None) => open.end = Some(End::of(event)),
            (None, Some(_)) => self.outages.push(Episode::new(event, None)),
            (None, None) => self.outages.push(Episode::new(event, Some(End::of(event)))),
        }
    }

    pub fn forget_before(&mut self, start: DateTime<Utc>) {
        let lasts = |episode: &Episode| episode.ended().is_none_or(|end| end >= start);
        self.findings.retain(lasts);
        self.regressions.retain(lasts);
        self.outages.retain(lasts);
    }

    /// The regressions behind a finding.
    pub fn evidence<'a>(&'a self, finding: &Episode) -> impl Iterator<Item = &'a Episode> + Clone + use<'a> {
        let (cause, since, ended) = (finding.event.cause, finding.since, finding.ended());
        self.regressions.iter().filter(move |of| {
            of.event.signal.is_some_and(|signal| Some(signal.cause()) == cause)
                && ended.is_none_or(|end| of.since < end)
                && of.ended().is_none_or(|end| since < end)
        })
    }
}

impl Episode {
    fn new(event: &Event, end: Option<End>) -> Self {
        Self { event: event.clone(), since: event.since.unwrap_or(event.time), end, is_accepted: false, worst: None }
    }

    pub fn ended(&self) -> Option<DateTime<Utc>> {
        self.end.as_ref().map(|end| end.time)
    }

    fn has_onset_of(&self, event: &Event) -> bool {
        Some(self.since) == event.since && self.event.subject() == event.subject()
    }
}

fn standing<'a>(episodes: &'a mut [Episode], of: &'a [Subject]) -> impl Iterator<Item = &'a mut Episode> {
    let is_among = |episode: &Episode| episode.event.subject().is_some_and(|subject| of.contains(&subject));
    episodes.iter_mut().filter(move |episode| episode.end.is_none() && is_among(episode))
}

/// One that comes back with its old onset, as after a replica's absence, is the same episode.
fn begin(episodes: &mut Vec<Episode>, event: &Event) {
    let is_open = |episode: &Episode| episode.end.is_none() && episode.event.subject() == event.opens();
    let place = episodes.iter().position(is_open).or_else(|| episodes.iter().rposition(|of| of.has_onset_of(event)));
    let Some(same) = place.and_then(|place| episodes.get_mut(place)) else {
        return episodes.push(Episode::new(event, None));
    };
    same.is_accepted &= same.end.take().is_none() && event.pages != Some(true);
    if event.escalates(&same.event) {
        same.event.clone_from(event);
    }
}

fn end(episodes: &mut Vec<Episode>, event: &Event) {
    let closed = event.closes();
    let ended = standing(episodes, &closed).map(|episode| episode.end = Some(End::of(event))).count();
    let is_known = ended > 0 || episodes.iter().any(|episode| episode.has_onset_of(event));
    if !closed.is_empty() && event.since.is_some() && !is_known {
        episodes.push(Episode::new(event, Some(End::of(event))));
    }
}

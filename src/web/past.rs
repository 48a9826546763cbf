//! The rounds and events that routes show: from the history, or from the status cache while that is failing.

use std::io;

use chrono::{DateTime, Utc};
use serde::Deserialize;

use super::Site;
use crate::history::{self, Archive};
use crate::model::{Event, ProbeName, ReplicaName, Round, Series, TargetName, WorkloadName};
use crate::report::Digest;

const USUAL_ROWS: usize = 100;
const MOST_ROWS: usize = 10_000;
/// Shared among the series that the status page charts.
const CHARTED_ROUNDS: usize = 3000;

impl Site {
    /// The history on disk, unless it lacks the latest rounds.
    fn archive(&self) -> Option<Archive> {
        self.state_dir.as_ref().filter(|_| self.status_cache.is_store_up()).and_then(|dir| Archive::open(dir).ok())
    }

    /// What cannot be read is left out: the page is worth showing even without its charts.
    pub(super) fn digest(&self, charted: &[&Series], others: &Filter) -> Digest {
        let mut digest = Digest::new();
        let limit = Some(CHARTED_ROUNDS / charted.len().max(1));
        for &series in charted {
            let Series { target, replica, probe, workload, .. } = series.clone();
            let (target, replica, probe, workload) = (Some(target), Some(replica), Some(probe), Some(workload));
            let filter = Filter { target, replica, probe, workload, since: None, limit };
            let _ = self.rounds(&filter, |round| digest.add_round(round));
        }
        let _ = self.rounds(others, |round| {
            if !charted.contains(&&round.series) {
                digest.add_round(round);
            }
        });
        let _ = self.events(others, |event| digest.add_event(event));
        digest
    }

    pub(super) fn rounds(&self, filter: &Filter, each: impl FnMut(Round)) -> io::Result<()> {
        if let Some(archive) = self.archive() {
            return archive.rounds(&filter.query(), infallible(each)).map_err(io::Error::other);
        }
        let wanted = |round: &Round| {
            filter.has(
                round.time,
                [&round.series.target, &round.series.replica, &round.series.probe, &round.series.workload],
            )
        };
        filter.newest(self.status_cache.recent().0.into_iter().filter(wanted).collect()).for_each(each);
        Ok(())
    }

    pub(super) fn events(&self, filter: &Filter, each: impl FnMut(Event)) -> io::Result<()> {
        if let Some(archive) = self.archive() {
            return archive.events(&filter.query(), infallible(each)).map_err(io::Error::other);
        }
        let wanted =
            |event: &Event| filter.has(event.time, [&event.target, &event.replica, &event.probe, &event.workload]);
        filter.newest(self.status_cache.recent().1.into_iter().filter(wanted).collect()).for_each(each);
        Ok(())
    }
}

/// Which rounds or events to show: the newest `limit` that match, oldest first.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    pub target: Option<TargetName>,
    pub replica: Option<ReplicaName>,
    pub probe: Option<ProbeName>,
    pub workload: Option<WorkloadName>,
    pub since: Option<DateTime<Utc>>,
    pub limit: Option<usize>,
}

impl Filter {
    fn limit(&self) -> usize {
        self.limit.unwrap_or(USUAL_ROWS).min(MOST_ROWS)
    }

    fn query(&self) -> history::Query {
        let (target, replica, probe, workload) =
            (self.target.clone(), self.replica.clone(), self.probe.clone(), self.workload.clone());
        history::Query { since: self.since, until: None, target, replica, probe, workload, newest: Some(self.limit()) }
    }

    fn has(&self, time: DateTime<Utc>, names: [&str; 4]) -> bool {
        let wanted = [self.target.as_deref(), self.replica.as_deref(), self.probe.as_deref(), self.workload.as_deref()];
        self.since.is_none_or(|since| time >= since)
            && wanted.into_iter().zip(names).all(|(wanted, name)| wanted.is_none_or(|wanted| wanted == name))
    }

    fn newest<T>(&self, all: Vec<T>) -> impl Iterator<Item = T> {
        let older = all.len().saturating_sub(self.limit());
        all.into_iter().skip(older)
    }
}

fn infallible<T>(mut each: impl FnMut(T)) -> impl FnMut(T) -> Result<(), history::Error> {
    move |item| {
        each(item);
        Ok(())
    }
}

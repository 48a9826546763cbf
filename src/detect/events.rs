//! Builds the events.

use chrono::{DateTime, Utc};

use super::change::Improvement;
use super::series::SeriesDetector;
use super::signal::Signal;
use super::wording::{figures, percent, regression};
use crate::model::{Cause, Event, EventState, Finding, Series, SignalGroup, VersionChange};

fn of_replica(series: &Series, time: DateTime<Utc>, state: EventState, message: String) -> Event {
    Event {
        time,
        target: series.target.clone(),
        replica: series.replica.clone(),
        probe: Default::default(),
        workload: Default::default(),
        signal: None,
        state,
        change: None,
        since: None,
        cause: None,
        message,
    }
}

fn of_series(series: &Series, time: DateTime<Utc>, state: EventState, what: &str) -> Event {
    let event = of_replica(series, time, state, format!("{series}: {what}"));
    Event { probe: series.probe.clone(), workload: series.workload.clone(), ..event }
}

fn of_signal(
    series: &Series,
    time: DateTime<Utc>,
    state: EventState,
    what: &str,
    detector: &SeriesDetector,
    group: SignalGroup,
) -> Event {
    let status = detector.status(group);
    let (change, since) = (status.and_then(|status| status.change), status.and_then(|status| status.since));
    Event { signal: Some(group), change, since, ..of_series(series, time, state, what) }
}

pub fn regressed(series: &Series, time: DateTime<Utc>, detector: &SeriesDetector, group: SignalGroup) -> Option<Event> {
    let what = regression(detector, detector.leading_signal(group)?.0);
    Some(of_signal(series, time, EventState::Regressed, &what, detector, group))
}

/// `since` is the onset of the regression that ended.
pub fn recovered(
    series: &Series,
    time: DateTime<Utc>,
    detector: &SeriesDetector,
    group: SignalGroup,
    since: DateTime<Utc>,
) -> Option<Event> {
    let (signal, _) = detector.leading_signal(group)?;
    let what = format!("{} is back to normal{}", signal.traits().subject, figures(detector, signal));
    Some(Event { since: Some(since), ..of_signal(series, time, EventState::Recovered, &what, detector, group) })
}

pub fn accepted(series: &Series, time: DateTime<Utc>, detector: &SeriesDetector, group: SignalGroup) -> Option<Event> {
    let what = format!("accepted as normal: {}", regression(detector, detector.leading_signal(group)?.0));
    Some(of_signal(series, time, EventState::Accepted, &what, detector, group))
}

pub fn improved(series: &Series, time: DateTime<Utc>, signal: Signal, improvement: &Improvement) -> Option<Event> {
    let change = signal.share(improvement.shift);
    let what = format!("{} has improved by {}, which is now normal", signal.traits().subject, percent(-change));
    let event = of_series(series, time, EventState::Improved, &what);
    Some(Event { signal: Some(signal.traits().group?), change: Some(change), since: Some(improvement.since), ..event })
}

pub fn new_baseline(series: &Series, time: DateTime<Utc>) -> Event {
    let what = "the workload, model or probe settings changed, so a new baseline starts";
    of_series(series, time, EventState::NewBaseline, what)
}

pub fn version_changed(series: &Series, VersionChange { time, from, to }: &VersionChange) -> Event {
    let message = format!("On {}, the server went from version {from} to {to}.", place(series));
    of_replica(series, *time, EventState::VersionChanged, message)
}

pub fn opened(series: &Series, time: DateTime<Utc>, finding: &Finding) -> Event {
    let event = of_replica(series, time, EventState::Finding, finding.summary.clone());
    Event { change: finding.change, since: Some(finding.since), cause: Some(finding.cause), ..event }
}

pub fn resolved(series: &Series, time: DateTime<Utc>, cause: Cause, since: DateTime<Utc>) -> Event {
    let message = format!("On {}, the finding {cause} no longer holds.", place(series));
    Event { since: Some(since), cause: Some(cause), ..of_replica(series, time, EventState::Resolved, message) }
}

fn place(series: &Series) -> String {
    crate::model::place(&series.target, &series.replica)
}

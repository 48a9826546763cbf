//! Builds the events.

use chrono::{DateTime, Utc};

use super::series::{Key, SeriesDetector};
use super::wording::{bad_answers, figures, percent, regression};
use crate::judge::{Improvement, Siblings};
use crate::model::{
    Cause, Conclusion, Event, EventState, Finding, ReplicaKey, ServerChange, SignalGroup, Subject, VersionChange, place,
};
use crate::signal::Signal;

/// Why a finding ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Measured,
    NewBaseline,
    Accepted,
    Undone,
    Reconfigured,
    ReplicaGone,
    Restored,
    Imported,
}

impl Ending {
    fn conclusion(self) -> Conclusion {
        match self {
            Self::Measured => Conclusion::Recovered,
            Self::Accepted => Conclusion::Accepted,
            Self::Reconfigured | Self::ReplicaGone => Conclusion::Removed,
            Self::NewBaseline | Self::Undone | Self::Restored | Self::Imported => Conclusion::NewBaseline,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Measured => "has ended: the latest rounds no longer show it",
            Self::NewBaseline => "ends because the workload, model or probe settings changed",
            Self::Accepted => "ends because it was accepted as normal",
            Self::Undone => "ends because an acceptance was undone",
            Self::Reconfigured => "ends because its signal or workload is no longer measured",
            Self::ReplicaGone => "ends because that server is no longer probed",
            Self::Restored => "ends because the stored baselines do not show it",
            Self::Imported => "ends because a baseline was imported",
        }
    }
}

/// The replica and the time of the events that it builds.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub replica: &'a ReplicaKey,
    pub time: DateTime<Utc>,
}

impl Origin<'_> {
    fn event(self, state: EventState, message: String) -> Event {
        let ((target, replica), time) = (self.replica.clone(), self.time);
        let (probe, workload, signal, change, since, cause, reason, conclusion) = Default::default();
        Event {
            time,
            target,
            replica,
            probe,
            workload,
            signal,
            state,
            change,
            since,
            cause,
            workloads: Vec::new(),
            pages: None,
            message,
            reason,
            conclusion,
        }
    }

    fn place(self) -> String {
        place(&self.replica.0, &self.replica.1)
    }

    pub fn of_series(self, key: &Key, state: EventState, what: &str) -> Event {
        let (probe, workload) = key.clone();
        Event { probe, workload, ..self.event(state, format!("{} on {}: {what}", key.1, self.place())) }
    }

    /// `state` is `Regressed`, `Recovered` or `Accepted`.
    pub fn of_signal(self, key: &Key, state: EventState, of: &SeriesDetector, group: SignalGroup) -> Option<Event> {
        let status = of.status(group, |_| Siblings::default())?;
        let (regression, recovery) = match of.leading_signal(group) {
            Some((signal, _)) => (
                regression(of, signal),
                format!("{} is back to normal{}", signal.traits().subject, figures(of, signal)),
            ),
            None => (bad_answers(of), "the share of bad answers is back to normal".into()),
        };
        let what = match state {
            EventState::Recovered => recovery,
            EventState::Accepted => format!("accepted as normal: {regression}"),
            _ => regression,
        };
        let event = self.of_series(key, state, &what);
        Some(Event { signal: Some(group), change: status.change, since: status.since, ..event })
    }

    pub fn improved(self, key: &Key, signal: Signal, improvement: &Improvement) -> Option<Event> {
        let change = signal.share(improvement.shift);
        let what = format!("{} has improved by {}, which is now normal", signal.traits().subject, percent(-change));
        let (event, since) = (self.of_series(key, EventState::Improved, &what), Some(improvement.since));
        Some(Event { signal: Some(signal.traits().group?), change: Some(change), since, ..event })
    }

    pub fn of_replica(self, state: EventState, what: &str) -> Event {
        self.event(state, format!("On {}, {what}.", self.place()))
    }

    pub fn version_changed(self, VersionChange { from, to, .. }: &VersionChange) -> Event {
        let message = format!("On {}, the server went from version {from} to {to}.", self.place());
        self.event(EventState::VersionChanged, message)
    }

    pub fn server_changed(self, changes: &[ServerChange]) -> Option<Event> {
        Some(self.of_replica(EventState::ServerChanged, &ServerChange::list(changes)?))
    }

    pub fn opened(self, finding: &Finding) -> Event {
        let message = finding.context().fold(finding.summary.clone(), |all, (_, sentence)| format!("{all} {sentence}"));
        let event = self.event(EventState::Finding, message);
        Event {
            change: finding.change,
            since: Some(finding.since),
            cause: Some(finding.cause),
            workloads: finding.workloads.clone(),
            pages: Some(finding.pages),
            ..event
        }
    }

    /// Closes what `open` began.
    pub fn closed(self, open: &Event, ending: Ending) -> Event {
        let (key, signal) = ((open.probe.clone(), open.workload.clone()), open.signal.map_or("", SignalGroup::as_str));
        let event = match open.cause {
            Some(cause) => self.of_finding(EventState::Resolved, cause, ending.words()),
            None if open.subject() == Some(Subject::Outage) => {
                self.of_replica(EventState::Removed, &format!("the outage {}", ending.words()))
            }
            None => {
                self.of_series(&key, EventState::Removed, &format!("the regression of {signal} {}", ending.words()))
            }
        };
        Event { signal: open.signal, since: open.since, conclusion: Some(ending.conclusion()), ..event }
    }

    pub fn down(self, cause: Option<&str>) -> Event {
        let message = format!("{} does not answer: {}", self.place(), cause.unwrap_or("the cause is unknown"));
        Event { since: Some(self.time), ..self.event(EventState::Down, message) }
    }

    pub fn up(self, down: &Event) -> Event {
        Event { since: down.since, ..self.event(EventState::Up, format!("{} answers again.", self.place())) }
    }

    pub fn of_finding(self, state: EventState, cause: Cause, what: &str) -> Event {
        Event { cause: Some(cause), ..self.event(state, format!("On {}, the finding {cause} {what}.", self.place())) }
    }
}

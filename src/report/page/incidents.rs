//! A report's findings and outages, each with its start, its worst and its end.

use chrono::{DateTime, TimeDelta, Utc};

use super::view::{FindingView, OutageView, State, Tone};
use super::words;
use crate::model::{Conclusion, DetectorOptions, EventState, Paging};
use crate::report::episodes::{End, Episode, Past};
use crate::report::percent;

/// What is known of the replica whose incidents these are.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub past: &'a Past,
    pub lost_enforcement: bool,
    pub is_of_speech: bool,
    pub last_round: Option<DateTime<Utc>>,
}

pub fn finding<'a>(episode: &'a Episode, setting: Setting<'a>) -> Option<(State, FindingView<'a>)> {
    let (event, cause) = (&episode.event, episode.event.cause?);
    let is_regression = match cause.row().paging {
        Paging::Always => true,
        Paging::Warning => cause.evidence().next().is_some(),
        // An event of version 0.2.0 does not say whether it paged.
        Paging::OnceEnforced => event.pages.unwrap_or(setting.lost_enforcement) && !episode.is_accepted,
        Paging::WithAlarm | Paging::UnlessAccepted | Paging::Never => event.pages == Some(true) && !episode.is_accepted,
    };
    let evidence = setting.past.evidence(episode);
    // Older events do not say why a finding ended, but those of its regressions do.
    let explained = |end: &End| {
        evidence.clone().filter_map(|of| of.end.clone()).find(|own| own.time == end.time && end.how.is_none())
    };
    let end = episode.end.as_ref().map(|end| explained(end).unwrap_or_else(|| end.clone()));
    let state = if is_regression { State::after(end.as_ref().map(|end| end.how)) } else { State::Notice };
    let worst =
        evidence.clone().filter_map(|of| Some((of, of.worst?))).max_by(|a, b| a.1.change.total_cmp(&b.1.change));
    // The period may hold only the rounds between a recovery and its proof.
    let worst = worst.filter(|(_, worst)| worst.change >= DetectorOptions::default().min_change);
    let mut steps = vec![("Start", moment(episode.since))];
    if event.state == EventState::Finding {
        steps.push(("Alarm", format!("{}. {}", moment(event.time), words::clip(&event.message))));
    }
    steps.extend(worst.and_then(|(of, worst)| {
        let (signal, workload) = (of.event.signal?, &of.event.workload);
        let [level, expected] =
            [worst.level, worst.expected].map(|value| signal.figure().quantity.show(value, percent));
        let what = format!("For {workload}, the {} was {level}, where {expected} was expected", words::signal(signal));
        Some(("Worst", format!("{}. {what}.", moment(worst.time))))
    }));
    steps.push(("End", ending(episode.since, end.as_ref(), setting.last_round)));
    let found = FindingView {
        target: &event.target,
        replica: &event.replica,
        tone: if is_regression { state.tone() } else { Tone::Idle },
        cause,
        is_of_speech: setting.is_of_speech,
        change: worst.map(|(_, worst)| worst.change).or(event.change),
        size_note: Some(if worst.is_some() { "at its worst in this period" } else { "at the alarm" }),
        extent: None,
        steps,
        summary: None,
        advice: end
            .is_none_or(|end| end.how == Some(Conclusion::Recovered))
            .then(|| cause.advice(setting.is_of_speech).into()),
    };
    Some((state, found))
}

pub fn outage(episode: &Episode) -> OutageView<'_> {
    let (event, end) = (&episode.event, episode.end.as_ref());
    OutageView {
        target: &event.target,
        replica: &event.replica,
        since: episode.since,
        length: end.map(|end| end.time - episode.since),
        end: ending(episode.since, end, None),
        cause: (event.state == EventState::Down).then_some(&*event.message),
    }
}

/// Such as "2 outages, 5 min in all".
pub fn outage_gist(outages: &[Episode]) -> Option<String> {
    let ended: TimeDelta = outages.iter().filter_map(|outage| Some(outage.ended()? - outage.since)).sum();
    Some(match outages.last()? {
        Episode { end: None, since, .. } => format!("Down since {}", moment(*since)),
        _ => format!("{}, {} in all", crate::report::counted(outages.len(), "outage"), words::span(ended)),
    })
}

fn moment(time: DateTime<Utc>) -> String {
    format!("{} UTC", words::clock(time, None))
}

fn ending(since: DateTime<Utc>, end: Option<&End>, last_round: Option<DateTime<Utc>>) -> String {
    let Some(End { time, how, reason }) = end else {
        let last = last_round.map(|time| format!(" The last round was at {}.", moment(time))).unwrap_or_default();
        return format!("It had not ended by the end of the period.{last}");
    };
    let how = match (how, reason) {
        (Some(Conclusion::Recovered), _) => " It recovered.".into(),
        (Some(Conclusion::Accepted), Some(reason)) => format!(" It was accepted as normal: “{}”.", words::clip(reason)),
        (Some(Conclusion::Accepted), None) => " It was accepted as normal, with no reason given.".into(),
        (Some(Conclusion::Removed), _) => " It was removed: the replica or workload is no longer probed.".into(),
        (Some(Conclusion::NewBaseline), _) => {
            " Its baseline was replaced, so it is not known to have recovered.".into()
        }
        (None, _) => String::new(),
    };
    format!("{}, after {}.{how}", moment(*time), words::span(*time - since))
}

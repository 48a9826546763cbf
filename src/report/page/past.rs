//! The view of a period of the history.

use std::collections::BTreeMap;

use super::view::{self, FindingView, Note, ReplicaView, SeriesView, State, Tone, View};
use super::{charts, words};
use crate::detect::advice;
use crate::model::{Cause, EventState, Series, SignalGroup};
use crate::report::Digest;
use crate::report::digest::{Episode, SeriesDigest};
use crate::report::trend::Plotted;

pub fn view(digest: &Digest) -> View<'_> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (key, found) in &digest.series {
        grouped.entry((&key.target, &key.replica)).or_default().push(series(key, found, digest));
    }
    let (mut findings, mut replicas) = (Vec::new(), Vec::new());
    for ((target, replica), mut series) in grouped {
        series.sort_by_key(|series| series.state);
        let past = digest.replicas.get(&(target.clone(), replica.clone()));
        let found = || series.iter().filter_map(|series| digest.series.get(series.series));
        let lost_enforcement = found().any(|found| found.lost_enforcement);
        let episodes = past.iter().flat_map(|past| past.findings.iter().rev());
        let own: Vec<_> = episodes.filter_map(|episode| finding(episode, lost_enforcement)).collect();
        let of_findings = own.iter().map(|(state, _)| *state);
        let state = series.iter().map(|series| series.state).chain(of_findings).min().unwrap_or(State::Quiet);
        let last = found().max_by_key(|found| found.last.time);
        let version = last.and_then(|found| found.last.server_version.as_deref());
        let facts = version.map(|version| format!("version {}", words::clip(version))).into_iter().collect();
        let gravest = own.iter().map(|(_, found)| found).min_by(|a, b| a.order(b));
        let gist = gravest.map(|found| words::gist(found.cause, found.change));
        findings.extend(own.into_iter().map(|(_, finding)| finding));
        replicas.push(ReplicaView { target, replica, state, gist, facts, notes: Vec::new(), series });
    }
    findings.sort_by(FindingView::order);
    replicas.sort_by_key(|replica| replica.state);
    let (tone, headline) = headline(&findings, &replicas);
    View { tone, headline, findings, notes: Vec::new(), replicas, now: None }
}

fn headline(findings: &[FindingView<'_>], replicas: &[ReplicaView<'_>]) -> (Tone, String) {
    let Some(worst) = replicas.first().map(|replica| replica.state) else {
        return (Tone::Idle, "No round is stored for this period".into());
    };
    let those = words::targets(replicas.iter().filter(|one| one.state == worst).map(|one| &**one.target));
    let regressions = findings.partition_point(|finding| finding.tone != Tone::Idle);
    match (view::regressed(&findings[..regressions]), worst) {
        (Some((what, names)), _) if findings[0].tone == Tone::Bad => {
            (Tone::Bad, format!("{what} regressed on {names}"))
        }
        (Some((what, names)), _) => (Tone::Warn, format!("{what} regressed for a time on {names}")),
        (None, State::Regressed | State::Recovered) => (worst.tone(), format!("Speed regressed on {those}")),
        (None, State::Failing) => (Tone::Bad, format!("Requests were failing on {those}")),
        (None, State::Blind) => (Tone::Warn, format!("A regression could have gone unseen on {those}")),
        (None, State::Notice) => (Tone::Warn, format!("No regression was recorded, but look at {those}")),
        (None, _) => (Tone::Idle, "No regression was recorded".into()),
    }
}

fn finding(
    Episode { event, since, ended, is_accepted }: &Episode,
    lost_enforcement: bool,
) -> Option<(State, FindingView<'_>)> {
    let cause = event.cause?;
    // An event does not say whether its finding paged, so only the causes that speak of a change count as regressions.
    let regression = match cause {
        Cause::Busy | Cause::ProberStarved | Cause::CpuSaturated | Cause::GpuInefficient | Cause::SlowReplica => false,
        Cause::ModelSlower => false,
        Cause::NotEnforced => lost_enforcement && !is_accepted,
        _ => true,
    };
    let (state, tone) = match (regression, ended) {
        (true, None) => (State::Regressed, Tone::Bad),
        (true, Some(_)) => (State::Recovered, Tone::Warn),
        (false, _) => (State::Notice, Tone::Idle),
    };
    let from = words::clock(*since, None);
    let extent = match ended {
        Some(end) => format!("From {from} to {} UTC ({})", words::clock(*end, None), words::span(*end - *since)),
        None => format!("From {from} UTC; it had not ended by the end of the period"),
    };
    let (target, replica, change) = (&event.target, &event.replica, event.change);
    let summary = (event.state == EventState::Finding).then_some(&*event.message);
    Some((state, FindingView { target, replica, tone, cause, change, extent, summary, advice: advice(cause) }))
}

fn series<'a>(series: &'a Series, found: &SeriesDigest, digest: &Digest) -> SeriesView<'a> {
    let onsets: Vec<_> = charts::onsets(digest, series).collect();
    let mean = |figure| found.trend.mean(figure, i64::MAX);
    let unmeasured = found.last.no_overhead.filter(|_| mean(Plotted::OVERHEAD).is_none());
    let states = onsets.iter().map(|onset| if onset.ended.is_some() { State::Recovered } else { State::Regressed });
    let states =
        states.chain(found.last.failure.as_ref().map(|_| State::Failing)).chain(unmeasured.map(|_| State::Blind));
    let state = states.min().unwrap_or(State::Quiet);

    let mut notes = Vec::new();
    if found.failed > 0 {
        let text = format!("In {} of {} rounds a request failed or broke its constraint.", found.failed, found.rounds);
        notes.push(Note::new(Tone::Warn, text));
    }
    notes.extend(unmeasured.map(|why| Note::new(Tone::Warn, format!("No overhead: {}.", why.advice()))));
    let mut facts = vec![format!("Mean of {}", crate::report::counted(found.rounds, "round"))];
    facts.extend(charts::figures(series, mean));

    // The detector's baselines are not in the history, so the level before the first onset stands for them.
    let first = onsets.iter().map(|onset| onset.since.timestamp_millis()).min();
    let before = |line| Some((line, found.trend.mean(line, first?)?));
    let watched =
        SignalGroup::ALL.iter().flat_map(|&signal| [true, false].map(|on_step| charts::watched(signal, on_step)));
    let baselines = watched.filter_map(before).collect();
    SeriesView { series, state, overhead: mean(Plotted::OVERHEAD), facts, notes, baselines, onsets, evidence: None }
}

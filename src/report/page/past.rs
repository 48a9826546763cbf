//! The view of a period of the history.

use std::collections::BTreeMap;

use super::incidents::{self, Setting};
use super::view::{self, FindingView, Note, OutageView, ReplicaView, SeriesView, State, Tone, View};
use super::{charts, words};
use crate::model::{Series, SignalGroup};
use crate::report::Digest;
use crate::report::digest::SeriesDigest;
use crate::report::trend::Plotted;

pub fn view(digest: &Digest) -> View<'_> {
    // A replica that never answered has events, but no rounds.
    let with_outages = digest.replicas.iter().filter(|(_, past)| !past.outages.is_empty());
    let mut grouped: BTreeMap<_, Vec<_>> =
        with_outages.map(|((target, replica), _)| ((target, replica), Vec::new())).collect();
    for (key, found) in &digest.series {
        grouped.entry((&key.target, &key.replica)).or_default().push(series(key, found, digest));
    }
    let (mut findings, mut outages, mut replicas) = (Vec::new(), Vec::new(), Vec::new());
    for ((target, replica), mut series) in grouped {
        series.sort_by_key(|series| series.state);
        let past = digest.replicas.get(&(target.clone(), replica.clone()));
        let found = || series.iter().filter_map(|series| digest.series.get(series.series));
        let last = found().map(|found| &found.last).max_by_key(|round| round.time);
        let (lost_enforcement, last_round) =
            (found().any(|found| found.lost_enforcement), last.map(|round| round.time));
        let is_of_speech = series.iter().all(|one| one.series.kind == crate::model::Kind::Tts);
        let settings = past.map(|past| Setting { past, lost_enforcement, is_of_speech, last_round }).into_iter();
        let episodes =
            settings.flat_map(|setting| setting.past.findings.iter().rev().map(move |episode| (episode, setting)));
        let own: Vec<_> = episodes.filter_map(|(episode, setting)| incidents::finding(episode, setting)).collect();
        let down = past.map_or(&[][..], |past| &past.outages);
        let of_outages = down.last().map(|last| if last.end.is_some() { State::WasDown } else { State::Down });
        let states = series.iter().map(|series| series.state).chain(own.iter().map(|(state, _)| *state));
        let state = states.chain(of_outages).min().unwrap_or(State::Quiet);
        let version = last.and_then(|round| round.server_version.as_deref());
        let facts = version.map(|version| format!("version {}", words::clip(version))).into_iter().collect();
        let gravest = own.iter().map(|(_, found)| found).min_by(|a, b| a.order(b));
        let gist = gravest.map(|found| words::gist(found.cause, found.is_of_speech, found.change));
        let notes = incidents::outage_gist(down).map(|gist| Note::new(Tone::Warn, gist + ".")).into_iter().collect();
        findings.extend(own.into_iter().map(|(_, finding)| finding));
        outages.extend(down.iter().map(incidents::outage));
        let also = of_outages.filter(|also| *also != state);
        replicas.push(ReplicaView { target, replica, state, also, gist, facts, notes, series });
    }
    findings.sort_by(FindingView::order);
    outages.sort_by_key(|outage: &OutageView<'_>| std::cmp::Reverse((outage.length.is_none(), outage.length)));
    replicas.sort_by_key(|replica| replica.state);
    let (tone, headline) = headline(&findings, &replicas);
    let remark = digest.has_imports.then_some(
        "Some of these rounds were imported, so no daemon judged them. This report did, with the detector's default options. A change within a series' first 30 rounds cannot be seen.",
    );
    View { tone, headline, remark, findings, outages, tally: view::tally(&replicas), replicas, ..View::default() }
}

fn headline(findings: &[FindingView<'_>], replicas: &[ReplicaView<'_>]) -> (Tone, String) {
    let Some(worst) = replicas.first().map(|replica| replica.state) else {
        return (Tone::Idle, "No round is stored for this period".into());
    };
    let names = |states: &[State]| {
        words::targets(replicas.iter().filter(|one| states.iter().any(|&state| one.is(state))).map(|one| &**one.target))
    };
    let (those, down) = (names(&[worst]), names(&[State::Down, State::WasDown]));
    let regressions = findings.partition_point(|finding| finding.tone != Tone::Idle);
    let text = match (view::regressed(&findings[..regressions]), worst) {
        (Some((what, names)), _) if findings[0].tone == Tone::Bad => format!("{what} regressed on {names}"),
        (Some((what, names)), _) if replicas.iter().all(|one| !one.is(State::Accepted) && !one.is(State::Ended)) => {
            format!("{what} regressed for a time on {names}")
        }
        (Some((what, names)), _) => {
            format!("{what} had regressed on {names}; that was accepted or is no longer measured")
        }
        (None, State::Regressed | State::Recovered | State::Accepted | State::Ended) => {
            format!("Speed regressed on {those}")
        }
        (None, State::Down) => return (Tone::Bad, format!("No answer from {those} at the end of the period")),
        (None, _) if !down.is_empty() => return (worst.tone(), format!("No answer from {down} for a time")),
        (None, State::Failing | State::Flaky) => format!("Requests failed on {those}"),
        (None, State::Blind) => format!("A regression could have gone unseen on {those}"),
        (None, State::Notice) => format!("No regression was recorded, but look at {those}"),
        (None, State::Learning) => format!("There are too few rounds to judge {those}"),
        (None, _) => "No regression was recorded".into(),
    };
    (worst.tone(), if down.is_empty() { text } else { format!("{text}; there were outages on {down}") })
}

fn series<'a>(series: &'a Series, found: &SeriesDigest, digest: &Digest) -> SeriesView<'a> {
    let onsets: Vec<_> = charts::onsets(digest, series).collect();
    let mean = |figure| found.trend.mean(figure, i64::MAX);
    let unmeasured = found.last.no_overhead.filter(|_| mean(Plotted::OVERHEAD).is_none());
    let others = [
        found.last.failure.as_ref().map(|_| State::Failing),
        unmeasured.map(|_| State::Blind),
        (found.failed > 0).then_some(State::Flaky),
        found.is_learning.then_some(State::Learning),
    ];
    let state =
        onsets.iter().map(|onset| onset.state).chain(others.into_iter().flatten()).min().unwrap_or(State::Quiet);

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
    let (baselines, overhead) =
        (watched.filter_map(before).collect(), found.overhead.highest().map(|(level, _)| level));
    SeriesView { series, state, overhead, facts, notes, baselines, onsets, evidence: None, repeat: None }
}

//! The view of how things stand now.

use std::borrow::Cow;
use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::view::{self, FindingView, Note, Onset, ReplicaView, SeriesView, State, Tone, View};
use super::{Narrowing, charts, words};
use crate::model::{
    DiscoveryStatus, FieldCosts, Finding, Load, NoOverhead, Outcome, Round, SeriesStatus, Skip, Status, TargetStatus,
};
use crate::report::Digest;
use crate::report::trend::Plotted;

pub fn view<'a>(status: &'a Status, digest: &Digest, narrowing: &Narrowing, now: DateTime<Utc>) -> View<'a> {
    let mut replicas: Vec<_> = status.targets.iter().map(|target| replica(target, digest, now)).collect();
    let findings_of = |target: &'a TargetStatus| target.findings.iter().map(move |found| finding(found, target, now));
    let mut findings: Vec<_> = status.targets.iter().flat_map(|target| findings_of(target)).collect();
    findings.sort_by(FindingView::order);
    // Among the regressed, the order is that of the findings shown above them.
    let rank = |replica: &ReplicaView<'_>| {
        let same = |found: &FindingView<'_>| (found.target, found.replica) == (replica.target, replica.replica);
        findings.iter().take(super::cards::MOST_FINDINGS).position(same).unwrap_or(usize::MAX)
    };
    replicas.sort_by_cached_key(|replica| (replica.state, rank(replica)));
    let asked = status.discovery.iter().filter(|of| narrowing.target.as_ref().is_none_or(|name| *name == of.target));
    let (mut tone, mut headline) = with_lost_targets(headline(&findings, &replicas), asked);
    let (tally, mut remark) = (view::tally(&replicas), None);
    if let Some(missing) = narrowing.missing().filter(|_| replicas.is_empty()) {
        (tone, headline) = (Tone::Warn, missing);
        remark =
            Some("It may have been removed, or its name may be mistyped. “All targets” lists those that are probed.");
    } else if let Some(wanted) = &narrowing.state {
        replicas.retain(|one| [Some(one.state), one.also].into_iter().flatten().any(|state| state.label() == wanted));
        let shown: HashSet<_> = replicas.iter().map(|one| (one.target, one.replica)).collect();
        findings.retain(|found| shown.contains(&(found.target, found.replica)));
        remark = Some(if replicas.is_empty() {
            "No target is in the chosen state now."
        } else {
            "Only targets in the chosen state are shown below."
        });
    }
    let (notes, narrowing) = (own_trouble(status, now), narrowing.clone());
    View { tone, headline, remark, tally, narrowing, outages: Vec::new(), findings, notes, replicas, now: Some(now) }
}

/// A target that has lost all its replicas has no card to show it.
fn with_lost_targets<'a>(
    (tone, text): (Tone, String),
    discovery: impl Iterator<Item = &'a DiscoveryStatus>,
) -> (Tone, String) {
    let lost = Vec::from_iter(discovery.filter(|of| of.replicas == 0 && !of.pending && !of.scales_to_zero));
    let names = words::targets(lost.iter().map(|of| &*of.target));
    let own = if lost.iter().all(|of| of.paused) { Tone::Warn } else { Tone::Bad };
    match tone {
        _ if lost.is_empty() => (tone, text),
        _ if tone <= own => (tone, format!("{text}; no replica of {names} is listed")),
        _ => (own, format!("No replica of {names} is listed")),
    }
}

/// It says "no regression" only of what is being judged.
fn headline(findings: &[FindingView<'_>], replicas: &[ReplicaView<'_>]) -> (Tone, String) {
    let names = |state| words::targets(replicas.iter().filter(|one| one.state == state).map(|one| &**one.target));
    let paging = findings.partition_point(|finding| finding.tone == Tone::Bad);
    if let Some((what, regressed)) = view::regressed(&findings[..paging]) {
        let is_paused = replicas.iter().any(|one| one.state == State::Paused && one.is(State::Regressed));
        let text = match names(State::Down) {
            down if down == regressed => format!("No answer from {down}, where {} had regressed", what.to_lowercase()),
            down if !down.is_empty() => format!("{what} has regressed on {regressed}; no answer from {down}"),
            _ if is_paused => {
                format!("{what} has regressed on {regressed}; probing is paused on {}", names(State::Paused))
            }
            _ => format!("{what} has regressed on {regressed}"),
        };
        return (Tone::Bad, text);
    }
    let Some(worst) = replicas.first().map(|replica| replica.state) else {
        return (Tone::Idle, "No target is being watched".into());
    };
    let (those, normal) = (names(worst), names(State::Normal));
    let paused_down = replicas.iter().filter(|one| one.state == State::Paused && one.is(State::Down));
    let paused_down = words::targets(paused_down.map(|one| &**one.target));
    let text = match worst {
        State::Regressed => format!("Speed has regressed on {those}"),
        State::Down => format!("No answer from {those}"),
        State::Failing => format!("Requests are failing on {those}"),
        State::Blind => format!("A regression could go unseen on {those}"),
        State::Flaky => format!("Requests have failed recently on {those}"),
        State::Notice => format!("No regression, but look at {those}"),
        _ if !paused_down.is_empty() => {
            return (Tone::Warn, format!("Probing is paused on {paused_down}, last seen down"));
        }
        _ if !normal.is_empty() => return (Tone::Good, format!("No regression on {normal}")),
        State::Paused => format!("Probing is paused on {those}"),
        State::Learning => format!("Learning what is normal for {those}"),
        State::Unsupported => format!("No workload is supported by {those}"),
        _ => format!("Waiting for the first round on {those}"),
    };
    (worst.tone(), text)
}

fn finding<'a>(finding: &'a Finding, target: &TargetStatus, now: DateTime<Utc>) -> FindingView<'a> {
    let workloads: Vec<&str> = finding.workloads.iter().map(|name| &**name).collect();
    let workloads = if workloads.is_empty() { String::new() } else { format!(" · {}", workloads.join(", ")) };
    let spread = finding.spread.as_ref().map(|spread| format!(" · {}", words::clip(spread))).unwrap_or_default();
    let trace = finding.trace_id.as_ref().map(|id| format!(" · trace {}", words::clip(id))).unwrap_or_default();
    FindingView {
        target: &finding.target,
        replica: &finding.replica,
        tone: if finding.pages { Tone::Bad } else { Tone::Warn },
        cause: finding.cause,
        is_of_speech: finding.is_of_speech,
        change: finding.change,
        size_note: target.advice_while_unmeasured().map(|_| "when last measured"),
        extent: Some(format!("Since {}{workloads}{spread}{trace}", words::moment(finding.since, now))),
        steps: finding.context().collect(),
        summary: Some(&finding.summary),
        advice: Some(target.advice_while_unmeasured().map_or(Cow::from(&finding.advice), Cow::from)),
    }
}

fn own_trouble(status: &Status, now: DateTime<Utc>) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut warn = |text: String| notes.push(Note::new(Tone::Warn, text));
    if let Some((loaded, error)) =
        status.config.as_ref().and_then(|config| Some((config.loaded, config.error.as_ref()?)))
    {
        let loaded = words::clock(loaded, Some(now));
        warn(format!("The reload failed, so the configuration of {loaded} UTC is still in force: {error}"));
    }
    if let Some(store) = &status.store {
        if !store.up {
            warn(format!("The history is not being saved: {}", store.error.as_deref().unwrap_or("no cause is known")));
        }
        if !store.lost.is_empty() {
            let parts: Vec<String> = store.lost.keys().map(|part| part.as_str().replace('_', " ")).collect();
            warn(format!("Damage to the history cost some of its {}.", parts.join(", ")));
        }
    }
    for budget in status.budgets.iter().filter(|budget| budget.is_spent()) {
        let whose = if budget.target.is_empty() { "all targets" } else { &budget.target };
        warn(format!(
            "Today's budget for {whose} is spent. Probing resumes at midnight UTC, or when the budget is raised."
        ));
    }
    status.discovery.iter().filter_map(DiscoveryStatus::trouble).for_each(|trouble| warn(words::clip(&trouble)));
    notes
}

fn replica<'a>(target: &'a TargetStatus, digest: &Digest, now: DateTime<Utc>) -> ReplicaView<'a> {
    let mut series: Vec<_> = target.series.iter().map(|status| series(status, target, digest, now)).collect();
    series.sort_by_key(|series| series.state);
    let of_findings = target.findings.iter().map(|found| if found.pages { State::Regressed } else { State::Notice });
    let states = series.iter().map(|series| series.state).chain(of_findings).chain(hindrance(target));
    let gravest = states.min().unwrap_or(State::Waiting);
    let state = hindrance(target).filter(|state| *state != State::Blind).unwrap_or(gravest);
    let is_failing = |of: &SeriesStatus| {
        of.last_round.as_ref().is_some_and(|round| round.arms().any(|(_, arm)| arm.ok == 0 && arm.requests > 0))
    };
    let also = match state {
        State::Regressed => target.series.iter().any(is_failing).then_some(State::Failing),
        _ if gravest == State::Regressed => Some(gravest),
        _ => (state == State::Paused && target.up == Some(false)).then_some(State::Down),
    };
    let (facts, notes) = (replica_facts(target, now), replica_notes(target, now));
    let gist = target
        .findings
        .first()
        .filter(|_| also != Some(State::Regressed))
        .map(|found| words::gist(found.cause, found.is_of_speech, found.change));
    ReplicaView { target: &target.target, replica: &target.replica, state, also, gist, facts, notes, series }
}

/// What keeps every series of a replica from being measured.
fn hindrance(target: &TargetStatus) -> Option<State> {
    match target {
        TargetStatus { pause: Some(_), .. } => Some(State::Paused),
        TargetStatus { up: Some(false), .. } => Some(State::Down),
        TargetStatus { problem: Some(_), .. } => Some(State::Blind),
        _ => None,
    }
}

fn replica_facts(target: &TargetStatus, now: DateTime<Utc>) -> Vec<String> {
    let server: Vec<_> =
        [&target.backend, &target.version].into_iter().flatten().map(|text| words::clip(text)).collect();
    let Load { running_requests, waiting_requests, .. } = target.load;
    let facts = [
        target.model.as_deref().map(words::clip),
        Some(server.join(" ")),
        target.version_changed.map(|time| format!("version changed {}", words::moment(time, now))),
        Some(target.url.clone()),
        running_requests.map(|requests| format!("{requests:.0} running")),
        waiting_requests.map(|requests| format!("{requests:.0} waiting")),
        target.load.users.words().map(|words| format!("users' {words}")),
        kinds(target, true).map(|kinds| format!("enforces {kinds}")),
    ];
    let labels = target.labels.iter().map(|(name, value)| format!("{name}={value}"));
    facts.into_iter().flatten().filter(|fact| !fact.is_empty()).chain(labels).collect()
}

fn kinds(target: &TargetStatus, enforced: bool) -> Option<String> {
    let found = target.enforced.iter().filter(|(_, verdict)| **verdict == enforced);
    Some(found.map(|(kind, _)| kind.as_str()).collect::<Vec<_>>().join(", ")).filter(|kinds| !kinds.is_empty())
}

fn replica_notes(target: &TargetStatus, now: DateTime<Utc>) -> Vec<Note> {
    let pause = target.pause.map(|pause| match pause.until {
        Some(until) => format!("Paused until {} UTC.", words::clock(until, Some(now))),
        None => format!("Paused until `{}`.", target.resume_command()),
    });
    let notes = [
        pause.map(|text| Note::new(Tone::Idle, text)),
        target.problem.as_deref().map(|problem| {
            let since = target.down_since.map(|since| format!("Down since {}: ", words::moment(since, now)));
            Note::new(Tone::Bad, since.unwrap_or_default() + &words::clip(problem))
        }),
        target.unlike_its_revision().map(|text| Note::new(Tone::Warn, words::clip(&text))),
        kinds(target, false)
            .map(|kinds| Note::new(Tone::Warn, format!("Drops some or all constraints of the kind {kinds}."))),
    ];
    let in_part = target.series.iter().filter_map(SeriesStatus::unenforced);
    notes.into_iter().flatten().chain(in_part.map(|text| Note::new(Tone::Warn, words::clip(&text)))).collect()
}

fn series<'a>(status: &'a SeriesStatus, target: &TargetStatus, digest: &Digest, now: DateTime<Utc>) -> SeriesView<'a> {
    let concerns = concerns(status, target, now);
    let state = concerns.iter().map(|(state, _)| *state).min().unwrap_or(State::Normal);
    let mut notes: Vec<_> =
        concerns.into_iter().filter_map(|(state, text)| Some(Note::new(state.tone(), text?))).collect();
    if let Some(skip @ (Skip::Overlap | Skip::Paced | Skip::Idle)) = status.skipped {
        notes.push(Note::new(Tone::Idle, skipped(skip)));
    }
    if status.last_round.as_ref().is_some_and(Round::is_overhead_of_means) {
        notes.push(Note::new(Tone::Idle, format!("The last overhead is {}.", Round::OF_MEANS)));
    }
    notes.extend(status.at_a_batch().map(|words| Note::new(Tone::Idle, format!("At a batch: {words}."))));
    let fields = status.fields.iter().flat_map(FieldCosts::sentences);
    notes.extend(fields.map(|sentence| Note::new(Tone::Idle, words::clip(&format!("Extra time: {sentence}.")))));
    // What stands is the detector's to say: the digest may lack the event that began or ended it.
    let ended = charts::onsets(digest, &status.series).filter(|onset| onset.ended.is_some());
    let standing = status.signals.iter().filter(|signal| signal.regressed);
    let standing = standing.filter_map(|signal| {
        Some(Onset { signal: signal.signal, since: signal.since?, ended: None, state: State::Regressed })
    });
    let last = status.last_round.as_ref();
    let mut facts = last.map(|round| charts::figures(&status.series, |figure| figure.of(round))).unwrap_or_default();
    facts.extend(last.map(|round| format!("{} ago", words::span(now - round.time))));
    SeriesView {
        series: &status.series,
        state,
        overhead: last.filter(|_| hindrance(target).is_none()).and_then(|round| Plotted::OVERHEAD.of(round)),
        facts,
        notes,
        baselines: status.signals.iter().filter_map(charts::baseline).collect(),
        onsets: standing.chain(ended).collect(),
        evidence: status.evidence(),
        repeat: status.repeat.as_deref(),
    }
}

/// Each thing that is not normal about a series, with words unless the replica's own say it.
fn concerns(status: &SeriesStatus, target: &TargetStatus, now: DateTime<Utc>) -> Vec<(State, Option<String>)> {
    if let Some(why) = &status.unsupported {
        return vec![(State::Unsupported, Some(words::clip(why)))];
    }
    let mut concerns = Vec::new();
    for signal in status.signals.iter().filter(|signal| signal.regressed) {
        let since = signal.since.map(|since| format!(" since {}", words::moment(since, now))).unwrap_or_default();
        let no_page = signal.no_page.map(|why| format!(" It does not page, because {}.", why.words()));
        let (what, no_page) = (words::signal(signal.signal), no_page.unwrap_or_default());
        concerns.push((State::Regressed, Some(format!("The {what} has been worse{since}.{no_page}"))));
    }
    if let Some(state) = hindrance(target) {
        concerns.push((state, None));
        return concerns;
    }
    let skip = status.skipped.filter(|skip| !matches!(skip, Skip::Overlap | Skip::Paced | Skip::Paused | Skip::Idle));
    concerns.extend(skip.map(|skip| (State::Blind, Some(skipped(skip)))));
    let Some(round) = &status.last_round else {
        concerns.push((State::Waiting, None));
        return concerns;
    };
    concerns.extend(status.over_ceiling().map(|text| (State::Notice, Some(text))));
    // The last round's fault may be long over.
    let is_reached_again =
        target.up == Some(true) && round.failure.as_ref().is_some_and(|of| of.outcome == Outcome::Connect);
    concerns.extend(
        fault(round)
            .filter(|_| skip != Some(Skip::Queue) && !is_reached_again)
            .map(|(state, text)| (state, Some(text))),
    );
    concerns.extend(status.recent_failures().map(|text| (State::Flaky, Some(text))));
    if skip.is_none() && target.overdue(status, now).is_some() {
        concerns.push((State::Blind, Some(format!("No round has ended for {}.", words::span(now - round.time)))));
    }
    if status.signals.is_empty() || status.signals.iter().any(|signal| signal.learning) {
        concerns.push((State::Learning, None));
    }
    concerns
}

fn fault(round: &Round) -> Option<(State, String)> {
    match (&round.failure, round.no_overhead) {
        (Some(failure), None | Some(NoOverhead::Failed | NoOverhead::Violated)) => {
            Some((State::Failing, words::failure(failure)))
        }
        // Its answers are still checked, and its silence judged.
        (_, Some(why @ NoOverhead::HeldBack)) => Some((State::Normal, format!("No overhead: {}.", why.advice()))),
        (_, Some(why)) => Some((State::Blind, format!("No overhead: {}.", why.advice()))),
        _ if round.discarded => Some((State::Blind, format!("Discarded: {}.", NoOverhead::ProberStarved.advice()))),
        _ => None,
    }
}

fn skipped(skip: Skip) -> String {
    format!("The latest round was skipped because {}.", skip.words())
}

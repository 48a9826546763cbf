//! What `explain` prints: the findings, where each signal stands, and the last failures.

use chrono::{DateTime, Utc};

use super::{figure, percent, table};
use crate::model::{
    Cause, DiscoveryStatus, Evidence, FieldCosts, Finding, LongPrompt, Series, SeriesStatus, SignalGroup, SignalStatus,
    Skip, Status, TargetStatus, place,
};

pub fn explanation(status: &Status) -> String {
    let mut parts = Vec::new();
    if status.simulated {
        parts.push("Every figure here is simulated.".to_owned());
    }
    parts.extend(status.targets.iter().filter_map(|target| problem(target)));
    parts.extend(status.targets.iter().flat_map(|target| target.findings.iter().map(|found| finding(found, target))));
    parts.extend(all_series(status).filter_map(SeriesStatus::over_ceiling));
    parts.extend(status.discovery.iter().filter_map(DiscoveryStatus::trouble));
    if status.targets.is_empty() {
        parts.push("Nothing is being probed, so a regression would go unseen.".into());
        return parts.join("\n\n");
    }
    if parts.len() == usize::from(status.simulated) {
        parts.push("There are no findings.".into());
    }
    parts.extend(all_series(status).flat_map(SeriesStatus::unpaged_alarms));
    parts.extend(status.targets.iter().filter_map(|target| target.unlike_its_revision()));
    let users = |of: &TargetStatus| Some(format!("Users of {} have {}.", name(of), of.load.users.words()?));
    parts.extend(status.targets.iter().filter(|target| target.findings.is_empty()).filter_map(|target| users(target)));
    parts.extend(learning(status));
    parts.extend(status.targets.iter().filter_map(|target| skipping(target)));
    parts.extend(all_series(status).filter_map(|of| Some(format!("{}: {}", of.series, of.recent_failures()?))));
    let rows =
        status.targets.iter().flat_map(|target| target.series.iter().flat_map(move |series| rows(target, series)));
    parts.push(table(&["target", "workload", "signal", "state", "expected", "measured", "worse by"], 4, rows));
    let batches =
        Vec::from_iter(all_series(status).filter_map(|of| Some(format!("  {}: {}.", of.series, of.at_a_batch()?))));
    parts.extend((!batches.is_empty()).then(|| format!("At a batch:\n{}", batches.join("\n"))));
    let fields: Vec<String> = all_series(status).flat_map(usual_fields).collect();
    parts.extend((!fields.is_empty()).then(|| format!("Where the extra time goes:\n{}", fields.join("\n"))));
    parts.extend(all_series(status).filter_map(SeriesStatus::unenforced));
    parts.extend(all_series(status).filter_map(|of| long_prompt(&of.series, of.last_round.as_ref()?.long_prompt?)));
    parts.extend(status.targets.iter().filter_map(|target| telling_failure(target)).map(failure));
    // One for each target is enough to copy from, and `--workload` gives any other.
    let mut repeated = std::collections::HashSet::new();
    parts.extend(
        all_series(status).filter(|of| of.repeat.is_some() && repeated.insert(&of.series.target)).filter_map(repeat),
    );
    parts.join("\n\n")
}

fn problem(target: &TargetStatus) -> Option<String> {
    let since = target.down_since.map(|since| format!("\n  Down since: {}", moment(since))).unwrap_or_default();
    Some(format!("{} cannot be probed: {}{since}", name(target), target.problem.as_ref()?))
}

fn learning(status: &Status) -> Option<String> {
    let watched = || all_series(status).filter(|of| of.unsupported.is_none());
    let count = watched().filter(|of| of.signals.is_empty() || of.signals.iter().any(|signal| signal.learning)).count();
    (count > 0).then(|| {
        format!(
            "{count} of {} series are still learning. A signal cannot alarm until it has a baseline, which takes 12 to 30 rounds, or two bursts.",
            watched().count()
        )
    })
}

fn skipping(target: &TargetStatus) -> Option<String> {
    let pause = target.pause.map(|_| Skip::Paused);
    let reasons: std::collections::BTreeSet<Skip> =
        target.series.iter().filter_map(|of| of.skipped).chain(pause).collect();
    let reasons: Vec<&str> = reasons.into_iter().map(Skip::words).collect();
    (!reasons.is_empty())
        .then(|| format!("Rounds on {} are being skipped because {}.", name(target), reasons.join(", and because ")))
}

fn repeat(of: &SeriesStatus) -> Option<String> {
    let repeat = of.repeat.as_ref()?;
    let needs = repeat.needs().map(|needs| format!(" {needs}")).unwrap_or_default();
    let commands = repeat.commands().map(|(title, command)| format!("\n  {title}:\n    {command}"));
    Some(format!("To repeat {}.{needs}{}", of.series, commands.collect::<String>()))
}

/// The latest, unless a finding has another as its evidence.
fn telling_failure(target: &TargetStatus) -> Option<&Evidence> {
    let is_blamed =
        |of: &SeriesStatus| of.signals.iter().any(|of| of.signal == SignalGroup::BadAnswers && of.regressed);
    let is_failing = |of: &SeriesStatus| {
        target
            .findings
            .iter()
            .any(|found| found.cause == Cause::RequestsFailing && found.workloads.contains(&of.series.workload))
    };
    let all = target.series.iter().filter_map(|of| Some((is_blamed(of) || is_failing(of), of.evidence()?)));
    all.max_by_key(|(is_blamed, evidence)| (*is_blamed, evidence.time)).map(|(_, evidence)| evidence)
}

fn long_prompt(series: &Series, last: LongPrompt) -> Option<String> {
    let cached = last
        .cached_tokens
        .zip(last.input_tokens)
        .map(|(cached, all)| format!(", with {cached} of {all} tokens from the cache"));
    let (cold, warm) = (last.cold_ttft?, last.warm_ttft?);
    Some(format!("For {series}, the last long prompt took {cold} cold and {warm} warm{}.", cached.unwrap_or_default()))
}

fn name(target: &TargetStatus) -> String {
    place(&target.target, &target.replica)
}

fn moment(time: DateTime<Utc>) -> impl std::fmt::Display {
    time.format("%Y-%m-%d %H:%M:%S UTC")
}

fn finding(finding: &Finding, target: &TargetStatus) -> String {
    let mut lines = vec![finding.summary.clone(), format!("  Since:    {}", moment(finding.since))];
    lines.extend(finding.trace_id.as_ref().map(|id| format!("  Trace:    {id}")));
    lines.extend(finding.spread.as_ref().map(|spread| format!("  On:       {spread}")));
    if let Some(change) = &finding.version_change {
        lines.push(format!("  Version:  {} became {} at {}", change.from, change.to, moment(change.time)));
    }
    lines.extend(finding.context().map(|(title, sentence)| format!("  {:10}{sentence}", format!("{title}:"))));
    for of in target.series.iter().filter(|_| finding.cause == Cause::ConstraintsSlower) {
        lines.extend(sentences(of, true).map(|sentence| format!("  Where:    {}: {sentence}.", of.series.workload)));
    }
    lines.push(format!("  Try:      {}", target.advice_while_unmeasured().as_ref().unwrap_or(&finding.advice)));
    lines.join("\n")
}

fn rows(target: &TargetStatus, series: &SeriesStatus) -> Vec<Vec<String>> {
    let row = |rest: [String; 5]| [name(target), series.series.workload.to_string()].into_iter().chain(rest).collect();
    let skipped = series.skipped.map(|reason| format!(", skipped: {reason}")).unwrap_or_default();
    if series.signals.is_empty() {
        let state = if series.unsupported.is_some() { "unsupported" } else { "no figures yet" };
        return vec![row(["-".into(), format!("{state}{skipped}"), "-".into(), "-".into(), "-".into()])];
    }
    let of_signal = |status: &SignalStatus| {
        let state = match (status.regressed, status.learning, status.learning_progress) {
            (true, ..) => "REGRESSED".into(),
            (_, true, Some(progress)) => format!("learning ({:.0}%)", 100.0 * progress),
            (_, true, None) => "learning".into(),
            _ => "normal".to_owned(),
        };
        let value =
            |value: Option<f64>| figure(value.map(|value| status.signal.figure().quantity.show(value, percent)));
        row([
            status.signal.to_string(),
            format!("{state}{skipped}"),
            value(status.baseline),
            value(status.level),
            figure(status.change.map(percent)),
        ])
    };
    series.signals.iter().map(of_signal).collect()
}

fn all_series(status: &Status) -> impl Iterator<Item = &SeriesStatus> {
    status.targets.iter().flat_map(|target| &target.series)
}

fn sentences(status: &SeriesStatus, of_regression: bool) -> impl Iterator<Item = String> {
    status.fields.iter().filter(move |fields| fields.of_regression == of_regression).flat_map(FieldCosts::sentences)
}

fn usual_fields(status: &SeriesStatus) -> impl Iterator<Item = String> {
    sentences(status, false).map(|sentence| format!("  {}: {sentence}.", status.series))
}

fn failure(evidence: &Evidence) -> String {
    let Evidence { time, series, failure, answer, curl, server_message, .. } = evidence;
    let mut lines = vec![format!("The last failure of {series}, at {}: {}", moment(*time), failure.message)];
    lines.extend(failure.request_id.as_ref().map(|id| format!("  Request:  {id}")));
    lines.extend(server_message.as_ref().map(|words| format!("  Server:   {words}")));
    // Quoted, so that no answer can steer the terminal.
    lines.extend(answer.as_ref().map(|answer| format!("  Answer:   {answer:?}")));
    lines.push(format!("  Repeat:   {curl}"));
    lines.join("\n")
}

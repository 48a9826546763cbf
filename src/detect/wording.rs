//! Puts changes and causes into words.

use chrono::{DateTime, Utc};

use super::diagnosis::{AffectedSeries, Diagnosis};
use super::load::Requests;
use super::overload::Overload;
use super::series::SeriesDetector;
use crate::judge::ChangeDetector;
use crate::model::{Cause, Finding, NoBatch, ReplicaName, Seconds, SignalGroup, TargetName, WorkloadName, place};
use crate::signal::{BUSY_STALLS, Signal};

/// First tokens that are later by this logarithm are mentioned, though they have raised no alarm.
const LATE_SHIFT: f64 = 0.25;

pub fn percent(share: f64) -> String {
    // Adding zero drops the sign of a negative zero.
    format!("{:.0}%", (100.0 * share).round() + 0.0)
}

/// Such as "decoding is 15% slower (42.5 tok/s, normally 50.0 tok/s)".
pub fn regression(detector: &SeriesDetector, signal: Signal) -> String {
    let state = match change(detector, signal) {
        _ if signal == Signal::Silence => "has grown, because tokens are held back".into(),
        _ if signal == Signal::WordErrors => "has risen".into(),
        Some(share) if signal == Signal::Speculation => format!("makes {} fewer tokens a step", percent(share)),
        Some(share) if matches!(signal, Signal::Ttft | Signal::TtftGap | Signal::FirstAudible) => {
            format!("comes {} later", percent(share))
        }
        Some(share) if signal == Signal::LongerAudio => format!("is {} longer", percent(share)),
        Some(share) if signal == Signal::ShorterAudio => format!("is {} shorter", percent(share)),
        Some(_) if signal == Signal::PrefixCache => "saves less time".into(),
        Some(share) if matches!(signal, Signal::Rtf | Signal::Compile | Signal::Prefill) => {
            format!("takes {} longer", percent(share))
        }
        Some(share) => format!("is {} slower", percent(share)),
        None if detector.signal(signal).is_some_and(ChangeDetector::is_timing_out) => {
            "is so slow that requests time out".into()
        }
        None if detector.signal(signal).is_some_and(|state| state.shift().is_some()) => {
            "was worse, and seems to recover".into()
        }
        None => "was slower when last measured".into(),
    };
    format!("{} {state}{}", signal.traits().subject, figures(detector, signal))
}

/// Such as "21% of the answers are bad (normally 1%)".
pub fn bad_answers(detector: &SeriesDetector) -> String {
    let shares = detector.bad_answers.status().and_then(|status| status.level.zip(status.baseline));
    let bad = detector.bad_answers.adjective();
    let answers = if detector.conditions.is_speech { "spoken replies" } else { "answers" };
    let words =
        |(level, normal)| format!("{} of the {answers} are {bad} (normally {})", percent(level), percent(normal));
    shares.map_or_else(|| format!("more {answers} are {bad}"), words)
}

/// Such as " (42.5 tok/s, normally 50.0 tok/s)", or nothing if they are unknown.
pub fn figures(detector: &SeriesDetector, signal: Signal) -> String {
    let group = signal.traits().group.unwrap_or(SignalGroup::Ttft);
    let name = match group {
        SignalGroup::Overhead | SignalGroup::BatchOverhead => "overhead ",
        SignalGroup::Rtf => "RTF ",
        SignalGroup::Decode if signal == Signal::Step => "without stalls ",
        SignalGroup::Prefill => "TTFT ",
        SignalGroup::PrefixCache => "warm TTFT as a share of cold: ",
        SignalGroup::Decode | SignalGroup::Ttft | SignalGroup::BadAnswers | SignalGroup::FirstAudible => "",
        SignalGroup::AudioLength => "per character ",
        SignalGroup::TokensPerStep | SignalGroup::WordErrors => "",
    };
    let show = |value| group.figure().quantity.show(value, percent);
    match detector.figures(signal) {
        (Some(baseline), Some(level))
            if detector.signal(signal).is_some_and(|state| state.is_at_unusual_load(signal)) =>
        {
            format!(" ({name}{}, where {} is expected at this load)", show(level), show(baseline))
        }
        (Some(baseline), Some(level)) => format!(" ({name}{}, normally {})", show(level), show(baseline)),
        _ => String::new(),
    }
}

/// `None` unless its last rounds were worse than expected.
fn change(detector: &SeriesDetector, signal: Signal) -> Option<f64> {
    let change = match (signal, detector.figures(signal)) {
        // Its value is offset, so its shift understates the change.
        (Signal::Compile, (Some(baseline), Some(level))) if baseline >= 0.001 => Some(level / baseline - 1.0),
        (Signal::WordErrors, (Some(baseline), Some(level))) => Some(level - baseline),
        (Signal::Compile | Signal::Silence | Signal::WordErrors, _) => None,
        _ => Some(signal.share(detector.signal(signal)?.shift()?)),
    };
    change.filter(|share| *share > 0.0)
}

/// Its summary has no full stop yet.
fn bare_finding(
    cause: Cause,
    since: DateTime<Utc>,
    evidence: &str,
    target: &TargetName,
    replica: &ReplicaName,
) -> Finding {
    Finding {
        target: target.clone(),
        replica: replica.clone(),
        cause,
        is_of_speech: false,
        workloads: Vec::new(),
        since,
        change: None,
        pages: true,
        summary: format!("On {}, {evidence}", place(target, replica)),
        advice: cause.advice(false).into(),
        version_change: None,
        server_changes: Vec::new(),
        users: None,
        trace_id: None,
        spread: None,
    }
}

pub fn finding(diagnosis: &Diagnosis<'_>, target: &TargetName, replica: &ReplicaName) -> Option<Finding> {
    let cause = diagnosis.cause;
    let rank = |one: &&AffectedSeries<'_>| match cause {
        Cause::RequestsFailing => f64::from(u8::from(one.detector.fails_unaccepted())),
        Cause::NotEnforced => f64::from(u8::from(one.detector.conditions.was_enforced)),
        _ => size(cause, one.detector).unwrap_or(f64::INFINITY),
    };
    let worst = diagnosis.affected.iter().max_by(|a, b| rank(a).total_cmp(&rank(b)))?;
    let since = diagnosis.affected.iter().map(|one| one.since).min()?;
    let mut workloads: Vec<WorkloadName> = diagnosis.affected.iter().map(|one| one.workload.clone()).collect();
    workloads.sort();
    workloads.dedup();
    let finding = bare_finding(cause, since, &evidence(cause, worst), target, replica);
    let is_of_speech = diagnosis.affected.iter().all(|one| one.detector.conditions.is_speech);
    let (change, advice) = (size(cause, worst.detector), cause.advice(is_of_speech).into());
    let trace_id = worst.detector.conditions.trace_id.as_deref().map(Into::into);
    Some(Finding { workloads, change, is_of_speech, advice, trace_id, pages: diagnosis.pages(), ..finding })
}

pub fn overloaded(overload: &Overload, target: &TargetName, replica: &ReplicaName) -> Option<Finding> {
    let Overload { running, waiting, is_long, .. } = overload;
    let queue = format!("{waiting:.0} requests wait while {running:.0} run");
    let evidence = match is_long {
        Some(true) => format!("the server is overloaded: {queue}"),
        Some(false) => format!("the server was overloaded, and that may have ended: {queue}"),
        None => "the server was overloaded when its queue could last be read".into(),
    };
    Some(bare_finding(Cause::Overloaded, overload.since()?, &evidence, target, replica))
}

/// The signal whose alarm is the evidence for a cause.
fn signal_of(cause: Cause, detector: &SeriesDetector) -> Option<Signal> {
    Signal::showing(cause).find(|&signal| detector.alarm_since(signal).is_some())
}

fn size(cause: Cause, detector: &SeriesDetector) -> Option<f64> {
    match cause {
        Cause::Busy => detector.raw_shift(Signal::Decode).map(|shift| Signal::Decode.share(shift)),
        Cause::CpuSaturated | Cause::GpuInefficient => detector.conditions.shortfall,
        Cause::SlowReplica => detector.conditions.peer_shift.map(|shift| Signal::Decode.share(shift)),
        Cause::MoreBadAnswers => detector.bad_answers.alarm_since().and(detector.bad_answers.status()?.change),
        Cause::ModelSlower => detector.loss_since_model_change(),
        _ => change(detector, signal_of(cause, detector)?),
    }
}

fn evidence(cause: Cause, &AffectedSeries { workload, detector, .. }: &AffectedSeries<'_>) -> String {
    let conditions = &detector.conditions;
    let share = |share: Option<f64>| share.map_or("an unknown share".into(), percent);
    let (gpu, size) = (share(conditions.gpu_ratio), share(size(cause, detector)));
    let regression = signal_of(cause, detector).map(|signal| regression(detector, signal)).unwrap_or_default();
    match cause {
        Cause::ConstraintsSlower => format!("{regression} for {workload}{}", masks(detector).unwrap_or_default()),
        Cause::RequestsFailing => {
            let failure =
                detector.failing.as_ref().map(|of| format!(" ({}): {}", of.failure.outcome, of.failure.message));
            format!("the requests of {workload} are failing{}", failure.unwrap_or_default().trim_end_matches('.'))
        }
        Cause::Overloaded => String::new(),
        Cause::CompileSlower | Cause::AudioLengthChanged | Cause::SpeculationWorse | Cause::OutputHeldBack => {
            format!("{regression} for {workload}")
        }
        Cause::MoreBadAnswers if conditions.is_speech => {
            let what = if detector.bad_answers.alarm_since().is_some() { bad_answers(detector) } else { regression };
            let words = conditions.word_errors.as_ref().map(|words| format!(": {words}"));
            format!("for {workload}, {what}{}", words.unwrap_or_default())
        }
        Cause::MoreBadAnswers if detector.bad_answers.alarm_since().is_none() => {
            format!("answers go bad when they share a batch with constrained requests of {workload}")
        }
        Cause::MoreBadAnswers => format!("for {workload}, {}", bad_answers(detector)),
        Cause::PrefillSlower | Cause::PrefixCacheLost => regression,
        Cause::DecodingSlower => format!("all {regression}, {}{}", side_effects(detector), unseen_masks(detector)),
        Cause::FirstTokenLater | Cause::SpeechSlower if detector.traffic.now.is_none() => {
            format!("{regression}, though the server's load is unknown")
        }
        Cause::FirstTokenLater | Cause::SpeechSlower => format!("{regression}, more than the load explains"),
        Cause::Busy => format!("the server is simply busy{}{}", crowd(detector), stalls(detector)),
        Cause::CpuSaturated => format!(
            "the server's CPU is saturated ({:.1} cores in use) while its GPU waits ({gpu} busy)",
            conditions.cpu_cores.unwrap_or_default()
        ),
        Cause::GpuInefficient => {
            format!("the GPU is {gpu} busy while {workload} runs {size} under the free-text baseline")
        }
        Cause::NotEnforced if conditions.unenforced_since.is_none() => {
            format!("{} (tested in the rounds of {workload})", conditions.keywords.lost_in_words().unwrap_or_default())
        }
        Cause::NotEnforced if conditions.was_enforced => format!("the constraint of {workload} is no longer enforced"),
        Cause::NotEnforced => format!("the constraint of {workload} is accepted but not enforced"),
        Cause::ProberStarved => {
            let lag = conditions.lag_seconds.map(|lag| format!(" (it waited {} for one)", Seconds(lag)));
            format!("rounds are being discarded because the prober is short of CPU{}", lag.unwrap_or_default())
        }
        Cause::SlowReplica => format!("this replica is {size} slower than its peers"),
        Cause::ModelSlower => format!("for {workload}, {}", detector.model_change_in_words().unwrap_or_default()),
    }
}

/// Such as ": masks take 1.50 ms each, and outlast the forward pass above 11 constrained requests".
fn masks(detector: &SeriesDetector) -> Option<String> {
    let batch = detector.last_burst().map(|last| last.batch).filter(|batch| batch.mask.is_some())?;
    detector.alarm_since(Signal::BatchOverhead)?;
    // The free burst is then slowed too, and so does not show the forward pass.
    let control = detector.alarm_since(Signal::Step).and_then(|_| change(detector, Signal::Step));
    Some(match control {
        Some(share) => format!(
            ": masks are slower, and free text is {} slower too, as it is when the server's own constrained requests \
             have used up the headroom",
            percent(share)
        ),
        None => format!(": {}", batch.against(detector.traffic.now.map(|_| detector.traffic.most_running))),
    })
}

/// The masks of the server's own constrained requests slow free text too, and only a burst tells them apart.
fn unseen_masks(detector: &SeriesDetector) -> &'static str {
    match detector.bursts.missing {
        Some(NoBatch::ServerBusy | NoBatch::NoSlots) => {
            "; there was no room for a burst, so slower masks are not ruled out"
        }
        _ => "",
    }
}

/// What TTFT and the queue did while decoding got slower.
fn side_effects(detector: &SeriesDetector) -> &'static str {
    let late = detector.alarm_since(Signal::Ttft).is_some()
        || detector.signal(Signal::Ttft).is_some_and(|state| state.is_timing_out() || state.shift() > Some(LATE_SHIFT));
    let piling = detector.conditions.queueing.since().or(detector.conditions.busy.since()).is_some();
    match (detector.traffic.now.is_some(), piling, late) {
        (false, _, true) => "and first tokens are later too; the server's load is unknown",
        (false, _, false) => "while TTFT did not rise; the server's load is unknown",
        (true, true, _) => "more than the load explains, and requests are piling up",
        (true, false, true) => "and first tokens are later too, while the queue did not grow",
        (true, false, false) => "while TTFT and the queue did not grow",
    }
}

fn crowd(detector: &SeriesDetector) -> String {
    let usual = detector.traffic.usual_running();
    let words = |Requests { running, waiting, .. }| {
        format!(", with {running:.0} requests running (usually {usual:.0}) and {waiting:.0} waiting")
    };
    detector.traffic.now.map(words).unwrap_or_default()
}

fn stalls(detector: &SeriesDetector) -> String {
    let [recent, usual] = [detector.stalls.recent, detector.stalls.usual].map(percent);
    match detector.stalls.recent > detector.stalls.usual + BUSY_STALLS {
        true => format!("; other requests stall a stream for {recent} of its time (usually {usual})"),
        false => String::new(),
    }
}

//! Puts changes and causes into words.

use super::diagnosis::{Case, Witness};
use super::gauge::Gauge;
use super::load::Requests;
use super::replica::Version;
use super::track::Track;
use super::tuning::BUSY_STALLS;
use super::watch::Watch;
use crate::model::{Cause, Finding, ReplicaName, Seconds, Signal, TargetName, VersionChange, WorkloadName, place};

/// A version change this near the onset, or within so many rounds of it, is a suspect.
const NEAR_SECONDS: f64 = 15.0 * 60.0;
const NEAR_PACES: f64 = 10.0;
/// First tokens that are later by this logarithm are mentioned, though they have raised no alarm.
const LATE_SHIFT: f64 = 0.25;

pub fn percent(share: f64) -> String {
    // Adding zero drops the sign of a negative zero.
    format!("{:.0}%", (100.0 * share).round() + 0.0)
}

/// Such as "decoding is 15% slower (42.5 tok/s, normally 50.0 tok/s)".
pub fn regression(track: &Track, gauge: Gauge) -> String {
    let state = match change(track, gauge) {
        Some(share) if matches!(gauge, Gauge::Ttft | Gauge::TtftGap) => format!("comes {} later", percent(share)),
        Some(share) if matches!(gauge, Gauge::Rtf | Gauge::Compile) => format!("takes {} longer", percent(share)),
        Some(share) => format!("is {} slower", percent(share)),
        None if track.watch(gauge).is_some_and(Watch::is_timing_out) => "is so slow that requests time out".into(),
        None => "was slower when last measured".into(),
    };
    format!("{} {state}{}", gauge.traits().subject, figures(track, gauge))
}

/// Such as " (42.5 tok/s, normally 50.0 tok/s)", or nothing if they are unknown.
pub fn figures(track: &Track, gauge: Gauge) -> String {
    let signal = gauge.traits().signal.unwrap_or(Signal::Ttft);
    let name = match signal {
        Signal::Overhead => "overhead ",
        Signal::Rtf => "RTF ",
        Signal::Decode if gauge == Gauge::Step => "without stalls ",
        Signal::Decode | Signal::Ttft => "",
    };
    let show = |value| signal.figure().quantity.show(value, percent);
    match track.figures(gauge) {
        (Some(baseline), Some(level)) => format!(" ({name}{}, normally {})", show(level), show(baseline)),
        _ => String::new(),
    }
}

fn change(track: &Track, gauge: Gauge) -> Option<f64> {
    match (gauge, track.figures(gauge)) {
        // Its value is offset, so its shift understates the change.
        (Gauge::Compile, (Some(baseline), Some(level))) if baseline >= 0.001 => Some(level / baseline - 1.0),
        (Gauge::Compile, _) => None,
        _ => Some(gauge.share(track.watch(gauge)?.shift()?)),
    }
}

pub fn finding(case: &Case<'_>, target: &TargetName, replica: &ReplicaName, version: &Version) -> Option<Finding> {
    let cause = case.cause;
    let size = |witness: &&Witness<'_>| size(cause, witness.track).unwrap_or(f64::INFINITY);
    let worst = case.witnesses.iter().max_by(|a, b| size(a).total_cmp(&size(b)))?;
    let since = case.witnesses.iter().map(|witness| witness.since).min()?;
    let mut workloads: Vec<WorkloadName> = case.witnesses.iter().map(|witness| witness.workload.clone()).collect();
    workloads.sort();
    workloads.dedup();

    let near = NEAR_SECONDS.max(NEAR_PACES * worst.track.pace_seconds);
    let version_change = version
        .change_nearest(since)
        .filter(|change| (change.time - since).as_seconds_f64().abs() <= near)
        .filter(|_| !matches!(cause, Cause::Busy | Cause::ProberStarved));
    let mut summary = format!("On {}, {}", place(target, replica), evidence(cause, worst));
    let mut advice = advice(cause).to_owned();
    if let Some(VersionChange { from, to, .. }) = version_change {
        summary += &format!("; the server went from version {from} to {to} at about that time");
        advice = if version.now.as_ref() == Some(from) {
            format!("The server is back on version {from}, so this should end within a few rounds. If not: {advice}")
        } else {
            format!("Try rolling back to version {from}. {advice}")
        };
    }
    Some(Finding {
        target: target.clone(),
        replica: replica.clone(),
        cause,
        workloads,
        since,
        change: self::size(cause, worst.track),
        pages: case.witnesses.iter().any(|witness| pages(cause, witness.track)),
        summary: summary + ".",
        advice,
        version_change: version_change.cloned(),
    })
}

/// The gauge whose alarm is the evidence for a cause.
fn gauge_of(cause: Cause, track: &Track) -> Option<Gauge> {
    Gauge::showing(cause).find(|&gauge| track.alarm_since(gauge).is_some())
}

fn size(cause: Cause, track: &Track) -> Option<f64> {
    match cause {
        Cause::Busy => track.raw_shift(Gauge::Decode).map(|shift| Gauge::Decode.share(shift)),
        Cause::CpuSaturated | Cause::GpuInefficient => track.conditions.shortfall,
        Cause::SlowReplica => track.conditions.peer_shift.map(|shift| Gauge::Decode.share(shift)),
        _ => change(track, gauge_of(cause, track)?),
    }
}

/// What has always been so is worth knowing, but not worth waking anyone.
fn pages(cause: Cause, track: &Track) -> bool {
    match cause {
        Cause::Busy | Cause::ProberStarved => false,
        Cause::NotEnforced => track.conditions.was_enforced,
        Cause::CpuSaturated | Cause::GpuInefficient | Cause::SlowReplica => {
            [Signal::Decode, Signal::Overhead, Signal::Rtf]
                .iter()
                .any(|&signal| track.regressed_since(signal).is_some())
        }
        _ => true,
    }
}

fn evidence(cause: Cause, &Witness { workload, track, .. }: &Witness<'_>) -> String {
    let conditions = &track.conditions;
    let share = |share: Option<f64>| share.map_or("an unknown share".into(), percent);
    let (gpu, size) = (share(conditions.gpu_ratio), share(size(cause, track)));
    let regression = gauge_of(cause, track).map(|gauge| regression(track, gauge)).unwrap_or_default();
    match cause {
        Cause::ConstraintsSlower | Cause::CompileSlower => format!("{regression} for {workload}"),
        Cause::DecodingSlower => format!("all {regression}, {}", company(track)),
        Cause::FirstTokenLater | Cause::SpeechSlower if track.traffic.now.is_none() => {
            format!("{regression}, though the server's load is unknown")
        }
        Cause::FirstTokenLater | Cause::SpeechSlower => format!("{regression}, more than the load explains"),
        Cause::Busy => format!("the server is simply busy{}{}", crowd(track), stalls(track)),
        Cause::CpuSaturated => format!(
            "the server's CPU is saturated ({:.1} cores in use) while its GPU waits ({gpu} busy)",
            conditions.cpu_cores.unwrap_or_default()
        ),
        Cause::GpuInefficient => {
            format!("the GPU is {gpu} busy while {workload} runs {size} under the free-text baseline")
        }
        Cause::NotEnforced if conditions.was_enforced => format!("the constraint of {workload} is no longer enforced"),
        Cause::NotEnforced => format!("the constraint of {workload} is accepted but not enforced"),
        Cause::ProberStarved => {
            let lag = conditions.lag_seconds.map(|lag| format!(" (it waited {} for one)", Seconds(lag)));
            format!("rounds are being discarded because the prober is short of CPU{}", lag.unwrap_or_default())
        }
        Cause::SlowReplica => format!("this replica is {size} slower than its peers"),
    }
}

/// What TTFT and the queue did while decoding got slower.
fn company(track: &Track) -> &'static str {
    let late = track.alarm_since(Gauge::Ttft).is_some()
        || track.watch(Gauge::Ttft).is_some_and(|watch| watch.is_timing_out() || watch.shift() > Some(LATE_SHIFT));
    let piling = track.conditions.queueing.since().or(track.conditions.busy.since()).is_some();
    match (track.traffic.now.is_some(), piling, late) {
        (false, _, true) => "and first tokens are later too; the server's load is unknown",
        (false, _, false) => "while TTFT held; the server's load is unknown",
        (true, true, _) => "more than the load explains, and requests are piling up",
        (true, false, true) => "and first tokens are later too, while the queue held",
        (true, false, false) => "while TTFT and the queue held",
    }
}

fn crowd(track: &Track) -> String {
    let usual = track.traffic.usual_running();
    let words = |Requests { running, waiting, .. }| {
        format!(", with {running:.0} requests running (usually {usual:.0}) and {waiting:.0} waiting")
    };
    track.traffic.now.map(words).unwrap_or_default()
}

fn stalls(track: &Track) -> String {
    let [recent, usual] = [track.stalls.recent, track.stalls.usual].map(percent);
    match track.stalls.recent > track.stalls.usual + BUSY_STALLS {
        true => format!("; other requests stall a stream for {recent} of its time (usually {usual})"),
        false => String::new(),
    }
}

pub fn advice(cause: Cause) -> &'static str {
    match cause {
        Cause::ConstraintsSlower => {
            "Look for a change of grammar engine or CPU limit. Flatten the schema, give the server more CPU, or move structured traffic to its own replicas."
        }
        Cause::DecodingSlower => {
            "Look for a change of version, flags or hardware, and for throttling. If production sends constrained requests, a slower grammar engine slows every request: move them to their own replicas."
        }
        Cause::Busy => "The load explains the latency. Add replicas or shed traffic if it lasts.",
        Cause::CompileSlower => {
            "Reuse schemas so that the server's grammar cache holds them, flatten them, or give the server more CPU."
        }
        Cause::CpuSaturated => "Give the server more CPU, or flatten the schemas so that masks cost less.",
        Cause::GpuInefficient => "Flatten the schema, or move structured traffic to its own replicas.",
        Cause::NotEnforced => {
            "Answers may break their schema. Check the server's structured-output options, any gateway that may drop the field, and the target's `backend`."
        }
        Cause::ProberStarved => "Give decodewatch more CPU, or probe less. It cannot see regressions meanwhile.",
        Cause::FirstTokenLater => {
            "Look at prefix caching, prefill settings, and any proxy or network hop in front of the server."
        }
        Cause::SpeechSlower => "Look for a change of voice, version or hardware, and for throttling.",
        Cause::SlowReplica => "Compare its node, limits and version with those of its peers; restart or drain it.",
    }
}

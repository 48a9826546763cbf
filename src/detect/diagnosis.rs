//! From the state of a replica's series to the causes that explain it.

use chrono::{DateTime, Utc};

use super::conditions::{Conditions, Latch};
use super::gauge::Gauge;
use super::track::Track;
use super::watch::Watch;
use crate::model::{Cause, WorkloadName};

/// A series this many times slower-paced than one that is alarming cannot have noticed yet, so it has no vote.
const LAGGING_PACE: f64 = 3.0;

/// A series that shows a cause.
#[derive(Clone, Copy)]
pub struct Witness<'a> {
    pub workload: &'a WorkloadName,
    pub track: &'a Track,
    pub since: DateTime<Utc>,
}

pub struct Case<'a> {
    pub cause: Cause,
    /// Never empty.
    pub witnesses: Vec<Witness<'a>>,
}

/// All that [`diagnose`] reads of a series, but for its pace. While this stands, so does the diagnosis.
pub fn symptoms(track: &Track) -> impl PartialEq + use<> {
    let Conditions { starved, busy, queueing, cpu_bound, gpu_wasted, behind_peers, .. } = &track.conditions;
    (
        Gauge::ALL.map(|gauge| track.watch(gauge).map(|watch| (watch.is_judging(), watch.alarm_since().is_some()))),
        [starved, busy, queueing, cpu_bound, gpu_wasted, behind_peers].map(|latch| latch.since().is_some()),
        track.conditions.unenforced_since.is_some(),
    )
}

/// It has no memory of its own, so restored series give the same causes again.
pub fn diagnose<'a>(series: &[(&'a WorkloadName, &'a Track)]) -> Vec<Case<'a>> {
    let showing = |since: &dyn Fn(&Track) -> Option<DateTime<Utc>>| -> Vec<Witness<'a>> {
        series.iter().filter_map(|&(workload, track)| Some(Witness { workload, track, since: since(track)? })).collect()
    };
    let alarmed = |cause| showing(&|track| Gauge::showing(cause).find_map(|gauge| track.alarm_since(gauge)));
    let latched = |latch: fn(&Conditions) -> &Latch| showing(&|track| latch(&track.conditions).since());
    let agreed = |witnesses, gauges: &[Gauge]| agreed(witnesses, series, gauges);
    let widely_alarmed = |cause| agreed(alarmed(cause), &Gauge::showing(cause).collect::<Vec<_>>());

    let behind = agreed(latched(|c| &c.behind_peers), &[Gauge::Decode, Gauge::Rtf]);
    let decode = widely_alarmed(Cause::DecodingSlower);
    let speech = widely_alarmed(Cause::SpeechSlower);
    let late = widely_alarmed(Cause::FirstTokenLater);
    let busy = agreed(latched(|c| &c.busy), &[Gauge::Ttft, Gauge::Decode]);
    // A slower server also makes first tokens late and piles up requests; those are effects, not causes.
    let (singled_out, slower) = (!behind.is_empty(), !(behind.is_empty() && decode.is_empty() && speech.is_empty()));
    let queued = !busy.is_empty() && late.iter().any(|witness| witness.track.conditions.queueing.since().is_some());
    let unless = |explained: bool, witnesses| if explained { Vec::new() } else { witnesses };

    [
        (Cause::NotEnforced, showing(&|track| track.conditions.unenforced_since)),
        (Cause::ConstraintsSlower, alarmed(Cause::ConstraintsSlower)),
        (Cause::SlowReplica, behind),
        (Cause::DecodingSlower, unless(singled_out, decode)),
        (Cause::SpeechSlower, unless(singled_out, speech)),
        (Cause::FirstTokenLater, unless(slower || queued, late)),
        (Cause::CompileSlower, alarmed(Cause::CompileSlower)),
        (Cause::CpuSaturated, latched(|c| &c.cpu_bound)),
        (Cause::GpuInefficient, latched(|c| &c.gpu_wasted)),
        (Cause::Busy, unless(slower, busy)),
        (Cause::ProberStarved, latched(|c| &c.starved)),
    ]
    .into_iter()
    .filter(|(_, witnesses)| !witnesses.is_empty())
    .map(|(cause, witnesses)| Case { cause, witnesses })
    .collect()
}

/// Keeps the witnesses only if they are most of the series that could have seen the same on these gauges.
fn agreed<'a>(witnesses: Vec<Witness<'a>>, series: &[(&WorkloadName, &Track)], gauges: &[Gauge]) -> Vec<Witness<'a>> {
    let Some(pace) = witnesses.iter().map(|witness| witness.track.pace_seconds).reduce(f64::max) else {
        return witnesses;
    };
    let votes = |track: &Track| {
        track.pace_seconds <= LAGGING_PACE * pace
            && gauges.iter().any(|&gauge| track.watch(gauge).is_some_and(Watch::is_judging))
    };
    let voters = series.iter().filter(|(_, track)| votes(track)).count();
    let against = voters - witnesses.iter().filter(|witness| votes(witness.track)).count();
    if witnesses.len() > against { witnesses } else { Vec::new() }
}

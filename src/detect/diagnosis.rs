//! From the state of a replica's series to the causes that explain it.

use chrono::{DateTime, Utc};

use super::change::ChangeDetector;
use super::conditions::{Conditions, Latch};
use super::series::SeriesDetector;
use super::signal::Signal;
use crate::model::{Cause, WorkloadName};

/// A series this many times slower-paced than one that is alarming cannot have noticed yet, so it has no vote.
const LAGGING_PACE: f64 = 3.0;

/// A series that shows a cause.
#[derive(Clone, Copy)]
pub struct AffectedSeries<'a> {
    pub workload: &'a WorkloadName,
    pub detector: &'a SeriesDetector,
    pub since: DateTime<Utc>,
}

pub struct Diagnosis<'a> {
    pub cause: Cause,
    /// Never empty.
    pub affected: Vec<AffectedSeries<'a>>,
}

/// All that [`diagnose`] reads of a series, except its pace. The diagnosis changes only if this does.
pub fn symptoms(detector: &SeriesDetector) -> impl PartialEq + use<> {
    let signal = |signal| detector.signal(signal).map(|state| (state.is_judging(), state.alarm_since().is_some()));
    (Signal::ALL.map(signal), conditions(detector), detector.bursts.explains_control)
}

/// One bit for each symptom that is not a signal's alarm.
fn conditions(detector: &SeriesDetector) -> u16 {
    let Conditions { starved, busy, queueing, cpu_bound, gpu_wasted, behind_peers, .. } = &detector.conditions;
    let latched = [starved, busy, queueing, cpu_bound, gpu_wasted, behind_peers].into_iter().map(Latch::since);
    let others = [
        detector.unenforced_since(),
        detector.model_worse_since(),
        detector.bad_answers.alarm_since(),
        detector.bad_in_bursts_since(),
    ];
    latched.chain(others).fold(0, |bits, since| bits << 1 | u16::from(since.is_some()))
}

/// It has no memory of its own, so restored series give the same causes again.
pub fn diagnose<'a>(series: &[(&'a WorkloadName, &'a SeriesDetector)]) -> Vec<Diagnosis<'a>> {
    // Most series show nothing, and a replica may have thousands.
    let troubled =
        Vec::from_iter(series.iter().copied().filter(|(_, of)| of.alarms().next().is_some() || conditions(of) != 0));
    let showing = |since: &dyn Fn(&SeriesDetector) -> Option<DateTime<Utc>>| -> Vec<AffectedSeries<'a>> {
        troubled
            .iter()
            .filter_map(|&(workload, detector)| Some(AffectedSeries { workload, detector, since: since(detector)? }))
            .collect()
    };
    let alarmed = |cause| showing(&|detector| Signal::showing(cause).find_map(|signal| detector.alarm_since(signal)));
    let latched = |latch: fn(&Conditions) -> &Latch| showing(&|detector| latch(&detector.conditions).since());
    let agreed = |affected, signals: &[Signal]| agreed(affected, series, signals);
    let widely_alarmed = |cause| agreed(alarmed(cause), &Signal::showing(cause).collect::<Vec<_>>());

    let behind = agreed(latched(|c| &c.behind_peers), &[Signal::Decode, Signal::Rtf]);
    let decode = widely_alarmed(Cause::DecodingSlower);
    let speech = widely_alarmed(Cause::SpeechSlower);
    let late = widely_alarmed(Cause::FirstTokenLater);
    let busy = agreed(latched(|c| &c.busy), &[Signal::Ttft, Signal::Decode]);
    // A slower server also makes first tokens late and piles up requests; those are effects, not causes.
    let (singled_out, slower) = (!behind.is_empty(), !(behind.is_empty() && decode.is_empty() && speech.is_empty()));
    let is_of_masks = decode.iter().any(|one| one.detector.bursts.explains_control);
    let queued = !busy.is_empty() && late.iter().any(|one| one.detector.conditions.queueing.since().is_some());
    let (prefill, uncached) = (alarmed(Cause::PrefillSlower), alarmed(Cause::PrefixCacheLost));
    // A short prompt is prefilled and cached too.
    let is_of_prompts = !(prefill.is_empty() && uncached.is_empty());
    let unless = |explained: bool, affected| if explained { Vec::new() } else { affected };

    [
        (Cause::NotEnforced, showing(&|detector| detector.unenforced_since())),
        (
            Cause::MoreBadAnswers,
            showing(&|of| {
                of.bad_answers.alarm_since().or(of.bad_in_bursts_since()).filter(|_| of.unenforced_since().is_none())
            }),
        ),
        (Cause::ConstraintsSlower, alarmed(Cause::ConstraintsSlower)),
        (Cause::SlowReplica, behind),
        (Cause::DecodingSlower, unless(singled_out || is_of_masks, decode)),
        (Cause::SpeechSlower, unless(singled_out, speech)),
        (Cause::PrefixCacheLost, uncached),
        (Cause::PrefillSlower, unless(slower || queued, prefill)),
        (Cause::FirstTokenLater, unless(slower || queued || is_of_prompts, late)),
        (Cause::CompileSlower, alarmed(Cause::CompileSlower)),
        (Cause::AudioLengthChanged, alarmed(Cause::AudioLengthChanged)),
        (Cause::ModelSlower, showing(&SeriesDetector::model_worse_since)),
        (Cause::CpuSaturated, latched(|c| &c.cpu_bound)),
        (Cause::GpuInefficient, latched(|c| &c.gpu_wasted)),
        (Cause::Busy, unless(slower, busy)),
        (Cause::ProberStarved, latched(|c| &c.starved)),
    ]
    .into_iter()
    .filter(|(_, affected)| !affected.is_empty())
    .map(|(cause, affected)| Diagnosis { cause, affected })
    .collect()
}

/// Keeps the affected series only if they are most of the series that could have seen the same on these signals.
fn agreed<'a>(
    affected: Vec<AffectedSeries<'a>>,
    series: &[(&WorkloadName, &SeriesDetector)],
    signals: &[Signal],
) -> Vec<AffectedSeries<'a>> {
    let Some(pace) = affected.iter().map(|one| one.detector.pace_seconds).reduce(f64::max) else {
        return affected;
    };
    let votes = |detector: &SeriesDetector| {
        detector.pace_seconds <= LAGGING_PACE * pace
            && signals.iter().any(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging))
    };
    let voters = series.iter().filter(|(_, detector)| votes(detector)).count();
    let against = voters - affected.iter().filter(|one| votes(one.detector)).count();
    if affected.len() > against { affected } else { Vec::new() }
}

//! From the state of a replica's series to the causes that explain it.

use chrono::{DateTime, Utc};

use super::conditions::{Conditions, Latch};
use super::series::SeriesDetector;
use crate::judge::ChangeDetector;
use crate::model::{Api, Cause, NoPage, Outcome, Paging, Quorum, SignalGroup, WorkloadName};
use crate::signal::Signal;

/// A series this many times slower-paced than one that is alarming cannot have noticed yet, so it has no vote.
const LAGGING_PACE: f64 = 3.0;

/// Half of the series are enough if they are so many, so that a sixth workload does not delay a page.
const MIN_HALF: usize = 3;

/// A series that shows a cause.
#[derive(Clone, Copy)]
pub struct AffectedSeries<'a> {
    pub workload: &'a WorkloadName,
    pub detector: &'a SeriesDetector,
    pub since: DateTime<Utc>,
}

pub struct Diagnosis<'a> {
    pub cause: Cause,
    pub affected: Vec<AffectedSeries<'a>>,
    /// Why it is no finding.
    pub withheld: Option<NoPage>,
}

impl Diagnosis<'_> {
    pub fn is_finding(&self) -> bool {
        !self.affected.is_empty() && self.withheld.is_none()
    }

    pub fn pages(&self) -> bool {
        let speeds = [SignalGroup::Decode, SignalGroup::Overhead, SignalGroup::Rtf];
        let pages = |of: &SeriesDetector| match self.cause.row().paging {
            Paging::Always => true,
            Paging::WithAlarm => speeds.iter().any(|&group| of.regressed_since(group).is_some()),
            Paging::OnceEnforced => of.conditions.was_enforced,
            Paging::UnlessAccepted => of.fails_unaccepted(),
            Paging::Warning | Paging::Never => false,
        };
        self.is_finding() && self.affected.iter().any(|one| pages(one.detector))
    }

    /// As the reason to withhold what follows from it. What does not page can hide nothing that would.
    fn as_cause(&self) -> Option<NoPage> {
        self.pages().then_some(NoPage::Effect).or(self.withheld.filter(|&why| why == NoPage::AwaitsBurst))
    }

    fn unless(self, reason: Option<NoPage>) -> Self {
        Self { withheld: self.withheld.or(reason).filter(|_| !self.affected.is_empty()), ..self }
    }
}

/// All that [`diagnose`] reads of a series, except its pace. The diagnosis changes only if this does.
pub fn symptoms(detector: &SeriesDetector) -> impl PartialEq + use<> {
    let signal = |signal| {
        detector
            .signal(signal)
            .map(|state| (state.is_judging(), state.alarm_since().is_some(), state.is_alarm_current()))
    };
    let bursts = (detector.bursts.explains_control, detector.bursts.was_crowded_out(), detector.lacks_burst());
    let failing = detector.failing.as_ref().map(|failing| (failing.failure.outcome, detector.fails_unaccepted()));
    (Signal::ALL.map(signal), conditions(detector), bursts, failing)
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
        detector.failing_since(),
    ];
    latched.chain(others).fold(0, |bits, since| bits << 1 | u16::from(since.is_some()))
}

/// Every cause that a series shows, the gravest first. `is_open` says whether a cause is a finding already. Besides
/// that and an overload, it has no memory, so restored series give the same causes again.
pub fn diagnose<'a>(
    series: &[(&'a WorkloadName, &'a SeriesDetector)],
    is_open: impl Fn(Cause) -> bool,
    has_long_queue: bool,
) -> Vec<Diagnosis<'a>> {
    // Most series show nothing, and a replica may have thousands.
    let troubled =
        Vec::from_iter(series.iter().copied().filter(|(_, of)| of.alarms().next().is_some() || conditions(of) != 0));
    // `voting` are the signals of which a series needs one to have a vote.
    let showing = |cause: Cause, voting: &[Signal], since: &dyn Fn(&SeriesDetector) -> Option<DateTime<Utc>>| {
        let affected = |&(workload, detector)| Some(AffectedSeries { workload, detector, since: since(detector)? });
        let affected = Vec::from_iter(troubled.iter().filter_map(affected));
        let is_minority = cause.row().quorum == Quorum::MostWorkloads && !is_agreed(&affected, series, voting);
        Diagnosis { cause, affected, withheld: None }.unless(is_minority.then_some(NoPage::Minority))
    };
    let alarmed = |cause| {
        let signals = Vec::from_iter(Signal::showing(cause));
        let found = showing(cause, &signals, &|of| signals.iter().find_map(|&signal| of.alarm_since(signal)));
        // An alarm that another finding has covered takes a few rounds to end, and must not page meanwhile.
        let is_current = |of: &SeriesDetector| {
            signals.iter().filter_map(|&signal| of.signal(signal)).any(ChangeDetector::is_alarm_current)
        };
        let is_confirmed = is_open(cause) || found.affected.iter().any(|one| is_current(one.detector));
        found.unless((!is_confirmed).then_some(NoPage::Unconfirmed))
    };
    let latched = |cause, voting: &[Signal], latch: fn(&Conditions) -> &Latch| {
        showing(cause, voting, &|of| latch(&of.conditions).since())
    };

    let behind = latched(Cause::SlowReplica, &[Signal::Decode, Signal::Rtf], |c| &c.behind_peers);
    let busy = latched(Cause::Busy, &[Signal::Ttft, Signal::Decode], |c| &c.busy);
    let [constraints, decode, speech, uncached, prefill, late] = [
        Cause::ConstraintsSlower,
        Cause::DecodingSlower,
        Cause::SpeechSlower,
        Cause::PrefixCacheLost,
        Cause::PrefillSlower,
        Cause::FirstTokenLater,
    ]
    .map(alarmed);
    // A step that makes fewer tokens makes each of them slower.
    let speculation = alarmed(Cause::SpeculationWorse);
    let decode = decode.unless(speculation.as_cause());
    let is_of_masks = decode.affected.iter().any(|one| one.detector.bursts.explains_control);
    let awaits_burst = || series.iter().all(|(_, of)| !of.lacks_burst()).then_some(NoPage::AwaitsBurst);
    // Slow masks can overload a server, and then no burst shows that they slow the other requests too.
    let is_overloaded = decode.is_finding()
        && !is_open(Cause::DecodingSlower)
        && series.iter().any(|(_, of)| of.bursts.was_crowded_out());
    let of_masks = constraints.as_cause().filter(|_| is_of_masks || is_overloaded);
    let of_masks = of_masks.or_else(|| is_of_masks.then(awaits_burst).flatten());
    let masks_hide_decoding = of_masks.filter(|_| decode.is_finding());
    let (decode, speech) = (decode.unless(behind.as_cause().or(of_masks)), speech.unless(behind.as_cause()));
    // A slower server also makes first tokens late and piles up requests; those are effects, not causes.
    let slower = behind.as_cause().or(decode.as_cause()).or(speech.as_cause()).or(masks_hide_decoding);
    let (slower, in_queue) = (slower.or(speculation.as_cause()), has_long_queue.then_some(NoPage::Effect));
    let is_queueing = |one: &AffectedSeries<'_>| one.detector.conditions.queueing.since().is_some();
    let queued = (busy.is_finding() && late.is_finding() && late.affected.iter().any(is_queueing))
        .then_some(NoPage::Queue)
        .or(in_queue);
    let prefill = prefill.unless(slower.or(queued));
    // A short prompt is prefilled and cached too.
    let late = late.unless(slower.or(queued).or(prefill.as_cause()).or(uncached.as_cause()));
    // A constraint that is no longer enforced gives bad answers.
    let bad_answers = showing(Cause::MoreBadAnswers, &[], &|of| {
        of.bad_answers.alarm_since().or(of.bad_in_bursts_since()).or(of.alarm_since(Signal::WordErrors))
    });
    let unenforced = showing(Cause::NotEnforced, &[], &SeriesDetector::unenforced_since);
    let are_all_unenforced = bad_answers.affected.iter().all(|one| one.detector.unenforced_since().is_some());
    let bad_answers = bad_answers.unless(unenforced.as_cause().filter(|_| are_all_unenforced));
    let failing = showing(Cause::RequestsFailing, &[], &SeriesDetector::failing_since);
    let is_delay = |one: &AffectedSeries<'_>| {
        one.detector
            .failing
            .as_ref()
            .is_some_and(|of| matches!(of.failure.outcome, Outcome::Timeout | Outcome::RateLimited))
    };
    let of_delay = in_queue.or(slower).or(constraints.as_cause()).filter(|_| failing.affected.iter().all(is_delay));
    // A call that comes in one piece comes late too.
    let held_back = alarmed(Cause::OutputHeldBack).unless(slower.or(constraints.as_cause()).or(in_queue));
    let compile = alarmed(Cause::CompileSlower).unless(held_back.as_cause());
    // Dropped or repeated words change the length too.
    let are_words_wrong = bad_answers.affected.iter().any(|one| one.detector.conditions.is_speech);
    let length = alarmed(Cause::AudioLengthChanged).unless(bad_answers.as_cause().filter(|_| are_words_wrong));
    let mut all = vec![
        failing.unless(of_delay),
        unenforced,
        bad_answers,
        constraints,
        behind,
        speculation,
        decode,
        speech,
        uncached,
        prefill,
        late,
        held_back,
        compile,
        length,
        showing(Cause::ModelSlower, &[], &SeriesDetector::model_worse_since),
        latched(Cause::CpuSaturated, &[], |c| &c.cpu_bound),
        latched(Cause::GpuInefficient, &[], |c| &c.gpu_wasted),
        busy.unless(slower.or(in_queue)),
        latched(Cause::ProberStarved, &[], |c| &c.starved),
    ];
    all.retain(|diagnosis| !diagnosis.affected.is_empty());
    all
}

/// Whether the affected series are most of those that could have seen the same, or most of one API's.
fn is_agreed(affected: &[AffectedSeries<'_>], series: &[(&WorkloadName, &SeriesDetector)], signals: &[Signal]) -> bool {
    let Some(pace) = affected.iter().map(|one| one.detector.pace_seconds).reduce(f64::max) else { return false };
    let is_agreed_on = |api: Option<Api>| {
        let is_among = |workload: &WorkloadName| api.is_none() || workload.api() == api;
        let votes = |workload, detector: &SeriesDetector| {
            is_among(workload)
                && detector.pace_seconds <= LAGGING_PACE * pace
                && signals.iter().any(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging))
        };
        let voters = series.iter().filter(|(workload, detector)| votes(workload, detector)).count();
        let against = voters - affected.iter().filter(|one| votes(one.workload, one.detector)).count();
        let agreeing = affected.iter().filter(|one| is_among(one.workload)).count();
        agreeing > against || (agreeing == against && agreeing >= MIN_HALF)
    };
    is_agreed_on(None) || Api::ALL.iter().any(|&api| is_agreed_on(Some(api)))
}

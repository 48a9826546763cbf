//! Sums a round's requests up, and says why where they give no overhead.

use std::time::Duration;

use super::pairing::are_of_different_servers;
use crate::model::{
    Answers, Arm, ArmSummary, BadAnswer, Conformance, Failure, Finish, Kind, NoOverhead, Outcome, Overhead, Purpose,
    Round, Sample, Seconds, Slo, SpeechSummary, TokenSource,
};
use crate::stats::mean;

/// A shorter answer says too little about the pace of decoding.
const FEWEST_TOKENS: u32 = 16;

/// Whether a request's timings may feed latency figures. Those of a constraint that the server
/// dropped would pass for those of a fast one.
pub fn is_timed(sample: &Sample, round: &Round) -> bool {
    sample.purpose == Purpose::Measure
        && sample.is_ok()
        && !sample.cached
        && sample.conformance != Conformance::Violated
        && (sample.arm == Arm::Control || round.enforced != Some(false))
        && !round.discarded
}

/// Fills in a round's figures. `running` gives the time for which an arm had requests in flight.
pub(super) fn summarise(round: &mut Round, samples: &[Sample], slo: &Slo, running: impl Fn(Arm) -> Duration) {
    let measured: Vec<&Sample> = samples.iter().filter(|sample| sample.purpose == Purpose::Measure).collect();
    let of = |arm| measured.iter().copied().filter(|sample| sample.arm == arm).collect::<Vec<_>>();
    let (control, constrained) = (of(Arm::Control), of(Arm::Constrained));
    round.control = arm(round, &control, slo, running(Arm::Control));
    if round.series.kind.is_constrained() {
        let summary = arm(round, &constrained, slo, running(Arm::Constrained));
        round.overhead =
            round.control.tokens_per_second.zip(summary.tokens_per_second).map(|(a, b)| Overhead::between(a, b));
        round.no_overhead = round.overhead.is_none().then(|| why_no_overhead(round, samples, &control, &constrained));
        round.constrained = Some(summary);
    }
    if round.series.kind == Kind::Tts && !round.discarded {
        let over = |figure: fn(&Sample) -> Option<f64>| {
            mean(control.iter().filter(|s| is_timed(s, round)).filter_map(|s| figure(s)))
        };
        round.speech = Some(SpeechSummary {
            rtf: over(|sample| sample.rtf),
            underrun: over(|sample| Some(sample.underrun?.0)).map(Seconds),
            audio_per_character: over(|sample| Some(sample.audio_per_character?.0)).map(Seconds),
            first_audible: over(|sample| Some(sample.first_audible?.0)).map(Seconds),
            longest_gap: control.iter().filter_map(|sample| Some(sample.longest_gap?.0)).reduce(f64::max).map(Seconds),
            clipping_ratio: mean(control.iter().filter_map(|sample| sample.clipping_ratio)),
            silence_ratio: mean(control.iter().filter_map(|sample| sample.silence_ratio)),
            word_error_ratio: mean(control.iter().filter_map(|sample| sample.word_error_ratio)),
        });
        let worst = control
            .iter()
            .max_by(|a, b| a.word_error_ratio.unwrap_or(0.0).total_cmp(&b.word_error_ratio.unwrap_or(0.0)));
        round.word_errors = worst.and_then(|sample| sample.word_errors.as_deref()).map(Into::into);
    }
    if !round.discarded {
        round.connect = mean(samples.iter().filter_map(|sample| Some(sample.connect?.0))).map(Seconds);
        round.tls_handshake = mean(samples.iter().filter_map(|sample| Some(sample.tls_handshake?.0))).map(Seconds);
    }
    let checked_arm = if round.series.kind.is_constrained() { &constrained } else { &control };
    let checked = checked_arm.iter().filter(|sample| {
        // All that can be wrong with free text is its end.
        let is_checked = match round.series.kind {
            Kind::Text => sample.finish.is_some(),
            _ => sample.conformance != Conformance::Unchecked || sample.bad_answer.is_some(),
        };
        is_checked && sample.is_ok() && !sample.cached
    });
    let share = |test: fn(BadAnswer) -> bool| {
        mean(checked.clone().map(|sample| f64::from(u8::from(sample.bad_answer.is_some_and(test)))))
    };
    // Only the server's count shows at which limit an answer ended.
    let is_limit_known =
        |sample: &&&Sample| sample.finish != Some(Finish::Length) || sample.token_source == Some(TokenSource::Usage);
    let kind = round.series.kind;
    let bad_ratio = share(|bad| bad != BadAnswer::CutShort).filter(|_| kind != Kind::Text);
    let cut_ratio = share(|bad| bad == BadAnswer::CutShort)
        .filter(|_| kind != Kind::Tts && checked.clone().all(|sample| is_limit_known(&sample)));
    round.answers = Answers { checked: bad_ratio.or(cut_ratio).map(|_| checked.count() as f64), bad_ratio, cut_ratio };
    round.longest_silence = longest_silence(round, checked_arm);
    let of_replies =
        |said: fn(&Sample) -> &Option<String>| agreed(measured.iter().filter_map(|sample| said(sample).clone()));
    (round.answering_model, round.fingerprint) = (of_replies(|of| &of.served_model), of_replies(|of| &of.fingerprint));
    round.prompt_tokens = agreed(checked_arm.iter().filter_map(|sample| sample.input_tokens)).map(f64::from);
    let weight = |sample: &Sample| (failure(sample).is_some(), sample.duration.map(|took| (took.0 * 1e6) as u64));
    let traced = measured.iter().filter(|sample| sample.trace_id.is_some()).max_by_key(|sample| weight(sample));
    round.trace_id = traced.and_then(|sample| sample.trace_id.as_deref()).map(Into::into);
    round.failure = measured.iter().find_map(|sample| failure(sample));
}

fn agreed<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|first| all.all(|other| other == *first))
}

/// Another user's prefill stalls one reply, and what a parser holds back it holds back in each.
fn longest_silence(round: &Round, samples: &[&Sample]) -> Option<Seconds> {
    let of = |sample: &&Sample| match &sample.itl {
        Some(gaps) => gaps.iter().map(|gap| gap.0).reduce(f64::max),
        // Only the control shows when the output could have begun, and that no proxy holds it.
        None => round
            .control
            .longest_stall
            .filter(|_| sample.buffered)
            .and(Some(sample.duration?.0 - round.control.ttft?.0)),
    };
    let timed = samples.iter().filter(|sample| is_timed(sample, round) && round.series.kind != Kind::Tts);
    timed.filter_map(of).reduce(f64::min).map(|seconds| Seconds(seconds.max(0.0)))
}

pub(super) fn failure(sample: &Sample) -> Option<Failure> {
    let violation = || sample.conformance_detail.clone().unwrap_or_else(|| "the answer broke its constraint".into());
    let message = match (&sample.error, sample.conformance) {
        (Some(error), _) => error.clone(),
        (None, Conformance::Violated) => violation(),
        (None, _) if sample.bad_answer == Some(BadAnswer::CutShort) => {
            format!("the server cut the answer after {} tokens, before the request's limit", sample.output_tokens?)
        }
        (None, _) => sample.runaway_whitespace.then(|| "the answer degenerated into endless whitespace".into())?,
    };
    Some(Failure { arm: sample.arm, outcome: sample.outcome, message, request_id: sample.request_id.clone() })
}

/// The pace of an answer that is long enough to have one.
pub fn pace(sample: &Sample) -> Option<f64> {
    sample.answer_tpot.filter(|_| sample.answer_tokens >= Some(FEWEST_TOKENS)).map(|tpot| tpot.0)
}

fn arm(round: &Round, samples: &[&Sample], slo: &Slo, running: Duration) -> ArmSummary {
    let count = |test: &dyn Fn(&Sample) -> bool| samples.iter().filter(|sample| test(sample)).count() as u32;
    let timed = || samples.iter().copied().filter(|sample| is_timed(sample, round));
    let (good, violated) =
        (count(&|sample| slo.is_met_by(sample)), count(&|sample| sample.conformance == Conformance::Violated));
    // With no constraint to compare with, reasoning is decoding like any other.
    let tpot = |sample: &Sample| match round.series.kind {
        Kind::Text => sample.tpot.map(|tpot| tpot.0),
        _ => pace(sample).filter(|_| violated == 0),
    };
    let has_reasoned = timed().any(|sample| sample.reasoning_tokens.is_some());
    ArmSummary {
        requests: count(&|_| true),
        ok: count(&Sample::is_ok),
        good,
        violated,
        timeouts_before_output: count(&|sample| sample.outcome == Outcome::Timeout && !sample.began),
        timeouts_during_output: count(&|sample| sample.outcome == Outcome::Timeout && sample.began),
        errors: (count(&|sample| !sample.found_no_server()) > 0)
            .then(|| count(&|sample| !sample.is_ok() && !sample.found_no_server()).into()),
        ttft: mean(timed().filter_map(|sample| Some(sample.ttft?.0))).map(Seconds),
        first_answer: mean(timed().filter_map(|sample| Some(sample.first_answer?.0)))
            .filter(|_| has_reasoned)
            .map(Seconds),
        reasoning_tokens: mean(timed().map(|sample| sample.reasoning_tokens.unwrap_or(0).into()))
            .filter(|_| has_reasoned),
        tokens_per_second: mean(timed().filter_map(tpot)).and_then(|tpot| Seconds(tpot).per_token_speed()),
        step: None,
        step_error_ratio: None,
        stall_ratio: None,
        goodput_requests_per_second: (!running.is_zero() && !round.discarded && count(&|sample| sample.cached) == 0)
            .then(|| f64::from(good) / running.as_secs_f64()),
        slowing_ratio: mean(timed().filter_map(|sample| sample.slowing_ratio)),
        longest_stall: timed().filter_map(|sample| Some(sample.longest_stall?.0)).reduce(f64::max).map(Seconds),
    }
}

fn why_no_overhead(round: &Round, all: &[Sample], control: &[&Sample], constrained: &[&Sample]) -> NoOverhead {
    let any = |test: fn(&Sample) -> bool| control.iter().chain(constrained).any(|sample| test(sample));
    if round.discarded {
        NoOverhead::ProberStarved
    } else if any(Sample::only_reasoned) {
        NoOverhead::OnlyReasoning
    } else if round.enforced == Some(false) && any(Sample::is_ok) {
        NoOverhead::NotEnforced
    } else if [control, constrained].iter().any(|arm| !arm.iter().any(|sample| sample.is_ok())) {
        NoOverhead::Failed
    } else if any(|sample| sample.conformance == Conformance::Violated) {
        NoOverhead::Violated
    } else if any(|sample| sample.cached) {
        NoOverhead::Cached
    } else if are_of_different_servers(all) {
        NoOverhead::DifferentServers
    } else if any(|sample| sample.buffered && sample.answer_tokens.is_none_or(|tokens| tokens >= FEWEST_TOKENS)) {
        let is_of_parser = round.series.kind == Kind::ToolCall && control.iter().all(|sample| !sample.buffered);
        if is_of_parser { NoOverhead::HeldBack } else { NoOverhead::Buffered }
    } else if any(|sample| sample.uncounted && sample.answer_tokens.is_none_or(|tokens| tokens >= FEWEST_TOKENS)) {
        NoOverhead::Uncounted
    } else {
        NoOverhead::TooFewTokens
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Finish, Series};

    fn summed(change: impl Fn(&mut Round, &mut Sample)) -> Round {
        let series = Series {
            target: "t".into(),
            replica: "".into(),
            probe: "p".into(),
            workload: "w".into(),
            kind: Kind::Json,
        };
        let mut round = Round::new(chrono::DateTime::UNIX_EPOCH, series);
        let sample = |arm, tpot| Sample {
            ttft: Some(Seconds(0.1)),
            answer_tpot: Some(Seconds(tpot)),
            answer_tokens: Some(64),
            ..Sample::new(arm, Outcome::Ok)
        };
        let warm_up = Sample { purpose: Purpose::WarmUp, ..sample(Arm::Control, 9.0) };
        let mut samples = [warm_up, sample(Arm::Control, 0.02), sample(Arm::Constrained, 0.025)];
        change(&mut round, &mut samples[2]);
        summarise(&mut round, &samples, &Slo::default(), |_| Duration::from_secs(2));
        round
    }

    #[test]
    fn a_truncated_answer_still_gives_an_overhead() {
        let round = summed(|_, sample| sample.conformance = Conformance::Truncated);
        let overhead = round.overhead.unwrap();
        assert!((overhead.ratio - 0.2).abs() < 1e-9 && (overhead.per_token.0 - 0.005).abs() < 1e-9);
        assert_eq!((round.no_overhead, round.control.goodput_requests_per_second), (None, Some(0.5)));
    }

    #[test]
    fn a_round_without_an_overhead_says_why() {
        type Change = fn(&mut Round, &mut Sample);
        let cases: [(Change, NoOverhead); 9] = [
            (|round, _| round.discarded = true, NoOverhead::ProberStarved),
            (|round, _| round.enforced = Some(false), NoOverhead::NotEnforced),
            (|_, sample| sample.outcome = Outcome::Timeout, NoOverhead::Failed),
            (|_, sample| sample.conformance = Conformance::Violated, NoOverhead::Violated),
            (|_, sample| (sample.buffered, sample.answer_tpot) = (true, None), NoOverhead::Buffered),
            (|_, sample| sample.cached = true, NoOverhead::Cached),
            (|_, sample| (sample.uncounted, sample.answer_tpot) = (true, None), NoOverhead::Uncounted),
            (|_, sample| sample.answer_tokens = Some(15), NoOverhead::TooFewTokens),
            (
                |_, s| (s.finish, s.reasoning_tokens, s.answer_tokens) = (Some(Finish::Length), Some(64), Some(0)),
                NoOverhead::OnlyReasoning,
            ),
        ];
        for (change, why) in cases {
            let round = summed(change);
            assert_eq!((round.overhead, round.no_overhead), (None, Some(why)));
            assert_eq!(round.constrained.unwrap().tokens_per_second, None, "{why}");
        }
    }
}

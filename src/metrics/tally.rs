//! The counters and histograms of one series.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::histogram::Histogram;
use crate::model::{
    Arm, BadAnswer, Billed, Conformance, Kind, Outcome, Prices, Purpose, Round, Sample, Seconds, Series, Skip,
};

// Steps of about 1.4 where values usually fall, so that a quantile is off by a fifth at most.
const TTFT: &[f64] = &[
    0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0,
    10.0, 20.0, 30.0, 60.0, 120.0,
];
const TPOT: &[f64] = &[
    0.001, 0.0015, 0.002, 0.003, 0.004, 0.005, 0.006, 0.008, 0.01, 0.0125, 0.015, 0.0175, 0.02, 0.025, 0.03, 0.035,
    0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2, 0.3, 0.5, 1.0, 2.0,
];
const ITL: &[f64] = &[
    0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1.0,
    2.5, 5.0, 10.0, 20.0,
];
const DURATION: &[f64] = &[
    0.025, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0, 90.0,
    120.0,
];
const RTF: &[f64] = &[
    0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 1.0, 1.25, 1.5, 2.0, 3.0, 5.0,
    10.0,
];

/// A listener does not notice a shorter gap.
const AUDIBLE_UNDERRUN: Seconds = Seconds(0.1);

pub struct Tally {
    pub(super) series: Series,
    /// One for each arm that the series has.
    histograms: Mutex<Vec<Histograms>>,
    counts: Mutex<Counts>,
    /// The series of a target may share them.
    pub(super) skips: Arc<Skips>,
}

pub(super) type Skips = Mutex<[f64; Skip::ALL.len()]>;

/// Those that the series' kind cannot fill are `None`.
pub(super) struct Histograms {
    pub ttft: Option<Histogram>,
    pub tpot: Option<Histogram>,
    pub itl: Option<Histogram>,
    pub duration: Option<Histogram>,
    pub rtf: Option<Histogram>,
    pub first_audible: Option<Histogram>,
    /// From the first reply that has reasoning on. Until then it would only repeat `ttft`.
    pub first_answer: Option<Histogram>,
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    pub arms: [ArmCounts; Arm::ALL.len()],
    pub conformance: [f64; Conformance::ALL.len()],
    pub bad_answers: [f64; BadAnswer::ALL.len()],
    /// `None` for a target without prices.
    pub cost: Option<f64>,
    pub speech_characters: f64,
    pub side_failures: f64,
    pub runaways: f64,
    pub underruns: f64,
    pub underrun_seconds: f64,
    pub slo_requests: f64,
    pub slo_bad_requests: f64,
    pub rounds: f64,
    pub discarded: f64,
}

#[derive(Clone, Default)]
pub(super) struct ArmCounts {
    pub outcomes: [f64; Outcome::ALL.len()],
    pub good: f64,
    pub buffered: f64,
    pub input_tokens: f64,
    pub output_tokens: f64,
}

impl Tally {
    pub(super) fn new(series: Series, skips: Arc<Skips>) -> Self {
        let histogram = |bounds| Some(Histogram::new(bounds));
        let speaks = series.kind == Kind::Tts;
        let of_arm = |_| Histograms {
            ttft: histogram(TTFT),
            tpot: histogram(TPOT).filter(|_| !speaks),
            itl: histogram(ITL).filter(|_| !speaks),
            duration: histogram(DURATION),
            rtf: histogram(RTF).filter(|_| speaks),
            first_audible: histogram(TTFT).filter(|_| speaks),
            first_answer: None,
        };
        let arms = if series.kind.is_constrained() { 2 } else { 1 };
        Self { histograms: Mutex::new((0..arms).map(of_arm).collect()), series, counts: Mutex::default(), skips }
    }

    pub(super) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn skipped(&self) -> MutexGuard<'_, [f64; Skip::ALL.len()]> {
        self.skips.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn histograms(&self) -> MutexGuard<'_, Vec<Histograms>> {
        self.histograms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts a request's tokens, whatever it was sent for.
    pub fn spend(&self, sample: &Sample) {
        let arm = &mut self.counts().arms[sample.arm as usize];
        arm.input_tokens += f64::from(sample.input_tokens.unwrap_or(0));
        arm.output_tokens += f64::from(sample.output_tokens.unwrap_or(0));
    }

    /// Counts a request's tokens and, if it was a measured one, its outcome. `good` says whether it
    /// met its SLO, and `timed` whether its timings can be believed.
    pub fn record(&self, sample: &Sample, good: bool, timed: bool) {
        self.spend(sample);
        let one = |counted: bool| f64::from(u8::from(counted));
        let mut counts = self.counts();
        if sample.purpose != Purpose::Measure {
            counts.side_failures += one(sample.is_side_failure());
            return;
        }
        let arm = &mut counts.arms[sample.arm as usize];
        arm.outcomes[sample.outcome as usize] += 1.0;
        arm.good += one(good);
        arm.buffered += one(sample.buffered);
        if sample.is_ok() && (sample.arm == Arm::Constrained || self.series.kind == Kind::Tts) {
            counts.conformance[sample.conformance as usize] += 1.0;
            counts.runaways += one(sample.runaway_whitespace);
            sample.bad_answer.into_iter().for_each(|reason| counts.bad_answers[reason as usize] += 1.0);
        }
        if let Some(underrun) = sample.underrun {
            counts.underruns += one(underrun > AUDIBLE_UNDERRUN);
            counts.underrun_seconds += underrun.0;
        }
        drop(counts);
        if let Some(histograms) = self.histograms().get_mut(sample.arm as usize).filter(|_| timed) {
            histograms.observe(sample);
        }
    }

    /// Counts a request toward the budget of good ones. Bad answers have an alert that knows their normal share.
    pub fn hold_to_slo(&self, sample: &Sample, good: bool) {
        if sample.purpose == Purpose::Measure {
            let mut counts = self.counts();
            counts.slo_requests += 1.0;
            counts.slo_bad_requests += f64::from(u8::from(!good && sample.conformance != Conformance::Violated));
        }
    }

    pub fn bill(&self, billed: Billed, prices: Option<Prices>) {
        let mut counts = self.counts();
        counts.speech_characters += billed.speech_characters as f64;
        counts.cost = prices.map(|_| counts.cost.unwrap_or_default() + billed.at(prices).cost);
    }

    pub fn round(&self, round: &Round) {
        let mut counts = self.counts();
        counts.rounds += 1.0;
        counts.discarded += f64::from(u8::from(round.discarded));
    }

    pub fn skip(&self, reason: Skip, rounds: u32) {
        self.skipped()[reason as usize] += f64::from(rounds);
    }
}

impl Histograms {
    fn observe(&mut self, sample: &Sample) {
        if sample.reasoning_tokens.is_some() {
            self.first_answer.get_or_insert_with(|| Histogram::new(DURATION));
        }
        let seconds = |time: Option<Seconds>| time.map(|time| time.0);
        for (histogram, value) in [
            (&mut self.ttft, seconds(sample.ttft)),
            (&mut self.tpot, seconds(sample.tpot)),
            (&mut self.duration, seconds(sample.duration)),
            (&mut self.rtf, sample.rtf),
            (&mut self.first_audible, seconds(sample.first_audible)),
            (&mut self.first_answer, seconds(sample.first_answer)),
        ] {
            if let (Some(histogram), Some(value)) = (histogram, value) {
                histogram.observe(value);
            }
        }
        if let (Some(histogram), Some(gaps)) = (&mut self.itl, &sample.itl) {
            gaps.iter().for_each(|gap| histogram.observe(gap.0));
        }
    }
}

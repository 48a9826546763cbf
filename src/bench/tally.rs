//! Any number of requests, summed up in constant memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Conformance, Outcome, Sample, Seconds, Slo, TokenSource, spelled_enum};
use crate::probe::pace;
use crate::stats::Distribution;

/// A listener does not notice a shorter wait. A reply that takes longer to make than to play leaves a gap before the
/// next one, even if it comes in one piece.
const GAPLESS: Slo = Slo {
    underrun: Some(Seconds(0.1)),
    rtf: Some(1.0),
    ttft: None,
    tpot: None,
    e2e: None,
    first_audible: None,
    overhead: None,
};

spelled_enum! {
    /// A timing, by the name that vLLM's script gives it, if it has one.
    pub enum Timing {
        Ttft = "ttft",
        Tpot = "tpot",
        Itl = "itl",
        E2el = "e2el",
        Rtf = "rtf",
        FirstAudible = "first_audible",
        Underrun = "underrun",
        Connect = "connect",
        TlsHandshake = "tls_handshake",
    }
}

impl Timing {
    /// A request's one value; ITL has many.
    pub(super) fn of(self, sample: &Sample) -> Option<f64> {
        match self {
            Self::Ttft => Some(sample.ttft?.0),
            Self::Tpot => Some(sample.tpot?.0),
            Self::Itl => None,
            Self::E2el => Some(sample.duration?.0),
            Self::Rtf => sample.rtf,
            Self::FirstAudible => Some(sample.first_audible?.0),
            Self::Underrun => Some(sample.underrun?.0),
            Self::Connect => Some(sample.connect?.0),
            Self::TlsHandshake => Some(sample.tls_handshake?.0),
        }
    }

    /// Times are kept in seconds and shown in milliseconds; RTF is a ratio.
    pub(super) fn shown(self, value: f64) -> f64 {
        if self == Self::Rtf { value } else { value * 1e3 }
    }
}

/// The most that a good request may take, as it is shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Limits(pub BTreeMap<Timing, f64>);

impl Limits {
    pub fn slo(&self) -> Slo {
        let time = |timing| self.0.get(&timing).map(|millis| Seconds(millis / 1e3));
        Slo {
            ttft: time(Timing::Ttft),
            tpot: time(Timing::Tpot),
            e2e: time(Timing::E2el),
            first_audible: time(Timing::FirstAudible),
            underrun: time(Timing::Underrun),
            rtf: self.0.get(&Timing::Rtf).copied(),
            overhead: None,
        }
    }
}

/// Counts of requests, by anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Counts<K: Ord>(pub BTreeMap<K, u64>);

impl<K: Ord> Default for Counts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord + Copy> Counts<K> {
    pub fn of(&self, key: K) -> u64 {
        self.0.get(&key).copied().unwrap_or(0)
    }

    fn add(&mut self, key: K, count: u64) {
        self.0.insert(key, self.of(key).saturating_add(count));
    }

    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(&key, &count)| self.add(key, count));
    }

    fn total(&self) -> u64 {
        self.0.values().fold(0, |total, &count| total.saturating_add(count))
    }
}

/// A sum, and how many requests gave a part of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sum {
    total: f64,
    requests: u64,
}

impl Sum {
    fn add(&mut self, part: Option<impl Into<f64>>) {
        if let Some(part) = part {
            self.merge(Self { total: part.into(), requests: 1 });
        }
    }

    fn merge(&mut self, other: Self) {
        *self = Self { total: self.total + other.total, requests: self.requests.saturating_add(other.requests) };
    }

    pub fn mean(self) -> Option<f64> {
        (self.requests > 0).then(|| self.total / self.requests as f64)
    }
}

/// All but `outcomes` is of completed requests alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    pub outcomes: Counts<Outcome>,
    pub conformance: Counts<Conformance>,
    pub token_sources: Counts<TokenSource>,
    pub good: u64,
    pub buffered: u64,
    #[serde(default)]
    pub cached: u64,
    #[serde(default)]
    pub sent_twice: u64,
    /// Replies with no TPOT, for want of a running count.
    #[serde(default)]
    pub uncounted: u64,
    /// Spoken replies that played without a gap.
    #[serde(default)]
    pub gapless: u64,
    pub input_tokens: Sum,
    pub output_tokens: Sum,
    pub audio_seconds: Sum,
    /// Seconds a token of the answers that are long enough, and broke no constraint.
    pub pace: Sum,
    /// In seconds, but for RTF.
    pub histograms: BTreeMap<Timing, Distribution>,
}

impl Tally {
    pub fn record(&mut self, sample: &Sample, slo: &Slo) {
        self.outcomes.add(sample.outcome, 1);
        if !sample.is_ok() {
            return;
        }
        self.conformance.add(sample.conformance, 1);
        sample.token_source.into_iter().for_each(|source| self.token_sources.add(source, 1));
        self.good += u64::from(slo.is_met_by(sample));
        self.gapless += u64::from(sample.underrun.is_some() && GAPLESS.is_met_by(sample));
        self.buffered += u64::from(sample.buffered);
        self.cached += u64::from(sample.cached);
        self.sent_twice += u64::from(sample.sent_twice);
        self.uncounted += u64::from(sample.uncounted && sample.tpot.is_none());
        self.input_tokens.add(sample.input_tokens);
        self.output_tokens.add(sample.output_tokens);
        self.audio_seconds.add(sample.audio.map(|audio| audio.0));
        self.pace.add(pace(sample).filter(|_| sample.conformance != Conformance::Violated));
        for (timing, value) in Timing::ALL.iter().filter_map(|&timing| Some((timing, timing.of(sample)?))) {
            self.histograms.entry(timing).or_default().record([value]);
        }
        if let Some(gaps) = &sample.itl {
            self.histograms.entry(Timing::Itl).or_default().record(gaps.iter().map(|gap| gap.0));
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.outcomes.merge(&other.outcomes);
        self.conformance.merge(&other.conformance);
        self.token_sources.merge(&other.token_sources);
        self.good = self.good.saturating_add(other.good);
        self.gapless = self.gapless.saturating_add(other.gapless);
        self.buffered = self.buffered.saturating_add(other.buffered);
        self.cached = self.cached.saturating_add(other.cached);
        self.sent_twice = self.sent_twice.saturating_add(other.sent_twice);
        self.uncounted = self.uncounted.saturating_add(other.uncounted);
        self.input_tokens.merge(other.input_tokens);
        self.output_tokens.merge(other.output_tokens);
        self.audio_seconds.merge(other.audio_seconds);
        self.pace.merge(other.pace);
        other.histograms.iter().for_each(|(&timing, values)| self.histograms.entry(timing).or_default().merge(values));
    }

    pub fn requests(&self) -> u64 {
        self.outcomes.total()
    }

    pub fn completed(&self) -> u64 {
        self.outcomes.of(Outcome::Ok)
    }

    pub fn failed(&self) -> u64 {
        self.requests() - self.completed()
    }

    pub fn failures(&self) -> impl Iterator<Item = (Outcome, u64)> {
        self.outcomes.0.iter().map(|(&outcome, &count)| (outcome, count)).filter(|&(outcome, _)| outcome != Outcome::Ok)
    }

    /// A count of tokens, unless a completed text request is missing from it.
    pub fn tokens(&self, sum: Sum) -> Option<u64> {
        let texts = self.completed().saturating_sub(self.audio_seconds.requests);
        (sum.requests > 0 && sum.requests >= texts).then_some(sum.total as u64)
    }

    pub fn audio(&self) -> Option<f64> {
        (self.audio_seconds.requests > 0).then_some(self.audio_seconds.total)
    }

    /// Of all requests, if they were for speech.
    pub fn gapless_share(&self) -> Option<f64> {
        self.histograms.contains_key(&Timing::Underrun).then(|| self.gapless as f64 / self.requests() as f64)
    }

    pub fn mean(&self, timing: Timing) -> Option<f64> {
        self.histograms.get(&timing)?.mean()
    }

    pub fn percentile(&self, timing: Timing, percent: f64) -> Option<f64> {
        self.histograms.get(&timing)?.percentile(percent)
    }

    /// The answers that were checked against a constraint.
    pub fn checked(&self) -> u64 {
        self.conformance.total() - self.conformance.of(Conformance::Unchecked)
    }
}

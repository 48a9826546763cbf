//! What a load measured.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Finished, Tally, Timing};
use crate::model::{Arm, Conformance, Outcome, Seconds, Slo, TokenSource};
use crate::stats::{Blocks, Distribution};

/// The client did not keep up if over 1% of requests left this late, or streams went unread for this share of the time.
const TOO_LATE: Seconds = Seconds(0.02);
const HELD_UP_SHARE: f64 = 0.05;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measured {
    pub started: DateTime<Utc>,
    pub seconds: f64,
    pub constrained: Tally,
    pub free: Tally,
    /// Each timing in the order of the requests' ends, for the error of its mean.
    pub blocks: BTreeMap<Timing, Blocks>,
    /// How late requests left, and how long they waited for the cap before that. Empty without a schedule.
    pub lateness: Distribution,
    pub cap_wait: Distribution,
    pub held_up_seconds: f64,
    pub peak_in_flight: u64,
    pub interrupted: bool,
    /// The requests that were in flight at the interruption.
    pub abandoned: u64,
    /// The first message of each kind of failure; that of `ok` is the first violation.
    pub causes: BTreeMap<Outcome, String>,
}

impl Measured {
    pub(super) fn record(&mut self, Finished { sample, .. }: &Finished<'_>, slo: &Slo) {
        match sample.arm {
            Arm::Constrained => self.constrained.record(sample, slo),
            Arm::Control => self.free.record(sample, slo),
        }
        for (timing, value) in Timing::ALL.iter().filter_map(|&timing| Some((timing, timing.of(sample)?))) {
            self.blocks.entry(timing).or_default().push(value);
        }
        let violation = sample.conformance_detail.as_ref().filter(|_| sample.conformance == Conformance::Violated);
        if let Some(cause) = sample.error.as_ref().or(violation) {
            self.causes.entry(sample.outcome).or_insert_with(|| cause.clone());
        }
    }

    /// Adds a load that ran beside this one. The whole lasts from the first start to the last end.
    pub(super) fn merge(&mut self, other: &Self) {
        let started = self.started.min(other.started);
        let end = |part: &Self| (part.started - started).as_seconds_f64() + part.seconds;
        (self.seconds, self.started) = (end(self).max(end(other)), started);
        self.held_up_seconds = self.held_up_seconds.max(other.held_up_seconds);
        self.peak_in_flight = self.peak_in_flight.saturating_add(other.peak_in_flight);
        other.blocks.iter().for_each(|(&timing, blocks)| self.blocks.entry(timing).or_default().merge(blocks));
        self.pool(other);
    }

    /// Adds a load that ran after this one.
    pub(super) fn append(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.held_up_seconds += other.held_up_seconds;
        self.peak_in_flight = self.peak_in_flight.max(other.peak_in_flight);
        self.pool(other);
    }

    fn pool(&mut self, other: &Self) {
        self.constrained.merge(&other.constrained);
        self.free.merge(&other.free);
        self.lateness.merge(&other.lateness);
        self.cap_wait.merge(&other.cap_wait);
        self.interrupted |= other.interrupted;
        self.abandoned = self.abandoned.saturating_add(other.abandoned);
        for (&outcome, cause) in &other.causes {
            self.causes.entry(outcome).or_insert_with(|| cause.clone());
        }
    }

    pub fn all(&self) -> Tally {
        let mut all = self.constrained.clone();
        all.merge(&self.free);
        all
    }

    pub fn per_second(&self, count: u64) -> Option<f64> {
        (self.seconds > 0.0).then(|| count as f64 / self.seconds)
    }

    pub fn output_throughput(&self, tally: &Tally) -> Option<f64> {
        self.per_second(tally.tokens(tally.output_tokens)?)
    }

    /// The share of constrained requests whose answer was whole and valid, in percent. A failed request is not
    /// correct; an answer that could not be checked is left out.
    pub fn correct_rate(&self) -> Option<f64> {
        let scored = self.constrained.checked().saturating_add(self.constrained.failed());
        (scored > 0).then(|| 100.0 * self.constrained.conformance.of(Conformance::Valid) as f64 / scored as f64)
    }

    /// How the client fell behind, if it did.
    pub fn fell_behind(&self) -> Option<String> {
        if let Some(late) = self.lateness.percentile(99.0).map(Seconds).filter(|&late| late > TOO_LATE) {
            return Some(format!("1% of requests left {late} or more behind their schedule"));
        }
        let share = self.held_up_seconds / self.seconds;
        (share > HELD_UP_SHARE)
            .then(|| format!("it left streams unread for {:.0}% of the time", share.min(1.0) * 100.0))
    }

    /// All that a reader must know before trusting the figures.
    pub fn warnings(&self) -> Vec<String> {
        let (all, mut warnings) = (self.all(), Vec::new());
        let cause = |outcome| self.causes.get(&outcome).map_or("", String::as_str);
        if self.interrupted {
            warnings.push(format!("interrupted: {} requests in flight were left out", self.abandoned));
        }
        warnings
            .extend(all.failures().map(|(kind, count)| format!("{count} requests failed ({kind}): {}", cause(kind))));
        warnings.extend(self.fell_behind().map(|how| {
            format!(
                "the client could not keep up: {how}, so figures include its delay; give it more CPU, or use --shard"
            )
        }));
        let of_buffering = if all.audio().is_some() { "nothing played until their end" } else { "have no TPOT or ITL" };
        let counted = [
            (
                all.conformance.of(Conformance::Violated),
                match all.audio() {
                    Some(_) => format!("replies held bad audio; the first: {}", cause(Outcome::Ok)),
                    None => format!("answers broke their constraint; the first: {}", cause(Outcome::Ok)),
                },
            ),
            (
                all.conformance.of(Conformance::Truncated),
                "answers were cut by the token limit, so are not correct; raise --output-len".into(),
            ),
            (
                self.constrained.conformance.of(Conformance::Unchecked),
                "answers could not be checked, and are not scored".into(),
            ),
            (all.buffered, format!("replies came in one piece, so {of_buffering}; turn off buffering in any proxy")),
            (
                all.cached,
                "replies came from a gateway's cache, so have no timings, and the throughput is too high".into(),
            ),
            (all.sent_twice, "replies contained some output twice, which ordinary clients will show twice".into()),
            (all.uncounted, "replies began with an unknown number of tokens, so have no TPOT".into()),
            (
                all.token_sources.of(TokenSource::Chunks),
                "replies had no token count, so their chunks were counted".into(),
            ),
        ];
        warnings
            .extend(counted.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
        warnings
    }
}

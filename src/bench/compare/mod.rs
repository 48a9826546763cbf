//! Whether a new server is better or worse than an old one.

mod files;
mod live;
mod show;
mod steps;
#[cfg(test)]
mod tests;

use serde::Serialize;

use super::{Tally, Timing};
use crate::model::{Conformance, spelled_enum};
use crate::stats::{Change, Interval};

/// ITL says nothing that TPOT does not.
const JUDGED: [Timing; 5] = [Timing::Ttft, Timing::Tpot, Timing::E2el, Timing::Rtf, Timing::FirstAudible];
/// Two runs' TTFT differs by half this with no change in the server, from connecting and the client's own timing.
const TTFT_MARGIN_SECONDS: f64 = 0.004;

spelled_enum! {
    pub enum Verdict {
        Better = "better",
        Worse = "worse",
        Same = "same",
        TooLittleData = "too_little_data",
    }
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub verdict: Verdict,
    old: String,
    new: String,
    /// The smallest change that matters.
    margin: f64,
    figures: Vec<Row>,
    /// False if the load generator's own lag spoiled a side's timings. Nothing is judged then.
    pub client_kept_up: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Figure {
    Mean(Timing),
    /// TPOT without the stalls that other requests caused.
    Step,
    Throughput,
    Failed,
    Incorrect,
    Cut,
    /// Tokens an answer.
    Length,
}

impl Serialize for Figure {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Mean(Timing::Rtf) => serializer.serialize_str("mean_rtf"),
            Self::Mean(timing) => serializer.collect_str(&format_args!("mean_{timing}_seconds")),
            Self::Step => serializer.serialize_str("step_seconds"),
            Self::Throughput => serializer.serialize_str("output_throughput"),
            Self::Failed => serializer.serialize_str("failed_share"),
            Self::Incorrect => serializer.serialize_str("incorrect_share"),
            Self::Cut => serializer.serialize_str("cut_share"),
            Self::Length => serializer.serialize_str("mean_output_tokens"),
        }
    }
}

#[derive(Debug, Serialize)]
struct Row {
    figure: Figure,
    #[serde(flatten)]
    change: Change,
    /// Throughput is not judged: at a fixed rate it is the client's, and otherwise it follows from the timings.
    verdict: Option<Verdict>,
}

/// A side's failed requests, violations and cut answers, each as (part, whole), and its answers' length.
#[derive(Clone, Copy, Default)]
struct Answers {
    failed: (u64, u64),
    incorrect: (u64, u64),
    cut: (u64, u64),
    output_tokens: Option<f64>,
}

impl Answers {
    fn of(all: &Tally) -> Self {
        let share = |conformance| (all.conformance.of(conformance), all.checked());
        Self {
            failed: (all.failed(), all.requests()),
            incorrect: share(Conformance::Violated),
            cut: share(Conformance::Truncated),
            output_tokens: all.output_tokens.mean(),
        }
    }
}

impl Comparison {
    fn new(names: [String; 2], mut changes: Vec<(Figure, Change)>, [old, new]: [Answers; 2], margin: f64) -> Self {
        changes.extend(Change::of_shares(old.failed, new.failed).map(|change| (Figure::Failed, change)));
        changes.extend(Change::of_shares(old.incorrect, new.incorrect).map(|change| (Figure::Incorrect, change)));
        changes.extend(Change::of_shares(old.cut, new.cut).map(|change| (Figure::Cut, change)));
        let length = old.output_tokens.zip(new.output_tokens).and_then(|(old, new)| Change::plain(old, new));
        changes.extend(length.map(|change| (Figure::Length, change)));
        // A longer answer takes longer at the same speed. TTFT and TPOT say whether the server is slower.
        let differs_in_length = length.is_some_and(|length| length.change.abs() >= margin / 4.0);
        let is_judged = |figure| figure != Figure::Mean(Timing::E2el) || !differs_in_length;
        let row = |(figure, change)| Row {
            figure,
            change,
            verdict: judge(figure, &change, margin).filter(|_| is_judged(figure)),
        };
        let warnings =
            Vec::from_iter(differs_in_length.then(|| "the answers differ in length, so E2EL is not judged".into()));
        let figures: Vec<Row> = changes.into_iter().map(row).collect();
        let [old, new] = names;
        Self { verdict: overall(&figures), old, new, margin, figures, client_kept_up: true, warnings }
    }

    fn withhold_verdict(&mut self) {
        (self.verdict, self.client_kept_up) = (Verdict::TooLittleData, false);
        self.figures.iter_mut().for_each(|row| row.verdict = None);
    }
}

/// A change counts if it is surely not zero, and nearer to the margin than to zero.
fn judge(figure: Figure, change: &Change, margin: f64) -> Option<Verdict> {
    let (margin, least) = match figure {
        Figure::Throughput | Figure::Length => return None,
        Figure::Failed if change.old == 0.0 && change.new == 1.0 => return Some(Verdict::Worse),
        Figure::Failed | Figure::Incorrect | Figure::Cut => (margin, 0.0),
        Figure::Step => (margin, margin / 2.0),
        Figure::Mean(timing) => {
            let margin = if timing == Timing::Ttft { margin.max(TTFT_MARGIN_SECONDS / change.old) } else { margin };
            (margin, margin / 2.0)
        }
    };
    Some(match change.interval {
        Some(Interval { low, .. }) if low > 0.0 && change.change >= least => Verdict::Worse,
        Some(Interval { high, .. }) if high < 0.0 && change.change <= -least => Verdict::Better,
        Some(Interval { low, high }) if -margin < low && high < margin => Verdict::Same,
        _ => Verdict::TooLittleData,
    })
}

/// Any loss decides. "Better" and "same" need every timing to be known well enough.
fn overall(rows: &[Row]) -> Verdict {
    let any = |verdict| rows.iter().any(|row| row.verdict == Some(verdict));
    let timings = || rows.iter().filter(|row| matches!(row.figure, Figure::Mean(_)) && row.verdict.is_some());
    let known = timings().all(|row| row.verdict != Some(Verdict::TooLittleData));
    if any(Verdict::Worse) {
        Verdict::Worse
    } else if known && any(Verdict::Better) {
        Verdict::Better
    } else if known && timings().count() > 0 {
        Verdict::Same
    } else {
        Verdict::TooLittleData
    }
}

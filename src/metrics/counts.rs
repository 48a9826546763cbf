//! The families that accumulate: histograms and counters.

use std::io;
use std::sync::Arc;

use super::Tally;
use super::histogram::Histogram;
use super::page::{Labels, Page};
use super::tally::{ArmCounts, Counts, Histograms};
use crate::model::{Arm, BadAnswer, Conformance, Kind, Outcome, Series, Skip};

type Family<Read> = (&'static str, &'static str, Read);
type HistogramFamily = Family<fn(&Histograms) -> &Option<Histogram>>;
type ArmFamily = Family<fn(&ArmCounts) -> f64>;
/// Read as `None` for a kind of series that has no such count.
type SeriesFamily = Family<fn(Kind, &Counts) -> Option<f64>>;

const HISTOGRAMS: [HistogramFamily; 7] = [
    ("first_audible_seconds", "Time from sending until a player first makes a sound.", |h| &h.first_audible),
    ("first_answer_seconds", "Time from sending to the first output that is not reasoning.", |h| &h.first_answer),
    ("ttft_seconds", "Time from sending to the first output or audio sample.", |h| &h.ttft),
    ("tpot_seconds", "A request's time for each output token after the first.", |h| &h.tpot),
    ("itl_seconds", "Gaps between chunks that hold output.", |h| &h.itl),
    ("request_duration_seconds", "Time from sending to the end of the output.", |h| &h.duration),
    ("audio_rtf", "Time to the last byte over the audio's length; under 1 beats real time.", |h| &h.rtf),
];

const BY_ARM: [ArmFamily; 4] = [
    ("good_requests_total", "Requests that succeeded, met every SLO and kept their constraint.", |arm| arm.good),
    ("buffered_requests_total", "Replies that came in one piece.", |arm| arm.buffered),
    ("input_tokens_total", "Prompt tokens spent, by all requests.", |arm| arm.input_tokens),
    ("output_tokens_total", "Output tokens spent, by all requests.", |arm| arm.output_tokens),
];

const BY_SERIES: [SeriesFamily; 8] = [
    ("cost_total", "Money spent, in the currency of the target's prices.", |_, counts| counts.cost),
    ("speech_characters_total", "Characters of text that were sent to be spoken.", |kind, counts| {
        (kind == Kind::Tts).then_some(counts.speech_characters)
    }),
    ("side_request_failures_total", "Warm-up, enforcement and other unmeasured requests that failed.", |_, counts| {
        Some(counts.side_failures)
    }),
    ("rounds_total", "Rounds that ran.", |_, counts| Some(counts.rounds)),
    ("rounds_discarded_total", "Rounds discarded because the prober lagged.", |_, counts| Some(counts.discarded)),
    ("runaway_whitespace_total", "Answers that ran away in whitespace.", |kind, counts| {
        kind.is_constrained().then_some(counts.runaways)
    }),
    ("audio_underruns_total", "Replies that left a player waiting for over 0.1 s.", |kind, counts| {
        (kind == Kind::Tts).then_some(counts.underruns)
    }),
    ("audio_underrun_seconds_total", "Time that a player would have waited.", |kind, counts| {
        (kind == Kind::Tts).then_some(counts.underrun_seconds)
    }),
];

pub fn write(page: &mut Page<'_>, tallies: &[Arc<Tally>]) -> io::Result<()> {
    for (name, help, read) in HISTOGRAMS {
        let rows = tallies.iter().flat_map(|tally| {
            let copies: Vec<Option<Histogram>> = tally.histograms().iter().map(|arm| read(arm).clone()).collect();
            arms(&tally.series, copies).filter_map(|(labels, histogram)| Some((labels, histogram?)))
        });
        page.histogram(name, help, rows)?;
    }
    // Copied at once, so that good requests never outnumber requests within one scrape.
    let counts: Vec<(&Series, Counts)> = tallies.iter().map(|tally| (&tally.series, tally.counts().clone())).collect();
    let by_arm = || counts.iter().flat_map(|(series, counts)| arms(series, &counts.arms));
    let outcomes = by_arm()
        .flat_map(|(labels, arm)| split(labels, "outcome", Outcome::ALL.iter().map(|o| o.as_str()), &arm.outcomes));
    page.counter("requests_total", "Measured requests, by how they ended.", outcomes)?;
    for (name, help, read) in BY_ARM {
        page.counter(name, help, by_arm().map(|(labels, arm)| (labels, read(arm))))?;
    }
    for (name, help, read) in BY_SERIES {
        page.counter(
            name,
            help,
            counts.iter().filter_map(|(series, counts)| Some((Labels::of(series), read(series.kind, counts)?))),
        )?;
    }
    let checked = counts.iter().filter(|(series, _)| series.kind != Kind::Text).flat_map(|(series, counts)| {
        split(Labels::of(series), "result", Conformance::ALL.iter().map(|result| result.as_str()), &counts.conformance)
    });
    page.counter(
        "conformance_checks_total",
        "Answers checked against their constraint, and audio against its text.",
        checked,
    )?;
    let bad = counts.iter().filter(|(series, _)| series.kind != Kind::Text).flat_map(|(series, counts)| {
        let possible =
            BadAnswer::ALL.iter().zip(counts.bad_answers).filter(|(reason, _)| reason.is_possible_for(series.kind));
        possible.map(|(reason, count)| (Labels::of(series).and("reason", reason.as_str()), count))
    });
    page.counter("bad_answers_total", "Checked answers that were bad, by what was wrong.", bad)?;
    let skipped = counts.iter().flat_map(|(series, counts)| {
        split(Labels::of(series), "reason", Skip::ALL.iter().map(|skip| skip.as_str()), &counts.skipped)
    });
    page.counter("rounds_skipped_total", "Rounds that were due and did not run.", skipped)
}

/// The arms that a series has, each with its part of `parts`.
fn arms<T>(series: &Series, parts: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Labels<'_>, T)> {
    let present = Arm::ALL.iter().filter(|&&arm| arm == Arm::Control || series.kind.is_constrained());
    present.zip(parts).map(|(arm, part)| (Labels::of(series).and("arm", arm.as_str()), part))
}

/// One row for each value of a further label.
fn split<'a>(
    labels: Labels<'a>,
    name: &'a str,
    values: impl Iterator<Item = &'a str>,
    counts: &'a [f64],
) -> impl Iterator<Item = (Labels<'a>, f64)> {
    values.zip(counts).map(move |(value, &count)| (labels.clone().and(name, value), count))
}

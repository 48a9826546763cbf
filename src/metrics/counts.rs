//! The families that accumulate: histograms and counters.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use super::Tally;
use super::histogram::Histogram;
use super::page::{Labels, Page};
use super::tally::{ArmCounts, Counts, Histograms};
use crate::model::{Arm, BadAnswer, Conformance, Kind, MetricDetail, Outcome, Series, Skip};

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

const BY_SERIES: [SeriesFamily; 10] = [
    ("slo_requests_total", "Measured requests, but for those of a start or a lasting outage.", |_, counts| {
        Some(counts.slo_requests)
    }),
    ("slo_bad_requests_total", "Those of them that failed or missed an SLO, bad answers aside.", |_, counts| {
        Some(counts.slo_bad_requests)
    }),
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

/// A fleet has a sidecar in each pod, so there these counters have no row until they count something, except for the
/// values that rules and ratios need from the start.
const RARE_COUNTERS: [&str; 7] = [
    "requests_total",
    "conformance_checks_total",
    "bad_answers_total",
    "buffered_requests_total",
    "runaway_whitespace_total",
    "side_request_failures_total",
    "rounds_discarded_total",
];
const USUAL_VALUES: [&str; 3] = ["ok", "valid", "violated"];

pub fn write(page: &mut Page<'_>, tallies: &[Arc<Tally>], sidecars: &BTreeSet<&str>) -> io::Result<()> {
    for (name, help, read) in HISTOGRAMS {
        let rows = tallies.iter().flat_map(|tally| {
            let copies: Vec<Option<Histogram>> = tally.histograms().iter().map(|arm| read(arm).clone()).collect();
            arms(&tally.series, copies).filter_map(|(labels, histogram)| Some((labels, histogram?)))
        });
        page.histogram(name, help, rows)?;
    }
    // Copied at once, so that good requests never outnumber requests within one scrape.
    let counts: Vec<(&Series, Counts)> = tallies.iter().map(|tally| (&tally.series, tally.counts().clone())).collect();
    let is_summary = page.detail == MetricDetail::Target;
    let is_shown = |name: &str, (labels, count): &(Labels<'_>, f64)| {
        let is_of_sidecar = || is_summary && labels.get("target").is_some_and(|target| sidecars.contains(target));
        let is_usual =
            ["outcome", "result"].iter().filter_map(|label| labels.get(label)).any(|of| USUAL_VALUES.contains(&of));
        *count > 0.0 || is_usual || !RARE_COUNTERS.contains(&name) || !is_of_sidecar()
    };
    let mut counter = |name, help, rows: &mut dyn Iterator<Item = _>| {
        page.counter(name, help, rows.filter(|row| is_shown(name, row)))
    };
    let by_arm = || counts.iter().flat_map(|(series, counts)| arms(series, &counts.arms));
    let mut outcomes = by_arm()
        .flat_map(|(labels, arm)| split(labels, "outcome", Outcome::ALL.iter().map(|o| o.as_str()), arm.outcomes));
    counter("requests_total", "Measured requests, by how they ended.", &mut outcomes)?;
    for (name, help, read) in BY_ARM {
        counter(name, help, &mut by_arm().map(|(labels, arm)| (labels, read(arm))))?;
    }
    for (name, help, read) in BY_SERIES {
        let mut rows =
            counts.iter().filter_map(|(series, counts)| Some((Labels::of(series), read(series.kind, counts)?)));
        counter(name, help, &mut rows)?;
    }
    let mut checked = counts.iter().filter(|(series, _)| series.kind != Kind::Text).flat_map(|(series, counts)| {
        split(Labels::of(series), "result", Conformance::ALL.iter().map(|result| result.as_str()), counts.conformance)
    });
    let help = "Answers checked against their constraint, and audio against its text.";
    counter("conformance_checks_total", help, &mut checked)?;
    let mut bad = counts.iter().filter(|(series, _)| series.kind != Kind::Text).flat_map(|(series, counts)| {
        let possible =
            BadAnswer::ALL.iter().zip(counts.bad_answers).filter(|(reason, _)| reason.is_possible_for(series.kind));
        possible.map(|(reason, count)| (Labels::of(series).and("reason", reason.as_str()), count))
    });
    counter("bad_answers_total", "Checked answers that were bad, by what was wrong.", &mut bad)?;
    let sharing = tallies.chunk_by(|a, b| Arc::ptr_eq(&a.skips, &b.skips)).filter_map(<[_]>::first);
    let mut skipped = sharing.flat_map(|tally| {
        let labels = if is_summary { Labels::of_replica(&tally.series.target, "") } else { Labels::of(&tally.series) };
        let counts = *tally.skipped();
        split(labels, "reason", Skip::ALL.iter().map(|skip| skip.as_str()), counts)
    });
    counter("rounds_skipped_total", "Rounds that were due and did not run.", &mut skipped)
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
    counts: impl IntoIterator<Item = f64>,
) -> impl Iterator<Item = (Labels<'a>, f64)> {
    values.zip(counts).map(move |(value, count)| (labels.clone().and(name, value), count))
}

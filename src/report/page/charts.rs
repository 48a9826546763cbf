//! The charts and figures of one series.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::view::{Onset, SeriesView, State};
use crate::model::{Arm, Figure, Kind, Quantity, Series, SignalGroup, SignalStatus, epoch_seconds};
use crate::report::episodes::Past;
use crate::report::trend::Plotted;
use crate::report::{Chart, Colour, Digest, Line, Mark, Rule, Unit, XAxis};
use crate::signal::Signal;

/// The line that a signal's baseline belongs to.
pub fn watched(signal: SignalGroup, on_step: bool) -> Plotted {
    match signal {
        SignalGroup::Overhead | SignalGroup::BatchOverhead => Plotted(signal.figure(), Arm::Constrained),
        SignalGroup::Decode if on_step => Plotted(Figure::STEP, Arm::Control),
        _ => Plotted(signal.figure(), Arm::Control),
    }
}

/// A signal's baseline, in the unit of its line.
pub fn baseline(status: &SignalStatus) -> Option<(Plotted, f64)> {
    let (line, baseline) = (watched(status.signal, status.on_step), status.baseline?);
    Some((line, if line.0 == Figure::STEP { baseline.recip() } else { baseline }))
}

fn past<'a>(digest: &'a Digest, series: &Series) -> Option<&'a Past> {
    digest.replicas.get(&(series.target.clone(), series.replica.clone()))
}

/// The regressions that the events tell of, the newest first.
pub fn onsets(digest: &Digest, series: &Series) -> impl Iterator<Item = Onset> {
    let all = past(digest, series).into_iter().flat_map(|past| past.regressions.iter().rev());
    all.filter(|found| (&found.event.probe, &found.event.workload) == (&series.probe, &series.workload)).filter_map(
        |found| {
            let state = State::after(found.end.as_ref().map(|end| end.how));
            Some(Onset { signal: found.event.signal?, since: found.since, ended: found.ended(), state })
        },
    )
}

/// Those that were measured, each with its name.
pub fn figures(series: &Series, value: impl Fn(Plotted) -> Option<f64>) -> Vec<String> {
    let named = [
        ("overhead", Plotted::OVERHEAD),
        ("control", Plotted(Figure::SPEED, Arm::Control)),
        ("constrained", Plotted(Figure::SPEED, Arm::Constrained)),
        ("RTF", Plotted::RTF),
        (if series.kind == Kind::Tts { "first audio" } else { "TTFT" }, Plotted(Figure::TTFT, Arm::Control)),
    ];
    named.into_iter().filter_map(|(name, line)| Some(format!("{name} {}", line.show(value(line)?)))).collect()
}

/// Nothing for a series with no figure at all. `baseline` names the dashed lines.
pub fn charts(view: &SeriesView<'_>, digest: &Digest, baseline: &str) -> Option<Markup> {
    let (trend, kind) = (&digest.series.get(view.series)?.trend, view.series.kind);
    let chart = |&figure: &&'static Figure| {
        let title = if figure == Figure::TTFT && kind == Kind::Tts { "Time to first audio" } else { figure.chart? };
        let mean = || trend.mean(Plotted(figure, Arm::Control), i64::MAX);
        if (figure == Figure::BAD_ANSWERS && mean()? == 0.0)
            || (figure == Figure::TOKENS_PER_STEP && !Signal::Speculation.matters_at(-mean()?.ln()))
        {
            return None;
        }
        let lines = Plotted::lines(figure).filter(|line| kind.is_constrained() || line.1 == Arm::Control);
        let (mut chart, named) = (Chart::new(title, XAxis::Time, unit(figure)), lines.clone().count() > 1);
        for line in lines {
            let colour = Colour::Arm(line.1);
            let name = if named { line.1.to_string() } else { String::new() };
            chart.lines.push(Line { name, colour, points: trend.points(line), dots: false });
            chart.rules.extend(normal(view, line).map(|y| Rule { name: baseline.into(), colour, y }));
        }
        chart.marks = marks(view, digest, figure);
        chart.from_zero |= figure == Figure::TTFT && kind != Kind::Tts;
        (!chart.is_empty()).then_some(chart)
    };
    let charts: Vec<Chart> = Figure::ALL.iter().filter_map(chart).collect();
    (!charts.is_empty()).then(|| html! { div.charts { @for chart in charts { (chart) } } })
}

fn unit(figure: &Figure) -> Unit {
    match figure.quantity {
        Quantity::Time => Unit::Seconds,
        Quantity::Speed => Unit::Named("tok/s"),
        Quantity::Share => Unit::Share,
        Quantity::Number if figure == Figure::TOKENS_PER_STEP => Unit::Named("(higher is better)"),
        Quantity::Number => Unit::Named("(lower is better)"),
    }
}

fn normal(view: &SeriesView<'_>, line: Plotted) -> Option<f64> {
    if line.1 == Arm::Constrained && [Figure::SPEED, Figure::STEP].contains(&line.0) {
        let (control, kept) = (normal(view, Plotted(line.0, Arm::Control))?, 1.0 - normal(view, Plotted::OVERHEAD)?);
        return Some(if line.0 == Figure::STEP { control / kept } else { control * kept });
    }
    view.baselines.iter().find(|(watched, _)| *watched == line).map(|(_, baseline)| *baseline)
}

/// Whether a regression of this signal shows in this figure.
fn shows(figure: &Figure, signal: SignalGroup) -> bool {
    let is_pace = [Figure::SPEED, Figure::STEP].contains(&figure);
    let is_of_masks = figure == Figure::MASK && signal == SignalGroup::BatchOverhead;
    signal.figure() == figure
        || is_of_masks
        || (is_pace && matches!(signal, SignalGroup::Overhead | SignalGroup::Decode))
}

fn marks(view: &SeriesView<'_>, digest: &Digest, figure: &Figure) -> Vec<Mark> {
    let of_one_day = digest.series.get(view.series).is_some_and(|found| (found.last.time - found.first).num_days() < 1);
    let form = if of_one_day { "%H:%M:%S" } else { "%-d %b %H:%M" };
    let onsets = view.onsets.iter().filter(|onset| shows(figure, onset.signal)).map(|onset| Mark {
        name: format!("onset {}", onset.since.format(form)),
        x: epoch_seconds(onset.since),
        until: Some(onset.ended.map_or(f64::INFINITY, epoch_seconds)),
    });
    let changes = past(digest, view.series).into_iter().flat_map(|past| {
        let is_apart = |time: &&DateTime<Utc>| {
            past.version_changes.iter().all(|other| (*other - **time).num_minutes().abs() >= 10)
        };
        let others = past.server_changes.iter().filter(is_apart).map(|time| ("server changed", time));
        past.version_changes.iter().map(|time| ("new version", time)).chain(others)
    });
    onsets.chain(changes.map(|(name, &time)| Mark { name: name.into(), x: epoch_seconds(time), until: None })).collect()
}

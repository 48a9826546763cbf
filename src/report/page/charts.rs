//! The charts and figures of one series.

use maud::{Markup, html};

use super::view::{Onset, SeriesView};
use crate::model::{Arm, Kind, Series, Signal, epoch_seconds};
use crate::report::digest::Past;
use crate::report::trend::Figure;
use crate::report::{Chart, Colour, Digest, Line, Mark, Rule, Unit, XAxis, percent};

/// The figure that a signal's baseline is in.
pub fn watched(signal: Signal) -> Figure {
    match signal {
        Signal::Overhead => Figure::Overhead,
        Signal::Decode => Figure::Speed(Arm::Control),
        Signal::Ttft => Figure::Ttft(Arm::Control),
        Signal::Rtf => Figure::Rtf,
    }
}

fn past<'a>(digest: &'a Digest, series: &Series) -> Option<&'a Past> {
    digest.replicas.get(&(series.target.clone(), series.replica.clone()))
}

/// The regressions that the events tell of, the newest first.
pub fn onsets(digest: &Digest, series: &Series) -> impl Iterator<Item = Onset> {
    let all = past(digest, series).into_iter().flat_map(|past| past.regressions.iter().rev());
    all.filter(|found| (&found.event.probe, &found.event.workload) == (&series.probe, &series.workload))
        .filter_map(|found| Some(Onset { signal: found.event.signal?, since: found.since, ended: found.ended }))
}

pub fn show(figure: Figure, value: f64) -> String {
    let like = match figure {
        Figure::Speed(_) => Signal::Decode,
        Figure::Ttft(_) => Signal::Ttft,
        Figure::Overhead => Signal::Overhead,
        Figure::Rtf => Signal::Rtf,
    };
    like.in_unit(value, percent)
}

/// Those that were measured, each with its name.
pub fn figures(series: &Series, value: impl Fn(Figure) -> Option<f64>) -> Vec<String> {
    let named = [
        ("overhead", Figure::Overhead),
        ("control", Figure::Speed(Arm::Control)),
        ("constrained", Figure::Speed(Arm::Constrained)),
        ("RTF", Figure::Rtf),
        (if series.kind == Kind::Tts { "first audio" } else { "TTFT" }, Figure::Ttft(Arm::Control)),
    ];
    named.into_iter().filter_map(|(name, figure)| Some(format!("{name} {}", show(figure, value(figure)?)))).collect()
}

/// Nothing for a series with no figure at all. `baseline` names the dashed lines.
pub fn charts(view: &SeriesView<'_>, digest: &Digest, baseline: &str) -> Option<Markup> {
    let trend = &digest.series.get(view.series)?.trend;
    let paired = view.series.kind.is_constrained();
    let chart = |title, unit, figures: &[Figure], signals: &[Signal]| {
        let figures = figures.iter().filter(|&&figure| paired || arm(figure) == Arm::Control);
        let (mut chart, named) = (Chart::new(title, XAxis::Time, unit), figures.clone().count() > 1);
        for &figure in figures {
            let colour = Colour::Arm(arm(figure));
            let name = if named { arm(figure).to_string() } else { String::new() };
            chart.lines.push(Line { name, colour, points: trend.points(figure), dots: false });
            chart.rules.extend(normal(view, figure).map(|y| Rule { name: baseline.into(), colour, y }));
        }
        chart.marks = marks(view, digest, signals);
        chart
    };
    let both = |figure: fn(Arm) -> Figure| [figure(Arm::Control), figure(Arm::Constrained)];
    let charts = if view.series.kind == Kind::Tts {
        vec![
            chart("Real-time factor", Unit::Named("(lower is better)"), &[Figure::Rtf], &[Signal::Rtf]),
            chart("Time to first audio", Unit::Seconds, &both(Figure::Ttft), &[Signal::Ttft]),
        ]
    } else {
        let speed = chart("Speed", Unit::Named("tok/s"), &both(Figure::Speed), &[Signal::Overhead, Signal::Decode]);
        let overhead = paired.then(|| chart("Overhead", Unit::Share, &[Figure::Overhead], &[Signal::Overhead]));
        let ttft = Chart { from_zero: true, ..chart("TTFT", Unit::Seconds, &both(Figure::Ttft), &[Signal::Ttft]) };
        [Some(speed), overhead, Some(ttft)].into_iter().flatten().collect()
    };
    (!charts.iter().all(Chart::is_empty)).then(|| html! { div.charts { @for chart in charts { (chart) } } })
}

/// Whose colour a figure takes.
fn arm(figure: Figure) -> Arm {
    match figure {
        Figure::Speed(arm) | Figure::Ttft(arm) => arm,
        Figure::Overhead => Arm::Constrained,
        Figure::Rtf => Arm::Control,
    }
}

fn normal(view: &SeriesView<'_>, figure: Figure) -> Option<f64> {
    if figure == Figure::Speed(Arm::Constrained) {
        return Some(normal(view, Figure::Speed(Arm::Control))? * (1.0 - normal(view, Figure::Overhead)?));
    }
    view.baselines.iter().find(|(signal, _)| watched(*signal) == figure).map(|(_, baseline)| *baseline)
}

fn marks(view: &SeriesView<'_>, digest: &Digest, signals: &[Signal]) -> Vec<Mark> {
    let of_one_day = digest.series.get(view.series).is_some_and(|found| (found.last.time - found.first).num_days() < 1);
    let form = if of_one_day { "%H:%M:%S" } else { "%-d %b %H:%M" };
    let onsets = view.onsets.iter().filter(|onset| signals.contains(&onset.signal)).map(|onset| Mark {
        name: format!("onset {}", onset.since.format(form)),
        x: epoch_seconds(onset.since),
        until: Some(onset.ended.map_or(f64::INFINITY, epoch_seconds)),
    });
    let changes = past(digest, view.series).into_iter().flat_map(|past| &past.version_changes);
    onsets
        .chain(changes.map(|&time| Mark { name: "new version".into(), x: epoch_seconds(time), until: None }))
        .collect()
}

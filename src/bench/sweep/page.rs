//! A sweep as one HTML file.

use maud::{Markup, html};

use super::tables::Table;
use super::{Cell, Figures, Search, Sweep};
use crate::model::Arm;
use crate::report::{Chart, Colour, Line, Point, Rule, Unit, XAxis, document};

/// More lines go in another chart, so that no two in one chart share a colour.
const MOST_LINES: usize = 5;

/// A setting that a sweep may vary.
#[derive(Clone, Copy)]
enum Varied {
    Concurrency,
    Rate,
    Share,
}

type Plotted = (&'static str, Unit, fn(&Figures) -> Option<f64>);
const PLOTTED: [Plotted; 7] = [
    ("Mean TPOT", Unit::Seconds, |figures| figures.mean_tpot_seconds),
    ("Mean TTFT", Unit::Seconds, |figures| figures.mean_ttft_seconds),
    ("Output throughput", Unit::Named("tok/s"), |figures| figures.output_throughput),
    ("Mean RTF", Unit::Named(""), |figures| figures.mean_rtf),
    ("Mean time to first sound", Unit::Seconds, |figures| figures.mean_first_audible_seconds),
    ("Underrun, 99th percentile", Unit::Seconds, |figures| figures.p99_underrun_seconds),
    ("Replies without a gap", Unit::Share, |figures| figures.gapless_share),
];

impl Varied {
    fn of(self, cell: &Cell) -> Option<f64> {
        match self {
            Self::Concurrency => cell.concurrency.map(f64::from),
            Self::Rate => cell.request_rate,
            Self::Share => Some(cell.structured_share * 100.0),
        }
    }

    fn axis(self) -> XAxis {
        match self {
            Self::Concurrency => XAxis::Log("concurrency".into()),
            Self::Rate => XAxis::Log("requests a second".into()),
            Self::Share => XAxis::Linear("structured share (%)".into()),
        }
    }

    /// The name of the line that a cell lies on: its own, without this setting.
    fn line_of(self, cell: &Cell) -> String {
        let cell = cell.clone();
        match self {
            Self::Concurrency => Cell { concurrency: None, ..cell },
            Self::Rate => Cell { request_rate: None, ..cell },
            Self::Share => Cell { structured_share: 1.0, ..cell },
        }
        .to_string()
    }
}

impl Sweep {
    pub fn page(&self) -> String {
        let (varied, warnings) = (self.varied(), self.warnings());
        let lines = self.lines(varied);
        let overheads = lines.chunks(MOST_LINES).map(|lines| overhead_chart(varied, lines));
        let overview = overheads.chain(self.searches.chunks(MOST_LINES).map(search_chart));
        let body = html! {
            header { h1 { @if self.is_of_speech() { "Speech sweep" } @else { "Structured-output sweep" } } span.muted { (self.server) } @if let Some(started) = self.started { span.muted { (started.format("%-d %b %Y %H:%M UTC")) } } }
            section.card { @for sentence in self.conclusion() { p { b { (sentence) } } } @if let Some(limits) = self.limits_sentence() { p { (limits) } } }
            section.card {
                (charts(overview))
                @for table in self.tables() { (html_table(&table)) }
                p.muted { (self.legend()) }
            }
            @if !warnings.is_empty() {
                section.card.warn { h3 { "Warnings" } @for warning in &warnings { p { (warning) } } }
            }
            @for (name, cells) in &lines {
                section.card { h3 { (name) } (charts(PLOTTED.map(|plotted| arms_chart(varied, cells, plotted)))) }
            }
        };
        document("decodewatch sweep", body)
    }

    /// The setting that takes the most values.
    fn varied(&self) -> Varied {
        let values = |varied: &Varied| {
            let values = self.cells.iter().filter_map(|cell| varied.of(cell)).map(f64::to_bits);
            values.collect::<std::collections::BTreeSet<_>>().len()
        };
        [Varied::Share, Varied::Rate, Varied::Concurrency].into_iter().max_by_key(values).unwrap_or(Varied::Concurrency)
    }

    fn lines(&self, varied: Varied) -> Vec<(String, Vec<(f64, &Cell)>)> {
        let mut lines: Vec<(String, Vec<_>)> = Vec::new();
        for (x, cell) in self.cells.iter().filter_map(|cell| Some((varied.of(cell)?, cell))) {
            let name = varied.line_of(cell);
            match lines.iter_mut().find(|(known, _)| *known == name) {
                Some((_, cells)) => cells.push((x, cell)),
                None => lines.push((name, vec![(x, cell)])),
            }
        }
        lines.iter_mut().for_each(|(_, cells)| cells.sort_by(|a, b| a.0.total_cmp(&b.0)));
        lines
    }
}

fn search_chart(searches: &[Search]) -> Chart {
    let mut chart = Chart { from_zero: true, ..Chart::new("Good requests", Varied::Rate.axis(), Unit::Share) };
    for (index, search) in searches.iter().enumerate() {
        let points =
            search.trials.iter().map(|trial| Point { x: trial.request_rate, y: trial.figures.good_share, band: None });
        chart.lines.push(Line {
            name: search.to_string(),
            colour: Colour::Other(index),
            points: points.collect(),
            dots: true,
        });
    }
    let target = searches.first().map(|search| Rule {
        name: "target".into(),
        colour: Colour::Other(MOST_LINES),
        y: search.good_share,
    });
    chart.rules.extend(target);
    chart
}

fn overhead_chart(varied: Varied, lines: &[(String, Vec<(f64, &Cell)>)]) -> Chart {
    let point = |&(x, cell): &(f64, &Cell)| Point {
        x,
        y: cell.cost().map(|cost| cost.ratio),
        band: cell.cost().and_then(|cost| cost.interval).map(|interval| (interval.low, interval.high)),
    };
    let mut chart = Chart { from_zero: true, ..Chart::new("Overhead", varied.axis(), Unit::Share) };
    for (name, cells) in lines.iter().filter(|(_, cells)| cells.iter().any(|(_, cell)| cell.cost().is_some())) {
        let colour = Colour::Other(chart.lines.len());
        chart.lines.push(Line { name: name.clone(), colour, points: cells.iter().map(point).collect(), dots: true });
    }
    chart
}

fn arms_chart(varied: Varied, cells: &[(f64, &Cell)], (title, unit, figure): Plotted) -> Chart {
    let line = |name: &str, arm, side: fn(&Cell) -> Option<&Figures>| {
        let points = cells.iter().map(|&(x, cell)| Point { x, y: side(cell).and_then(figure), band: None });
        Line { name: name.into(), colour: Colour::Arm(arm), points: points.collect(), dots: true }
    };
    let is_paired = cells.iter().any(|(_, cell)| cell.structured.is_some());
    let mut lines = vec![
        line(if is_paired { "control" } else { "measured" }, Arm::Control, |cell| Some(&cell.control)),
        line("structured", Arm::Constrained, |cell| cell.structured.as_ref()),
    ];
    lines.retain(|line| line.points.iter().any(|point| point.y.is_some()));
    Chart { from_zero: true, lines, ..Chart::new(title, varied.axis(), unit) }
}

fn charts(charts: impl IntoIterator<Item = Chart>) -> Markup {
    html! { div.charts { @for chart in charts.into_iter().filter(|chart| !chart.is_empty()) { (chart) } } }
}

fn html_table(Table { header, rows }: &Table) -> Markup {
    html! {
        div.scroll { table {
            tr { @for (at, title) in header.iter().enumerate() { th.num[at > 0] { (title) } } }
            @for row in rows { tr { @for (at, cell) in row.iter().enumerate() { td.num[at > 0] { (cell) } } } }
        } }
    }
}

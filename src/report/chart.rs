//! Line charts as inline SVG, styled by the page shell.
//!
//! The plot stretches to the width that it is given while text and strokes keep their size, so one chart
//! reads on a phone and on a wall with no script.

use std::fmt::Write;

use maud::{Markup, Render, html};

use super::axis::{Axis, Unit};
use crate::model::Arm;

/// The side of the square in which lines are drawn.
const SIDE: f64 = 1000.0;

pub struct Chart {
    pub title: String,
    pub x: XAxis,
    pub unit: Unit,
    /// Whether the y axis takes in zero, however far away the figures are.
    pub from_zero: bool,
    pub lines: Vec<Line>,
    pub rules: Vec<Rule>,
    pub marks: Vec<Mark>,
}

pub enum XAxis {
    /// In seconds since 1970.
    Time,
    /// With its name.
    Linear(String),
    /// With its name. Points at zero or less are left out.
    Log(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colour {
    Arm(Arm),
    /// The nth of the colours that are neither arm's.
    Other(usize),
}

pub struct Line {
    pub name: String,
    pub colour: Colour,
    /// In the order of x.
    pub points: Vec<Point>,
    /// Whether every point gets a dot. One with no neighbour always does.
    pub dots: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub x: f64,
    /// `None` leaves a gap.
    pub y: Option<f64>,
    /// The low and high end of an interval.
    pub band: Option<(f64, f64)>,
}

/// A dashed level line, such as a baseline or an objective.
pub struct Rule {
    pub name: String,
    pub colour: Colour,
    pub y: f64,
}

/// An upright line, such as an onset.
pub struct Mark {
    pub name: String,
    pub x: f64,
    /// Shades the chart in red from `x` to here; infinity is its right edge. Without it the mark is grey.
    pub until: Option<f64>,
}

impl Colour {
    fn class(self) -> &'static str {
        match self {
            Self::Arm(arm) => arm.as_str(),
            Self::Other(index) => ["c0", "c1", "c2", "c3", "c4", "c5"][index % 6],
        }
    }
}

impl Chart {
    pub fn new(title: impl Into<String>, x: XAxis, unit: Unit) -> Self {
        let (lines, rules, marks) = Default::default();
        Self { title: title.into(), x, unit, from_zero: false, lines, rules, marks }
    }

    /// Whether nothing was measured.
    pub fn is_empty(&self) -> bool {
        self.lines.iter().all(|line| self.runs(line).is_empty())
    }

    fn fits(&self, x: f64) -> bool {
        drawable(x) && (x > 0.0 || !matches!(self.x, XAxis::Log(_)))
    }

    /// The stretches of a line between its gaps.
    fn runs<'a>(&self, line: &'a Line) -> Vec<&'a [Point]> {
        let runs = line.points.split(|point| !(self.fits(point.x) && point.y.is_some_and(drawable)));
        runs.filter(|run| !run.is_empty()).collect()
    }

    fn plane(&self) -> Option<Plane> {
        let points = self.lines.iter().flat_map(|line| &line.points);
        let mut xs: Vec<f64> = points.map(|point| point.x).filter(|&x| self.fits(x)).collect();
        xs.sort_by(f64::total_cmp);
        let x = match self.x {
            XAxis::Time => Axis::time(*xs.first()?, *xs.last()?),
            XAxis::Linear(_) => Axis::linear(*xs.first()?, *xs.last()?),
            XAxis::Log(_) => Axis::log(&xs),
        };
        let drawn = || self.lines.iter().flat_map(|line| self.runs(line)).flatten();
        let (low, high) = extent(drawn().filter_map(|point| point.y))?;
        // A wild interval is cut off, or it would flatten the lines.
        let reach = (high - low).max(0.25 * high.abs());
        let bands = drawn().filter_map(|point| point.band).flat_map(<[f64; 2]>::from);
        let bands = bands.map(|y| y.clamp(if low < 0.0 { low - reach } else { (low - reach).max(0.0) }, high + reach));
        let levels = self.rules.iter().map(|rule| rule.y).chain(self.from_zero.then_some(0.0));
        let (low, high) = extent(bands.chain(levels).chain([low, high]))?;
        Some(Plane { x, y: Axis::of_values(low, high, self.unit) })
    }

    fn legend(&self) -> Markup {
        let lines = self.lines.iter().filter(|line| !line.name.is_empty());
        let rules = self.rules.iter().enumerate();
        html! {
            span.legend {
                @for line in lines { span { i class=(line.colour.class()) {} (line.name) } }
                @for (index, rule) in rules {
                    @let alike = |other: &&Rule| other.name == rule.name;
                    @if !self.rules[..index].iter().any(|other| alike(&other)) {
                        @let shared = self.rules.iter().filter(alike).count() > 1;
                        span { i class={ "dashed " @if !shared { (rule.colour.class()) } } {} (rule.name) }
                    }
                }
            }
        }
    }

    fn plot(&self, plane: &Plane) -> Markup {
        html! {
            svg.plot role="img" aria-label=(self.title) {
                (plane.grid())
                (plane.marks(&self.marks))
                svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" {
                    @for line in &self.lines { (plane.line(line, &self.runs(line))) }
                }
                @for rule in self.rules.iter().filter(|rule| drawable(rule.y)) {
                    @let y = share(1.0 - plane.y.place(rule.y));
                    line class={ "rule " (rule.colour.class()) } x2="100%" y1=(y) y2=(y) {}
                }
            }
        }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        html! {
            figure.chart {
                figcaption {
                    b { (self.title) @if let Unit::Named(unit) = self.unit { " " small { (unit) } } }
                    (self.legend())
                }
                @if let Some(plane) = self.plane() {
                    (self.plot(&plane))
                    @if let XAxis::Linear(name) | XAxis::Log(name) = &self.x { div.axis-name { (name) } }
                } @else {
                    div.no-data { "Not measured" }
                }
            }
        }
    }
}

struct Plane {
    x: Axis,
    y: Axis,
}

impl Plane {
    fn grid(&self) -> Markup {
        html! {
            @for (value, label) in &self.y.ticks {
                @let y = share(1.0 - self.y.place(*value));
                line.grid x2="100%" y1=(y) y2=(y) {}
                text.y x="-6" y=(y) dy="4" { (label) }
            }
            @for (value, label) in &self.x.ticks {
                text.x x=(share(self.x.place(*value))) y="100%" dy="17" { (label) }
            }
        }
    }

    /// A name is left to the tooltip where it would run into another.
    fn marks(&self, marks: &[Mark]) -> Markup {
        let mut named: Vec<f64> = Vec::new();
        html! {
            @for mark in marks {
                @let from = self.x.place(mark.x);
                @let to = mark.until.map_or(from, |until| self.x.place(until));
                @if from <= 1.0 && to >= 0.0 {
                    g.mark.onset[mark.until.is_some()] {
                        title { (mark.name) }
                        @if to > from {
                            rect x=(share(from)) width=(share(to.min(1.0) - from.max(0.0))) height="100%" {}
                        }
                        @if from >= 0.0 {
                            line x1=(share(from)) x2=(share(from)) y2="100%" {}
                            @if named.iter().all(|other| (other - from).abs() > 0.45) {
                                @let () = named.push(from);
                                @let anchor = if from > 0.8 { "end" } else if from < 0.2 { "start" } else { "middle" };
                                text x=(share(from)) y="-5" text-anchor=(anchor) { (mark.name) }
                            }
                        }
                    }
                }
            }
        }
    }

    fn line(&self, line: &Line, runs: &[&[Point]]) -> Markup {
        let (mut stroke, mut dots, mut bands) = (String::new(), String::new(), String::new());
        for run in runs {
            let points = || run.iter().filter_map(|point| Some((point.x, point.y?)));
            self.trace(&mut stroke, points());
            if line.dots || run.len() == 1 {
                points().for_each(|point| self.trace(&mut dots, [point, point].into_iter()));
            }
            let unbanded = |point: &Point| !point.band.is_some_and(|(low, high)| drawable(low) && drawable(high));
            for banded in run.split(unbanded) {
                let ends = banded.iter().filter_map(|point| Some((point.x, point.band?)));
                let lows = ends.clone().map(|(x, (low, _))| (x, low));
                self.trace(&mut bands, lows.chain(ends.rev().map(|(x, (_, high))| (x, high))));
            }
        }
        html! {
            g class=(line.colour.class()) {
                @for (class, path) in [("band", bands), ("line", stroke), ("dots", dots)] {
                    @if !path.is_empty() { path class=(class) d=(path) {} }
                }
            }
        }
    }

    fn trace(&self, path: &mut String, points: impl Iterator<Item = (f64, f64)>) {
        for (index, (x, y)) in points.enumerate() {
            let [x, y] = [self.x.place(x), 1.0 - self.y.place(y)].map(|place| (place.clamp(0.0, 1.0) * SIDE).round());
            let _ = write!(path, "{}{} {}", if index == 0 { 'M' } else { ' ' }, x as u32, y as u32);
        }
    }
}

/// Small enough that an axis can be worked out, which NaN is not.
fn drawable(value: f64) -> bool {
    value.abs() < 1e15
}

fn extent(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let values = values.filter(|&value| drawable(value));
    values.map(|value| (value, value)).reduce(|(low, high), (value, _)| (low.min(value), high.max(value)))
}

fn share(place: f64) -> String {
    format!("{:.1}%", place.clamp(0.0, 1.0) * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(x: XAxis, ys: &[Option<f64>]) -> Chart {
        let points = (0..).zip(ys).map(|(x, &y)| Point { x: f64::from(x), y, band: None }).collect();
        let line = Line { name: "<b>a".into(), colour: Colour::Arm(Arm::Control), points, dots: false };
        Chart { lines: vec![line], ..Chart::new("Speed", x, Unit::Named("tok/s")) }
    }

    #[test]
    fn what_was_not_measured_is_a_gap_and_a_lone_point_is_a_dot() {
        let svg = chart(XAxis::Time, &[Some(0.0), Some(10.0), None, Some(f64::NAN), Some(20.0)]).render().0;
        assert!(svg.contains(r#"class="line" d="M0 1000 250 500M1000 0""#), "{svg}");
        assert!(svg.contains(r#"class="dots" d="M1000 0 1000 0""#), "{svg}");
        assert!(svg.contains("&lt;b&gt;a"), "{svg}");
        assert!(chart(XAxis::Time, &[None]).render().0.contains("Not measured"));
    }

    #[test]
    fn a_regression_is_shaded_only_within_the_chart() {
        let mut chart = chart(XAxis::Linear("n".into()), &[Some(1.0); 5]);
        let mark = |name: &str, x, until| Mark { name: name.into(), x, until: Some(until) };
        chart.marks = vec![mark("gone", -9.0, -5.0), mark("early", -2.0, 1.0), mark("late", 3.0, f64::INFINITY)];
        let svg = chart.render().0;
        assert!(svg.contains(r#"x="0.0%" width="25.0%""#) && svg.contains(r#"x="75.0%" width="25.0%""#), "{svg}");
        assert!(svg.contains("late</text>") && !svg.contains("early</text>") && !svg.contains("gone"), "{svg}");
    }

    #[test]
    fn no_figure_spoils_the_drawing() {
        let figures = [0.0, -0.0, -3.0, 1e-300, 1e14, f64::MAX, f64::NEG_INFINITY, f64::NAN];
        for (a, b) in figures.into_iter().flat_map(|a| figures.map(|b| (a, b))) {
            for x in [XAxis::Time, XAxis::Linear("n".into()), XAxis::Log("n".into())] {
                let mut chart = chart(x, &[Some(a), Some(b)]);
                chart.lines[0].points.push(Point { x: a, y: Some(b), band: Some((a, b)) });
                chart.rules.push(Rule { name: "limit".into(), colour: Colour::Other(9), y: a });
                chart.marks.push(Mark { name: "onset".into(), x: a, until: Some(b) });
                let svg = chart.render().0;
                assert!(!svg.contains("NaN") && !svg.contains("inf"), "{a}, {b}: {svg}");
            }
        }
    }
}

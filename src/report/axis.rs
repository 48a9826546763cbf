//! Where a chart's axis begins and ends, and its ticks.

use chrono::{DateTime, Utc};

/// What the figures of a chart are in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    /// Shown as milliseconds where that is shorter.
    Seconds,
    /// From 0 to 1, shown in percent.
    Share,
    /// Such as `tok/s`; may be empty.
    Named(&'static str),
}

pub struct Axis {
    low: f64,
    high: f64,
    log: bool,
    pub ticks: Vec<(f64, String)>,
}

const DAY: f64 = 86_400.0;
/// More labels than this collide on a phone.
const MOST_TICKS: f64 = 5.0;

impl Axis {
    /// From 0 at the low end to 1 at the high end.
    pub fn place(&self, value: f64) -> f64 {
        let scale = |value: f64| if self.log { value.ln() } else { value };
        let (low, high) = (scale(self.low), scale(self.high));
        if high > low { (scale(value) - low) / (high - low) } else { 0.5 }
    }

    /// Widened to round figures, and so far that mere noise does not fill the chart.
    pub fn of_values(low: f64, high: f64, unit: Unit) -> Self {
        let size = low.abs().max(high.abs());
        let least = if unit == Unit::Share { 0.1 } else { Some(0.2 * size).filter(|&span| span > 1e-9).unwrap_or(1.0) };
        let slack = (least - (high - low)).max(0.0) / 2.0;
        let floor = if low >= 0.0 { 0.0 } else { f64::MIN };
        let ceiling = if unit == Unit::Share && high <= 1.0 { 1.0 } else { f64::MAX };
        let (low, high) = ((low - slack).max(floor), (high + slack).min(ceiling));
        let step = round_step((high - low) / 4.0);
        let (low, high) = ((low / step + 1e-9).floor() * step, (high / step - 1e-9).ceil() * step);
        let (factor, suffix) = match unit {
            Unit::Seconds if low.abs().max(high.abs()) < 1.0 => (1e3, " ms"),
            Unit::Seconds => (1.0, " s"),
            Unit::Share => (100.0, "%"),
            Unit::Named(_) => (1.0, ""),
        };
        let ticks = multiples(low, high, step).map(|value| (value, number(value * factor) + suffix));
        Self { low, high, log: false, ticks: ticks.collect() }
    }

    pub fn linear(low: f64, high: f64) -> Self {
        let ticks = if high > low { multiples(low, high, round_step((high - low) / 6.0)).collect() } else { vec![low] };
        Self { low, high, log: false, ticks: ticks.into_iter().map(|value| (value, number(value))).collect() }
    }

    /// Ticks stand at the measured values, as far as there is room. `values` are positive and in order.
    pub fn log(values: &[f64]) -> Self {
        let (low, high) = (values.first().copied().unwrap_or(1.0), values.last().copied().unwrap_or(1.0));
        let mut axis = Self { low, high, log: true, ticks: Vec::new() };
        for &value in values {
            if axis.ticks.last().is_none_or(|(last, _)| axis.place(value) - axis.place(*last) > 0.12) {
                // Three digits, since a search measures at rates such as 113.1371.
                let unit = 10f64.powf(value.log10().floor() - 2.0).min(1.0);
                axis.ticks.push((value, number((value / unit).round() * unit)));
            }
        }
        axis
    }

    /// In seconds since 1970.
    pub fn time(low: f64, high: f64) -> Self {
        let minutes = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 180.0, 360.0, 720.0].map(|count| count * 60.0);
        let days = [1.0, 2.0, 4.0, 7.0, 14.0, 30.0, 60.0].map(|count| count * DAY);
        let (low, high) = if high - low < 2.0 { (low - 1.0, high + 1.0) } else { (low, high) };
        let least = (high - low) / MOST_TICKS;
        let mut steps = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0].into_iter().chain(minutes).chain(days);
        let step = steps.find(|&step| step >= least).unwrap_or_else(|| round_step(least / DAY) * DAY);
        let label = |at: f64| {
            let form = match step {
                _ if step > 60.0 * DAY => "%b %Y",
                _ if step < 60.0 => "%H:%M:%S",
                _ if at % DAY == 0.0 => "%-d %b",
                _ => "%H:%M",
            };
            Some((at, DateTime::<Utc>::from_timestamp(at as i64, 0)?.format(form).to_string()))
        };
        Self { low, high, log: false, ticks: multiples(low, high, step).filter_map(label).collect() }
    }
}

/// The next 1, 2 or 5 times a power of ten.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= least * 0.999).unwrap_or(10.0 * power)
}

fn multiples(low: f64, high: f64, step: f64) -> impl Iterator<Item = f64> {
    let first = (low / step - 1e-9).ceil();
    (0..12).map(move |count| (first + f64::from(count)) * step).take_while(move |&value| value <= high + step * 1e-6)
}

/// Without trailing zeros, and short enough for a margin.
fn number(value: f64) -> String {
    let (value, suffix) = match value.abs() {
        size if size >= 1e9 => return format!("{value:.1e}"),
        size if size >= 1e6 => (value / 1e6, "M"),
        size if size >= 1e4 => (value / 1e3, "k"),
        _ => (value, ""),
    };
    // Adding zero turns −0 into 0.
    format!("{}{suffix}", (value * 1e4).round() / 1e4 + 0.0).replace('-', "−")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> String {
        axis.ticks.into_iter().map(|(_, label)| label).collect::<Vec<_>>().join("|")
    }

    #[test]
    fn ticks_are_round_and_carry_their_unit() {
        for (axis, want) in [
            (Axis::of_values(0.021, 0.058, Unit::Seconds), "20 ms|30 ms|40 ms|50 ms|60 ms"),
            (Axis::of_values(0.0, 1.4, Unit::Seconds), "0 s|0.5 s|1 s|1.5 s"),
            (Axis::of_values(-0.08, 0.27, Unit::Share), "−10%|0%|10%|20%|30%"),
            (Axis::of_values(1.0, 1.0, Unit::Share), "94%|96%|98%|100%"),
            (Axis::of_values(50.0, 50.0, Unit::Named("tok/s")), "45|50|55"),
            (Axis::linear(0.0, 30_000.0), "0|5000|10k|15k|20k|25k|30k"),
            (Axis::log(&[1.0, 4.0, 5.0, 16.0, 64.0]), "1|4|16|64"),
            (Axis::log(&[0.35355, 22.6274, 113.1371, 1024.0]), "0.354|22.6|113|1024"),
            (Axis::time(7.0, 50.0), "00:00:10|00:00:20|00:00:30|00:00:40|00:00:50"),
            (Axis::time(0.5 * DAY, 1.5 * DAY), "12:00|18:00|2 Jan|06:00|12:00"),
            (Axis::time(0.0, 30.0 * DAY), "1 Jan|8 Jan|15 Jan|22 Jan|29 Jan"),
        ] {
            assert_eq!(labels(axis), want);
        }
    }
}

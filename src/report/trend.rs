//! One series over time, thinned to a bounded number of points.

use std::sync::LazyLock;

use super::chart::Point;
use crate::model::{Arm, Figure, Round};

const MOST_POINTS: usize = 160;
/// A wait this many times the usual one is drawn as a gap.
const GAP: f64 = 4.0;

/// One line of a chart: a figure, and the arm that it is of or takes its colour from.
#[derive(Clone, Copy, PartialEq)]
pub struct Plotted(pub &'static Figure, pub Arm);

/// The lines of every figure that has a chart.
static PLOTTED: LazyLock<Vec<Plotted>> = LazyLock::new(|| {
    Figure::ALL.iter().filter(|figure| figure.chart.is_some()).flat_map(|figure| Plotted::lines(figure)).collect()
});

impl Plotted {
    pub const OVERHEAD: Self = Self(Figure::OVERHEAD, Arm::Constrained);
    pub const RTF: Self = Self(Figure::RTF, Arm::Control);

    /// One for each arm, or the only one.
    pub fn lines(figure: &'static Figure) -> impl Iterator<Item = Self> + Clone {
        let is_of_constraint = [Figure::OVERHEAD, Figure::BATCH_OVERHEAD, Figure::MASK].contains(&figure);
        let only = if is_of_constraint { Arm::Constrained } else { Arm::Control };
        Arm::ALL.iter().filter(move |&&arm| figure.is_of_each_arm() || arm == only).map(move |&arm| Self(figure, arm))
    }

    /// A discarded round has no figures.
    pub fn of(self, round: &Round) -> Option<f64> {
        self.0.of(round, self.1).filter(|&value| !round.discarded && (value as f32).is_finite())
    }

    pub fn show(self, value: f64) -> String {
        self.0.quantity.show(value, super::percent)
    }
}

/// Rounds share a bucket by their time. Whenever there are too many buckets, their width doubles.
#[derive(Default)]
pub struct Trend {
    /// A bucket is two to the power of this many milliseconds wide.
    doublings: u32,
    buckets: Vec<Bucket>,
}

struct Bucket {
    /// In milliseconds since 1970.
    first: i64,
    last: i64,
    /// One for each of [`PLOTTED`].
    figures: Box<[Spread]>,
}

#[derive(Clone, Copy, Default)]
struct Spread {
    count: u32,
    mean: f32,
    low: f32,
    high: f32,
}

impl Spread {
    fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count = self.count.saturating_add(other.count);
            self.mean += (other.mean - self.mean) * (other.count as f32 / self.count as f32);
            (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
        }
    }
}

impl Bucket {
    fn merge(&mut self, other: &Self) {
        (self.first, self.last) = (self.first.min(other.first), self.last.max(other.last));
        self.figures.iter_mut().zip(&other.figures).for_each(|(spread, other)| spread.merge(*other));
    }

    fn spread(&self, figure: Plotted) -> Option<Spread> {
        let mut spreads = PLOTTED.iter().copied().zip(self.figures.iter().copied());
        spreads.find(|(found, spread)| *found == figure && spread.count > 0).map(|(_, spread)| spread)
    }

    fn x(&self) -> f64 {
        self.first.midpoint(self.last) as f64 / 1e3
    }
}

impl Trend {
    pub fn add(&mut self, round: &Round) {
        let one = |value: f64| Spread { count: 1, mean: value as f32, low: value as f32, high: value as f32 };
        let figures = PLOTTED.iter().map(|figure| figure.of(round).map(one).unwrap_or_default()).collect();
        let time = round.time.timestamp_millis();
        let bucket = Bucket { first: time, last: time, figures };
        match self.buckets.binary_search_by_key(&(time >> self.doublings), |old| old.first >> self.doublings) {
            Ok(index) => self.buckets[index].merge(&bucket),
            Err(index) => self.buckets.insert(index, bucket),
        }
        while self.buckets.len() > MOST_POINTS {
            self.doublings += 1;
            self.buckets.dedup_by(|later, earlier| {
                let same = later.first >> self.doublings == earlier.first >> self.doublings;
                if same {
                    earlier.merge(later);
                }
                same
            });
        }
    }

    /// Means, each with the range of its rounds as a band so that thinning hides no spike.
    pub fn points(&self, figure: Plotted) -> Vec<Point> {
        let waits: Vec<f64> = self.buckets.windows(2).map(|pair| pair[1].x() - pair[0].x()).collect();
        let thinned = self.buckets.iter().any(|bucket| bucket.last > bucket.first);
        let mut points = Vec::new();
        for (index, bucket) in self.buckets.iter().enumerate() {
            if index > 0 && is_gap(&waits, index - 1) {
                points.push(Point { x: bucket.x(), y: None, band: None });
            }
            let spread = bucket.spread(figure);
            let band = spread.filter(|_| thinned).map(|spread| (spread.low.into(), spread.high.into()));
            points.push(Point { x: bucket.x(), y: spread.map(|spread| spread.mean.into()), band });
        }
        points
    }

    /// Over the buckets that ended before `until`, in milliseconds since 1970.
    pub fn mean(&self, figure: Plotted, until: i64) -> Option<f64> {
        let mut all = Spread::default();
        let before = self.buckets.iter().filter(|bucket| bucket.last < until);
        before.filter_map(|bucket| bucket.spread(figure)).for_each(|spread| all.merge(spread));
        (all.count > 0).then_some(all.mean.into())
    }
}

/// Judged by the waits nearby, because a schedule can change.
fn is_gap(waits: &[f64], index: usize) -> bool {
    let mut near = waits[index.saturating_sub(4)..waits.len().min(index + 5)].to_vec();
    near.sort_by(f64::total_cmp);
    waits[index] > GAP * near[near.len() / 2]
}

#[cfg(test)]
mod tests {
    use chrono::{DateTime, TimeDelta};

    use super::*;
    use crate::model::{Kind, Series, SpeechSummary};

    fn round(minute: i64, rtf: f64) -> Round {
        let (target, replica, probe, workload) = Default::default();
        let series = Series { target, replica, probe, workload, kind: Kind::Tts };
        let speech = Some(SpeechSummary { rtf: Some(rtf), ..Default::default() });
        Round { speech, ..Round::new(DateTime::UNIX_EPOCH + TimeDelta::minutes(minute), series) }
    }

    fn trend(rounds: impl Iterator<Item = Round>) -> Trend {
        let mut trend = Trend::default();
        rounds.for_each(|round| trend.add(&round));
        trend
    }

    #[test]
    fn a_month_is_thinned_and_keeps_its_one_spike() {
        let trend = trend((0..43_200).map(|minute| round(minute, if minute == 777 { 9.0 } else { 0.5 })));
        let points = trend.points(Plotted::RTF);
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&points.len()), "{}", points.len());
        assert_eq!(points.iter().filter(|point| point.band != Some((0.5, 0.5))).count(), 1);
        assert!(points.iter().any(|point| point.band == Some((0.5, 9.0))));
        assert!((trend.mean(Plotted::RTF, i64::MAX).unwrap() - (0.5 + 8.5 / 43_200.0)).abs() < 1e-5);
        assert_eq!(trend.mean(Plotted::OVERHEAD, i64::MAX), None);
    }

    #[test]
    fn an_outage_and_a_discarded_round_are_gaps_but_a_slower_schedule_is_not() {
        let minutes = (0..20).chain(60..80).chain((1..20).map(|hour| 80 + 60 * hour));
        let trend = trend(minutes.map(|minute| Round { discarded: minute == 5, ..round(minute, 0.5) }));
        let gaps = trend.points(Plotted::RTF).into_iter().filter(|point| point.y.is_none());
        assert_eq!(gaps.map(|point| point.x / 60.0).collect::<Vec<_>>(), [5.0, 60.0]);
    }
}

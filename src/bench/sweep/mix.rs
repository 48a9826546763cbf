//! The throughput that a mix of workloads loses in one batch, by a sweep.
//!
//! Where masks are filled during the forward pass `F`, a step is `max(F, Σ requests × mask)`. So half the share of
//! constrained requests does not cost half as much: below the knee it costs nothing.

use super::{Cell, Figures, Sweep};
use crate::model::spelled_enum;
use crate::report::percent;
use crate::stats::Interval;

/// A measured batch size stands for production's if it is within this factor of it.
const LIKE_SIZE: f64 = 1.25;
/// The same for a share of constrained requests, within this difference.
const LIKE_SHARE: f64 = 0.03;
/// A smaller loss may be anything but masks that outlast the forward pass.
const PAST_THE_KNEE: f64 = 0.1;

spelled_enum! {
    /// What a loss rests on, the surest first.
    pub enum Basis {
        /// The throughput of this very mix.
        Measured = "measured",
        /// The time of a mask, taken from another mix or batch size.
        Knee = "knee",
        /// Each workload's overhead times its share.
        Linear = "linear",
    }
}

/// A share of the throughput.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loss {
    pub ratio: f64,
    pub interval: Option<Interval>,
}

impl Loss {
    /// Applies `of` to the losses, and to each end of their intervals.
    pub fn combine(all: &[Self], of: impl Fn(&[f64]) -> f64) -> Self {
        let at = |end: fn(Interval) -> f64| {
            of(&Vec::from_iter(all.iter().map(|loss| loss.interval.map_or(loss.ratio, end))))
        };
        let ratio = of(&Vec::from_iter(all.iter().map(|loss| loss.ratio)));
        let is_bounded = all.iter().any(|loss| loss.interval.is_some());
        Self { ratio, interval: is_bounded.then(|| Interval { low: at(|of| of.low), high: at(|of| of.high) }) }
    }
}

/// A cell that has an overhead.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub cell: &'a Cell,
    size: f64,
    loss: Loss,
}

impl<'a> Point<'a> {
    fn of(cell: &'a Cell) -> Option<Self> {
        let cost = cell.cost()?;
        // Under a request rate the throughput is that rate's, and shorter answers spend more of it on their prompts.
        let (structured, control) = (cell.structured.as_ref()?, &cell.control);
        let lengths = answer_tokens(structured).zip(answer_tokens(control));
        let compare = cell.request_rate.is_none() && lengths.is_some_and(|(with, without)| is_like(with, without));
        let throughputs = structured.output_throughput.zip(control.output_throughput).filter(|_| compare);
        let ratio = throughputs.map_or(cost.ratio, |(with, without)| 1.0 - with / without);
        // The rounds' scatter is known only of the streams' speed.
        let moved = |of: Interval| Interval { low: of.low + ratio - cost.ratio, high: of.high + ratio - cost.ratio };
        Some(Self {
            cell,
            size: cell.batch_size.filter(|&size| size > 0.0)?,
            loss: Loss { ratio, interval: cost.interval.map(moved) },
        })
    }

    fn requests(&self) -> f64 {
        self.size * self.cell.structured_share
    }
}

impl Sweep {
    /// The cell that says most of a workload at this share and batch size: of the nearest size, the same share or
    /// else the next higher one.
    pub fn nearest(&self, workload: &str, share: f64, batch_size: f64) -> Result<Point<'_>, String> {
        let points = self
            .cells
            .iter()
            .filter(|cell| cell.workload == workload && cell.structured_share > 0.0)
            .filter_map(Point::of);
        let distance = |point: &Point<'_>| {
            let (size, more) = ((point.size / batch_size).ln().abs(), point.cell.structured_share - share);
            (size.max(LIKE_SIZE.ln()), more < -LIKE_SHARE, more.abs(), size)
        };
        let nearest = points.min_by(|a, b| distance(a).partial_cmp(&distance(b)).unwrap_or(std::cmp::Ordering::Equal));
        nearest.ok_or_else(|| {
            format!("the sweep has no overhead of {workload}; measure it, or give --overhead {workload}=SHARE")
        })
    }

    /// `mix` has each workload's share of one batch. Doubts go to `warnings`.
    pub fn loss_of(
        &self,
        mix: &[(&str, f64)],
        batch_size: f64,
        warnings: &mut Vec<String>,
    ) -> Result<(Loss, Basis), String> {
        // The masks of all workloads add up, so each is taken from a cell with that many.
        let constrained = mix.iter().map(|(_, share)| share).sum();
        let points = mix.iter().map(|(workload, _)| self.nearest(workload, constrained, batch_size));
        let points: Vec<Point<'_>> = points.collect::<Result<_, _>>()?;
        for Point { cell, size, .. } in &points {
            warnings.extend(unlike_sizes(&cell.workload, *size, batch_size));
            warnings.extend(cell.warnings.iter().map(|warning| format!("{cell}: {warning}")));
        }
        if let ([point], [(_, share)]) = (&points[..], mix)
            && is_like(point.size, batch_size)
            && (point.cell.structured_share - share).abs() <= LIKE_SHARE
        {
            return Ok((point.loss, Basis::Measured));
        }
        let shares = Vec::from_iter(mix.iter().map(|(workload, share)| format!("{} of {workload}", percent(*share))));
        warnings.push(format!(
            "the sweep did not run {} at batch size {batch_size:.0}, so the result is extrapolated; \
             --structured-output-ratio measures one workload's share",
            shares.join(" beside ")
        ));
        // How many times its cell's constrained requests each workload has.
        let scales =
            Vec::from_iter(points.iter().zip(mix).map(|(point, (_, share))| share * batch_size / point.requests()));
        let overlaps = crate::server::named(&self.server.backend).is_none_or(|backend| backend.may_overlap_masks());
        let losses = Vec::from_iter(points.iter().map(|point| point.loss));
        let mut loss = Loss::combine(&losses, |losses| {
            let (mut masks, mut added) = (0.0, 0.0);
            for ((point, &scale), loss) in points.iter().zip(&scales).zip(losses) {
                let slowdown = (1.0 - loss).max(f64::MIN_POSITIVE).recip();
                match (overlaps, point.loss.ratio >= PAST_THE_KNEE) {
                    (true, true) => masks += scale * slowdown,
                    (true, false) => added += scale.min(1.0) * (slowdown - 1.0),
                    (false, _) => added += scale * (slowdown - 1.0),
                }
            }
            1.0 - (f64::max(masks, 1.0) + added).max(f64::MIN_POSITIVE).recip()
        });
        let hidden = points.iter().zip(&scales).filter(|(point, _)| point.loss.ratio < PAST_THE_KNEE);
        if overlaps && hidden.map(|(_, scale)| scale).sum::<f64>() > LIKE_SIZE {
            warnings.push("production has more constrained requests than the sweep, whose masks were hidden, so there is no upper bound".into());
            loss.interval = Some(Interval { low: loss.interval.map_or(loss.ratio, |of| of.low), high: 1.0 });
        }
        Ok((loss, if overlaps { Basis::Knee } else { Basis::Linear }))
    }
}

/// The mean length of an answer.
fn answer_tokens(figures: &Figures) -> Option<f64> {
    Some(figures.output_throughput? * figures.good_share? / figures.request_goodput?)
}

fn is_like(measured: f64, production: f64) -> bool {
    (measured / production).ln().abs() <= LIKE_SIZE.ln()
}

/// A warning, if an overhead was measured at another batch size than production's.
pub fn unlike_sizes(subject: &str, measured: f64, production: f64) -> Option<String> {
    (!is_like(measured, production)).then(|| {
        format!(
            "{subject} was measured at batch size {measured:.0}, but production runs {production}, and overhead \
             depends on it; sweep with --max-concurrency {production:.0}"
        )
    })
}

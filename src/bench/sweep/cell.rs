//! One load of a sweep, with its constraint and without.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Figures, MAX_BROKEN};
use crate::bench::paired::Paired;
use crate::bench::{Load, Measured, Requests, Session, Timing};
use crate::model::{Conformance, NoOverhead, Shard, Slo};
use crate::report::percent;
use crate::stats::{Distribution, Interval, mean};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub workload: String,
    pub concurrency: Option<u32>,
    pub request_rate: Option<f64>,
    pub structured_share: f64,
    /// The concurrency, or under a rate the mean number of requests in flight.
    pub batch_size: Option<f64>,
    pub rounds: usize,
    pub control: Figures,
    /// The same load with its share of constraints. Text and speech have none.
    pub structured: Option<Figures>,
    pub overhead: Option<Cost>,
    pub no_overhead: Option<NoOverhead>,
    pub warnings: Vec<String>,
}

/// Means over the rounds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cost {
    /// 1 − the speed of the structured load's streams / that of the control's.
    pub ratio: f64,
    pub interval: Option<Interval>,
    pub seconds_per_token: f64,
}

impl Cell {
    pub(super) fn arms(&self) -> impl Iterator<Item = &Figures> {
        self.structured.iter().chain([&self.control])
    }

    /// Its overhead, unless many of its requests failed. An older file may have one even then.
    pub fn cost(&self) -> Option<Cost> {
        self.overhead.filter(|_| !self.arms().any(Figures::has_many_failures))
    }

    /// What a user waits to hear of it.
    pub fn gist(&self) -> String {
        match (self.control.gapless_share, self.cost(), self.no_overhead) {
            (Some(share), ..) => format!("{} played without a gap", percent(share)),
            (_, Some(cost), _) => format!("overhead {}", percent(cost.ratio)),
            (.., Some(why)) => format!("no overhead ({why})"),
            _ => format!("{} completed, {} failed", self.control.completed, self.control.failed),
        }
    }

    /// `load` is one turn's. `None` if it was interrupted before a round was over.
    pub fn measure(
        session: &mut Session,
        requests: &Requests<'_>,
        load: &Load,
        rounds: u32,
        slo: &Slo,
    ) -> Option<Self> {
        let structured = requests.dataset.has_constraints() && load.share_sent() > 0.0;
        // It opens the connections. If it fails, so will the rounds, which say why.
        let _ = session.warm_up(requests, load, load.concurrency.unwrap_or(1).into(), &mut |_| ());
        let paired = Paired::take(rounds, load, |side, load| {
            let load = if side == 0 { Load { structured_share: 0.0, ..load } } else { load };
            if side == 0 || structured {
                session.run(requests, &load, Shard::WHOLE, slo, &mut |_| ())
            } else {
                Measured::default()
            }
        });
        let [control, treated] = paired.pooled();
        let cost = structured.then(|| cost(&paired, &control, &treated));
        let mut warnings = treated.warnings();
        let place = if structured { "in the control, " } else { "" };
        warnings.extend(control.warnings().iter().map(|warning| format!("{place}{warning}")));
        warnings.extend(cost.and_then(Result::err).map(|why| format!("no overhead: {}", why.advice())));
        (paired.rounds() > 0).then(|| Self {
            workload: requests.dataset.name.clone(),
            concurrency: load.concurrency,
            request_rate: load.rate,
            structured_share: if structured { load.share_sent() } else { 0.0 },
            batch_size: batch_size(load, if structured { &treated } else { &control }),
            rounds: paired.rounds(),
            control: Figures::of(&control),
            structured: structured.then(|| Figures::of(&treated)),
            overhead: cost.and_then(Result::ok),
            no_overhead: cost.and_then(Result::err),
            warnings,
        })
    }
}

fn batch_size(load: &Load, measured: &Measured) -> Option<f64> {
    if load.rate.is_none() {
        return Some(measured.peak_in_flight as f64);
    }
    measured.all().histograms.get(&Timing::E2el).map(Distribution::sum).map(|busy| busy / measured.seconds)
}

fn cost(paired: &Paired, control: &Measured, treated: &Measured) -> Result<Cost, NoOverhead> {
    let constrained = &treated.constrained;
    if control.free.completed() == 0 || [control, treated].iter().any(|arm| Figures::of(arm).has_many_failures()) {
        return Err(NoOverhead::Failed);
    }
    if constrained.conformance.of(Conformance::Violated) as f64 > MAX_BROKEN * constrained.completed() as f64 {
        return Err(NoOverhead::Violated);
    }
    // The free requests of a mixed load must not stand in for constrained ones that gave no pace.
    let paces = constrained.pace.mean().map(|_| paired.pairs(|turn| turn.all().pace.mean())).unwrap_or_default();
    let ratios: Vec<f64> = paces.iter().map(|(control, treated)| 1.0 - control / treated).collect();
    match mean(ratios.iter().copied()).zip(mean(paces.iter().map(|(control, treated)| treated - control))) {
        Some((ratio, seconds_per_token)) => Ok(Cost { ratio, interval: Interval::of_mean(&ratios), seconds_per_token }),
        None if control.free.buffered + constrained.buffered > 0 => Err(NoOverhead::Buffered),
        None => Err(NoOverhead::TooFewTokens),
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.workload)?;
        self.concurrency.map_or(Ok(()), |concurrency| write!(f, ", concurrency {concurrency}"))?;
        self.request_rate.map_or(Ok(()), |rate| write!(f, ", {rate} req/s"))?;
        if self.structured.is_some() && self.structured_share < 1.0 {
            write!(f, ", {:.0}% structured", self.structured_share * 100.0)?;
        }
        Ok(())
    }
}

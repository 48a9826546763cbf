//! How many GPUs a traffic mix needs, when some of it is constrained.

use std::fmt;

use serde::Serialize;

use super::{Basis, Loss, Sweep};
use crate::report::{figure, percent, table};
use crate::stats::Interval;

const HOURS_A_MONTH: f64 = 730.0;

/// One workload of the mix.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub workload: String,
    /// Of the output tokens that the same traffic would have as free text.
    pub share: f64,
    /// As it was given, or that of the sweep's nearest cell.
    pub overhead: f64,
    pub overhead_interval: Option<Interval>,
    /// That cell's share of constrained requests. `None` for an overhead that was given.
    pub measured_share: Option<f64>,
    /// Its tokens / those of the same content as free text.
    pub token_expansion: f64,
}

/// Where the traffic runs.
#[derive(Clone, Copy)]
pub struct Fleet<'a> {
    pub free_text_gpus: f64,
    /// With the batch size of production.
    pub sweep: Option<(&'a Sweep, f64)>,
    /// Each workload has replicas of its own, and so has free text.
    pub has_separate_pools: bool,
    pub gpu_hour_price: Option<f64>,
}

/// Replicas that share their batches.
#[derive(Debug, Serialize)]
struct Pool {
    workloads: Vec<String>,
    gpus: u64,
    basis: Option<Basis>,
    #[serde(skip)]
    free_text_gpus: f64,
    #[serde(skip)]
    loss: Loss,
}

#[derive(Debug, Serialize)]
pub struct Capacity {
    gpus: u64,
    /// From the ends of every overhead's interval. The upper end is absent where there is no bound.
    gpus_low: Option<u64>,
    gpus_high: Option<u64>,
    free_text_gpus: f64,
    weighted_overhead: f64,
    /// The least sure of the pools'. `None` if nothing is constrained.
    basis: Option<Basis>,
    token_expansion: f64,
    cost_per_month: Option<f64>,
    extra_cost_per_month: Option<f64>,
    mix: Vec<Part>,
    pools: Vec<Pool>,
    pub warnings: Vec<String>,
}

impl Pool {
    /// `free_share` is the share of all traffic that it serves as free text besides.
    fn of(parts: &[Part], free_share: f64, fleet: Fleet<'_>, warnings: &mut Vec<String>) -> Result<Self, String> {
        let tokens = |part: &Part| part.share * part.token_expansion;
        let all = free_share + parts.iter().map(tokens).sum::<f64>();
        let (swept, given): (Vec<&Part>, Vec<_>) =
            parts.iter().filter(|part| part.share > 0.0).partition(|part| part.measured_share.is_some());
        let losses =
            Vec::from_iter(given.iter().map(|part| Loss { ratio: part.overhead, interval: part.overhead_interval }));
        let weighted = |losses: &[f64]| given.iter().zip(losses).map(|(part, loss)| tokens(part) / all * loss).sum();
        let mut loss = Loss::combine(&losses, weighted);
        let mut basis = given.iter().any(|part| part.workload != "text").then_some(Basis::Linear);
        if let Some((sweep, batch_size)) = fleet.sweep.filter(|_| !swept.is_empty()) {
            let mix = Vec::from_iter(swept.iter().map(|part| (&*part.workload, tokens(part) / all)));
            let (of_sweep, its_basis) = sweep.loss_of(&mix, batch_size, warnings)?;
            (loss, basis) = (Loss::combine(&[loss, of_sweep], |both| both.iter().sum()), basis.max(Some(its_basis)));
        }
        let workloads = parts.iter().map(|part| part.workload.clone()).chain((free_share > 0.0).then(|| "text".into()));
        let pool =
            Self { workloads: workloads.collect(), gpus: 0, basis, free_text_gpus: fleet.free_text_gpus * all, loss };
        Ok(Self { gpus: pool.needed(loss.ratio).ok_or("an overhead must be below 100%")?, ..pool })
    }

    fn needed(&self, lost: f64) -> Option<u64> {
        // A count that is whole but for rounding must not go up by one.
        (lost < 1.0).then(|| (self.free_text_gpus / (1.0 - lost) * (1.0 - 1e-12)).ceil() as u64)
    }
}

impl Capacity {
    /// What the mix leaves over is free text.
    pub fn plan(mix: Vec<Part>, fleet: Fleet<'_>) -> Result<Self, String> {
        let shares: f64 = mix.iter().map(|part| part.share).sum();
        if shares > 1.0 + 1e-6 {
            return Err(format!("the shares of --mix add up to {}, which is more than all traffic", percent(shares)));
        }
        let (free_share, mut warnings) = (if shares < 1.0 - 1e-6 { 1.0 - shares } else { 0.0 }, Vec::new());
        let groups: Vec<(&[Part], f64)> = match fleet.has_separate_pools {
            true => mix
                .chunks(1)
                .map(|part| (part, 0.0))
                .chain((free_share > 0.0).then_some((&[][..], free_share)))
                .collect(),
            false => vec![(&mix, free_share)],
        };
        let pools = groups.into_iter().map(|(parts, free_share)| Pool::of(parts, free_share, fleet, &mut warnings));
        let pools: Vec<Pool> = pools.collect::<Result<_, _>>()?;
        let is_bounded = pools.iter().any(|pool| pool.loss.interval.is_some());
        let end = |end: fn(Interval) -> f64| {
            let needed = |pool: &Pool| pool.needed(pool.loss.interval.map_or(pool.loss.ratio, end));
            pools.iter().try_fold(0_u64, |sum, pool| Some(sum.saturating_add(needed(pool)?))).filter(|_| is_bounded)
        };
        let gpus = pools.iter().map(|pool| pool.gpus).fold(0, u64::saturating_add);
        let without_loss: f64 = pools.iter().map(|pool| pool.free_text_gpus).sum();
        let with_loss: f64 = pools.iter().map(|pool| pool.free_text_gpus / (1.0 - pool.loss.ratio)).sum();
        let monthly = |gpus: f64| fleet.gpu_hour_price.map(|price| gpus * price * HOURS_A_MONTH);
        Ok(Self {
            gpus,
            gpus_low: end(|interval| interval.low),
            gpus_high: end(|interval| interval.high),
            free_text_gpus: fleet.free_text_gpus,
            weighted_overhead: if let [only] = &pools[..] { only.loss.ratio } else { 1.0 - without_loss / with_loss },
            basis: pools.iter().filter_map(|pool| pool.basis).max(),
            token_expansion: 1.0 + mix.iter().map(|part| part.share * (part.token_expansion - 1.0)).sum::<f64>(),
            cost_per_month: monthly(gpus as f64),
            extra_cost_per_month: monthly(gpus as f64 - fleet.free_text_gpus),
            mix,
            pools,
            warnings,
        })
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |part: &Part| {
            let interval =
                part.overhead_interval.map(|range| format!("{} to {}", percent(range.low), percent(range.high)));
            let (expansion, measured) =
                (format!("{:.2}", part.token_expansion), figure(part.measured_share.map(percent)));
            vec![
                part.workload.clone(),
                percent(part.share),
                percent(part.overhead),
                figure(interval),
                measured,
                expansion,
            ]
        };
        let header = ["workload", "share", "overhead", "interval", "swept at a share of", "tokens"];
        writeln!(f, "{}\n", table(&header, 1, self.mix.iter().map(row)))?;
        let basis = self.basis.map(|basis| match basis {
            Basis::Measured => ", as the sweep measured it for this mix",
            Basis::Knee => ", extrapolated: masks cost nothing until together they outlast the forward pass",
            Basis::Linear if self.pools.len() > 1 => {
                ", taking each overhead to be that of a batch of its workload alone"
            }
            Basis::Linear => {
                ", assuming that each workload costs its overhead times its share. On vLLM and SGLang a small share \
                 costs less than that"
            }
        });
        writeln!(f, "Weighted overhead: {}{}", percent(self.weighted_overhead), basis.unwrap_or_default())?;
        for pool in self.pools.iter().filter(|_| self.pools.len() > 1) {
            writeln!(f, "The pool of {}: {} GPUs", pool.workloads.join(", "), pool.gpus)?;
        }
        write!(f, "GPUs needed: {}", self.gpus)?;
        if let Some(low) = self.gpus_low {
            write!(f, " ({low} to {})", self.gpus_high.map_or("no upper bound".into(), |high| high.to_string()))?;
        }
        write!(f, ", against {} for free text", self.free_text_gpus)?;
        match self.cost_per_month.zip(self.extra_cost_per_month) {
            Some((cost, extra)) => write!(f, "\nCost a month: {cost:.0}, of which {extra:.0} is for structured output"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FLEET: Fleet<'_> =
        Fleet { free_text_gpus: 1000.0, sweep: None, has_separate_pools: false, gpu_hour_price: None };

    fn part(share: f64, overhead: f64, token_expansion: f64) -> Part {
        Part { workload: "w".into(), share, overhead, overhead_interval: None, measured_share: None, token_expansion }
    }

    #[test]
    fn gpus_follow_the_weighted_overhead_and_the_tokens() {
        for (mix, gpus) in [
            (vec![part(0.6, 0.15, 1.0), part(0.4, 0.3, 1.0)], 1266),
            (vec![part(0.5, 0.4, 1.0)], 1250),
            (vec![part(1.0, 0.2, 1.4)], 1750),
            (vec![part(0.5, 0.0, 2.0)], 1500),
            (vec![part(1.0, -0.25, 1.0)], 800),
        ] {
            assert_eq!(Capacity::plan(mix, FLEET).unwrap().gpus, gpus);
        }
        assert!(Capacity::plan(vec![part(0.7, 0.1, 1.0); 2], FLEET).unwrap_err().contains("140.0%"));
        let apart = Capacity::plan(vec![part(0.5, 0.4, 1.0)], Fleet { has_separate_pools: true, ..FLEET }).unwrap();
        assert_eq!(Vec::from_iter(apart.pools.iter().map(|pool| pool.gpus)), [834, 500]);
    }

    /// Each cell has a batch size, a share and the throughput that is left of 1,000 tokens a second.
    fn sweep(backend: &str, cells: &[(f64, f64, f64)]) -> Sweep {
        let mut sweep: serde_json::Value =
            serde_json::from_str(include_str!("../../tests/fixtures/sweep-v1.json")).unwrap();
        let cell = |&(size, share, throughput): &(f64, f64, f64)| {
            let mut cell = sweep["cells"][0].clone();
            (cell["workload"], cell["batch_size"], cell["structured_share"]) = ("w".into(), size.into(), share.into());
            (cell["control"]["output_throughput"], cell["structured"]["output_throughput"]) =
                (json!(1000.0), json!(throughput));
            (cell["control"]["request_goodput"], cell["structured"]["request_goodput"]) =
                (json!(10.0), json!(throughput / 100.0));
            cell["overhead"] = json!({"ratio": 0.9, "seconds_per_token": 0.1});
            cell
        };
        (sweep["cells"], sweep["server"]["backend"]) = (cells.iter().map(cell).collect(), backend.into());
        serde_json::from_value(sweep).unwrap()
    }

    #[test]
    fn a_sweep_sizes_by_its_own_mix_or_else_by_the_knee() {
        let (mixed, full, hidden) = ((64.0, 0.6, 980.0), (64.0, 1.0, 500.0), (8.0, 1.0, 1000.0));
        for (backend, cells, shares, has_separate_pools, gpus, basis) in [
            ("vllm", &[mixed, full][..], &[0.6][..], false, 1021, Basis::Measured),
            ("vllm", &[mixed, full], &[0.6], true, 1600, Basis::Measured),
            ("vllm", &[full], &[0.4], false, 1000, Basis::Knee),
            ("vllm", &[full, hidden], &[0.75], false, 1500, Basis::Knee),
            ("vllm", &[full], &[0.4, 0.4], false, 1600, Basis::Knee),
            ("vllm", &[(64.0, 0.5, 1000.0), full], &[0.5, 0.5], false, 2000, Basis::Knee),
            ("vllm", &[(32.0, 1.0, 500.0)], &[0.6], false, 2400, Basis::Knee),
            ("llama.cpp", &[full], &[0.4], false, 1400, Basis::Linear),
        ] {
            let mix = shares.iter().map(|&share| Part { measured_share: Some(1.0), ..part(share, 0.9, 1.0) }).collect();
            let sweep = sweep(backend, cells);
            let plan = Capacity::plan(mix, Fleet { sweep: Some((&sweep, 64.0)), has_separate_pools, ..FLEET }).unwrap();
            assert_eq!((plan.gpus, plan.basis), (gpus, Some(basis)), "{cells:?} {shares:?}");
            assert_eq!(plan.warnings.iter().any(|warning| warning.contains("extrapolated")), basis != Basis::Measured);
        }
        let (mix, sweep) = (vec![Part { measured_share: Some(1.0), ..part(1.0, 0.0, 1.0) }], sweep("vllm", &[hidden]));
        let plan = Capacity::plan(mix, Fleet { sweep: Some((&sweep, 64.0)), ..FLEET }).unwrap();
        assert_eq!((plan.gpus_low, plan.gpus_high), (Some(1000), None));
    }
}

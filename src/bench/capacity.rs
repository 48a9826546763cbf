//! How many GPUs a traffic mix needs, when some of it is constrained.

use std::fmt;

use serde::Serialize;

use super::Sweep;
use crate::report::{figure, percent, table};
use crate::stats::Interval;

/// A measured batch size stands for production's if it is within this factor of it.
const LIKE_SIZE: f64 = 1.25;
const HOURS_A_MONTH: f64 = 730.0;

/// One workload of the mix.
#[derive(Clone, Debug, Serialize)]
pub struct Part {
    pub workload: String,
    /// Of the output tokens that the same traffic would have as free text.
    pub share: f64,
    pub overhead: f64,
    pub overhead_interval: Option<Interval>,
    /// Its tokens / those of the same content as free text.
    pub token_expansion: f64,
}

#[derive(Debug, Serialize)]
pub struct Capacity {
    gpus: u64,
    /// From the ends of every overhead's interval. The upper end is absent where there is no bound.
    gpus_low: Option<u64>,
    gpus_high: Option<u64>,
    free_text_gpus: f64,
    weighted_overhead: f64,
    token_expansion: f64,
    cost_per_month: Option<f64>,
    extra_cost_per_month: Option<f64>,
    mix: Vec<Part>,
    pub warnings: Vec<String>,
}

impl Capacity {
    /// What the mix leaves over is free text.
    pub fn plan(free_text_gpus: f64, mix: Vec<Part>, gpu_hour_price: Option<f64>) -> Result<Self, String> {
        let shares: f64 = mix.iter().map(|part| part.share).sum();
        if shares > 1.0 + 1e-6 {
            return Err(format!("the shares of --mix add up to {}, which is more than all traffic", percent(shares)));
        }
        let token_expansion = 1.0 + mix.iter().map(|part| part.share * (part.token_expansion - 1.0)).sum::<f64>();
        let weighted = |overhead: fn(&Part) -> f64| {
            mix.iter().map(|part| part.share * part.token_expansion * overhead(part)).sum::<f64>() / token_expansion
        };
        // A count that is whole but for rounding must not go up by one.
        let needed = |lost: f64| {
            (lost < 1.0).then(|| (free_text_gpus * token_expansion / (1.0 - lost) * (1.0 - 1e-12)).ceil() as u64)
        };
        let bounded = mix.iter().any(|part| part.overhead_interval.is_some());
        let end = |overhead| needed(weighted(overhead)).filter(|_| bounded);
        let weighted_overhead = weighted(|part| part.overhead);
        let gpus = needed(weighted_overhead).ok_or("an overhead must be below 100%")?;
        let monthly = |gpus: f64| gpu_hour_price.map(|price| gpus * price * HOURS_A_MONTH);
        Ok(Self {
            gpus,
            gpus_low: end(|part| part.overhead_interval.map_or(part.overhead, |interval| interval.low)),
            gpus_high: end(|part| part.overhead_interval.map_or(part.overhead, |interval| interval.high)),
            free_text_gpus,
            weighted_overhead,
            token_expansion,
            cost_per_month: monthly(gpus as f64),
            extra_cost_per_month: monthly(gpus as f64 - free_text_gpus),
            mix,
            warnings: Vec::new(),
        })
    }
}

impl Sweep {
    /// A workload's overhead at the measured batch size that is nearest to production's. Doubts go to `warnings`.
    pub fn overhead_at(
        &self,
        workload: &str,
        batch_size: f64,
        warnings: &mut Vec<String>,
    ) -> Result<(f64, Option<Interval>), String> {
        let cells = self.cells.iter().filter(|cell| cell.workload == workload && cell.structured_share == 1.0);
        let measured = cells.filter_map(|cell| Some((cell.batch_size?, cell.overhead?, cell)));
        let distance = |size: f64| (size / batch_size).ln().abs();
        let (size, cost, cell) = measured.min_by(|a, b| distance(a.0).total_cmp(&distance(b.0))).ok_or_else(|| {
            format!("the sweep has no overhead of fully structured {workload}; measure it, or give --overhead {workload}=SHARE")
        })?;
        warnings.extend(unlike_sizes(workload, size, batch_size));
        warnings.extend(cell.warnings.iter().map(|warning| format!("{cell}: {warning}")));
        Ok((cost.ratio, cost.interval))
    }
}

/// A warning, if an overhead was measured at another batch size than production's.
pub fn unlike_sizes(subject: &str, measured: f64, production: f64) -> Option<String> {
    ((measured / production).ln().abs() > LIKE_SIZE.ln()).then(|| {
        format!(
            "{subject} was measured at batch size {measured:.0}, but production runs {production}, and overhead \
             depends on it; sweep with --max-concurrency {production:.0}"
        )
    })
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let row = |part: &Part| {
            let interval =
                part.overhead_interval.map(|range| format!("{} to {}", percent(range.low), percent(range.high)));
            let expansion = format!("{:.2}", part.token_expansion);
            vec![part.workload.clone(), percent(part.share), percent(part.overhead), figure(interval), expansion]
        };
        writeln!(
            f,
            "{}\n",
            table(&["workload", "share", "overhead", "interval", "tokens"], 1, self.mix.iter().map(row))
        )?;
        writeln!(f, "Weighted overhead: {}", percent(self.weighted_overhead))?;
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
    use super::*;

    fn part(share: f64, overhead: f64, token_expansion: f64) -> Part {
        Part { workload: "w".into(), share, overhead, overhead_interval: None, token_expansion }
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
            assert_eq!(Capacity::plan(1000.0, mix, None).unwrap().gpus, gpus);
        }
        assert!(Capacity::plan(1000.0, vec![part(0.7, 0.1, 1.0); 2], None).unwrap_err().contains("140.0%"));
    }
}

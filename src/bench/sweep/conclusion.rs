//! What a sweep found, in sentences.

use super::{Cell, Search, Sweep};
use crate::bench::Timing;
use crate::report::percent;

impl Sweep {
    pub(super) fn conclusion(&self) -> Vec<String> {
        let rates = self.searches.iter().map(|search| self.rate_sentence(search));
        let all: Vec<String> = self.cost_sentence().into_iter().chain(rates).collect();
        if all.is_empty() { vec!["No overhead was measured.".into()] } else { all }
    }

    fn cost_sentence(&self) -> Option<String> {
        let measured = || self.cells.iter().filter_map(|cell: &Cell| Some((cell, cell.overhead?.ratio)));
        let (cheapest, least) = measured().min_by(|a, b| a.1.total_cmp(&b.1))?;
        let (dearest, most) = measured().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let [least, most] = [least, most].map(percent);
        Some(match measured().count() {
            1 => format!("The constraint costs {most} of a stream's speed ({dearest})."),
            _ => format!("Constraints cost from {least} of a stream's speed ({cheapest}) to {most} ({dearest})."),
        })
    }

    fn rate_sentence(&self, search: &Search) -> String {
        let Some(rate) = search.highest_rate else { return format!("{search}: no rate that was tried passed.") };
        let free = self.searches.iter().find(|free| free.workload == search.workload && free.structured_share == 0.0);
        let free = free.filter(|free| search.structured_share > 0.0 && !free.at_least && !search.at_least);
        let share = free.and_then(|free| {
            Some(format!(", which is {:.0}% of the rate without constraints", 100.0 * rate / free.highest_rate?))
        });
        let bound = if search.at_least { "at least" } else { "up to" };
        format!("{search}: the server takes {bound} {rate:.2} requests a second{}.", share.unwrap_or_default())
    }

    /// `None` if no limit was set, and so nothing is said to be good.
    pub(super) fn limits_sentence(&self) -> Option<String> {
        let limit = |(timing, most): (&Timing, &f64)| {
            format!(
                "{} of at most {most}{}",
                timing.as_str().to_uppercase(),
                if *timing == Timing::Rtf { "" } else { " ms" }
            )
        };
        let limits: Vec<String> = self.goodput.0.iter().map(limit).collect();
        (!limits.is_empty()).then(|| {
            format!("A request is good if it completes, keeps its constraint, and has a {}.", limits.join(" and a "))
        })
    }
}

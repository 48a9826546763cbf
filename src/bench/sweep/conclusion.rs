//! What a sweep found, in sentences.

use super::cell::Cost;
use super::{Cell, Search, Streams, Sweep};
use crate::bench::Timing;
use crate::report::{counted, percent};

impl Sweep {
    pub(super) fn conclusion(&self) -> Vec<String> {
        let rates = self.searches.iter().map(|search| self.rate_sentence(search));
        let streams = self.streams.iter().map(Streams::sentence);
        let all = Vec::from_iter(self.cost_sentence().into_iter().chain(streams).chain(rates).chain(self.failures()));
        match self.cells.iter().any(|cell| cell.structured.is_some()) {
            _ if !all.is_empty() => all,
            _ if self.cells.is_empty() => vec!["No load was measured.".into()],
            true => vec!["No overhead was measured.".into()],
            false => self.cells.iter().map(|cell| format!("{cell}: {}.", cell.gist())).collect(),
        }
    }

    /// A cost is stated only where its interval is above zero.
    fn cost_sentence(&self) -> Option<String> {
        let mut measured = Vec::from_iter(self.cells.iter().filter_map(|cell| Some((cell, cell.cost()?))));
        measured.sort_by(|a, b| a.1.ratio.total_cmp(&b.1.ratio));
        let (shown, others): (Vec<_>, Vec<_>) =
            measured.into_iter().partition(|(_, cost)| cost.interval.is_some_and(|interval| interval.low > 0.0));
        let at = |(cell, cost): &(&Cell, Cost)| format!("{} of a stream's speed ({cell})", percent(cost.ratio));
        let cost = match &shown[..] {
            [] => None,
            [only] => Some(format!("The constraint costs {}.", at(only))),
            [least, .., most] => Some(format!("Constraints cost from {} to {}.", at(least), at(most))),
        };
        let highs: Option<Vec<f64>> = others.iter().map(|(_, cost)| Some(cost.interval?.high)).collect();
        let place = if shown.is_empty() { "any load".into() } else { counted(others.len(), "other load") };
        let noise = others.last().map(|most| match highs.and_then(|highs| highs.into_iter().reduce(f64::max)) {
            Some(high) => format!("No cost was shown at {place}: it is at most {}.", percent(high.max(0.0))),
            None => format!("One round cannot tell a cost from noise. The highest reading is {}.", at(most)),
        });
        cost.into_iter().chain(noise).reduce(|cost, noise| format!("{cost} {noise}"))
    }

    fn failures(&self) -> Option<String> {
        let arms = self.cells.iter().flat_map(|cell| cell.arms().map(move |of| (cell, of)));
        let (cell, worst) = arms.filter(|(_, of)| of.has_many_failures()).max_by_key(|(_, of)| of.failed)?;
        Some(format!("{cell}: {} of {} requests failed.", worst.failed, worst.failed.saturating_add(worst.completed)))
    }

    fn rate_sentence(&self, search: &Search) -> String {
        let Some(rate) = search.highest_rate else {
            let why = if search.trials.is_empty() { "no trial was finished" } else { "no rate that was tried passed" };
            return format!("{search}: {why}.");
        };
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

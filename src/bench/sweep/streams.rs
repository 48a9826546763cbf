//! The most streams of speech that a server plays at once without a gap.

use serde::{Deserialize, Serialize};

use super::Cell;

/// The share of a load's requests that must play without a gap.
pub(super) const GAPLESS_SHARE: f64 = 0.95;
const MAX_STREAMS: u32 = 1024;
/// The search ends when the fewest streams that fail are within one, or within this ratio, of the most that pass.
const PRECISION: f64 = 1.05;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Streams {
    pub workload: String,
    /// The highest concurrency that passed, as all lower ones did. `None` if the lowest failed.
    pub most_gapless: Option<u32>,
    /// The lowest at which the server failed. Without one, it may hold more.
    pub fewest_with_gaps: Option<u32>,
    /// The lowest at which this machine could not keep up, so that its gaps say nothing of the server.
    pub client_limit: Option<u32>,
}

impl Streams {
    /// `None` if none of the workload's cells has a fixed concurrency.
    pub fn of(workload: &str, cells: &[Cell]) -> Option<Self> {
        let own = cells.iter().filter(|cell| cell.workload == workload && cell.request_rate.is_none());
        let mut tried = Vec::from_iter(own.filter_map(|cell| Some((cell.concurrency?, &cell.control))));
        tried.sort_by_key(|(streams, _)| *streams);
        let passed = tried
            .iter()
            .take_while(|(_, of)| [of.gapless_share, of.good_share].iter().all(|share| *share >= Some(GAPLESS_SHARE)))
            .count();
        let failed = |is_of_client| tried.get(passed).filter(|(_, of)| of.client_fell_behind == is_of_client);
        let [most_gapless, fewest_with_gaps, client_limit] =
            [tried[..passed].last(), failed(false), failed(true)].map(|cell| Some(cell?.0));
        (!tried.is_empty()).then(|| Self { workload: workload.into(), most_gapless, fewest_with_gaps, client_limit })
    }

    /// The concurrency to try next. It doubles until one fails, and then halves the interval.
    pub fn next(&self) -> Option<u32> {
        let passed = self.most_gapless?;
        match self.fewest_with_gaps.or(self.client_limit) {
            None => Some(passed.saturating_mul(2)).filter(|&next| next <= MAX_STREAMS),
            Some(failed) if f64::from(failed) <= PRECISION * f64::from(passed) => None,
            Some(failed) => Some(passed.midpoint(failed)).filter(|&next| next > passed),
        }
    }

    pub(super) fn sentence(&self) -> String {
        let Self { workload, most_gapless, fewest_with_gaps, client_limit } = self;
        let streams = |count: &u32| crate::report::counted(*count as usize, "stream");
        let limit = match (fewest_with_gaps, client_limit) {
            (Some(failed), _) => format!("At {}, replies have gaps, fail or miss a limit.", streams(failed)),
            (_, Some(limit)) => format!("At {}, this machine could not keep up.", streams(limit)),
            (None, None) => "No more were tried.".into(),
        };
        match most_gapless {
            Some(most) => format!("{workload}: the server plays {} at once without a gap. {limit}", streams(most)),
            None => format!("{workload}: no load passed. {limit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_at_the_limit() {
        for (limit, want) in [(1, 1), (5, 5), (16, 16), (100, 100), (9999, MAX_STREAMS)] {
            let mut found =
                Streams { workload: String::new(), most_gapless: Some(1), fewest_with_gaps: None, client_limit: None };
            while let Some(next) = found.next() {
                *(if next <= limit { &mut found.most_gapless } else { &mut found.fewest_with_gaps }) = Some(next);
            }
            assert_eq!(found.most_gapless, Some(want));
        }
    }
}

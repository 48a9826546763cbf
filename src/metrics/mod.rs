//! Prometheus families.
//!
//! Counters and histograms live for as long as someone holds their series' [`Tally`]. Gauges are read
//! from the status at each scrape, so one whose figure or target has gone cannot linger.

mod alerts;
mod counts;
mod estimate;
mod fold;
mod gauges;
mod histogram;
mod page;
mod revisions;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError, Weak};

pub use self::estimate::SeriesCount;
use self::page::Page;
use self::tally::Skips;
pub use self::tally::Tally;
use crate::model::{MetricDetail, REVISION_LABEL, ReplicaName, Series, Status, TargetName};

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Tallies>>, MetricDetail);

#[derive(Default)]
struct Tallies {
    by_series: BTreeMap<Series, Weak<Tally>>,
    skips: BTreeMap<TargetName, Weak<Skips>>,
    /// The size at which series that have gone are next swept out.
    sweep_at: usize,
}

impl Metrics {
    pub fn new(detail: MetricDetail) -> Self {
        Self(Arc::default(), detail)
    }

    /// The series' counts: those that someone still holds, or else new ones at zero. Replicas that are summed share
    /// theirs, so that the sums do not fall when one of them goes.
    pub fn series(&self, series: &Series) -> Arc<Tally> {
        let replica = if self.1 == MetricDetail::Target { ReplicaName::default() } else { series.replica.clone() };
        let series = &Series { replica, ..series.clone() };
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = tallies.by_series.get(series).and_then(Weak::upgrade) {
            return held;
        }
        if tallies.by_series.len() >= tallies.sweep_at {
            tallies.by_series.retain(|_, tally| tally.strong_count() > 0);
            tallies.skips.retain(|_, skips| skips.strong_count() > 0);
            tallies.sweep_at = 2 * tallies.by_series.len();
        }
        let shared = tallies.skips.get(&series.target).and_then(Weak::upgrade);
        let skips = shared.filter(|_| self.1 == MetricDetail::Target).unwrap_or_default();
        tallies.skips.insert(series.target.clone(), Arc::downgrade(&skips));
        let tally = Arc::new(Tally::new(series.clone(), skips));
        tallies.by_series.insert(series.clone(), Arc::downgrade(&tally));
        tally
    }

    /// Writes Prometheus's text format, a family at a time.
    pub fn render(&self, status: &Status, out: &mut dyn Write) -> io::Result<()> {
        self.fill(status, &mut Page::new(out, self.1))
    }

    fn fill(&self, status: &Status, page: &mut Page<'_>) -> io::Result<()> {
        let tallies: Vec<Arc<Tally>> = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .by_series
            .values()
            .filter_map(Weak::upgrade)
            .collect();
        let sidecars =
            status.targets.iter().filter(|of| of.replica.is_empty() && of.labels.contains_key(REVISION_LABEL));
        counts::write(page, &tallies, &sidecars.map(|of| &*of.target).collect())?;
        gauges::write(page, status)?;
        alerts::write(page, status, chrono::Utc::now())?;
        revisions::write(page, status)?;
        page.process()
    }
}

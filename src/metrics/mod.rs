//! Prometheus families.
//!
//! Counters and histograms live for as long as someone holds their series' [`Tally`]. Gauges are read
//! from the status at each scrape, so one whose figure or target has gone cannot linger.

mod counts;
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

use self::page::Page;
pub use self::tally::Tally;
use crate::model::{Series, Status};

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Tallies>>);

#[derive(Default)]
struct Tallies {
    by_series: BTreeMap<Series, Weak<Tally>>,
    /// The size at which series that have gone are next swept out.
    sweep_at: usize,
}

impl Metrics {
    /// The series' counts: those that someone still holds, or else new ones at zero.
    pub fn series(&self, series: &Series) -> Arc<Tally> {
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = tallies.by_series.get(series).and_then(Weak::upgrade) {
            return held;
        }
        if tallies.by_series.len() >= tallies.sweep_at {
            tallies.by_series.retain(|_, tally| tally.strong_count() > 0);
            tallies.sweep_at = 2 * tallies.by_series.len();
        }
        let tally = Arc::new(Tally::new(series.clone()));
        tallies.by_series.insert(series.clone(), Arc::downgrade(&tally));
        tally
    }

    /// Writes Prometheus's text format, a family at a time.
    pub fn render(&self, status: &Status, out: &mut dyn Write) -> io::Result<()> {
        self.fill(status, &mut Page::new(out))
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
        counts::write(page, &tallies)?;
        gauges::write(page, status)?;
        revisions::write(page, status)?;
        page.process()
    }
}

//! A running load's requests as the daemon's own metrics.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Dataset, Finished};
use crate::metrics::{Metrics, Tally};
use crate::model::{Conformance, Kind, Series, Slo, Target};

pub struct LiveMetrics {
    tallies: BTreeMap<Kind, Arc<Tally>>,
    slo: Slo,
}

impl LiveMetrics {
    /// Starts a series at zero for each kind of request in the dataset.
    pub fn new(metrics: &Metrics, target: &Target, dataset: &Dataset, slo: Slo) -> Self {
        let series = |kind| Series {
            target: target.name.clone(),
            replica: Default::default(),
            probe: "bench".into(),
            workload: dataset.name.as_str().into(),
            kind,
        };
        Self { tallies: dataset.kinds().into_iter().map(|kind| (kind, metrics.series(&series(kind)))).collect(), slo }
    }

    pub fn record(&self, Finished { generation, sample, .. }: &Finished<'_>) {
        if let Some(tally) = self.tallies.get(&generation.kind()) {
            tally.record(
                sample,
                self.slo.is_met_by(sample),
                sample.is_ok() && sample.conformance != Conformance::Violated,
            );
        }
    }
}

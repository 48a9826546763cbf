//! How many Prometheus series a configuration will export.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::sent::Sent;
use super::spending::grouped;
use crate::config::Plan;
use crate::metrics::SeriesCount;
use crate::model::{REVISION_LABEL, Series, TargetName};

/// The daemon's own, and those of its process.
const OF_DAEMON: usize = 20;

#[derive(Serialize)]
pub struct Exported {
    /// A target whose replicas were not looked up counts as one.
    total: usize,
    targets: BTreeMap<TargetName, SeriesCount>,
    /// The most that one adds, among the targets whose replicas were not looked up.
    #[serde(skip)]
    of_further_replica: Option<usize>,
}

/// `found` gives the number of a target's replicas, if they were looked up.
pub fn exported(plan: &Plan, sent: &Sent, found: impl Fn(&TargetName) -> Option<usize>) -> std::io::Result<Exported> {
    let mut all = Exported { total: OF_DAEMON, targets: BTreeMap::new(), of_further_replica: None };
    // Most targets of a large fleet have the same workloads.
    let mut known = BTreeMap::new();
    for (name, target) in &plan.targets {
        let of_probes = plan.probes_of(name).flat_map(|probe| {
            sent.workloads(target, probe).into_iter().map(|workload| Series {
                target: TargetName::default(),
                replica: Default::default(),
                probe: probe.name.clone(),
                workload: workload.name.clone(),
                kind: workload.generation.kind(),
            })
        });
        let key = (Vec::from_iter(of_probes), target.discovery.is_none() && target.labels.contains_key(REVISION_LABEL));
        let count = known.get(&key).copied().map_or_else(|| SeriesCount::of(&key.0, plan.metric_detail, key.1), Ok)?;
        known.insert(key, count);
        let replicas = found(name).unwrap_or(target.data_parallel_ranks.unwrap_or(1) as usize);
        all.total += count.first_replica + count.each_further_replica * replicas.saturating_sub(1);
        if found(name).is_none() && target.discovery.is_some() {
            all.of_further_replica = all.of_further_replica.max(Some(count.each_further_replica));
        }
        all.targets.insert(name.clone(), count);
    }
    Ok(all)
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tens = |count: usize| grouped((count as f64 / 10.0).round() * 10.0);
        write!(f, "/metrics will have about {} series", tens(self.total))?;
        match self.of_further_replica {
            Some(more) => write!(f, " with one replica of each target, and {} more for each further one.", tens(more)),
            None => f.write_str("."),
        }
    }
}

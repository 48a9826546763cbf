//! The part of the status page that a link asks for.

use std::sync::Arc;

use serde::Deserialize;

use crate::model::{Finding, ProbeName, ReplicaName, Series, SeriesStatus, Status, TargetName, WorkloadName, place};
use crate::report::counted;

#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct Narrowing {
    pub target: Option<TargetName>,
    pub replica: Option<ReplicaName>,
    pub probe: Option<ProbeName>,
    pub workload: Option<WorkloadName>,
    /// As a badge shows it, such as `down`.
    pub state: Option<String>,
}

impl Narrowing {
    /// Leaves out the replicas and series that are not asked for. States are known only later, in the view.
    pub fn apply(&self, status: &mut Status) {
        let is_wanted =
            |series: &Series| allows(&self.probe, &series.probe) && allows(&self.workload, &series.workload);
        status.targets.retain(|shown| allows(&self.target, &shown.target) && allows(&self.replica, &shown.replica));
        if self.probe.is_some() || self.workload.is_some() {
            for target in status.targets.iter_mut().map(Arc::make_mut) {
                target.series.retain(|of| is_wanted(&of.series));
                target.findings.retain(|found| {
                    found.workloads.is_empty()
                        || target.series.iter().any(|of| found.workloads.contains(&of.series.workload))
                });
                target.findings.iter_mut().for_each(|found| narrow(found, &target.series));
            }
            status.targets.retain(|target| !target.series.is_empty());
        }
    }

    /// The headline when nothing is left.
    pub(super) fn missing(&self) -> Option<String> {
        let place = self.target.as_ref().map(|target| place(target, self.replica.as_deref().unwrap_or_default()));
        let parts: Vec<&str> =
            [self.workload.as_deref(), self.probe.as_deref(), place.as_deref().or(self.replica.as_deref())]
                .into_iter()
                .flatten()
                .collect();
        (!parts.is_empty()).then(|| format!("“{}” is not being probed", super::words::clip(&parts.join("” on “"))))
    }
}

/// A finding's size and summary are of its worst workload, which may not be among those that are left.
fn narrow(finding: &mut Finding, left: &[SeriesStatus]) {
    let all = finding.workloads.len();
    finding.workloads.retain(|name| left.iter().any(|of| of.series.workload == *name));
    if finding.workloads.len() < all {
        let signals =
            left.iter().flat_map(|of| &of.signals).filter(|of| of.regressed && of.signal.cause() == finding.cause);
        finding.change = signals.filter_map(|of| of.change).reduce(f64::max);
        let others = counted(all - finding.workloads.len(), "other workload");
        finding.summary = format!("It also shows in {others}. The target's own page has the evidence of the worst.");
    }
}

fn allows<T: PartialEq>(wanted: &Option<T>, name: &T) -> bool {
    wanted.as_ref().is_none_or(|wanted| wanted == name)
}

//! The families that spare the alerts any state or arithmetic of their own.

use std::io;

use chrono::{DateTime, Utc};

use super::page::{Labels, Page};
use crate::model::{Status, epoch_seconds};

pub fn write(page: &mut Page<'_>, status: &Status, now: DateTime<Utc>) -> io::Result<()> {
    let replicas = || status.targets.iter().map(|of| (Labels::of_replica(&of.target, &of.replica), of));
    page.gauge(
        "target_down_since_timestamp_seconds",
        "When it stopped answering.",
        replicas().filter_map(|(labels, of)| Some((labels, epoch_seconds(of.down_since?)))),
    )?;
    page.gauge(
        "target_outage_seconds",
        "How long it has been down, after two rounds, unless it is paused or starting.",
        replicas().filter_map(|(labels, of)| Some((labels, of.outage(now)?.0))),
    )?;
    page.gauge(
        "rounds_stale_seconds",
        "The time without a round, once a workload's round is overdue.",
        replicas().filter_map(|(labels, of)| Some((labels, of.staleness(now)?.0))),
    )?;
    let findings = || {
        let unpaused = replicas().filter(|(_, of)| of.pause.is_none());
        unpaused.flat_map(|(labels, of)| {
            of.findings.iter().map(move |one| (labels.clone().and("cause", one.cause.as_str()), one))
        })
    };
    let sizes = findings().map(|(labels, finding)| {
        let output = if finding.is_of_speech { "speech" } else { "text" };
        (labels.and("level", finding.level()).and("output", output), finding.change.unwrap_or(0.0))
    });
    page.gauge("finding_alert_ratio", "An open finding's size, or 0 if it has none; absent while paused.", sizes)?;
    let traces = findings().filter_map(|(labels, of)| Some((labels.and("trace_id", of.trace_id.as_deref()?), 1.0)));
    page.gauge("finding_trace_info", "The trace of a request of the round that raised the alarm.", traces)?;
    let sleepers = status.discovery.iter().filter(|of| of.scales_to_zero);
    page.gauge(
        "target_scales_to_zero",
        "1 if the target may have no replicas.",
        sleepers.map(|of| (Labels::default().and("target", &of.target), 1.0)),
    )
}

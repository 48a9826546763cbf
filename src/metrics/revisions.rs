//! The families from which Prometheus's rules compare a sidecar's revision with the one before it.

use std::io;

use super::gauges::flag;
use super::page::{Labels, Page};
use crate::model::{REVISION_LABEL, Status, epoch_seconds};

pub fn write(page: &mut Page<'_>, status: &Status) -> io::Result<()> {
    let revisions = || {
        status.targets.iter().flat_map(|target| &target.series).filter_map(|of| {
            let revision = of.revision.as_ref()?;
            Some((Labels::of(&of.series).and(REVISION_LABEL, &revision.revision), revision))
        })
    };
    page.gauge(
        "revision_start_timestamp_seconds",
        "When this sidecar's first round on its revision ended.",
        revisions().map(|(labels, of)| (labels, epoch_seconds(of.first_round))),
    )?;
    page.gauge(
        "revision_accepted",
        "1 if the revision was accepted on this sidecar, 0 if that was undone.",
        revisions().filter_map(|(labels, of)| Some((labels, flag(of.accepted?)))),
    )?;
    let fits = || {
        revisions().flat_map(|(labels, of)| {
            of.fits
                .iter()
                .map(move |fit| (labels.clone().and("signal", fit.signal.as_str()).and("setup", &fit.setup), fit))
        })
    };
    page.gauge("revision_rounds", "The rounds behind a fit.", fits().map(|(labels, fit)| (labels, fit.rounds)))?;
    let terms = fits().flat_map(|(labels, fit)| {
        fit.terms.iter().map(move |term| (labels.clone().and("part", term.part).and("input", term.input), term.value))
    });
    page.gauge("revision_fit", "A term of the signal's figure as a function of load, on this revision.", terms)
}

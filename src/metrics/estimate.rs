//! How many Prometheus series a target will export, once its baselines are learned.

use std::io;

use super::page::Page;
use super::{Metrics, counts};
use crate::model::{Kind, MetricDetail, Series};

/// The usual gauges of a series: those that each replica keeps, and those that replicas share. `tests/binary/metrics.rs`
/// holds them to a running daemon.
fn gauges(kind: Kind) -> [usize; 2] {
    match kind {
        Kind::Text => [10, 19],
        Kind::Tts => [13, 26],
        _ => [19, 28],
    }
}
const OF_REPLICA: usize = 14;
/// The terms of a sidecar's fits.
const OF_REVISION: usize = 30;

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct SeriesCount {
    pub first_replica: usize,
    pub each_further_replica: usize,
}

impl SeriesCount {
    /// `series` are those of one replica.
    pub fn of(series: &[Series], detail: MetricDetail, is_sidecar: bool) -> io::Result<Self> {
        let (metrics, mut text) = (Metrics::new(detail), Vec::new());
        let tallies = Vec::from_iter(series.iter().map(|series| metrics.series(series)));
        counts::write(
            &mut Page::new(&mut text, detail),
            &tallies,
            &series.iter().filter(|_| is_sidecar).map(|of| &*of.target).collect(),
        )?;
        let counters = text.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"decodewatch_")).count();
        let [own, shared] = [0, 1].map(|at| series.iter().map(|of| gauges(of.kind)[at]).sum::<usize>());
        let revisions = if is_sidecar { OF_REVISION * series.len() } else { 0 };
        let first_replica = counters + own + shared + OF_REPLICA + revisions;
        let each_further_replica = if detail == MetricDetail::Target { own + OF_REPLICA } else { first_replica };
        Ok(Self { first_replica, each_further_replica })
    }
}

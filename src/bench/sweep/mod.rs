//! What constraints cost over a range of loads, each load against its own control.

mod cell;
mod conclusion;
mod mix;
mod page;
mod search;
mod streams;
mod tables;

use std::path::Path;

use serde::{Deserialize, Serialize};

pub use self::cell::Cell;
pub use self::mix::{Basis, Loss, unlike_sizes};
pub use self::search::{Goal, Search};
pub use self::streams::Streams;
use super::{Limits, Measured, ResultFile, Server, Timing};
use crate::os::FileError;

const FORMAT_VERSION: u64 = 1;
/// With a larger share of failures or violations, the server is not doing the work that was to be timed.
const MAX_BROKEN: f64 = 0.05;

#[derive(Debug, Serialize, Deserialize)]
pub struct Sweep {
    format_version: u64,
    #[serde(default)]
    pub started: Option<chrono::DateTime<chrono::Utc>>,
    pub server: Server,
    pub goodput: Limits,
    pub cells: Vec<Cell>,
    pub searches: Vec<Search>,
    /// One for each workload of speech that ran at fixed concurrencies.
    #[serde(default)]
    pub streams: Vec<Streams>,
    pub interrupted: bool,
}

impl Sweep {
    pub fn new(server: Server, goodput: Limits) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            started: Some(chrono::Utc::now()),
            server,
            goodput,
            cells: Vec::new(),
            searches: Vec::new(),
            streams: Vec::new(),
            interrupted: false,
        }
    }

    pub fn open(path: &Path) -> Result<Self, FileError> {
        let file = ResultFile::open(path)?;
        file.check_version(FORMAT_VERSION)?;
        Self::deserialize(&file.keys).map_err(|error| file.error(format!("is not the JSON of a sweep: {error}")))
    }

    fn trials(&self) -> impl Iterator<Item = &Figures> {
        self.searches.iter().flat_map(|search| &search.trials).map(|trial| &trial.figures)
    }

    fn is_of_speech(&self) -> bool {
        let has_audio =
            self.cells.iter().map(|cell| &cell.control).chain(self.trials()).any(|of| of.mean_rtf.is_some());
        (has_audio || !self.streams.is_empty()) && self.cells.iter().all(|cell| cell.structured.is_none())
    }

    pub fn completed_any(&self) -> bool {
        let cells = self.cells.iter().map(|cell| cell.structured.as_ref().unwrap_or(&cell.control));
        cells.chain(self.trials()).any(|figures| figures.completed > 0)
    }

    pub fn warnings(&self) -> Vec<String> {
        let cells = self.cells.iter().map(|cell| (cell.to_string(), &cell.warnings));
        let searches = self.searches.iter().map(|search| (search.to_string(), &search.warnings));
        let named = cells.chain(searches).flat_map(|(name, all)| all.iter().map(move |one| format!("{name}: {one}")));
        named.chain(self.interrupted.then(|| "interrupted: the sweep is not complete".into())).collect()
    }
}

/// The main figures of one load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Figures {
    pub completed: u64,
    pub failed: u64,
    pub good_share: Option<f64>,
    pub correct_share: Option<f64>,
    pub request_goodput: Option<f64>,
    pub output_throughput: Option<f64>,
    pub mean_ttft_seconds: Option<f64>,
    pub p99_ttft_seconds: Option<f64>,
    pub mean_tpot_seconds: Option<f64>,
    pub p99_tpot_seconds: Option<f64>,
    pub mean_rtf: Option<f64>,
    pub mean_first_audible_seconds: Option<f64>,
    pub p99_first_audible_seconds: Option<f64>,
    pub p99_underrun_seconds: Option<f64>,
    pub gapless_share: Option<f64>,
    #[serde(default)]
    pub client_fell_behind: bool,
}

impl Figures {
    fn of(measured: &Measured) -> Self {
        let all = measured.all();
        Self {
            completed: all.completed(),
            failed: all.failed(),
            good_share: (all.requests() > 0).then(|| all.good as f64 / all.requests() as f64),
            correct_share: measured.correct_rate().map(|percent| percent / 100.0),
            request_goodput: measured.per_second(all.good),
            output_throughput: measured.output_throughput(&all),
            mean_ttft_seconds: all.mean(Timing::Ttft),
            p99_ttft_seconds: all.percentile(Timing::Ttft, 99.0),
            mean_tpot_seconds: all.mean(Timing::Tpot),
            p99_tpot_seconds: all.percentile(Timing::Tpot, 99.0),
            mean_rtf: all.mean(Timing::Rtf),
            mean_first_audible_seconds: all.mean(Timing::FirstAudible),
            p99_first_audible_seconds: all.percentile(Timing::FirstAudible, 99.0),
            p99_underrun_seconds: all.percentile(Timing::Underrun, 99.0),
            gapless_share: all.gapless_share(),
            client_fell_behind: measured.fell_behind().is_some(),
        }
    }

    /// The requests that are left then met a lighter load than was asked for.
    fn has_many_failures(&self) -> bool {
        self.failed as f64 > MAX_BROKEN * (self.completed as f64 + self.failed as f64)
    }
}

//! The flag that keeps each reply's raw gaps.

use std::path::PathBuf;

use crate::history::recording::{self, Writer};
use crate::os::FileError;
use crate::probe::Measured;

#[derive(clap::Args)]
pub struct RecordFlag {
    /// Add each round, with its replies' text and raw gaps, to this file; `backtest` replays it
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
}

/// It does nothing if no file was asked for.
pub struct Recording(pub Option<Writer>);

impl RecordFlag {
    pub fn open(&self) -> Result<Recording, FileError> {
        Ok(Recording(self.record.as_deref().map(Writer::open).transpose()?))
    }
}

impl Recording {
    pub fn add(&mut self, measured: &Measured) -> Result<(), FileError> {
        self.0.iter_mut().try_for_each(|file| file.add(&recording::line(&measured.round, &measured.timings)))
    }
}

//! A file of rounds to replay: a table, or a recording with raw gaps.

use std::io::BufRead;
use std::path::Path;

use super::text::Text;
use super::{csv, recording};
use crate::model::{Round, Timings};
use crate::os::FileError;

type Recorded = Result<(Round, Option<Timings>), FileError>;

/// `-` is standard input. Only a recording's rounds have timings.
pub fn recorded_rounds(path: &Path) -> Result<Box<dyn Iterator<Item = Recorded>>, FileError> {
    let (mut text, name) = Text::open(path)?;
    let start =
        text.fill_buf().map_err(|error| FileError { path: name.into(), cause: format!("cannot be read: {error}") })?;
    let is_recording =
        start.trim_ascii_start().starts_with(b"{") && memchr::memmem::find(start, b"decodewatch_recording").is_some();
    Ok(if is_recording {
        Box::new(recording::Reader::new(text, name).map(|read| read.map(|(round, timings)| (round, Some(timings)))))
    } else {
        Box::new(csv::Reader::new(text, name)?.map(|read| read.map(|round| (round, None))))
    })
}

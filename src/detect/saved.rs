//! The stored form of a series. The names of the fields that it reaches are part of that form.

use std::borrow::Cow;
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::ser::{CompactFormatter, Formatter};

use super::migration;
use super::series::SeriesDetector;
use super::server_history::ServerHistory;

const FORMAT: u32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error("the stored baseline has format {0}, and this version reads formats up to {FORMAT}")]
    OtherFormat(u32),
    #[error("the stored baseline is damaged: {0}")]
    Damaged(String),
}

#[derive(Serialize, Deserialize)]
struct Saved<'a> {
    format: u32,
    server: Cow<'a, ServerHistory>,
    series: Cow<'a, SeriesDetector>,
}

/// Four or five digits are more than any measurement has, in a third of the space.
struct ShortNumbers;

impl Formatter for ShortNumbers {
    fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f64) -> io::Result<()> {
        let rounded = if value.abs() < 0.01 { (value * 1e7).round() / 1e7 } else { (value * 1e5).round() / 1e5 };
        CompactFormatter.write_f32(writer, (rounded as f32).clamp(f32::MIN, f32::MAX))
    }

    fn write_f32<W: ?Sized + io::Write>(&mut self, writer: &mut W, value: f32) -> io::Result<()> {
        self.write_f64(writer, value.into())
    }
}

pub fn write(detector: &SeriesDetector, server: &ServerHistory) -> Option<String> {
    let saved = Saved { format: FORMAT, server: Cow::Borrowed(server), series: Cow::Borrowed(detector) };
    let mut text = Vec::new();
    saved.serialize(&mut serde_json::Serializer::with_formatter(&mut text, ShortNumbers)).ok()?;
    String::from_utf8(text).ok()
}

pub fn read(text: &str) -> Result<(SeriesDetector, ServerHistory), RestoreError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error: serde_json::Error| RestoreError::Damaged(error.to_string());
    let Header { format } = serde_json::from_str(text).map_err(damaged)?;
    if !(1..=FORMAT).contains(&format) {
        return Err(RestoreError::OtherFormat(format));
    }
    let saved = match format {
        FORMAT => serde_json::from_str(text),
        _ => serde_json::from_str(text).and_then(migration::to_format_3).and_then(serde_json::from_value),
    };
    let Saved { server, series, .. } = saved.map_err(damaged)?;
    if !series.is_sound() {
        return Err(RestoreError::Damaged("its counts are impossible".into()));
    }
    Ok((series.into_owned(), server.into_owned()))
}

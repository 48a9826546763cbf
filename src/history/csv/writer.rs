//! Rounds in, rows out.

use std::io::{self, Write};

use chrono::SecondsFormat;

use super::cells::guard;
use crate::history::columns::{Access, BASIC, COLUMNS, Column};
use crate::history::{Archive, Error, Query};
use crate::model::Round;

/// Writes the rounds that match, and returns their number.
pub fn write(archive: &Archive, query: &Query, out: impl Write) -> Result<u64, Error> {
    let (mut writer, mut count) = (Writer::new(out)?, 0);
    archive.rounds(query, |round| {
        count += 1;
        writer.write(&round).map_err(Error::Io)
    })?;
    writer.finish()?;
    Ok(count)
}

pub struct Writer<W: Write>(csv::Writer<W>);

impl<W: Write> Writer<W> {
    /// Writes the header.
    pub fn new(out: W) -> io::Result<Self> {
        let mut writer = Self(csv::Writer::from_writer(out));
        writer.row(["time", "target", "workload", "probe", "replica", "kind"].map(String::from), |column| {
            column.name.clone()
        })?;
        Ok(writer)
    }

    pub fn write(&mut self, round: &Round) -> io::Result<()> {
        let (time, series) = (round.time.to_rfc3339_opts(SecondsFormat::AutoSi, true), &round.series);
        let keys = [&time, &*series.target, &*series.workload, &*series.probe, &*series.replica, series.kind.as_str()];
        self.row(keys.map(guard), |column| {
            let cell = match column.access {
                Access::Number(figure, arm) => {
                    figure.of(round, arm).filter(|n| n.is_finite()).map(|number| number.to_string())
                }
                Access::Count(get, _) => get(round).map(|count| count.to_string()),
                Access::Flag(get, _) => get(round).map(|flag| flag.to_string()),
                Access::Text(get, _) => get(round).map(guard),
            };
            cell.unwrap_or_default()
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }

    fn row(&mut self, keys: [String; 6], cell: impl Fn(&Column) -> String) -> io::Result<()> {
        let [time, target, workload, other_keys @ ..] = keys;
        let (basic, others) = COLUMNS.split_at(BASIC);
        let start = [time, target, workload].into_iter().chain(basic.iter().map(&cell));
        // The plain conversion would hide the error's kind, by which a closed pipe is known.
        self.0.write_record(start.chain(other_keys).chain(others.iter().map(&cell))).map_err(|error| {
            match error.kind() {
                csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
                _ => error.into(),
            }
        })
    }
}

//! Adds a file to the history, all of it or none.

use std::collections::HashMap;
use std::io::{self, BufRead, Seek};
use std::path::Path;

use chrono::{DateTime, Utc};
use rusqlite::Connection;

use super::columns::{Access, COLUMNS, check_name};
use super::csv::{Reader, Times};
use super::text::Text;
use super::{Error, database, json, rows};
use crate::model::{Event, Retention, Round, Series};
use crate::os::FileError;

#[derive(Debug, Default)]
pub struct Imported {
    pub rounds: u64,
    pub events: u64,
    /// Rounds that the history had already.
    pub known: u64,
    /// New rounds that are older than the default retention.
    pub old: u64,
}

/// Reads CSV or JSON; `-` is standard input. The error names the file or the folder, whichever is at fault.
pub fn import(path: &Path, dir: &Path) -> Result<Imported, FileError> {
    let in_store = |error: Error| FileError { path: dir.into(), cause: error.to_string() };
    let (mut text, name) = Text::open(path)?;
    let in_file = |cause: String| FileError { path: name.into(), cause };
    database::prepare_folder(dir).map_err(|error| in_store(error.into()))?;
    if name != path || !path.is_file() {
        text = spool(text, dir).map_err(|error| in_file(format!("cannot be copied to {}: {error}", dir.display())))?;
    }
    let start = text.fill_buf().map_err(|error| in_file(format!("cannot be read: {error}")))?;
    let is_json = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json"))
        || matches!(start.trim_ascii_start(), [b'{', ..] | [b'[', b'{' | b']' | b'\n', ..]);

    let db = database::open(dir).map_err(in_store)?;
    let mut importer = Importer::begin(&db).map_err(in_store)?;
    if is_json {
        let read = json::read(text, &mut importer);
        read.map_err(|error| importer.failure.take().map_or_else(|| in_file(error.to_string()), in_store))?;
    } else {
        let mut reader = Reader::new(text, name)?;
        importer.keeps_order = reader.is_export();
        reader.try_for_each(|round| importer.add_round(&round?).map_err(in_store))?;
    }
    let imported = importer.commit().map_err(in_store)?;
    database::close(db);
    Ok(imported)
}

/// Copies a pipe to a nameless file, so that a slow one does not keep the daemon from the store.
fn spool(mut text: Text, dir: &Path) -> io::Result<Text> {
    let mut file = tempfile::tempfile_in(dir)?;
    io::copy(&mut text, &mut file)?;
    file.rewind()?;
    Text::new(file)
}

/// An open transaction, which is undone if the connection closes before [`Self::commit`].
struct Importer<'a> {
    db: &'a Connection,
    /// Whether rows keep the file's order. Otherwise they are merged by time.
    keeps_order: bool,
    series: HashMap<Series, Progress>,
    last_round: i64,
    last_event: i64,
    old_before: DateTime<Utc>,
    imported: Imported,
    failure: Option<Error>,
}

/// A series' latest row in the file.
#[derive(Default)]
struct Progress {
    id: i64,
    place: i64,
    time: DateTime<Utc>,
    /// How many rows in a run had this time: a spreadsheet may have dropped the seconds.
    repeats: i64,
    /// How many rounds of this time the store had before them.
    stored: i64,
}

impl<'a> Importer<'a> {
    fn begin(db: &'a Connection) -> Result<Self, Error> {
        db.execute_batch("PRAGMA cache_size = -16384; BEGIN IMMEDIATE")?;
        Ok(Self {
            db,
            keeps_order: true,
            series: HashMap::new(),
            last_round: 0,
            last_event: 0,
            old_before: Utc::now() - Retention::default().age,
            imported: Imported::default(),
            failure: None,
        })
    }

    fn add_round(&mut self, round: &Round) -> Result<(), Error> {
        let series = self.series.entry(round.series.clone()).or_default();
        if series.repeats == 0 {
            series.id = rows::series_id(self.db, &round.series)?;
        }
        if series.repeats == 0 || series.time != round.time {
            series.stored = rows::count_rounds(self.db, series.id, round.time)?;
            (series.time, series.repeats) = (round.time, 0);
        }
        series.repeats += 1;
        if series.repeats <= series.stored {
            self.imported.known += 1;
            return Ok(());
        }
        let place = if self.keeps_order {
            rows::place(round.time).max(self.last_round + 1)
        } else {
            // Many series may share a time, and each then finds a free id at its first try.
            (rows::place(round.time) + series.id).max(series.place + 1)
        };
        series.place = rows::insert_round(self.db, place, series.id, round)?;
        self.last_round = series.place;
        self.imported.rounds += 1;
        self.imported.old += u64::from(round.time < self.old_before);
        Ok(())
    }

    fn add_event(&mut self, event: &Event) -> Result<(), Error> {
        if !rows::has_event(self.db, event)? {
            self.last_event = rows::insert_event(self.db, rows::place(event.time).max(self.last_event + 1), event)?;
            self.imported.events += 1;
        }
        Ok(())
    }

    fn commit(self) -> Result<Imported, Error> {
        self.db.execute_batch("COMMIT")?;
        Ok(self.imported)
    }
}

impl json::Sink for Importer<'_> {
    fn round(&mut self, round: Round) -> Result<(), String> {
        check_time(round.time)?;
        let Series { target, workload, probe, replica, .. } = &round.series;
        for name in [&**target, &**workload, &**probe, &**replica] {
            check_name(name).map_err(|cause| format!("a name {cause}"))?;
        }
        for column in &*COLUMNS {
            if let Access::Number(figure, arm) = column.access
                && let Some(number) = figure.of(&round, arm)
            {
                figure.check(number).map_err(|cause| format!("{}: {number:?} {cause}", column.name))?;
            }
        }
        self.add_round(&round).map_err(|error| self.failure.insert(error).to_string())
    }

    fn event(&mut self, event: Event) -> Result<(), String> {
        check_time(event.time)?;
        self.add_event(&event).map_err(|error| self.failure.insert(error).to_string())
    }
}

fn check_time(time: DateTime<Utc>) -> Result<DateTime<Utc>, String> {
    Times::check(time).map_err(|cause| format!("{time} {cause}"))
}

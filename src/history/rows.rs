//! Series, rounds and events to and from the rows of the store.

use std::sync::LazyLock;

use chrono::{DateTime, Utc};
use rusqlite::{Connection, OptionalExtension, Row, params};

use super::Error;
use super::columns::{Access, COLUMNS, Column, complete_overhead};
use crate::model::{Event, Round, Series};

pub const SERIES_COLUMNS: &str = "target, replica, probe, workload, kind";

/// The names of [`COLUMNS`], for a statement. A store that is only read may lack the newer ones, which are then null.
pub fn figures(db: &Connection) -> Result<String, Error> {
    let missing = missing_columns(db)?;
    let name = |column: &'static Column| if missing.contains(&&*column.name) { "NULL" } else { &column.name };
    Ok(COLUMNS.iter().map(name).collect::<Vec<_>>().join(", "))
}

/// Adds the columns that are newer than the store.
pub fn add_missing_columns(db: &Connection) -> Result<(), Error> {
    let missing = missing_columns(db)?;
    for Column { name, access } in COLUMNS.iter().filter(|column| missing.contains(&&*column.name)) {
        let affinity = match access {
            Access::Number(..) => "REAL",
            Access::Count(..) | Access::Flag(..) => "INTEGER",
            Access::Text(..) => "TEXT",
        };
        db.execute_batch(&format!("ALTER TABLE rounds ADD COLUMN {name} {affinity}"))?;
    }
    Ok(())
}

fn missing_columns(db: &Connection) -> Result<Vec<&'static str>, Error> {
    let all = db.prepare("SELECT * FROM rounds")?;
    Ok(COLUMNS.iter().map(|column| &*column.name).filter(|name| all.column_index(name).is_err()).collect())
}

pub fn nanos(time: DateTime<Utc>) -> i64 {
    time.timestamp_nanos_opt().unwrap_or(if time.timestamp() < 0 { i64::MIN } else { i64::MAX })
}

/// The lowest id that a row of this time can have.
pub fn place(time: DateTime<Utc>) -> i64 {
    nanos(time) / 1000
}

/// The id for a row that happened after all that are in `table`.
pub fn next_place(db: &Connection, table: &str, time: DateTime<Utc>) -> Result<i64, Error> {
    let mut last = db.prepare_cached(&format!("SELECT coalesce(max(id), 0) FROM {table}"))?;
    Ok(place(time).max(last.query_row([], |row| row.get::<_, i64>(0))?.saturating_add(1)))
}

/// Adds the series if it is new.
pub fn series_id(db: &Connection, series: &Series) -> Result<i64, Error> {
    let names = [&*series.target, &*series.replica, &*series.probe, &*series.workload, series.kind.as_str()];
    let mut find =
        db.prepare_cached("SELECT id FROM series WHERE (target, replica, probe, workload, kind) = (?, ?, ?, ?, ?)")?;
    match find.query_row(names, |row| row.get(0)).optional()? {
        Some(id) => Ok(id),
        None => Ok(db.prepare_cached("INSERT INTO series VALUES (NULL, ?, ?, ?, ?, ?)")?.insert(names)?),
    }
}

/// From a row that starts with [`SERIES_COLUMNS`].
pub fn read_series(row: &Row) -> Result<Series, Error> {
    let name = |index| row.get::<_, String>(index);
    Ok(Series {
        target: name(0)?.as_str().into(),
        replica: name(1)?.as_str().into(),
        probe: name(2)?.as_str().into(),
        workload: name(3)?.as_str().into(),
        kind: name(4)?.parse().map_err(Error::Damaged)?,
    })
}

/// Takes the first free id from `place` on, and returns it.
pub fn insert_round(db: &Connection, mut place: i64, series: i64, round: &Round) -> Result<i64, Error> {
    static INSERT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "INSERT OR IGNORE INTO rounds (id, series, time, {}) VALUES (?, ?, ?{})",
            COLUMNS.iter().map(|column| &*column.name).collect::<Vec<_>>().join(", "),
            ", ?".repeat(COLUMNS.len())
        )
    });
    let mut insert = db.prepare_cached(&INSERT)?;
    insert.raw_bind_parameter(2, series)?;
    insert.raw_bind_parameter(3, nanos(round.time))?;
    for (index, column) in (4_usize..).zip(&*COLUMNS) {
        match column.access {
            Access::Number(figure, arm) => insert.raw_bind_parameter(index, figure.of(round, arm))?,
            Access::Count(get, _) => insert.raw_bind_parameter(index, get(round))?,
            Access::Flag(get, _) => insert.raw_bind_parameter(index, get(round))?,
            Access::Text(get, _) => insert.raw_bind_parameter(index, get(round))?,
        }
    }
    loop {
        insert.raw_bind_parameter(1, place)?;
        if insert.raw_execute()? > 0 {
            return Ok(place);
        }
        place = place.checked_add(1).ok_or_else(|| Error::Damaged("no id is free".into()))?;
    }
}

/// From a row of [`SERIES_COLUMNS`], the time and [`figures`].
pub fn read_round(row: &Row) -> Result<Round, Error> {
    let mut round = Round::new(DateTime::from_timestamp_nanos(row.get(5)?), read_series(row)?);
    for (index, column) in (6..).zip(&*COLUMNS) {
        if row.get_ref(index)? == rusqlite::types::ValueRef::Null {
            continue;
        }
        match column.access {
            // A value that no file of rounds may give was no measurement.
            Access::Number(figure, arm) => {
                figure.check(row.get(index)?).into_iter().for_each(|value| figure.set(&mut round, arm, value));
            }
            Access::Count(_, set) => set(&mut round, row.get(index)?),
            Access::Flag(_, set) => set(&mut round, row.get(index)?),
            Access::Text(_, set) => set(&mut round, &row.get::<_, String>(index)?).map_err(Error::Damaged)?,
        }
    }
    complete_overhead(&mut round);
    Ok(round)
}

/// Takes the first free id from `place` on, and returns it.
pub fn insert_event(db: &Connection, mut place: i64, event: &Event) -> Result<i64, Error> {
    let mut insert = db.prepare_cached("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)")?;
    let (time, json) = (nanos(event.time), to_json(event)?);
    while insert.execute(params![
        place,
        time,
        &*event.target,
        &*event.replica,
        &*event.probe,
        &*event.workload,
        json
    ])? == 0
    {
        place = place.checked_add(1).ok_or_else(|| Error::Damaged("no id is free".into()))?;
    }
    Ok(place)
}

pub fn count_rounds(db: &Connection, series: i64, time: DateTime<Utc>) -> Result<i64, Error> {
    let mut count = db.prepare_cached("SELECT count(*) FROM rounds WHERE series = ? AND time = ?")?;
    Ok(count.query_row([series, nanos(time)], |row| row.get(0))?)
}

pub fn has_event(db: &Connection, event: &Event) -> Result<bool, Error> {
    let mut find = db.prepare_cached("SELECT 1 FROM events WHERE time = ? AND target = ? AND json = ?")?;
    Ok(find.exists(params![nanos(event.time), &*event.target, to_json(event)?])?)
}

pub fn to_json(value: &impl serde::Serialize) -> Result<String, Error> {
    Ok(serde_json::to_string(value).map_err(std::io::Error::from)?)
}

/// From a row that starts with JSON.
pub fn read_json<T: serde::de::DeserializeOwned>(row: &Row) -> Result<T, Error> {
    serde_json::from_str(&row.get::<_, String>(0)?).map_err(|error| Error::Damaged(error.to_string()))
}

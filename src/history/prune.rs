//! Retention, in steps small enough that no round waits long behind one.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use rusqlite::{Connection, OptionalExtension, params};

use super::database::PAGE_BYTES;
use super::{Error, reserve, rows};
use crate::model::{Event, OpenEvents, Retention, SteadyClock, Trust};

const MOST_ROWS_A_STEP: u64 = 500;

/// The time by which age is judged, in nanoseconds. A wall clock that is briefly years ahead would empty the store.
pub struct Clock(SteadyClock);

impl Clock {
    const PATIENCE: Duration = Duration::from_secs(6 * 3600);

    pub fn load(db: &Connection) -> Result<Self, Error> {
        let stored = db.query_row("SELECT time FROM clock", [], |row| row.get(0)).optional()?;
        Ok(Self(SteadyClock::new(stored.map_or_else(Utc::now, DateTime::from_timestamp_nanos), Instant::now())))
    }

    pub fn read(&mut self, wall: DateTime<Utc>, age: Duration) -> i64 {
        let trust = Trust { harmless: (age / 10).max(Duration::from_secs(60)), patience: Self::PATIENCE };
        rows::nanos(self.0.read(wall, Instant::now(), trust))
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// The pages at which the log is emptied into the file.
fn log_pages(retention: Retention) -> u64 {
    (retention.bytes / PAGE_BYTES / 16).clamp(4, 256)
}

pub fn limit_log(db: &Connection, retention: Retention) -> Result<(), Error> {
    let pages = log_pages(retention);
    // Room for the commit that passes the mark, so that the log is not cut and grown each time.
    let bytes = 2 * pages * PAGE_BYTES;
    Ok(db.execute_batch(&format!("PRAGMA wal_autocheckpoint = {pages}; PRAGMA journal_size_limit = {bytes}"))?)
}

/// Removes some of what is too old, and says whether there may be more.
pub fn by_age(db: &Connection, age: Duration, believed: i64, wall: i64, open: &OpenEvents) -> Result<bool, Error> {
    db.execute("INSERT OR REPLACE INTO clock VALUES (1, ?)", [believed])?;
    let oldest = believed.min(wall).saturating_sub(nanos(age));
    // The clock may be a little behind just now, which makes every young round seem to lie ahead.
    let young = first_young_place(db, oldest, believed.saturating_add(nanos(age)))?;
    let rounds = "SELECT rounds.id FROM series CROSS JOIN rounds ON series = series.id";
    for (table, old) in [
        ("rounds", &*format!("{rounds} WHERE time < ? AND +rounds.id < {young}")),
        ("events", &*format!("SELECT id FROM events WHERE time < ? AND +id < {young} AND {}", is_closed(db, open)?)),
        ("evidence", "SELECT id FROM evidence WHERE time < ?"),
        ("baselines", "SELECT series FROM baselines WHERE seen < ?"),
    ] {
        let sql = format!("DELETE FROM {table} WHERE rowid IN ({old} LIMIT {MOST_ROWS_A_STEP})");
        if db.execute(&sql, [oldest])? as u64 == MOST_ROWS_A_STEP {
            return Ok(true);
        }
    }
    db.execute_batch(
        "DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM rounds WHERE series = series.id)
         AND id NOT IN (SELECT series FROM baselines) AND id NOT IN (SELECT series FROM evidence)",
    )?;
    Ok(false)
}

/// A condition that spares the events which opened what still stands, however old they are.
fn is_closed(db: &Connection, open: &OpenEvents) -> Result<String, Error> {
    let mut find = db.prepare_cached("SELECT json, id FROM events WHERE time = ? AND target = ? AND replica = ?")?;
    let mut spared = Vec::new();
    for event in open.all() {
        let mut alike = find.query(params![rows::nanos(event.time), &*event.target, &*event.replica])?;
        while let Some(row) = alike.next()? {
            if rows::read_json::<Event>(row).is_ok_and(|stored| stored.opens() == event.opens()) {
                spared.push(row.get::<_, i64>(1)?.to_string());
            }
        }
    }
    Ok(format!("id NOT IN ({})", spared.join(", ")))
}

/// Whatever happened after this round is young too, even if a clock that was far behind dated it.
fn first_young_place(db: &Connection, oldest: i64, newest: i64) -> Result<i64, Error> {
    let first = "SELECT id FROM rounds WHERE series = series.id AND time BETWEEN ? AND ? ORDER BY time LIMIT 1";
    let place: Option<i64> =
        db.query_row(&format!("SELECT min(({first})) FROM series"), [oldest, newest], |row| row.get(0))?;
    Ok(place.unwrap_or(i64::MAX))
}

/// Gives back free pages or removes the oldest rows, and says whether there may be more to do.
pub fn by_size(db: &Connection, retention: Retention, open: &OpenEvents) -> Result<bool, Error> {
    let count = |sql| db.prepare_cached(sql)?.query_row([], |row| row.get::<_, u64>(0));
    let (pages, free) = (count("PRAGMA page_count")?, count("PRAGMA freelist_count")?);
    let allowed = ((retention.bytes - reserve::bytes(retention)) / PAGE_BYTES).saturating_sub(4 * log_pages(retention));
    let step = log_pages(retention);
    // A few free pages are kept, since the next rounds will fill them.
    if free > 0 && (pages > allowed || free > 4 * step) {
        // It frees one page for each row that is fetched.
        db.prepare(&format!("PRAGMA incremental_vacuum({step})"))?
            .query_map([], |_| Ok(()))?
            .try_for_each(|page| page)?;
        return Ok(count("PRAGMA freelist_count")? < free);
    }
    if pages <= allowed {
        return Ok(false);
    }
    let rows = (2 * step).min(MOST_ROWS_A_STEP);
    let events = format!("FROM events WHERE {}", is_closed(db, open)?);
    let oldest =
        format!("SELECT max(id) FROM (SELECT id FROM rounds UNION ALL SELECT id {events} ORDER BY id LIMIT ?)");
    let Some(last) = db.query_row(&oldest, [rows], |row| row.get::<_, Option<i64>>(0))? else {
        return Ok(db.execute("DELETE FROM evidence WHERE id = (SELECT min(id) FROM evidence)", [])? > 0);
    };
    db.execute("DELETE FROM rounds WHERE id <= ?", [last])?;
    db.execute(&format!("DELETE {events} AND id <= ?"), [last])?;
    Ok(true)
}

//! Reads the history, beside a running daemon or without one.

use std::path::Path;

use chrono::{DateTime, Utc};
use rusqlite::types::Value;
use rusqlite::{Connection, Row, params_from_iter};

use super::rows::{self, SERIES_COLUMNS};
use super::{Error, database};
use crate::model::{Event, OpenEvents, ProbeName, ReplicaName, Restored, Round, TargetName, WorkloadName};

/// Rows are fetched this many at a time, because the log cannot be emptied while a read is open.
const PAGE: usize = 500;

/// Which rounds or events are wanted. Names must match exactly.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Included.
    pub since: Option<DateTime<Utc>>,
    /// Not included.
    pub until: Option<DateTime<Utc>>,
    pub target: Option<TargetName>,
    pub replica: Option<ReplicaName>,
    pub probe: Option<ProbeName>,
    pub workload: Option<WorkloadName>,
    /// Only the last so many of those that match.
    pub newest: Option<usize>,
}

pub struct Archive(Connection);

/// The `FROM … WHERE …` of a statement, and its parameters.
struct Selection {
    clause: String,
    values: Vec<Value>,
}

impl Archive {
    pub fn open(dir: &Path) -> Result<Self, Error> {
        database::open_read_only(dir).map(Self)
    }

    /// Gives rounds in the order that they happened, until `each` fails.
    pub fn rounds<E: From<Error>>(&self, query: &Query, each: impl FnMut(Round) -> Result<(), E>) -> Result<(), E> {
        let (names, values) = query.names();
        let clause = if values.is_empty() {
            "rounds NOT INDEXED WHERE true".to_owned()
        } else {
            format!("rounds INDEXED BY rounds_in_order WHERE series IN (SELECT id FROM series WHERE {names})")
        };
        let figures = rows::figures(&self.0)?;
        let fetch = |page: &str| {
            format!(
                "SELECT {SERIES_COLUMNS}, time, {figures}, rounds.id FROM rounds CROSS JOIN series ON series.id = series \
                 WHERE rounds.id IN ({page}) ORDER BY rounds.id"
            )
        };
        self.scan(query, Selection { clause, values }, fetch, rows::read_round, each)
    }

    /// Gives events in the order that they happened, until `each` fails.
    pub fn events<E: From<Error>>(&self, query: &Query, each: impl FnMut(Event) -> Result<(), E>) -> Result<(), E> {
        let (names, values) = query.names();
        let selection = Selection { clause: format!("events NOT INDEXED WHERE {names}"), values };
        let fetch = |page: &str| format!("SELECT json, id FROM events WHERE id IN ({page}) ORDER BY id");
        self.scan(query, selection, fetch, rows::read_json, each)
    }

    /// The saved state of each series that a daemon has probed, the oldest first.
    pub fn baselines(&self) -> Result<Vec<(crate::model::Series, String)>, Error> {
        let sql = format!("SELECT {SERIES_COLUMNS}, state FROM baselines JOIN series ON id = series ORDER BY seen");
        self.readable(&sql, |row| Ok((rows::read_series(row)?, row.get(5)?)))
    }

    /// A row that makes no sense is left out, so that it costs no other.
    pub(super) fn restore(&self) -> Result<Restored, Error> {
        let mut open = OpenEvents::default();
        self.readable("SELECT json FROM events ORDER BY id", |row| {
            rows::read_json(row).map(|event| open.apply(&event))
        })?;
        let notes = self.readable("SELECT key, value FROM notes", |row| Ok((row.get(0)?, row.get(1)?)))?;
        Ok(Restored {
            baselines: self.baselines()?,
            notes: notes.into_iter().collect(),
            evidence: self.readable("SELECT json FROM evidence ORDER BY id", rows::read_json)?,
            open,
        })
    }

    fn readable<T>(&self, sql: &str, mut read: impl FnMut(&Row) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        Ok(self.all(sql, &[], |row| Ok(read(row).ok()))?.into_iter().flatten().collect())
    }

    /// `fetch` makes the statement for a page of ids. Its last column is the id.
    fn scan<T, E: From<Error>>(
        &self,
        query: &Query,
        Selection { mut clause, mut values }: Selection,
        fetch: impl Fn(&str) -> String,
        read: fn(&Row) -> Result<T, Error>,
        mut each: impl FnMut(T) -> Result<(), E>,
    ) -> Result<(), E> {
        clause += " AND time >= ? AND time <= ? AND id >= ?";
        let latest = query.until.map_or(i64::MAX, |until| rows::nanos(until).saturating_sub(1));
        values.extend([query.since.map_or(i64::MIN, rows::nanos).into(), latest.into()]);
        let with = |more: [i64; 2]| values.iter().cloned().chain(more.map(Value::from)).collect::<Vec<_>>();
        let mut next = query.since.map_or(i64::MIN, rows::place);
        let mut left = query.newest.unwrap_or(usize::MAX);
        if let Ok(newest) = i64::try_from(left) {
            let sql = format!("SELECT min(id) FROM (SELECT id FROM {clause} ORDER BY id DESC LIMIT ?)");
            let first = self.all(&sql, &with([next, newest]), |row| Ok(row.get::<_, Option<i64>>(0)?))?;
            next = first.into_iter().flatten().next().unwrap_or(i64::MAX);
        }
        let sql = fetch(&format!("SELECT id FROM {clause} ORDER BY id LIMIT ?"));
        while left > 0 {
            let page = self.all(&sql, &with([next, left.min(PAGE) as i64]), |row| {
                next = row.get::<_, i64>(row.as_ref().column_count() - 1)?.saturating_add(1);
                read(row)
            })?;
            left = if page.len() < PAGE { 0 } else { left - PAGE };
            page.into_iter().try_for_each(&mut each)?;
        }
        Ok(())
    }

    fn all<T>(&self, sql: &str, values: &[Value], read: impl FnMut(&Row) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.0.prepare_cached(sql)?.query_and_then(params_from_iter(values), read)?.collect()
    }
}

impl Query {
    /// The condition on names, and its parameters.
    fn names(&self) -> (String, Vec<Value>) {
        let wanted = [
            ("target", self.target.as_deref()),
            ("replica", self.replica.as_deref()),
            ("probe", self.probe.as_deref()),
            ("workload", self.workload.as_deref()),
        ];
        let given = wanted.into_iter().filter_map(|(column, name)| Some((column, name?.to_owned())));
        let (tests, values): (String, _) =
            given.map(|(column, name)| (format!(" AND {column} = ?"), Value::from(name))).unzip();
        (format!("true{tests}"), values)
    }
}

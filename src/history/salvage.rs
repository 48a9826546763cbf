//! Replaces a damaged file with a new one that holds every row which can still be read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, Statement, params_from_iter};

use super::{Error, database};
use crate::model::StorePart;

/// The new file is made in this folder, so that a kill meanwhile leaves the damaged one where it was.
const DRAFT: &str = "history.salvage";

/// Returns the damaged file's new name, and the parts of which something was lost.
pub fn salvage(dir: &Path) -> Result<(PathBuf, BTreeSet<StorePart>), Error> {
    let _ = fs::remove_dir_all(dir.join(DRAFT));
    fs::create_dir_all(dir.join(DRAFT))?;
    let new = database::open(&dir.join(DRAFT))?;
    new.execute_batch("PRAGMA journal_mode = DELETE")?;
    let lost = match database::open_damaged(dir) {
        Ok(old) => copy_all(&old, &new)?,
        Err(Error::Damaged(_) | Error::Missing) => StorePart::ALL.iter().copied().collect(),
        Err(other) => return Err(other),
    };
    drop(new);
    let aside = database::set_aside(dir)?;
    finish(dir)?;
    Ok((aside, lost))
}

/// Puts a new file in its place, if a kill came just before that.
pub fn finish(dir: &Path) -> io::Result<()> {
    let (draft, file) = (dir.join(DRAFT).join(database::FILE), dir.join(database::FILE));
    if draft.exists() && !file.try_exists()? {
        fs::rename(draft, file)?;
        fs::remove_dir_all(dir.join(DRAFT))?;
    }
    Ok(())
}

fn copy_all(old: &Connection, new: &Connection) -> Result<BTreeSet<StorePart>, Error> {
    // The index of the series' names holds all that their table does.
    if !copy(old, new, "series", "")? {
        copy(old, new, "series", "INDEXED BY sqlite_autoindex_series_1 ORDER BY target")?;
    }
    copy(old, new, "clock", "")?;
    let mut lost = BTreeSet::new();
    for &part in StorePart::ALL {
        let (table, has_series) = match part {
            StorePart::Baselines => ("baselines", true),
            StorePart::Notes => ("notes", false),
            StorePart::Events => ("events", false),
            StorePart::Evidence => ("evidence", true),
            StorePart::Rounds => ("rounds", true),
        };
        let is_whole = match copy(old, new, table, "") {
            // Old rounds are not worth waiting for a larger disk.
            Err(_) if part == StorePart::Rounds => false,
            copied => copied?,
        };
        let orphans = format!("DELETE FROM {table} WHERE series NOT IN (SELECT id FROM series)");
        if (has_series && new.execute(&orphans, [])? > 0) || !is_whole {
            lost.insert(part);
        }
    }
    Ok(lost)
}

/// Says whether every row was copied. An error is the new file's.
fn copy(old: &Connection, new: &Connection, table: &str, order: &str) -> Result<bool, Error> {
    let Ok(all) = old.prepare(&format!("SELECT * FROM {table}")) else { return Ok(false) };
    let (names, marks) = (Vec::from_iter(all.column_names()).join(", "), vec!["?"; all.column_count()].join(", "));
    let change = new.unchecked_transaction()?;
    let Ok(insert) = new.prepare(&format!("INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})")) else {
        return Ok(false);
    };
    let mut copier = Copier { old, table, insert, is_whole: true };
    if let Reached::Damage(last) = copier.read(order)? {
        copier.read_between_damage(last.unwrap_or(0))?;
    }
    change.commit()?;
    Ok(copier.is_whole)
}

struct Copier<'a> {
    old: &'a Connection,
    table: &'a str,
    insert: Statement<'a>,
    is_whole: bool,
}

enum Reached {
    End,
    /// With the id of the last row before it.
    Damage(Option<i64>),
}

impl Copier<'_> {
    /// In each stretch of ids that is still unread, finds a readable row, and reads both ways from it.
    fn read_between_damage(&mut self, after: i64) -> Result<(), Error> {
        let (listed, mut unread) = (self.listed_ids(), vec![(after.max(0), i64::MAX)]);
        while let Some((low, high)) = unread.pop() {
            let steps = std::iter::successors(Some(1_i64), |step| step.checked_add(step / 8 + 1));
            let guesses = steps.take_while(|&step| step < high - low).flat_map(|step| [low + step, high - step]);
            let known = listed[listed.partition_point(|&id| id <= low)..].iter().copied().take_while(|&id| id < high);
            let Some(id) =
                known.chain(guesses).find_map(|id| self.first_readable(id).filter(|&row| id <= row && row < high))
            else {
                continue;
            };
            if let Reached::Damage(last) =
                self.read(&format!("WHERE rowid > {low} AND rowid < {id} ORDER BY rowid DESC"))?
            {
                unread.push((low, last.unwrap_or(id).clamp(low, id)));
            }
            if let Reached::Damage(last) =
                self.read(&format!("WHERE rowid >= {id} AND rowid < {high} ORDER BY rowid"))?
            {
                unread.push((last.unwrap_or(id).clamp(id, high), high));
            }
        }
        Ok(())
    }

    /// SQLite takes these from an index, where the table has one.
    fn listed_ids(&self) -> Vec<i64> {
        let ids = self.old.prepare(&format!("SELECT rowid FROM {}", self.table));
        let ids = ids.and_then(|mut ids| Ok(ids.query_map([], |row| row.get(0))?.map_while(Result::ok).collect()));
        let mut ids: Vec<i64> = ids.unwrap_or_default();
        ids.sort_unstable();
        ids
    }

    fn first_readable(&self, from: i64) -> Option<i64> {
        let next =
            self.old.prepare_cached(&format!("SELECT rowid, * FROM {} WHERE rowid >= ? ORDER BY rowid", self.table));
        next.ok()?.query_row([from], |row| row.get(0)).ok()
    }

    fn read(&mut self, clause: &str) -> Result<Reached, Error> {
        let mut last = None;
        if let Ok(mut select) = self.old.prepare(&format!("SELECT * FROM {} {clause}", self.table)) {
            let (count, mut rows) = (select.column_count(), select.raw_query());
            while let Ok(next) = rows.next() {
                let Some(row) = next else { return Ok(Reached::End) };
                last = row.get(0).ok();
                let values = (0..count).filter_map(|index| row.get_ref(index).ok());
                match self.insert.execute(params_from_iter(values)).map_err(|error| (error.sqlite_error_code(), error))
                {
                    Ok(_) => {}
                    Err((Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch), _)) => self.is_whole = false,
                    Err((_, error)) => return Err(error.into()),
                }
            }
        }
        self.is_whole = false;
        Ok(Reached::Damage(last))
    }
}

//! The SQLite file: opening it, its format version, and setting it aside.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

pub const FILE: &str = "history.sqlite";
pub const PAGE_BYTES: u64 = 4096;

/// Step N turns format N into N + 1. A released step never changes. A new figure needs none: it gets its column.
const MIGRATIONS: &[&str] = &[include_str!("v1.sql")];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the history has format {0}, from a newer decodewatch; upgrade, or use another state folder")]
    Newer(usize),
    #[error("there is no history here; give the daemon's state folder")]
    Missing,
    #[error("the history is damaged: {0}")]
    Damaged(String),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType};
        let damaged = matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(error, FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..))
            // SQLite has no code of their own for these.
            || ["no such table", "unsupported file format"].iter().any(|start| error.to_string().starts_with(start));
        if damaged { Self::Damaged(error.to_string()) } else { Self::Sqlite(error) }
    }
}

/// Makes the folder if it is missing. The history's files, which an earlier version left readable by all, become the
/// owner's alone.
pub fn prepare_folder(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let own = fs::read_dir(dir)?.flatten().filter(|file| file.file_name().as_encoded_bytes().starts_with(b"history."));
    own.for_each(|file| crate::os::restrict_to_owner(&file.path()));
    Ok(())
}

/// Opens the file for writing, and makes or migrates it as needed.
pub fn open(dir: &Path) -> Result<Connection, Error> {
    // SQLite would delete such a log, which may be all that is left.
    if length(dir, "") == 0 && length(dir, "-wal") > 0 {
        return Err(Error::Damaged("the file is empty, but its log is not".into()));
    }
    let (mut db, found) = connect(dir, "mode=rwc", "")?;
    if found == 0 {
        db.execute_batch(&format!("PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL"))?;
    }
    // NORMAL survives the death of the process without waiting for the disk at each round.
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")?;
    if found < MIGRATIONS.len() {
        let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for step in MIGRATIONS.iter().skip(version(&change)?) {
            change.execute_batch(step)?;
        }
        change.execute_batch(&format!("PRAGMA user_version = {}", MIGRATIONS.len()))?;
        change.commit()?;
    }
    super::rows::add_missing_columns(&db)?;
    Ok(db)
}

pub fn open_read_only(dir: &Path) -> Result<Connection, Error> {
    match fs::metadata(dir.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::Missing),
        Ok(file) if file.len() == 0 => return Err(Error::Missing),
        other => other?,
    };
    let (db, found) = match connect(dir, "mode=ro", "") {
        // The log's shared index cannot be made, so no daemon is writing, and no locks are needed.
        Err(Error::Sqlite(_)) if length(dir, "-wal") == 0 => connect(dir, "immutable=1", "")?,
        Err(Error::Sqlite(_)) => connect(dir, "mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE")?,
        other => other?,
    };
    if found == 0 { Err(Error::Missing) } else { Ok(db) }
}

/// For reading what is left. The pragma lets SQLite open a file that was cut short.
pub fn open_damaged(dir: &Path) -> Result<Connection, Error> {
    if length(dir, "") == 0 {
        return Err(Error::Missing);
    }
    Ok(connect(dir, "mode=ro", "PRAGMA writable_schema = ON")?.0)
}

fn connect(dir: &Path, options: &str, first: &str) -> Result<(Connection, usize), Error> {
    let path = std::path::absolute(dir.join(FILE))?;
    let url = url::Url::from_file_path(path).map_err(|()| io::Error::from(io::ErrorKind::InvalidFilename))?;
    let db = Connection::open_with_flags(format!("{url}?{options}"), OpenFlags::default())?;
    // Closing must leave a damaged file and its log as they are.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.busy_timeout(Duration::from_secs(10))?;
    db.set_prepared_statement_cache_capacity(24);
    db.execute_batch(first)?;
    let found = version(&db)?;
    db.execute_batch("PRAGMA cache_size = -512")?;
    Ok((db, found))
}

fn version(db: &Connection) -> Result<usize, Error> {
    let found = db.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if found > MIGRATIONS.len() { Err(Error::Newer(found)) } else { Ok(found) }
}

/// Reads every page.
pub fn check(db: &Connection) -> Result<(), Error> {
    let verdict: String = db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
    if verdict == "ok" { Ok(()) } else { Err(Error::Damaged(verdict.replace('\n', " "))) }
}

/// Moves the log into the file, if nobody is in the way. The log is as safe where it is.
pub fn close(db: Connection) {
    let _ = db.execute_batch("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
}

/// The size of the file and its log.
pub fn bytes(dir: &Path) -> u64 {
    length(dir, "") + length(dir, "-wal")
}

/// Renames the file and its log, and returns the new name.
pub fn set_aside(dir: &Path) -> io::Result<PathBuf> {
    let stamp = chrono::Utc::now().format("%Y%m%dT%H%M%S%.6fZ");
    let aside = dir.join(format!("{FILE}.damaged-{stamp}"));
    // The file goes last: a log left without it would be taken for the new file's.
    for suffix in ["-wal", "-shm", ""] {
        match fs::rename(suffixed(&dir.join(FILE), suffix), suffixed(&aside, suffix)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(aside)
}

fn length(dir: &Path, suffix: &str) -> u64 {
    fs::metadata(suffixed(&dir.join(FILE), suffix)).map_or(0, |file| file.len())
}

fn suffixed(path: &Path, suffix: &str) -> OsString {
    [path.as_os_str(), suffix.as_ref()].into_iter().collect()
}

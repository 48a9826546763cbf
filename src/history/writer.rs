//! Owns the state folder: writes to it, and recovers when that fails.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use rusqlite::Connection;

use super::pending::Pending;
use super::prune::{self, Clock};
use super::reserve::{self, Reserve};
use super::{Archive, Error, database, rows, salvage};
use crate::model::{Entry, OpenEvents, Restored, Retention, StorePart};

/// A larger file is not read whole at the start; its damage is found when a write meets it.
const LARGEST_CHECKED: u64 = 128 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("another decodewatch is using this state folder; stop it, or give this one a folder of its own")]
    InUse,
    #[error(transparent)]
    Store(#[from] Error),
}

pub struct Writer {
    pub dir: PathBuf,
    pub set_aside: u64,
    pub lost: BTreeMap<StorePart, DateTime<Utc>>,
    /// What a file held when it was first met, until the store takes it.
    pub restored: Option<Restored>,
    /// Something that is pending is not in the reserve either.
    pub has_unsaved: bool,
    /// The file that was read last. Holding it open keeps another from getting its inode.
    known: Option<File>,
    open_events: OpenEvents,
    pending: Pending,
    open: Option<Open>,
    reserve: Option<Reserve>,
    /// Of what is pending, the part that the reserve has not been offered.
    unreserved: Vec<Entry>,
    /// The folder itself is locked, which works on a full or read-only disk too.
    lock: Option<File>,
}

struct Open {
    db: Connection,
    /// Declared after `db`, because closing any handle of a file drops SQLite's locks on it.
    file: File,
    clock: Clock,
    retention: Option<Retention>,
    swept: Option<Instant>,
}

impl Writer {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            pending: Pending::default(),
            set_aside: 0,
            lost: BTreeMap::new(),
            restored: None,
            has_unsaved: false,
            known: None,
            open_events: OpenEvents::default(),
            open: None,
            reserve: None,
            unreserved: Vec::new(),
            lock: None,
        }
    }

    pub fn add(&mut self, later: Pending) {
        self.unreserved.extend(later.essentials());
        later.events.iter().for_each(|event| self.open_events.apply(event));
        self.pending.add(later);
    }

    /// Puts what could not be committed in the reserve. If that fails too, it still waits in memory.
    pub fn fall_back(&mut self) {
        let entries = std::mem::take(&mut self.unreserved);
        let mut reserve = |entry| self.reserve.as_mut().is_some_and(|reserve| reserve.append(entry).is_ok());
        self.has_unsaved |= !entries.iter().all(&mut reserve);
    }

    /// Commits what is pending. On failure it stays pending.
    pub fn write(&mut self, retention: Retention) -> Result<(), Fault> {
        self.attempt(|open, pending, _| {
            let wall = Utc::now();
            pending.commit(&mut open.db, open.clock.read(wall, retention.age).max(rows::nanos(wall)))
        })?;
        self.pending = Pending::default();
        self.unreserved.clear();
        self.has_unsaved = false;
        if let Some(reserve) = &mut self.reserve {
            // On a disk that is nearly full it stays short, until a later write finds room.
            let _ = reserve.clear(reserve::bytes(retention));
        }
        Ok(())
    }

    /// Takes one step of retention, and says whether another is due.
    pub fn prune(&mut self, retention: Retention) -> Result<bool, Fault> {
        self.attempt(|open, _, open_events| open.prune(retention, open_events))
    }

    pub fn close(self) {
        if let Some(open) = self.open {
            database::close(open.db);
        }
    }

    /// Does `work`, and does it again on a new file if this one proves damaged.
    fn attempt<T>(&mut self, work: impl Fn(&mut Open, &Pending, &OpenEvents) -> Result<T, Error>) -> Result<T, Fault> {
        match self.attempt_once(&work) {
            Err(Fault::Store(damage @ Error::Damaged(_))) => {
                self.open = None;
                let (aside, lost) = salvage::salvage(&self.dir)?;
                let parts: Vec<&str> = lost.iter().map(|part| part.as_str()).collect();
                let cost = if lost.is_empty() { "nothing".into() } else { format!("some {}", parts.join(", ")) };
                tracing::error!(
                    "{damage}; data lost: {cost}. The rest is in a new file, and the old one is {}",
                    aside.display()
                );
                self.lost.extend(lost.into_iter().map(|part| (part, Utc::now())));
                self.set_aside += 1;
                self.attempt_once(&work)
            }
            other => other,
        }
    }

    fn attempt_once<T>(
        &mut self,
        work: impl Fn(&mut Open, &Pending, &OpenEvents) -> Result<T, Error>,
    ) -> Result<T, Fault> {
        let kept = self.open.take().filter(|open| is_at(&open.file, &self.dir.join(database::FILE)));
        let mut open = match kept {
            Some(open) => open,
            None => self.connect()?,
        };
        let done = open.check_header().and_then(|()| work(&mut open, &self.pending, &self.open_events));
        // SQLite quietly opens a read-only file for reading, and stays so after the file is mended.
        if done.is_ok() || !open.db.is_readonly(rusqlite::MAIN_DB).unwrap_or(true) {
            self.open = Some(open);
        }
        Ok(done?)
    }

    /// Takes up what an earlier daemon left in the reserve.
    fn recover(&mut self) {
        let opened = Reserve::open(&self.dir);
        let opened = opened.inspect_err(|error| tracing::debug!("{} is not used: {error}", reserve::FILE));
        let (reserve, entries) = opened.ok().unzip();
        self.reserve = reserve;
        let mut later = std::mem::take(&mut self.pending);
        later.drop_state();
        for entry in entries.into_iter().flatten() {
            self.pending.add(entry.into());
            self.pending.may_be_stored = true;
        }
        self.pending.add(later);
    }

    fn connect(&mut self) -> Result<Open, Fault> {
        if !self.lock.as_ref().is_some_and(|lock| is_at(lock, &self.dir)) {
            let folder =
                database::prepare_folder(&self.dir).and_then(|()| File::open(&self.dir)).map_err(Error::from)?;
            // A file system without locks is no reason to keep no history.
            if let Err(TryLockError::WouldBlock) = folder.try_lock() {
                return Err(Fault::InUse);
            }
            self.lock = Some(folder);
            self.recover();
        }
        salvage::finish(&self.dir).map_err(Error::from)?;
        let open = Open::new(&self.dir);
        if let Err(damage @ Error::Damaged(_)) = open {
            return Err(damage.into());
        }
        // A file that cannot be written may still be read.
        match (self.read_if_new(), open) {
            (Ok(()), Ok(open)) => Ok(open),
            (Err(error @ Error::Newer(_)), _) | (_, Err(error)) | (Err(error), _) => Err(error.into()),
        }
    }

    /// Nothing is written over a file's baselines and notes until the daemon has seen them.
    fn read_if_new(&mut self) -> Result<(), Error> {
        let path = self.dir.join(database::FILE);
        if self.known.as_ref().is_some_and(|known| is_at(known, &path)) {
            return Ok(());
        }
        let mut restored = Archive::open(&self.dir)?.restore()?;
        self.known = Some(File::open(path)?);
        if !self.pending.may_be_stored {
            self.pending.drop_state();
        }
        // What is left comes from the reserve, and is newer than the file.
        restored.baselines.retain(|(series, _)| !self.pending.baselines.contains_key(series));
        restored.baselines.extend(self.pending.baselines.clone());
        restored.notes.extend(self.pending.notes.clone());
        self.pending.events.iter().for_each(|event| restored.open.apply(event));
        self.open_events = restored.open.clone();
        self.restored = Some(restored);
        Ok(())
    }
}

impl Open {
    fn new(dir: &Path) -> Result<Self, Error> {
        let db = database::open(dir)?;
        if database::bytes(dir) <= LARGEST_CHECKED {
            database::check(&db)?;
        }
        // An import holds the file for long, and rounds can wait in memory meanwhile.
        db.busy_timeout(Duration::from_secs(1))?;
        let clock = Clock::load(&db)?;
        Ok(Self { db, file: File::open(dir.join(database::FILE))?, clock, retention: None, swept: None })
    }

    /// SQLite's cache would hide an overwritten file until the next start, and all rounds until then be lost.
    fn check_header(&self) -> Result<(), Error> {
        let mut start = [0; 16];
        let _ = self.file.read_at(&mut start, 0)?;
        if &start == b"SQLite format 3\0" { Ok(()) } else { Err(Error::Damaged("the file was overwritten".into())) }
    }

    fn prune(&mut self, retention: Retention, open: &OpenEvents) -> Result<bool, Error> {
        if self.retention != Some(retention) {
            prune::limit_log(&self.db, retention)?;
            (self.retention, self.swept) = (Some(retention), None);
        }
        let (now, wall) = (Instant::now(), Utc::now());
        let interval = (retention.age / 20).min(Duration::from_secs(600));
        if self.swept.is_none_or(|swept| now - swept >= interval) {
            if prune::by_age(&self.db, retention.age, self.clock.read(wall, retention.age), rows::nanos(wall), open)? {
                return Ok(true);
            }
            self.swept = Some(now);
        }
        prune::by_size(&self.db, retention, open)
    }
}

/// False once the file has been removed or replaced.
fn is_at(file: &File, path: &Path) -> bool {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    file.metadata().is_ok_and(|held| fs::metadata(path).is_ok_and(|named| identity(held) == identity(named)))
}

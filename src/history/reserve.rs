//! A file whose space is taken beforehand, and overwritten in place. It holds what the database could not take, so that
//! a daemon which is killed while its disk is full loses no round.
//!
//! Its form is a line that names the format, then one JSON object a line, then a zero byte.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::model::{Entry, Retention};

pub const FILE: &str = "history.reserve";
const NAME: &str = "decodewatch reserve, format ";
const FORMAT: u32 = 1;
/// About 1,500 rounds.
const MOST_BYTES: u64 = 2 << 20;

/// The file's size, which counts toward the history's.
pub fn bytes(retention: Retention) -> u64 {
    (retention.bytes / 16).min(MOST_BYTES)
}

pub struct Reserve {
    file: File,
    length: u64,
    /// The bytes of its entries.
    used: u64,
}

fn header() -> String {
    format!("{NAME}{FORMAT}\n")
}

impl Reserve {
    /// Also returns the entries, up to the first that is damaged. A file of a newer format is left alone.
    pub fn open(dir: &Path) -> io::Result<(Self, Vec<Entry>)> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(dir.join(FILE))?;
        let mut text = Vec::new();
        BufReader::new(io::Read::take(&file, MOST_BYTES)).read_until(0, &mut text)?;
        let mut reserve = Self { length: file.metadata()?.len(), file, used: 0 };
        let lines = match text.strip_prefix(header().as_bytes()) {
            Some(lines) => lines.split_inclusive(|&byte| byte == b'\n').take_while(|line| line.ends_with(b"\n")),
            None if text.starts_with(NAME.as_bytes()) => {
                return Err(io::Error::other("it is from a newer decodewatch"));
            }
            None => return Ok((Self { length: 0, ..reserve }, Vec::new())),
        };
        let read = |line: &[u8]| serde_json::from_slice(line).ok().inspect(|_| reserve.used += line.len() as u64);
        let entries = lines.map_while(read).collect();
        Ok((reserve, entries))
    }

    pub fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let mut line = serde_json::to_vec(entry)?;
        line.extend(b"\n\0");
        let (start, bytes) = (header().len() as u64 + self.used, line.len() as u64);
        if start + bytes > self.length {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.file.write_all_at(&line, start)?;
        self.used += bytes - 1;
        Ok(())
    }

    /// Drops the entries, now that the database has them, and takes or gives back space.
    pub fn clear(&mut self, length: u64) -> io::Result<()> {
        if self.used > 0 || self.length == 0 {
            self.file.write_all_at((header() + "\0").as_bytes(), 0)?;
            (self.used, self.length) = (0, self.length.max(header().len() as u64 + 1));
        }
        if self.length > length {
            self.file.set_len(length)?;
            self.length = length;
        }
        // The zeros are written, since a hole takes no space.
        while self.length < length {
            let zeros = vec![0; (length - self.length).min(64 << 10) as usize];
            self.file.write_all_at(&zeros, self.length)?;
            self.length += zeros.len() as u64;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(number: usize) -> Entry {
        Entry { notes: vec![("n".into(), number.to_string())], ..Entry::default() }
    }

    fn held(dir: &Path) -> Vec<usize> {
        Reserve::open(dir).unwrap().1.iter().map(|entry| entry.notes[0].1.parse().unwrap()).collect()
    }

    #[test]
    fn it_holds_what_fits_without_growing_until_it_is_cleared() {
        let dir = tempfile::tempdir().unwrap();
        Reserve::open(dir.path()).unwrap().0.clear(1000).unwrap();
        let taken =
            (0..99).filter(|&number| Reserve::open(dir.path()).unwrap().0.append(&note(number)).is_ok()).count();
        let first = held(dir.path());
        assert_eq!(taken, first.len());
        assert!((5..99).contains(&first.len()) && first.iter().copied().eq(0..first.len()), "{first:?}");
        assert_eq!(std::fs::metadata(dir.path().join(FILE)).unwrap().len(), 1000);

        let (mut reserve, _) = Reserve::open(dir.path()).unwrap();
        reserve.clear(500).unwrap();
        assert!(held(dir.path()).is_empty());
        reserve.append(&note(7)).unwrap();
        assert_eq!(held(dir.path()), [7]);
    }

    #[test]
    fn damage_costs_only_what_follows_it_and_a_newer_format_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let line = serde_json::to_string(&note(1)).unwrap();
        for (text, want) in [(format!("{}{line}\n{{\"no", header()), vec![1]), ("junk".repeat(99), vec![])] {
            std::fs::write(dir.path().join(FILE), text).unwrap();
            assert_eq!(held(dir.path()), want);
        }
        std::fs::write(dir.path().join(FILE), format!("{NAME}2\n")).unwrap();
        assert!(Reserve::open(dir.path()).is_err());
    }
}

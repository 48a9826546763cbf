//! Where a result will be saved. It is tried before the load, so that no run is lost to a wrong path.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::os::{FileError, is_special_file, replace_file};

pub struct Destination {
    pub(super) path: PathBuf,
}

impl Destination {
    /// Makes the file's folder if it is missing.
    pub fn new(path: PathBuf) -> Result<Self, FileError> {
        let destination = Self { path };
        if destination.path.is_dir() {
            return Err(destination.error(&io::ErrorKind::IsADirectory.into()));
        }
        let made = fs::create_dir_all(destination.folder()).and_then(|()| destination.nameless());
        made.map_err(|error| destination.error(&error))?;
        Ok(destination)
    }

    pub fn write(&self, content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> Result<(), FileError> {
        let fill = |file| {
            let mut file = BufWriter::new(file);
            content(&mut file)?;
            file.flush()
        };
        replace_file(&self.path, fill).map_err(|error| self.error(&error))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    /// A file that leaves nothing behind, however the process ends. It lies beside the result, since a temporary
    /// folder is often small, or in memory.
    pub(super) fn nameless(&self) -> io::Result<File> {
        if is_special_file(&self.path) { tempfile::tempfile() } else { tempfile::tempfile_in(self.folder()) }
    }

    pub(super) fn error(&self, error: &io::Error) -> FileError {
        FileError { path: self.path.clone(), cause: format!("cannot be written: {error}") }
    }
}

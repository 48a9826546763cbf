//! Keeps the files that the program writes from the machine's other users. They can hold answers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Mode;

/// From now on, every new file and folder is for its owner alone, also those that SQLite makes.
pub fn create_for_owner_only() {
    rustix::process::umask(Mode::RWXG | Mode::RWXO);
}

/// Does the same for a file that exists. One that belongs to another user stays as it is.
pub fn restrict_to_owner(path: &Path) {
    let mode = fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| file.permissions().mode());
    if let Some(mode) = mode.filter(|mode| mode & 0o077 != 0) {
        let _ = fs::set_permissions(path, Permissions::from_mode(mode & 0o700));
    }
}

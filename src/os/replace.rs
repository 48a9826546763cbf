//! Replaces an output file whole, or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;

/// Writes beside the file and renames, so that a failure leaves an earlier one whole.
pub fn replace_file<T, E: From<io::Error>>(path: &Path, write: impl FnOnce(File) -> Result<T, E>) -> Result<T, E> {
    if is_special_file(path) {
        return write(File::create(path)?);
    }
    let draft = path.with_file_name(format!(".decodewatch-{:016x}", rand::random::<u64>()));
    let written = write(File::create_new(&draft)?).and_then(|done| Ok(fs::rename(&draft, path).map(|()| done)?));
    written.inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// A link, pipe or device such as /dev/stdout, which must be written through and not replaced.
pub fn is_special_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

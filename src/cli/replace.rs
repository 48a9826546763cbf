//! Replaces an output file whole, or not at all.

use std::fs::File;
use std::path::Path;

/// Writes beside the file and renames, so that a failure leaves an earlier export whole.
pub fn replace<T>(path: &Path, write: impl FnOnce(File) -> anyhow::Result<T>) -> anyhow::Result<T> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write(File::create(path)?);
    }
    let partial = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written =
        write(File::create_new(&partial)?).and_then(|done| Ok(std::fs::rename(&partial, path).map(|()| done)?));
    written.inspect_err(|_| drop(std::fs::remove_file(&partial)))
}

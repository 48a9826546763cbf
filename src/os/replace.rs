//! Replaces an output file whole, or not at all.

use std::fs::File;
use std::io;
use std::path::Path;

/// Writes beside the file and renames, so that a failure leaves an earlier one whole.
pub fn replace_file<T, E: From<io::Error>>(path: &Path, write: impl FnOnce(File) -> Result<T, E>) -> Result<T, E> {
    if is_special_file(path) {
        return write(File::create(path)?);
    }
    let folder = path.parent().unwrap_or(path);
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    let done = write(draft.as_file().try_clone()?)?;
    draft.persist(path).map_err(io::Error::from)?;
    Ok(done)
}

/// A link, pipe or device such as /dev/stdout, which must be written through and not replaced.
pub fn is_special_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

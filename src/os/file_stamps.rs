//! Tells cheaply whether files have changed.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// Links are followed, so the swap by which Kubernetes updates a ConfigMap shows as a change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileStamps(Vec<Option<[i128; 4]>>);

impl FileStamps {
    pub fn of(files: &[PathBuf]) -> Self {
        let stamp = |file: &PathBuf| {
            let meta = std::fs::metadata(file).ok()?;
            Some([meta.ino().into(), meta.len().into(), meta.ctime().into(), meta.ctime_nsec().into()])
        };
        Self(files.iter().map(stamp).collect())
    }
}

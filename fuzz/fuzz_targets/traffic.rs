//! A JSONL file of requests, in any encoding.
#![no_main]

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use decodewatch::internals::for_probe;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    FILE.as_file().write_all_at(bytes, 0).unwrap();
    FILE.as_file().set_len(bytes.len() as u64).unwrap();
    if let Ok(cycle) = for_probe(FILE.path(), None, &|_| Ok(())) {
        assert!(!cycle.is_empty());
    }
});

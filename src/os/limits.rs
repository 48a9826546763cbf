//! The process's own limits.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Each stream takes a descriptor, and the usual soft limit is 1,024. Where this is refused, the old limit stands.
pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

pub fn descriptor_limit() -> Option<u64> {
    getrlimit(Resource::Nofile).current
}

/// A write past `ulimit -f` then fails, as on a full disk, instead of killing the process.
pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

/// In bytes.
pub fn file_size_limit() -> Option<u64> {
    getrlimit(Resource::Fsize).current
}

/// Whether this machine ran out of descriptors or memory, which says nothing of a server.
pub fn is_own_shortage(error: &io::Error) -> bool {
    match Errno::from_io_error(error) {
        Some(errno) => [Errno::MFILE, Errno::NFILE, Errno::NOBUFS, Errno::NOMEM].contains(&errno),
        // The resolver hides why it failed.
        None => is_out_of_descriptors(),
    }
}

pub fn is_out_of_descriptors() -> bool {
    std::fs::File::open("/dev/null").is_err_and(|error| error.raw_os_error().is_some() && is_own_shortage(&error))
}

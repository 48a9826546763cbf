//! Bytes in, frames out; no I/O.

pub mod audio;

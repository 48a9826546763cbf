//! Bytes in, frames out; no I/O.

//! Bytes in, frames out; no I/O.

pub mod audio;
pub mod exposition;
mod framer;
pub mod http;
mod ndjson;
mod sse;
mod surrogates;

pub use framer::Framer;
pub use surrogates::Surrogates;

/// One SSE event or one JSON value.
pub struct Frame<'a> {
    /// The SSE event's name; usually empty.
    pub name: &'a [u8],
    pub data: &'a [u8],
}

#[derive(Debug, PartialEq)]
pub struct TooLarge;

fn append_within(buffer: &mut Vec<u8>, more: &[u8], limit: usize) -> Result<(), TooLarge> {
    if buffer.len() + more.len() > limit {
        return Err(TooLarge);
    }
    buffer.extend_from_slice(more);
    Ok(())
}

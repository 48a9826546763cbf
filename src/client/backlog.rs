//! Reads that have been stamped with their time but not yet parsed.
//!
//! With a thousand streams, a stream's parser has left the CPU's cache by its next token. Parsing several tokens
//! together costs far less, and changes no time.

use std::ops::ControlFlow;
use std::time::Duration;

use crate::model::Fault;
use crate::reply::Reader;

const MOST_BYTES: usize = 2048;

#[derive(Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    /// The length of each read, and when it returned.
    reads: Vec<(usize, Duration)>,
}

impl Backlog {
    pub fn push(&mut self, bytes: &[u8], at: Duration) {
        if self.bytes.is_empty() {
            self.bytes.reserve_exact(MOST_BYTES);
        }
        self.bytes.extend_from_slice(bytes);
        self.reads.push((bytes.len(), at));
    }

    /// Whether another read like the last would fit.
    pub fn has_room(&self) -> bool {
        self.reads.last().is_some_and(|&(length, _)| length > 0 && self.bytes.len() + length <= MOST_BYTES)
    }

    pub fn parse(&mut self, reader: &mut impl Reader) -> ControlFlow<Result<(), Fault>> {
        let mut start = 0;
        let flow = self.reads.drain(..).try_for_each(|(length, at)| {
            start += length;
            reader.feed(&self.bytes[start - length..start], at)
        });
        self.bytes.clear();
        self.bytes.shrink_to(MOST_BYTES);
        flow
    }
}

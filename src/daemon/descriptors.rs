//! Shares the process's file descriptors among the rounds, so that a low limit delays them instead of failing them.

use std::cell::Cell;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// For the store, the routes and the runtime, besides an eighth of the limit.
const RESERVED: u64 = 32;
/// Besides its streams, a round reads the server's load and the GPU's, or a key's file.
const BESIDE_STREAMS: u32 = 2;

pub struct Descriptors {
    free: Arc<Semaphore>,
    count: u32,
    /// How many could be in use if every replica kept its connections between rounds.
    pub demand: Cell<u64>,
}

impl Descriptors {
    pub fn new(limit: Option<u64>) -> Self {
        let limit = limit.unwrap_or(u64::MAX);
        let count = (limit - limit / 8).saturating_sub(RESERVED).clamp(1, 1 << 24) as u32;
        Self { free: Arc::new(Semaphore::new(count as usize)), count, demand: Cell::new(0) }
    }

    pub fn of_round(streams: u32) -> u32 {
        streams.saturating_add(BESIDE_STREAMS)
    }

    pub async fn take(&self, streams: u32) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_many_owned(Self::of_round(streams).min(self.count)).await.ok()
    }

    pub fn free(&self) -> Arc<Semaphore> {
        self.free.clone()
    }

    /// If so, connections are closed after each round.
    pub fn are_scarce(&self) -> bool {
        self.demand.get() > self.count.into()
    }
}

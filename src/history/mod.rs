//! Rounds, events and baselines: kept in SQLite, exchanged as CSV or JSON.

mod archive;
mod columns;
pub mod csv;
mod database;
mod import;
pub mod json;
mod pending;
mod prune;
pub mod recording;
mod reserve;
mod rows;
mod salvage;
mod source;
mod store;
#[cfg(test)]
mod tests;
mod text;
mod writer;

pub use archive::{Archive, Query};
pub use database::Error;
pub use import::import;
pub use source::recorded_rounds;
pub use store::{OpenError, Store};

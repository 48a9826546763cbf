//! Rounds, events and baselines: kept in SQLite, exchanged as CSV or JSON.

mod archive;
mod columns;
pub mod csv;
mod database;
mod import;
pub mod json;
mod pending;
mod prune;
mod reserve;
mod rows;
mod salvage;
mod store;
#[cfg(test)]
mod tests;
mod text;
mod writer;

pub use archive::{Archive, Query};
pub use database::Error;
pub use import::import;
pub use store::{OpenError, Store};

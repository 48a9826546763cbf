//! Rounds, events and baselines: kept in SQLite, exchanged as CSV or JSON.

mod columns;
pub mod csv;
mod text;

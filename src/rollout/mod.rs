//! Compares two revisions of a server at the same load. It does no I/O and reads no clock. docs/rollouts.md explains
//! the method.

mod bursts;
mod fit;
mod gate;
mod moments;
mod readings;
mod replicas;
mod signals;
mod summary;
#[cfg(test)]
mod tests;
mod tuning;

pub use gate::{Gate, GateVerdict, Measure, Pair, Row};
pub use summary::Summary;

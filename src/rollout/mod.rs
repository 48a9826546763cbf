//! Compares two revisions of a server at the same load. It does no I/O and reads no clock. docs/rollouts.md explains
//! the method.

mod bursts;
mod figures;
mod gate;
mod pair;
mod replicas;
mod signals;
mod summary;
#[cfg(test)]
mod tests;

pub use gate::{Gate, GateVerdict, Measure, Row};
pub use pair::Pair;
pub use summary::Summary;

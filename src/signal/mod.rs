//! The figures that are watched, each declared once, as a logarithm that grows as the server gets slower. The daemon,
//! the gate and the report all judge by this table.

mod reading;
mod table;

pub use self::reading::{BUSY_STALLS, LOADS, Lately, Loads, MAX_FIGURE, MAX_LOAD, MAX_STALLS, Reading};
pub use self::table::{Gating, LEARNING_ROUNDS, LoadKind, MIN_ROUNDS, Scale, Signal};

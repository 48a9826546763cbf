//! Histograms and intervals.

mod blocks;
mod change;
mod distribution;
mod interval;

pub use blocks::Blocks;
pub use change::{Change, Estimate};
pub use distribution::Distribution;
pub use interval::{Interval, mean};

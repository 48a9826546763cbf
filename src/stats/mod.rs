//! Histograms, intervals and robust estimates.

mod blocks;
mod change;
mod distribution;
mod interval;
mod robust;
mod sequential;

pub use blocks::Blocks;
pub use change::{Change, Estimate};
pub use distribution::Distribution;
pub use interval::{Interval, mean};
pub use robust::{clip, combined, median, quantile, spread};

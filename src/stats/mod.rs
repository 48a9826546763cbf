//! Histograms, intervals and robust estimates.

mod interval;

pub use interval::{Interval, mean};

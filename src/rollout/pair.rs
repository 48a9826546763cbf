//! What the gate compares.

use super::summary::Summary;
use crate::judge::Fit;
use crate::model::WorkloadName;
use crate::signal::Signal;

/// One workload on both revisions.
pub struct Pair {
    pub workload: WorkloadName,
    /// The old and the new. One is `None` before its first round.
    pub sides: [Option<Summary>; 2],
    pub overhead_ceiling: Option<f64>,
}

/// A pair that has rounds on both sides.
pub type Both<'a> = (&'a Pair, [&'a Summary; 2]);

/// `None` unless both sides have measured it, and both or neither know their load.
pub fn fits<'a>(signal: Signal, (_, [old, new]): &Both<'a>) -> Option<[&'a Fit; 2]> {
    let (old, new) = old.fits.get(&signal).zip(new.fits.get(&signal))?;
    (old.is_blind(signal) == new.is_blind(signal)).then_some([old, new])
}

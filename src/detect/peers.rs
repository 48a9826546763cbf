//! Compares a replica's decode speed with that of its peers.

use super::series::SeriesDetector;
use crate::judge::{ChangeDetector, TUNING};
use crate::model::DetectorOptions;
use crate::signal::Signal;
use crate::stats::median;

/// A sample of this many peers is as good as a fleet, and keeps the cost per round constant.
pub const MAX_PEERS: usize = 9;
/// About 18% less speed.
const MIN_SHIFT: f64 = 0.2;
/// A peer is left out once its last round is older than this many usual intervals.
const CURRENT_PACES: f64 = 10.0;

/// How much slower than its peers a series is, as a logarithm, if that is clear and matters.
pub fn shift_behind<'a>(
    detector: &SeriesDetector,
    peers: impl Iterator<Item = &'a SeriesDetector>,
    options: DetectorOptions,
) -> Option<f64> {
    let mut signals = [Signal::Rtf, Signal::Step, Signal::Decode].into_iter();
    let signal = signals.find(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging))?;
    let own = detector.signal(signal)?;
    // Each is asked what it would do now at this replica's load: a busier replica is not a slower one.
    let loads = own.baseline.loads();
    let (level, error) = own.level_at(signal, loads)?;
    let (mut shifts, mut errors, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    let current = peers.filter(|peer| peer.fits(&detector.setup) && is_current(peer, detector));
    for peer in current.filter_map(|peer| peer.signal(signal)) {
        let Some((theirs, their_error)) = peer.level_at(signal, loads) else { continue };
        shifts.push(level - theirs);
        errors.push(their_error.max(error));
        gaps.push(own.level()? - peer.level()?);
    }
    let allowance = TUNING.normal_deviations[options.sensitivity as usize] * median(&mut errors)?;
    let least = MIN_SHIFT.max(signal.shift(options.min_change)).max(allowance);
    // While a baseline learns a new load it can be far off, so the replica must also have been measured slower.
    let is_seen = median(&mut gaps)? > MIN_SHIFT / 2.0;
    median(&mut shifts).filter(|shift| is_seen && shift - detector.conditions.accepted_peer_shift > least)
}

fn is_current(peer: &SeriesDetector, detector: &SeriesDetector) -> bool {
    let apart = peer.last_round.zip(detector.last_round).map(|(a, b)| (a - b).as_seconds_f64().abs());
    apart.is_some_and(|seconds| seconds <= CURRENT_PACES * detector.pace_seconds)
}

//! Compares a replica's decode speed with that of its peers.

use super::change::ChangeDetector;
use super::series::SeriesDetector;
use crate::signal::Signal;
use crate::stats::{combined, median};

/// A sample of this many peers is as good as a fleet, and keeps the cost per round constant.
pub const MOST_PEERS: usize = 9;
/// About 18% less speed.
const LEAST_SHIFT: f64 = 0.2;
/// Standard errors by which a replica must be behind.
const CLEAR_ERRORS: f64 = 4.0;
/// A peer is left out once its last round is older than this many usual intervals.
const CURRENT_PACES: f64 = 10.0;

/// How much slower than its peers a series is, as a logarithm, if that is clear and matters.
pub fn shift_behind<'a>(
    detector: &SeriesDetector,
    peers: impl Iterator<Item = &'a SeriesDetector>,
    min_change: f64,
) -> Option<f64> {
    let mut signals = [Signal::Rtf, Signal::Step, Signal::Decode].into_iter();
    let signal = signals.find(|&signal| detector.signal(signal).is_some_and(ChangeDetector::is_judging))?;
    let load = detector.context(signal);
    // Each is asked what it would do now at this replica's load: a busier replica is not a slower one.
    let level_of = |detector: &SeriesDetector| {
        let (state, mut expected) = (detector.signal(signal)?, detector.expect(signal, load)?);
        // Its shift was found at its own load, and is no surer than its baseline is there.
        let own = detector.expect(signal, detector.context(signal))?;
        expected.estimate.std_error = expected.estimate.std_error.max(own.estimate.std_error);
        Some((expected.estimate.value + state.shift()?, expected))
    };
    let (level, _) = level_of(detector)?;
    let measured = |detector: &SeriesDetector| detector.signal(signal)?.level();
    let (mut shifts, mut std_errors, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for peer in peers.filter(|peer| peer.fits(&detector.setup) && is_current(peer, detector)) {
        let Some((theirs, expected)) = level_of(peer) else { continue };
        shifts.push(level - theirs);
        std_errors.push(combined(combined(expected.estimate.std_error, expected.drift), expected.noise / 2.0));
        gaps.push(measured(detector)? - measured(peer)?);
    }
    let least = LEAST_SHIFT.max(signal.shift(min_change)).max(CLEAR_ERRORS * median(&mut std_errors)?);
    // While a baseline learns a new load it can be far off, so the replica must also have been measured slower.
    let is_seen = median(&mut gaps)? > LEAST_SHIFT / 2.0;
    median(&mut shifts).filter(|shift| is_seen && shift - detector.conditions.accepted_peer_shift > least)
}

fn is_current(peer: &SeriesDetector, detector: &SeriesDetector) -> bool {
    let apart = peer.last_round.zip(detector.last_round).map(|(a, b)| (a - b).as_seconds_f64().abs());
    apart.is_some_and(|seconds| seconds <= CURRENT_PACES * detector.pace_seconds)
}

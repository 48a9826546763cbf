//! Compares a replica's decode speed with that of its peers.

use super::gauge::Gauge;
use super::track::Track;
use super::watch::Watch;
use crate::stats::{combined, median};

/// A sample of this many peers is as good as a fleet, and keeps the cost of a round level.
pub const MOST_PEERS: usize = 9;
/// About 18% less speed.
const LEAST_SHIFT: f64 = 0.2;
/// Standard errors by which a replica must be behind.
const CLEAR_ERRORS: f64 = 4.0;
/// A peer whose last round is more usual gaps away than this is no longer compared with.
const CURRENT_PACES: f64 = 10.0;

/// How much slower than its peers a series is, as a logarithm, if that is clear and matters.
pub fn shift_behind<'a>(track: &Track, peers: impl Iterator<Item = &'a Track>, min_change: f64) -> Option<f64> {
    let mut gauges = [Gauge::Rtf, Gauge::Step, Gauge::Decode].into_iter();
    let gauge = gauges.find(|&gauge| track.watch(gauge).is_some_and(Watch::is_judging))?;
    let load = track.context(gauge);
    // Each is asked what it would do now at this replica's load: a busier replica is not a slower one.
    let level_of = |track: &Track| {
        let (watch, mut expected) = (track.watch(gauge)?, track.expect(gauge, load)?);
        // Its shift was found at its own load, and is no surer than its baseline is there.
        let own = track.expect(gauge, track.context(gauge))?;
        expected.estimate.doubt = expected.estimate.doubt.max(own.estimate.doubt);
        Some((expected.estimate.value + watch.shift()?, expected))
    };
    let (level, _) = level_of(track)?;
    let measured = |track: &Track| track.watch(gauge)?.level();
    let (mut shifts, mut doubts, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for peer in peers.filter(|peer| peer.fits(&track.setup) && is_current(peer, track)) {
        let Some((theirs, expected)) = level_of(peer) else { continue };
        shifts.push(level - theirs);
        doubts.push(combined(combined(expected.estimate.doubt, expected.wander), expected.noise / 2.0));
        gaps.push(measured(track)? - measured(peer)?);
    }
    let least = LEAST_SHIFT.max(gauge.shift(min_change)).max(CLEAR_ERRORS * median(&mut doubts)?);
    // While a baseline learns a new load it can be far off, so the replica must also have been measured slower.
    let is_seen = median(&mut gaps)? > LEAST_SHIFT / 2.0;
    median(&mut shifts).filter(|shift| is_seen && shift - track.conditions.accepted_peer_shift > least)
}

fn is_current(peer: &Track, track: &Track) -> bool {
    let apart = peer.last_round.zip(track.last_round).map(|(a, b)| (a - b).as_seconds_f64().abs());
    apart.is_some_and(|seconds| seconds <= CURRENT_PACES * track.pace_seconds)
}

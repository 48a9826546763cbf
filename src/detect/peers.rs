//! Compares a replica's decode speed with that of its peers.

use super::gauge::Gauge;
use super::robust::{combined, median};
use super::track::Track;

/// A sample of this many peers is as good as a fleet, and keeps the cost of a round level.
pub const MOST_PEERS: usize = 9;
/// About 18% less speed.
const LEAST_SHIFT: f64 = 0.2;

/// How much slower than its peers a series is, as a logarithm, if that is clear and matters.
pub fn shift_behind<'a>(track: &Track, peers: impl Iterator<Item = &'a Track>, min_change: f64) -> Option<f64> {
    let gauge = if track.watch(Gauge::Rtf).is_some() { Gauge::Rtf } else { Gauge::Decode };
    let load = track.traffic.on(gauge);
    // Each is asked what it would do now at this replica's load: a busier replica is not a slower one.
    let level_of = |track: &Track| {
        let watch = track.watch(gauge)?;
        let (mut expected, _) = watch.baseline.expect(load, &gauge.traits())?;
        // Its shift was found at its own load, and is no surer than its baseline is there.
        let (own, _) = watch.baseline.expect(track.traffic.on(gauge), &gauge.traits())?;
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
    let least = LEAST_SHIFT.max(gauge.shift(min_change)).max(4.0 * median(&mut doubts)?);
    // While a baseline learns a new load it can be far off, so the replica must also have been measured slower.
    let is_seen = median(&mut gaps)? > LEAST_SHIFT / 2.0;
    median(&mut shifts).filter(|shift| is_seen && shift - track.conditions.accepted_peer_shift > least)
}

fn is_current(peer: &Track, track: &Track) -> bool {
    let apart = peer.last_round.zip(track.last_round).map(|(a, b)| (a - b).as_seconds_f64().abs());
    apart.is_some_and(|seconds| seconds <= 10.0 * track.pace_seconds)
}

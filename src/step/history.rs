//! An arm's last few replies, which show what a place in the answer costs: its own cost repeats, and a stall does not.

use std::collections::VecDeque;
use std::sync::Arc;

use super::level::{Level, least_tolerance};
use super::reply::{Gap, Key, MIN_GAPS, Reply};
use super::tuning::*;
use crate::stats::{mean, median, quantile};

/// The newest first. Replies that ran together met the same stalls, so only one of each turn is kept.
#[derive(Clone, Default)]
pub struct History(VecDeque<Past>);

#[derive(Clone)]
struct Past {
    /// Sorted. Replies with the same text share them.
    keys: Arc<[Key]>,
    /// For each key, the least of the seconds by which its gaps were longer than the reply's cheap steps.
    excess: Box<[f32]>,
    /// The step, in seconds, that they are counted from.
    bare: f64,
    disturbance: Disturbance,
    /// In seconds: its cheap steps, and its TTFT.
    cheap: f64,
    wait: f64,
}

impl Past {
    fn excess(&self, key: Key) -> Option<f64> {
        Some(f64::from(*self.excess.get(self.keys.binary_search(&key).ok()?)?))
    }

    /// The seconds by which its undisturbed excesses lie under the expected ones. Too few places show none.
    fn shortfall(&self, expected: &[(Key, f64)]) -> f64 {
        let mut differences = Vec::from_iter(expected.iter().filter_map(|&(key, at)| Some(self.excess(key)? - at)));
        let low = quantile(&mut differences, LEVEL_QUANTILE).filter(|_| differences.len() >= MIN_GAPS);
        -low.unwrap_or(0.0)
    }
}

/// What stalls did to a reply.
#[derive(Clone, Copy, Default)]
pub struct Disturbance {
    /// The share of its gaps that held one.
    pub gaps: f32,
    /// The share of its time that they took.
    pub time: f32,
}

/// The seconds that a place takes beyond a cheap step, in reply after reply. They may be negative.
#[derive(Clone, Copy, Default)]
pub struct RecurringCost {
    pub seconds: f64,
    /// Too few replies have had this place to rule out that each was stalled there by chance.
    pub is_unconfirmed: bool,
    /// What each of those replies lost there, if that is too large to count before it is confirmed.
    pub doubted_seconds: f64,
}

impl History {
    /// `level` is that of the reply's round.
    pub fn push(&mut self, reply: &Reply, level: Level) {
        let mut steps: Vec<f64> = reply.gaps.iter().map(|gap| gap.seconds / gap.steps).collect();
        let cheap = quantile(&mut steps, LEVEL_QUANTILE).unwrap_or(level.step);
        let bare = if cheap < SATURATED_STEPS * level.step { cheap } else { level.step };
        let entries =
            reply.gaps.iter().flat_map(|gap| gap.keys.map(|key| (key, (gap.seconds - bare * gap.steps) as f32)));
        let mut entries: Vec<(Key, f32)> = entries.collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        entries.dedup_by_key(|entry| entry.0);
        let (keys, excess): (Vec<Key>, Vec<f32>) = entries.into_iter().unzip();
        let shared = self.0.iter().find(|past| *past.keys == *keys).map(|past| past.keys.clone());
        let keys = shared.unwrap_or_else(|| keys.into());
        self.0.truncate(HISTORY_REPLIES - 1);
        let (disturbance, wait) = (Disturbance::default(), reply.wait.0);
        self.0.push_front(Past { keys, excess: excess.into(), bare, disturbance, cheap, wait });
        // The level's own tolerance follows the jitter of its cheap steps, so stalls among them would widen it.
        self.align(reply, least_tolerance(level.step));
    }

    /// Where most places are costly, a few stalls are enough to make a reply's costly steps pass for its cheap ones.
    /// That reply would hide every cost for as long as it is kept, so it is measured again against the others.
    fn align(&mut self, newest: &Reply, tolerance: f64) {
        let usual = self.usual_excesses(newest);
        let mut costs = Vec::from_iter(usual.iter().map(|place| place.1));
        let Some((cheap, common)) = quantile(&mut costs, CHEAP_PLACE_QUANTILE).zip(median(&mut costs)) else { return };
        let cheap_places = usual.iter().filter(|place| (place.1 - cheap).abs() <= tolerance);
        let cheap_places = Vec::from_iter(cheap_places.map(|place| (place.0, 0.0)));
        let least_bare = self.0.iter().map(|past| past.bare).fold(f64::INFINITY, f64::min);
        // The first replies had too few others to be checked against.
        let unchecked = if self.0.len() < HISTORY_REPLIES { self.0.len() } else { 1 };
        for past in self.0.iter_mut().take(unchecked) {
            // Stalls may have hit its cheap places too. But costs that have really gone must not be put back.
            let by_all = past.shortfall(&usual).min(common).min(past.bare - least_bare);
            let shortfall = past.shortfall(&cheap_places).max(by_all);
            if shortfall > tolerance {
                past.bare -= shortfall;
                past.excess.iter_mut().for_each(|excess| *excess += shortfall as f32);
            }
        }
    }

    /// The median excess at each place of a reply that enough replies have had.
    fn usual_excesses(&self, reply: &Reply) -> Vec<(Key, f64)> {
        let mut excesses = Vec::with_capacity(HISTORY_REPLIES);
        let usual = reply.gaps.iter().filter_map(|gap| {
            excesses.splice(.., self.excesses(gap.keys[0]));
            Some((gap.keys[0], median(&mut excesses).filter(|_| excesses.len() >= MIN_PLACE_REPLIES)?))
        });
        usual.collect()
    }

    /// Whether every step of these replies held a prefill, as when prompts queue up. Such steps are all alike, so only
    /// the queue tells them from those of a slower engine.
    pub fn are_saturated(&self, replies: &[&Reply], level: Level) -> bool {
        let least = |figure: fn(&Past) -> f64| self.0.iter().map(figure).fold(f64::INFINITY, f64::min);
        let is_level = |reply: &&Reply| {
            reply.seconds() <= SATURATED_SLACK * level.step * reply.gaps.iter().map(|gap| gap.steps).sum::<f64>()
        };
        level.step > SATURATED_STEPS * least(|past| past.cheap)
            && replies.iter().all(is_level)
            && replies.iter().any(|reply| reply.wait.0 > least(|past| past.wait) + QUEUED_STEPS * level.step)
    }

    /// Of the newest replies, the oldest first.
    pub fn set_disturbances(&mut self, all: impl DoubleEndedIterator<Item = Disturbance>) {
        self.0.iter_mut().zip(all.rev()).for_each(|(past, disturbance)| past.disturbance = disturbance);
    }

    pub fn replies(&self) -> usize {
        self.0.len()
    }

    /// The share of the replies that lost a noticeable part of their time to stalls.
    pub fn stalled_share(&self) -> f64 {
        self.0.iter().filter(|past| f64::from(past.disturbance.time) > STALLED_REPLY).count() as f64
            / self.0.len() as f64
    }

    /// The share of their time that stalls took.
    pub fn usual_stall_ratio(&self) -> f64 {
        mean(self.0.iter().map(|past| past.disturbance.time.into())).unwrap_or_default()
    }

    /// The chance that a gap holds a stall.
    pub fn stall_chance(&self) -> Option<f64> {
        mean(self.0.iter().map(|past| past.disturbance.gaps.into()))
    }

    /// What the replies that had this key took there beyond a cheap step, the newest first.
    pub fn excesses(&self, key: Key) -> impl Iterator<Item = f64> + Clone {
        self.0.iter().filter_map(move |past| past.excess(key))
    }

    pub fn recurring_cost(&self, gap: &Gap, needed: RepliesNeeded, level: Level) -> RecurringCost {
        let [by_place, by_text] = gap.keys.map(|key| {
            let mut excesses = [0.0; HISTORY_REPLIES];
            let count = excesses.iter_mut().zip(self.excesses(key)).map(|(slot, excess)| *slot = excess).count();
            recurring_cost(&excesses[..count], needed, level)
        });
        // A text's excess is the least of all its places, so it can show a cost but not a saving.
        if by_text.is_unconfirmed || by_text.seconds <= by_place.seconds.abs() { by_place } else { by_text }
    }
}

/// How many replies in a row must be slow at a place to rule out that each was stalled there.
#[derive(Clone, Copy)]
pub struct RepliesNeeded {
    for_small_cost: usize,
    for_large_cost: usize,
}

impl RepliesNeeded {
    /// `stall_chance` is that of one gap.
    pub fn new(stall_chance: f64) -> Self {
        let needed = |coincidence: f64| {
            ((coincidence.ln() / stall_chance.min(0.9).ln()).ceil() as usize).clamp(2, HISTORY_REPLIES)
        };
        Self { for_small_cost: needed(COINCIDENCE), for_large_cost: needed(LARGE_COINCIDENCE) }
    }
}

/// The excess nearest to zero, if all lie on its side. A large one needs another of much the same size.
fn recurring_cost(excesses: &[f64], needed: RepliesNeeded, level: Level) -> RecurringCost {
    let newest = |count| excesses.iter().copied().take(count);
    let least_of = |count| newest(count).min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or_default();
    let is_large = |excess: f64| excess >= LARGE_COST * level.step;
    let needed = if is_large(least_of(needed.for_small_cost)) { needed.for_large_cost } else { needed.for_small_cost };
    let (least, is_unconfirmed) = (least_of(needed), excesses.len() < needed);
    let alike = newest(needed).filter(|excess| (excess - least).abs() <= level.tolerance + COST_SCATTER * least.abs());
    let recurs = excesses.len() >= 2
        && newest(needed).all(|excess| excess * least > 0.0)
        && (!is_large(least) || alike.count() >= 2);
    match recurs {
        true if is_unconfirmed && is_large(least) => RecurringCost { doubted_seconds: least, ..Default::default() },
        true => RecurringCost { seconds: least, is_unconfirmed, doubted_seconds: 0.0 },
        false => RecurringCost::default(),
    }
}

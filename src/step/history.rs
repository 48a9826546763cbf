//! An arm's last few replies, which show what a place in the answer costs: its own cost returns, and a stall does not.

use std::collections::VecDeque;
use std::sync::Arc;

use super::reply::{Gap, Key, Reply};
use super::tuning::{
    COINCIDENCE, COST_SCATTER, HISTORY_REPLIES, LARGE_COINCIDENCE, LARGE_COST, LEVEL_QUANTILE, STALLED_REPLY,
};
use super::undisturbed::Level;
use crate::stats::quantile;

/// The newest first. Replies that ran together met the same stalls, so only one of each turn is kept.
#[derive(Clone, Default)]
pub struct History(VecDeque<Past>);

#[derive(Clone)]
struct Past {
    /// Sorted. Replies with the same text share them.
    keys: Arc<[Key]>,
    /// For each key, the least of the seconds by which its gaps were longer than the reply's cheap steps.
    excess: Box<[f32]>,
    disturbance: Disturbance,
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
}

impl History {
    pub fn push(&mut self, reply: &Reply) {
        let mut steps: Vec<f64> = reply.gaps.iter().map(|gap| gap.seconds / gap.steps).collect();
        let cheap = quantile(&mut steps, LEVEL_QUANTILE).unwrap_or_default();
        let entries =
            reply.gaps.iter().flat_map(|gap| gap.keys.map(|key| (key, (gap.seconds - cheap * gap.steps) as f32)));
        let mut entries: Vec<(Key, f32)> = entries.collect();
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        entries.dedup_by_key(|entry| entry.0);
        let (keys, excess): (Vec<Key>, Vec<f32>) = entries.into_iter().unzip();
        let shared = self.0.iter().find(|past| *past.keys == *keys).map(|past| past.keys.clone());
        let keys = shared.unwrap_or_else(|| keys.into());
        self.0.truncate(HISTORY_REPLIES - 1);
        self.0.push_front(Past { keys, excess: excess.into(), disturbance: Disturbance::default() });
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

    /// The chance that a gap holds a stall.
    pub fn stall_chance(&self) -> Option<f64> {
        crate::stats::mean(self.0.iter().map(|past| past.disturbance.gaps.into()))
    }

    /// What the replies that had this key took there beyond a cheap step, the newest first.
    pub fn excesses(&self, key: Key) -> impl Iterator<Item = f64> + Clone {
        self.0.iter().filter_map(move |past| Some(f64::from(*past.excess.get(past.keys.binary_search(&key).ok()?)?)))
    }

    /// `stall_chance` is that of one gap.
    pub fn recurring_cost(&self, gap: &Gap, stall_chance: f64, level: Level) -> RecurringCost {
        let [by_place, by_text] = gap.keys.map(|key| recurring_cost(self.excesses(key), stall_chance, level));
        if by_text.is_unconfirmed || by_text.seconds.abs() <= by_place.seconds.abs() { by_place } else { by_text }
    }
}

/// How many replies in a row must be slow at a place before stalls leave no more than `coincidence` to chance.
fn replies_needed(stall_chance: f64, coincidence: f64) -> usize {
    ((coincidence.ln() / stall_chance.min(0.9).ln()).ceil() as usize).clamp(2, HISTORY_REPLIES)
}

/// The excess nearest to zero, if all lie on its side and another is of much the same size.
fn recurring_cost(excesses: impl Iterator<Item = f64> + Clone, stall_chance: f64, level: Level) -> RecurringCost {
    let least_of = |count| excesses.clone().take(count).min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or_default();
    let is_large = |excess: f64| excess >= LARGE_COST * level.step;
    let mut needed = replies_needed(stall_chance, COINCIDENCE);
    if is_large(least_of(needed)) {
        needed = replies_needed(stall_chance, LARGE_COINCIDENCE);
    }
    let (least, excesses) = (least_of(needed), excesses.clone().take(needed));
    let alike =
        excesses.clone().filter(|excess| (excess - least).abs() <= level.tolerance + COST_SCATTER * least.abs());
    let is_unconfirmed = excesses.clone().count() < needed;
    let recurs = excesses.clone().all(|excess| excess * least > 0.0)
        && alike.count() >= 2
        && !(is_unconfirmed && is_large(least));
    if recurs { RecurringCost { seconds: least, is_unconfirmed } } else { RecurringCost::default() }
}

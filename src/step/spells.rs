//! Slow spells. On a CPU, another request or another program slows every step for a while, and then leaves at once.
//! The step then returns to the same floor. A busy GPU's step also falls, after a prefill, but has no floor.

use std::collections::VecDeque;

use super::history::History;
use super::reply::Reply;
use super::tuning::{FEWEST_FALLS, FLAT_STEPS, FLAT_WIDTH, FLOOR_WIDTH, KEPT_FALLS, SPELL_MEMORY_ROUNDS, SUDDEN_FALL};
use crate::stats::{mean, median};

/// What a server has shown of slow spells.
#[derive(Clone, Default)]
pub struct Spells {
    /// The control's last sudden falls. The newest is first.
    falls: VecDeque<Fall>,
    /// For how many more rounds a spell is expected to cover whole replies, because an earlier one did.
    rounds_left: u32,
}

#[derive(Clone, Copy)]
struct Fall {
    /// The step after it, in seconds.
    step: f64,
    rounds_ago: u32,
}

impl Spells {
    /// Starts a round with the control's replies. In the other arm, the end of a costly field is a sudden fall too.
    pub fn observe_control<'a>(&mut self, replies: impl Iterator<Item = &'a Reply>) {
        self.rounds_left = self.rounds_left.saturating_sub(1);
        self.falls.iter_mut().for_each(|fall| fall.rounds_ago += 1);
        // A GPU has a floor too while it is nearly idle. What it showed at night must not hold by day.
        self.falls.retain(|fall| fall.rounds_ago < SPELL_MEMORY_ROUNDS);
        replies.filter_map(step_after_fall).for_each(|step| self.falls.push_front(Fall { step, rounds_ago: 0 }));
        self.falls.truncate(KEPT_FALLS);
    }

    /// Takes note of either arm's newest replies.
    pub fn observe_history(&mut self, history: &History) {
        if history.has_fallen() && (self.are_seen() || history.has_floor()) {
            self.rounds_left = SPELL_MEMORY_ROUNDS;
        }
    }

    /// Whether spells have ended lately, within a reply or between two.
    pub fn are_seen(&self) -> bool {
        let floor = self.falls.iter().map(|fall| fall.step).fold(f64::INFINITY, f64::min);
        let on_floor = self.falls.iter().filter(|fall| (fall.step / floor).ln() < FLOOR_WIDTH).count();
        (on_floor >= FEWEST_FALLS && 2 * on_floor > self.falls.len()) || self.may_fill_a_round()
    }

    /// Whether a spell has lately covered a whole reply, so that a slow round may be one too.
    pub fn may_fill_a_round(&self) -> bool {
        self.rounds_left > 0
    }
}

/// The step time of the quickest stretches of like steps. A step that is `None` is part of no stretch.
pub fn quickest_stretch(steps: &[Option<f64>]) -> Option<f64> {
    let mut levels = Vec::from_iter(steps.windows(FLAT_STEPS).filter_map(flat_level));
    let least = levels.iter().copied().reduce(f64::min)?;
    levels.retain(|level| (level / least).ln() < FLOOR_WIDTH);
    median(&mut levels)
}

/// The quickest step that came right after a stretch of much slower ones.
fn step_after_fall(reply: &Reply) -> Option<f64> {
    let steps = Vec::from_iter(reply.gaps.iter().map(|gap| Some(gap.seconds / gap.steps)));
    // The step between the stretches may belong to both.
    let after_fall = |steps: &[Option<f64>]| {
        let (before, after) = (flat_level(&steps[..FLAT_STEPS])?, flat_level(&steps[FLAT_STEPS + 1..])?);
        SUDDEN_FALL.contains(&(before / after).ln()).then_some(after)
    };
    steps.windows(2 * FLAT_STEPS + 1).filter_map(after_fall).reduce(f64::min)
}

/// The mean of these steps, if they are all alike.
fn flat_level(stretch: &[Option<f64>]) -> Option<f64> {
    let level = mean(stretch.iter().flatten().copied())?;
    stretch.iter().all(|step| step.is_some_and(|step| (step - level).abs() < FLAT_WIDTH * level)).then_some(level)
}

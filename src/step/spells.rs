//! Slow spells. On a CPU, another request or another program slows every step for a while, and then leaves at once.

use super::history::History;
use super::reply::Reply;
use super::tuning::{FLAT_STEPS, FLAT_WIDTH, FLOOR_WIDTH, SPELL_MEMORY_ROUNDS, SUDDEN_FALL};
use crate::stats::{mean, median};

/// What a server has shown of slow spells. Each field is the number of rounds for which that is still remembered.
#[derive(Clone, Copy, Default)]
pub struct Spells {
    ended_in_reply: u32,
    filled_reply: u32,
}

impl Spells {
    /// Starts a round. Only the control is looked at, since the end of a costly field looks like the end of a spell.
    pub fn observe_control<'a>(&mut self, mut replies: impl Iterator<Item = &'a Reply>) {
        self.filled_reply = self.filled_reply.saturating_sub(1);
        self.ended_in_reply =
            if replies.any(falls_suddenly) { SPELL_MEMORY_ROUNDS } else { self.ended_in_reply.saturating_sub(1) };
    }

    /// Takes note of an arm's newest replies.
    pub fn observe_history(&mut self, history: &History) {
        // A GPU's batch also grows and shrinks, but it has no floor and takes its time.
        if history.has_fallen() && (self.are_seen() || history.has_floor()) {
            self.filled_reply = SPELL_MEMORY_ROUNDS;
        }
    }

    pub fn are_seen(self) -> bool {
        self.ended_in_reply > 0 || self.may_fill_a_round()
    }

    pub fn may_fill_a_round(self) -> bool {
        self.filled_reply > 0
    }
}

/// The step time of the quickest stretches of like steps. A step that is `None` is part of no stretch.
pub fn quickest_stretch(steps: &[Option<f64>]) -> Option<f64> {
    let mut levels = Vec::from_iter(steps.windows(FLAT_STEPS).filter_map(flat_level));
    let least = levels.iter().copied().reduce(f64::min)?;
    levels.retain(|level| (level / least).ln() < FLOOR_WIDTH);
    median(&mut levels)
}

/// Whether a stretch of like steps is followed at once by a much quicker one.
fn falls_suddenly(reply: &Reply) -> bool {
    let steps = Vec::from_iter(reply.gaps.iter().map(|gap| Some(gap.seconds / gap.steps)));
    // The step between them may belong to both.
    steps.windows(2 * FLAT_STEPS + 1).any(|steps| {
        let levels = flat_level(&steps[..FLAT_STEPS]).zip(flat_level(&steps[FLAT_STEPS + 1..]));
        levels.is_some_and(|(before, after)| SUDDEN_FALL.contains(&(before / after).ln()))
    })
}

/// The mean of these steps, if they are all alike.
fn flat_level(stretch: &[Option<f64>]) -> Option<f64> {
    let level = mean(stretch.iter().flatten().copied())?;
    stretch.iter().all(|step| step.is_some_and(|step| (step - level).abs() < FLAT_WIDTH * level)).then_some(level)
}

//! Each side's step time, round by round, from a few of its replies.

use crate::bench::Finished;
use crate::model::{Conformance, Kind};
use crate::probe::pace;
use crate::stats::mean;
use crate::step::{self, MAX_REPLIES_A_TURN, Replies, Reply};

/// One side's rounds.
#[derive(Default)]
pub struct StepRounds(Vec<Replies>);

impl StepRounds {
    pub fn start_round(&mut self) {
        self.0.push([vec![Vec::new()], vec![Vec::new()]]);
    }

    pub fn record(&mut self, Finished { sample, generation, .. }: &Finished<'_>) {
        let Some(turn) = self.0.last_mut().and_then(|round| round[sample.arm as usize].first_mut()) else { return };
        let is_timed =
            sample.conformance != Conformance::Violated && (generation.kind() == Kind::Text || pace(sample).is_some());
        if is_timed && turn.len() < MAX_REPLIES_A_TURN {
            turn.extend(Reply::new(sample, generation.kind(), step::digest(generation.constraint())));
        }
    }

    /// In seconds, over the arms by their `weights`. `None` if an arm that has a weight has no step time.
    pub fn step(&self, round: usize, weights: [u64; 2]) -> Option<f64> {
        let steps = step::in_hindsight(&self.0, round)?.into_iter().zip(weights).filter(|(_, weight)| *weight > 0);
        let weighted = steps.map(|(step, weight)| Some((step?.time.0 * weight as f64, weight as f64)));
        let (times, weights): (Vec<f64>, Vec<f64>) = weighted.collect::<Option<_>>()?;
        Some(mean(times)? / mean(weights)?)
    }
}

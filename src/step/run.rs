//! The rounds of a short run. The first have no history, so their step times are estimated again as later ones come.

use super::estimator::{Replies, fill, in_hindsight};
use super::tuning::HISTORY_REPLIES;
use crate::model::Round;

#[derive(Default)]
pub struct Run {
    rounds: Vec<Round>,
    first_replies: Vec<Replies>,
}

impl Run {
    pub fn add(&mut self, round: Round, replies: Replies) {
        self.rounds.push(round);
        if self.first_replies.len() < HISTORY_REPLIES {
            self.first_replies.push(replies);
            for (index, round) in self.rounds.iter_mut().enumerate() {
                fill(round, in_hindsight(&self.first_replies, index).unwrap_or_default());
            }
        }
    }
}

impl std::ops::Deref for Run {
    type Target = [Round];

    fn deref(&self) -> &[Round] {
        &self.rounds
    }
}

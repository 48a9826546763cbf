//! Tells a constraint's own pauses from stalls. Other requests stall both arms alike, so an arm that loses far more
//! time than its control, round after round, pauses by itself.

use std::collections::VecDeque;

use super::tuning::{HISTORY_REPLIES, LOPSIDED_FACTOR, LOPSIDED_IN_A_ROW, STALLED_REPLY};

/// For each recent round, the newest first, whether the constrained arm lost far more time than the control.
#[derive(Clone, Default)]
pub struct Pauses(VecDeque<bool>);

impl Pauses {
    /// Takes the shares of the time that the arms lost in a round, and says whether the excess is the constraint's.
    pub fn are_own(&mut self, control: f64, constrained: f64) -> bool {
        let odds = |share: f64| share / (1.0 - share);
        let is_lopsided = odds(constrained) > LOPSIDED_FACTOR * odds(control) + STALLED_REPLY;
        self.0.truncate(HISTORY_REPLIES - 1);
        self.0.push_front(is_lopsided);
        is_lopsided
            && (self.0.iter().take(LOPSIDED_IN_A_ROW).all(|was| *was)
                || self.0.iter().filter(|was| **was).count() >= HISTORY_REPLIES / 2)
    }

    /// One round cannot rule out chance.
    pub fn are_unconfirmed(&self) -> bool {
        self.0.len() == 1
    }
}

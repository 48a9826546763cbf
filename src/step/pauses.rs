//! Tells a constraint's own pauses from stalls. Other requests stall both arms alike, so an arm that loses far more
//! time than its control, round after round, pauses by itself.

use super::tuning::{LOPSIDED_FACTOR, LOPSIDED_IN_A_ROW, STALLED_REPLY};

#[derive(Clone, Default)]
pub struct Pauses {
    rounds: usize,
    /// The last rounds in a row in which the constrained arm lost far more time than the control.
    lopsided: usize,
}

impl Pauses {
    /// Takes the shares of the time that the arms lost in a round, and says whether the excess is the constraint's.
    pub fn are_own(&mut self, control: f64, constrained: f64) -> bool {
        let odds = |share: f64| share / (1.0 - share);
        let is_lopsided = odds(constrained) > LOPSIDED_FACTOR * odds(control) + STALLED_REPLY;
        self.rounds = self.rounds.saturating_add(1);
        self.lopsided = if is_lopsided { self.lopsided.saturating_add(1) } else { 0 };
        self.lopsided >= LOPSIDED_IN_A_ROW.min(self.rounds)
    }

    /// One round cannot rule out chance.
    pub fn are_unconfirmed(&self) -> bool {
        self.rounds == 1
    }
}

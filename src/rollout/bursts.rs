//! What one series' bursts show on one revision, besides their overhead.

use serde::{Deserialize, Serialize};

use crate::model::{Batch, NoBatch, Round};

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bursts {
    pub last: Option<Batch>,
    /// Why the last one that was due gave no figures.
    pub missing: Option<NoBatch>,
    /// The rounds whose bursts were checked, and those of them that had bad answers.
    pub checked: u32,
    pub spoiled: u32,
}

impl Bursts {
    pub fn add(&mut self, round: &Round) {
        (self.last, self.missing) = (round.batch.or(self.last), NoBatch::after(self.missing, round));
        self.checked = self.checked.saturating_add(round.batch_bad_answers.is_some().into());
        self.spoiled = self.spoiled.saturating_add((round.batch_bad_answers > Some(0.0)).into());
    }

    pub fn merge(&mut self, other: &Self) {
        (self.last, self.missing) = (other.last.or(self.last), self.missing.or(other.missing));
        self.checked = self.checked.saturating_add(other.checked);
        self.spoiled = self.spoiled.saturating_add(other.spoiled);
    }
}

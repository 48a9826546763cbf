//! What the detector keeps of a series' bursts.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::conditions::Latch;
use crate::model::{LastBurst, NoBatch, Seconds};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BurstHistory {
    pub last: Option<LastBurst>,
    /// The tightest bound that a burst has put on the time of a mask.
    pub mask_bound: Option<Seconds>,
    /// When its alarm last ended.
    pub recovered: Option<DateTime<Utc>>,
    pub bad_answers: Latch,
    /// The masks of the server's other requests may be what has slowed this series' control.
    pub explains_control: bool,
    /// Why the latest burst that was due gave no figures.
    #[serde(skip)]
    pub missing: Option<NoBatch>,
}

impl BurstHistory {
    pub fn is_empty(&self) -> bool {
        self.mask_bound.is_none() && self.bad_answers == Latch::default() && !self.explains_control
    }

    /// What also holds for another server of the same target.
    pub fn of_another_server(&self) -> Self {
        Self { mask_bound: self.mask_bound, ..Self::default() }
    }

    /// Whether other requests left the latest burst no room.
    pub fn was_crowded_out(&self) -> bool {
        matches!(self.missing, Some(NoBatch::ServerBusy | NoBatch::TooFewSteps))
    }

    pub fn time(&self) -> Option<DateTime<Utc>> {
        self.last.as_ref().map(|last| last.time)
    }
}

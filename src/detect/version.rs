//! A server's version, and its last changes.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::model::{Round, VersionChange};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Version {
    pub now: Option<String>,
    last_change: Option<VersionChange>,
    /// An alarm stays active for a few rounds after the roll-back that ends it, and must not be blamed on that.
    change_before: Option<VersionChange>,
    /// Each series stores a copy. This tells the newest, even if the clock has stepped back.
    pub revision: u64,
}

impl Version {
    pub fn observe(&mut self, round: &Round) -> Option<&VersionChange> {
        let to = round.server_version.as_ref().filter(|&to| !to.is_empty() && Some(to) != self.now.as_ref())?;
        self.revision = self.revision.saturating_add(1);
        let from = self.now.replace(to.clone())?;
        self.change_before = self.last_change.replace(VersionChange { time: round.time, from, to: to.clone() });
        self.last_change.as_ref()
    }

    pub fn keep_newer(&mut self, other: Self) {
        if other.revision >= self.revision {
            *self = other;
        }
    }

    pub fn change_nearest(&self, time: DateTime<Utc>) -> Option<&VersionChange> {
        self.last_change.iter().chain(&self.change_before).min_by_key(|change| (change.time - time).abs())
    }
}

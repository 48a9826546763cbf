//! The keywords that have held, and those of them that are now broken.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::model::{HeldKeywords, one_line};

const MAX_NAMED: usize = 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeywordHistory {
    held: BTreeSet<String>,
    lost: BTreeSet<String>,
    pub lost_since: Option<DateTime<Utc>>,
}

impl KeywordHistory {
    pub fn observe(&mut self, verdicts: &HeldKeywords, time: DateTime<Utc>) {
        for (name, &has_held) in verdicts {
            match (has_held, self.held.contains(name)) {
                (true, true) => _ = self.lost.remove(name),
                (true, false) => _ = self.held.insert(name.clone()),
                (false, true) => _ = self.lost.insert(name.clone()),
                (false, false) => {}
            }
        }
        self.lost_since = self.lost_since.or(Some(time)).filter(|_| !self.lost.is_empty());
    }

    pub fn of_another_server(&self) -> Self {
        Self { held: self.held.clone(), ..Self::default() }
    }

    pub fn accept(&mut self) {
        *self = Self { held: &self.held - &self.lost, ..Self::default() };
    }

    /// The next round shows which of them are still broken.
    pub fn undo_acceptance(&mut self, before: &Self) {
        self.held.extend(before.lost.iter().cloned());
    }

    pub fn lost_in_words(&self) -> Option<String> {
        let mut names = Vec::from_iter(self.lost.iter().take(MAX_NAMED).map(|name| one_line(name)));
        names.extend((self.lost.len() > MAX_NAMED).then(|| format!("and {} more", self.lost.len() - MAX_NAMED)));
        (!names.is_empty()).then(|| format!("keywords that held are now broken: {}", names.join(", ")))
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }
}

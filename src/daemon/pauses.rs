//! Which targets the operator has paused. It survives a restart.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::model::{Pause, TargetName};

const NOTE: &str = "pauses";

#[derive(Default, Serialize, Deserialize)]
pub struct Pauses {
    /// Holds for every target that is not named below, new ones too.
    all: Option<Pause>,
    /// `None` for a target that was resumed while all are paused.
    targets: BTreeMap<TargetName, Option<Pause>>,
}

impl Pauses {
    pub fn restored(notes: &HashMap<String, String>) -> Self {
        notes.get(NOTE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn notes(&self) -> Vec<(String, String)> {
        serde_json::to_string(self).map(|text| (NOTE.to_owned(), text)).into_iter().collect()
    }

    pub fn of(&self, target: &TargetName) -> Option<Pause> {
        self.targets.get(target).copied().unwrap_or(self.all)
    }

    /// Pauses one target or all, or with `None` resumes.
    pub fn set(&mut self, target: Option<TargetName>, pause: Option<Pause>) {
        match target {
            Some(target) => drop(self.targets.insert(target, pause)),
            None => *self = Self { all: pause, targets: BTreeMap::new() },
        }
    }

    /// Ends the pauses whose time is up, and says whether there were any.
    pub fn expire(&mut self, now: DateTime<Utc>) -> bool {
        let is_over = |pause: &Option<Pause>| pause.is_some_and(|pause| pause.until.is_some_and(|until| until <= now));
        let any = self.targets.values().chain([&self.all]).any(is_over);
        self.targets.retain(|_, pause| !is_over(pause));
        self.all = self.all.filter(|_| !is_over(&self.all));
        any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_target_can_be_resumed_while_the_rest_wait_for_the_end() {
        let (a, b, end) = (TargetName::from("a"), TargetName::from("b"), DateTime::UNIX_EPOCH + chrono::Days::new(1));
        let mut pauses = Pauses::default();
        pauses.set(None, Some(Pause { until: Some(end) }));
        pauses.set(Some(a.clone()), None);

        let mut pauses = Pauses::restored(&pauses.notes().into_iter().collect());
        assert!(!pauses.expire(DateTime::UNIX_EPOCH));
        assert_eq!((pauses.of(&a).is_some(), pauses.of(&b).is_some()), (false, true));
        assert!(pauses.expire(end));
        assert_eq!(pauses.of(&b), None);
    }
}

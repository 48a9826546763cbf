//! Which targets the operator has paused. It survives a restart.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::model::{Pause, TargetName};

const NOTE: &str = "pauses";

#[derive(Default, Serialize, Deserialize)]
pub struct Pauses {
    /// Holds for every target that is not named below, new ones too.
    all: Option<Timed>,
    /// `None` for a target that was resumed while all are paused.
    targets: BTreeMap<TargetName, Option<Timed>>,
}

/// A pause is shown and stored by the wall clock, but ends by the monotonic one, which no step can move.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
struct Timed {
    pause: Pause,
    #[serde(skip)]
    ends: Option<Instant>,
}

impl Timed {
    fn new(pause: Pause, wall: DateTime<Utc>) -> Self {
        let left = pause.until.map(|until| (until - wall).to_std().unwrap_or_default());
        Self { pause, ends: left.and_then(|left| Instant::now().checked_add(left)) }
    }
}

impl Pauses {
    pub fn restored(notes: &HashMap<String, String>, wall: DateTime<Utc>) -> Self {
        let mut pauses: Self = notes.get(NOTE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        for timed in pauses.targets.values_mut().chain([&mut pauses.all]).flatten() {
            *timed = Timed::new(timed.pause, wall);
        }
        pauses
    }

    pub fn notes(&self) -> Vec<(String, String)> {
        serde_json::to_string(self).map(|text| (NOTE.to_owned(), text)).into_iter().collect()
    }

    pub fn of(&self, target: &TargetName) -> Option<Pause> {
        Some(self.targets.get(target).unwrap_or(&self.all).as_ref()?.pause)
    }

    /// Pauses one target or all, or with `None` resumes.
    pub fn set(&mut self, target: Option<TargetName>, pause: Option<Pause>, wall: DateTime<Utc>) {
        let timed = pause.map(|pause| Timed::new(pause, wall));
        match target {
            Some(target) => drop(self.targets.insert(target, timed)),
            None => *self = Self { all: timed, targets: BTreeMap::new() },
        }
    }

    /// Ends the pauses whose time is up, and says whether there were any.
    pub fn expire(&mut self) -> bool {
        let now = Instant::now();
        let is_over = |timed: &Option<Timed>| timed.and_then(|timed| timed.ends).is_some_and(|ends| ends <= now);
        let any = self.targets.values().chain([&self.all]).any(is_over);
        self.targets.retain(|_, timed| !is_over(timed));
        self.all = self.all.filter(|_| !is_over(&self.all));
        any
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_target_can_be_resumed_while_the_rest_wait_for_the_end() {
        let (a, b, start) = (TargetName::from("a"), TargetName::from("b"), DateTime::UNIX_EPOCH);
        let hour = Duration::from_secs(3600);
        let mut pauses = Pauses::default();
        pauses.set(None, Some(Pause { until: Some(start + hour * 3) }), start);
        pauses.set(Some(a.clone()), None, start);
        let notes = pauses.notes();
        assert_eq!(notes[0].1, r#"{"all":{"until":"1970-01-01T03:00:00Z"},"targets":{"a":null}}"#);

        let mut pauses = Pauses::restored(&notes.into_iter().collect(), start + hour);
        tokio::time::advance(hour).await;
        assert!(!pauses.expire());
        assert_eq!((pauses.of(&a).is_some(), pauses.of(&b).is_some()), (false, true));
        tokio::time::advance(hour).await;
        assert!(pauses.expire());
        assert_eq!(pauses.of(&b), None);
    }
}

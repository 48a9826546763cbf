//! Which targets the operator has paused. It survives a restart.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Now;
use crate::model::{Pause, TargetName};

const NOTE: &str = "pauses";

#[derive(Default, Serialize, Deserialize)]
pub struct Pauses {
    /// Applies to new targets too.
    all: Option<Timed>,
    /// `None` for a target that was resumed while all are paused.
    targets: BTreeMap<TargetName, Option<Timed>>,
}

/// A pause is shown and stored by the wall clock. One that was given since the start ends by the monotonic clock, which
/// no step can move.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Timed {
    #[serde(flatten)]
    pause: Pause,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    given: Option<DateTime<Utc>>,
    #[serde(skip)]
    ends: Option<Instant>,
}

fn longer(a: Option<Timed>, b: Option<Timed>) -> Option<Timed> {
    a.into_iter().chain(b).max_by_key(|timed| (timed.pause.until.is_none(), timed.pause.until))
}

impl Pauses {
    /// Adds those of an earlier daemon.
    pub fn add_stored(&mut self, notes: &HashMap<String, String>) {
        let mut stored: Self = notes.get(NOTE).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        stored.targets.retain(|_, own| own.is_some() || self.all.is_none());
        self.all = longer(self.all, stored.all);
        for (target, stored) in stored.targets {
            self.targets.entry(target).and_modify(|own| *own = own.and(longer(*own, stored))).or_insert(stored);
        }
    }

    pub fn note(&self) -> (String, String) {
        (NOTE.into(), serde_json::to_string(self).unwrap_or_default())
    }

    /// A target's own pause and that of all each last until their own end.
    pub fn of(&self, target: &TargetName) -> Option<Pause> {
        Some(self.targets.get(target).map_or(self.all, |own| own.and(longer(*own, self.all)))?.pause)
    }

    /// Pauses one target or all, or with `None` resumes.
    pub fn set(&mut self, target: Option<TargetName>, pause: Option<Pause>, now: Now) {
        let left = pause.and_then(|pause| Some((pause.until? - now.wall).to_std().unwrap_or_default()));
        let timed = pause.map(|pause| Timed {
            pause,
            given: Some(now.wall),
            ends: left.and_then(|left| now.instant.checked_add(left)),
        });
        match target {
            Some(target) => drop(self.targets.insert(target, timed)),
            None => {
                self.all = timed;
                self.targets.retain(|_, own| own.is_some() && timed.is_some());
            }
        }
    }

    /// Ends the pauses whose time is up, and says whether there were any.
    pub fn expire(&mut self, now: Now) -> bool {
        // A stored pause that was given by a clock which has since gone back lasts no longer than was asked.
        for timed in self.targets.values_mut().chain([&mut self.all]).flatten().filter(|timed| timed.ends.is_none()) {
            if let Some(given) = timed.given.filter(|&given| given > now.wall) {
                timed.pause.until = timed.pause.until.and_then(|until| until.checked_sub_signed(given - now.wall));
                timed.given = Some(now.wall);
            }
        }
        let is_over = |timed: &Option<Timed>| match timed {
            Some(Timed { ends: Some(ends), .. }) => *ends <= now.instant,
            Some(Timed { pause, .. }) => pause.until.is_some_and(|until| until <= now.wall),
            None => false,
        };
        let any = self.targets.values().chain([&self.all]).any(is_over);
        self.targets.retain(|_, timed| !is_over(timed));
        self.all = self.all.filter(|_| !is_over(&self.all));
        any
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::tests::at;

    fn until(hour: u64) -> Option<Pause> {
        Some(Pause { until: Some(at(hour * 3600).wall) })
    }

    fn paused(pauses: &mut Pauses, hour: u64) -> [bool; 2] {
        pauses.expire(at(hour * 3600));
        ["a", "b"].map(|target| pauses.of(&target.into()).is_some())
    }

    #[test]
    fn one_target_can_be_resumed_while_the_rest_wait_for_the_end() {
        let mut pauses = Pauses::default();
        pauses.set(None, until(3), at(0));
        pauses.set(Some("a".into()), None, at(0));
        let first_format = r#"{"all":{"until":"2027-01-15T11:00:00Z"},"targets":{"a":null}}"#;
        for note in [pauses.note(), (NOTE.into(), first_format.into())] {
            let mut restarted = Pauses::default();
            restarted.add_stored(&[note].into());
            assert_eq!([2, 3].map(|hour| paused(&mut restarted, hour)), [[false, true], [false, false]]);
        }
    }

    #[test]
    fn a_pause_given_by_a_clock_that_was_ahead_keeps_its_length_after_a_restart() {
        let (mut pauses, mut restarted) = (Pauses::default(), Pauses::default());
        pauses.set(None, until(49), at(48 * 3600));
        restarted.add_stored(&[pauses.note()].into());
        assert_eq!([0, 1].map(|hour| paused(&mut restarted, hour)), [[true; 2], [false; 2]]);
    }

    #[test]
    fn a_short_pause_does_not_end_a_longer_one() {
        for order in [[Some("a"), None], [None, Some("a")]] {
            let mut pauses = Pauses::default();
            pauses.set(order[0].map(Into::into), Some(Pause { until: None }), at(0));
            pauses.set(order[1].map(Into::into), until(1), at(0));
            assert_eq!(pauses.of(&"a".into()), Some(Pause { until: None }));
            assert_eq!([0, 1].map(|hour| paused(&mut pauses, hour)), [[true, true], [true, order[0].is_none()]]);
            pauses.set(None, None, at(0));
            assert_eq!(paused(&mut pauses, 1), [false, false]);
        }
    }
}

//! Whether a round may start: the pauses, the budgets, and the clock that they go by.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::Now;
use super::budget::Budgets;
use super::pauses::Pauses;
use crate::model::{Skip, Spend, SteadyClock, TargetName, Trust};

const CLOCK_NOTE: &str = "clock";
/// A clock jump that is soon reversed must not refill the budgets, nor end a pause.
const TRUST: Trust = Trust { harmless: Duration::from_secs(60), patience: Duration::from_secs(600) };
/// At a start, a longer gap since the stored time counts as such a jump.
const LONGEST_RESTART: Duration = Duration::from_secs(3600);
const CLOCK_NOTE_INTERVAL: Duration = Duration::from_secs(600);

pub struct Admission {
    pub budgets: Budgets,
    pub pauses: Pauses,
    clock: SteadyClock,
    believed: DateTime<Utc>,
    noted: Instant,
}

impl Admission {
    /// `notes` are those that an earlier daemon stored.
    pub fn new(notes: &HashMap<String, String>, now: Now) -> Self {
        let is_far = |stored: &DateTime<Utc>| (now.wall - stored).to_std().is_ok_and(|gap| gap > LONGEST_RESTART);
        let believed = notes.get(CLOCK_NOTE).and_then(|text| text.parse().ok()).filter(is_far).unwrap_or(now.wall);
        let (budgets, clock) = (Budgets::new(believed.date_naive()), SteadyClock::new(believed, now.instant));
        let mut admission = Self { budgets, pauses: Pauses::default(), clock, believed, noted: now.instant };
        admission.add_stored(notes);
        admission.tick(now);
        admission
    }

    pub fn add_stored(&mut self, notes: &HashMap<String, String>) {
        self.budgets.add_stored(notes);
        self.pauses.add_stored(notes);
    }

    /// Whether a round that spends so much may start today.
    pub fn allows(&self, target: &TargetName, spend: Spend) -> Result<(), Skip> {
        if self.pauses.of(target).is_some() {
            return Err(Skip::Paused);
        }
        self.budgets.allows(target, spend).then_some(()).ok_or(Skip::Budget)
    }

    /// Follows the clock, and says whether a pause has ended.
    pub fn tick(&mut self, now: Now) -> bool {
        self.believed = self.clock.read(now.wall, now.instant, TRUST);
        self.pauses.expire(Now { wall: self.believed, ..now })
    }

    /// Starts a new day's spending if it is time. Returns the notes that are due.
    pub fn due_notes(&mut self, now: Now) -> Vec<(String, String)> {
        let mut notes = self.budgets.turn_to(self.believed.date_naive());
        if now.instant >= self.noted + CLOCK_NOTE_INTERVAL {
            self.noted = now.instant;
            self.budgets.forget_idle(now.instant);
            notes.push(self.clock_note());
        }
        notes
    }

    /// What to store after a round of one target, or with `None`, everything.
    pub fn notes(&self, target: Option<&TargetName>) -> Vec<(String, String)> {
        let pauses = target.is_none().then(|| self.pauses.note());
        self.budgets.notes(target).into_iter().chain(pauses).chain([self.clock_note()]).collect()
    }

    fn clock_note(&self) -> (String, String) {
        (CLOCK_NOTE.into(), self.believed.to_rfc3339())
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::model::{Budget, Pause};
    use crate::schedule::tests::{at, series, tokens};

    fn started(notes: Vec<(String, String)>, now: Now) -> Admission {
        let mut admission = Admission::new(&notes.into_iter().collect(), now);
        admission.budgets.set(Budget { tokens_per_day: Some(100), ..Budget::default() }, std::iter::empty());
        admission
    }

    /// The day's tokens are spent, and `paused` is paused for an hour.
    fn stored() -> Vec<(String, String)> {
        let mut first = started(Vec::new(), at(0));
        first.budgets.book(&series("a"), tokens(0), tokens(100));
        first.pauses.set(Some("paused".into()), Some(Pause { until: Some(at(3600).wall) }), at(0));
        first.notes(None)
    }

    fn verdicts(admission: &mut Admission, now: Now) -> [Result<(), Skip>; 2] {
        admission.tick(now);
        admission.due_notes(now);
        ["a", "paused"].map(|target| admission.allows(&target.into(), tokens(1)))
    }

    const HELD: [Result<(), Skip>; 2] = [Err(Skip::Budget), Err(Skip::Paused)];

    #[test]
    fn a_start_with_the_clock_two_days_ahead_is_believed_only_once_that_has_lasted() {
        let ahead = |seconds| Now { wall: at(seconds).wall + TimeDelta::days(2), ..at(seconds) };
        let mut corrected = started(started(stored(), ahead(5)).notes(None), ahead(10));
        assert_eq!([ahead(300), at(400), at(2000)].map(|now| verdicts(&mut corrected, now)), [HELD; 3]);
        let mut right = started(stored(), ahead(10));
        assert_eq!([ahead(300), ahead(700)].map(|now| verdicts(&mut right, now)), [HELD, [Ok(()); 2]]);
    }

    #[test]
    fn notes_that_are_read_late_add_to_what_has_happened_since() {
        let mut admission = started(Vec::new(), at(10));
        admission.budgets.book(&series("a"), tokens(0), tokens(30));
        admission.add_stored(&stored().into_iter().collect());
        assert_eq!((verdicts(&mut admission, at(20)), admission.budgets.status()[0].tokens_spent), (HELD, 130));
    }
}

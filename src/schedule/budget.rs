//! Caps on tokens a day and on requests in flight, for each target and for all together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::NaiveDate;
use tokio::sync::Semaphore;

use crate::model::{Budget, BudgetStatus, TargetName};

const NOTE: &str = "spent/";

/// The empty name stands for all targets together.
pub struct Budgets {
    caps: BTreeMap<TargetName, Cap>,
    day: NaiveDate,
    /// The day from which the clock stepped back. Its budget has been given.
    left: Option<NaiveDate>,
    /// Also by targets that have gone, since they may come back.
    spent: HashMap<TargetName, u64>,
    /// The names whose stored spending is of a past day.
    outdated: Vec<TargetName>,
}

struct Cap {
    budget: Budget,
    in_flight: Option<Arc<Semaphore>>,
}

impl Budgets {
    pub fn new(day: NaiveDate) -> Self {
        Self { caps: BTreeMap::new(), day, left: None, spent: HashMap::new(), outdated: Vec::new() }
    }

    /// Adds what an earlier daemon spent today.
    pub fn add_stored(&mut self, notes: &HashMap<String, String>) {
        let read = |(key, value): (&String, &String)| -> Option<(TargetName, NaiveDate, u64)> {
            let (day, tokens) = value.split_once(' ')?;
            Some((key.strip_prefix(NOTE)?.into(), day.parse().ok()?, tokens.parse().ok()?))
        };
        for (name, day, tokens) in notes.iter().filter_map(read) {
            if day < self.day {
                self.outdated.push(name);
                continue;
            }
            self.left = self.left.max(Some(day));
            self.spent.insert(name.clone(), self.spent(&name).saturating_add(tokens));
        }
    }

    /// What has been spent stays spent.
    pub fn set(&mut self, overall: Budget, targets: impl Iterator<Item = (TargetName, Budget)>) {
        let mut old = std::mem::take(&mut self.caps);
        for (name, budget) in targets.chain([(TargetName::default(), overall)]) {
            let in_flight = match old.remove(&name) {
                Some(was) if was.budget.requests_in_flight == budget.requests_in_flight => was.in_flight,
                _ => budget.requests_in_flight.map(|most| Arc::new(Semaphore::new(most as usize))),
            };
            self.caps.insert(name, Cap { budget, in_flight });
        }
    }

    /// Only a new day starts the spending again. Returns the notes to remove from the store.
    pub fn turn_to(&mut self, today: NaiveDate) -> Vec<(String, String)> {
        let was = std::mem::replace(&mut self.day, today);
        if today < was {
            self.left = Some(was);
        } else if today > was && self.left.take() != Some(today) {
            self.outdated.extend(std::mem::take(&mut self.spent).into_keys());
        }
        let outdated = std::mem::take(&mut self.outdated).into_iter().filter(|name| !self.spent.contains_key(name));
        outdated.map(|name| (format!("{NOTE}{name}"), String::new())).collect()
    }

    fn names(target: &TargetName) -> [TargetName; 2] {
        [target.clone(), TargetName::default()]
    }

    fn caps(&self, target: &TargetName) -> impl Iterator<Item = (&TargetName, &Cap)> {
        Self::names(target).into_iter().filter_map(|name| self.caps.get_key_value(&name))
    }

    fn spent(&self, name: &TargetName) -> u64 {
        self.spent.get(name).copied().unwrap_or(0)
    }

    pub fn allows(&self, target: &TargetName, tokens: u64) -> bool {
        self.caps(target).all(|(name, cap)| {
            cap.budget.tokens_per_day.is_none_or(|most| self.spent(name).saturating_add(tokens) <= most)
        })
    }

    /// Books `tokens` in place of `booked` ones. A round books its estimate before it starts, so that
    /// replicas that start together cannot overspend.
    pub fn book(&mut self, target: &TargetName, booked: u64, tokens: u64) {
        for name in Self::names(target) {
            let spent = self.spent.entry(name).or_default();
            *spent = spent.saturating_sub(booked).saturating_add(tokens);
        }
    }

    /// What to store so that one target's spending, or that of all, survives a restart.
    pub fn notes(&self, target: Option<&TargetName>) -> Vec<(String, String)> {
        let note = |name| Some((format!("{NOTE}{name}"), format!("{} {}", self.day, self.spent.get(name)?)));
        let names = target.map_or_else(|| self.spent.keys().cloned().collect(), |target| Self::names(target).to_vec());
        names.iter().filter_map(note).collect()
    }

    /// The target's own first, so that waiting for it holds up no other target.
    pub fn caps_in_flight(&self, target: &TargetName) -> Vec<Arc<Semaphore>> {
        self.caps(target).filter_map(|(_, cap)| cap.in_flight.clone()).collect()
    }

    pub fn status(&self) -> Vec<BudgetStatus> {
        let status = |(name, cap): (&TargetName, &Cap)| {
            let tokens_per_day = cap.budget.tokens_per_day?;
            Some(BudgetStatus { target: name.clone(), tokens_per_day, tokens_spent: self.spent(name) })
        };
        self.caps.iter().filter_map(status).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(of_january: u32) -> NaiveDate {
        NaiveDate::from_ymd_opt(2026, 1, of_january).unwrap()
    }

    fn cap(budgets: &mut Budgets) {
        let most = |tokens| Budget { tokens_per_day: Some(tokens), ..Budget::default() };
        budgets.set(most(150), [("a".into(), most(100)), ("b".into(), Budget::default())].into_iter());
    }

    fn started(notes: Vec<(String, String)>, today: NaiveDate) -> Budgets {
        let mut budgets = Budgets::new(today);
        budgets.add_stored(&notes.into_iter().collect());
        cap(&mut budgets);
        budgets
    }

    /// On 5 January, with 80 tokens spent on `a`.
    fn spent() -> Budgets {
        let mut budgets = started(Vec::new(), day(5));
        budgets.book(&"a".into(), 0, 100);
        budgets.book(&"a".into(), 100, 80);
        budgets
    }

    fn left(budgets: &Budgets) -> [usize; 2] {
        ["a", "b"].map(|target| (1..999).take_while(|&tokens| budgets.allows(&target.into(), tokens)).count())
    }

    #[test]
    fn spending_counts_against_both_budgets_until_a_later_day_with_or_without_a_restart() {
        for (today, want) in [(5, [20, 70]), (4, [20, 70]), (6, [100, 150])] {
            let mut budgets = spent();
            assert_eq!(left(&started(budgets.notes(Some(&"a".into())), day(today))), want, "restarted on day {today}");
            budgets.turn_to(day(today));
            assert_eq!(left(&budgets), want, "on day {today}");
        }
    }

    #[test]
    fn a_day_that_the_clock_passes_twice_has_one_budget() {
        let restarted = started(spent().notes(Some(&"a".into())), day(1));
        for (mut budgets, days) in [(spent(), [4, 5]), (spent(), [1, 5]), (restarted, [1, 5])] {
            days.into_iter().for_each(|today| drop(budgets.turn_to(day(today))));
            assert_eq!(left(&budgets), [20, 70], "{days:?}");
            budgets.turn_to(day(6));
            assert_eq!(left(&budgets), [100, 150], "{days:?}");
        }
    }

    #[test]
    fn a_target_that_goes_and_comes_back_has_no_new_budget() {
        let mut budgets = spent();
        budgets.set(Budget::default(), std::iter::empty());
        cap(&mut budgets);
        assert_eq!(left(&budgets), [20, 70]);
    }

    #[test]
    fn the_notes_of_a_past_day_are_removed_once() {
        for mut budgets in [started(spent().notes(Some(&"a".into())), day(6)), spent()] {
            let mut removed = budgets.turn_to(day(6));
            removed.sort();
            assert_eq!(removed, ["spent/", "spent/a"].map(|key| (key.to_owned(), String::new())));
            assert_eq!(budgets.turn_to(day(7)), []);
        }
    }
}

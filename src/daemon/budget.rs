//! Caps on tokens a day and on requests in flight, for each target and for all together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use chrono::NaiveDate;
use tokio::sync::Semaphore;

use crate::model::{Budget, BudgetStatus, TargetName};

const NOTE: &str = "spent/";

/// The account under the empty name is that of all targets together.
pub struct Budgets {
    accounts: BTreeMap<TargetName, Account>,
    /// What the store said at the start, by target.
    stored: HashMap<TargetName, Spent>,
}

struct Account {
    budget: Budget,
    spent: Spent,
    in_flight: Option<Arc<Semaphore>>,
}

#[derive(Clone, Copy, Default)]
struct Spent {
    day: NaiveDate,
    tokens: u64,
}

impl Spent {
    fn on(self, day: NaiveDate) -> u64 {
        if self.day == day { self.tokens } else { 0 }
    }
}

impl Budgets {
    pub fn restored(notes: &HashMap<String, String>) -> Self {
        let read = |(key, value): (&String, &String)| {
            let (day, tokens) = value.split_once(' ')?;
            Some((key.strip_prefix(NOTE)?.into(), Spent { day: day.parse().ok()?, tokens: tokens.parse().ok()? }))
        };
        Self { accounts: BTreeMap::new(), stored: notes.iter().filter_map(read).collect() }
    }

    /// What has been spent stays spent.
    pub fn set(&mut self, overall: Budget, targets: impl Iterator<Item = (TargetName, Budget)>) {
        let mut old = std::mem::take(&mut self.accounts);
        for (name, budget) in targets.chain([(TargetName::default(), overall)]) {
            let was = old.remove(&name);
            let spent = was.as_ref().map(|was| was.spent).or_else(|| self.stored.remove(&name)).unwrap_or_default();
            let kept = was
                .filter(|was| was.budget.requests_in_flight == budget.requests_in_flight)
                .and_then(|was| was.in_flight);
            let in_flight =
                kept.or_else(|| budget.requests_in_flight.map(|most| Arc::new(Semaphore::new(most as usize))));
            self.accounts.insert(name, Account { budget, spent, in_flight });
        }
    }

    fn names(target: &TargetName) -> [TargetName; 2] {
        [target.clone(), TargetName::default()]
    }

    fn accounts(&self, target: &TargetName) -> impl Iterator<Item = (&TargetName, &Account)> {
        Self::names(target).into_iter().filter_map(|name| self.accounts.get_key_value(&name))
    }

    pub fn allows(&self, target: &TargetName, tokens: u64, today: NaiveDate) -> bool {
        self.accounts(target).all(|(_, account)| {
            account.budget.tokens_per_day.is_none_or(|most| account.spent.on(today) + tokens <= most)
        })
    }

    /// Books `tokens` in place of `booked` ones. A round books its estimate before it starts, so that
    /// replicas that start together cannot overspend.
    pub fn book(&mut self, target: &TargetName, booked: u64, tokens: u64, today: NaiveDate) {
        for name in Self::names(target) {
            if let Some(account) = self.accounts.get_mut(&name) {
                account.spent = Spent { day: today, tokens: account.spent.on(today).saturating_sub(booked) + tokens };
            }
        }
    }

    /// What to store so that a target's spending survives a restart.
    pub fn notes(&self, target: &TargetName) -> Vec<(String, String)> {
        self.accounts(target)
            .map(|(name, Account { spent, .. })| (format!("{NOTE}{name}"), format!("{} {}", spent.day, spent.tokens)))
            .collect()
    }

    /// The target's own first, so that waiting for it holds up no other target.
    pub fn caps_in_flight(&self, target: &TargetName) -> Vec<Arc<Semaphore>> {
        self.accounts(target).filter_map(|(_, account)| account.in_flight.clone()).collect()
    }

    pub fn status(&self, today: NaiveDate) -> Vec<BudgetStatus> {
        let status = |(name, account): (&TargetName, &Account)| {
            Some(BudgetStatus {
                target: name.clone(),
                tokens_per_day: account.budget.tokens_per_day?,
                tokens_spent: account.spent.on(today),
            })
        };
        self.accounts.iter().filter_map(status).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spending_counts_against_both_budgets_until_the_next_day_even_across_a_restart() {
        let (a, b) = (TargetName::from("a"), TargetName::from("b"));
        let started = |notes| {
            let most = |tokens| Budget { tokens_per_day: Some(tokens), ..Budget::default() };
            let mut budgets = Budgets::restored(&notes);
            budgets.set(most(150), [(a.clone(), most(100)), (b.clone(), Budget::default())].into_iter());
            budgets
        };
        let today: NaiveDate = "2026-01-05".parse().unwrap();
        let mut budgets = started(HashMap::new());
        budgets.book(&a, 0, 100, today);
        budgets.book(&a, 100, 80, today);

        let budgets = started(budgets.notes(&a).into_iter().collect());
        let allowed =
            [(&a, 20), (&a, 21), (&b, 70), (&b, 71)].map(|(target, tokens)| budgets.allows(target, tokens, today));
        assert_eq!(allowed, [true, false, true, false]);
        assert!(budgets.allows(&a, 100, today.succ_opt().unwrap()));
    }
}

//! Caps on tokens and money a day and on requests in flight, for each target and for all together.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{NaiveDate, Timelike};
use tokio::sync::Semaphore;

use super::Now;
use super::allowance::{Allowance, Demand};
use crate::model::{Budget, BudgetStatus, Series, Skip, Spend, TargetName};

const TOKENS_NOTE: &str = "spent/";
const COST_NOTE: &str = "cost/";

/// The empty name stands for all targets together.
pub struct Budgets {
    caps: BTreeMap<TargetName, Cap>,
    /// The targets that have the default budget unless one of the user's covers them, and whether all of the
    /// rounds of each have had a price.
    maybe_paid: HashMap<TargetName, bool>,
    day: NaiveDate,
    /// The day from which the clock stepped back. Its budget has been given.
    left: Option<NaiveDate>,
    /// Also by targets that have gone, since they may come back.
    spent: HashMap<TargetName, Spend>,
    /// The names whose stored spending is of a past day.
    outdated: Vec<TargetName>,
}

struct Cap {
    /// As the user set it.
    given: Budget,
    /// With any default.
    budget: Budget,
    in_flight: Option<Arc<Semaphore>>,
    /// `None` until a round asks.
    allowance: Option<Allowance>,
}

impl Budgets {
    pub fn new(day: NaiveDate) -> Self {
        let (caps, maybe_paid, left, spent, outdated) = Default::default();
        Self { caps, maybe_paid, day, left, spent, outdated }
    }

    /// Adds what an earlier daemon spent today.
    pub fn add_stored(&mut self, notes: &HashMap<String, String>) {
        let read = |(key, value): (&String, &String)| -> Option<(TargetName, NaiveDate, Spend)> {
            let (day, amount) = value.split_once(' ')?;
            let amount = amount.parse().ok().filter(|amount: &f64| (0.0..=f64::MAX).contains(amount))?;
            let tokens = key.strip_prefix(TOKENS_NOTE).map(|name| (name, Spend { tokens: amount, cost: 0.0 }));
            let (name, spend) =
                tokens.or_else(|| Some((key.strip_prefix(COST_NOTE)?, Spend { tokens: 0.0, cost: amount })))?;
            Some((name.into(), day.parse().ok()?, spend))
        };
        for (name, day, spend) in notes.iter().filter_map(read) {
            if day < self.day {
                self.outdated.push(name);
                continue;
            }
            self.left = self.left.max(Some(day));
            self.spent.insert(name.clone(), self.spent(&name) + spend);
        }
        self.caps.values_mut().for_each(|cap| cap.allowance = None);
    }

    /// What has been spent stays spent.
    pub fn set(&mut self, overall: Budget, targets: impl Iterator<Item = (TargetName, Budget)>) {
        let mut old = std::mem::take(&mut self.caps);
        for (name, given) in [(TargetName::default(), overall)].into_iter().chain(targets) {
            let in_flight = given.requests_in_flight.map(|most| Arc::new(Semaphore::new(most as usize)));
            let new = Cap { given, budget: given, in_flight, allowance: None };
            let kept = old.remove(&name).filter(|was| was.given.requests_in_flight == given.requests_in_flight);
            self.caps.insert(name.clone(), kept.map_or(new, |was| Cap { given, ..was }));
            self.apply_default(&name);
        }
        self.maybe_paid.retain(|name, _| self.caps.contains_key(name));
    }

    pub fn set_self_hosted(&mut self, target: &TargetName) {
        self.maybe_paid.remove(target);
        self.apply_default(target);
    }

    /// `is_priced` is of one round. Says whether the target has the default budget from now on.
    pub fn set_maybe_paid(&mut self, target: &TargetName, is_priced: bool) -> bool {
        let is_new = !self.maybe_paid.contains_key(target);
        *self.maybe_paid.entry(target.clone()).or_insert(true) &= is_priced;
        self.apply_default(target) && is_new
    }

    /// Says whether the default budget applies.
    fn apply_default(&mut self, name: &TargetName) -> bool {
        let is_covered = |&is_priced: &bool| self.caps(name).any(|(_, cap)| cap.given.covers(is_priced));
        let applies = self.maybe_paid.get(name).is_some_and(|is_priced| !is_covered(is_priced));
        let Some(cap) = self.caps.get_mut(name) else { return false };
        let tokens_per_day = cap.given.tokens_per_day.or(applies.then_some(Budget::DEFAULT_TOKENS));
        let budget = Budget { tokens_per_day, ..cap.given };
        if std::mem::replace(&mut cap.budget, budget) != budget {
            cap.allowance = None;
        }
        applies
    }

    /// Only a new day starts the spending again. Returns the notes to remove from the store.
    pub fn turn_to(&mut self, today: NaiveDate) -> Vec<(String, String)> {
        let was = std::mem::replace(&mut self.day, today);
        if today < was {
            self.left = Some(was);
        } else if today > was && self.left.take() != Some(today) {
            self.outdated.extend(std::mem::take(&mut self.spent).into_keys());
            self.caps.values_mut().for_each(|cap| cap.allowance = None);
        }
        let outdated = std::mem::take(&mut self.outdated).into_iter().filter(|name| !self.spent.contains_key(name));
        let removals = |name| [TOKENS_NOTE, COST_NOTE].map(|note| (format!("{note}{name}"), String::new()));
        outdated.flat_map(removals).collect()
    }

    pub fn forget_idle(&mut self, now: Instant) {
        self.caps.values_mut().filter_map(|cap| cap.allowance.as_mut()).for_each(|of| of.forget_idle(now));
    }

    fn names(target: &TargetName) -> [TargetName; 2] {
        [target.clone(), TargetName::default()]
    }

    fn caps(&self, target: &TargetName) -> impl Iterator<Item = (&TargetName, &Cap)> {
        Self::names(target).into_iter().filter_map(|name| self.caps.get_key_value(&name))
    }

    fn spent(&self, name: &TargetName) -> Spend {
        self.spent.get(name).copied().unwrap_or_default()
    }

    /// Whether so much more fits into today's budgets.
    pub fn allows(&self, target: &TargetName, spend: Spend) -> bool {
        self.caps(target).all(|(name, cap)| {
            let total = self.spent(name) + spend;
            // A round that costs no money is not blocked by money that others have spent.
            let total = Spend { cost: if spend.cost > 0.0 { total.cost } else { 0.0 }, ..total };
            cap.budget.share(total).is_none_or(|share| share <= 1.0)
        })
    }

    /// Whether a round now leaves enough for the rest of the day.
    pub fn pace(&mut self, series: &Series, demand: Demand<Spend>, now: Now) -> Result<(), Skip> {
        let allowed = Self::names(&series.target).map(|name| {
            let (spent, cap) = (self.spent(&name), self.caps.get_mut(&name)?);
            let (spent, estimate) =
                cap.budget.share(spent).zip(cap.budget.share(demand.estimate).filter(|share| *share > 0.0))?;
            let new = || Allowance::new(spent, now.wall.num_seconds_from_midnight().into(), now.instant);
            let Demand { rounds_a_day, is_confirming, .. } = demand;
            let demand = Demand { estimate, rounds_a_day, is_confirming };
            Some(cap.allowance.get_or_insert_with(new).allows(series, demand, now.instant))
        });
        if allowed.contains(&Some(false)) { Err(Skip::Paced) } else { Ok(()) }
    }

    /// The longest that its budgets make a series wait between two rounds.
    pub fn interval(&self, series: &Series) -> Duration {
        self.caps(&series.target)
            .filter_map(|(_, cap)| cap.allowance.as_ref()?.interval_of(series))
            .max()
            .unwrap_or_default()
    }

    /// Books `spend` in place of what was `booked`. A round books its estimate before it starts, so that
    /// replicas that start together cannot overspend.
    pub fn book(&mut self, series: &Series, booked: Spend, spend: Spend) {
        for name in Self::names(&series.target) {
            if let Some(cap) = self.caps.get_mut(&name)
                && let Some(((booked, share), allowance)) =
                    cap.budget.share(booked).zip(cap.budget.share(spend)).zip(cap.allowance.as_mut())
            {
                allowance.book(series, booked, share);
            }
            let spent = self.spent.entry(name).or_default();
            let before = *spent + booked * -1.0;
            *spent = Spend { tokens: before.tokens.max(0.0), cost: before.cost.max(0.0) } + spend;
        }
    }

    /// What to store so that one target's spending, or that of all, survives a restart.
    pub fn notes(&self, target: Option<&TargetName>) -> Vec<(String, String)> {
        let names = target.map_or_else(|| self.spent.keys().cloned().collect(), |target| Self::names(target).to_vec());
        let notes = names.iter().filter_map(|name| self.spent.get_key_value(name)).flat_map(|(name, spent)| {
            let amounts =
                [(TOKENS_NOTE, spent.tokens)].into_iter().chain((spent.cost > 0.0).then_some((COST_NOTE, spent.cost)));
            amounts.map(move |(note, amount)| (format!("{note}{name}"), format!("{} {amount}", self.day)))
        });
        notes.collect()
    }

    /// The target's own first, so that waiting for it holds up no other target.
    pub fn caps_in_flight(&self, target: &TargetName) -> Vec<Arc<Semaphore>> {
        self.caps(target).filter_map(|(_, cap)| cap.in_flight.clone()).collect()
    }

    pub fn status(&self) -> Vec<BudgetStatus> {
        let status = |(name, cap): (&TargetName, &Cap)| BudgetStatus {
            target: name.clone(),
            tokens_per_day: cap.budget.tokens_per_day,
            tokens_spent: self.spent(name).tokens as u64,
            cost_per_day: cap.budget.cost_per_day,
            cost_spent: cap.budget.cost_per_day.map(|_| self.spent(name).cost),
        };
        self.caps.iter().filter(|(_, cap)| cap.budget.covers(true)).map(status).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::tests::{at, series, tokens};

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
        budgets.book(&series("a"), tokens(0), tokens(100));
        budgets.book(&series("a"), tokens(100), tokens(80));
        budgets
    }

    fn left(budgets: &Budgets) -> [usize; 2] {
        ["a", "b"].map(|target| (1..999).take_while(|&more| budgets.allows(&target.into(), tokens(more))).count())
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
    fn a_target_that_may_be_paid_for_has_a_default_budget_until_the_user_sets_any() {
        let (mut budgets, none) = (Budgets::new(day(5)), Budget::default());
        let limits = |budgets: &Budgets| Vec::from_iter(budgets.status().iter().map(|of| of.tokens_per_day));
        budgets.set(none, [("a".into(), none)].into_iter());
        assert_eq!([(); 2].map(|()| budgets.set_maybe_paid(&"a".into(), true)), [true, false]);
        let money = Budget { cost_per_day: Some(5.0), ..none };
        for (overall, own, want) in [(money, none, None), (none, money, None), (none, none, Some(500_000))] {
            budgets.set(overall, [("a".into(), own)].into_iter());
            assert_eq!(limits(&budgets), [want]);
        }
        budgets.set(none, [("a".into(), money)].into_iter());
        budgets.set_maybe_paid(&"a".into(), false);
        assert_eq!(limits(&budgets), [Some(500_000)], "money is no cap on rounds without a price");
        budgets.set_self_hosted(&"a".into());
        assert_eq!(limits(&budgets), [None]);
    }

    #[test]
    fn money_is_capped_and_paced_across_a_restart_and_holds_up_no_free_target() {
        let start = |notes: Vec<_>| {
            let mut budgets = started(notes, day(5));
            budgets.set(Budget { cost_per_day: Some(2.0), ..Budget::default() }, std::iter::empty());
            budgets
        };
        let (mut first, cost) = (start(Vec::new()), |cost| Spend { tokens: 10.0, cost });
        first.book(&series("a"), Spend::default(), cost(1.5));
        let mut second = start(first.notes(None));
        assert_eq!([0.5, 0.6].map(|more| second.allows(&"a".into(), cost(more))), [true, false]);
        let demand = |more| Demand { estimate: cost(more), rounds_a_day: None, is_confirming: true };
        assert_eq!(second.pace(&series("a"), demand(0.1), at(0)), Err(Skip::Paced));
        second.book(&series("a"), Spend::default(), cost(0.7));
        assert!(second.allows(&"b".into(), cost(0.0)) && second.pace(&series("b"), demand(0.0), at(0)).is_ok());
        assert_eq!(["a", "b"].map(|name| second.interval(&series(name)).is_zero()), [false, true]);
    }

    #[test]
    fn the_notes_of_a_past_day_are_removed_once() {
        for mut budgets in [started(spent().notes(Some(&"a".into())), day(6)), spent()] {
            let mut removed = budgets.turn_to(day(6));
            removed.sort();
            assert_eq!(removed, ["cost/", "cost/a", "spent/", "spent/a"].map(|key| (key.to_owned(), String::new())));
            assert_eq!(budgets.turn_to(day(7)), []);
        }
    }
}

//! A new model starts a new baseline. Its first rounds are still compared with the old model's.

use chrono::{DateTime, Utc};

use super::conditions::Latch;
use super::model_change::{ModelChange, REPORTED};
use super::series::SeriesDetector;
use super::wording::percent;
use crate::judge::{Contrast, TUNING};
use crate::model::{Round, SignalGroup};
use crate::signal::LEARNING_ROUNDS;

/// A new model's constraints are slower if they have lost this share of their speed against the control.
const MIN_LOSS: f64 = 0.05;

impl SeriesDetector {
    /// What a series that follows this one with another model starts from. Its speeds are learned again. But its answers
    /// must be as good, and its constraint enforced, or else a fault that comes with the model would be learned.
    pub fn for_model(&self, model: &str) -> Option<Self> {
        let (model_change, is_other) = (self.change_to(model), self.model.as_ref().is_some_and(|own| own != model));
        let (bad_answers, conditions) = (self.bad_answers.inherited(), self.conditions.of_another_server());
        match is_other {
            true => Some(Self { model_change, bad_answers, conditions, ..Self::default() }),
            false => model_change.is_some().then(|| Self { model_change, ..Self::default() }),
        }
    }

    /// What that model is compared with. A model whose overhead is not settled is no measure, or else two changes in a
    /// row would hide the first.
    fn change_to(&self, model: &str) -> Option<Box<ModelChange>> {
        let normal = |&(group, _): &(SignalGroup, &str)| {
            let (signal, state) = self.leading_signal(group)?;
            Some((group, signal.natural(self.usual(signal).or_else(|| state.level())?)))
        };
        let (from, before) = match &self.model_change {
            Some(change) => (change.from.clone(), change.before.clone()),
            None => (self.model.clone()?, REPORTED.iter().filter_map(normal).collect()),
        };
        let change = ModelChange { from, before, rounds: 0, is_reported: false, is_worse: Latch::default() };
        (change.from != model && !change.before.is_empty()).then(|| change.into())
    }

    /// Takes the round that was just judged. Returns the report of before and after, once.
    pub fn observe_model(&mut self, round: &Round, min_change: f64) -> Option<String> {
        let is_worse = self.is_model_worse(min_change.max(MIN_LOSS));
        let change = self.model_change.as_mut().filter(|_| !round.discarded && round.control.ok > 0)?;
        change.rounds += 1;
        if let Some(is_worse) = is_worse.filter(|_| change.rounds >= TUNING.level_rounds) {
            change.is_worse.set(is_worse, round.time);
        }
        let is_due = change.is_worse.since().is_some() || change.rounds >= TUNING.delay_rounds;
        let is_news = is_due && !std::mem::replace(&mut change.is_reported, true);
        let report = self.model_change_in_words().filter(|_| is_news);
        self.model_change.take_if(|change| change.rounds >= LEARNING_ROUNDS && change.is_worse == Latch::default());
        report
    }

    /// Whether the loss is over `min_loss`, and more than noise.
    fn is_model_worse(&self, min_loss: f64) -> Option<bool> {
        let ((before, _), (signal, state)) =
            self.before_and_after(SignalGroup::Overhead).zip(self.leading_signal(SignalGroup::Overhead))?;
        let recent = state.baseline.recent_fit(signal, TUNING.delay_rounds)?;
        let is_clear = Contrast::from_level(signal, signal.shift(before), &recent).suspected() > 0.0;
        Some(is_clear && self.loss_since_model_change()? > min_loss)
    }

    pub fn model_worse_since(&self) -> Option<DateTime<Utc>> {
        self.model_change.as_ref()?.is_worse.since()
    }

    fn before_and_after(&self, group: SignalGroup) -> Option<(f64, f64)> {
        let (_, before) = self.model_change.as_ref()?.before.iter().find(|(of, _)| *of == group)?;
        let (signal, state) = self.leading_signal(group)?;
        Some((*before, signal.natural(state.level()?)))
    }

    /// The share of its speed against the control that the constrained arm has lost.
    pub fn loss_since_model_change(&self) -> Option<f64> {
        self.before_and_after(SignalGroup::Overhead).map(|(before, after)| 1.0 - (1.0 - after) / (1.0 - before))
    }

    pub fn model_change_in_words(&self) -> Option<String> {
        let went = |(group, name): (SignalGroup, &str)| {
            let [before, after] =
                <[_; 2]>::from(self.before_and_after(group)?).map(|of| group.figure().quantity.show(of, percent));
            Some(format!("; {name} went from {before} to {after}"))
        };
        let (from, to) = (&self.model_change.as_ref()?.from, self.model.as_ref()?);
        Some(format!(
            "the model changed from {from} to {to}{}",
            String::from_iter(REPORTED.into_iter().filter_map(went))
        ))
    }
}

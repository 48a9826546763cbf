//! What a series' bursts show, and when it needs the next.

use chrono::{DateTime, Utc};

use super::pool::Pool;
use super::series::SeriesDetector;
use crate::judge::ChangeDetector;
use crate::model::{LastBurst, NoBatch, Round};
use crate::signal::Signal;

/// Up to this share of the server's other requests is taken to be constrained, and so to lengthen a burst's steps.
const OTHERS_MASKS: f64 = 0.6;

/// How soon a series should have its next burst.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BurstNeed {
    Rest,
    /// It is learning.
    Soon,
    /// The next could raise or end an alarm, or decide its cause.
    Now,
}

impl SeriesDetector {
    /// Takes note of a round's burst, and says whether it is to be judged.
    pub fn observe_burst(&mut self, round: &Round) -> bool {
        let (is_alarmed, bursts) = (self.alarm_since(Signal::BatchOverhead).is_some(), &mut self.bursts);
        bursts.missing = NoBatch::after(bursts.missing, round);
        round.batch_bad_answers.inspect(|&count| bursts.bad_answers.set(count > 0.0, round.time));
        let Some(batch) = round.batch else { return round.no_batch.is_some() };
        // A small burst or a long forward pass hides slow masks too, and that is no recovery.
        let slow = bursts.last.as_ref().and_then(|last| last.batch.mask).filter(|_| is_alarmed);
        if batch.mask.is_none() && slow.is_some() && batch.mask_at_most >= slow {
            bursts.missing = Some(NoBatch::NoSlots);
            return false;
        }
        bursts.mask_bound =
            bursts.mask_bound.into_iter().chain(batch.mask_at_most).reduce(|a, b| if b < a { b } else { a });
        bursts.last = Some(LastBurst { time: round.time, batch, fields: None });
        true
    }

    /// A larger burst, a shorter forward pass or more constrained traffic shows masks that were hidden before. They
    /// have regressed only if the step is longer than the masks that earlier bursts allowed could make it.
    pub fn unchanged_masks(&self, signal: Signal, round: &Round) -> Option<f64> {
        let batch = round.batch.filter(|batch| signal == Signal::BatchOverhead && batch.mask.is_some())?;
        let others = OTHERS_MASKS * round.load.running_requests.unwrap_or_default() / f64::from(batch.size);
        let growth = batch.mask_at_most?.0 / self.bursts.mask_bound?.0;
        (growth.ln() <= signal.traits().min_change.max(others.ln_1p())).then_some(f64::MAX)
    }

    /// Follows the judging of a round. `was_alarmed` is of its bursts, before that round.
    pub fn weigh_masks(&mut self, was_alarmed: bool, pool: &Pool<'_>, time: DateTime<Utc>) {
        if was_alarmed && self.alarm_since(Signal::BatchOverhead).is_none() {
            self.bursts.recovered = Some(time);
        }
        let are_slower =
            |of: &Self| of.alarm_since(Signal::BatchOverhead).is_some() || of.is_unsure(Signal::BatchOverhead);
        // The control's alarm needs more rounds to end than that of the bursts.
        let is_ending = |signal| self.alarm_since(signal).is_none() || self.is_unsure(signal);
        let lingers = self.bursts.explains_control
            && [Signal::Step, Signal::Decode].into_iter().all(is_ending)
            && [Signal::Step, Signal::Decode].into_iter().any(|signal| self.alarm_since(signal).is_some());
        self.bursts.explains_control = lingers || are_slower(self) || pool.0.iter().any(|other| are_slower(other));
    }

    fn is_unsure(&self, signal: Signal) -> bool {
        self.signal(signal).is_some_and(ChangeDetector::is_undecided)
    }

    /// Whether its masks are in doubt, while no burst can be had to settle it.
    pub fn lacks_burst(&self) -> bool {
        self.is_unsure(Signal::BatchOverhead) && self.bursts.missing.is_some()
    }

    /// Whether its next burst could raise or end an alarm of its own.
    pub fn awaits_burst(&self, pool: &Pool<'_>) -> bool {
        let has_news = self.alarm_since(Signal::BatchOverhead).is_some()
            && pool.0.iter().any(|other| other.bursts.recovered > self.bursts.time());
        let is_open = has_news || self.is_unsure(Signal::BatchOverhead);
        // A burst whose answers broke their constraint has no figures, and is the very evidence of bad answers.
        let may_be_bad =
            self.bursts.bad_answers.is_turning() && self.bursts.missing.is_none_or(|why| why == NoBatch::Violated);
        (may_be_bad || (is_open && self.bursts.missing.is_none())) && !self.turned_off.bursts
    }

    pub fn burst_need(&self, pool: &Pool<'_>) -> BurstNeed {
        let is_learning = self.signal(Signal::BatchOverhead).is_some_and(|state| state.is_learning());
        // A sidecar learns whatever its revision does, and Prometheus holds that against the revision before.
        let has_shown_masks = self.bursts.last.as_ref().is_some_and(|last| last.batch.mask.is_some());
        let latest = pool.0.iter().map(|other| other.bursts.time()).fold(self.bursts.time(), Option::max);
        let is_control_slower = self.signal(Signal::Step).and_then(ChangeDetector::likely_since) > latest;
        if self.awaits_burst(pool) || is_control_slower || (is_learning && has_shown_masks) {
            BurstNeed::Now
        } else if is_learning {
            BurstNeed::Soon
        } else {
            BurstNeed::Rest
        }
    }

    pub fn last_burst(&self) -> Option<&LastBurst> {
        self.bursts.last.as_ref().filter(|_| !self.turned_off.bursts)
    }

    /// The last burst as it is shown. Once free text has slowed too, the free burst no longer shows the forward pass.
    pub fn shown_burst(&self) -> Option<LastBurst> {
        let mut last = self.last_burst()?.clone();
        if self.alarm_since(Signal::Step).is_some() && self.bursts.explains_control {
            (last.batch.mask, last.batch.headroom) = (None, None);
        }
        Some(last)
    }

    pub fn bad_in_bursts_since(&self) -> Option<DateTime<Utc>> {
        self.bursts.bad_answers.since().filter(|_| !self.turned_off.bursts)
    }
}

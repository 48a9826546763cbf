//! One arm's step time in one round, and how sure it is.

use std::collections::VecDeque;

use super::history::History;
use super::level::Level;
use super::reply::{Reply, Turn};
use super::tuning::*;
use super::undisturbed::{Undisturbed, undisturbed};
use crate::model::Seconds;
use crate::stats::{mean, median};

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// A token's time without the stalls.
    pub time: Seconds,
    /// The standard error of `time`, as a share of it.
    pub error_ratio: f64,
    /// The share of the decode time that the stalls took.
    pub stall_ratio: f64,
}

impl Step {
    /// Whether the arm hardly met a stall.
    pub fn is_quiet(self) -> bool {
        self.stall_ratio <= STALLED_REPLY
    }

    /// In seconds.
    pub(super) fn error(self) -> f64 {
        self.time.0 * self.error_ratio
    }

    /// For an arm whose pauses beyond the control's `stall_ratio` are its own, and so belong to its time.
    pub(super) fn with_own_pauses(self, turns: &[Turn], stall_ratio: f64, is_unconfirmed: bool) -> Self {
        let paces: Vec<f64> = turns.iter().filter_map(|turn| mean(turn.iter().map(|reply| reply.pace.0))).collect();
        let time = self.time.0 * (1.0 - stall_ratio) / (1.0 - self.stall_ratio);
        let doubted = if is_unconfirmed { self.stall_ratio } else { stall_ratio };
        let error_ratio = variance_of_mean(&paces).sqrt().max(self.error_ratio).max(doubted);
        Self { time: Seconds(time), error_ratio, stall_ratio }
    }
}

#[derive(Clone, Default)]
pub struct ArmSteps {
    pub history: History,
    /// Those of the last rounds, the newest first. One round has only a few figures to show its error.
    variances: VecDeque<f64>,
    /// In the last round it looked saturated, while its control did not.
    was_saturated_alone: bool,
}

impl ArmSteps {
    /// The constrained arm takes the chance of a stall from its `control`, and whether that had a step in this round.
    pub fn estimate(&mut self, turns: &[Turn], control: Option<(&History, bool)>) -> Option<Step> {
        let turns: Vec<&[Reply]> = turns.iter().map(|turn| &turn[..turn.len().min(MAX_REPLIES_A_TURN)]).collect();
        let turns: Vec<&[Reply]> = turns.into_iter().filter(|turn| !turn.is_empty()).collect();
        let replies: Vec<&Reply> = turns.iter().copied().flatten().collect();
        let rough = Level::of_replies(&replies)?;
        // An overload reaches both arms, or passes. What spares the control twice in a row is the constraint's own.
        let is_saturated = self.history.are_saturated(&replies, rough);
        let is_alone = is_saturated && control.is_some_and(|(_, has_step)| has_step);
        let was_alone = std::mem::replace(&mut self.was_saturated_alone, is_alone);
        if is_saturated && !(is_alone && was_alone) {
            return None;
        }
        let chance =
            control.and_then(|(history, _)| history.stall_chance()).or_else(|| self.own_chance(&replies, rough))?;
        turns.iter().for_each(|turn| self.history.push(&turn[0], rough));
        let cleaned = undisturbed(&replies, rough, &self.history, chance)?;

        let mut rest = &cleaned[..];
        let by_turn: Vec<&[Undisturbed]> = turns.iter().filter_map(|turn| rest.split_off(..turn.len())).collect();
        self.history.set_disturbances(by_turn.iter().map(|turn| turn[0].disturbance));
        if mean(cleaned.iter().map(|reply| 1.0 - f64::from(reply.disturbance.gaps)))? < LEVEL_QUANTILE {
            return None;
        }
        let time = mean(cleaned.iter().map(|reply| reply.step))?;
        let pace = mean(replies.iter().map(|reply| reply.pace.0))?;
        let own = variance(&by_turn)?;
        self.variances.truncate(HISTORY_REPLIES - 1);
        self.variances.push_front(own);
        let usual = median(&mut Vec::from(self.variances.clone()))?;
        let doubted = mean(cleaned.iter().map(|reply| reply.doubted)).filter(|_| control.is_some());
        let error_ratio = own.midpoint(usual).sqrt().max(doubted.unwrap_or_default());
        Some(Step { time: Seconds(time), error_ratio, stall_ratio: (1.0 - time / pace).max(0.0) })
    }

    /// The chance that a gap holds a stall, if every slow gap of these replies is one.
    fn own_chance(&self, replies: &[&Reply], level: Level) -> Option<f64> {
        let gaps = replies.iter().flat_map(|reply| &reply.gaps);
        let now = mean(gaps.map(|gap| f64::from(u8::from(!level.explains(gap.seconds, gap.steps, 0.0)))))?;
        Some(self.history.stall_chance().map_or(now, |past| past.midpoint(now)))
    }
}

/// Of the arm's step, as a share. The batch changes during a round, and that moves the step more than jitter does.
fn variance(turns: &[&[Undisturbed]]) -> Option<f64> {
    let replies = || turns.iter().copied().flatten();
    let count = turns.len() as f64;
    let jitter = mean(replies().map(|reply| reply.jitter_variance))? / count;
    let within = |reply: &Undisturbed| Some((reply.half_levels.first()? / reply.half_levels.get(1)?).ln().powi(2));
    let level = mean(replies().filter_map(within)).unwrap_or_default() / count;
    let steps: Vec<f64> = turns.iter().filter_map(|turn| mean(turn.iter().map(|reply| reply.step))).collect();
    Some(jitter + INSTABILITY_SHARE * (level + variance_of_mean(&steps)))
}

/// As a share of the mean. One value shows none.
fn variance_of_mean(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied()).unwrap_or(1.0);
    let squares = mean(values.iter().map(|value| (value / centre - 1.0).powi(2))).unwrap_or_default();
    squares / (values.len() as f64 - 1.0).max(1.0)
}

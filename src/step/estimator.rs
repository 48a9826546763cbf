//! Estimates the step times of one series, round by round.

use std::collections::VecDeque;

use super::arm::{ArmSteps, Step};
use super::burst::batch;
use super::pauses::Pauses;
use super::profile::Profile;
use super::reply::{Reply, Turn};
use super::tuning::HISTORY_REPLIES;
use crate::model::{Arm, Constraint, FieldCosts, Kind, Round, Sample, Timings, stable_hash};
use crate::stats::combined;

/// A round's turns, by [`Arm`].
pub type Replies = [Vec<Turn>; 2];

/// From the requests of each turn. Those with too few chunks are left out.
pub(super) fn replies(turns: &[Vec<Sample>], kind: Kind, constraint_digest: u64) -> Replies {
    let of_arm = |arm| {
        let own = turns.iter().filter(|turn| turn.first().is_some_and(|sample| sample.arm == arm));
        let read =
            own.map(|turn| turn.iter().filter_map(|sample| Reply::new(sample, kind, constraint_digest)).collect());
        read.filter(|turn: &Turn| !turn.is_empty()).collect()
    };
    [Arm::Control, Arm::Constrained].map(of_arm)
}

/// Only the server's running count shows how many tokens came together.
fn tokens_per_step(replies: &Replies, timings: &Timings, kind: Kind) -> Option<f64> {
    let arm = if kind.is_constrained() { Arm::Constrained } else { Arm::Control };
    let is_counted =
        timings.turns.iter().flatten().all(|sample| sample.chunks.iter().any(|chunk| chunk.count.is_some()));
    let gaps = || replies[arm as usize].iter().flatten().flat_map(|reply| &reply.gaps);
    let ratio = gaps().map(|gap| gap.tokens).sum::<f64>() / gaps().map(|gap| gap.steps).sum::<f64>();
    (is_counted && ratio > 0.0).then_some(ratio.max(1.0))
}

pub fn digest(constraint: Option<&Constraint>) -> u64 {
    stable_hash(&[&serde_json::json!(constraint).to_string()])
}

/// Adds the step times to a round that has its mean speeds, and takes its overhead from them.
pub(super) fn fill(round: &mut Round, steps: [Option<Step>; 2]) {
    for (&arm, step) in Arm::ALL.iter().zip(steps) {
        if round.arm(arm).is_some_and(|summary| summary.tokens_per_second.is_some()) {
            let summary = round.arm_mut(arm);
            summary.step = step.map(|step| step.time);
            summary.step_error_ratio = step.map(|step| step.error_ratio);
            summary.stall_ratio = step.map(|step| step.stall_ratio);
        }
    }
    round.overhead = round.overhead.and(round.overhead_of_arms());
}

/// The step times of one of these rounds, with those around it as its history. A run's first rounds have no other.
pub fn in_hindsight(rounds: &[Replies], index: usize) -> Option<[Option<Step>; 2]> {
    let (mut steps, last) = (Steps::default(), index.max(HISTORY_REPLIES - 1));
    let others = rounds.iter().enumerate().take(last + 1).skip(last + 1 - HISTORY_REPLIES);
    others.filter(|(other, _)| *other != index).for_each(|(_, replies)| _ = steps.estimate(replies));
    Some(steps.estimate(rounds.get(index)?))
}

/// The estimator of one series. Earlier rounds only show which gaps are stalls: the times are the round's own.
#[derive(Clone, Default)]
pub struct Steps {
    /// By [`Arm`].
    arms: [ArmSteps; 2],
    pauses: Pauses,
    /// The last rounds' constrained minus control step, and its standard error, in seconds. The newest is first.
    differences: VecDeque<(f64, f64)>,
}

impl Steps {
    /// Adds the step times to a round that has been summed up.
    pub fn time(&mut self, round: &mut Round, timings: &Timings) -> (Replies, Option<Profile>) {
        let replies = replies(&timings.turns, round.series.kind, timings.constraint_digest);
        fill(round, self.estimate(&replies));
        round.tokens_per_step = tokens_per_step(&replies, timings, round.series.kind);
        let profile = round.overhead.and_then(|_| self.profile(&replies, timings.constraint.as_ref()));
        (replies, profile)
    }

    /// Estimates a recorded round's step times and its bursts again. Also returns where the masks' time goes.
    pub fn replay(&mut self, round: &mut Round, timings: &Timings) -> (Option<Profile>, Option<FieldCosts>) {
        let (_, profile) = self.time(round, timings);
        let last = |arm| timings.bursts.iter().rfind(|burst| burst.own.first().is_some_and(|sample| sample.arm == arm));
        let Some(both) = last(Arm::Control).zip(last(Arm::Constrained)).filter(|_| round.batch.is_some()) else {
            return (profile, None);
        };
        let (found, fields) = batch(both.into(), round, timings.constraint.as_ref()).unzip();
        round.batch = found;
        (profile, fields.flatten())
    }

    /// An arm has no step time if stalls hid nearly all of its steps.
    pub fn estimate(&mut self, turns: &Replies) -> [Option<Step>; 2] {
        let [control, constrained] = &mut self.arms;
        // The control has no costs of its own, so it shows best how often other requests stall a step.
        let free = control.estimate(&turns[0], None);
        let mut masked = constrained.estimate(&turns[1], Some((&control.history, free.is_some())));
        if let (Some(free), Some(bare)) = (free, masked) {
            let stalls = control.history.usual_stall_ratio().max(free.stall_ratio);
            if self.pauses.are_own(stalls, bare.stall_ratio) {
                masked = Some(bare.with_own_pauses(&turns[1], free.stall_ratio, self.pauses.are_unconfirmed()));
            }
        }
        if let (Some(free), Some(masked)) = (free, masked) {
            self.differences.truncate(HISTORY_REPLIES / 2 - 1);
            let error = combined(free.error(), masked.error());
            self.differences.push_front((masked.time.0 - free.time.0, error));
        }
        [free, masked]
    }

    /// Whether the control has lately been stalled in one reply at most.
    pub fn is_quiet(&self) -> bool {
        self.arms[0].history.stalled_share() <= 1.0 / HISTORY_REPLIES as f64
    }

    /// Where the constraint's time goes in the answers of the round that was estimated last.
    pub fn profile(&self, turns: &Replies, constraint: Option<&Constraint>) -> Option<Profile> {
        let [control, constrained] = [0, 1].map(|arm| Some((turns[arm].last()?.first()?, &self.arms[arm].history)));
        Profile::new(control?, constrained?, &self.differences, constraint)
    }
}

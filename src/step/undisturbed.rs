//! Takes the stalls out of one arm's replies in one round.

use super::history::{Disturbance, History, RecurringCost, RepliesNeeded};
use super::reply::{Gap, Reply};
use super::spells::{Spells, quickest_stretch};
use super::tuning::{CLEARLY_QUICKER, COST_SCATTER, JITTERS, LEAST_STALL_SECONDS, LEAST_STALL_SHARE, LEVEL_QUANTILE};
use crate::stats::{mean, median, quantile};

/// An arm's undisturbed step where the answer costs nothing more, in seconds.
#[derive(Clone, Copy)]
pub struct Level {
    pub step: f64,
    /// A step that is further off than this was disturbed.
    pub tolerance: f64,
}

/// One reply with its stalls taken out.
pub struct Undisturbed {
    /// Seconds per token.
    pub step: f64,
    pub disturbance: Disturbance,
    /// The mean undisturbed step in each half of the reply that had enough of them, in seconds.
    pub half_levels: Vec<f64>,
    /// The variance of `step`, as a share, from the steps' own jitter.
    pub jitter_variance: f64,
    /// The costs that were counted though they may be stalls, each as a share of the reply's time.
    pub unconfirmed: Vec<f64>,
    /// The time that was left out as stalls though it may be a cost, as a share of the reply's time without it.
    pub doubted: f64,
}

impl Level {
    /// From steps in the order that they came.
    pub fn of(steps: &[f64]) -> Option<Self> {
        let low = quantile(&mut steps.to_vec(), LEVEL_QUANTILE)?;
        // Stalls spoil the differences between neighbours, and late reads the shortest steps, so the smaller counts.
        // The divisors turn each into the standard deviation of a normal distribution.
        let mut differences: Vec<f64> = steps.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
        let jitter =
            (quantile(&mut differences, 0.25)? / 0.45).min((low - quantile(&mut steps.to_vec(), 0.05)?) / 0.97);
        let tolerance = (JITTERS * jitter).max(least_tolerance(low));
        let mut near: Vec<f64> = steps.iter().copied().filter(|step| (step - low).abs() <= tolerance).collect();
        Some(Self { step: median(&mut near).unwrap_or(low), tolerance })
    }

    /// Before any cost of a place is known.
    pub fn of_replies(replies: &[&Reply]) -> Option<Self> {
        Self::of(&replies.iter().flat_map(|reply| &reply.gaps).map(|gap| gap.seconds / gap.steps).collect::<Vec<_>>())
    }

    /// Whether a gap is as long as this level and the place's cost make it.
    pub fn explains(self, seconds: f64, steps: f64, cost: f64) -> bool {
        (seconds - cost - steps * self.step).abs() <= self.tolerance * steps.sqrt() + COST_SCATTER * cost.abs()
    }
}

/// One for each reply. `history` holds these replies already, and `rough` is their level before any cost is known.
pub fn undisturbed(
    replies: &[&Reply],
    rough: Level,
    history: &History,
    stall_chance: f64,
    spells: &Spells,
) -> Option<Vec<Undisturbed>> {
    let needed = RepliesNeeded::new(stall_chance);
    let costs_of = |reply: &&Reply| reply.gaps.iter().map(|gap| history.recurring_cost(gap, needed, rough)).collect();
    let costs: Vec<Vec<RecurringCost>> = replies.iter().map(costs_of).collect();
    let gaps = replies.iter().flat_map(|reply| &reply.gaps).zip(costs.iter().flatten());
    let between_spells = spells.are_seen().then(|| {
        // Places that are always quick do not show that a spell has ended.
        let step = |(gap, cost)| (!history.is_usually_quick(gap, rough)).then(|| bare_step(gap, cost));
        quickest_stretch(&Vec::from_iter(gaps.clone().map(step)))
    });
    let usual = Level::of(&gaps.map(|(gap, cost)| bare_step(gap, cost)).collect::<Vec<_>>())?;
    let quicker = between_spells.flatten().filter(|step| usual.step - step > CLEARLY_QUICKER * usual.tolerance);
    let level = quicker.map_or(usual, |step| Level { step, tolerance: least_tolerance(step) });
    replies.iter().zip(&costs).map(|(reply, costs)| clean(reply, costs, level)).collect()
}

pub fn least_tolerance(step: f64) -> f64 {
    (LEAST_STALL_SHARE * step).max(LEAST_STALL_SECONDS)
}

fn bare_step(gap: &Gap, cost: &RecurringCost) -> f64 {
    (gap.seconds - cost.seconds) / gap.steps
}

/// A disturbed gap counts as what its place usually takes. The others count as they were measured, so that a round
/// is a sample of its own: earlier rounds only say which is which.
fn clean(reply: &Reply, costs: &[RecurringCost], level: Level) -> Option<Undisturbed> {
    let gaps = || reply.gaps.iter().zip(costs);
    let step = |(gap, cost): (&Gap, &RecurringCost)| {
        level.explains(gap.seconds, gap.steps, cost.seconds).then(|| bare_step(gap, cost))
    };
    let steps: Vec<Option<f64>> = gaps().map(step).collect();
    let mean_of = |steps: &[Option<f64>]| {
        mean(steps.iter().flatten().copied()).filter(|_| 4 * steps.iter().flatten().count() >= steps.len())
    };
    let own_level = mean_of(&steps).unwrap_or(level.step);
    let seconds: f64 =
        gaps().zip(&steps).map(|((gap, cost), step)| cost.seconds + gap.steps * step.unwrap_or(own_level)).sum();
    let (kept, clean_count) = (seconds / reply.seconds(), steps.iter().flatten().count() as f64);
    let jitter = mean(steps.iter().flatten().map(|step| (step / own_level - 1.0).powi(2)));
    let (early, late) = steps.split_at(steps.len() / 2);
    let unconfirmed = costs.iter().filter(|cost| cost.is_unconfirmed && cost.seconds > level.tolerance);
    (kept > 0.0).then(|| Undisturbed {
        step: reply.pace.0 * kept,
        disturbance: Disturbance {
            gaps: (1.0 - clean_count / steps.len() as f64) as f32,
            time: (1.0 - kept).max(0.0) as f32,
        },
        half_levels: [early, late].into_iter().filter_map(mean_of).collect(),
        jitter_variance: jitter.map_or(0.0, |jitter| jitter / clean_count),
        unconfirmed: unconfirmed.map(|cost| cost.seconds / seconds).collect(),
        doubted: costs.iter().map(|cost| cost.doubted_seconds).sum::<f64>() / seconds,
    })
}

//! Takes the stalls out of one arm's replies in one round.

use super::history::{Disturbance, History, RecurringCost, RepliesNeeded};
use super::level::Level;
use super::reply::{Gap, Reply};
use crate::stats::mean;

/// One reply with its stalls taken out.
pub struct Undisturbed {
    /// Seconds per token.
    pub step: f64,
    pub disturbance: Disturbance,
    /// The mean undisturbed step in each half of the reply that had enough of them, in seconds.
    pub half_levels: Vec<f64>,
    /// The variance of `step`, as a share, from the steps' own jitter.
    pub jitter_variance: f64,
    /// The time that was left out as stalls though it may be a cost, as a share of the reply's time without it.
    pub doubted: f64,
}

/// One for each reply. `history` holds these replies already, and `rough` is their level before any cost is known.
pub fn undisturbed(replies: &[&Reply], rough: Level, history: &History, stall_chance: f64) -> Option<Vec<Undisturbed>> {
    let needed = RepliesNeeded::new(stall_chance);
    let costs_of = |reply: &&Reply| reply.gaps.iter().map(|gap| history.recurring_cost(gap, needed, rough)).collect();
    let costs: Vec<Vec<RecurringCost>> = replies.iter().map(costs_of).collect();
    let gaps = replies.iter().flat_map(|reply| &reply.gaps).zip(costs.iter().flatten());
    let level = Level::of(&gaps.map(|(gap, cost)| bare_step(gap, cost)).collect::<Vec<_>>())?;
    replies.iter().zip(&costs).map(|(reply, costs)| clean(reply, costs, level)).collect()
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
    (kept > 0.0).then(|| Undisturbed {
        step: reply.pace.0 * kept,
        disturbance: Disturbance {
            gaps: (1.0 - clean_count / steps.len() as f64) as f32,
            time: (1.0 - kept).max(0.0) as f32,
        },
        half_levels: [early, late].into_iter().filter_map(mean_of).collect(),
        jitter_variance: jitter.map_or(0.0, |jitter| jitter / clean_count),
        doubted: costs.iter().map(|cost| cost.doubted_seconds).sum::<f64>() / seconds,
    })
}

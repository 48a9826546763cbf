//! The cost of masks at a batch, from a burst of constrained requests and a burst of free ones.
//!
//! An engine that fills masks while the GPU runs has
//!
//! ```text
//!     step = max(forward pass, the masks of all constrained requests)
//! ```
//!
//! The free burst gives the forward pass `F`. If the step `S` of `n` constrained requests is clearly longer, it is made
//! of their masks and of those of the `c` other constrained requests, of which only `0 ≤ c ≤ running` is known:
//!
//! ```text
//!     max(S / (n + running), (S − F) / n)  ≤  mask  ≤  S / n
//! ```
//!
//! The constrained requests start a step apart, so a costly place of the answer slows many steps in a row. Another
//! user's prefill stalls only a few, and that tells the two apart within one burst.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use super::deconvolution::deconvolve;
use super::profile::Profile;
use super::reply::Reply;
use super::tuning::{
    ADDITIVE_ERRORS, BURST_ERROR, FULL_BATCH_SHARE, LEVEL_QUANTILE, MAX_BURST_STEPS, MAX_STALL_STEPS,
    MAX_STALLS_BESIDE_FIELDS, MIN_BURST_STEPS, MIN_STALL_SECONDS, MIN_STALL_SHARE, QUICKEST_STEPS, VISIBLE_MASKS,
};
use crate::model::{Batch, Burst, Chunk, Constraint, FieldCosts, Kind, Round, Sample, Seconds};
use crate::stats::{combined, mean, quantile};

/// One step of the engine while the whole burst was running. Times are in seconds.
struct Step {
    /// From the burst's start.
    middle: f64,
    length: f64,
    /// The burst's own requests that it had.
    requests: f64,
}

/// The most of these requests that ran at one time. It is under their number if some had to queue.
pub fn together<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> usize {
    let spans = Vec::from_iter(samples.into_iter().filter_map(|sample| span(sample, &sample.chunks)));
    let at_start_of = |one: &Range<f64>| spans.iter().filter(|other| other.contains(&one.start)).count();
    spans.iter().map(at_start_of).max().unwrap_or(0)
}

/// `round` has the lone requests' figures and the load. `None` if too few steps had the whole burst.
pub fn batch(
    [control, constrained]: [&Burst; 2],
    round: &Round,
    constraint: Option<&Constraint>,
) -> Option<(Batch, Option<FieldCosts>)> {
    let (free_steps, _) = steps(control, |sample| &sample.chunks)?;
    let floor = quantile(&mut Vec::from_iter(free_steps.iter().map(|step| step.length)), LEVEL_QUANTILE)?;
    let free = mean(without_stalls(free_steps, floor).iter().map(|step| step.length))?;
    let (masked_steps, tokens_a_step) = steps(constrained, answer)?;
    let quickest = quantile(&mut Vec::from_iter(masked_steps.iter().map(|step| step.length)), QUICKEST_STEPS)?;
    let masked_steps = without_stalls(masked_steps, floor);
    let masked = mean(masked_steps.iter().map(|step| step.length))?;
    let requests = mean(masked_steps.iter().map(|step| step.requests))?;
    // Only a control that was stalled throughout is that much slower.
    if masked * (1.0 + MIN_STALL_SHARE) < free {
        return None;
    }

    let (lone_overhead, lone_error) = (round.overhead?, round.step_ratio_error().unwrap_or_default());
    let lone_extra = lone_overhead.per_token.0 * tokens_a_step;
    let lone = tokens_a_step * lone_token(round)?;
    // What a lone request shows too is not hidden by the forward pass.
    let hidden = free * (1.0 + (lone_extra / lone - lone_error).max(0.0)) * (1.0 + VISIBLE_MASKS);
    let of_masks = |step: &Step| if step.length > free.midpoint(hidden) { step.length } else { 0.0 };
    let per_token = |seconds: f64| Seconds(seconds / tokens_a_step);
    let mut batch = Batch {
        size: constrained.size(),
        overhead_ratio: 1.0 - free / masked,
        // The lone control shows how much the machine's own speed varies.
        error_ratio: Some(combined(BURST_ERROR, SQRT_2 * round.control.step_error_ratio.unwrap_or_default())),
        control_step: Some(per_token(free)),
        mask_at_most: Some(per_token(masked / requests)),
        ..Batch::default()
    };
    if masked <= hidden {
        return Some((batch, None));
    }

    // Frequent prefills come in runs as long as a costly field's, so only masks that slow all steps alike can be told apart.
    let arms = [Some(&round.control), round.constrained.as_ref()];
    let stalls = mean(arms.into_iter().filter_map(|arm| arm?.stall_ratio));
    if stalls > Some(MAX_STALLS_BESIDE_FIELDS) && (quickest <= hidden || masked > quickest * (1.0 + MIN_STALL_SHARE)) {
        return None;
    }

    let added = (masked - free) / requests;
    // On an engine that does not overlap, the first constrained request adds as much as each later one.
    let is_additive = (0.5..2.0).contains(&(lone_extra / added))
        && (ADDITIVE_ERRORS * lone_error..1.0).contains(&(lone_extra / lone));
    if is_additive {
        return Some((Batch { mask: Some(per_token(added)), ..batch }, None));
    }
    let all_masks = mean(masked_steps.iter().map(of_masks))?;
    let most = all_masks / requests;
    let least = added.max(all_masks / (requests + round.load.running_requests.unwrap_or_default())).min(most);
    let mask = (least * most).sqrt();
    // Below the burst's size the forward pass lies on the line from a lone request's to the burst's.
    let per_request = ((free - lone) / f64::from(control.size())).max(0.0);
    let headroom = if mask * requests > free { (lone / (mask - per_request)).min(free / mask) } else { free / mask };
    (batch.mask, batch.headroom) = (Some(per_token(mask)), Some(headroom as u32));
    // The other users' masks are somewhere in that range, and come and go.
    batch.error_ratio = batch.error_ratio.map(|error| combined(error, (most / least).ln() / 4.0));

    let seen = masked_steps.iter().map(|step| (step.middle, of_masks(step) * mask / most));
    Some((batch, costly_fields(constrained, seen, round.series.kind, constraint)))
}

fn lone_token(round: &Round) -> Option<f64> {
    round.control.step.map(|step| step.0).or_else(|| Some(round.control.tokens_per_second?.0.recip()))
}

/// A constrained burst's step, over that of the round's lone free requests.
pub fn over_lone_step(constrained: &Burst, round: &Round) -> Option<f64> {
    let (steps, tokens_a_step) = steps(constrained, answer)?;
    let lone = tokens_a_step * lone_token(round)?;
    Some(mean(without_stalls(steps, lone).iter().map(|step| step.length))? / lone)
}

/// Whether two such ratios are too near for masks to have come to show.
pub fn is_like(now: f64, before: f64) -> bool {
    (now / before).ln().abs() <= VISIBLE_MASKS
}

/// Thinking is never masked.
fn answer(sample: &Sample) -> &[Chunk] {
    sample.chunks.rsplit(|chunk| chunk.reasoning).next().unwrap_or_default()
}

fn time_of(sample: &Sample, chunk: &Chunk) -> f64 {
    (sample.sent + chunk.at).as_secs_f64()
}

fn span(sample: &Sample, chunks: &[Chunk]) -> Option<Range<f64>> {
    Some(time_of(sample, chunks.first()?)..time_of(sample, chunks.last()?))
}

/// The request that started first. All step together, so its gaps are the engine's steps.
fn leader(burst: &Burst) -> Option<(&Sample, f64)> {
    let starts = burst.own.iter().filter_map(|sample| Some((sample, span(sample, &sample.chunks)?.start)));
    starts.min_by(|a, b| a.1.total_cmp(&b.1))
}

/// The steps in which nearly all requests were writing the `part` of their reply, and the tokens that a step makes.
fn steps(burst: &Burst, part: fn(&Sample) -> &[Chunk]) -> Option<(Vec<Step>, f64)> {
    let spans = Vec::from_iter(burst.own.iter().filter_map(|sample| span(sample, part(sample))));
    let (leader, mut time) = leader(burst)?;
    let (gaps, mut all) = (Reply::new(leader, Kind::Text, 0)?.gaps, Vec::new());
    for gap in &gaps {
        let (length, middle) = (gap.seconds / gap.steps, time + gap.seconds / 2.0);
        let requests = spans.iter().filter(|span| span.contains(&middle)).count() as f64;
        if requests >= FULL_BATCH_SHARE * burst.own.len() as f64 {
            // The count is the server's, so it may be anything.
            let count = (gap.steps as usize).min(gap.bytes.len().max(MIN_BURST_STEPS)).min(MAX_BURST_STEPS - all.len());
            all.extend((0..count).map(|at| Step { middle: time + (at as f64 + 0.5) * length, length, requests }));
        }
        time += gap.seconds;
    }
    let tokens_a_step = mean(gaps.iter().map(|gap| gap.tokens / gap.steps))?.max(1.0);
    (all.len() >= MIN_BURST_STEPS).then_some((all, tokens_a_step))
}

/// Replaces the peaks that are too narrow for masks by the level around them, which is a morphological opening.
/// `floor` is the forward pass. A shorter step was not that quick: the chunk before it was read late.
fn without_stalls(mut steps: Vec<Step>, floor: f64) -> Vec<Step> {
    let shortfall = |at: usize| steps.get(at).map_or(0.0, |step| (floor - step.length).max(0.0));
    let on_time = Vec::from_iter((0..steps.len()).map(|at| (steps[at].length - shortfall(at + 1)).max(floor)));
    let least_of = |window: &[f64]| window.iter().copied().fold(f64::INFINITY, f64::min);
    let eroded = Vec::from_iter(on_time.windows(MAX_STALL_STEPS + 1).map(least_of));
    let limit = |level: f64| level + (MIN_STALL_SHARE * level.max(2.0 * level - floor)).max(MIN_STALL_SECONDS);
    for (at, step) in steps.iter_mut().enumerate() {
        let first = at.saturating_sub(MAX_STALL_STEPS);
        let opened = eroded.iter().take(at + 1).skip(first).copied().fold(floor, f64::max);
        // The opening follows the low side of the jitter, so the level is the mean of the steps near it.
        let around = on_time.iter().take(at + MAX_STALL_STEPS + 1).skip(first).copied();
        let level = mean(around.filter(|&length| length <= limit(opened))).map_or(opened, |level| level.max(opened));
        if on_time[at] > limit(level) {
            step.length = level;
        }
    }
    steps
}

/// `seen` has each step's time, and the seconds that the burst's masks took in it.
fn costly_fields(
    burst: &Burst,
    seen: impl Iterator<Item = (f64, f64)>,
    kind: Kind,
    constraint: Option<&Constraint>,
) -> Option<FieldCosts> {
    let reply = Reply::new(leader(burst)?.0, kind, 0)?;
    let place = |sample: &Sample, time: f64| {
        let chunks = answer(sample);
        let next = Some(chunks.partition_point(|chunk| time_of(sample, chunk) < time)).filter(|&next| next > 0)?;
        let end = chunks.get(next)?.end_byte as usize;
        Some(reply.gaps.partition_point(|gap| gap.bytes.end < end)).filter(|&place| place < reply.gaps.len())
    };
    let places = |time| Vec::from_iter(burst.own.iter().filter_map(|sample| place(sample, time)));
    let sums = Vec::from_iter(seen.map(|(time, seconds)| (places(time), seconds)));
    Profile::of_times(&reply, &deconvolve(&sums, reply.gaps.len())?, constraint).costly_masks()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_removed_and_a_timers_tick_is_not() {
        // Steps of 3.75 ms, as a timer of 1 ms sends them and a busy client reads them.
        let mut lengths = [0.0037, 0.0048, 0.0037, 0.0028].repeat(25);
        lengths[50] += 0.02;
        let steps = Vec::from_iter(lengths.into_iter().map(|length| Step { middle: 0.0, length, requests: 1.0 }));
        let step = mean(without_stalls(steps, 0.0028).iter().map(|step| step.length)).unwrap();
        assert!((step / 0.00375 - 1.0).abs() < 0.01, "{step}");
    }
}

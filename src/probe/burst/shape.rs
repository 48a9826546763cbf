//! How long a burst's requests are, and when each is sent.

use std::time::Duration;

use crate::model::{Arm, Batch, Sample};
use crate::probe::Measured;

/// The free burst only has to show the forward pass.
pub const CONTROL_STEPS: u32 = 32;
/// Of a longer answer only the start is measured, which keeps a burst brief.
pub const MAX_ANSWER_TOKENS: u32 = 128;
/// The constrained requests start over so many steps, or over a quarter of their answer.
const SPREAD_STEPS: u32 = 12;
/// A burst that takes this many times as long as a lone request, and the second time more, has shown its cost.
const MAX_SLOWDOWN: f64 = 4.0;
const START: Duration = Duration::from_secs(1);

/// How long a pair of full-length bursts with these figures is in flight.
pub fn time_in_flight(batch: &Batch) -> Option<Duration> {
    let steps = f64::from(CONTROL_STEPS) + f64::from(MAX_ANSWER_TOKENS) * batch.slowdown_at(0).min(MAX_SLOWDOWN);
    Duration::try_from_secs_f64(batch.control_step?.0 * steps).ok()
}

#[derive(Clone, Copy)]
pub struct Shape {
    control_tokens: u32,
    constrained_tokens: u32,
    spread_steps: u32,
    pub most_time: Duration,
}

impl Shape {
    /// `None` unless the round's lone requests gave an overhead. Otherwise a burst's could not be trusted either.
    pub fn after(measured: &Measured) -> Option<Self> {
        let last = |arm| measured.timings.turns.iter().flatten().rfind(|sample| sample.arm == arm);
        measured.round.overhead.and(Self::like(last(Arm::Control)?, last(Arm::Constrained)?))
    }

    fn like(control: &Sample, constrained: &Sample) -> Option<Self> {
        let tokens_a_step = control.output_tokens?.checked_div(u32::try_from(control.chunks.len()).ok()?)?.max(1);
        let answer = constrained.answer_tokens?.min(MAX_ANSWER_TOKENS);
        // Thinking varies from one request to the next.
        let thinking = constrained.reasoning_tokens.unwrap_or(0);
        let lone = constrained.ttft?.0 + constrained.answer_tpot?.0 * f64::from(thinking.saturating_add(answer));
        Some(Self {
            control_tokens: CONTROL_STEPS.saturating_mul(tokens_a_step),
            constrained_tokens: thinking.saturating_mul(2).saturating_add(MAX_ANSWER_TOKENS),
            spread_steps: SPREAD_STEPS.min(answer / tokens_a_step / 4),
            most_time: Duration::try_from_secs_f64(MAX_SLOWDOWN * lone).ok()?.checked_add(START)?,
        })
    }

    pub fn max_tokens(self, arm: Arm) -> u32 {
        if arm == Arm::Control { self.control_tokens } else { self.constrained_tokens }
    }

    /// For each request in the order of sending: whether it is a plain one, and the step after which it is sent.
    /// Faults that give a request its neighbour's mask depend on its place, so the plain ones have different places.
    pub fn requests(self, arm: Arm, size: u32) -> impl Iterator<Item = (bool, u32)> + Clone {
        let spread = if arm == Arm::Control { 0 } else { self.spread_steps };
        (0..size).map(move |index| (index == 1 || index == size / 2, index * spread / size))
    }
}

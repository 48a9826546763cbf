//! What a constraint costs besides its own decoding.

use super::batches::BatchRunner;
use super::{Rounds, watch_lag};
use crate::model::{Api, Arm, Conformance, Costs, Generation, Kind, Purpose, Sample, Seconds, TextGeneration};
use crate::workload;

/// Enough for some output, even from a server that holds its first tokens back.
pub(super) const COMPILE_TOKENS: u32 = 8;
/// A tool parser shows nothing until a call has its name.
const COMPILE_CALL_TOKENS: u32 = 32;
/// Its requests, one of which is plain.
pub const COLD_BURST: u32 = 9;
const COLD_BURST_PLAIN_TOKENS: u32 = 48;
const ROUNDS_AN_EXPANSION: u64 = 60;

impl Rounds {
    /// Runs after the paired turns, whose answers `batches` holds. `count` is the number of earlier rounds.
    pub(super) async fn costs(&mut self, batches: &mut BatchRunner<'_>, generation: &Generation, count: u64) -> Costs {
        let answer = batches
            .samples
            .iter()
            .rfind(|sample| sample.purpose == Purpose::Measure && sample.arm == Arm::Constrained)
            .cloned();
        let Some(answer) = answer else { return Costs::default() };
        if count.is_multiple_of(ROUNDS_AN_EXPANSION) {
            self.token_expansion = token_expansion(batches, &answer, generation.api()).await;
        }
        let (mut compile, mut compile_stall, mut beside) = (None, None, None);
        let ((), lag) = watch_lag(async {
            if self.method.compile_time {
                compile = compile_time(batches, generation).await;
            }
            if self.method.cold_burst {
                compile_stall = stall_of_cold_burst(batches, generation).await;
            }
            if self.method.interference {
                beside = beside_each_arm(batches, generation, &answer, self.method.neighbours()).await;
            }
        })
        .await;
        if batches.are_spoiled_by(lag) {
            (compile, compile_stall, beside) = (None, None, None);
        }
        let interference_ratio = beside.and_then(|beside| self.interference_between(&beside, generation));
        Costs { compile, compile_stall, interference_ratio, token_expansion_ratio: self.token_expansion }
    }
}

/// The record of the batch's first request, if all of them went well.
async fn first(batches: &mut BatchRunner<'_>, batch: Vec<(Generation, Arm)>, purpose: Purpose) -> Option<Sample> {
    let samples = batches.take(batch, purpose).await.ok()?;
    let well = samples.iter().all(|sample| sample.is_ok() && sample.conformance != Conformance::Violated);
    samples.first().filter(|_| well).cloned()
}

async fn compile_time(batches: &mut BatchRunner<'_>, generation: &Generation) -> Option<Seconds> {
    let limit = if generation.kind() == Kind::ToolCall { COMPILE_CALL_TOKENS } else { COMPILE_TOKENS };
    let unseen = workload::made_unique(generation, rand::random())?.with_max_tokens(limit);
    if generation.kind() == Kind::ToolCall {
        // Tools are part of the prompt, whose prefill is no compile time.
        batches.take(vec![(unseen.clone(), Arm::Control)], Purpose::ColdCompile).await.ok()?;
    }
    let cold = first(batches, vec![(unseen.clone(), Arm::Constrained)], Purpose::ColdCompile).await?;
    let warm = first(batches, vec![(unseen, Arm::Constrained)], Purpose::ColdCompile).await?;
    Some(Seconds(cold.ttft?.0 - warm.ttft?.0))
}

/// A plain request's time beside several new constraints, less that beside the same ones again.
async fn stall_of_cold_burst(batches: &mut BatchRunner<'_>, generation: &Generation) -> Option<Seconds> {
    let plain = workload::plain_beside_constraints().through(generation.api()).with_max_tokens(COLD_BURST_PLAIN_TOKENS);
    let unseen = |_| {
        Some((workload::made_unique(generation, rand::random())?.with_max_tokens(COMPILE_TOKENS), Arm::Constrained))
    };
    let batch: Vec<_> =
        [Some((plain, Arm::Control))].into_iter().chain((1..COLD_BURST).map(unseen)).collect::<Option<_>>()?;
    let cold = first(batches, batch.clone(), Purpose::ColdCompile).await?;
    let warm = first(batches, batch, Purpose::ColdCompile).await?;
    Some(Seconds(cold.duration?.0 - warm.duration?.0))
}

/// A free request's record beside neighbours of each [`Arm`].
async fn beside_each_arm(
    batches: &mut BatchRunner<'_>,
    generation: &Generation,
    answer: &Sample,
    neighbours: u32,
) -> Option<[Sample; 2]> {
    // All are cut to the constrained answer's length, so the free request has company to its end.
    let generation = generation.clone().with_max_tokens(answer.output_tokens?);
    let mut order = [Arm::Control, Arm::Constrained];
    if rand::random() {
        order.reverse();
    }
    let mut free = [None, None];
    for beside in order {
        let arms = [Arm::Control].into_iter().chain((0..neighbours).map(|_| beside));
        let batch = arms.map(|arm| (generation.clone(), arm)).collect();
        free[beside as usize] = Some(first(batches, batch, Purpose::Interference).await?);
    }
    Some([free[0].take()?, free[1].take()?])
}

/// The server's own tokenizer counts the plain words: they are sent as a prompt, and a prompt without them is taken off.
async fn token_expansion(batches: &mut BatchRunner<'_>, answer: &Sample, api: Option<Api>) -> Option<f64> {
    let words = workload::plain_words(answer.text.as_deref().filter(|_| answer.conformance == Conformance::Valid)?)?;
    let mut counts = [0; 2];
    // They differ from the first token, for servers that count only what their cache lacks.
    for (count, prompt) in counts.iter_mut().zip(["A".to_owned(), format!("B {words}")]) {
        let batch = vec![(Generation::Text(TextGeneration::new(&prompt, None, 1)).through(api), Arm::Control)];
        *count = batches.take(batch, Purpose::Expansion).await.ok()?.first()?.input_tokens?;
    }
    let plain = counts[1].checked_sub(counts[0]).filter(|&tokens| tokens > 0)?;
    Some(f64::from(answer.answer_tokens?) / f64::from(plain))
}

//! Times a long prompt that is new to the server, and then the same prompt from its prefix cache.

use super::batches::BatchRunner;
use super::watch_lag;
use crate::model::{Arm, Generation, LongPrompt, Purpose, Sample, Seconds, TextGeneration};
use crate::server::THINKING_TOKENS;
use crate::workload::long_text;

/// Enough for some output, even from a server that holds its first tokens back.
pub(super) const ANSWER_TOKENS: u32 = 8;
/// An agent's next turn has the same beginning and another end. A gateway's cache of whole replies cannot serve it.
const QUESTIONS: [&str; 2] = ["Which word comes first?", "Name one place in that text."];

/// `like` gives the API and the further fields. `None` unless both requests gave a TTFT that can be believed.
pub(super) async fn measure(batches: &mut BatchRunner<'_>, like: &Generation, tokens: u32) -> Option<LongPrompt> {
    let Generation::Text(like) = like else { return None };
    let system = Some(long_text(tokens, rand::random()).into());
    // A model that hides its thinking shows nothing until that is over, and the time of it is not the prefill's.
    let hides_thinking = batches.samples.iter().any(Sample::hides_thinking);
    let limit = ANSWER_TOKENS + if hides_thinking { THINKING_TOKENS } else { 0 };
    let [cold, warm] = QUESTIONS.map(|question| {
        let plain = TextGeneration::new(question, None, limit);
        Generation::Text(TextGeneration {
            system: Option::clone(&system),
            extra: like.extra.clone(),
            api: like.api,
            ..plain
        })
    });
    let (both, lag) = watch_lag(async { Some((send(batches, cold).await?, send(batches, warm).await?)) }).await;
    let (cold, warm) = both.filter(|_| !batches.are_spoiled_by(lag))?;
    let (cold_ttft, warm_ttft) = (cold.ttft?, warm.ttft?);
    let computed = cold.input_tokens.map(|input| input.saturating_sub(cold.cached_tokens.unwrap_or(0)));
    Some(LongPrompt {
        cold_ttft: Some(cold_ttft),
        warm_ttft: Some(warm_ttft),
        warm_ratio: Some(warm_ttft.0 / cold_ttft.0).filter(|ratio| ratio.is_finite()),
        prefill_speed: computed
            .filter(|&tokens| tokens > 0 && !cold.hides_thinking())
            .and_then(|tokens| Seconds(cold_ttft.0 / f64::from(tokens)).per_token_speed()),
        input_tokens: warm.input_tokens.map(f64::from),
        cached_tokens: warm.cached_tokens.map(f64::from),
    })
}

async fn send(batches: &mut BatchRunner<'_>, generation: Generation) -> Option<Sample> {
    let samples = batches.take(vec![(generation, Arm::Control)], Purpose::LongPrompt).await.ok()?;
    samples.first().filter(|sample| sample.is_ok()).cloned()
}

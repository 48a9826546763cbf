//! How many tokens rounds cost.

use super::Rounds;
use super::costs::COMPILE_TOKENS;
use super::round::WARM_UP_TOKENS;
use crate::model::{Constraint, Generation, Outcome, Prompt, Sample};

/// Few tokenizers make more of English or JSON.
const BYTES_A_TOKEN: u64 = 3;
/// What a chat template adds.
const TEMPLATE_TOKENS: u64 = 40;

impl Rounds {
    /// An estimate, on the high side, of the next round's input and output tokens.
    pub fn most_tokens(&self) -> u64 {
        let (generation, method) = (self.generation(), &self.method);
        let (input, batch) = (input_tokens(&generation), u64::from(method.concurrency));
        let Generation::Text(text) = &generation else { return input * batch * u64::from(method.requests) };
        let whole = input + u64::from(text.max_tokens);
        let warm_up = batch * (input + u64::from(WARM_UP_TOKENS));
        let arm = batch * u64::from(method.requests) * whole;
        if text.constraint.is_none() {
            return warm_up + arm;
        }
        let compile = u64::from(method.compile_time) * 2 * (input + u64::from(COMPILE_TOKENS));
        let interference = u64::from(method.interference) * 2 * u64::from(method.neighbours() + 1) * whole;
        warm_up + 2 * arm + compile + interference
    }

    /// The tokens that these requests cost, with an estimate for any that the server took but did not count.
    pub fn tokens_spent(&self, samples: &[Sample]) -> u64 {
        let guess = input_tokens(&self.generation());
        let taken = samples
            .iter()
            .filter(|sample| sample.status.is_some_and(|status| status < 300) || sample.outcome == Outcome::Timeout);
        taken
            .map(|sample| sample.input_tokens.map_or(guess, u64::from) + u64::from(sample.output_tokens.unwrap_or(0)))
            .sum()
    }
}

fn input_tokens(generation: &Generation) -> u64 {
    let text = match generation {
        Generation::Speech(speech) => return speech.text.len() as u64 / BYTES_A_TOKEN,
        Generation::Text(text) => text,
    };
    let prompt = match &text.prompt {
        Prompt::Text(prompt) => prompt.len(),
        Prompt::Messages(messages) => messages.iter().map(|message| message.to_string().len()).sum(),
    };
    let tool = if let Some(Constraint::Tool(tool)) = &text.constraint { tool.parameters.to_string().len() } else { 0 };
    TEMPLATE_TOKENS + (prompt + tool) as u64 / BYTES_A_TOKEN
}

//! What rounds are billed for.

use super::Rounds;
use super::burst::{CONTROL_STEPS, MAX_ANSWER_TOKENS};
use super::costs::COMPILE_TOKENS;
use super::long_prompt::ANSWER_TOKENS;
use super::round::WARM_UP_TOKENS;
use crate::model::{BYTES_A_TOKEN, Billed, Constraint, Generation, Outcome, Prompt, Purpose, Sample, TextGeneration};

/// What a chat template adds.
const TEMPLATE_TOKENS: u64 = 40;

impl Rounds {
    /// An estimate of the next round, on the high side.
    pub fn most_billed(&self) -> Billed {
        let (generation, method) = (self.generation(), &self.method);
        let batch = u64::from(method.concurrency);
        let arm = batch * u64::from(method.requests);
        let Generation::Text(text) = &generation else { return spoken(&generation, arm) };
        // Each is a number of requests, and their token limit.
        let mut requests = vec![(batch, WARM_UP_TOKENS), (arm, text.max_tokens)];
        if text.constraint.is_some() {
            requests.extend([
                (arm, text.max_tokens),
                (u64::from(method.compile_time) * 2, COMPILE_TOKENS),
                (u64::from(method.interference) * 2 * u64::from(method.neighbours() + 1), text.max_tokens),
            ]);
        }
        let long_prompt = self.workload.long_prompt_tokens.map(|tokens| u64::from(tokens) + TEMPLATE_TOKENS);
        Billed {
            input_tokens: requests.iter().map(|(count, _)| count).sum::<u64>() * input_tokens(text)
                + long_prompt.map_or(0, |tokens| 2 * tokens),
            output_tokens: requests.iter().map(|&(count, limit)| count * u64::from(limit)).sum::<u64>()
                + long_prompt.map_or(0, |_| 2 * u64::from(ANSWER_TOKENS)),
            speech_characters: 0,
        }
    }

    /// The same of a burst of each arm.
    pub fn most_billed_for_bursts(&self, size: u32) -> Billed {
        let Generation::Text(text) = self.generation() else { return Billed::default() };
        let output: u32 = [CONTROL_STEPS, MAX_ANSWER_TOKENS].map(|most| most.min(text.max_tokens)).iter().sum();
        let [size, output] = [size, output].map(u64::from);
        Billed { input_tokens: 2 * size * input_tokens(&text), output_tokens: size * output, speech_characters: 0 }
    }

    /// What these requests used, with an estimate for any that the server took but did not count.
    pub fn billed<'a>(&self, samples: impl Iterator<Item = &'a Sample> + Clone) -> Billed {
        let taken = samples
            .filter(|sample| sample.status.is_some_and(|status| status < 300) || sample.outcome == Outcome::Timeout);
        let generation = self.generation();
        let Generation::Text(text) = &generation else { return spoken(&generation, taken.count() as u64) };
        let guess = |sample: &Sample| match self.workload.long_prompt_tokens {
            Some(tokens) if sample.purpose == Purpose::LongPrompt => tokens.into(),
            _ => input_tokens(text),
        };
        Billed {
            input_tokens: taken
                .clone()
                .map(|sample| sample.input_tokens.map_or_else(|| guess(sample), u64::from))
                .sum(),
            output_tokens: taken.filter_map(|sample| sample.output_tokens).map(u64::from).sum(),
            speech_characters: 0,
        }
    }
}

fn spoken(generation: &Generation, requests: u64) -> Billed {
    let Generation::Speech(speech) = generation else { return Billed::default() };
    Billed { speech_characters: requests * speech.text.chars().count() as u64, ..Billed::default() }
}

pub(super) fn input_tokens(text: &TextGeneration) -> u64 {
    let prompt = match &text.prompt {
        Prompt::Text(prompt) => prompt.len(),
        Prompt::Messages(messages) => messages.iter().map(|message| message.to_string().len()).sum(),
    };
    let tools = match &text.constraint {
        Some(Constraint::Tool(tools)) => {
            tools.all().map(|tool| tool.description.len() + tool.parameters.to_string().len()).sum()
        }
        _ => 0,
    };
    TEMPLATE_TOKENS + (text.system.as_deref().map_or(0, str::len) + prompt + tools) as u64 / BYTES_A_TOKEN
}

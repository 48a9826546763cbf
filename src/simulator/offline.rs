//! The simulated engine in made-up time, with no sockets: for the demo's past, and for tests that need months of rounds.

use std::num::NonZeroU32;
use std::time::Duration;

use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::Settings;
use super::answer::{self, Rule, Tokens};
use super::text::FREE_TOKENS;
use super::timing::{Luck, Token};
use super::users::{FULL_BATCH, Users};
use crate::model::{Arm, Chunk, Constraint, Load, Outcome, Sample, Seconds};

pub struct OfflineEngine {
    pub settings: Settings,
    /// Seconds from the start.
    pub now: f64,
    /// By how many seconds its requests have held up other users' streams.
    pub delay_to_others: f64,
    /// In and out.
    pub tokens: f64,
    users: Users,
    random: SmallRng,
}

/// What the engine says to one request, every time.
pub struct Answer {
    arm: Arm,
    prompt_tokens: f64,
    tokens: Tokens,
    text: String,
    end_bytes: Vec<u32>,
}

impl Answer {
    /// Free text if there is no constraint.
    pub fn to(prompt_tokens: u64, constraint: Option<&Constraint>, max_tokens: usize) -> Result<Self, String> {
        let rule = constraint.map(|constraint| match constraint {
            Constraint::Schema(schema) => Rule::Schema(schema.to_string()),
            Constraint::Tool(tools) => Rule::Schema(tools.main.parameters.to_string()),
            Constraint::JsonObject => Rule::Schema(r#"{"type":"object"}"#.into()),
            Constraint::Regex(pattern) => Rule::Regex(pattern.to_string()),
            Constraint::Grammar(grammar) => Rule::Grammar(grammar.to_string()),
            Constraint::Choice(choices) => Rule::Choice(choices.to_vec()),
        });
        let (arm, all, length) = match rule {
            Some(rule) => {
                let all = answer::tokens(&rule.answer(max_tokens)?);
                (Arm::Constrained, all.clone(), all.len())
            }
            None => (Arm::Control, answer::free_text(), FREE_TOKENS),
        };
        let tokens: Tokens = all.iter().cycle().take(length.min(max_tokens)).cloned().collect();
        let (mut text, mut end_bytes) = (String::new(), Vec::new());
        for token in tokens.iter() {
            text += &serde_json::from_str::<String>(&format!("\"{token}\"")).map_err(|error| error.to_string())?;
            end_bytes.push(text.len() as u32);
        }
        Ok(Self { arm, prompt_tokens: prompt_tokens as f64, tokens, text, end_bytes })
    }

    /// `times` are those of its tokens, in seconds.
    fn sample(&self, times: &[f64]) -> Sample {
        let chunk = |(index, (&at, &end_byte)): (usize, (&f64, &u32))| Chunk {
            at: Duration::from_secs_f64(at),
            count: NonZeroU32::new(index as u32 + 1),
            end_byte,
            reasoning: false,
        };
        let (first, last, tokens) = (times.first().copied(), times.last().copied(), times.len() as u32);
        let tpot = first.zip(last).filter(|_| tokens > 1).map(|(first, last)| (last - first) / f64::from(tokens - 1));
        Sample {
            text: Some(self.text.clone()),
            ttft: first.map(Seconds),
            tpot: tpot.map(Seconds),
            answer_tpot: tpot.map(Seconds),
            duration: last.map(Seconds),
            output_tokens: Some(tokens),
            answer_tokens: Some(tokens),
            chunks: times.iter().zip(&self.end_bytes).enumerate().map(chunk).collect(),
            ..Sample::new(self.arm, Outcome::Ok)
        }
    }
}

impl OfflineEngine {
    pub fn new(settings: Settings) -> Self {
        let (users, random) = (Users::new(settings.seed), SmallRng::seed_from_u64(!settings.seed));
        Self { settings, now: 0.0, delay_to_others: 0.0, tokens: 0.0, users, random }
    }

    /// As the server's metrics would give it now.
    pub fn load(&mut self) -> Load {
        let (users, busy) = (self.users.batch(self.now, &self.settings), f64::from(self.settings.busy));
        Load {
            running_requests: Some(busy + f64::from(users.running)),
            waiting_requests: Some(f64::from(self.settings.waiting) + f64::from(users.waiting)),
            kv_cache_ratio: Some((busy / FULL_BATCH as f64 + users.kv_cache).min(1.0)),
            ..Load::default()
        }
    }

    /// Serves requests in one batch, and moves the clock to the end of the last. Each is sent after so many steps, and
    /// joins once a slot is free. Those that are still running after `most_seconds` are cut.
    pub fn serve(&mut self, requests: &[(&Answer, u32)], most_seconds: f64) -> Vec<Sample> {
        let (start, mut luck) = (self.now, Luck::new(&mut self.random, &self.settings));
        self.now += self.settings.ttft_ms * luck.start / 1e3 + self.users.queue(start, &self.settings);
        let slow = requests.first().map(|(answer, _)| self.settings.slow_tokens(&answer.tokens)).unwrap_or_default();
        let mut times = vec![Vec::new(); requests.len()];
        for step in 0.. {
            let others = self.users.batch(self.now, &self.settings);
            let slots = self.settings.slots.saturating_sub(self.settings.busy + others.running).max(1) as usize;
            let is_open = |&at: &usize| requests[at].1 <= step && times[at].len() < requests[at].0.tokens.len();
            let (mut running, mut new): (Vec<_>, Vec<_>) =
                (0..requests.len()).filter(is_open).partition(|&at| !times[at].is_empty());
            new.truncate(slots.saturating_sub(running.len()));
            if running.len() + new.len() == 0 || self.now - start > most_seconds {
                break;
            }
            let prompts: f64 = new.iter().map(|&at| requests[at].0.prompt_tokens).sum();
            let prefill = prompts * self.settings.own_prefill_ms / 1e6;
            (self.now, self.delay_to_others) = (self.now + prefill, self.delay_to_others + prefill);
            if !running.is_empty() {
                let masked = running.iter().filter(|&&at| requests[at].0.arm == Arm::Constrained);
                let token = Token {
                    neighbours: running.len() as f64 - 1.0,
                    is_masked: masked.clone().next().is_some(),
                    is_beside_mask: false,
                    masks_ms: masked.map(|&at| self.settings.own_mask_ms(slow.contains(&times[at].len()))).sum(),
                };
                let without = Token { neighbours: -1.0, ..Token::default() };
                let [with, without] = [token, without].map(|token| self.settings.step_ms(token, 1.0, others));
                self.delay_to_others += (with - without) / 1e3;
                self.now += luck.token_seconds(token, self.now, &mut self.users, &self.settings);
            }
            running.append(&mut new);
            self.tokens += prompts + running.len() as f64;
            running.into_iter().for_each(|at| times[at].push(self.now - start));
        }
        requests.iter().zip(&times).map(|((answer, _), times)| answer.sample(times)).collect()
    }
}

//! The simulated engine in made-up time, with no sockets: for the demo's past, and for tests that need months of rounds.

use std::num::NonZeroU32;
use std::ops::Range;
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
    users: Users,
    random: SmallRng,
}

/// What the engine says to one request, every time.
pub struct Answer {
    arm: Arm,
    pub tokens: Tokens,
    text: String,
    end_bytes: Vec<u32>,
}

impl Answer {
    /// Free text if there is no constraint.
    pub fn to(constraint: Option<&Constraint>, max_tokens: usize) -> Result<Self, String> {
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
        Ok(Self { arm, tokens, text, end_bytes })
    }
}

impl OfflineEngine {
    pub fn new(settings: Settings) -> Self {
        let (users, random) = (Users::new(settings.seed), SmallRng::seed_from_u64(!settings.seed));
        Self { settings, now: 0.0, users, random }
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

    /// Serves one request, and moves the clock to its end.
    pub fn reply(&mut self, answer: &Answer) -> Sample {
        let (sent, mut luck) = (self.now, Luck::new(&mut self.random, &self.settings));
        let slow: Range<usize> = self.settings.slow_tokens(&answer.tokens);
        self.now += self.settings.ttft_ms * luck.start / 1e3 + self.users.queue(sent, &self.settings);
        let (first, mut chunks) = (self.now, Vec::with_capacity(answer.tokens.len()));
        for (index, &end_byte) in answer.end_bytes.iter().enumerate() {
            if index > 0 {
                let is_masked = answer.arm == Arm::Constrained;
                let token = Token { is_masked, is_in_slow_field: slow.contains(&index), ..Token::default() };
                self.now += luck.token_seconds(token, self.now, &mut self.users, &self.settings);
            }
            let (at, count) = (Duration::from_secs_f64(self.now - sent), NonZeroU32::new(index as u32 + 1));
            chunks.push(Chunk { at, count, end_byte, reasoning: false });
        }
        let tokens = chunks.len() as u32;
        let tpot = (tokens > 1).then(|| Seconds((self.now - first) / f64::from(tokens - 1)));
        Sample {
            text: Some(answer.text.clone()),
            ttft: Some(Seconds(first - sent)),
            tpot,
            answer_tpot: tpot,
            duration: Some(Seconds(self.now - sent)),
            output_tokens: Some(tokens),
            answer_tokens: Some(tokens),
            chunks,
            ..Sample::new(answer.arm, Outcome::Ok)
        }
    }
}

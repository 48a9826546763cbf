//! How long each token of a reply takes. It reads no clock, so it serves in made-up time too.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

use super::Settings;
use super::users::{Batch, Users};

/// What bears on one token's time.
#[derive(Clone, Copy, Default)]
pub struct Token {
    /// Requests in the batch that are neither this one nor other users'.
    pub neighbours: f64,
    pub is_masked: bool,
    /// It is free, but a constrained request shares its batch.
    pub is_beside_mask: bool,
    /// The masks of this request and its neighbours.
    pub masks_ms: f64,
}

/// The chance that one request meets.
pub struct Luck {
    random: SmallRng,
    /// Factors of its times.
    pub start: f64,
    pub speed: f64,
}

impl Luck {
    pub fn new(random: &mut impl Rng, settings: &Settings) -> Self {
        let (start, speed) = (factor(random, settings.noise), factor(random, settings.noise));
        Self { random: SmallRng::seed_from_u64(random.random()), start, speed }
    }

    /// The seconds that a token takes whose step starts `now`.
    pub fn token_seconds(&mut self, token: Token, now: f64, users: &mut Users, settings: &Settings) -> f64 {
        let length = settings.step_ms(token, self.speed, users.batch(now, settings))
            * factor(&mut self.random, settings.jitter)
            / 1e3;
        let pause = if self.random.random::<f64>() < settings.pause_rate { settings.pause_ms / 1e3 } else { 0.0 };
        length + pause + users.stall(now, length, settings)
    }
}

/// Log-normal with a mean of 1, so that noise moves no average.
fn factor(random: &mut impl Rng, spread: f64) -> f64 {
    (spread * random.sample::<f64, _>(StandardNormal) - spread * spread / 2.0).exp()
}

impl Settings {
    /// An undisturbed step. `speed` is a factor on the forward pass.
    pub(super) fn step_ms(&self, token: Token, speed: f64, users: Batch) -> f64 {
        let others = token.neighbours + f64::from(self.busy) + f64::from(users.running);
        let loss = match token {
            Token { is_masked: true, .. } => self.overhead,
            Token { is_beside_mask: true, .. } => self.interference,
            _ => 0.0,
        };
        let slowdown = 1.0 + self.batch_slowdown * others + self.context_slowdown * users.kv_cache;
        let forward = self.itl_ms * slowdown * speed / (1.0 - loss);
        let constrained = f64::from(users.constrained) + self.json_share * f64::from(self.busy);
        let masks = token.masks_ms + self.mask_ms * constrained;
        if self.overlap { forward.max(masks) } else { forward + masks }
    }

    /// The time of one request's mask.
    pub(super) fn own_mask_ms(&self, is_in_slow_field: bool) -> f64 {
        self.mask_ms + if is_in_slow_field { self.slow_field_ms } else { 0.0 }
    }

    /// Which of an answer's tokens, each as it stands in a JSON string, are of the slow field's value.
    pub fn slow_tokens(&self, tokens: &[impl AsRef<str>]) -> std::ops::Range<usize> {
        if self.slow_field.is_empty() {
            return 0..0;
        }
        let text: String = tokens.iter().map(AsRef::as_ref).collect();
        let key = format!("\\\"{}\\\":", self.slow_field);
        let Some(start) = text.find(&key).map(|at| at + key.len()) else {
            return 0..0;
        };
        // Its value ends where the next key starts.
        let next_key = text[start..].find("\\\":").and_then(|colon| text[start..start + colon].rfind("\\\""));
        let end = next_key.map_or(text.len(), |length| start + length);
        let starts = tokens.iter().scan(0, |at, token| Some(std::mem::replace(at, *at + token.as_ref().len())));
        let before = |byte| starts.clone().take_while(|&at| at < byte).count();
        before(start)..before(end)
    }
}

//! Other users of the engine: their requests fill the batch, and the prefill of each new one stalls every stream.
//!
//! It reads no clock. Times are seconds from the start, so it serves in made-up time too.

use std::collections::VecDeque;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

use super::Settings;
use super::timing::Token;

/// The tokens that the KV cache holds, and the requests that the batch does.
pub const KV_TOKENS: f64 = 400_000.0;
pub const FULL_BATCH: usize = 256;
const OUTPUT_TOKENS: f64 = 220.0;
/// The standard deviation of the logarithm of a prompt's or an answer's length.
const LENGTH_SPREAD: f64 = 0.8;
const BURST_SECONDS: f64 = 120.0;
/// A longer wait is skipped but for this end of it, which is long enough to fill the batch.
const WARM_UP_SECONDS: f64 = 40.0;
/// The longest that one token waits for prefills. An engine that has more to read puts steps between them.
const LONGEST_STALL_SECONDS: f64 = 0.4;
/// Prefills are kept for this long, because streams ask about their next steps out of order.
const KEPT_SECONDS: f64 = 2.0;
/// New requests are turned away while this much prefill waits.
const LONGEST_QUEUE_SECONDS: f64 = 10.0;

pub struct Users {
    random: SmallRng,
    /// Arrivals are known up to this time.
    known_until: f64,
    /// The logarithm of the factor on the rate of arrivals.
    burst: f64,
    /// Start and end, in order.
    prefills: VecDeque<(f64, f64)>,
    requests: Vec<Request>,
}

struct Request {
    arrives: f64,
    starts: f64,
    ends: f64,
    context_tokens: f64,
    is_constrained: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub running: u32,
    /// Of those.
    pub constrained: u32,
    pub waiting: u32,
    /// The share of the KV cache that the running requests use.
    pub kv_cache: f64,
}

impl Users {
    pub fn new(seed: u64) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        Self { random, known_until: -WARM_UP_SECONDS, burst: 0.0, prefills: VecDeque::new(), requests: Vec::new() }
    }

    pub fn batch(&mut self, now: f64, settings: &Settings) -> Batch {
        self.admit_until(now, settings);
        self.present(now)
    }

    fn present(&self, now: f64) -> Batch {
        let mut batch = Batch::default();
        for request in self.requests.iter().filter(|request| request.arrives <= now && now < request.ends) {
            if request.starts <= now {
                batch.running += 1;
                batch.constrained += u32::from(request.is_constrained);
                batch.kv_cache += request.context_tokens / KV_TOKENS;
            } else {
                batch.waiting += 1;
            }
        }
        batch
    }

    /// The seconds by which prefills delay a step of `length` seconds that is due to start `now`.
    pub fn stall(&mut self, now: f64, length: f64, settings: &Settings) -> f64 {
        self.admit_until(now + length + LONGEST_STALL_SECONDS, settings);
        let mut stall = 0.0;
        for &(start, end) in self.prefills.iter().skip_while(|prefill| prefill.1 <= now) {
            if start >= now + length + stall {
                break;
            }
            stall += end - start.max(now);
        }
        f64::min(stall, LONGEST_STALL_SECONDS)
    }

    /// The seconds that a request which arrives `now` waits for the prefills before its own.
    pub fn queue(&mut self, now: f64, settings: &Settings) -> f64 {
        self.admit_until(now, settings);
        let earlier = self.requests.iter().filter(|request| request.arrives <= now);
        earlier.map(|request| request.starts - now).fold(0.0, f64::max)
    }

    fn admit_until(&mut self, until: f64, settings: &Settings) {
        if settings.arrivals <= 0.0 {
            self.known_until = self.known_until.max(until);
        } else if until - self.known_until > WARM_UP_SECONDS {
            self.pass(until - WARM_UP_SECONDS - self.known_until, settings);
        }
        while self.known_until < until {
            let rate = settings.arrivals * (self.burst - settings.bursts.powi(2) / 2.0).exp();
            // Waits have no memory, so a long one can be cut short, which lets a new rate take effect.
            let wait = self.random.sample::<f64, _>(Exp1) / rate;
            self.pass(wait.min(1.0), settings);
            if wait < 1.0 {
                self.admit(settings);
            }
        }
    }

    fn pass(&mut self, seconds: f64, settings: &Settings) {
        let kept = (-seconds / BURST_SECONDS).exp();
        let new = self.random.sample::<f64, _>(StandardNormal);
        self.burst = kept * self.burst + settings.bursts * (1.0 - kept * kept).sqrt() * new;
        self.known_until += seconds;
    }

    fn admit(&mut self, settings: &Settings) {
        let now = self.known_until;
        self.requests.retain(|request| request.ends > now - KEPT_SECONDS);
        while self.prefills.pop_front_if(|prefill| prefill.1 < now - KEPT_SECONDS).is_some() {}
        let (batch, start) = (self.present(now), self.prefills.back().map_or(now, |last| last.1.max(now)));
        if (batch.running + batch.waiting) as usize >= FULL_BATCH || start - now > LONGEST_QUEUE_SECONDS {
            return;
        }
        let (prompt, output) = (self.length(settings.prompt_tokens.into()), self.length(OUTPUT_TOKENS));
        let starts = start + prompt * settings.prefill_ms / 1e6;
        let prefilling = settings.arrivals * f64::from(settings.prompt_tokens) * settings.prefill_ms / 1e6;
        let token_seconds = settings.step_ms(Token::default(), 1.0, batch) / 1e3 / (1.0 - prefilling.min(0.9));
        self.prefills.push_back((start, starts));
        let (ends, context_tokens) = (starts + output * token_seconds, prompt + output / 2.0);
        let is_constrained = settings.json_share > 0.0 && self.random.random_bool(settings.json_share);
        self.requests.push(Request { arrives: now, starts, ends, context_tokens, is_constrained });
    }

    fn length(&mut self, mean: f64) -> f64 {
        mean * (LENGTH_SPREAD * self.random.sample::<f64, _>(StandardNormal) - LENGTH_SPREAD.powi(2) / 2.0).exp()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_take_the_share_of_the_time_that_prefills_do_and_requests_stay_for_their_answers() {
        let settings = Settings { arrivals: 3.0, prompt_tokens: 1000, prefill_ms: 70.0, ..Settings::default() };
        let (mut users, mut now, mut stalled, mut running) = (Users::new(1), 0.0, 0.0, 0.0);
        for _ in 0..100_000 {
            let stall = users.stall(now, 0.01, &settings);
            (now, stalled) = (now + 0.01 + stall, stalled + stall);
            running += f64::from(users.batch(now, &settings).running) / 1e5;
        }
        assert!((stalled / now - 0.21).abs() < 0.02, "{}", stalled / now);
        assert!((running - 3.0 * 220.0 * 0.01 / 0.79).abs() < 1.0, "{running}");
    }
}

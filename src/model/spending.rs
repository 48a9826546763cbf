//! What probing uses and costs, and the caps on that.

use std::ops::{Add, Mul};

/// Few tokenizers make more tokens of English or JSON than one for so many bytes.
pub const BYTES_A_TOKEN: u64 = 3;

/// Caps on what probing may cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens_per_day: Option<u64>,
    /// In the currency of the prices.
    pub cost_per_day: Option<f64>,
    pub requests_in_flight: Option<u32>,
}

impl Budget {
    /// For a target that is not known to be self-hosted, if the user has set no budget.
    pub const DEFAULT_TOKENS: u64 = 500_000;

    /// The share that so much takes of the tighter of its limits. `None` if it has none.
    pub fn share(&self, spend: Spend) -> Option<f64> {
        let of = |amount: f64, most: f64| if amount > 0.0 { amount / most } else { 0.0 };
        let tokens = self.tokens_per_day.map(|most| of(spend.tokens, most as f64));
        tokens.into_iter().chain(self.cost_per_day.map(|most| of(spend.cost, most))).reduce(f64::max)
    }

    /// Whether it limits what is spent on a target that has prices, or has none.
    pub fn covers(&self, is_priced: bool) -> bool {
        self.tokens_per_day.is_some() || (is_priced && self.cost_per_day.is_some())
    }
}

/// Each is for a million, in any one currency.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prices {
    pub input_tokens: f64,
    pub output_tokens: f64,
    pub speech_characters: f64,
}

/// What a service bills for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Billed {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub speech_characters: u64,
}

impl Billed {
    pub fn at(self, prices: Option<Prices>) -> Spend {
        let prices = prices.unwrap_or_default();
        let [input, output, speech] = [self.input_tokens, self.output_tokens, self.speech_characters].map(|n| n as f64);
        Spend {
            tokens: input + output + (speech / BYTES_A_TOKEN as f64).ceil(),
            cost: (input * prices.input_tokens + output * prices.output_tokens + speech * prices.speech_characters)
                / 1e6,
        }
    }
}

/// An amount in each unit that a budget can have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spend {
    pub tokens: f64,
    pub cost: f64,
}

impl Add for Spend {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { tokens: self.tokens + other.tokens, cost: self.cost + other.cost }
    }
}

impl Mul<f64> for Spend {
    type Output = Self;

    fn mul(self, times: f64) -> Self {
        Self { tokens: self.tokens * times, cost: self.cost * times }
    }
}

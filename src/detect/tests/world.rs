//! A seeded, simulated server, probed once a minute.

use std::f64::consts::TAU;

use chrono::{DateTime, TimeDelta, Utc};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{StandardNormal, StudentT};

use crate::model::{ArmSummary, Kind, Overhead, Round, Seconds, Series, TokensPerSecond};

pub const DAY: u32 = 1440;

pub fn series(replica: &str, workload: &str) -> Series {
    let (target, probe) = ("chat".into(), "default".into());
    Series { target, replica: replica.into(), probe, workload: workload.into(), kind: Kind::Json }
}

pub fn minute(n: u32) -> DateTime<Utc> {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap() + TimeDelta::minutes(n.into())
}

/// The sort of server.
#[derive(Clone, Copy)]
pub struct Setting {
    /// Running requests at the day's peak.
    pub peak: f64,
    pub load_known: bool,
    /// The seconds of a mask that the first few other requests hide.
    pub hidden_mask: f64,
    /// Of each arm's speed, from round to round.
    pub noise: f64,
    /// Of both arms' speed, and the rounds that it takes to fade.
    pub drift: (f64, f64),
    /// The chance in each round that a spell of about eight rounds begins, 10 to 25% slower.
    pub spells: f64,
}

impl Setting {
    pub const BUSY: Self =
        Self { peak: 32.0, load_known: true, hidden_mask: 0.0, noise: 0.02, drift: (0.0, 1.0), spells: 0.0 };
    pub const GATEWAY: Self = Self { load_known: false, ..Self::BUSY };
    pub const WANDERING: Self = Self { drift: (0.02, 60.0), ..Self::BUSY };
    /// A CPU server on cores that it shares.
    pub const SHARED: Self = Self { peak: 0.0, noise: 0.06, drift: (0.04, 10.0), spells: 0.02, ..Self::BUSY };
    pub const PACED: Self = Self { peak: 0.0, noise: 0.0003, ..Self::BUSY };
}

/// Factors on the server's usual behaviour.
#[derive(Clone, Copy)]
pub struct Change {
    pub constrained_speed: f64,
    pub speed: f64,
    pub ttft: f64,
    pub traffic: f64,
}

impl Change {
    pub const NONE: Self = Self { constrained_speed: 1.0, speed: 1.0, ttft: 1.0, traffic: 1.0 };

    pub fn constrained(constrained_speed: f64) -> Self {
        Self { constrained_speed, ..Self::NONE }
    }

    pub fn speed(speed: f64) -> Self {
        Self { speed, ..Self::NONE }
    }

    pub fn ttft(ttft: f64) -> Self {
        Self { ttft, ..Self::NONE }
    }

    pub fn traffic(traffic: f64) -> Self {
        Self { traffic, ..Self::NONE }
    }
}

pub struct World {
    pub series: Series,
    pub setting: Setting,
    pub minute: u32,
    rng: SmallRng,
    phase: f64,
    burst: f64,
    drift: f64,
    spell: f64,
}

impl World {
    pub fn new(series: Series, setting: Setting, seed: u64) -> Self {
        let mut rng = SmallRng::seed_from_u64(seed);
        let phase = rng.random_range(0.0..TAU);
        Self { series, setting, minute: 0, rng, phase, burst: 0.0, drift: 0.0, spell: 1.0 }
    }

    pub fn round(&mut self, change: Change) -> Round {
        let Setting { peak, noise, drift: (drift, fade), load_known, .. } = self.setting;
        self.burst = self.drift(self.burst, 0.2, 15.0);
        self.drift = self.drift(self.drift, drift, fade);
        self.pass_spell();
        let daylight = 0.5 + 0.5 * (self.phase + TAU * f64::from(self.minute) / f64::from(DAY)).cos();
        let running = peak * (0.25 + 0.75 * daylight.powf(1.5)) * self.burst.exp() * change.traffic;

        // A step costs a fixed time and more for each request; a mask costs mostly a fixed time.
        let slowness = self.drift.exp() / (self.spell * change.speed);
        let step = (0.014 + 0.00035 * running.powf(0.85)) * slowness;
        let mask = 0.005 + 0.00002 * running + self.setting.hidden_mask / (1.0 + running / 3.0);
        let masked = (step + mask * slowness) / change.constrained_speed;
        let ttft = (0.05 + 0.004 * running.powf(0.7)) * change.ttft / self.spell;
        let mut arm = |token_seconds: f64| ArmSummary {
            requests: 2,
            ok: 2,
            tokens_per_second: Some(TokensPerSecond(1.0 / (token_seconds * self.jitter(noise)))),
            ttft: Some(Seconds(ttft * self.jitter((7.0 * noise).min(0.25)))),
            ..ArmSummary::default()
        };
        let (control, constrained) = (arm(step), arm(masked));

        let mut round = Round::new(minute(self.minute), self.series.clone());
        round.overhead =
            control.tokens_per_second.zip(constrained.tokens_per_second).map(|(a, b)| Overhead::between(a, b));
        (round.control, round.constrained) = (control, Some(constrained));
        let glimpse = running + 0.5 * running.sqrt() * self.rng.sample::<f64, _>(StandardNormal);
        round.load.running_requests = load_known.then_some(glimpse.max(0.0).round());
        self.minute += 1;
        round
    }

    /// The next value of a first-order process with this standard deviation.
    fn drift(&mut self, value: f64, deviation: f64, fade_rounds: f64) -> f64 {
        let kept = 1.0 - 1.0 / fade_rounds;
        kept * value + deviation * (1.0 - kept * kept).sqrt() * self.rng.sample::<f64, _>(StandardNormal)
    }

    fn pass_spell(&mut self) {
        if self.rng.random_bool(self.setting.spells) {
            self.spell = self.rng.random_range(0.75..0.9);
        } else if self.rng.random_bool(0.125) {
            self.spell = 1.0;
        }
    }

    /// A factor on a time: Student's t with three degrees, and now and then a stall.
    fn jitter(&mut self, deviation: f64) -> f64 {
        let stall = if self.rng.random_bool(0.004) { self.rng.random_range(1.3..4.0) } else { 1.0 };
        let draw: f64 = self.rng.sample(StudentT::new(3.0).unwrap());
        (deviation * draw / 3f64.sqrt()).min(3.0).exp() * stall
    }
}

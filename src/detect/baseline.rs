//! Learns what is normal for one signal, a few rounds late, so that the start of a change is never learned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::normal::{Expectation, LoadModel, Normal, Observation};
use super::pool::PooledNoise;
use super::tuning::{DELAY_ROUNDS, FEWEST_LEARNING_ROUNDS, LEARNING_ROUNDS, POOLED_ROUNDS, ROUNDS_WITHOUT_LOAD};
use crate::signal::{Scale, Traits};
use crate::stats::median;

/// The load that a round met, as logarithms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context {
    /// The server's requests.
    pub requests: Option<f64>,
    /// For overhead, the control's pace; for a step time, the KV cache; otherwise zero.
    pub second: f64,
}

/// A round's requests and value, its residual once there is a baseline, its second load and its own error.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Point(Option<f32>, f32, f32, #[serde(default)] f32, #[serde(default)] f32);

/// A round's requests and value, its second load and its own error.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct LoadedPoint(f32, f32, #[serde(default)] f32, #[serde(default)] f32);

impl Context {
    fn position(self, load_model: LoadModel, traits: &Traits) -> Option<[f64; 2]> {
        let (control, kv_cache) = if traits.scale == Scale::Overhead { (self.second, 0.0) } else { (0.0, self.second) };
        match load_model {
            LoadModel::ByLoad => Some([self.requests?, kv_cache]),
            LoadModel::Blind => Some([control, 0.0]),
        }
    }
}

impl Point {
    fn context(self) -> Context {
        Context { requests: self.0.map(f64::from), second: self.3.into() }
    }

    fn loaded(self) -> Option<LoadedPoint> {
        Some(LoadedPoint(self.0?, self.1, self.3, self.4))
    }

    fn observation(self, load_model: LoadModel, traits: &Traits) -> Option<Observation> {
        Some(Observation {
            position: self.context().position(load_model, traits)?,
            value: self.1.into(),
            error: self.4.into(),
        })
    }
}

/// What a baseline needs to know to take in a round.
pub struct RoundInfo {
    pub context: Context,
    pub error: f64,
    /// The usual time between rounds.
    pub pace_seconds: f64,
    pub pool: PooledNoise,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// Kept even while the load is known, for the rounds in which it is not.
    blind: Option<Normal>,
    by_load: Option<Normal>,
    recent: VecDeque<Point>,
    /// How many of the oldest recent rounds must not be learned.
    barred: usize,
    /// The first rounds whose load was known.
    first_loaded: Vec<LoadedPoint>,
}

impl Baseline {
    /// `None` while it is learning.
    pub fn expect(&self, context: Context, traits: &Traits, pool: PooledNoise) -> Option<Expectation> {
        let by_load = self.by_load.as_ref().zip(context.position(LoadModel::ByLoad, traits));
        let (normal, position) = by_load.or(self.blind.as_ref().zip(context.position(LoadModel::Blind, traits)))?;
        Some(normal.expect(position, traits, pool))
    }

    /// Whether a round is judged by the server's requests.
    pub fn knows_load(&self, context: Context) -> bool {
        self.by_load.is_some() && context.requests.is_some()
    }

    /// For overhead, the control's slowest pace that it has learned.
    pub fn slowest_pace(&self) -> Option<f64> {
        self.blind.as_ref().map(Normal::highest_load)
    }

    /// How many rounds it has learned from; `None` while they are too few to judge by.
    pub fn rounds(&self) -> Option<f64> {
        self.blind.as_ref().map(Normal::rounds)
    }

    /// The same, but with the rounds so far while it is learning.
    pub fn rounds_seen(&self) -> f64 {
        self.rounds().unwrap_or(self.recent.len() as f64)
    }

    /// The share that it has of the rounds for a first baseline, by itself or with the replica's other workloads.
    pub fn progress(&self, pool: PooledNoise, traits: &Traits) -> f64 {
        let seen = self.rounds_seen();
        let pooled = (seen / FEWEST_LEARNING_ROUNDS as f64).min((seen + pool.rounds) / POOLED_ROUNDS);
        (seen / traits.learning_rounds as f64).max(pooled).min(1.0)
    }

    pub fn noise_variance(&self) -> Option<f64> {
        Some(self.by_load.as_ref().or(self.blind.as_ref())?.variances().0)
    }

    pub fn record(&mut self, value: f64, residual: f64, info: &RoundInfo, traits: &Traits) {
        let Context { requests, second } = info.context;
        let [value, residual, second, error] = [value, residual, second, info.error].map(|number| number as f32);
        self.recent.push_back(Point(requests.map(|requests| requests as f32), value, residual, second, error));
        if self.blind.is_none() {
            self.fit_when_ready(info, traits);
        } else if self.recent.len() > DELAY_ROUNDS
            && let Some(point) = self.recent.pop_front()
        {
            match self.barred.checked_sub(1) {
                Some(left) => self.barred = left,
                None => self.learn(point, info.pace_seconds, traits),
            }
        }
    }

    fn fit_when_ready(&mut self, info: &RoundInfo, traits: &Traits) {
        if self.progress(info.pool, traits) < 1.0 {
            return;
        }
        let count = self.recent.len();
        let rounds: Vec<_> =
            self.recent.iter().filter_map(|point| point.observation(LoadModel::Blind, traits)).collect();
        self.blind = Normal::fit(LoadModel::Blind, &rounds, info.pace_seconds, traits);
        self.first_loaded = self.recent.iter().filter_map(|point| point.loaded()).collect();
        self.fit_by_load_when_ready(count, info.pace_seconds, traits);

        self.recent.drain(..count.saturating_sub(DELAY_ROUNDS));
        let judged = self.recent.iter().map(|&point| {
            let expected = self.expect(point.context(), traits, info.pool);
            let residual = expected.map_or(0.0, |expected| point.1 - expected.estimate.value as f32);
            Point(point.0, point.1, residual, point.3, point.4)
        });
        self.recent = judged.collect();
        self.barred = self.recent.len();
    }

    fn fit_by_load_when_ready(&mut self, wanted: usize, pace_seconds: f64, traits: &Traits) {
        if self.first_loaded.len() >= wanted - wanted * ROUNDS_WITHOUT_LOAD / LEARNING_ROUNDS {
            let observation = |LoadedPoint(requests, value, second, error)| {
                Point(Some(requests), value, 0.0, second, error).observation(LoadModel::ByLoad, traits)
            };
            let rounds: Vec<_> = std::mem::take(&mut self.first_loaded).into_iter().filter_map(observation).collect();
            self.by_load = Normal::fit(LoadModel::ByLoad, &rounds, pace_seconds, traits);
        }
    }

    fn learn(&mut self, point: Point, pace_seconds: f64, traits: &Traits) {
        for (normal, load_model) in [(&mut self.blind, LoadModel::Blind), (&mut self.by_load, LoadModel::ByLoad)] {
            if let Some((normal, observation)) = normal.as_mut().zip(point.observation(load_model, traits)) {
                normal.learn(observation, pace_seconds, traits);
            }
        }
        if self.by_load.is_none() {
            self.first_loaded.extend(point.loaded());
            self.fit_by_load_when_ready(traits.learning_rounds, pace_seconds, traits);
        }
    }

    /// The recent rounds belong to a change, so they are not to be learned.
    pub fn bar_recent(&mut self) {
        self.barred = self.recent.len();
        self.blind.iter_mut().chain(&mut self.by_load).for_each(Normal::drop_swing);
    }

    /// Moves the baseline to a new level, about `by` away.
    pub fn shift(&mut self, by: f64) {
        self.shift_exactly(by);
        self.blind.iter_mut().chain(&mut self.by_load).for_each(Normal::loosen);
    }

    /// The same for a level that is well known, so that the baseline stays as sharp as it was.
    pub fn shift_exactly(&mut self, by: f64) {
        self.blind.iter_mut().chain(&mut self.by_load).for_each(|normal| normal.shift(by));
        self.recent.iter_mut().for_each(|point| point.2 -= by as f32);
        self.first_loaded.clear();
        self.barred = self.recent.len();
    }

    /// The median residual of the last `rounds`.
    pub fn residual(&self, rounds: usize) -> Option<f64> {
        self.blind.as_ref().and_then(|_| self.recent_median(rounds, |point| point.2))
    }

    /// The last round's residual and its own error.
    pub fn last_round(&self) -> Option<(f64, f64)> {
        self.recent.back().map(|point| (point.2.into(), point.4.into()))
    }

    /// The median value of the last `rounds`.
    pub fn value(&self, rounds: usize) -> Option<f64> {
        self.recent_median(rounds, |point| point.1)
    }

    /// The median value and residual of the last `rounds` that were measured with an error of at most `most_error`.
    pub fn sure_level(&self, rounds: usize, most_error: f64) -> Option<(f64, f64)> {
        let sure = self.recent.iter().rev().filter(|point| f64::from(point.4) <= most_error).take(rounds);
        let (mut values, mut residuals): (Vec<_>, Vec<_>) =
            sure.map(|point| (f64::from(point.1), f64::from(point.2))).unzip();
        median(&mut values).zip(median(&mut residuals))
    }

    fn recent_median(&self, rounds: usize, figure: fn(&Point) -> f32) -> Option<f64> {
        let mut figures = [0.0; DELAY_ROUNDS];
        let slots = figures.iter_mut().zip(self.recent.iter().rev().take(rounds));
        let count = slots.map(|(slot, point)| *slot = figure(point).into()).count();
        median(figures.get_mut(..count)?)
    }

    /// What another replica can start from.
    pub fn inherited(&self) -> Option<Self> {
        let mut copy = Self { blind: Some(self.blind.clone()?), by_load: self.by_load.clone(), ..Self::default() };
        copy.bar_recent();
        Some(copy)
    }

    pub fn is_sound(&self) -> bool {
        self.blind.iter().chain(&self.by_load).all(Normal::is_sound) && self.recent.len() <= LEARNING_ROUNDS
    }
}

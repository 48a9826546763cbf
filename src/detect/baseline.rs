//! Learns what is normal for one gauge, a few rounds late, so that the start of a change is never learned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::gauge::Traits;
use super::normal::{Expectation, Normal, Sight};
use super::robust::median;

const LEARNING_ROUNDS: usize = 30;
const DELAY_ROUNDS: usize = 12;

/// A round's load and value, and its residual once there is a baseline.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Point(Option<f32>, f32, f32);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    /// Kept even while the load is known, for the rounds in which it is not.
    blind: Option<Normal>,
    by_load: Option<Normal>,
    recent: VecDeque<Point>,
    /// How many of the oldest recent rounds must not be learned.
    barred: usize,
    /// The first rounds whose load was known.
    first_loaded: Vec<(f32, f32)>,
}

impl Baseline {
    /// `None` while it is learning.
    pub fn expect(&self, load: Option<f64>, traits: &Traits) -> Option<(Expectation, Sight)> {
        let (normal, load) = self.by_load.as_ref().zip(load).or(self.blind.as_ref().zip(Some(0.0)))?;
        Some((normal.expect(load, traits), normal.sight))
    }

    /// How many rounds it has learned from; `None` while they are too few to judge by.
    pub fn rounds(&self) -> Option<f64> {
        self.blind.as_ref().map(Normal::rounds)
    }

    pub fn record(&mut self, load: Option<f64>, value: f64, residual: f64, pace_seconds: f64, traits: &Traits) {
        self.recent.push_back(Point(load.map(|load| load as f32), value as f32, residual as f32));
        if self.blind.is_none() {
            self.fit_when_ready(pace_seconds, traits);
        } else if self.recent.len() > DELAY_ROUNDS
            && let Some(point) = self.recent.pop_front()
        {
            match self.barred.checked_sub(1) {
                Some(left) => self.barred = left,
                None => self.learn(point, pace_seconds, traits),
            }
        }
    }

    fn fit_when_ready(&mut self, pace_seconds: f64, traits: &Traits) {
        if self.recent.len() < LEARNING_ROUNDS {
            return;
        }
        let rounds: Vec<_> = self.recent.iter().map(|point| (0.0, f64::from(point.1))).collect();
        self.blind = Normal::fit(Sight::Blind, &rounds, pace_seconds, traits);
        self.first_loaded = self.recent.iter().filter_map(|point| Some((point.0?, point.1))).collect();
        self.fit_by_load_when_ready(pace_seconds, traits);

        self.recent.drain(..self.recent.len() - DELAY_ROUNDS);
        let judged = self.recent.iter().map(|&Point(load, value, _)| {
            let expected = self.expect(load.map(f64::from), traits);
            Point(load, value, expected.map_or(0.0, |(expected, _)| value - expected.estimate.value as f32))
        });
        self.recent = judged.collect();
        self.barred = self.recent.len();
    }

    fn fit_by_load_when_ready(&mut self, pace_seconds: f64, traits: &Traits) {
        // A few rounds may lack the load, such as the first, without delaying this.
        if self.first_loaded.len() >= LEARNING_ROUNDS - 5 {
            let rounds = std::mem::take(&mut self.first_loaded);
            let rounds: Vec<_> = rounds.into_iter().map(|(load, value)| (load.into(), value.into())).collect();
            self.by_load = Normal::fit(Sight::ByLoad, &rounds, pace_seconds, traits);
        }
    }

    fn learn(&mut self, Point(load, value, _): Point, pace_seconds: f64, traits: &Traits) {
        if let Some(blind) = &mut self.blind {
            blind.learn(0.0, value.into(), pace_seconds, traits);
        }
        match (&mut self.by_load, load) {
            (Some(by_load), Some(load)) => by_load.learn(load.into(), value.into(), pace_seconds, traits),
            (None, Some(load)) => {
                self.first_loaded.push((load, value));
                self.fit_by_load_when_ready(pace_seconds, traits);
            }
            (_, None) => {}
        }
    }

    /// The recent rounds belong to a change, so they are not to be learned.
    pub fn bar_recent(&mut self) {
        self.barred = self.recent.len();
        self.blind.iter_mut().chain(&mut self.by_load).for_each(Normal::drop_swing);
    }

    /// Takes a level that is `by` away as normal.
    pub fn shift(&mut self, by: f64) {
        self.blind.iter_mut().chain(&mut self.by_load).for_each(|normal| normal.shift(by));
        self.recent.iter_mut().for_each(|point| point.2 -= by as f32);
        self.first_loaded.clear();
        self.barred = self.recent.len();
    }

    /// The median residual of the last `rounds`.
    pub fn residual(&self, rounds: usize) -> Option<f64> {
        self.blind.as_ref().and_then(|_| self.recent_median(rounds, |point| point.2))
    }

    pub fn last_residual(&self) -> Option<f64> {
        self.recent.back().map(|point| point.2.into())
    }

    /// The median value of the last `rounds`.
    pub fn value(&self, rounds: usize) -> Option<f64> {
        self.recent_median(rounds, |point| point.1)
    }

    fn recent_median(&self, rounds: usize, figure: fn(&Point) -> f32) -> Option<f64> {
        let mut figures = [0.0; DELAY_ROUNDS];
        let slots = figures.iter_mut().zip(self.recent.iter().rev().take(rounds));
        let count = slots.map(|(slot, point)| *slot = figure(point).into()).count();
        median(figures.get_mut(..count)?)
    }

    /// What another replica can start from.
    pub fn bequest(&self) -> Option<Self> {
        let mut copy = Self { blind: Some(self.blind.clone()?), by_load: self.by_load.clone(), ..Self::default() };
        copy.bar_recent();
        Some(copy)
    }

    pub fn is_sound(&self) -> bool {
        self.blind.iter().chain(&self.by_load).all(Normal::is_sound) && self.recent.len() <= LEARNING_ROUNDS
    }
}

//! Learns what is normal for one signal, a few rounds late, so that the start of a change is never learned.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::fit::{Fit, Observation, Prediction};
use super::tuning::TUNING;
use crate::signal::{LEARNING_ROUNDS, LOADS, Loads, Signal};
use crate::stats::median;

/// A recent round. It is stored as an array, since every round writes a dozen for each signal.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "StoredPoint", into = "StoredPoint")]
struct Point {
    value: f32,
    /// Zero until there is a baseline.
    residual: f32,
    error: f32,
    loads: [Option<f32>; LOADS],
}

type StoredPoint = (f32, f32, f32, [Option<f32>; LOADS]);

impl From<StoredPoint> for Point {
    fn from((value, residual, error, loads): StoredPoint) -> Self {
        Self { value, residual, error, loads }
    }
}

impl From<Point> for StoredPoint {
    fn from(Point { value, residual, error, loads }: Point) -> Self {
        (value, residual, error, loads)
    }
}

impl Point {
    fn observation(&self) -> Observation {
        Observation {
            value: self.value.into(),
            loads: self.loads.map(|load| load.map(f64::from)),
            error: self.error.into(),
        }
    }
}

/// What the replica's other workloads know of a signal. They share its engine, so they share its noise.
#[derive(Clone, Copy, Default)]
pub struct Siblings {
    pub rounds: f64,
    pub noise: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    fit: Option<Fit>,
    recent: VecDeque<Point>,
    /// How many of the oldest recent rounds must not be learned.
    barred: usize,
}

impl Baseline {
    /// `None` while it is learning.
    pub fn fit(&self) -> Option<&Fit> {
        self.fit.as_ref()
    }

    pub fn predict(&self, signal: Signal, loads: Loads, siblings: Siblings) -> Option<Prediction> {
        let mut expected = self.fit.as_ref()?.predict(signal, loads);
        // A few rounds may have been lucky.
        if self.rounds() < signal.traits().learning_rounds as f64 {
            expected.noise = expected.noise.max(siblings.noise.unwrap_or_default());
        }
        Some(expected)
    }

    /// Those that it has learned from, or has gathered for its first fit.
    pub fn rounds(&self) -> f64 {
        self.fit.as_ref().map_or(self.recent.len() as f64, Fit::rounds)
    }

    /// The share that it has of the rounds for a first fit, by itself or with its siblings.
    pub fn progress(&self, signal: Signal, siblings: Siblings) -> f64 {
        let own = self.rounds();
        let pooled = (own / TUNING.delay_rounds as f64).min((own + siblings.rounds) / TUNING.pooled_rounds);
        (own / signal.traits().learning_rounds as f64).max(pooled).min(1.0)
    }

    pub fn record(
        &mut self,
        signal: Signal,
        round: &Observation,
        residual: f64,
        pace_seconds: f64,
        siblings: Siblings,
    ) {
        let [value, residual, error] = [round.value, residual, round.error].map(|number| number as f32);
        self.recent.push_back(Point { value, residual, error, loads: round.loads.map(|load| Some(load? as f32)) });
        if let Some(fit) = &mut self.fit {
            if self.recent.len() > TUNING.delay_rounds
                && let Some(point) = self.recent.pop_front()
            {
                match self.barred.checked_sub(1) {
                    Some(left) => self.barred = left,
                    None => fit.update(signal, &point.observation(), pace_seconds),
                }
            }
        } else if self.progress(signal, siblings) >= 1.0 {
            self.fit_first_rounds(signal, pace_seconds);
        }
    }

    fn fit_first_rounds(&mut self, signal: Signal, pace_seconds: f64) -> Option<()> {
        let rounds = Vec::from_iter(self.recent.iter().map(Point::observation));
        let fit = self.fit.insert(Fit::of(signal, &rounds, pace_seconds)?);
        self.recent.drain(..rounds.len().saturating_sub(TUNING.delay_rounds));
        self.recent.shrink_to(TUNING.delay_rounds + 1);
        for point in &mut self.recent {
            point.residual = point.value - fit.predict(signal, point.observation().loads).value as f32;
        }
        self.barred = self.recent.len();
        Some(())
    }

    /// The recent rounds belong to a change, so they are not to be learned.
    pub fn bar_recent(&mut self) {
        self.barred = self.recent.len();
        self.fit.iter_mut().for_each(Fit::drop_excursion);
    }

    /// Moves the baseline to a new level, about `by` away.
    pub fn shift(&mut self, by: f64) {
        self.fit.iter_mut().for_each(|fit| fit.shift(by));
        self.recent.iter_mut().for_each(|point| point.residual -= by as f32);
        self.bar_recent();
    }

    /// The median residual of the last `rounds`.
    pub fn residual(&self, rounds: usize) -> Option<f64> {
        self.fit.as_ref().and_then(|_| self.recent_median(rounds, |point| point.residual))
    }

    /// The median value of the last `rounds`.
    pub fn value(&self, rounds: usize) -> Option<f64> {
        self.recent_median(rounds, |point| point.value)
    }

    /// Of the last `rounds` alone.
    pub fn recent_fit(&self, signal: Signal, rounds: usize) -> Option<Fit> {
        Fit::of(signal, &Vec::from_iter(self.recent.iter().rev().take(rounds).map(Point::observation)), 0.0)
    }

    /// Of the last round.
    pub fn loads(&self) -> Loads {
        self.recent.back().map(|point| point.observation().loads).unwrap_or_default()
    }

    fn recent_median(&self, rounds: usize, figure: fn(&Point) -> f32) -> Option<f64> {
        let mut figures = [0.0; LEARNING_ROUNDS];
        let slots = figures.iter_mut().zip(self.recent.iter().rev().take(rounds));
        let count = slots.map(|(slot, point)| *slot = figure(point).into()).count();
        median(figures.get_mut(..count)?)
    }

    /// What another replica can start from.
    pub fn inherited(&self, signal: Signal) -> Option<Self> {
        let mut copy = Self { fit: Some(self.fit.as_ref()?.for_another_machine(signal)), ..Self::default() };
        copy.bar_recent();
        Some(copy)
    }

    pub fn is_sound(&self) -> bool {
        self.fit.iter().all(Fit::is_sound) && self.recent.len() <= LEARNING_ROUNDS
    }
}

//! How bad a regression got, from the stored rounds.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

use crate::judge::{Fit, Observation, TUNING};
use crate::model::{Round, SignalGroup};
use crate::signal::{Lately, Signal};

/// The highest level of a figure. A level is the median of a few rounds in a row, so one odd round is not the worst.
pub(super) struct Peak<T> {
    recent: VecDeque<(f64, T)>,
    highest: Option<(f64, T)>,
}

impl<T> Default for Peak<T> {
    fn default() -> Self {
        Self { recent: VecDeque::new(), highest: None }
    }
}

impl<T: Copy> Peak<T> {
    pub fn add(&mut self, value: f64, detail: T) {
        self.recent.push_back((value, detail));
        if self.recent.len() == TUNING.level_rounds {
            self.highest = self.highest.into_iter().chain(self.level()).reduce(|a, b| if b.0 > a.0 { b } else { a });
            self.recent.pop_front();
        }
    }

    fn level(&self) -> Option<(f64, T)> {
        let mut rounds = Vec::from_iter(self.recent.iter().copied());
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        rounds.get(rounds.len() / 2).copied()
    }

    /// If there are few rounds, it is the median of them all.
    pub fn highest(&self) -> Option<(f64, T)> {
        self.highest.or_else(|| self.level())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Worst {
    pub time: DateTime<Utc>,
    /// As in [`crate::model::SignalStatus::change`].
    pub change: f64,
    /// In the signal's unit: what was measured, and what the rounds before the onset predict at that load.
    pub level: f64,
    pub expected: f64,
}

/// Looks for a regression's worst in one signal.
pub(super) struct Search {
    signal: Signal,
    before: Fit,
    lately: Lately,
    peak: Peak<Worst>,
}

impl Search {
    /// `earlier` are the last rounds before the onset.
    pub fn all(group: SignalGroup, earlier: &[Round]) -> Vec<Self> {
        let search = |signal| {
            let mut lately = Lately::default();
            let rounds = Vec::from_iter(earlier.iter().filter_map(|round| observe(signal, round, &mut lately)));
            Some(Self { signal, before: Fit::of(signal, &rounds, 0.0)?, lately, peak: Peak::default() })
        };
        let mut all = Vec::from_iter(Signal::of(group).filter_map(search));
        // Other users' stalls move the mean speeds.
        let means = Vec::from_iter(all.iter().filter_map(|search| search.signal.traits().mean));
        all.retain(|search| !means.contains(&search.signal));
        all
    }

    pub fn add(&mut self, round: &Round) {
        let signal = self.signal;
        let Some(Observation { value, loads, .. }) = observe(signal, round, &mut self.lately) else { return };
        let expected = self.before.predict(signal, loads).value;
        // The gap is a ratio; people know the constrained arm's TTFT.
        let scale = round.control.ttft.filter(|_| signal == Signal::TtftGap).map_or(0.0, |ttft| ttft.0.ln());
        let change = signal.share(value - expected);
        let [level, expected] = [value, expected].map(|value| signal.natural(value + scale));
        self.peak.add(change, Worst { time: round.time, change, level, expected });
    }

    pub fn worst(&self) -> Option<Worst> {
        self.peak.highest().map(|(_, worst)| worst)
    }
}

fn observe(signal: Signal, round: &Round, lately: &mut Lately) -> Option<Observation> {
    let value = |signal: Signal| signal.read(round).filter(|_| !round.discarded)?.value();
    let found = Observation::of(signal, round, value(signal)?, *lately);
    lately.control = signal.traits().control.and_then(value).or(lately.control);
    Some(found)
}

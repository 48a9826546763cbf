//! How bad a regression got, from the stored rounds.

use std::collections::VecDeque;

use chrono::{DateTime, Utc};

use crate::model::{Arm, Round, SignalGroup};
use crate::stats::median;

/// A level is the median of this many rounds in a row, so that one odd round is not the worst.
const ROUNDS: usize = 5;

/// The highest level of a figure.
#[derive(Default)]
pub(super) struct Peak {
    recent: VecDeque<(f64, DateTime<Utc>)>,
    highest: Option<(f64, DateTime<Utc>)>,
}

impl Peak {
    pub fn add(&mut self, value: f64, time: DateTime<Utc>) {
        self.recent.push_back((value, time));
        if self.recent.len() == ROUNDS {
            self.highest = self.highest.into_iter().chain(self.level()).reduce(|a, b| if b.0 > a.0 { b } else { a });
            self.recent.pop_front();
        }
    }

    fn level(&self) -> Option<(f64, DateTime<Utc>)> {
        let mut values: Vec<f64> = self.recent.iter().map(|(value, _)| *value).collect();
        Some((median(&mut values)?, self.recent.get(self.recent.len() / 2)?.1))
    }

    /// With its time. If there are few rounds, it is the median of them all.
    pub fn highest(&self) -> Option<(f64, DateTime<Utc>)> {
        self.highest.or_else(|| self.level())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Worst {
    pub time: DateTime<Utc>,
    /// As in [`crate::model::SignalStatus::change`].
    pub change: f64,
    /// These two are in the signal's unit.
    pub level: f64,
    pub before: f64,
}

/// Looks for a regression's worst in one arm's rounds.
pub(super) struct Search {
    signal: SignalGroup,
    arm: Arm,
    before: f64,
    /// Of the level, negated where less is worse.
    peak: Peak,
    sign: f64,
}

impl Search {
    /// `earlier` are the last rounds before the onset. A share of bad answers needs far more rounds than five.
    pub fn all(signal: SignalGroup, earlier: &[Round]) -> Vec<Self> {
        let ways: &[(Arm, f64)] = match signal {
            SignalGroup::BadAnswers => &[],
            SignalGroup::Decode => &[(Arm::Control, -1.0)],
            SignalGroup::Ttft => &[(Arm::Control, 1.0), (Arm::Constrained, 1.0)],
            SignalGroup::AudioLength => &[(Arm::Control, 1.0), (Arm::Control, -1.0)],
            _ => &[(Arm::Control, 1.0)],
        };
        let search = |&(arm, sign)| {
            let before = median(&mut Vec::from_iter(earlier.iter().filter_map(|round| value(signal, arm, round))))?;
            Some(Self { signal, arm, before, peak: Peak::default(), sign })
        };
        ways.iter().filter_map(search).collect()
    }

    pub fn add(&mut self, round: &Round) {
        value(self.signal, self.arm, round).into_iter().for_each(|value| self.peak.add(self.sign * value, round.time));
    }

    pub fn worst(&self) -> Option<Worst> {
        let ((level, time), before) = (self.peak.highest()?, self.before);
        let level = self.sign * level;
        let change = match self.signal {
            SignalGroup::Overhead | SignalGroup::BatchOverhead => 1.0 - (1.0 - level) / (1.0 - before),
            _ => self.sign * (level / before - 1.0),
        };
        change.is_finite().then_some(Worst { time, change, level, before })
    }
}

fn value(signal: SignalGroup, arm: Arm, round: &Round) -> Option<f64> {
    let without_stalls =
        round.control.step.and_then(|step| step.per_token_speed()).filter(|_| signal == SignalGroup::Decode);
    without_stalls.map(|speed| speed.0).or(signal.figure().of(round, arm)).filter(|_| !round.discarded)
}

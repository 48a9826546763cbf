//! The figures that are watched, each as a logarithm that grows as the server gets slower.

use serde::{Deserialize, Serialize};

use super::curve::Shape;
use crate::model::{ArmSummary, Kind, Overhead, Round, Signal};

/// A compile time is a difference, so it can be zero or less. This much is added before its logarithm is taken.
const COMPILE_OFFSET_SECONDS: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gauge {
    Decode,
    Overhead,
    Ttft,
    /// The constrained arm's TTFT over the control's.
    TtftGap,
    Rtf,
    Compile,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Value(f64),
    /// Slow, by an unknown amount.
    TimedOut,
}

/// What is assumed of a gauge until its own history says more.
pub struct Traits {
    pub shape: Shape,
    /// How far its level may wander unseen on the first day, with the load known.
    pub early_wander: f64,
    /// The same with the load unknown, when the day's traffic is part of the wander.
    pub early_blind_wander: f64,
    /// With the load known, no more wander than this is excused, so that half the speed is never normal.
    pub most_wander: f64,
    /// The noise that it may have on a machine of its own.
    pub steady_noise: f64,
    /// No smaller change matters, whatever the options say.
    pub least_change: f64,
    /// No fewer rounds raise or end an alarm. Unpaired gauges need more, as a passing stall reaches them.
    pub least_rounds: f64,
}

impl Gauge {
    /// A control comes before the gauge that is measured against it.
    pub const ALL: [Self; 6] = [Self::Decode, Self::Overhead, Self::Ttft, Self::TtftGap, Self::Rtf, Self::Compile];

    /// The gauges behind a signal, its main one first.
    pub fn of(signal: Signal) -> &'static [Self] {
        match signal {
            Signal::Overhead => &[Self::Overhead],
            Signal::Decode => &[Self::Decode],
            Signal::Ttft => &[Self::Ttft, Self::TtftGap],
            Signal::Rtf => &[Self::Rtf],
        }
    }

    pub fn signal(self) -> Option<Signal> {
        Signal::ALL.iter().copied().find(|&signal| Self::of(signal).contains(&self))
    }

    /// The gauge that this one is measured against.
    pub fn control(self) -> Option<Self> {
        match self {
            Self::Overhead => Some(Self::Decode),
            Self::TtftGap => Some(Self::Ttft),
            _ => None,
        }
    }

    pub fn traits(self) -> Traits {
        match self {
            Self::Overhead => Traits {
                shape: Shape { slope: -0.03, slope_doubt: 0.06, bend: 0.03 },
                early_wander: 0.012,
                early_blind_wander: 0.04,
                most_wander: 0.105,
                steady_noise: 0.06,
                least_change: 0.0,
                least_rounds: 4.0,
            },
            Self::Decode | Self::Rtf => Traits {
                shape: Shape { slope: 0.3, slope_doubt: 0.25, bend: 0.12 },
                early_wander: 0.025,
                early_blind_wander: 0.11,
                most_wander: 0.105,
                steady_noise: 0.022,
                least_change: 0.0,
                least_rounds: 5.0,
            },
            Self::Ttft => Traits {
                shape: Shape { slope: 0.4, slope_doubt: 0.4, bend: 0.2 },
                early_wander: 0.05,
                early_blind_wander: 0.14,
                most_wander: f64::INFINITY,
                steady_noise: 0.15,
                least_change: 0.1,
                least_rounds: 6.0,
            },
            Self::TtftGap | Self::Compile => Traits {
                shape: Shape { slope: 0.0, slope_doubt: 0.25, bend: 0.1 },
                early_wander: 0.05,
                early_blind_wander: 0.1,
                most_wander: f64::INFINITY,
                steady_noise: 0.2,
                least_change: 0.2,
                least_rounds: 5.0,
            },
        }
    }

    pub fn read(self, round: &Round) -> Option<Reading> {
        let (control, speech) = (&round.control, round.series.kind == Kind::Tts);
        let constrained = round.constrained.as_ref().filter(|_| round.enforced != Some(false));
        match self {
            Self::Decode if speech => None,
            Self::Decode if stalled(control) => Some(Reading::TimedOut),
            Self::Decode => value(control.tokens_per_second?.0.recip()),
            Self::Ttft if silent(control) => Some(Reading::TimedOut),
            Self::Ttft => value(control.ttft?.0),
            Self::Rtf if speech && stalled(control) => Some(Reading::TimedOut),
            Self::Rtf => value(round.speech?.rtf?),
            // Without a sound control, a slow constrained arm says nothing about the constraint.
            _ if stalled(control) || silent(control) => None,
            Self::Overhead if control.ok > 0 && constrained.is_some_and(stalled) => Some(Reading::TimedOut),
            Self::Overhead => round.overhead.and_then(|Overhead { ratio, .. }| value((1.0 - ratio).recip())),
            Self::TtftGap if control.ok > 0 && constrained.is_some_and(silent) => Some(Reading::TimedOut),
            Self::TtftGap => value(constrained?.ttft?.0 / control.ttft?.0),
            Self::Compile => {
                value(round.costs.compile.filter(|time| time.0.is_finite())?.0.max(0.0) + COMPILE_OFFSET_SECONDS)
            }
        }
    }

    /// A value in the gauge's own unit.
    pub fn natural(self, value: f64) -> f64 {
        match self {
            Self::Overhead => 1.0 - (-value).exp(),
            Self::Decode => (-value).exp(),
            Self::Ttft | Self::TtftGap | Self::Rtf => value.exp(),
            Self::Compile => (value.exp() - COMPILE_OFFSET_SECONDS).max(0.0),
        }
    }

    /// A shift in value as a share: of speed lost, or of time added.
    pub fn share(self, shift: f64) -> f64 {
        match self {
            Self::Overhead | Self::Decode => 1.0 - (-shift).exp(),
            _ => shift.exp_m1(),
        }
    }

    /// The inverse of [`Self::share`].
    pub fn shift(self, share: f64) -> f64 {
        match self {
            Self::Overhead | Self::Decode => -(-share).ln_1p(),
            _ => share.ln_1p(),
        }
    }
}

fn value(figure: f64) -> Option<Reading> {
    (1e-9..1e9).contains(&figure).then(|| Reading::Value(figure.ln()))
}

fn stalled(arm: &ArmSummary) -> bool {
    many(arm.timeouts_during_output, arm)
}

fn silent(arm: &ArmSummary) -> bool {
    many(arm.timeouts_before_output, arm)
}

/// Once a quarter of the requests time out, the mean of the others flatters the server.
fn many(timeouts: u32, arm: &ArmSummary) -> bool {
    timeouts > 0 && timeouts.saturating_mul(3) >= arm.ok
}

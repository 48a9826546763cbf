//! What a round says of each signal.

use super::table::{LoadKind, Signal};
use crate::model::{ArmSummary, DAEMON_BURST, Kind, Round};
use crate::stats::mean;

pub const LOADS: usize = 3;
/// What a signal depended on in a round, in the order of its [`LoadKind`].
pub type Loads = [Option<f64>; LOADS];

/// Shares of the KV cache and the batch, and the odds of a stall, are counted in units of this share. It is about what
/// one request is worth.
const LOAD_UNIT: f64 = 0.05;
/// Stalls that take less of the time say nothing of other users.
pub const BUSY_STALLS: f64 = 0.04;
/// Keeps the odds of a stall finite.
pub const MAX_STALLS: f64 = 0.98;
pub const MAX_LOAD: f64 = 10_000.0;
/// No measurement is larger, or smaller than its inverse.
pub const MAX_FIGURE: f64 = 1e9;

/// What the rounds before one have shown.
#[derive(Clone, Copy, Default)]
pub struct Lately {
    /// The level of the signal's control. The round's own would share its error with the reading.
    pub control: Option<f64>,
    pub stall_ratio: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Value(f64),
    /// Slow, by an unknown amount.
    TimedOut,
}

impl Reading {
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Value(value) => Some(value),
            Self::TimedOut => None,
        }
    }
}

impl Signal {
    pub fn read(self, round: &Round) -> Option<Reading> {
        let (control, speech) = (&round.control, round.series.kind == Kind::Tts);
        let constrained = round.constrained.as_ref().filter(|_| round.enforced != Some(false));
        let difference = |seconds: f64| value(seconds.is_finite().then(|| seconds.max(0.0))? + self.traits().offset);
        match self {
            Self::Step | Self::Decode if speech => None,
            Self::Step | Self::Decode if stalled(control) => Some(Reading::TimedOut),
            Self::Step => value(control.step?.0),
            Self::Decode => value(control.tokens_per_second?.0.recip()),
            Self::Ttft if silent(control) => Some(Reading::TimedOut),
            Self::Ttft => value(control.ttft?.0),
            Self::Rtf if speech && stalled(control) => Some(Reading::TimedOut),
            Self::Rtf => value(round.speech?.rtf?),
            Self::Prefill => value(round.long_prompt?.cold_ttft?.0),
            Self::PrefixCache => value(round.long_prompt?.warm_ratio?),
            Self::FirstAudible => value(round.speech?.first_audible?.0),
            Self::LongerAudio => value(round.speech?.audio_per_character?.0),
            Self::ShorterAudio => value(round.speech?.audio_per_character?.0.recip()),
            Self::WordErrors => difference(round.speech?.word_error_ratio?),
            Self::Speculation => value(round.tokens_per_step?.recip()),
            Self::BatchOverhead => value(round.batch?.slowdown_at(DAEMON_BURST)),
            // Without a sound control, a slow constrained arm says nothing about the constraint.
            _ if stalled(control) || silent(control) => None,
            Self::StepOverhead | Self::Overhead if control.ok > 0 && constrained.is_some_and(stalled) => {
                Some(Reading::TimedOut)
            }
            Self::StepOverhead => round.overhead.and(value(constrained?.step?.0 / control.step?.0)),
            Self::Overhead => {
                // A file may give the overhead without the speeds.
                let speeds = control.tokens_per_second.zip(constrained.and_then(|arm| arm.tokens_per_second));
                let given = (1.0 - round.overhead?.ratio).recip();
                value(speeds.map_or(given, |(control, constrained)| control.0 / constrained.0))
            }
            Self::TtftGap if control.ok > 0 && constrained.is_some_and(silent) => Some(Reading::TimedOut),
            Self::TtftGap => value(constrained?.ttft?.0 / control.ttft?.0),
            Self::Compile => difference(round.costs.compile?.0),
            Self::CompileStall => difference(round.costs.compile_stall?.0),
            Self::Silence if !self.applies_to(round.series.kind) => None,
            Self::Silence => difference(round.longest_silence?.0 - constrained?.longest_stall.unwrap_or_default().0),
            Self::Growth => value(constrained?.slowing_ratio? / control.slowing_ratio?),
        }
    }

    pub fn loads(self, round: &Round, lately: Lately) -> Loads {
        let (load, running) = (&round.load, round.load.running_requests);
        // On an idle server, stalls are the engine's own.
        let share = mean(round.arms().filter_map(|(_, arm)| arm.stall_ratio));
        // One round's stalls are a small sample, and a batch outlasts the prefills that filled it.
        let share = share.map(|share| share.max(lately.stall_ratio.filter(|_| running.is_none()).unwrap_or_default()));
        let share =
            share.map(|share| if running == Some(0.0) { 0.0 } else { (share - BUSY_STALLS).clamp(0.0, MAX_STALLS) });
        let stalls = share.map(|share| share / (1.0 - share) / LOAD_UNIT);
        let speed = lately.control.map(|time| (-time).exp());
        let loads = match self.traits().load {
            LoadKind::None => [None; LOADS],
            LoadKind::Control => [speed, None, None],
            LoadKind::ControlAndBatch => [speed, running, running.map(|others| 1.0 / (1.0 + others) / LOAD_UNIT)],
            LoadKind::Running => [running, None, None],
            LoadKind::Batch => [running, load.kv_cache_ratio.map(|share| share / LOAD_UNIT), stalls],
            LoadKind::Queue => [running, load.waiting_requests, stalls],
        };
        loads.map(|load| load.filter(|load| *load >= 0.0).map(|load| load.min(MAX_LOAD)))
    }

    /// Whether these loads count the server's requests, and it is nearly a straight line in them.
    pub fn is_straight_in(self, loads: Loads) -> bool {
        match self.traits().load {
            LoadKind::ControlAndBatch => loads[1].is_some(),
            _ => self.differs_by_machine() && loads[0].is_some(),
        }
    }

    /// The standard error that the round itself gives for its reading.
    pub fn own_error(self, round: &Round) -> Option<f64> {
        let error = match self {
            Self::Step => round.control.step_error_ratio?,
            Self::StepOverhead => round.step_ratio_error()?,
            // What stalled the control may have stalled the other arm more, or less.
            Self::Overhead => -(-round.control.stall_ratio?.min(MAX_STALLS)).ln_1p(),
            Self::BatchOverhead => round.batch?.error_ratio?,
            _ => return None,
        };
        // A larger one says no less, and would give a weight too small to store.
        (error >= 0.0).then(|| error.min(10.0))
    }
}

fn value(figure: f64) -> Option<Reading> {
    (MAX_FIGURE.recip()..MAX_FIGURE).contains(&figure).then(|| Reading::Value(figure.ln()))
}

fn stalled(arm: &ArmSummary) -> bool {
    many(arm.timeouts_during_output, arm)
}

fn silent(arm: &ArmSummary) -> bool {
    many(arm.timeouts_before_output, arm)
}

/// Once a quarter of the requests time out, the mean of the others makes the server look faster than it is.
fn many(timeouts: u32, arm: &ArmSummary) -> bool {
    timeouts > 0 && timeouts.saturating_mul(3) >= arm.ok
}

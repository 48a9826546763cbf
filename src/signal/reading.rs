//! What a round says of each signal.

use super::{COMPILE_OFFSET_SECONDS, Signal};
use crate::model::{ArmSummary, DAEMON_BURST, Kind, Round};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Value(f64),
    /// Slow, by an unknown amount.
    TimedOut,
}

impl Signal {
    pub fn read(self, round: &Round) -> Option<Reading> {
        let (control, speech) = (&round.control, round.series.kind == Kind::Tts);
        let constrained = round.constrained.as_ref().filter(|_| round.enforced != Some(false));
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
            Self::Compile => {
                value(round.costs.compile.filter(|time| time.0.is_finite())?.0.max(0.0) + COMPILE_OFFSET_SECONDS)
            }
        }
    }

    /// The standard error that the round itself gives for its reading.
    pub fn own_error(self, round: &Round) -> Option<f64> {
        let error = match self {
            Self::Step => round.control.step_error_ratio?,
            Self::StepOverhead => round.step_ratio_error()?,
            Self::BatchOverhead => round.batch?.error_ratio?,
            _ => return None,
        };
        Some(error).filter(|error| error.is_finite())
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

/// Once a quarter of the requests time out, the mean of the others makes the server look faster than it is.
fn many(timeouts: u32, arm: &ArmSummary) -> bool {
    timeouts > 0 && timeouts.saturating_mul(3) >= arm.ok
}

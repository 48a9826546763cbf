//! The figures that are watched, each declared once, as a logarithm that grows as the server gets slower. The daemon
//! and the gate both judge by this table.

mod reading;

use serde::{Deserialize, Serialize};

pub use self::reading::Reading;
use crate::model::{Cause, Kind, SignalGroup};

/// Rounds that a series needs for a baseline by itself.
pub const LEARNING_ROUNDS: usize = 30;
/// Identical machines differ in speed by up to this logarithm.
pub const MACHINE_SHIFT: f64 = 0.06;
/// A compile time is a difference, so it can be zero or less. So many seconds are added before its logarithm is taken.
const COMPILE_OFFSET_SECONDS: f64 = 0.05;
/// No one feels a first token that is this many seconds later.
const LEAST_DELAY_SECONDS: f64 = 0.010;
/// A warm TTFT must rise by this share of the cold one to matter.
const LEAST_WARM_RISE: f64 = 0.15;

/// Its name is part of the saved state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// The control's step time.
    Step,
    /// The control's mean speed, which shows pauses and serves where there are no step times.
    Decode,
    /// A constrained burst's step time over a free one's, scaled to the daemon's largest burst.
    BatchOverhead,
    /// The constrained arm's step time over the control's.
    StepOverhead,
    /// The same of their mean times.
    Overhead,
    Ttft,
    /// The constrained arm's TTFT over the control's.
    TtftGap,
    Rtf,
    Compile,
    /// The TTFT of a long prompt that the server has not seen.
    Prefill,
    /// That prompt's warm TTFT divided by its cold TTFT.
    PrefixCache,
    FirstAudible,
    /// Seconds of audio for a character, and the inverse of that.
    LongerAudio,
    ShorterAudio,
}

/// What a signal means, and what is assumed of it until its own history says more.
pub struct Traits {
    pub group: Option<SignalGroup>,
    /// Its name in the gate's table.
    pub label: &'static str,
    pub gating: Gating,
    /// What got slower, in a sentence.
    pub subject: &'static str,
    pub scale: Scale,
    /// The signal that this one is measured against, and the share of a gain there that excuses a loss here.
    pub control: Option<(Signal, f64)>,
    /// The signal of mean times that this one of step times improves on.
    pub mean: Option<Signal>,
    pub load: LoadKind,
    pub shape: Shape,
    /// How far its level may drift unseen on the first day, with the load known.
    pub early_drift: f64,
    /// The same where there is no measure of the load, so that the day's traffic is part of the drift.
    pub early_blind_drift: f64,
    /// The same on a server whose step has jumped as a CPU's does.
    pub early_cpu_drift: f64,
    /// With the load known, no more drift than this is excused, so that half the speed is never normal.
    pub most_drift: f64,
    /// The noise that it may have on a machine of its own.
    pub steady_noise: f64,
    /// The further noise that each unit of the logarithm of load explains.
    pub noise_per_load: f64,
    /// Whether a regression is about as large in each round, so that a far worse round must have been an outlier.
    pub keeps_size: bool,
    /// A round that is this many standard deviations off is left out of the baseline. Others are only clipped.
    pub outlier_noises: f64,
    /// A round with a larger error of its own is unsure, however many are like it, and starts no baseline.
    pub useless_error: f64,
    /// No smaller change matters, whatever the options say.
    pub least_change: f64,
    /// No fewer rounds raise or end an alarm. Unpaired signals need more, as a passing stall reaches them.
    pub least_rounds: f64,
    /// The rounds of a first baseline, without help from other workloads.
    pub learning_rounds: usize,
}

/// What is assumed of a curve where it has no rounds, in the logarithms of value and load.
#[derive(Clone, Copy)]
pub struct Shape {
    pub slope: f64,
    pub slope_std_error: f64,
    /// How far it may leave a straight line, one unit of load away.
    pub bend: f64,
}

/// How the gate judges a signal.
#[derive(Clone, Copy)]
pub enum Gating {
    /// A pass must rule out a loss. The gate has a fit of its own for it.
    Required,
    /// A loss that is shown fails, and one that is suspected holds up the pass. `needs` says what it takes to measure.
    IfSuspected { needs: &'static str },
}

/// How a signal's values and changes are put to the user.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// Tokens a second, and the share of them lost.
    Speed,
    /// 1 − a ratio of speeds, and the share of speed lost. Where the load is unknown, its control is used instead.
    Overhead,
    /// Seconds or a ratio of them, and the share added.
    Time,
}

/// Which of the server's own metrics affect a signal.
#[derive(Clone, Copy, PartialEq)]
pub enum LoadKind {
    None,
    Running,
    RunningAndKvCache,
    /// A queue delays only the first output.
    RunningAndWaiting,
}

const DECODE: Traits = Traits {
    group: Some(SignalGroup::Decode),
    label: "speed with pauses",
    gating: Gating::IfSuspected { needs: "both servers must be idle, and say so, for a pause to be their own" },
    subject: "decoding",
    scale: Scale::Speed,
    control: None,
    mean: None,
    load: LoadKind::Running,
    shape: Shape { slope: 0.3, slope_std_error: 0.25, bend: 0.12 },
    early_drift: 0.025,
    early_blind_drift: 0.11,
    early_cpu_drift: 0.0,
    most_drift: 0.105,
    steady_noise: 0.022,
    noise_per_load: 0.007,
    keeps_size: true,
    outlier_noises: f64::INFINITY,
    useless_error: f64::INFINITY,
    least_change: 0.0,
    least_rounds: 5.0,
    learning_rounds: LEARNING_ROUNDS,
};

const STEP: Traits = Traits {
    label: "step time",
    gating: Gating::Required,
    mean: Some(Signal::Decode),
    load: LoadKind::RunningAndKvCache,
    // The running requests and the KV cache each have this slope.
    shape: Shape { slope: 0.15, slope_std_error: 0.2, bend: 0.08 },
    early_drift: 0.018,
    early_cpu_drift: 0.05,
    // The masks of the other requests in the batch are part of the step, and come and go with them.
    noise_per_load: 0.016,
    keeps_size: false,
    ..DECODE
};

const OVERHEAD: Traits = Traits {
    group: Some(SignalGroup::Overhead),
    label: "overhead",
    gating: Gating::Required,
    subject: "constrained decoding",
    scale: Scale::Overhead,
    control: Some((Signal::Decode, 0.5)),
    shape: Shape { slope: -0.03, slope_std_error: 0.06, bend: 0.03 },
    early_drift: 0.008,
    steady_noise: 0.06,
    least_rounds: 4.0,
    ..DECODE
};

/// The control's step says more of the batch that the round met than the server's metrics do.
const STEP_OVERHEAD: Traits = Traits {
    control: Some((Signal::Step, 0.0)),
    mean: Some(Signal::Overhead),
    load: LoadKind::None,
    early_drift: 0.004,
    // A CPU that changes speed between the arms gives a ratio far from all others, in either direction.
    outlier_noises: 5.0,
    useless_error: 0.12,
    ..OVERHEAD
};

/// A burst holds thousands of steps, so two say as much as many lone rounds. The time of a mask does not follow the
/// load, so that is what tells a regression from a change of load.
const BATCH_OVERHEAD: Traits = Traits {
    group: Some(SignalGroup::BatchOverhead),
    label: "burst overhead",
    subject: "constrained decoding in a burst",
    control: Some((Signal::Step, 0.0)),
    load: LoadKind::None,
    least_change: 0.12,
    least_rounds: 2.0,
    learning_rounds: 2,
    ..OVERHEAD
};

const TTFT: Traits = Traits {
    group: Some(SignalGroup::Ttft),
    label: "first output",
    gating: Gating::IfSuspected { needs: "it was not measured on both sides" },
    subject: "the first output",
    scale: Scale::Time,
    control: None,
    mean: None,
    load: LoadKind::RunningAndWaiting,
    shape: Shape { slope: 0.4, slope_std_error: 0.4, bend: 0.2 },
    early_drift: 0.05,
    early_blind_drift: 0.14,
    early_cpu_drift: 0.0,
    most_drift: f64::INFINITY,
    steady_noise: 0.15,
    noise_per_load: 0.007,
    keeps_size: true,
    outlier_noises: f64::INFINITY,
    useless_error: f64::INFINITY,
    least_change: 0.1,
    least_rounds: 6.0,
    learning_rounds: LEARNING_ROUNDS,
};

const TTFT_GAP: Traits = Traits {
    label: "first constrained token",
    subject: "the first constrained token",
    control: Some((Signal::Ttft, 0.8)),
    shape: Shape { slope: 0.0, slope_std_error: 0.25, bend: 0.1 },
    early_blind_drift: 0.1,
    steady_noise: 0.2,
    least_change: 0.2,
    least_rounds: 5.0,
    ..TTFT
};

const RTF: Traits = Traits {
    group: Some(SignalGroup::Rtf),
    label: "real-time factor",
    gating: Gating::Required,
    subject: "speech",
    scale: Scale::Time,
    load: LoadKind::RunningAndWaiting,
    ..DECODE
};

const COMPILE: Traits = Traits {
    group: None,
    label: "compile time",
    gating: Gating::IfSuspected { needs: "it needs a probe with compile_time = true" },
    subject: "compiling a new constraint",
    control: None,
    load: LoadKind::Running,
    ..TTFT_GAP
};

const OF_LONG_PROMPT: Gating = Gating::IfSuspected { needs: "it needs a workload with long_prompt_tokens" };

const PREFILL: Traits = Traits {
    group: Some(SignalGroup::Prefill),
    label: "prefill",
    gating: OF_LONG_PROMPT,
    subject: "prefill of a long prompt",
    ..TTFT
};

/// Behind a balancer only some rounds miss the cache, so a regression does not keep its size.
const PREFIX_CACHE: Traits = Traits {
    group: Some(SignalGroup::PrefixCache),
    label: "prefix cache",
    gating: OF_LONG_PROMPT,
    subject: "the prefix cache",
    control: None,
    keeps_size: false,
    least_change: 0.3,
    ..TTFT_GAP
};

const FIRST_AUDIBLE: Traits =
    Traits { group: Some(SignalGroup::FirstAudible), label: "first sound", subject: "the first sound", ..TTFT };

/// Load does not affect it.
const LONGER_AUDIO: Traits = Traits {
    group: Some(SignalGroup::AudioLength),
    label: "longer audio",
    subject: "the audio",
    load: LoadKind::None,
    early_blind_drift: 0.02,
    least_change: 0.15,
    least_rounds: 4.0,
    ..TTFT
};

const SHORTER_AUDIO: Traits = Traits { label: "shorter audio", scale: Scale::Speed, ..LONGER_AUDIO };

impl Signal {
    /// A control comes before what is measured against it, and a group's main signal before its others.
    pub const ALL: [Self; 14] = [
        Self::Step,
        Self::Decode,
        Self::BatchOverhead,
        Self::StepOverhead,
        Self::Overhead,
        Self::Ttft,
        Self::Compile,
        Self::TtftGap,
        Self::Rtf,
        Self::Prefill,
        Self::PrefixCache,
        Self::FirstAudible,
        Self::LongerAudio,
        Self::ShorterAudio,
    ];

    pub fn traits(self) -> &'static Traits {
        match self {
            Self::Step => &STEP,
            Self::Decode => &DECODE,
            Self::StepOverhead => &STEP_OVERHEAD,
            Self::BatchOverhead => &BATCH_OVERHEAD,
            Self::Overhead => &OVERHEAD,
            Self::Ttft => &TTFT,
            Self::TtftGap => &TTFT_GAP,
            Self::Rtf => &RTF,
            Self::Compile => &COMPILE,
            Self::Prefill => &PREFILL,
            Self::PrefixCache => &PREFIX_CACHE,
            Self::FirstAudible => &FIRST_AUDIBLE,
            Self::LongerAudio => &LONGER_AUDIO,
            Self::ShorterAudio => &SHORTER_AUDIO,
        }
    }

    /// The signals of a group, its main one first.
    pub fn of(group: SignalGroup) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |signal| signal.traits().group == Some(group))
    }

    /// What its alarm is evidence of.
    pub fn cause(self) -> Cause {
        self.traits().group.filter(|_| self != Self::TtftGap).map_or(Cause::CompileSlower, SignalGroup::cause)
    }

    /// Whether a workload of this kind can give it.
    pub fn applies_to(self, kind: Kind) -> bool {
        match self {
            Self::Ttft => true,
            Self::Rtf | Self::FirstAudible | Self::LongerAudio | Self::ShorterAudio => kind == Kind::Tts,
            Self::Step | Self::Decode | Self::Prefill | Self::PrefixCache => kind != Kind::Tts,
            _ => kind.is_constrained(),
        }
    }

    /// The least shift that matters. `min_change` is the user's share, and `usual` gives any signal's usual value.
    pub fn least_shift(self, min_change: f64, usual: impl Fn(Self) -> Option<f64>) -> f64 {
        let felt = match self.traits().group {
            Some(SignalGroup::Ttft | SignalGroup::FirstAudible) => {
                usual(Self::Ttft).map(|ttft| LEAST_DELAY_SECONDS / ttft.exp())
            }
            Some(SignalGroup::PrefixCache) => usual(self).map(|ratio| LEAST_WARM_RISE / ratio.exp()),
            _ => None,
        };
        self.shift(min_change.max(self.traits().least_change)).max(felt.map_or(0.0, f64::ln_1p))
    }

    /// The signals whose alarms are the evidence for a cause.
    pub fn showing(cause: Cause) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |signal| signal.cause() == cause)
    }

    /// The signal that this one is measured against.
    pub fn control(self) -> Option<Self> {
        Some(self.traits().control?.0)
    }

    /// Whether a lasting change in the other direction is a gain, and so becomes normal.
    pub fn can_improve(self) -> bool {
        self.traits().group != Some(SignalGroup::AudioLength)
    }

    /// Whether it is a plain speed, in which like machines differ by a few percent.
    pub fn differs_by_machine(self) -> bool {
        matches!(self.traits().group, Some(SignalGroup::Decode | SignalGroup::Rtf))
    }

    /// A value in the signal's own unit.
    pub fn natural(self, value: f64) -> f64 {
        match self.traits().scale {
            Scale::Overhead => 1.0 - (-value).exp(),
            Scale::Speed => (-value).exp(),
            Scale::Time if self == Self::Compile => (value.exp() - COMPILE_OFFSET_SECONDS).max(0.0),
            Scale::Time => value.exp(),
        }
    }

    /// A shift in value as a share: of speed lost, or of time added.
    pub fn share(self, shift: f64) -> f64 {
        if self.traits().scale == Scale::Time { shift.exp_m1() } else { 1.0 - (-shift).exp() }
    }

    /// The inverse of [`Self::share`].
    pub fn shift(self, share: f64) -> f64 {
        if self.traits().scale == Scale::Time { share.ln_1p() } else { -(-share).ln_1p() }
    }
}

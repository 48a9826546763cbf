//! What each signal means, what it causes, and what is assumed of it.

use serde::{Deserialize, Serialize};

use crate::model::{Cause, Kind, SignalGroup};

/// Rounds that a series needs for a baseline by itself.
pub const LEARNING_ROUNDS: usize = 30;
/// The rounds that most signals need for an alarm.
pub const MIN_ROUNDS: f64 = 4.0;
/// One burst may have met a long stall.
const MIN_BURSTS: usize = 2;
/// With fewer tokens a step, a server does not speculate.
const MIN_SPECULATION: f64 = 1.15;
/// No one feels a first token that is this many seconds later.
const MIN_DELAY_SECONDS: f64 = 0.010;
/// A warm TTFT must rise by this share of the cold one to matter.
const MIN_WARM_RISE: f64 = 0.15;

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
    /// Steps for each token.
    Speculation,
    /// The part of the longest silence in which tokens were made and held back.
    Silence,
    /// How much the constrained arm slows along its answer, over the same of the control.
    Growth,
    /// The time that a plain request loses while new constraints compile.
    CompileStall,
    WordErrors,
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
    /// A difference of times can be zero or less. So many seconds are added before its logarithm is taken.
    pub offset: f64,
    /// Whether the daemon judges it, besides the gate.
    pub is_watched: bool,
    /// The signal that this one is measured against.
    pub control: Option<Signal>,
    /// The signal of mean times that this one of step times improves on.
    pub mean: Option<Signal>,
    pub load: LoadKind,
    /// Priors: the share by which it grows for each share more load, and its standard deviations of noise and drift.
    elasticity: f64,
    pub noise: f64,
    pub drift: f64,
    /// A round's own error comes from many steps, so it can stand as the prior on the noise.
    pub measures_own_noise: bool,
    /// No smaller change matters, whatever the options say.
    pub min_change: f64,
    /// No fewer rounds raise or end an alarm.
    pub min_rounds: f64,
    /// The rounds of a first baseline, without help from other workloads.
    pub learning_rounds: usize,
}

/// How the gate judges a signal.
#[derive(Clone, Copy)]
pub enum Gating {
    /// A pass must rule out a loss. `rollout/figures.rs` has a row for each of these.
    Required,
    /// Its signal of step times stands for it.
    ByStep,
    /// A loss that is shown fails, and one that is suspected holds up the pass. `needs` says what it takes to measure.
    IfSuspected { needs: &'static str },
}

/// How a signal's values and changes are put to the user.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// Tokens a second, and the share of them lost.
    Speed,
    /// 1 − a ratio of speeds, and the share of speed lost.
    Overhead,
    /// Seconds or a ratio of them, and the share added.
    Time,
}

/// What a signal depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum LoadKind {
    None,
    /// The speed of its control, since a constraint's fixed cost is a larger share of a quicker step.
    Control,
    /// That, the running requests, and the probe's share of the batch. Mean speeds say little of the batch by themselves.
    ControlAndBatch,
    Running,
    /// The running requests, the KV cache and the stalls.
    Batch,
    /// The running and waiting requests, and the stalls.
    Queue,
}

const DECODE: Traits = Traits {
    group: Some(SignalGroup::Decode),
    label: "speed with pauses",
    gating: Gating::IfSuspected { needs: "the servers must be idle for a pause to be their own" },
    subject: "decoding",
    scale: Scale::Speed,
    offset: 0.0,
    is_watched: true,
    control: None,
    mean: None,
    load: LoadKind::Running,
    elasticity: 0.2,
    noise: 0.02,
    drift: 0.02,
    measures_own_noise: false,
    min_change: 0.0,
    min_rounds: MIN_ROUNDS,
    learning_rounds: LEARNING_ROUNDS,
};

const STEP: Traits = Traits {
    label: "step time",
    gating: Gating::Required,
    mean: Some(Signal::Decode),
    load: LoadKind::Batch,
    ..DECODE
};

const OVERHEAD: Traits = Traits {
    group: Some(SignalGroup::Overhead),
    label: "overhead",
    gating: Gating::ByStep,
    subject: "constrained decoding",
    scale: Scale::Overhead,
    control: Some(Signal::Decode),
    load: LoadKind::ControlAndBatch,
    elasticity: 0.05,
    drift: 0.005,
    ..DECODE
};

const STEP_OVERHEAD: Traits = Traits {
    gating: Gating::Required,
    control: Some(Signal::Step),
    mean: Some(Signal::Overhead),
    load: LoadKind::Control,
    ..OVERHEAD
};

/// A burst holds thousands of steps, so two say as much as many lone rounds. The time of a mask does not follow the
/// load, so that is what tells a regression from a change of load.
const BATCH_OVERHEAD: Traits = Traits {
    group: Some(SignalGroup::BatchOverhead),
    label: "burst overhead",
    subject: "constrained decoding in a burst",
    mean: None,
    load: LoadKind::None,
    measures_own_noise: true,
    min_change: 0.12,
    min_rounds: MIN_BURSTS as f64,
    learning_rounds: MIN_BURSTS,
    ..STEP_OVERHEAD
};

const TTFT: Traits = Traits {
    group: Some(SignalGroup::Ttft),
    label: "first output",
    gating: Gating::IfSuspected { needs: "it was not measured on both sides" },
    subject: "the first output",
    scale: Scale::Time,
    load: LoadKind::Queue,
    elasticity: 0.35,
    noise: 0.15,
    drift: 0.05,
    min_change: 0.1,
    // One prefill ahead of a request moves it far.
    min_rounds: 6.0,
    ..DECODE
};

const TTFT_GAP: Traits = Traits {
    label: "first constrained token",
    subject: "the first constrained token",
    control: Some(Signal::Ttft),
    load: LoadKind::Control,
    min_change: 0.2,
    ..TTFT
};

const RTF: Traits = Traits {
    group: Some(SignalGroup::Rtf),
    label: "real-time factor",
    gating: Gating::Required,
    subject: "speech",
    scale: Scale::Time,
    load: LoadKind::Queue,
    ..DECODE
};

const COMPILE: Traits = Traits {
    group: None,
    label: "compile time",
    gating: Gating::IfSuspected { needs: "it needs a probe with compile_time = true" },
    subject: "compiling a new constraint",
    offset: 0.05,
    control: None,
    load: LoadKind::Running,
    min_rounds: MIN_ROUNDS,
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

const PREFIX_CACHE: Traits = Traits {
    group: Some(SignalGroup::PrefixCache),
    label: "prefix cache",
    gating: OF_LONG_PROMPT,
    subject: "the prefix cache",
    load: LoadKind::Queue,
    min_change: 0.3,
    offset: 0.0,
    ..COMPILE
};

const FIRST_AUDIBLE: Traits =
    Traits { group: Some(SignalGroup::FirstAudible), label: "first sound", subject: "the first sound", ..TTFT };

const LONGER_AUDIO: Traits = Traits {
    group: Some(SignalGroup::AudioLength),
    label: "longer audio",
    gating: TTFT.gating,
    subject: "the audio",
    scale: Scale::Time,
    load: LoadKind::None,
    min_change: 0.15,
    ..DECODE
};

const SHORTER_AUDIO: Traits = Traits { label: "shorter audio", scale: Scale::Speed, ..LONGER_AUDIO };

const SPECULATION: Traits = Traits {
    group: Some(SignalGroup::TokensPerStep),
    label: "tokens a step",
    gating: Gating::IfSuspected { needs: "the old server was not seen to speculate" },
    subject: "speculative decoding",
    elasticity: 0.05,
    min_change: 0.08,
    ..DECODE
};

/// Any less than its offset is no silence that a reader minds.
const SILENCE: Traits = Traits {
    label: "longest silence",
    gating: TTFT.gating,
    subject: "the longest silence",
    offset: 0.25,
    load: LoadKind::None,
    min_change: 1.0,
    // No other workload helps it to learn, and it has little noise.
    learning_rounds: 12,
    ..COMPILE
};

/// It takes a long answer to show, and the daemon sees its cost as overhead.
const GROWTH: Traits = Traits {
    label: "growth along the answer",
    gating: Gating::IfSuspected { needs: "it needs answers of 24 chunks" },
    subject: "the end of an answer",
    offset: 0.0,
    is_watched: false,
    noise: 0.05,
    min_change: 0.2,
    ..SILENCE
};

const COMPILE_STALL: Traits = Traits {
    label: "stall of a cold burst",
    gating: Gating::IfSuspected { needs: "only the gate's default workloads measure it, on a server of your own" },
    subject: "a request beside new constraints",
    is_watched: false,
    ..SILENCE
};

/// A transcriber mishears a few words of sound speech. The least rise is 7 points from none, and 10 from 4%.
const WORD_ERRORS: Traits = Traits {
    group: Some(SignalGroup::WordErrors),
    label: "word errors",
    gating: Gating::IfSuspected { needs: "it needs a transcribe_url that answers" },
    subject: "the share of wrong words",
    offset: 0.1,
    noise: 0.15,
    min_change: 0.7,
    ..LONGER_AUDIO
};

impl Signal {
    /// A control comes before what is measured against it, and a group's main signal before its others.
    pub const ALL: [Self; 19] = [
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
        Self::Speculation,
        Self::Silence,
        Self::Growth,
        Self::CompileStall,
        Self::WordErrors,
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
            Self::Speculation => &SPECULATION,
            Self::Silence => &SILENCE,
            Self::Growth => &GROWTH,
            Self::CompileStall => &COMPILE_STALL,
            Self::WordErrors => &WORD_ERRORS,
        }
    }

    /// The signals of a group, its main one first.
    pub fn of(group: SignalGroup) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |signal| signal.traits().group == Some(group))
    }

    /// What its alarm is evidence of.
    pub fn cause(self) -> Cause {
        match (self, self.traits().group) {
            (Self::Silence, _) => Cause::OutputHeldBack,
            (Self::Growth, _) => Cause::ConstraintsSlower,
            (Self::TtftGap, _) | (_, None) => Cause::CompileSlower,
            (_, Some(group)) => group.cause(),
        }
    }

    /// Whether a server with this usual value has anything of it to lose.
    pub fn matters_at(self, value: f64) -> bool {
        self != Self::Speculation || self.natural(value) >= MIN_SPECULATION
    }

    /// Whether a workload of this kind can give it.
    pub fn applies_to(self, kind: Kind) -> bool {
        match self {
            Self::Ttft => true,
            Self::Rtf | Self::FirstAudible | Self::LongerAudio | Self::ShorterAudio | Self::WordErrors => {
                kind == Kind::Tts
            }
            Self::Step | Self::Decode | Self::Prefill | Self::PrefixCache | Self::Speculation => kind != Kind::Tts,
            Self::Silence => kind == Kind::ToolCall,
            _ => kind.is_constrained(),
        }
    }

    /// The least shift that matters. `min_change` is the user's share, and `usual` gives any signal's usual value.
    pub fn min_shift(self, min_change: f64, usual: impl Fn(Self) -> Option<f64>) -> f64 {
        let felt = match self.traits().group {
            Some(SignalGroup::Ttft | SignalGroup::FirstAudible) => {
                usual(Self::Ttft).map(|ttft| MIN_DELAY_SECONDS / ttft.exp())
            }
            Some(SignalGroup::PrefixCache) => usual(self).map(|ratio| MIN_WARM_RISE / ratio.exp()),
            _ => None,
        };
        self.shift(min_change.max(self.traits().min_change)).max(felt.map_or(0.0, f64::ln_1p))
    }

    /// The signals whose alarms are the evidence for a cause.
    pub fn showing(cause: Cause) -> impl Iterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(move |signal| signal.cause() == cause)
    }

    /// The prior elasticity at this level. A constraint's cost lies between a fixed time and a fixed share.
    pub fn elasticity(self, level: f64) -> f64 {
        let of_cost = if self.follows_control() { -(-level).exp_m1() / 2.0 } else { 0.0 };
        self.traits().elasticity.max(of_cost)
    }

    /// Whether its first load is the speed of its control.
    pub fn follows_control(self) -> bool {
        matches!(self.traits().load, LoadKind::Control | LoadKind::ControlAndBatch)
    }

    /// Whether its first load is the server's other requests.
    pub fn follows_traffic(self) -> bool {
        self.traits().load != LoadKind::None && !self.follows_control()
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
            Scale::Time => (value.exp() - self.traits().offset).max(0.0),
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

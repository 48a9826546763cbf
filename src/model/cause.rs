//! What can be wrong with a replica. One table says of each cause when it pages, and what to do about it.

use super::{SignalGroup, spelled_enum};

spelled_enum! {
    pub enum Cause {
        ConstraintsSlower = "constraints_slower",
        DecodingSlower = "decoding_slower",
        Busy = "busy",
        CompileSlower = "compile_slower",
        /// The server's CPU is saturated while its GPU waits.
        CpuSaturated = "cpu_saturated",
        /// The GPU is busy while constrained throughput is far under that of free text.
        GpuInefficient = "gpu_inefficient",
        NotEnforced = "not_enforced",
        ProberStarved = "prober_starved",
        FirstTokenLater = "first_token_later",
        SpeechSlower = "speech_slower",
        /// One replica is slower than its peers.
        SlowReplica = "slow_replica",
        /// Constraints cost more than they did with the model that this one replaced.
        ModelSlower = "model_slower",
        MoreBadAnswers = "more_bad_answers",
        PrefillSlower = "prefill_slower",
        PrefixCacheLost = "prefix_cache_lost",
        /// The same text gives longer or shorter audio than it did.
        AudioLengthChanged = "audio_length_changed",
        /// A server that answers fails a workload's requests.
        RequestsFailing = "requests_failing",
        /// Its queue stays long.
        Overloaded = "overloaded",
        /// Fewer draft tokens are accepted.
        SpeculationWorse = "speculation_worse",
        /// A parser keeps output back that it used to stream.
        OutputHeldBack = "output_held_back",
    }
}

/// When a finding pages. What has always been so is worth knowing, but not worth waking anyone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paging {
    Always,
    /// While a speed of the same workload has regressed.
    WithAlarm,
    OnceEnforced,
    UnlessAccepted,
    /// Never, and it makes a ticket.
    Warning,
    Never,
}

/// Who must show a cause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quorum {
    AnyWorkload,
    /// It is of the whole server, so most workloads must show it, or most of those of one API.
    MostWorkloads,
}

pub struct CauseRow {
    pub paging: Paging,
    pub quorum: Quorum,
    advice: &'static str,
}

impl Cause {
    pub fn row(self) -> CauseRow {
        use Paging::{Always, Never, OnceEnforced, UnlessAccepted, Warning, WithAlarm};
        use Quorum::{AnyWorkload, MostWorkloads};
        let (paging, quorum, advice) = match self {
            Self::ConstraintsSlower => (
                Always,
                AnyWorkload,
                "Look for a change of grammar engine or CPU limit. Flatten the schema, give the server more CPU, \
                 or move structured traffic to its own replicas.",
            ),
            Self::DecodingSlower => (
                Always,
                MostWorkloads,
                "Look for a change of version, flags or hardware, and for throttling. If production sends \
                 constrained requests, a slower grammar engine slows every request: move them to their own \
                 replicas.",
            ),
            Self::Busy => {
                (Never, MostWorkloads, "The load explains the latency. Add replicas or shed traffic if it lasts.")
            }
            Self::CompileSlower => (
                Always,
                AnyWorkload,
                "Reuse schemas so that the server's grammar cache keeps them, flatten them, or give the server \
                 more CPU.",
            ),
            Self::CpuSaturated => {
                (WithAlarm, AnyWorkload, "Give the server more CPU, or flatten the schemas so that masks cost less.")
            }
            Self::GpuInefficient => {
                (WithAlarm, AnyWorkload, "Flatten the schema, or move structured traffic to its own replicas.")
            }
            Self::NotEnforced => (
                OnceEnforced,
                AnyWorkload,
                "Answers may break their schema. Run `decodewatch audit` on your schemas. Check the server's \
                 structured-output options, any gateway that may drop the field, and the target's `backend`.",
            ),
            Self::ProberStarved => {
                (Never, AnyWorkload, "Give decodewatch more CPU, or probe less. It cannot see regressions meanwhile.")
            }
            Self::FirstTokenLater => (
                Always,
                MostWorkloads,
                "Look at prefix caching, prefill settings, and any proxy or network hop in front of the server.",
            ),
            Self::MoreBadAnswers => (
                Always,
                AnyWorkload,
                "Read the last bad answer. Look for a change of the model, its chat template, or the server's \
                 tool or reasoning parser.",
            ),
            Self::PrefillSlower => (
                Always,
                AnyWorkload,
                "Look for a change of version, attention backend, chunked prefill or batch token limit.",
            ),
            Self::PrefixCacheLost => (
                Always,
                AnyWorkload,
                "Check that prefix caching is on, that the router still sends one prefix to one replica, and that \
                 the KV cache is not full.",
            ),
            Self::AudioLengthChanged => (
                Warning,
                AnyWorkload,
                "Listen to a reply: the model may drop or repeat words. Check the voice, its speed and the sample \
                 rate.",
            ),
            Self::SpeechSlower => {
                (Always, MostWorkloads, "Look for a change of voice, version or hardware, and for throttling.")
            }
            Self::SlowReplica => (
                WithAlarm,
                MostWorkloads,
                "Compare its node, limits and version with those of its peers; restart or drain it.",
            ),
            Self::RequestsFailing => (
                UnlessAccepted,
                AnyWorkload,
                "Read the last failure, and repeat its request. Check the server's tool and reasoning parsers, its \
                 structured-output options, and the key.",
            ),
            Self::Overloaded => (
                Always,
                AnyWorkload,
                "Add replicas or shed traffic. If the traffic is as usual, look for a lower limit on running \
                 requests or a smaller KV cache.",
            ),
            Self::SpeculationWorse => (
                Always,
                AnyWorkload,
                "Check that speculative decoding is still on, and that the draft model fits the model and its \
                 quantization.",
            ),
            Self::OutputHeldBack => (
                Always,
                AnyWorkload,
                "Look for a change of the server's tool parser or version. Clients may time out on a long argument.",
            ),
            Self::ModelSlower => (
                Warning,
                AnyWorkload,
                "Compare the two models' tokenizers and grammar engines. If the cost is intended, run \
                 `decodewatch baseline accept`.",
            ),
        };
        CauseRow { paging, quorum, advice }
    }

    pub fn advice(self, is_of_speech: bool) -> &'static str {
        match self {
            Self::MoreBadAnswers if is_of_speech => {
                "Repeat the request, and listen to it. Look for a change of the model, the voice, the text normaliser \
                 or the sample rate. If it sounds right, look at the transcriber."
            }
            Self::FirstTokenLater if is_of_speech => {
                "Look for silence at the start of the audio, a larger first chunk, and any proxy or network hop in \
                 front of the server."
            }
            Self::RequestsFailing if is_of_speech => {
                "Read the last failure, and repeat its request. Check the voice, the audio format and the key."
            }
            _ => self.row().advice,
        }
    }

    /// The signals whose regressions are the evidence for it.
    pub fn evidence(self) -> impl Iterator<Item = SignalGroup> + Clone {
        SignalGroup::ALL.iter().copied().filter(move |group| group.cause() == self)
    }
}

spelled_enum! {
    /// Why an alarm does not page.
    pub enum NoPage {
        Warning = "warning",
        Minority = "minority",
        Effect = "effect",
        AwaitsBurst = "awaits_burst",
        Queue = "queue",
        Unconfirmed = "unconfirmed",
    }
}

impl NoPage {
    /// Follows "because".
    pub fn words(self) -> &'static str {
        match self {
            Self::Warning => "its finding is a warning",
            Self::Minority => "most other workloads do not show it",
            Self::Effect => "it follows from another finding, which pages",
            Self::AwaitsBurst => "slower masks may cause it, which the next burst will show",
            Self::Queue => "the server's queue explains it",
            Self::Unconfirmed => "the latest rounds did not show it",
        }
    }
}

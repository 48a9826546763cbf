//! One workload's requests, in both arms, on one replica, summed up.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Arm, Batch, NoBatch, Outcome, Seconds, Series, TokensPerSecond, TrafficLine, Users, spelled_enum};

/// What the history keeps and the detector reads. What was not measured is `None`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// When it ended.
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub series: Series,
    /// A digest of the workload, model and probe settings. Rounds of different set-ups do not compare.
    pub setup: String,
    /// The same without the model. It is not stored.
    #[serde(skip)]
    pub requests_digest: Option<u64>,
    pub model: Option<String>,
    /// The replica's label of that name.
    pub revision: Option<String>,
    /// That label is the target's own, as in a sidecar, which will never see another revision. It is not stored.
    #[serde(skip)]
    pub is_of_sidecar: bool,
    /// Of its own schema, or of the built-in set. They are not stored.
    #[serde(skip)]
    pub keywords: super::HeldKeywords,
    /// Of its request that says most: one that failed, one of a burst, or the slowest. It is not stored.
    #[serde(skip)]
    pub trace_id: Option<Box<str>>,
    /// The words that its worst reply got wrong. They are not stored.
    #[serde(skip)]
    pub word_errors: Option<Box<str>>,
    pub server_version: Option<String>,
    /// The servers behind a gateway that answered, where it says so.
    pub answered_by: Option<String>,
    /// This and the next are what the replies say of the server.
    pub answering_model: Option<String>,
    pub fingerprint: Option<String>,
    /// By the server's count, for a request that is the same in every round.
    pub prompt_tokens: Option<f64>,
    /// This and the next are of the constrained arm, where there is one. This is over 1 where the server speculates.
    pub tokens_per_step: Option<f64>,
    /// The longest wait for more output that each of its replies had, held-back tokens included.
    #[serde(rename = "longest_silence_seconds")]
    pub longest_silence: Option<Seconds>,
    pub control: ArmSummary,
    /// Text and speech have no such arm.
    pub constrained: Option<ArmSummary>,
    pub overhead: Option<Overhead>,
    pub no_overhead: Option<NoOverhead>,
    /// Only some rounds have a burst. `no_batch` says why a round that should have had one has no figures.
    pub batch: Option<Batch>,
    pub no_batch: Option<NoBatch>,
    /// Answers that were sound alone, and bad in two constrained bursts in a row.
    pub batch_bad_answers: Option<f64>,
    /// The latest verdict on whether the server enforces this constraint.
    pub enforced: Option<bool>,
    pub costs: Costs,
    #[serde(default)]
    pub answers: Answers,
    pub long_prompt: Option<LongPrompt>,
    pub speech: Option<SpeechSummary>,
    pub load: Load,
    /// This and the next are means over the connections that its requests opened.
    #[serde(rename = "connect_seconds")]
    pub connect: Option<Seconds>,
    #[serde(rename = "tls_handshake_seconds")]
    pub tls_handshake: Option<Seconds>,
    /// The longest that the prober itself was kept waiting for a CPU.
    #[serde(rename = "prober_lag_seconds")]
    pub prober_lag: Option<Seconds>,
    /// That lag spoiled the timings, so they feed neither metrics nor baselines.
    pub discarded: bool,
    /// The first request that failed or broke its constraint.
    pub failure: Option<Failure>,
}

impl Round {
    /// Follows "the overhead is".
    pub const OF_MEANS: &str = "from mean speeds, which include stalls, because no step time could be measured";

    /// None of its requests succeeded.
    pub fn is_unanswered(&self) -> bool {
        self.arms().all(|(_, arm)| arm.ok == 0)
    }

    /// A round with nothing measured.
    pub fn new(time: DateTime<Utc>, series: Series) -> Self {
        Self {
            time,
            constrained: series.kind.is_constrained().then(ArmSummary::default),
            series,
            setup: String::new(),
            requests_digest: None,
            model: None,
            revision: None,
            is_of_sidecar: false,
            keywords: Default::default(),
            server_version: None,
            answered_by: None,
            answering_model: None,
            fingerprint: None,
            prompt_tokens: None,
            tokens_per_step: None,
            longest_silence: None,
            control: ArmSummary::default(),
            overhead: None,
            no_overhead: None,
            batch: None,
            no_batch: None,
            batch_bad_answers: None,
            word_errors: None,
            trace_id: None,
            enforced: None,
            costs: Costs::default(),
            answers: Answers::default(),
            long_prompt: None,
            speech: None,
            load: Load::default(),
            connect: None,
            tls_handshake: None,
            prober_lag: None,
            discarded: false,
            failure: None,
        }
    }

    pub fn arm(&self, arm: Arm) -> Option<&ArmSummary> {
        match arm {
            Arm::Control => Some(&self.control),
            Arm::Constrained => self.constrained.as_ref(),
        }
    }

    /// Adds the constrained arm if it is missing.
    pub fn arm_mut(&mut self, arm: Arm) -> &mut ArmSummary {
        match arm {
            Arm::Control => &mut self.control,
            Arm::Constrained => self.constrained.get_or_insert_default(),
        }
    }

    pub fn arms(&self) -> impl Iterator<Item = (Arm, &ArmSummary)> {
        Arm::ALL.iter().filter_map(|&arm| Some((arm, self.arm(arm)?)))
    }

    /// From the arms' step times, or from their mean speeds where an arm has no step time.
    pub fn overhead_of_arms(&self) -> Option<Overhead> {
        let (control, constrained) = (&self.control, self.constrained.as_ref()?);
        let undisturbed = |arm: &ArmSummary| arm.step?.per_token_speed();
        let speeds = undisturbed(control).zip(undisturbed(constrained));
        let (control, constrained) = speeds.or(control.tokens_per_second.zip(constrained.tokens_per_second))?;
        Some(Overhead::between(control, constrained))
    }

    /// Whether it has an overhead, and that includes stalls.
    pub fn is_overhead_of_means(&self) -> bool {
        self.overhead.is_some() && self.arms().any(|(_, arm)| arm.step.is_none())
    }

    /// The standard error of the ratio of the arms' step times, as a share of it.
    pub fn step_ratio_error(&self) -> Option<f64> {
        Some(self.control.step_error_ratio?.hypot(self.constrained.as_ref()?.step_error_ratio?))
    }
}

/// One arm's measured requests. Timings are means over those that succeeded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArmSummary {
    pub requests: u32,
    pub ok: u32,
    pub good: u32,
    pub violated: u32,
    pub timeouts_before_output: u32,
    pub timeouts_during_output: u32,
    /// The requests that failed, but for those that found the server away. Absent if all did.
    pub errors: Option<f64>,
    #[serde(rename = "ttft_seconds")]
    pub ttft: Option<Seconds>,
    /// This and the next are present only where the model reasoned.
    #[serde(rename = "first_answer_seconds")]
    pub first_answer: Option<Seconds>,
    pub reasoning_tokens: Option<f64>,
    /// Of one stream, over the answer alone. Present only where it can be trusted: with both
    /// arms' speeds there is an overhead.
    pub tokens_per_second: Option<TokensPerSecond>,
    /// The time a token without the stalls that other requests caused.
    #[serde(rename = "step_seconds")]
    pub step: Option<Seconds>,
    /// The standard error of `step`, as a share of it.
    pub step_error_ratio: Option<f64>,
    /// The share of the decode time that those stalls took.
    pub stall_ratio: Option<f64>,
    pub goodput_requests_per_second: Option<f64>,
    /// Time a token late in an answer over that early in it.
    pub slowing_ratio: Option<f64>,
    /// Without the time of tokens that were held back.
    #[serde(rename = "longest_stall_seconds")]
    pub longest_stall: Option<Seconds>,
}

/// What a constraint costs. Other requests' stalls are left out where the round has step times.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overhead {
    /// 1 − constrained / control speed. It may be negative.
    pub ratio: f64,
    /// Constrained − control time a token.
    #[serde(rename = "seconds_per_token")]
    pub per_token: Seconds,
}

impl Overhead {
    pub fn between(control: TokensPerSecond, constrained: TokensPerSecond) -> Self {
        Self { ratio: 1.0 - constrained.0 / control.0, per_token: Seconds(1.0 / constrained.0 - 1.0 / control.0) }
    }
}

spelled_enum! {
    /// Why a round with a constraint gave no overhead.
    pub enum NoOverhead {
        Failed = "failed",
        NotEnforced = "not_enforced",
        Unverified = "unverified",
        Violated = "violated",
        OnlyReasoning = "only_reasoning",
        Cached = "cached",
        DifferentServers = "different_servers",
        Buffered = "buffered",
        HeldBack = "held_back",
        Uncounted = "uncounted",
        PartialAnswer = "partial_answer",
        TooFewTokens = "too_few_tokens",
        ProberStarved = "prober_starved",
    }
}

impl NoOverhead {
    /// The cause, and what to do about it.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Failed => "requests failed",
            Self::NotEnforced => {
                "the server accepts this constraint but does not enforce it; run `decodewatch check --connect`, and \
                 check `backend` and the server's guided decoding options"
            }
            Self::Unverified => {
                "the replies do not show whether the server enforces this constraint; raise `max_tokens` if the model \
                 thinks, or set verify_enforcement = false to measure it anyway"
            }
            Self::Violated => "an answer broke its constraint",
            Self::OnlyReasoning => {
                "the model reasoned until its token limit; raise `max_tokens`, or turn thinking off in `extra_body` (such as reasoning_effort = \"none\")"
            }
            Self::Cached => "a gateway replayed the reply from its cache; turn that cache off for the probe's key",
            Self::DifferentServers => {
                "different servers behind the gateway answered the round's requests; probe one of them, by its own \
                 URL or model name"
            }
            Self::Uncounted => {
                "the server gives no running token count, and its chunks do not show when their tokens were made; \
                 a tool parser may hold them back, or a gateway drop the count"
            }
            Self::Buffered => {
                "the reply came in one piece; turn off response buffering in any proxy (nginx: proxy_buffering off)"
            }
            Self::HeldBack => "the server's tool parser sends the call in one piece, so its tokens cannot be timed",
            Self::PartialAnswer => {
                "the answers did not have every field of the schema, and a part's cost is not the whole's; \
                 raise `max_tokens`, or give a prompt or `examples` that the model follows"
            }
            Self::TooFewTokens => {
                "an arm's answers had fewer than 16 tokens; use a prompt and constraint that give a longer answer"
            }
            Self::ProberStarved => "the prober itself was short of CPU; give it more",
        }
    }
}

/// The other costs of a constraint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Costs {
    /// TTFT with a constraint that the server has not seen, less that with the same one again.
    #[serde(rename = "compile_seconds")]
    pub compile: Option<Seconds>,
    /// The time that a plain request loses while several such constraints compile.
    #[serde(rename = "compile_stall_seconds")]
    pub compile_stall: Option<Seconds>,
    /// 1 − the speed of free text beside constrained requests / its speed beside free text.
    pub interference_ratio: Option<f64>,
    /// Tokens of the structured answer / those of the same content in plain words.
    pub token_expansion_ratio: Option<f64>,
}

/// The answers that could be checked. All figures are absent if there was none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answers {
    pub checked: Option<f64>,
    /// The share of them that were a [`super::BadAnswer`] in what they said. Absent for free text.
    pub bad_ratio: Option<f64>,
    /// The share that the server cut short. It is kept apart, because a server may always have had a low limit.
    pub cut_ratio: Option<f64>,
}

/// A long prompt that is new to the server (cold), and then the same prompt with another question (warm).
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LongPrompt {
    #[serde(rename = "cold_ttft_seconds")]
    pub cold_ttft: Option<Seconds>,
    #[serde(rename = "warm_ttft_seconds")]
    pub warm_ttft: Option<Seconds>,
    /// Warm over cold TTFT. It is near 1 where no cache helps.
    pub warm_ratio: Option<f64>,
    /// The cold prompt's uncached tokens over its TTFT.
    #[serde(rename = "prefill_tokens_per_second")]
    pub prefill_speed: Option<TokensPerSecond>,
    /// Of the warm prompt, by the server's count.
    pub input_tokens: Option<f64>,
    pub cached_tokens: Option<f64>,
}

/// Means over a round's speech requests. Time to first audio is the control arm's TTFT.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpeechSummary {
    pub rtf: Option<f64>,
    #[serde(rename = "underrun_seconds")]
    pub underrun: Option<Seconds>,
    pub silence_ratio: Option<f64>,
    #[serde(rename = "audio_seconds_per_character")]
    pub audio_per_character: Option<Seconds>,
    #[serde(rename = "first_audible_seconds")]
    pub first_audible: Option<Seconds>,
    #[serde(rename = "longest_gap_seconds")]
    pub longest_gap: Option<Seconds>,
    pub clipping_ratio: Option<f64>,
    pub word_error_ratio: Option<f64>,
}

/// How busy the server was with other work, by its own metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub running_requests: Option<f64>,
    pub waiting_requests: Option<f64>,
    /// From 0 to 1.
    pub kv_cache_ratio: Option<f64>,
    /// CPU seconds a second of the process that serves the metrics.
    pub cpu_cores: Option<f64>,
    /// The same of the process that fills masks.
    pub scheduler_cpu_cores: Option<f64>,
    /// SM activity, from 0 to 1.
    pub gpu_ratio: Option<f64>,
    pub users: Users,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub arm: Arm,
    /// `Ok` for an answer that broke its constraint.
    pub outcome: Outcome,
    /// Never holds a secret, nor the answer.
    pub message: String,
    pub request_id: Option<String>,
}

/// A failing request, with what is needed to repeat it. Only the last few are kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub time: DateTime<Utc>,
    #[serde(flatten)]
    pub series: Series,
    pub failure: Failure,
    /// The start of the answer.
    pub answer: Option<String>,
    /// A shell command that repeats the request: curl, or `probe` where curl will not do. The key is left to a variable.
    pub curl: String,
    /// The request, if it is a customer's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<TrafficLine>,
    /// What the server said of such a request, which may quote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server_message: Option<String>,
}

impl Evidence {
    /// What may be stored, and shown to a caller who is not local.
    pub fn without_customer_text(&self) -> Self {
        Self { answer: self.answer.clone().filter(|_| self.line.is_none()), server_message: None, ..self.clone() }
    }
}

//! The record of one request.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Serialize;

use super::{Answerer, Arm, Kind, Seconds, ToolCall, spelled_enum};

spelled_enum! {
    pub enum Outcome {
        Ok = "ok",
        Connect = "connect",
        Tls = "tls",
        Timeout = "timeout",
        /// 401 or 403.
        Auth = "auth",
        RateLimited = "rate_limited",
        /// Any other 4xx, or a redirect.
        Rejected = "rejected",
        /// 5xx, or an error or abort inside the stream.
        ServerError = "server_error",
        /// The reply ended before the server said so.
        Incomplete = "incomplete",
        Malformed = "malformed",
        TooLarge = "too_large",
        Empty = "empty",
    }
}

impl Outcome {
    /// Whether a failure's message can hold what the server sent.
    pub fn may_quote_server(self) -> bool {
        !matches!(self, Self::Ok | Self::Connect | Self::Tls | Self::Timeout | Self::TooLarge | Self::Empty)
    }
}

spelled_enum! {
    pub enum Conformance {
        Valid = "valid",
        /// Cut by the token limit, after a valid beginning.
        Truncated = "truncated",
        Violated = "violated",
        Unchecked = "unchecked",
    }
}

spelled_enum! {
    /// What is wrong with the answer of a request that succeeded.
    pub enum BadAnswer {
        /// It broke its constraint, and none of the others says more.
        Violated = "violated",
        NoCall = "no_call",
        WrongTool = "wrong_tool",
        /// They are valid, but not those that the workload expects.
        WrongArguments = "wrong_arguments",
        LeakedMarkup = "leaked_markup",
        /// The model wrote whitespace until the token limit.
        Runaway = "runaway",
        /// The server applied the constraint to the thinking.
        ConstrainedThinking = "constrained_thinking",
        /// The server stopped for length, well before the request's token limit.
        CutShort = "cut_short",
    }
}

impl BadAnswer {
    pub fn is_possible_for(self, kind: Kind) -> bool {
        match self {
            Self::Violated => true,
            Self::CutShort => kind != Kind::Tts,
            Self::Runaway | Self::ConstrainedThinking => kind.is_constrained(),
            Self::NoCall | Self::WrongTool | Self::WrongArguments | Self::LeakedMarkup => kind == Kind::ToolCall,
        }
    }
}

spelled_enum! {
    /// Why the server stopped.
    pub enum Finish {
        Stop = "stop",
        Length = "length",
    }
}

spelled_enum! {
    pub enum TokenSource {
        Usage = "usage",
        Chunks = "chunks",
    }
}

spelled_enum! {
    /// Why a request was sent. Only `Measure` feeds latency figures.
    pub enum Purpose {
        Measure = "measure",
        WarmUp = "warm_up",
        Enforcement = "enforcement",
        ColdCompile = "cold_compile",
        Interference = "interference",
        Expansion = "expansion",
        LongPrompt = "long_prompt",
        Burst = "burst",
    }
}

/// One chunk of a text reply that held output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chunk {
    /// When its read returned, from the sending of the request.
    pub at: Duration,
    /// The server's running count of tokens, this chunk's included.
    pub count: Option<NonZeroU32>,
    /// The length so far of the answer, or of the tool call's arguments.
    pub end_byte: u32,
    pub reasoning: bool,
}

/// A file of a reply's audio.
#[derive(Clone, Debug, PartialEq)]
pub struct AudioFile {
    pub name: &'static str,
    pub media_type: &'static str,
    pub bytes: bytes::Bytes,
    /// Its loudness hardly changes, as no speech's does.
    pub is_tone: bool,
}

/// What was not measured is `None`. A failed request has no timings.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Sample {
    pub arm: Arm,
    pub purpose: Purpose,
    pub outcome: Outcome,
    /// What went wrong, in the server's own words where it gave any.
    pub error: Option<String>,
    /// Those words, where they may quote a customer's request. `error` then has only the status and the outcome.
    #[serde(skip)]
    pub private_error: Option<String>,
    pub status: Option<u16>,
    pub request_id: Option<String>,
    /// Of the trace that its `traceparent` began.
    pub trace_id: Option<String>,
    /// Where a gateway says so.
    pub answered_by: Option<Answerer>,
    /// The model that the reply names.
    #[serde(skip)]
    pub served_model: Option<String>,
    #[serde(skip)]
    pub fingerprint: Option<String>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    /// When it was sent, from the start of its burst.
    #[serde(skip)]
    pub sent: Duration,
    /// Whether any output arrived, even if the request then failed.
    #[serde(skip)]
    pub began: bool,

    pub conformance: Conformance,
    /// Where the answer broke its constraint, or why it could not be checked.
    pub conformance_detail: Option<String>,
    pub bad_answer: Option<BadAnswer>,
    /// The check used up its limit of work.
    #[serde(skip)]
    pub too_costly: bool,
    /// The answer ran away in whitespace.
    pub runaway_whitespace: bool,
    pub finish: Option<Finish>,
    /// The answer, or the arguments of the first call.
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The finish reason says that a tool was called.
    #[serde(skip)]
    pub claims_call: bool,
    /// What the model wrote beside its calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text_beside_calls: Option<String>,
    pub buffered: bool,
    /// A gateway replayed it from its cache, so it has no timings.
    pub cached: bool,
    /// Some output came twice, and is counted once.
    pub sent_twice: bool,
    /// It is unknown how many of the answer's tokens were made after its first chunk, so it has no pace.
    #[serde(skip)]
    pub uncounted: bool,
    /// The reply had a block of thinking with no text.
    #[serde(skip)]
    pub thought_unseen: bool,
    /// The tokens in the answer's first chunk, as estimated where the server gives no running count.
    #[serde(skip)]
    pub leading_tokens: Option<u32>,

    /// This and the next are present if the request was the first on its connection. No other timing includes them.
    #[serde(rename = "connect_seconds")]
    pub connect: Option<Seconds>,
    #[serde(rename = "tls_handshake_seconds")]
    pub tls_handshake: Option<Seconds>,
    #[serde(rename = "ttft_seconds")]
    pub ttft: Option<Seconds>,
    /// From sending to the first output that is not reasoning.
    #[serde(rename = "first_answer_seconds")]
    pub first_answer: Option<Seconds>,
    #[serde(rename = "tpot_seconds")]
    pub tpot: Option<Seconds>,
    /// TPOT over the answer alone, without the reasoning, which is not constrained.
    #[serde(rename = "answer_tpot_seconds")]
    pub answer_tpot: Option<Seconds>,
    /// The server's own figure, where it gives one.
    #[serde(rename = "server_tpot_seconds")]
    pub server_tpot: Option<Seconds>,
    #[serde(rename = "duration_seconds")]
    pub duration: Option<Seconds>,
    /// The gaps between chunks that hold output.
    #[serde(rename = "itl_seconds")]
    pub itl: Option<Vec<Seconds>>,
    /// Empty unless the reply succeeded and was streamed.
    #[serde(skip)]
    pub chunks: Vec<Chunk>,
    /// The longest of those gaps, less the time of the tokens that were held back for its chunk.
    #[serde(rename = "longest_stall_seconds")]
    pub longest_stall: Option<Seconds>,
    /// Time a token in the answer's last third over that in its first.
    pub slowing_ratio: Option<f64>,

    pub input_tokens: Option<u32>,
    /// Those of the input that the server took from its prefix cache.
    pub cached_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
    pub token_source: Option<TokenSource>,
    /// Output tokens that are not reasoning.
    pub answer_tokens: Option<u32>,
    pub reasoning_tokens: Option<u32>,

    #[serde(rename = "audio_seconds")]
    pub audio: Option<Seconds>,
    pub rtf: Option<f64>,
    #[serde(rename = "underrun_seconds")]
    pub underrun: Option<Seconds>,
    /// The share of the audio that is silent.
    pub silence_ratio: Option<f64>,
    #[serde(rename = "audio_seconds_per_character")]
    pub audio_per_character: Option<Seconds>,
    /// When a player that starts at the first sample first makes a sound.
    #[serde(rename = "first_audible_seconds")]
    pub first_audible: Option<Seconds>,
    /// The longest silence inside the speech.
    #[serde(rename = "longest_gap_seconds")]
    pub longest_gap: Option<Seconds>,
    /// The share of the samples that were cut off at full scale.
    pub clipping_ratio: Option<f64>,
    /// The words that a transcriber heard wrongly, as a share of the text's.
    pub word_error_ratio: Option<f64>,
    /// Which they were.
    pub word_errors: Option<String>,
    /// It is kept only until it has been transcribed.
    #[serde(skip)]
    pub audio_file: Option<Box<AudioFile>>,
    /// In hertz, of uncompressed audio.
    #[serde(skip)]
    pub sample_rate: Option<u32>,
    /// Of the text that was spoken, which is what speech is billed by.
    pub input_characters: Option<u32>,
}

impl Sample {
    /// A record with nothing measured.
    pub fn new(arm: Arm, outcome: Outcome) -> Self {
        Self {
            arm,
            purpose: Purpose::Measure,
            outcome,
            error: None,
            private_error: None,
            status: None,
            request_id: None,
            trace_id: None,
            answered_by: None,
            served_model: None,
            fingerprint: None,
            retry_after: None,
            sent: Duration::ZERO,
            began: false,
            conformance: Conformance::Unchecked,
            conformance_detail: None,
            bad_answer: None,
            too_costly: false,
            runaway_whitespace: false,
            finish: None,
            text: None,
            tool_calls: Vec::new(),
            claims_call: false,
            text_beside_calls: None,
            buffered: false,
            cached: false,
            sent_twice: false,
            uncounted: false,
            thought_unseen: false,
            leading_tokens: None,
            connect: None,
            tls_handshake: None,
            ttft: None,
            first_answer: None,
            tpot: None,
            answer_tpot: None,
            server_tpot: None,
            duration: None,
            itl: None,
            chunks: Vec::new(),
            longest_stall: None,
            slowing_ratio: None,
            input_tokens: None,
            cached_tokens: None,
            output_tokens: None,
            token_source: None,
            answer_tokens: None,
            reasoning_tokens: None,
            audio: None,
            rtf: None,
            underrun: None,
            silence_ratio: None,
            audio_per_character: None,
            first_audible: None,
            longest_gap: None,
            clipping_ratio: None,
            word_error_ratio: None,
            word_errors: None,
            audio_file: None,
            sample_rate: None,
            input_characters: None,
        }
    }

    pub fn is_ok(&self) -> bool {
        self.outcome == Outcome::Ok
    }

    /// Whether it failed because no server was there. A gateway says that with its own 502, 503 or 504.
    pub fn found_no_server(&self) -> bool {
        matches!(self.outcome, Outcome::Connect | Outcome::Tls) || matches!(self.status, Some(502..=504))
    }

    /// To find the cause of a failure in. It is not to be shown.
    pub fn server_words(&self) -> &str {
        self.private_error.as_deref().or(self.error.as_deref()).unwrap_or_default()
    }

    /// Calls the answer a violation.
    pub fn reject(&mut self, reason: BadAnswer, detail: &str) {
        (self.conformance, self.conformance_detail) = (Conformance::Violated, Some(detail.into()));
        self.bad_answer = Some(reason);
    }

    /// All that the model wrote, but for its reasoning.
    pub fn whole_answer(&self) -> Option<String> {
        let calls = self.tool_calls.iter().map(|call| format!("{}({})", call.name, call.arguments));
        let parts = self.text_beside_calls.clone().into_iter().chain(calls);
        parts.reduce(|all, part| format!("{all}\n{part}")).or_else(|| self.text.clone())
    }

    /// For a request that is not measured. It may ask for so few tokens that none come.
    pub fn was_taken(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::Empty)
    }

    /// A failure of a request that is not measured.
    pub fn is_side_failure(&self) -> bool {
        self.purpose != Purpose::Measure && !self.was_taken()
    }

    /// Whether the server found fault with the request itself.
    pub fn is_refused(&self) -> bool {
        matches!(self.status, Some(400 | 422))
    }

    /// Some servers refuse a schema with a 500, or with an error inside the stream.
    pub fn may_be_refusal(&self) -> bool {
        self.is_refused() || self.outcome == Outcome::ServerError && !self.began && !self.found_no_server()
    }

    /// The answer, if it broke its constraint.
    pub fn violating_answer(&self) -> Option<&str> {
        self.text.as_deref().filter(|_| self.arm == Arm::Constrained && self.conformance == Conformance::Violated)
    }

    /// The model thought, and the first output came only after that.
    pub fn hides_thinking(&self) -> bool {
        self.thought_unseen || self.reasoning_tokens > Some(0) && self.ttft == self.first_answer
    }

    /// The model spent its whole token limit on reasoning.
    pub fn only_reasoned(&self) -> bool {
        self.finish == Some(Finish::Length)
            && self.reasoning_tokens.is_some_and(|tokens| tokens > 0)
            && self.text.as_deref().is_none_or(|text| text.trim().is_empty())
    }
}

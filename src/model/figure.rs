//! Every figure of a round, declared once. The metrics, the store's columns, CSV and the charts all follow this table.

use super::{Arm, ArmSummary, Batch, Load, Overhead, Round, Seconds, TokensPerSecond};

pub struct Figure {
    /// Its column in the store and in CSV. An arm's has `control_` or `constrained_` before it.
    pub column: &'static str,
    /// The name and the help of its gauge.
    pub metric: Option<(&'static str, &'static str)>,
    /// The title of its chart.
    pub chart: Option<&'static str>,
    pub quantity: Quantity,
    pub range: Range,
    pub scope: Scope,
}

/// Where a figure is kept, and so which labels it has.
pub enum Scope {
    Arm(Field<ArmSummary>),
    Round(Field<Round>),
    /// Of the replica.
    Load(Field<Load>),
}

pub struct Field<Of> {
    pub get: fn(&Of) -> Option<f64>,
    set: fn(&mut Of, f64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Time,
    /// Tokens a second.
    Speed,
    /// 1 is the whole.
    Share,
    Number,
}

impl Quantity {
    /// A value with its unit. `percent` writes a share, since a table has more digits than a sentence.
    pub fn show(self, value: f64, percent: fn(f64) -> String) -> String {
        match self {
            Self::Time => Seconds(value).to_string(),
            Self::Speed => TokensPerSecond(value).to_string(),
            Self::Share => percent(value),
            Self::Number => format!("{value:.3}"),
        }
    }
}

/// The values that a file of rounds may give.
#[derive(Clone, Copy)]
pub enum Range {
    Any,
    NotNegative,
    Positive,
}

impl Figure {
    /// `arm` matters only to a figure of an arm.
    pub fn of(&self, round: &Round, arm: Arm) -> Option<f64> {
        match &self.scope {
            Scope::Arm(field) => (field.get)(round.arm(arm)?),
            Scope::Round(field) => (field.get)(round),
            Scope::Load(field) => (field.get)(&round.load),
        }
    }

    pub fn set(&self, round: &mut Round, arm: Arm, value: f64) {
        match &self.scope {
            Scope::Arm(field) => (field.set)(round.arm_mut(arm), value),
            Scope::Round(field) => (field.set)(round, value),
            Scope::Load(field) => (field.set)(&mut round.load, value),
        }
    }

    pub fn is_of_each_arm(&self) -> bool {
        matches!(self.scope, Scope::Arm(_))
    }

    /// Checks a value from a file. The error follows the value in a sentence.
    pub fn check(&self, value: f64) -> Result<f64, &'static str> {
        match (self.range, self.quantity) {
            _ if !value.is_finite() || value.abs() > 1e15 => Err("is too large to be a measurement"),
            (Range::NotNegative, _) if value < 0.0 => Err("is negative; leave out what was not measured"),
            (Range::Positive, Quantity::Speed) if value < 1e-9 => {
                Err("is not a speed above zero; leave out what was not measured")
            }
            (Range::Positive, _) if value < 1e-9 => Err("is not above zero; leave out what was not measured"),
            _ => Ok(value),
        }
    }
}

impl PartialEq for Figure {
    fn eq(&self, other: &Self) -> bool {
        self.column == other.column
    }
}

/// An optional number at a path, which may lie in an optional `part` and may have a `unit`.
macro_rules! field {
    ($part:ident ? $field:ident $(, $unit:ident)?) => {
        Field {
            get: |of| of.$part.as_ref()?.$field $(.map(|$unit(value)| value))?,
            set: |of, value| of.$part.get_or_insert_default().$field = Some(value) $(.map($unit))?,
        }
    };
    ($($path:ident).+ $(, $unit:ident)?) => {
        Field {
            get: |of| of.$($path).+ $(.map(|$unit(value)| value))?,
            set: |of, value| of.$($path).+ = Some(value) $(.map($unit))?,
        }
    };
}

macro_rules! batch_time {
    ($field:ident) => {
        Field {
            get: |round| Some(round.batch?.$field?.0),
            set: |round, seconds| batch(round).$field = Some(Seconds(seconds)),
        }
    };
}

macro_rules! figures {
    ($(
        $(#[$doc:meta])*
        $name:ident: $column:literal, $quantity:ident, $range:ident, $scope:ident($field:expr)
        $(, metric($metric:literal, $help:literal))? $(, chart($title:literal))?;
    )+) => {
        impl Figure {
            $($(#[$doc])* pub const $name: &Self = &Self {
                column: $column,
                metric: figures!(@option $(($metric, $help))?),
                chart: figures!(@option $($title)?),
                quantity: Quantity::$quantity,
                range: Range::$range,
                scope: Scope::$scope($field),
            };)+
            /// In the order of their charts.
            pub const ALL: &[&Self] = &[$(Self::$name),+];
        }
    };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}

figures! {
    STEP: "step_seconds", Time, Positive, Arm(field!(step, Seconds)),
        metric("step_seconds", "Time per token in the last round, without the stalls that other requests caused."),
        chart("Step time");
    OVERHEAD: "overhead_ratio", Share, Any,
        Round(Field { get: |round| Some(round.overhead?.ratio), set: |round, ratio| overhead(round).ratio = ratio }),
        metric("overhead_ratio", "1 - constrained / control speed in the last round; without stalls if both arms have step_seconds."),
        chart("Overhead");
    BATCH_OVERHEAD: "batch_overhead_ratio", Share, Any,
        Round(Field {
            get: |round| Some(round.batch?.overhead_ratio),
            set: |round, ratio| batch(round).overhead_ratio = ratio,
        }),
        chart("Overhead in a burst");
    SPEED: "tokens_per_second", Speed, Positive, Arm(field!(tokens_per_second, TokensPerSecond)),
        metric("decode_tokens_per_second", "Decode speed of one stream in the last round, stalls included."),
        chart("Speed");
    RTF: "rtf", Number, NotNegative, Round(field!(speech ? rtf)), chart("Real-time factor");
    TTFT: "ttft_seconds", Time, NotNegative, Arm(field!(ttft, Seconds)), chart("TTFT");
    STALLS: "stall_ratio", Share, NotNegative, Arm(field!(stall_ratio)),
        metric("stall_ratio", "The share of the last round's decode time that other requests' stalls took."),
        chart("Time lost to stalls");
    STEP_ERROR: "step_error_ratio", Share, NotNegative, Arm(field!(step_error_ratio));
    OVERHEAD_TIME: "overhead_seconds_per_token", Time, Any,
        Round(Field {
            get: |round| Some(round.overhead?.per_token.0),
            set: |round, seconds| overhead(round).per_token = Seconds(seconds),
        }),
        metric("overhead_seconds_per_token", "Constrained - control time per token in the last round, from the same speeds as overhead_ratio.");
    GOODPUT: "goodput_requests_per_second", Number, Any, Arm(field!(goodput_requests_per_second)),
        metric("goodput_requests_per_second", "Good requests over the arm's running time in the last round.");
    SLOWING: "slowing_ratio", Number, Any, Arm(field!(slowing_ratio)),
        metric("slowing_ratio", "Time per token in an answer's last third, divided by that in its first third.");
    LONGEST_STALL: "longest_stall_seconds", Time, Any, Arm(field!(longest_stall, Seconds)),
        metric("longest_stall_seconds", "The longest gap between chunks in the last round, less the time of held-back tokens.");
    COMPILE: "compile_seconds", Time, Any, Round(field!(costs.compile, Seconds)),
        metric("compile_seconds", "TTFT with an unseen constraint, minus TTFT when it is sent again.");
    INTERFERENCE: "interference_ratio", Share, Any, Round(field!(costs.interference_ratio)),
        metric("interference_ratio", "Speed that free text loses beside constrained requests.");
    TOKEN_EXPANSION: "token_expansion_ratio", Number, Any, Round(field!(costs.token_expansion_ratio)),
        metric("token_expansion_ratio", "Tokens of a JSON answer over those of its content in plain words.");
    UNDERRUN: "underrun_seconds", Time, Any, Round(field!(speech ? underrun, Seconds));
    SILENCE: "silence_ratio", Share, Any, Round(field!(speech ? silence_ratio)),
        metric("audio_silence_ratio", "The share of the last round's audio that was silent.");
    AUDIO_LENGTH: "audio_seconds_per_character", Time, Any, Round(field!(speech ? audio_per_character, Seconds)),
        metric("audio_seconds_per_character", "Audio per character of text; it rises when a model repeats itself."),
        chart("Audio per character");
    PROBER_LAG: "prober_lag_seconds", Time, Any, Round(field!(prober_lag, Seconds)),
        metric("prober_lag_seconds", "The longest that the prober waited for a CPU in the last round.");
    RUNNING: "running_requests", Number, NotNegative, Load(field!(running_requests)),
        metric("server_running_requests", "Requests that the server is running, not counting probes.");
    WAITING: "waiting_requests", Number, Any, Load(field!(waiting_requests)),
        metric("server_waiting_requests", "Requests in the server's queue.");
    KV_CACHE: "kv_cache_ratio", Share, Any, Load(field!(kv_cache_ratio)),
        metric("server_kv_cache_ratio", "The share of the server's KV cache in use.");
    CPU: "cpu_cores", Number, Any, Load(field!(cpu_cores)),
        metric("server_cpu_cores", "CPU seconds per second used by the process that serves the metrics.");
    GPU: "gpu_ratio", Share, Any, Load(field!(gpu_ratio)),
        metric("server_gpu_ratio", "Mean SM activity of the server's GPUs.");
    FIRST_ANSWER: "first_answer_seconds", Time, NotNegative, Arm(field!(first_answer, Seconds)),
        chart("Time to first answer, after thinking");
    REASONING: "reasoning_tokens", Number, NotNegative, Arm(field!(reasoning_tokens)),
        metric("reasoning_tokens", "Tokens of thinking before an answer, in the last round.");
    CHECKED_ANSWERS: "checked_answers", Number, NotNegative, Round(field!(answers.checked));
    BAD_ANSWERS: "bad_answer_ratio", Share, NotNegative, Round(field!(answers.bad_ratio)), chart("Bad answers");
    COLD_TTFT: "cold_ttft_seconds", Time, NotNegative, Round(field!(long_prompt ? cold_ttft, Seconds)),
        metric("cold_ttft_seconds", "TTFT of a long prompt that the server has not seen."),
        chart("TTFT of a new long prompt");
    WARM_TTFT: "warm_ttft_seconds", Time, NotNegative, Round(field!(long_prompt ? warm_ttft, Seconds)),
        metric("warm_ttft_seconds", "TTFT of the same long prompt, sent again with another question.");
    WARM_RATIO: "warm_ttft_ratio", Share, NotNegative, Round(field!(long_prompt ? warm_ratio)),
        chart("Warm TTFT as a share of cold");
    PREFILL: "prefill_tokens_per_second", Speed, Positive, Round(field!(long_prompt ? prefill_speed, TokensPerSecond)),
        metric("prefill_tokens_per_second", "A new long prompt's tokens divided by its TTFT.");
    LONG_PROMPT: "long_prompt_tokens", Number, NotNegative, Round(field!(long_prompt ? input_tokens)),
        metric("long_prompt_tokens", "The length of the long prompt, by the server's count.");
    CACHED_TOKENS: "cached_tokens", Number, NotNegative, Round(field!(long_prompt ? cached_tokens)),
        metric("cached_tokens", "Tokens of the repeated long prompt that the server says it took from its cache.");
    FIRST_AUDIBLE: "first_audible_seconds", Time, NotNegative, Round(field!(speech ? first_audible, Seconds)),
        chart("Time to first sound");
    LONGEST_GAP: "longest_gap_seconds", Time, NotNegative, Round(field!(speech ? longest_gap, Seconds)),
        metric("audio_longest_gap_seconds", "The longest silence inside the last round's speech.");
    CLIPPING: "clipping_ratio", Share, NotNegative, Round(field!(speech ? clipping_ratio)),
        metric("audio_clipping_ratio", "The share of the last round's samples that were cut off at full scale.");
    CONNECT: "connect_seconds", Time, NotNegative, Round(field!(connect, Seconds)),
        metric("connect_seconds", "Time to open a connection in the last round, without its TLS handshake.");
    TLS_HANDSHAKE: "tls_handshake_seconds", Time, NotNegative, Round(field!(tls_handshake, Seconds)),
        metric("tls_handshake_seconds", "Time of a TLS handshake in the last round.");
    BATCH_SIZE: "batch_size", Number, Positive,
        Round(Field { get: |round| Some(round.batch?.size.into()), set: |round, size| batch(round).size = size as u32 });
    BATCH_ERROR: "batch_error_ratio", Share, NotNegative,
        Round(Field { get: |round| round.batch?.error_ratio, set: |round, share| batch(round).error_ratio = Some(share) });
    BATCH_STEP: "batch_control_step_seconds", Time, Positive, Round(batch_time!(control_step));
    MASK: "mask_seconds", Time, Positive, Round(batch_time!(mask)), chart("Time of one mask");
    MASK_AT_MOST: "mask_at_most_seconds", Time, Positive, Round(batch_time!(mask_at_most));
    HEADROOM: "mask_headroom_requests", Number, NotNegative,
        Round(Field {
            get: |round| Some(round.batch?.headroom?.into()),
            set: |round, requests| batch(round).headroom = Some(requests as u32),
        });
    BATCH_BAD_ANSWERS: "batch_bad_answers", Number, NotNegative, Round(field!(batch_bad_answers));
    CUT_ANSWERS: "cut_answer_ratio", Share, NotNegative, Round(field!(answers.cut_ratio));
    ERRORS: "errors", Number, NotNegative, Arm(field!(errors));
    PROMPT_TOKENS: "prompt_tokens", Number, NotNegative, Round(field!(prompt_tokens)),
        metric("prompt_tokens", "The server's count of the workload's prompt, which its chat template is part of.");
    TOKENS_PER_STEP: "tokens_per_step", Number, Positive, Round(field!(tokens_per_step)),
        metric("tokens_per_step", "Tokens that one step made in the last round; over 1 where the server speculates."),
        chart("Tokens a step");
    LONGEST_SILENCE: "longest_silence_seconds", Time, NotNegative, Round(field!(longest_silence, Seconds)),
        metric("longest_silence_seconds", "The longest wait for more output that each reply of the last round had.");
    COMPILE_STALL: "compile_stall_seconds", Time, Any, Round(field!(costs.compile_stall, Seconds));
    SCHEDULER_CPU: "scheduler_cpu_cores", Number, NotNegative, Load(field!(scheduler_cpu_cores)),
        metric("server_scheduler_cpu_cores", "CPU seconds per second used by the process that fills masks.");
    USERS_TTFT: "users_ttft_seconds", Time, NotNegative, Load(field!(users.ttft, Seconds)),
        metric("users_ttft_seconds", "Real users' mean TTFT since the last reading, by the server's counters.");
    USERS_ITL: "users_itl_seconds", Time, NotNegative, Load(field!(users.itl, Seconds)),
        metric("users_itl_seconds", "Real users' mean ITL since the last reading, by the server's counters.");
    USERS_ERRORS: "users_error_ratio", Share, NotNegative, Load(field!(users.error_ratio)),
        metric("users_error_ratio", "The share of real users' requests that were refused or failed.");
    USERS_PREEMPTIONS: "users_preemption_ratio", Share, NotNegative, Load(field!(users.preemption_ratio)),
        metric("users_preemption_ratio", "Preemptions for each request of a real user.");
    USERS_TOKENS_PER_STEP: "users_tokens_per_step", Number, NotNegative, Load(field!(users.tokens_per_step)),
        metric("users_tokens_per_step", "Real users' accepted draft tokens in a step, and one more.");
    WORD_ERRORS: "word_error_ratio", Share, NotNegative, Round(field!(speech ? word_error_ratio)),
        metric("word_error_ratio", "The share of the text's words that a transcriber heard wrongly in the last round."),
        chart("Word errors");
}

/// A row gives its two parts one at a time; the other is NaN meanwhile.
fn overhead(round: &mut Round) -> &mut Overhead {
    round.overhead.get_or_insert(Overhead { ratio: f64::NAN, per_token: Seconds(f64::NAN) })
}

/// The same: its size is 0 and its overhead NaN until the row gives them.
fn batch(round: &mut Round) -> &mut Batch {
    round.batch.get_or_insert(Batch { overhead_ratio: f64::NAN, ..Batch::default() })
}

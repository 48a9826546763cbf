//! What can be adjusted. One list gives the fields, the flags and the keys of `/set`.

use super::MODEL;
use crate::model::{number_within, spelled_enum};

spelled_enum! {
    /// Which generation routes exist.
    pub enum Mode {
        Text = "text",
        Speech = "speech",
        Both = "both",
    }
}

spelled_enum! {
    pub enum Fault {
        None = "none",
        Error500 = "error-500",
        RateLimit = "rate-limit",
        Unavailable = "unavailable",
        /// Not even headers are sent.
        Hang = "hang",
        /// The reply stops halfway, and the connection stays open.
        Stall = "stall",
        /// The connection closes halfway.
        Cut = "cut",
        ErrorEvent = "error-event",
        Garbage = "garbage",
        /// The whole reply is held back until its end, as a proxy may do.
        Buffered = "buffered",
        /// Text runs away in whitespace until the token limit.
        Whitespace = "whitespace",
        Silence = "silence",
        Noise = "noise",
        /// A tool call stays in the text, as when a server's parser does not fit the model.
        LeakedMarkup = "leaked-markup",
        NoCall = "no-call",
        WrongTool = "wrong-tool",
        /// Constraints are dropped from every request with thinking.
        ThinkingUnenforced = "thinking-unenforced",
        /// The constraint holds from the first token, so the answer comes as reasoning.
        ThinkingConstrained = "thinking-constrained",
        /// A free request that starts beside a constrained one writes nonsense.
        Garbled = "garbled",
        /// So does a constrained request that starts beside another.
        WrongMask = "wrong-mask",
        /// A call's arguments come in one piece, at its end.
        HeldArguments = "held-arguments",
    }
}

macro_rules! settings {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $value:literal, $parse:path;)+) => {
        #[derive(Clone, clap::Args)]
        pub struct Settings {
            $(
                $(#[$doc])*
                #[arg(long, action = clap::ArgAction::Set, value_name = $value)]
                #[arg(default_value_t = $default, value_parser = |text: &str| -> Result<$type, String> { $parse(text) })]
                pub $name: $type,
            )+
            /// A made-up key that requests must carry; a wrong one is echoed in the 401, as real servers do
            #[arg(long, value_name = "KEY")]
            pub api_key: Option<String>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)+ api_key: None }
            }
        }

        impl Settings {
            /// Sets one field by its name or its flag's. An empty `api_key` removes the key.
            pub(super) fn apply(&mut self, key: &str, value: &str) -> Result<(), String> {
                match key.replace('-', "_").as_str() {
                    $(stringify!($name) => self.$name = $parse(value).map_err(|why| format!("{key}: {why}"))?,)+
                    "api_key" => self.api_key = Some(value.to_owned()).filter(|key| !key.is_empty()),
                    _ => {
                        let known = [$(stringify!($name)),+].join(", ");
                        return Err(format!("{key:?} is not one of: {known}, api_key"));
                    }
                }
                Ok(())
            }
        }
    };
}

settings! {
    /// Time to the first token, and the least time to the first audio
    ttft_ms: f64 = 50.0, "MS", millis;
    /// Time between tokens of free text
    itl_ms: f64 = 10.0, "MS", millis;
    /// Share of speed that a constraint costs; negative makes it faster
    overhead: f64 = 0.2, "SHARE", loss;
    /// Time to fill the mask of one constrained request, in each step
    mask_ms: f64 = 0.0, "MS", millis;
    /// Whether masks are filled during the forward pass, as in vLLM; false adds them to it, as in llama.cpp
    overlap: bool = true, "BOOL", parsed;
    /// Name of a JSON field whose masks cost more
    slow_field: String = String::new(), "NAME", parsed;
    /// Time added to each mask of that field
    slow_field_ms: f64 = 10.0, "MS", millis;
    /// Time added to a mask for each 100 tokens of the answer so far
    mask_growth_ms: f64 = 0.0, "MS", millis;
    /// Time added to a mask for each tool that is offered
    tool_mask_ms: f64 = 0.0, "MS", millis;
    /// Time added to a mask for each 1,000 tokens of the prompt, in a request that thinks
    history_mask_ms: f64 = 0.0, "MS", millis;
    /// Time added to the first token when a constraint is new
    compile_ms: f64 = 0.0, "MS", millis;
    /// Time added to that for each tool that is offered
    tool_compile_ms: f64 = 0.0, "MS", millis;
    /// Whether compiling stops every other request too
    compile_stalls: bool = false, "BOOL", parsed;
    /// Chance that each of three draft tokens is accepted, unless the prompt asks for a copy; 0 is no speculation
    draft_acceptance: f64 = 0.0, "SHARE", share;
    /// Share of speed that free requests lose while constrained ones run
    interference: f64 = 0.0, "SHARE", loss;
    /// Share of the time between tokens that each other running request adds
    batch_slowdown: f64 = 0.0, "SHARE", factor;
    /// Share of the time between tokens that other users add when they fill the KV cache
    context_slowdown: f64 = 0.0, "SHARE", factor;
    /// Other users' requests a second; each joins the batch, and its prefill stalls every stream
    arrivals: f64 = 0.0, "RATE", factor;
    /// Relative spread of that rate, in bursts of a few minutes
    bursts: f64 = 0.0, "SHARE", share;
    /// Share of other users' requests that are constrained
    json_share: f64 = 0.0, "SHARE", share;
    /// Mean length of other users' prompts
    prompt_tokens: u32 = 1100, "N", parsed;
    /// Time to prefill 1,000 tokens of their prompts
    prefill_ms: f64 = 70.0, "MS", millis;
    /// Share of tokens before which the engine itself pauses
    pause_rate: f64 = 0.0, "SHARE", share;
    /// Length of such a pause
    pause_ms: f64 = 100.0, "MS", millis;
    /// Relative spread of speed from one request to the next
    noise: f64 = 0.0, "SHARE", share;
    /// Relative spread of speed from one token to the next
    jitter: f64 = 0.0, "SHARE", share;
    /// Seed of the noise, of other users, and of which requests get the fault
    seed: u64 = 1, "N", parsed;
    /// Running requests of other clients, shown in the metrics and counted in the batch
    busy: u32 = 0, "N", parsed;
    /// Requests that can run at once; any more wait for a free slot
    slots: u32 = u32::MAX, "N", parsed;
    /// Waiting requests shown in the metrics
    waiting: u32 = 0, "N", parsed;
    /// Seconds taken to make a second of speech
    rtf: f64 = 0.2, "FACTOR", factor;
    /// Length of the audio for each character
    character_ms: f64 = 60.0, "MS", short_millis;
    /// The rate of WAV and of the WebSocket, which then states 24000 all the same, as vLLM-Omni does; 0 is off
    model_rate: u32 = 0, "HERTZ", rate;
    /// Silence before the speech
    lead_silence_ms: f64 = 0.0, "MS", short_millis;
    /// What /version says
    version: String = "0.35.0-simulated".to_owned(), "TEXT", parsed;
    /// Whether constraints are obeyed; false ignores them without a word
    enforce: bool = true, "BOOL", parsed;
    /// Tokens of thinking before each chat answer, even if the request turns thinking off
    reasoning_tokens: u32 = 0, "N", parsed;
    /// Tokens of thinking for a request that turns thinking on
    thinking_tokens: u32 = 60, "N", parsed;
    /// Time to prefill 1,000 tokens of a request's own prompt, unless they are cached
    own_prefill_ms: f64 = 0.0, "MS", millis;
    /// Whether a request's first message is cached for the next request that has it
    prefix_cache: bool = true, "BOOL", parsed;
    /// Name of the model served
    model: String = MODEL.to_owned(), "NAME", parsed;
    /// What is served: text, speech or both
    mode: Mode = Mode::Both, "MODE", parsed;
    /// none, error-500, rate-limit, unavailable, hang, stall, cut, error-event, garbage, buffered, whitespace, silence, noise, leaked-markup, no-call, wrong-tool, thinking-unenforced, thinking-constrained, garbled, wrong-mask or held-arguments
    fault: Fault = Fault::None, "FAULT", parsed;
    /// Share of generation requests that get the fault
    fault_rate: f64 = 1.0, "SHARE", share;
    /// Message of the faults that have one
    error_text: String = "simulated failure".to_owned(), "TEXT", parsed;
}

#[cfg(test)]
impl Settings {
    /// At three arrivals a second, a stream gets about 47 tokens a second, and constraints cost 11%. Its masks
    /// add to the step.
    pub fn busy_large_model(seed: u64) -> Self {
        Self {
            ttft_ms: 30.0,
            itl_ms: 14.0,
            overhead: 0.03,
            mask_ms: 1.5,
            overlap: false,
            batch_slowdown: 0.003,
            context_slowdown: 1.25,
            bursts: 0.25,
            jitter: 0.02,
            noise: 0.003,
            seed,
            ..Self::default()
        }
    }

    /// The same model on an engine that hides its masks. Probes' prompts are too short for its prefix cache.
    pub fn overlapping_engine(seed: u64) -> Self {
        Self {
            overhead: 0.0,
            mask_ms: 0.05,
            overlap: true,
            json_share: 0.2,
            own_prefill_ms: 70.0,
            ..Self::busy_large_model(seed)
        }
    }
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error: T::Err| error.to_string())
}

fn millis(text: &str) -> Result<f64, String> {
    number_within(text, 0.0..=3_600_000.0)
}

fn short_millis(text: &str) -> Result<f64, String> {
    number_within(text, 0.0..=5000.0)
}

fn share(text: &str) -> Result<f64, String> {
    number_within(text, 0.0..=1.0)
}

fn loss(text: &str) -> Result<f64, String> {
    number_within(text, -10.0..=0.99)
}

fn rate(text: &str) -> Result<u32, String> {
    parsed(text).ok().filter(|hertz| *hertz <= 96_000).ok_or_else(|| "must be from 0 to 96000".into())
}

fn factor(text: &str) -> Result<f64, String> {
    number_within(text, 0.0..=100.0)
}

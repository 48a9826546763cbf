//! The `decodewatch` program. Its interface is the command line; the library only starts it.

mod api;
mod audit;
mod bench;
mod cli;
mod client;
mod config;
mod conformance;
mod control;
mod daemon;
mod detect;
mod discovery;
mod example;
mod history;
mod judge;
mod metrics;
mod model;
mod os;
mod probe;
mod reply;
mod report;
mod rollout;
mod schedule;
mod schema;
mod server;
mod signal;
mod simulator;
mod stats;
mod step;
mod transport;
mod web;
mod wire;
mod workload;

pub use cli::main;

/// For `fuzz/` and `benches/` alone. It changes without notice.
#[doc(hidden)]
pub mod internals {
    pub use crate::api::{
        Call, Decoder, error_words, speech::decode as decode_speech, speech_socket::decode as decode_socket,
    };
    pub use crate::conformance::Checker;
    pub use crate::detect::Detector;
    pub use crate::history::csv::Reader as CsvReader;
    pub use crate::metrics::Metrics;
    pub use crate::model::{
        Api, Arm, ArmSummary, AudioFormat, Conformance, Constraint, Finish, Generation, Kind, Overhead, Round, Seconds,
        Series, Status, Target, TextGeneration, TokensPerSecond,
    };
    pub use crate::server::translate::{gbnf_for_llama, regex_to_gbnf};
    pub use crate::server::{ALL as SERVERS, Fitted, GENERIC, Listing, gpu_ratio, load_on, request};
    pub use crate::wire::{Frame, Framer, Surrogates, TooLarge, audio::Meter, http::Head};
    pub use crate::workload::traffic::for_probe;
}

//! The log, on stderr.

use std::io::IsTerminal;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use super::log_queue::LogQueue;
use super::output::Format;

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
#[group(id = "logging")]
pub struct Flags {
    /// error, warn, info or debug
    #[arg(long, global = true, env = "DECODEWATCH_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    /// The form of log lines
    #[arg(long, global = true, env = "DECODEWATCH_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
}

pub fn start(flags: &Flags, queue: Option<LogQueue>) {
    let writer = match queue {
        Some(queue) => BoxMakeWriter::new(move || queue.clone()),
        None => BoxMakeWriter::new(std::io::stderr),
    };
    // Libraries stay silent: their debug lines hold whole URLs and headers.
    let filter = Targets::new().with_target("decodewatch", flags.log_level);
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let registry = tracing_subscriber::registry().with(filter);
    match flags.log_format {
        Format::Text => registry.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        Format::Json => registry.with(lines.json().flatten_event(true)).init(),
    }
}

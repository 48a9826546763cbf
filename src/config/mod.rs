//! Files, variables and flags to a checked [`Plan`].

mod as_written;
mod command_line;
mod credentials;
mod discovery;
mod document;
mod error;
mod given;
mod overrides;
mod plan;
mod probe;
mod raw;
mod schedule;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod tools;
mod values;
mod web;
mod workload;

pub use document::{Syntax, parse};
pub use error::ConfigError;
pub use overrides::Overrides;
pub use plan::Plan;
pub use raw::{RawTarget, RawWorkload};
pub use schedule::Cadence;
pub use source::Source;
pub use target::label_name;
pub use values::{Text, duration};
pub use web::read_web_config;

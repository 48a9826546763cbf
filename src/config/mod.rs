//! Files, variables and flags to a checked [`Plan`].

mod error;
mod file_sd;
mod plan;
mod raw;
mod schedule;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod values;
mod web;
mod workload;

pub use error::ConfigError;
pub use file_sd::read_file_sd;
pub use plan::Plan;
pub use raw::{RawTarget, RawWorkload};
pub use schedule::Cadence;
pub use source::{Overrides, Source};
pub use values::duration;
pub use web::read_web_config;

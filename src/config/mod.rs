//! Files, variables and flags to a checked [`Plan`].

mod document;
mod error;
mod file_sd;
mod overrides;
mod plan;
mod probe;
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
pub use file_sd::{Listed, read_file_sd};
pub use overrides::Overrides;
pub use plan::Plan;
pub use raw::{RawTarget, RawWorkload};
pub use schedule::Cadence;
pub use source::Source;
pub use values::duration;
pub use web::read_web_config;

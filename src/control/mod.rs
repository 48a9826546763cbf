//! What the daemon shows to its routes, and the commands that it takes from them.

mod command;
mod differences;
mod spread;
mod status_cache;

pub use command::{Answer, Change, Command, CommandError, CommandRequest, Question, Selection};
pub use status_cache::StatusCache;

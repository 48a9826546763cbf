//! What the daemon shows to its routes, and the commands that it takes from them.

mod command;
mod status_cache;

pub use command::{Answer, Change, Command, CommandRequest, Selection};
pub use status_cache::StatusCache;

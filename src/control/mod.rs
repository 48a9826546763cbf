//! What the daemon shows to its routes, and the commands that it takes from them.

mod board;
mod command;

pub use board::Board;
pub use command::{Answer, Command, Order, Selection};

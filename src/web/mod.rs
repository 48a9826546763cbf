//! HTTP routes. This folder owns the snapshot that it shows and the commands that it passes on.

mod board;
mod command;
mod doorman;
mod pages;
mod past;
mod routes;
mod server;

pub use board::Board;
pub use command::{Answer, Command, Order, Selection};
pub use routes::{Site, metrics_only};
pub use server::serve;

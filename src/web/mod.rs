//! HTTP routes.

mod access_control;
mod caller;
mod pages;
mod past;
mod rate_limit;
mod rollouts;
mod routes;
mod server;

pub use routes::{Site, metrics_only};
pub use server::serve;

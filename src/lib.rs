//! The `decodewatch` program. Its interface is the command line; the library only starts it.

mod backend;
mod bench;
mod cli;
mod config;
mod conformance;
mod daemon;
mod detect;
mod history;
mod measure;
mod metrics;
mod model;
mod report;
mod schedule;
mod simulator;
mod stats;
mod step;
mod web;
mod wire;
mod workload;

pub use cli::main;

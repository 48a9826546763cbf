//! Tests of the program from outside, as one binary because linking is slow.

mod backtest;
mod bench;
mod busy;
mod completions;
mod daemon;
mod decisions;
mod deploy;
mod fixture;
mod history;
mod lab;
mod layers;
mod limits;
mod monitoring;
mod operations;
mod page;
mod probe;
mod promises;
mod real;
mod report;
mod resilience;
mod scripted;
mod servers;
mod simulate;
mod snapshot;
mod support;
mod wire;

//! Tests of the program from outside, as one binary because linking is slow.

mod backtest;
mod bench;
mod completions;
mod decisions;
mod history;
mod lab;
mod monitoring;
mod page;
mod report;
mod simulate;
mod support;

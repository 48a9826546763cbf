//! One file a command: flags in, exit status out.

mod audit;
mod backtest;
mod bench;
mod capacity;
mod check;
mod compare;
mod control;
mod demo;
mod gate;
mod history;
mod history_flags;
mod load;
mod log_queue;
mod logging;
mod manual;
mod merge;
mod output;
mod probe;
mod record_flag;
mod report;
mod run;
mod simulate;
mod sweep;
mod target_flags;
#[cfg(test)]
mod tests;
mod usage;
mod workload_flags;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::os::bounded::IDLE_THREAD;

/// Keeps benchmarking LLM and speech endpoints, and says when structured-output decoding got slower.
#[derive(Parser)]
#[command(name = "decodewatch", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a regression being caught, on simulated servers
    Demo(demo::Flags),
    /// Keep probing, and serve the metrics and the status page
    Run(run::Flags),
    /// Measure now what constraints cost on a server
    Probe(Box<probe::Flags>),
    /// Probe an old and a new server in turn until it is clear whether the new one is worse
    Gate(Box<gate::Flags>),
    /// Test which keywords of your schemas and tools each server enforces, and what they cost
    Audit(Box<audit::Flags>),
    /// Validate a configuration or schemas, and say what will be sent and spent
    Check(check::Flags),
    /// Ask the daemon what is wrong, and why
    Explain(control::Explain),
    /// Change, export or import what the daemon takes as normal
    #[command(subcommand)]
    Baseline(control::Baseline),
    /// Stop the daemon's probing
    Pause(control::Pause),
    /// Start the daemon's probing again
    Resume(control::Resume),
    /// Run the detector over recorded rounds
    Backtest(backtest::Flags),
    /// Export or import the stored rounds
    #[command(subcommand)]
    History(history::Command),
    /// Write a period of the history as one HTML file, with its findings and charts
    Report(report::Flags),
    /// Load-test a server, with the flags and result file of vLLM's structured-output benchmark
    Bench(Box<bench::Flags>),
    /// Measure what constraints cost over a range of loads, or find the highest rate that meets a goodput target
    Sweep(Box<sweep::Flags>),
    /// Say whether a new benchmark result, or a new server, is better or worse than an old one
    Compare(Box<compare::Flags>),
    /// Work out the GPUs that a traffic mix needs
    Capacity(capacity::Flags),
    /// Join the result files of a load's shards
    Merge(merge::Flags),
    /// Serve a simulated LLM and speech server, with adjustable speed and faults
    Simulate(simulate::Flags),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual pages into a folder
    Man { dir: std::path::PathBuf },
}

/// How a command that ran to its end came out. An error is bad usage or configuration: status 2.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Fine = 0,
    /// The measurement found a failure or a regression.
    Found = 1,
    /// The time ran out before there was enough evidence.
    Undecided = 3,
}

/// Runs the command that the process's arguments name, and returns its exit status.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| usage::without_secrets(error).exit());
    // Manual pages are installed for every user.
    if !matches!(cli.command, Command::Man { .. }) {
        crate::os::create_for_owner_only();
    }
    let is_daemon = matches!(cli.command, Command::Run(_) | Command::Demo(_));
    let queue = is_daemon.then(|| log_queue::LogQueue::start(std::io::stderr()).ok()).flatten();
    logging::start(&cli.logging, queue.clone());
    crate::os::raise_descriptor_limit();
    crate::os::survive_file_size_limit();
    let ended = dispatch(cli.command);
    queue.inspect(log_queue::LogQueue::drain);
    match ended {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) if output::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {}", usage::masked(format!("{error:#}"))));
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Demo(flags) => demo::run(flags),
        Command::Run(flags) => run::run(flags),
        Command::Probe(flags) => probe::run(*flags),
        Command::Gate(flags) => gate::run(*flags),
        Command::Audit(flags) => audit::run(*flags),
        Command::Check(flags) => check::run(flags),
        Command::Explain(flags) => control::explain(flags),
        Command::Baseline(command) => control::baseline(command),
        Command::Pause(flags) => control::pause(flags),
        Command::Resume(flags) => control::resume(flags),
        Command::Backtest(flags) => backtest::run(&flags),
        Command::Bench(flags) => bench::run(&flags),
        Command::Sweep(flags) => sweep::run(&flags),
        Command::Compare(flags) => compare::run(&flags),
        Command::Capacity(flags) => capacity::run(&flags),
        Command::Merge(flags) => merge::run(&flags),
        Command::History(command) => history::run(command),
        Command::Report(flags) => report::run(&flags),
        Command::Simulate(flags) => simulate::run(flags),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { dir } => manual::pages(&dir),
    }
}

/// Runs a command's work on this thread, and does not wait for what it leaves behind.
fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_keep_alive(IDLE_THREAD).build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Runs work that keeps its results as it goes, and says whether the user stopped it before its end.
fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<bool> {
    block_on(async {
        let stop = stop_signal()?;
        tokio::select! {
            done = work => done.map(|()| false),
            () = stop => Ok(true),
        }
    })
}

/// Listens from now on for Ctrl-C and SIGTERM; the future ends at the first.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

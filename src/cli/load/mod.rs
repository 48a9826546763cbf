//! What the commands that send a load share.

mod dataset;
mod server;
pub mod values;

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;

use indicatif::{ProgressBar, ProgressStyle};

pub use self::dataset::DatasetFlags;
pub use self::server::{AccessFlags, ServerFlags};
use super::{Exit, output};
use crate::bench::{Error, Stop};

/// The status of a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// Runs a command that stops early, with what it has, at the first Ctrl-C, and at once at the second.
pub fn run(work: impl AsyncFnOnce(Stop) -> anyhow::Result<Exit>) -> anyhow::Result<Exit> {
    let stop = Stop::default();
    // A thread of its own, since a load blocks the command's.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (first, flag) = (runtime.block_on(async { super::stop_signal() })?, stop.clone());
    let listen = async move {
        first.await;
        flag.store(true, Relaxed);
        output::note("stopping; press Ctrl-C again to quit and discard the results");
        super::stop_signal().ok()?.await;
        std::process::exit(INTERRUPTED)
    };
    std::thread::Builder::new().spawn(move || -> Option<()> { runtime.block_on(listen) })?;
    super::block_on(work(stop)).or_else(|error| match error.downcast_ref() {
        Some(Error::Failed(cause)) => {
            output::note(format_args!("error: {cause}"));
            Ok(Exit::Found)
        }
        _ => Err(error),
    })
}

/// Lets `--num_prompts` stand for `--num-prompts`, as vLLM's scripts do.
pub fn with_underscores(flag: clap::Arg) -> clap::Arg {
    match flag.get_long().filter(|long| long.contains('-')).map(|long| long.replace('-', "_")) {
        Some(alias) => flag.alias(&*alias.leak()),
        None => flag,
    }
}

/// Drawn only on a terminal.
pub fn progress(requests: Option<u64>, hidden: bool) -> ProgressBar {
    if hidden || !std::io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let (bar, template) = match requests {
        Some(requests) => (ProgressBar::new(requests), "{wide_bar} {pos}/{len} requests, {elapsed}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {pos} requests, {elapsed}"),
    };
    bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
    bar.tick();
    bar
}

pub fn warn(warnings: impl IntoIterator<Item = impl std::fmt::Display>) {
    warnings.into_iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
}

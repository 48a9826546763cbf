//! `report`: a period of the history as one HTML file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use chrono::Utc;

use super::history_flags::{Period, StateDir};
use super::{Exit, output};
use crate::os::replace_file;
use crate::report::{history_page, read_period};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    state: StateDir,
    #[command(flatten)]
    period: Period,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    let (query, dir) = (flags.period.query()?, flags.state.path()?);
    let digest = read_period(&flags.state.archive()?, &query).with_context(|| dir.display().to_string())?;
    let scope = [("target", query.target.as_deref()), ("workload", query.workload.as_deref())];
    let scope: Vec<_> = scope.into_iter().filter_map(|(what, name)| Some(format!("{what} {}", name?))).collect();
    let page = history_page(&digest, &scope, Utc::now());
    match flags.output.as_deref().filter(|path| *path != Path::new("-")) {
        None => output::print(page)?,
        Some(path) => replace_file(path, |mut file| writeln!(file, "{page}"))
            .with_context(|| format!("cannot write {}", path.display()))?,
    }
    if digest.is_empty() {
        output::note("no stored round matches");
    }
    Ok(Exit::Fine)
}

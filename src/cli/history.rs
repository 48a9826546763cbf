//! `history export` and `history import`.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use chrono::{DateTime, TimeDelta, Utc};

use super::{Exit, output};
use crate::history::{self, Archive, Query, csv, json};
use crate::model::{Retention, default_state_dir};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the stored rounds as CSV, or rounds and events as JSON
    Export(Export),
    /// Add the rounds of a CSV or JSON file; those already stored are skipped
    Import {
        /// The file, or - for standard input
        file: PathBuf,
        #[command(flatten)]
        state: StateDir,
    },
}

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    state: StateDir,
    /// The form of the file [default: json if --output ends in .json, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    period: Period,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
}

#[derive(clap::Args)]
pub struct StateDir {
    /// The daemon's state folder [default: ~/.local/state/decodewatch]
    #[arg(long, env = "DECODEWATCH_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateDir {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        self.state_dir.clone().or_else(default_state_dir).context("there is no home folder; give --state-dir")
    }

    pub fn archive(&self) -> anyhow::Result<Archive> {
        let dir = self.path()?;
        Archive::open(&dir).with_context(|| dir.display().to_string())
    }
}

/// The flags that choose a part of the history.
#[derive(clap::Args)]
pub struct Period {
    /// From this time on, such as 2026-03-31T14:00Z, or this long ago, such as 7d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<DateTime<Utc>>,
    /// Before this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<DateTime<Utc>>,
    /// Only this target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Only this workload
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
}

impl Period {
    pub fn query(&self) -> anyhow::Result<Query> {
        if let Some((since, until)) = self.since.zip(self.until) {
            ensure!(since < until, "--since ({since}) must be before --until ({until})");
        }
        let (target, workload) = (self.target.as_deref().map(Into::into), self.workload.as_deref().map(Into::into));
        Ok(Query { since: self.since, until: self.until, target, workload, ..Query::default() })
    }
}

fn moment(text: &str) -> Result<DateTime<Utc>, String> {
    let text = text.trim();
    match humantime::parse_duration(if text == "now" { "0s" } else { text.trim_end_matches(" ago") }) {
        Ok(ago) => TimeDelta::from_std(ago)
            .ok()
            .and_then(|ago| Utc::now().checked_sub_signed(ago))
            .ok_or_else(|| "it is too long ago".into()),
        Err(_) => {
            csv::Times::default().read(text).map_err(|cause| format!("it {cause}, or give a duration such as 7d"))
        }
    }
}

pub fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Export(flags) => export(&flags)?,
        Command::Import { file, state } => import(&file, &state.path()?)?,
    }
    Ok(Exit::Fine)
}

fn export(flags: &Export) -> anyhow::Result<()> {
    let (query, archive) = (flags.period.query()?, flags.state.archive()?);
    let path = flags.output.as_deref().filter(|path| *path != Path::new("-"));
    let named_json = path.and_then(Path::extension).is_some_and(|ending| ending.eq_ignore_ascii_case("json"));
    let format = flags.format.unwrap_or(if named_json { Format::Json } else { Format::Csv });
    let rounds = match path {
        None => write(&archive, &query, format, io::stdout().lock())?,
        Some(path) => replace(path, |file| write(&archive, &query, format, file))
            .with_context(|| format!("cannot export to {}", path.display()))?,
    };
    if rounds == 0 {
        output::note("no stored round matches");
    }
    Ok(())
}

/// Writes beside the file and renames, so that a failure leaves an earlier export whole.
pub fn replace<T>(path: &Path, write: impl FnOnce(File) -> anyhow::Result<T>) -> anyhow::Result<T> {
    if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
        return write(File::create(path)?);
    }
    let partial = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written =
        write(File::create_new(&partial)?).and_then(|done| Ok(std::fs::rename(&partial, path).map(|()| done)?));
    written.inspect_err(|_| drop(std::fs::remove_file(&partial)))
}

/// Returns the number of rounds.
fn write(archive: &Archive, query: &Query, format: Format, out: impl Write) -> anyhow::Result<u64> {
    let written = match format {
        Format::Csv => csv::write(archive, query, out),
        Format::Json => json::write(archive, query, BufWriter::new(out)),
    };
    written.map_err(|error| match error {
        // Unwrapped, so that a closed pipe is known for one.
        history::Error::Io(error) => error.into(),
        other => other.into(),
    })
}

fn import(file: &Path, dir: &Path) -> anyhow::Result<()> {
    let done = history::import(file, dir).map_err(|error| anyhow!("nothing was imported: {error}"))?;
    output::print(format_args!(
        "rounds added: {}; already stored: {}; events added: {}",
        done.rounds, done.known, done.events
    ))?;
    if done.old > 0 {
        let days = Retention::default().age.as_secs() / 86_400;
        output::note(format_args!(
            "note: {} of the rounds are older than {days} days; a daemon with the default retention will remove them",
            done.old
        ));
    }
    Ok(())
}

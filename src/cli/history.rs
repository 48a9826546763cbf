//! `history export` and `history import`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::history_flags::{Period, StateDir};
use super::{Exit, output};
use crate::history::{self, Archive, Query, csv, json};
use crate::model::Retention;
use crate::os::replace_file;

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
        Some(path) => replace_file(path, |file| write(&archive, &query, format, file))
            .with_context(|| format!("cannot export to {}", path.display()))?,
    };
    if rounds == 0 {
        output::note("no stored round matches");
    }
    Ok(())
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

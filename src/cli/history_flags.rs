//! The flags of the commands that read the history.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use chrono::{DateTime, TimeDelta, Utc};

use crate::history::{Archive, Query, csv};
use crate::model::parse_duration;
use crate::os::default_state_dir;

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
    match parse_duration(if text == "now" { "0s" } else { text.trim_end_matches(" ago") }) {
        Ok(ago) => TimeDelta::from_std(ago)
            .ok()
            .and_then(|ago| Utc::now().checked_sub_signed(ago))
            .ok_or_else(|| "it is too long ago".into()),
        Err(_) => {
            csv::Times::default().read(text).map_err(|cause| format!("it {cause}, or give a duration such as 7d"))
        }
    }
}

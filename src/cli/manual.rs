//! `man` and `completions`: the command line, described for other programs.

use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, output};

pub fn pages(folder: &Path) -> anyhow::Result<Exit> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .with_context(|| format!("cannot write the manual pages into {}", folder.display()))?;
    Ok(Exit::Fine)
}

pub fn completions(shell: Shell) -> anyhow::Result<Exit> {
    // Not straight to stdout, where the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "decodewatch", &mut script);
    output::print(String::from_utf8_lossy(&script))?;
    Ok(Exit::Fine)
}

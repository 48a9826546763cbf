//! `merge`: the results of a load's shards as one.

use std::path::PathBuf;

use super::output::Format;
use super::{Exit, load};
use crate::bench::{Destination, Merged, ResultWriter, merge};

#[derive(clap::Args)]
pub struct Flags {
    /// A result file of `bench --shard`
    #[arg(value_name = "FILE")]
    first: PathBuf,
    /// The result files of the other shards
    #[arg(required = true, value_name = "FILE")]
    others: Vec<PathBuf>,
    /// Write the merged result file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The form of the report
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    let mut writer = flags.output.clone().map(|path| ResultWriter::new(Destination::new(path)?)).transpose()?;
    let Merged { run, warning } = merge(&flags.first, &flags.others, writer.as_mut())?;
    load::warn(warning);
    super::bench::report(&run, writer, flags.format)
}

//! `check`: validates the configuration, and says what it will send and spend.

mod connect;
mod sent;
mod spending;

use anyhow::anyhow;

use self::connect::ask_replicas;
use self::sent::Sent;
use self::spending::spending;
use super::target_flags::TargetFlags;
use super::{Exit, block_on, output};
use crate::client::Link;
use crate::config::Overrides;
use crate::model::Replica;

#[derive(clap::Args)]
pub struct Flags {
    /// Also ask each target what it is, and which constraints it enforces
    #[arg(long)]
    connect: bool,
    #[command(flatten)]
    target: TargetFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let plan = flags.target.source(Overrides::default())?.plan()?;
    for target in plan.targets.values() {
        Link::new(Replica::only(target.clone())).map_err(|cause| anyhow!("targets.{}: {cause}", target.name))?;
    }
    crate::detect::Imported::read(&plan.baselines).map_err(|cause| anyhow!("baseline_file: {cause}"))?;
    output::print("The configuration is valid.")?;
    let (mut sent, mut fine) = (Sent::default(), true);
    if flags.connect {
        block_on(async {
            for target in plan.targets.values() {
                fine &= ask_replicas(&plan, target, &mut sent).await?;
            }
            Ok(())
        })?;
    }
    output::print(format_args!("\n{}", spending(&plan, &sent)))?;
    for warning in sent.warnings(&plan) {
        output::print(format_args!("Warning: {warning}."))?;
    }
    Ok(if fine { Exit::Fine } else { Exit::Found })
}

//! `check`: validates a configuration or schemas, and says what will be sent and spent.

mod connect;
mod sent;
mod series;
mod spending;

use std::path::PathBuf;

use anyhow::{anyhow, ensure};
use serde::Serialize;

use self::connect::{CheckedReplica, ask_replicas};
use self::sent::Sent;
use self::spending::{Spending, spending};
use super::output::{self, Format};
use super::target_flags::TargetFlags;
use super::{Exit, block_on};
use crate::audit::read_subjects;
use crate::client::Link;
use crate::config::{Overrides, Plan};
use crate::model::{Replica, TargetName};
use crate::report::counted;

#[derive(clap::Args)]
pub struct Flags {
    /// Schemas, lists of tools and traffic to check too, as files or folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also ask each target what it is, and which constraints it enforces
    #[arg(long)]
    connect: bool,
    /// Show each workload's requests and tokens a day, and the budgets
    #[arg(long)]
    budget: bool,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(Default, Serialize)]
struct Checked {
    /// The names of those in the given files.
    schemas: Vec<String>,
    replicas: Vec<CheckedReplica>,
    budget: Option<Spending>,
    series: Option<series::Exported>,
    warnings: Vec<String>,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let (subjects, warnings) = read_subjects(&flags.paths).map_err(|cause| anyhow!(cause))?;
    let mut checked =
        Checked { schemas: subjects.iter().map(|of| of.name.clone()).collect(), warnings, ..Checked::default() };
    let has_plan = subjects.is_empty() || flags.target.is_given();
    ensure!(has_plan || !flags.connect, "--connect needs a server; give --url or --config");
    let plan = has_plan.then(|| checked_plan(flags.target)).transpose()?;
    // A person sees each part as soon as it is known.
    let say = |text: String| if flags.format == Format::Text { output::print(text) } else { Ok(()) };
    if !subjects.is_empty() {
        say(format!("The files are valid, and hold {}.", counted(subjects.len(), "schema")))?;
    }
    if let Some(plan) = plan {
        say("The configuration is valid.".into())?;
        let mut sent = Sent::default();
        block_on(async {
            for target in plan.targets.values().filter(|_| flags.connect) {
                for replica in ask_replicas(&plan, target, &subjects, &mut sent).await? {
                    say(format!("\n{replica}"))?;
                    checked.replicas.push(replica);
                }
            }
            Ok(())
        })?;
        let budget = checked.budget.insert(spending(&plan, &sent));
        say(format!("\n{}", if flags.budget { budget.in_full() } else { budget.in_short() }))?;
        let found = |target: &TargetName| {
            Some(checked.replicas.iter().filter(|of| of.target == *target).count()).filter(|&count| count > 0)
        };
        say(checked.series.insert(series::exported(&plan, &sent, found)?).to_string())?;
        checked.warnings.extend(budget.warnings.iter().cloned().chain(sent.warnings(&plan, &subjects)));
    }
    checked.warnings.iter().try_for_each(|warning| say(format!("Warning: {warning}.")))?;
    if flags.format == Format::Json {
        output::print_json(&checked)?;
    }
    Ok(if checked.replicas.iter().all(|replica| replica.fine) { Exit::Fine } else { Exit::Found })
}

fn checked_plan(flags: TargetFlags) -> anyhow::Result<Plan> {
    let plan = flags.source(Overrides::default())?.plan()?;
    for target in plan.targets.values() {
        Link::new(Replica::only(target.clone())).map_err(|cause| anyhow!("targets.{}: {cause}", target.name))?;
    }
    crate::detect::Imported::read(&plan.baselines).map_err(|cause| anyhow!("baseline_file: {cause}"))?;
    Ok(plan)
}

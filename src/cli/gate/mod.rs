//! `gate`: whether a new server may replace an old one.

mod trial;

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};

use self::trial::Trial;
use super::load::values;
use super::output::{self, ReviewFormat};
use super::probe::chosen_probes;
use super::record_flag::RecordFlag;
use super::target_flags::ServerFlags;
use super::workload_flags::WorkloadFlags;
use super::{Exit, block_on, stop_signal};
use crate::config::{Overrides, Plan, Source};
use crate::model::{BaseUrl, Target};
use crate::report::{gate_markdown, gate_text};
use crate::rollout::GateVerdict;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if NEW is shown to be no worse than the margin, 1 if it is worse, and 3 if there \
                        was not enough evidence in time."
)]
pub struct Flags {
    /// The URL of the server that runs now, or with --config a target's name
    old: String,
    /// The URL of the new server, or with --config a target's name
    new: String,
    /// How much worse the new server may be
    #[arg(long, default_value = "5%", value_parser = values::share, value_name = "SHARE")]
    margin: f64,
    /// The time limit for the comparison
    #[arg(long, default_value = "10m", value_parser = values::duration, value_name = "DURATION")]
    within: Duration,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: ReviewFormat,
    /// A file with your workloads and probes. A URL takes the other settings of its target
    #[arg(long, short, value_name = "FILE", env = "DECODEWATCH_CONFIG")]
    config: Option<std::path::PathBuf>,
    /// Only this probe of the file
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// The file's target whose settings the URLs take, if it has several
    #[arg(long, value_name = "NAME", requires = "config")]
    target: Option<String>,
    /// The new server's model, if it differs from the old server's
    #[arg(long, value_name = "NAME")]
    new_model: Option<String>,
    #[command(flatten)]
    record: RecordFlag,
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten, next_help_heading = "Servers, without --config")]
    server: ServerFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let target = flags.server.with_url(flags.old.clone());
    ensure!(flags.config.is_none() || flags.server.is_empty(), "with --config, put the servers' settings in the file");
    // A file of workloads alone has no target, so the old server stands in for one.
    let (own, spare) = if flags.config.is_none() { (Some(target), None) } else { (None, Some(target)) };
    let plan =
        Source::new(flags.config.clone(), Overrides { target: own, spare_target: spare, ..flags.workload.overrides() })
            .plan()?;
    let (old, new) = (flags.side(&plan, &flags.old, &flags.new)?, flags.side(&plan, &flags.new, &flags.old)?);
    let new = Target { model: flags.new_model.clone().or(new.model), ..new };
    let probes =
        Vec::from_iter(chosen_probes(&plan, flags.probe.as_deref())?.filter(|probe| probe.targets.contains(&old.name)));
    ensure!(!probes.is_empty(), "no probe names the target {}", old.name);
    let mut trial = Trial::new([old, new], flags.margin, plan.budget, flags.record.open()?);
    let gate = block_on(async {
        let stop = stop_signal()?;
        let decided = tokio::select! {
            decided = tokio::time::timeout(flags.within, trial.decide(&probes)) => decided.ok().transpose()?,
            () = stop => None,
        };
        Ok(decided.unwrap_or_else(|| trial.judge()))
    })?;
    let printed = match flags.format {
        ReviewFormat::Text => output::print(gate_text(&gate)),
        ReviewFormat::Markdown => output::print(gate_markdown(&gate)),
        ReviewFormat::Json => output::print_json(&gate),
    };
    // A closed pipe must not turn any other verdict into a pass.
    Ok(match gate.verdict {
        GateVerdict::Pass => printed.map(|()| Exit::Fine)?,
        GateVerdict::Fail => Exit::Found,
        GateVerdict::Undecided => Exit::Undecided,
    })
}

impl Flags {
    fn side(&self, plan: &Plan, given: &str, other: &str) -> anyhow::Result<Target> {
        let named = |name: &str| plan.targets.get(&name.into());
        let names = || plan.targets.keys().take(10).map(|name| &**name).collect::<Vec<_>>().join(", ");
        if let Some(target) = named(given) {
            ensure!(
                target.discovery.is_none(),
                "{given} has several replicas; give the URL of one, or of their Service"
            );
            return Ok(Target::clone(target));
        }
        let template = match (&self.target, named(other)) {
            (Some(name), _) => {
                named(name).ok_or_else(|| anyhow!("--target: there is no target {name:?}; there are: {}", names()))?
            }
            (None, Some(target)) => target,
            (None, None) => match plan.targets.values().next().filter(|_| plan.targets.len() == 1) {
                Some(only) => only,
                None => bail!(
                    "the file has several targets ({}); choose the one whose settings to use with --target",
                    names()
                ),
            },
        };
        let url: BaseUrl = given.parse().map_err(|cause| anyhow!("a server's address: {cause}"))?;
        // The target's own pages of metrics would give another server's load.
        Ok(Target { url, discovery: None, metrics_url: None, dcgm: None, ..Target::clone(template) })
    }
}

//! `gate`: takes turns on an old and a new server until it can say whether the new one is worse.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};

use super::load::values;
use super::output::{self, ReviewFormat};
use super::probe::{chosen_probes, open};
use super::target_flags::ServerFlags;
use super::workload_flags::WorkloadFlags;
use super::{Exit, block_on, stop_signal};
use crate::client::Endpoint;
use crate::config::{Overrides, Plan, Source};
use crate::model::{BaseUrl, Budget, Load, Probe, Replica, Round, Spend, Target};
use crate::probe::{Rounds, Verdicts};
use crate::report::{gate_markdown, gate_text};
use crate::rollout::{Gate, GateVerdict, Pair, Summary};
use crate::server::is_self_hosted;
use crate::step::Run;

/// A server that is in trouble is left alone for so long before the next round.
const REST: Duration = Duration::from_secs(1);
/// After so many rounds in a row with no answer, the old server is taken to have gone.
const SILENT_ROUNDS: u32 = 10;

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
    let mut trial = Trial::new([old, new], flags.margin, plan.budget);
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

/// A daemon would have a whole day for what one run may spend.
fn fits_budgets(spent: Spend, target: &Target, overall: Budget, endpoint: &Endpoint) -> bool {
    let given = [target.budget, overall];
    let is_covered = given.iter().any(|budget| budget.covers(spent.cost > 0.0));
    let has_default = !is_covered && !is_self_hosted(target, endpoint.identity.backend);
    let default = Budget { tokens_per_day: has_default.then_some(Budget::DEFAULT_TOKENS), ..Budget::default() };
    given.into_iter().chain([default]).all(|budget| budget.share(spent).is_none_or(|share| share < 1.0))
}

/// One workload on the old and the new server.
struct Contest {
    rounds: [Rounds; 2],
    runs: [Run; 2],
}

struct Trial {
    replicas: [Arc<Replica>; 2],
    margin: f64,
    /// That of all targets.
    budget: Budget,
    contests: Vec<Contest>,
    warnings: BTreeSet<String>,
    /// The old server's, in a row.
    silent_rounds: u32,
    spent: [Spend; 2],
    /// Why it cannot go on.
    end: Option<String>,
}

impl Trial {
    fn new(targets: [Target; 2], margin: f64, budget: Budget) -> Self {
        let replicas = targets.map(|target| Arc::new(Replica::only(target)));
        Self {
            replicas,
            margin,
            budget,
            contests: Vec::new(),
            warnings: BTreeSet::new(),
            silent_rounds: 0,
            spent: Default::default(),
            end: None,
        }
    }

    fn names(&self) -> [String; 2] {
        self.replicas.each_ref().map(|replica| replica.url.to_string())
    }

    fn judge(&self) -> Gate {
        // The stalls stand for the load on both sides, unless both give it.
        let has_load = |side: usize| {
            self.contests
                .iter()
                .flat_map(|contest| contest.runs[side].iter())
                .any(|round| round.load.running_requests.is_some())
        };
        let is_load_known = has_load(0) && has_load(1);
        let alike =
            |round: &Round| Round { load: if is_load_known { round.load } else { Load::default() }, ..round.clone() };
        let pair = |Contest { rounds: [old, _], runs }: &Contest| Pair {
            workload: old.series.workload.to_string(),
            sides: runs.each_ref().map(|run| Summary::of(run.iter().map(alike))),
            overhead_ceiling: old.method.slo.overhead,
        };
        let mut gate = Gate::judge(self.names(), &Vec::from_iter(self.contests.iter().map(pair)), self.margin);
        gate.warnings.extend(self.warnings.iter().cloned());
        gate
    }

    async fn decide(&mut self, probes: &[&Arc<Probe>]) -> anyhow::Result<Gate> {
        let endpoints = match self.get_ready(probes).await? {
            Ok(endpoints) => endpoints,
            Err((verdict, reason)) => return Ok(Gate::because(verdict, reason, self.names().map(Some), self.margin)),
        };
        let mut verdicts: [Verdicts; 2] = Default::default();
        loop {
            for index in 0..self.contests.len() {
                // So that a steady drift favours neither.
                let first = (index + self.contests[index].runs[0].len()) % 2;
                for side in [first, 1 - first] {
                    self.run_round(index, side, &endpoints[side], &mut verdicts[side]).await?;
                }
                let gate = self.judge();
                if gate.verdict != GateVerdict::Undecided {
                    return Ok(gate);
                }
                if let Some(reason) = self.end.take() {
                    return Ok(Gate { reason, ..gate });
                }
            }
        }
    }

    async fn run_round(
        &mut self,
        index: usize,
        side: usize,
        endpoint: &Endpoint,
        verdicts: &mut Verdicts,
    ) -> anyhow::Result<()> {
        let Contest { rounds, runs } = &mut self.contests[index];
        let measured = rounds[side]
            .next(endpoint, verdicts, endpoint.read_load().await)
            .await
            .map_err(|cause| anyhow!(cause.0))?;
        let (round, target) = (measured.round, &self.replicas[side].target);
        self.spent[side] = self.spent[side] + rounds[side].billed(&measured.samples).at(target.prices);
        if !fits_budgets(self.spent[side], target, self.budget, endpoint) {
            self.end = Some(format!("It has spent a day's budget of {}.", target.name));
        }
        if side == 0 {
            self.silent_rounds = if round.is_unanswered() { self.silent_rounds + 1 } else { 0 };
            if let Some(failure) = round.failure.as_ref().filter(|_| self.silent_rounds >= SILENT_ROUNDS) {
                self.end = Some(format!("The old server does not answer: {}", failure.message));
            }
        }
        if let Some(failure) = &round.failure
            && runs[side].iter().all(|round| round.failure.is_none())
        {
            self.warnings.insert(format!(
                "{} on the {} side: {}",
                round.series.workload,
                ["old", "new"][side],
                failure.message
            ));
        }
        runs[side].add(round, measured.replies);
        if measured.halted {
            tokio::time::sleep(REST).await;
        }
        Ok(())
    }

    /// The inner error is a verdict that needs no round.
    async fn get_ready(
        &mut self,
        probes: &[&Arc<Probe>],
    ) -> anyhow::Result<Result<[Endpoint; 2], (GateVerdict, String)>> {
        let mut endpoints = None;
        for probe in probes {
            let (old, workloads) = match open(&self.replicas[0], probe).await? {
                Ok(opened) => opened,
                Err(fault) => {
                    return Ok(Err((GateVerdict::Undecided, format!("The old server does not answer: {fault}"))));
                }
            };
            let new = match open(&self.replicas[1], probe).await? {
                Ok((new, _)) => new,
                Err(fault) => return Ok(Err((GateVerdict::Fail, format!("The new server does not answer: {fault}")))),
            };
            for workload in workloads {
                let rounds = self
                    .replicas
                    .each_ref()
                    .map(|of| Rounds::new(of, &probe.name, workload.clone(), probe.method.clone()));
                match (rounds[0].is_supported_by(&old), rounds[1].is_supported_by(&new)) {
                    (Err(cause), _) if probe.workloads.is_some() => {
                        let reason = format!("The old server cannot take {}: {}", workload.name, cause.0);
                        return Ok(Err((GateVerdict::Undecided, reason)));
                    }
                    (Err(cause), _) => {
                        self.warnings.insert(format!("{} is not sent: {}", workload.name, cause.0));
                    }
                    (Ok(()), Err(cause)) => {
                        return Ok(Err((
                            GateVerdict::Fail,
                            format!("The new server cannot take {}: {}", workload.name, cause.0),
                        )));
                    }
                    (Ok(()), Ok(())) => self.contests.push(Contest { rounds, runs: Default::default() }),
                }
            }
            endpoints = Some([old, new]);
        }
        let idle = || (GateVerdict::Undecided, "The old server takes none of the workloads.".into());
        Ok(endpoints.filter(|_| !self.contests.is_empty()).ok_or_else(idle))
    }
}

//! `probe`: a few rounds now, as a table or as JSON.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, Format};
use super::target_flags::TargetFlags;
use super::workload_flags::WorkloadFlags;
use super::{Exit, block_on, stop_signal};
use crate::client::{Endpoint, Link, NotIdentified};
use crate::config::{Overrides, Plan};
use crate::discovery;
use crate::model::{Fault, Probe, Replica, Workload};
use crate::probe::{Rounds, Verdicts, default_workloads};
use crate::report::{ProbeReport, ProbedServer, ProbedWorkload};

#[derive(clap::Args)]
pub struct Flags {
    /// Rounds of each workload
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=10_000), value_name = "N")]
    rounds: u32,
    /// Send exactly one request: no control, warm-up or retry
    #[arg(long, conflicts_with = "rounds")]
    once: bool,
    /// Only this probe of the file
    #[arg(long, value_name = "NAME")]
    probe: Option<String>,
    /// Only this target of the file
    #[arg(long = "target", value_name = "NAME")]
    only_target: Option<String>,
    /// Only this one of a target's discovered replicas
    #[arg(long, value_name = "NAME")]
    replica: Option<String>,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// Also time the compiling of unseen constraints, which stay in the server's cache
    #[arg(long)]
    compile_time: bool,
    /// Also measure how constrained requests slow free ones beside them
    #[arg(long)]
    interference: bool,
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten)]
    target: TargetFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let overrides =
        Overrides { compile_time: flags.compile_time, interference: flags.interference, ..flags.workload.overrides() };
    let plan = flags.target.source(overrides)?.plan()?;
    plan.idle_workloads.iter().for_each(|name| tracing::warn!("{}", Plan::idle_workload_warning(name)));
    let mut jobs = block_on(jobs(&plan, flags.probe.as_deref(), flags.only_target.as_deref()))?;
    if let Some(name) = &flags.replica {
        let known = std::collections::BTreeSet::from_iter(jobs.iter().map(|(replica, _)| replica.name.to_string()));
        ensure!(
            known.contains(name),
            "--replica: there is no replica {name:?}; there are: {}",
            Vec::from_iter(known).join(", ")
        );
        jobs.retain(|(replica, _)| *replica.name == **name);
    }
    let one_workload = |(_, probe): &Job| probe.workloads.as_ref().is_some_and(|workloads| workloads.len() == 1);
    ensure!(
        !flags.once || matches!(&jobs[..], [only] if one_workload(only)),
        "--once needs one target and one workload; choose it with --workload, --schema, --regex or --grammar"
    );
    let mut prober = Prober {
        rounds: (!flags.once).then_some(flags.rounds),
        report: ProbeReport::default(),
        progress: progress_bar(),
    };
    prober.report.interrupted = block_on(async {
        let stop = stop_signal()?;
        tokio::select! {
            done = prober.probe_all(&jobs) => done.map(|()| false),
            () = stop => Ok(true),
        }
    })?;
    prober.progress.finish_and_clear();
    match flags.format {
        Format::Json => output::print_json(&prober.report.json())?,
        Format::Text => output::print(prober.report.text())?,
    }
    Ok(if prober.report.is_fine() { Exit::Fine } else { Exit::Found })
}

type Job = (Arc<Replica>, Arc<Probe>);

async fn jobs(plan: &Plan, chosen: Option<&str>, only_target: Option<&str>) -> anyhow::Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for probe in chosen_probes(plan, chosen)? {
        let names = probe.targets.iter().filter(|name| only_target.is_none_or(|only| ***name == *only));
        for target in names.filter_map(|name| plan.targets.get(name)) {
            let replicas =
                discovery::at_least_one(target).await.map_err(|cause| anyhow!("{}: {cause}", target.name))?;
            jobs.extend(replicas.into_iter().map(|replica| (replica, probe.clone())));
        }
    }
    if let Some(name) = only_target.filter(|_| jobs.is_empty()) {
        let known: Vec<&str> = plan.targets.keys().map(|name| &**name).collect();
        bail!("--target: no chosen probe has a target {name:?}; the targets are: {}", known.join(", "));
    }
    Ok(jobs)
}

/// All, or the one that `--probe` names.
pub fn chosen_probes<'a>(
    plan: &'a Plan,
    chosen: Option<&'a str>,
) -> anyhow::Result<impl Iterator<Item = &'a Arc<Probe>>> {
    if let Some(name) = chosen.filter(|name| plan.probes.iter().all(|probe| *probe.name != **name)) {
        bail!(
            "--probe: there is no probe {name:?}; there are: {}",
            plan.probes.iter().map(|probe| &*probe.name).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(plan.probes.iter().filter(move |probe| chosen.is_none_or(|name| *probe.name == *name)))
}

/// It draws nothing unless stderr is a terminal.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} rounds  {msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style)
}

struct Prober {
    /// `None` sends one request.
    rounds: Option<u32>,
    report: ProbeReport,
    progress: ProgressBar,
}

impl Prober {
    async fn probe_all(&mut self, jobs: &[Job]) -> anyhow::Result<()> {
        for (replica, probe) in jobs {
            let mut server = ProbedServer::new(replica);
            match open(replica, probe).await? {
                Ok((endpoint, workloads)) => {
                    server.identify(
                        endpoint.identity.backend.name(),
                        endpoint.identity.gateway(),
                        &endpoint.identity.model,
                        endpoint.identity.version.as_deref(),
                    );
                    server.notes.extend(endpoint.identity.unlisted_model());
                    self.report.servers.push(server);
                    self.probe(
                        &endpoint,
                        workloads
                            .into_iter()
                            .map(|workload| Rounds::new(replica, &probe.name, workload, probe.method.clone()))
                            .collect(),
                    )
                    .await;
                }
                Err(fault) => {
                    server.unreachable = Some(fault.sample());
                    self.report.servers.push(server);
                }
            }
        }
        Ok(())
    }

    /// The workloads take turns, so that a slow spell hits them all.
    async fn probe(&mut self, endpoint: &Endpoint, mut all: Vec<Rounds>) {
        let Some(server) = self.report.servers.last_mut() else { return };
        server.workloads = all
            .iter()
            .map(|rounds| {
                ProbedWorkload::new(
                    rounds.series.clone(),
                    rounds.is_supported_by(endpoint).err().map(|cause| cause.0),
                    self.rounds.unwrap_or(0),
                )
            })
            .collect();
        let Some(count) = self.rounds else {
            for (rounds, probed) in all.iter_mut().zip(&mut server.workloads) {
                probed.samples.extend(rounds.once(endpoint).await);
                server.notes.extend(endpoint.identity.learned.take_notes());
            }
            return;
        };
        let mut verdicts = Verdicts::default();
        self.progress.inc_length(u64::from(count) * all.len() as u64);
        for _ in 0..count {
            for (rounds, probed) in all.iter_mut().zip(&mut server.workloads) {
                self.progress.set_message(rounds.series.to_string());
                if probed.unsupported.is_none()
                    && let Ok(measured) = rounds.next(endpoint, &mut verdicts, endpoint.read_load().await).await
                {
                    probed.add(measured.round, measured.samples, measured.replies, measured.profile);
                    (probed.unenforced_keywords, probed.overhead_ceiling) =
                        (rounds.unenforced(), rounds.method.slo.overhead);
                    server.notes.extend(endpoint.identity.learned.take_notes());
                    if measured.halted {
                        return;
                    }
                }
                self.progress.inc(1);
            }
        }
    }
}

/// The error is a mistake in the settings; the fault, the server's.
pub async fn open(
    replica: &Arc<Replica>,
    probe: &Probe,
) -> anyhow::Result<Result<(Endpoint, Vec<Arc<Workload>>), Fault>> {
    let link = Link::open(replica.clone()).await.map_err(|cause| anyhow!("{}: {cause}", replica.target.name))?;
    let endpoint = match Endpoint::open(link, probe.method.deadlines.total).await {
        Ok(endpoint) => endpoint,
        Err(NotIdentified::Failed { fault, .. }) => return Ok(Err(fault)),
        Err(other) => return Err(other.into()),
    };
    let workloads = match &probe.workloads {
        Some(named) => Ok(named.clone()),
        None => default_workloads(&endpoint, probe.method.deadlines).await,
    };
    Ok(workloads.map(|workloads| (endpoint, workloads)))
}

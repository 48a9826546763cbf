//! `probe`: a few rounds now, as a table or as JSON.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use indicatif::ProgressBar;

use super::output::{self, Format, progress_bar, show_progress};
use super::record_flag::{RecordFlag, Recording};
use super::target_flags::TargetFlags;
use super::workload_flags::WorkloadFlags;
use super::{Exit, block_on, until_stopped};
use crate::client::{Endpoint, Link, NotIdentified};
use crate::config::{Overrides, Plan};
use crate::discovery;
use crate::model::{Budget, COMMAND_BURST, Fault, Method, Probe, Replica, Target, Workload};
use crate::probe::{Caller, KeywordPace, Look, Room, Rounds, Verdicts, default_workloads};
use crate::report::{ProbeReport, ProbedServer, ProbedWorkload};

const MAX_ROUNDS: u32 = 5;

#[derive(clap::Args)]
pub struct Flags {
    /// Rounds of each workload [default: until its overhead is known to 3 points, and at most 5]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000), value_name = "N")]
    rounds: Option<u32>,
    /// Send one request, with no control or warm-up; only a refusal that has a remedy is retried
    #[arg(long, conflicts_with_all = ["rounds", "record"])]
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
    /// Only this line of a workload's traffic file
    #[arg(long, value_name = "N")]
    line: Option<usize>,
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
    record: RecordFlag,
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
    if let Some(number) = flags.line {
        jobs = jobs.into_iter().filter_map(|(replica, probe)| Some((replica, narrowed(&probe, number)?))).collect();
        ensure!(!jobs.is_empty(), "--line: no chosen workload sends a line {number} of a traffic file");
    }
    let one_workload = |(_, probe): &Job| probe.workloads.as_ref().is_some_and(|workloads| workloads.len() == 1);
    ensure!(
        !flags.once || matches!(&jobs[..], [only] if one_workload(only)),
        "--once needs one target and one workload; choose it with --workload, --schema, --regex or --grammar"
    );
    let mut prober = Prober {
        rounds: if flags.once { Length::OneRequest } else { flags.rounds.map_or(Length::UntilKnown, Length::Rounds) },
        budget: plan.budget,
        recording: flags.record.open()?,
        report: ProbeReport::default(),
        progress: progress_bar("rounds"),
    };
    prober.report.interrupted = until_stopped(prober.probe_all(&jobs))?;
    prober.progress.finish_and_clear();
    match flags.format {
        Format::Json => output::print_json(&prober.report.json())?,
        Format::Text => output::print(prober.report.text())?,
    }
    Ok(if prober.report.is_fine() { Exit::Fine } else { Exit::Found })
}

type Job = (Arc<Replica>, Arc<Probe>);

/// The probe with only this line of its traffic files.
fn narrowed(probe: &Probe, number: usize) -> Option<Arc<Probe>> {
    let workloads =
        Vec::from_iter(probe.workloads.iter().flatten().filter_map(|of| of.narrowed_to(number).map(Arc::new)));
    (!workloads.is_empty()).then(|| Probe { workloads: Some(workloads), ..probe.clone() }.into())
}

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

/// How long each workload is probed.
#[derive(Clone, Copy, PartialEq)]
enum Length {
    OneRequest,
    Rounds(u32),
    UntilKnown,
}

struct Prober {
    rounds: Length,
    /// That of all targets.
    budget: Budget,
    recording: Recording,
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
                    .await?;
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
    async fn probe(&mut self, endpoint: &Endpoint, mut all: Vec<Rounds>) -> anyhow::Result<()> {
        let Some(server) = self.report.servers.last_mut() else { return Ok(()) };
        let count = match self.rounds {
            Length::OneRequest => 0,
            Length::Rounds(count) => count,
            Length::UntilKnown => MAX_ROUNDS,
        };
        let probed = |rounds: &Rounds| {
            ProbedWorkload::new(
                rounds.series.clone(),
                rounds.is_supported_by(endpoint).err().map(|cause| cause.0),
                count,
            )
        };
        server.workloads = all.iter().map(probed).collect();
        if self.rounds == Length::OneRequest {
            for (rounds, probed) in all.iter_mut().zip(&mut server.workloads) {
                probed.samples.extend(rounds.once(endpoint).await);
                server.notes.extend(endpoint.identity.learned.take_notes());
            }
        }
        let (mut verdicts, mut room) = (Verdicts::default(), Room::default());
        let most = largest_burst(&endpoint.link.replica.target, self.budget);
        all.iter_mut().for_each(|rounds| rounds.keyword_pace = KeywordPace::all(endpoint, most));
        self.progress.inc_length(u64::from(count) * all.len() as u64);
        for number in 1..=count {
            for (rounds, probed) in all.iter_mut().zip(&mut server.workloads).filter(|(_, probed)| probed.wants_round())
            {
                show_progress(&self.progress, format!("{}: round {number} of at most {count}", rounds.series));
                let Ok(mut measured) = rounds.next(endpoint, &mut verdicts, endpoint.read_load().await).await else {
                    continue;
                };
                endpoint.link.has_token().await.map_err(|cause| anyhow!(cause))?;
                let halted = measured.halted;
                if rounds.may_burst(endpoint, &mut measured.round, Caller::Probe) && probed.wants_burst() && !halted {
                    show_progress(&self.progress, format!("{}: bursts of up to {most} requests", rounds.series));
                    rounds.burst(endpoint, &mut measured, &mut room, (Look::Asked, most)).await;
                }
                self.recording.add(&measured)?;
                probed.add(rounds, measured);
                server.notes.extend(endpoint.identity.learned.take_notes());
                if halted {
                    return Ok(());
                }
                let is_done = self.rounds == Length::UntilKnown && probed.stop_if_known();
                self.progress.inc(if is_done { count - number + 1 } else { 1 }.into());
            }
        }
        Ok(())
    }
}

/// `overall` is the budget of all targets.
pub fn largest_burst(target: &Target, overall: Budget) -> u32 {
    [target.budget, overall].iter().filter_map(|budget| budget.requests_in_flight).fold(COMMAND_BURST, u32::min)
}

/// The error is a mistake in the settings; the fault, the server's.
pub async fn connect(replica: &Arc<Replica>, method: &Method) -> anyhow::Result<Result<Endpoint, Fault>> {
    let link = Link::open(replica.clone()).await.map_err(|cause| anyhow!("{}: {cause}", replica.target.name))?;
    match Endpoint::open(link, method.deadlines.total).await {
        Ok(endpoint) => Ok(Ok(endpoint)),
        Err(NotIdentified::Failed { fault, .. }) => Ok(Err(fault)),
        Err(other) => Err(other.into()),
    }
}

/// The same, with the workloads that the probe sends to this server.
pub async fn open(
    replica: &Arc<Replica>,
    probe: &Probe,
) -> anyhow::Result<Result<(Endpoint, Vec<Arc<Workload>>), Fault>> {
    let endpoint = match connect(replica, &probe.method).await? {
        Ok(endpoint) => endpoint,
        Err(fault) => return Ok(Err(fault)),
    };
    let workloads = match &probe.workloads {
        Some(named) => Ok(named.clone()),
        None => default_workloads(&endpoint, probe.method.deadlines, &[]).await,
    };
    Ok(workloads.map(|workloads| (endpoint, workloads)))
}

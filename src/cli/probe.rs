//! `probe`: a few rounds now, as a table or as JSON.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use super::output::{self, Format};
use super::target_flags::TargetFlags;
use super::{Exit, block_on, stop_signal};
use crate::client::{Endpoint, Link, NotIdentified};
use crate::config::{Overrides, Plan, RawWorkload};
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
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: Format,
    /// The longest that a request may take [default: 60s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Requests of one arm to send together [default: 1]
    #[arg(long, value_name = "N")]
    concurrency: Option<u32>,
    /// The token limit [default: each workload's own]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Also time the compiling of unseen constraints, which stay in the server's cache
    #[arg(long)]
    compile_time: bool,
    /// Also measure how constrained requests slow free ones beside them
    #[arg(long)]
    interference: bool,
    /// Do not ask whether the server enforces its constraints
    #[arg(long)]
    no_verify_enforcement: bool,
    #[command(flatten)]
    workload: WorkloadFlags,
    #[command(flatten)]
    target: TargetFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Workload")]
struct WorkloadFlags {
    /// text, json-flat, json-nested, json-union, json-unique, json-object, regex, grammar, choice, tool-call or tts; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    workload: Vec<String>,
    /// Your own JSON Schema
    #[arg(long, value_name = "FILE", group = "own")]
    schema: Option<PathBuf>,
    /// Your own regex, which the whole answer must match
    #[arg(long, value_name = "PATTERN", group = "own", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Your own GBNF or Lark grammar
    #[arg(long, value_name = "FILE", group = "own")]
    grammar: Option<PathBuf>,
    /// One of your own choices; may be repeated
    #[arg(long, value_name = "TEXT", group = "own")]
    choice: Vec<String>,
    /// Your own tool definition, in JSON
    #[arg(long, value_name = "FILE", group = "own")]
    tool: Option<PathBuf>,
    /// Your own prompt, or with --workload tts the text to speak
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// wav, pcm, mp3, flac, opus or aac [default: wav]
    #[arg(long, value_name = "FORMAT")]
    audio_format: Option<String>,
    /// The voice to speak with
    #[arg(long, value_name = "NAME")]
    voice: Option<String>,
}

impl WorkloadFlags {
    /// The names of workloads, and the one that the other flags make up.
    fn split(self) -> (Vec<String>, Option<RawWorkload>) {
        let Self { mut workload, schema, regex, grammar, choice, tool, prompt, audio_format, voice } = self;
        let constrained =
            schema.is_some() || regex.is_some() || grammar.is_some() || tool.is_some() || !choice.is_empty();
        let spoken = audio_format.is_some()
            || voice.is_some()
            || prompt.is_some() && !constrained && workload.iter().any(|name| name == "tts");
        if !constrained && !spoken && prompt.is_none() {
            return (workload, None);
        }
        // The flags change that built-in workload; they do not add to it.
        workload.retain(|name| constrained || name != if spoken { "tts" } else { "text" });
        let own = RawWorkload {
            kind: spoken.then(|| "tts".to_owned().into()),
            prompt: prompt.map(Into::into),
            schema_file: schema,
            regex: regex.map(Into::into),
            grammar_file: grammar,
            choices: (!choice.is_empty()).then(|| choice.into_iter().map(Into::into).collect()),
            tool_file: tool,
            audio_format: audio_format.map(Into::into),
            voice: voice.map(Into::into),
            ..RawWorkload::default()
        };
        (workload, Some(own))
    }
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let (workloads, workload) = flags.workload.split();
    let overrides = Overrides {
        timeout: flags.timeout,
        concurrency: flags.concurrency,
        max_tokens: flags.max_tokens,
        verify_enforcement: flags.no_verify_enforcement.then_some(false),
        compile_time: flags.compile_time,
        interference: flags.interference,
        workloads,
        workload,
        ..Overrides::default()
    };
    let plan = flags.target.source(overrides)?.plan()?;
    plan.idle_workloads.iter().for_each(|name| tracing::warn!("{}", Plan::idle_workload_warning(name)));
    let jobs = block_on(jobs(&plan, flags.probe.as_deref()))?;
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

async fn jobs(plan: &Plan, chosen: Option<&str>) -> anyhow::Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for probe in plan.probes.iter().filter(|probe| chosen.is_none_or(|name| *probe.name == *name)) {
        for target in probe.targets.iter().filter_map(|name| plan.targets.get(name)) {
            let replicas =
                discovery::at_least_one(target).await.map_err(|cause| anyhow!("{}: {cause}", target.name))?;
            jobs.extend(replicas.into_iter().map(|replica| (replica, probe.clone())));
        }
    }
    if let Some(name) = chosen.filter(|name| plan.probes.iter().all(|probe| *probe.name != **name)) {
        bail!(
            "--probe: there is no probe {name:?}; there are: {}",
            plan.probes.iter().map(|probe| &*probe.name).collect::<Vec<_>>().join(", ")
        );
    }
    Ok(jobs)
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
                    probed.unenforced_keywords = rounds.unenforced();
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

//! `bench`: a load test that takes the command lines of vLLM's benchmark_serving_structured_output.py.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use chrono::{DateTime, Utc};

use super::Exit;
use super::load::{self, DatasetFlags, ServerFlags, values};
use super::output::{self, Format};
use crate::bench::{
    Dataset, Destination, Error, Limits, LiveMetrics, Load, Requests, ResultWriter, Run, Session, Settings, Stop,
    Timing,
};
use crate::metrics::Metrics;
use crate::model::{Api, Shard};
use crate::web;

const USUAL_PROMPTS: u64 = 1000;

#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = load::with_underscores)]
pub struct Flags {
    #[command(flatten)]
    server: ServerFlags,
    /// json, json-unique, grammar, regex, choice, xgrammar_bench, any built-in workload, or traffic [default: json;
    /// traffic with --dataset-path]
    #[arg(long, help_heading = "Requests", value_name = "NAME")]
    dataset: Option<String>,
    #[command(flatten)]
    shaping: DatasetFlags,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    results: ResultFlags,
    #[arg(long, hide = true)]
    tokenizer: Option<String>,
    #[arg(long, hide = true)]
    tokenizer_mode: Option<String>,
    #[arg(long, hide = true)]
    trust_remote_code: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
struct LoadFlags {
    /// How many requests to send [default: 1000, or one for each line of your own traffic]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    num_prompts: Option<u64>,
    /// How long to go on sending, such as 10m or 2d
    #[arg(long, value_parser = values::duration, value_name = "TIME")]
    duration: Option<Duration>,
    /// Requests per second; inf sends all at once, or at the timestamps of your own traffic
    #[arg(long, default_value = "inf", value_parser = values::positive, value_name = "RATE")]
    request_rate: f64,
    /// The most requests in flight
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), value_name = "N")]
    max_concurrency: Option<u32>,
    /// The share of requests that carry their constraint
    #[arg(long, default_value = "1.0", value_parser = values::share, value_name = "SHARE")]
    structured_output_ratio: f64,
    /// Send no constraint at all
    #[arg(long)]
    no_structured_output: bool,
    /// Unmeasured requests to send first; the run ends if none completes
    #[arg(long, default_value_t = 1, value_name = "N")]
    num_warmups: u32,
    /// First check that the server enforces the constraints
    #[arg(long)]
    verify_enforcement: bool,
    /// Have the server profile the run, by its /start_profile and /stop_profile
    #[arg(long)]
    profile: bool,
    /// Send only this part of the load; I counts from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// When to start, so that shards start together: RFC 3339, or seconds since 1970
    #[arg(long, value_parser = values::time, value_name = "TIME")]
    start_at: Option<DateTime<Utc>>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Results")]
struct ResultFlags {
    /// The limits that a good request meets, such as ttft:100 tpot:50; also e2el and rtf
    #[arg(long, num_args = 1.., value_delimiter = ',', value_parser = values::goodput, value_name = "KEY:MS")]
    goodput: Vec<(Timing, f64)>,
    /// The timings to report, of ttft, tpot, itl and e2el
    #[arg(long, default_value = "ttft,tpot,itl,e2el", value_delimiter = ',', value_name = "LIST")]
    percentile_metrics: Vec<Timing>,
    /// The percentiles to report
    #[arg(long, default_value = "99", value_delimiter = ',', value_parser = values::percentile, value_name = "LIST")]
    metric_percentiles: Vec<f64>,
    /// Write the result file
    #[arg(long, alias = "save-result", alias = "save_result")]
    save_results: bool,
    /// The result file's folder
    #[arg(long, value_name = "DIR")]
    result_dir: Option<PathBuf>,
    /// The result file's name, which implies --save-results [default: made from the settings]
    #[arg(long, value_name = "FILE")]
    result_filename: Option<PathBuf>,
    /// Tags to save with the result, such as commit=4f2a9c1
    #[arg(long, visible_alias = "tag", num_args = 1.., value_parser = values::tag, value_name = "KEY=VALUE")]
    metadata: Vec<(String, String)>,
    /// Serve /metrics on this address during the run
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The form of the report
    #[arg(long, default_value = "text")]
    format: Format,
    /// Show no progress bar
    #[arg(long)]
    disable_tqdm: bool,
}

pub fn run(flags: &Flags) -> anyhow::Result<Exit> {
    if flags.tokenizer.is_some() || flags.tokenizer_mode.is_some() || flags.trust_remote_code {
        output::note("note: the tokenizer flags are not used, since token counts come from the server");
    }
    let dataset = flags.shaping.load_one(&flags.dataset)?;
    load::run(async |stop| flags.bench(&dataset, stop).await)
}

impl Flags {
    async fn bench(&self, dataset: &Dataset, stop: Stop) -> anyhow::Result<Exit> {
        let (load, shard) = (self.load(dataset), self.load.shard.unwrap_or(Shard::WHOLE));
        let mut session = self.server.access.open(self.server.target(Api::Completions)?, stop).await?;
        let mut requests = self.prepare(&mut session, dataset, &load)?;
        session.admit(dataset, &load, shard)?;
        let settings = self.settings(&session, dataset, load);
        let mut writer = self.writer(&session, &settings, shard)?;
        let live = self.results.listen.map(|address| serve(address, &session, dataset, &settings)).transpose()?;

        self.get_ready(&mut session, &mut requests, &load).await?;
        let progress = load::progress(load.requests.map(|all| shard.part_of(all)), self.results.disable_tqdm);
        let measured = session.run(&requests, &load, shard, &settings.goodput.slo(), &mut |finished| {
            writer.iter_mut().for_each(|writer| writer.record(finished));
            live.iter().for_each(|live| live.record(finished));
            progress.inc(1);
        });
        progress.finish_and_clear();
        let (server, endpoint) = (session.server(), session.endpoint.clone());
        drop(session);

        let metadata = self.results.metadata.iter().cloned().collect();
        let exit =
            report(&Run { server, settings, shards: vec![shard], measured, metadata }, writer, self.results.format);
        if self.load.profile {
            load::warn(
                endpoint.switch_profiler(false).await.err().map(|cause| format!("the profiler did not stop: {cause}")),
            );
        }
        exit
    }

    fn load(&self, dataset: &Dataset) -> Load {
        let flags = &self.load;
        let usual = if dataset.name == "traffic" { dataset.entries.len() as u64 } else { USUAL_PROMPTS };
        Load {
            requests: flags.num_prompts.or(flags.duration.is_none().then_some(usual)),
            duration: flags.duration,
            rate: values::finite(flags.request_rate),
            concurrency: flags.max_concurrency,
            structured_share: if flags.no_structured_output { 0.0 } else { flags.structured_output_ratio },
            ..self.shaping.base_load()
        }
    }

    fn prepare<'a>(&self, session: &mut Session, dataset: &'a Dataset, load: &Load) -> Result<Requests<'a>, Error> {
        let constrained = load.structured_share > 0.0;
        let refusal = match session.prepare(dataset, constrained) {
            Ok(requests) => return Ok(requests),
            Err(refusal) => refusal,
        };
        if !self.server.access.may_change_route() || matches!(session.server().api, Api::Responses | Api::Messages) {
            return Err(format!("{refusal}; check --backend, --api and --endpoint").into());
        }
        session.turn_to_chat();
        let requests = session.prepare(dataset, constrained)?;
        output::note(format_args!("note: using the chat route ({refusal})"));
        Ok(requests)
    }

    fn settings(&self, session: &Session, dataset: &Dataset, load: Load) -> Settings {
        Settings {
            backend: self.server.access.backend.clone().unwrap_or_else(|| session.server().backend),
            tokenizer: self.tokenizer.clone(),
            dataset: dataset.name.clone(),
            requests_digest: Some(dataset.digest()),
            output_len: dataset.output_len(),
            load,
            goodput: Limits(self.results.goodput.iter().copied().collect()),
            percentile_metrics: self.results.percentile_metrics.clone(),
            percentiles: self.results.metric_percentiles.clone(),
        }
    }

    fn writer(&self, session: &Session, settings: &Settings, shard: Shard) -> anyhow::Result<Option<ResultWriter>> {
        let ResultFlags { save_results, result_dir, result_filename, .. } = &self.results;
        if !save_results && result_filename.is_none() {
            load::warn(result_dir.as_ref().map(|_| "--result-dir is not used without --save-results"));
            return Ok(None);
        }
        let share = (!self.load.no_structured_output).then_some(self.load.structured_output_ratio);
        let name =
            result_filename.clone().unwrap_or_else(|| settings.file_name(&session.server().model, share, shard).into());
        Ok(Some(ResultWriter::new(Destination::new(result_dir.clone().unwrap_or_default().join(name))?)?))
    }

    async fn get_ready(&self, session: &mut Session, requests: &mut Requests<'_>, load: &Load) -> Result<(), Error> {
        if self.load.verify_enforcement && load.structured_share > 0.0 {
            session.verify_enforcement(requests.dataset).await?;
        }
        session.get_ready(requests, load, self.load.num_warmups.into()).await?;
        if self.load.profile {
            let started = session.endpoint.switch_profiler(true).await;
            load::warn(started.err().map(|cause| format!("the profiler did not start: {cause}")));
        }
        if let Some(start) = self.load.start_at {
            wait_until(start, session).await;
        }
        Ok(())
    }
}

fn serve(
    address: SocketAddr,
    session: &Session,
    dataset: &Dataset,
    settings: &Settings,
) -> anyhow::Result<LiveMetrics> {
    let metrics = Metrics::default();
    let live = LiveMetrics::new(&metrics, &session.endpoint.link.replica.target, dataset, settings.goodput.slo());
    let url = web::serve(address, web::metrics_only(metrics), None)
        .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
    tracing::info!("listening on {url} for scrapes of /metrics");
    Ok(live)
}

async fn wait_until(start: DateTime<Utc>, session: &Session) {
    match start - Utc::now() {
        wait if wait.num_milliseconds() < 0 => {
            load::warn([format!("--start-at passed {:.1} s ago", -wait.as_seconds_f64())])
        }
        _ => output::note(format_args!("waiting until {start}")),
    }
    while let Some(wait) = (start - Utc::now()).to_std().ok().filter(|_| !session.is_stopped()) {
        tokio::time::sleep(wait.min(Duration::from_millis(100))).await;
    }
}

/// Saves the result and prints it. Neither is lost if the other fails.
pub(super) fn report(run: &Run, writer: Option<ResultWriter>, format: Format) -> anyhow::Result<Exit> {
    let saved = writer.map(|writer| writer.finish(run)).transpose();
    let printed = match format {
        Format::Text => output::print(run),
        Format::Json => output::print_json(&run.summary()),
    };
    load::warn(run.warnings());
    if let Some(path) = saved? {
        output::note(format_args!("saved {}", path.display()));
    }
    printed?;
    Ok(if run.measured.all().completed() > 0 { Exit::Fine } else { Exit::Found })
}

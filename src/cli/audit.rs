//! `audit`: which keywords of a team's schemas and tools each server enforces, and what they cost.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{anyhow, ensure};
use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;

use super::output::{self, progress_bar, show_progress};
use super::probe::{connect, largest_burst};
use super::target_flags::ServerFlags;
use super::{Exit, block_on, until_stopped};
use crate::audit::{Audit, Enforcement, Subject, price, read_subjects, test_enforcement};
use crate::client::Endpoint;
use crate::config::{Overrides, Plan, Source};
use crate::discovery;
use crate::model::{Kind, Method, Replica};
use crate::probe::{Form, KeywordPace, Room, Tester};

/// Each takes ten seconds or more, with bursts that the server's users can feel.
const MAX_PRICED_UNASKED: usize = 32;

#[derive(Clone, Copy, clap::ValueEnum)]
enum AuditFormat {
    #[value(alias = "table")]
    Text,
    Json,
    Markdown,
    Html,
}

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 1 if a schema is partly enforced, ignored or refused, or if a server does not answer."
)]
pub struct Flags {
    /// Schemas, lists of tools and traffic, as files or folders
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A server's URL; may be repeated
    #[arg(long)]
    url: Vec<String>,
    /// A file whose targets are the servers, in place of --url
    #[arg(long, short, value_name = "FILE", env = "DECODEWATCH_CONFIG")]
    config: Option<PathBuf>,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: AuditFormat,
    /// Measure the costs even of more than 32 schemas
    #[arg(long)]
    cost: bool,
    /// Only test what is enforced
    #[arg(long, conflicts_with = "cost")]
    no_cost: bool,
    /// The most requests in flight [default: 64 on your own vLLM, SGLang or TensorRT-LLM, and else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    max_concurrency: Option<u32>,
    /// The longest that a request may take [default: 60s]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// Tokens for a model that cannot stop thinking [default: none]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    #[command(flatten, next_help_heading = "Servers, without --config")]
    server: ServerFlags,
}

struct Server {
    replica: Arc<Replica>,
    method: Method,
    /// The most requests in flight that its budgets allow.
    most: u32,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let (subjects, notes) = read_subjects(&flags.paths).map_err(|cause| anyhow!(cause))?;
    let servers = block_on(flags.servers())?;
    let mut audit = Audit::new(&subjects, &Vec::from_iter(servers.iter().map(|server| server.replica.url.to_string())));
    audit.notes = notes;
    let has_costs = flags.cost || !flags.no_cost && subjects.len() <= MAX_PRICED_UNASKED;
    if !has_costs && !flags.no_cost {
        audit
            .notes
            .push(format!("costs are not measured for over {MAX_PRICED_UNASKED} schemas; give --cost, or fewer files"));
    }
    let progress = progress_bar("steps");
    progress.set_length((subjects.len() * servers.len() * (1 + usize::from(has_costs))) as u64);
    let mut auditor = Auditor { audit, subjects: &subjects, has_costs, concurrency: flags.max_concurrency, progress };
    auditor.audit.interrupted = until_stopped(auditor.audit_all(&servers))?;
    auditor.progress.finish_and_clear();
    let audit = auditor.audit;
    let printed = match flags.format {
        AuditFormat::Text => output::print(audit.text()),
        AuditFormat::Json => output::print_json(&audit),
        AuditFormat::Markdown => output::print(audit.markdown()),
        AuditFormat::Html => output::print(audit.page()),
    };
    // A closed pipe must not turn a fault into a success.
    Ok(if audit.is_fine() { printed.map(|()| Exit::Fine)? } else { Exit::Found })
}

impl Flags {
    /// Of a target with several replicas, the first.
    async fn servers(&self) -> anyhow::Result<Vec<Server>> {
        ensure!(
            !self.url.is_empty() || self.config.is_some(),
            "give a server with --url, or a file of them with --config"
        );
        ensure!(
            self.url.is_empty() || self.config.is_none(),
            "give --config (or DECODEWATCH_CONFIG) or --url, not both"
        );
        ensure!(
            self.config.is_none() || self.server.is_empty(),
            "with --config, put the servers' settings in the file"
        );
        let flags = Overrides { timeout: self.timeout.clone(), max_tokens: self.max_tokens, ..Overrides::default() };
        let of_url = |url: &String| {
            Source::new(None, Overrides { target: Some(self.server.with_url(url.clone())), ..flags.clone() })
        };
        let of_file = self.config.clone().map(|file| Source::new(Some(file), flags.clone()));
        let mut servers = Vec::new();
        for source in self.url.iter().map(of_url).chain(of_file) {
            let plan: Plan = source.plan()?;
            for target in plan.targets.values() {
                let replicas =
                    discovery::at_least_one(target).await.map_err(|cause| anyhow!("{}: {cause}", target.name))?;
                let deadlines =
                    plan.probes_of(&target.name).next().map(|probe| probe.method.deadlines).unwrap_or_default();
                let method = Method { deadlines, max_tokens: self.max_tokens, ..Method::default() };
                let most = largest_burst(target, plan.budget);
                servers.extend(replicas.into_iter().take(1).map(|replica| Server {
                    replica,
                    method: method.clone(),
                    most,
                }));
            }
        }
        Ok(servers)
    }
}

struct Auditor<'a> {
    audit: Audit,
    subjects: &'a [Subject],
    has_costs: bool,
    concurrency: Option<u32>,
    progress: ProgressBar,
}

impl Auditor<'_> {
    /// One after the other, since they may share a machine.
    async fn audit_all(&mut self, servers: &[Server]) -> anyhow::Result<()> {
        for (index, server) in servers.iter().enumerate() {
            match connect(&server.replica, &server.method).await? {
                Ok(endpoint) => self.audit_one(index, server, &endpoint).await,
                Err(fault) => self.give_up(index, fault.to_string()),
            }
        }
        Ok(())
    }

    fn give_up(&mut self, index: usize, error: String) {
        for (schema, subject) in self.audit.schemas.iter_mut().zip(self.subjects) {
            schema.servers[index].enforcement =
                Enforcement::untested(subject.generation(), "the server does not answer");
        }
        self.audit.servers[index].error = Some(error);
    }

    async fn audit_one(&mut self, index: usize, server: &Server, endpoint: &Endpoint) {
        let (identity, known) = (&endpoint.identity, &mut self.audit.servers[index]);
        (known.server, known.model) = (Some(identity.server()), Some(identity.model.clone()));
        // It learns how to turn this model's thinking off. A server that is down would fail every schema in turn.
        if let Ok(first) = endpoint.enforces(Form::plain(Kind::Json), &server.method).await
            && let Some(error) =
                first.sample.error.clone().filter(|_| !first.sample.began && !first.sample.may_be_refusal())
        {
            return self.give_up(index, error);
        }
        let most = self.concurrency.unwrap_or(server.most);
        let lanes = self.concurrency.unwrap_or(if KeywordPace::all(endpoint, most).lanes > 1 { most } else { 1 });
        let tester = Tester::new(endpoint, &server.method, lanes).waiting_out_rate_limits();
        let tests = self
            .subjects
            .iter()
            .enumerate()
            .map(async |(at, of)| (at, test_enforcement(&tester, of.generation()).await));
        let mut tests = stream::iter(tests).buffer_unordered(lanes.div_ceil(4) as usize);
        while let Some((at, enforcement)) = tests.next().await {
            show_progress(&self.progress, format!("{}: {}", self.subjects[at].name, enforcement.summary()));
            self.progress.inc(1);
            self.audit.schemas[at].servers[index].enforcement = enforcement;
        }
        let mut room = Room::default();
        for (schema, subject) in self.audit.schemas.iter_mut().zip(self.subjects).filter(|_| self.has_costs) {
            let outcome = &mut schema.servers[index];
            if outcome.enforcement.reason.is_none() {
                show_progress(&self.progress, format!("{}: its cost", subject.name));
                outcome.cost = price(&tester, &subject.constraint, (&mut room, most)).await;
                let unwritten = || {
                    format!(
                        "{} has no cost, because no valid answer could be written for it; give it `examples`",
                        subject.name
                    )
                };
                self.audit.notes.extend(outcome.cost.is_none().then(unwritten));
            }
            self.progress.inc(1);
        }
        let notes = identity.learned.take_notes().into_iter().filter(|note| !note.starts_with("audit:"));
        self.audit.notes.extend(notes);
    }
}

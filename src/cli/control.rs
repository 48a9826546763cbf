//! `explain`, `baseline`, `pause` and `resume`: the commands that ask a running daemon.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::Method;
use serde_json::Value;

use super::output::{self, Format};
use super::{Exit, block_on};
use crate::client::Link;
use crate::config::{Plan, duration};
use crate::control::Selection;
use crate::model::{BaseUrl, BaselineFile, Replica, Status, Target, Tls};
use crate::os::read_text_file;
use crate::report::explanation;
use crate::transport;

#[derive(clap::Args)]
#[command(next_help_heading = "Daemon")]
pub struct Daemon {
    /// The daemon's address, or a URL such as https://user:password@host:9847
    #[arg(long, env = "DECODEWATCH_DAEMON", hide_env_values = true, default_value_t = Plan::LISTEN.to_string(), value_name = "ADDR")]
    daemon: String,
    /// The certificate of the CA that signed the daemon's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, if the daemon wants one
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// That certificate's key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct Chosen {
    /// Only this target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Only this replica
    #[arg(long, value_name = "NAME")]
    replica: Option<String>,
    /// Only this workload
    #[arg(long, value_name = "NAME")]
    workload: Option<String>,
}

#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    chosen: Chosen,
    /// The form of the result
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(clap::Subcommand)]
pub enum Baseline {
    /// Take the present level of what has regressed as normal, which ends its alarm
    Accept(BaselineChange),
    /// Undo the latest acceptance
    Undo(BaselineChange),
    /// Print the baselines as JSON, to keep in git or a ConfigMap
    Export {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        daemon: Daemon,
    },
    /// Replace the baselines with those of an exported file
    Import {
        /// What `baseline export` printed
        file: PathBuf,
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        daemon: Daemon,
    },
}

impl Chosen {
    fn query(self) -> Vec<(&'static str, Option<String>)> {
        vec![("target", self.target), ("replica", self.replica), ("workload", self.workload)]
    }
}

#[derive(clap::Args)]
pub struct BaselineChange {
    #[command(flatten)]
    chosen: Chosen,
    /// Why, for the history and the log
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(clap::Args)]
pub struct Pause {
    /// Resume by itself after this long, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = duration)]
    lasting: Option<Duration>,
    #[command(flatten)]
    of: Resume,
}

#[derive(clap::Args)]
pub struct Resume {
    /// Only this target [default: all]
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    daemon: Daemon,
}

pub fn explain(Explain { chosen, format, daemon }: Explain) -> anyhow::Result<Exit> {
    let mut status: Status = serde_json::from_value(daemon.ask(Method::GET, "/api/v1/status", &[], None)?)
        .context("the reply is not a decodewatch status")?;
    let selection = Selection {
        target: chosen.target.as_deref().map(Into::into),
        replica: chosen.replica.as_deref().map(Into::into),
        workload: chosen.workload.as_deref().map(Into::into),
    };
    let any = !status.targets.is_empty();
    status.targets.retain_mut(|target| {
        let target = Arc::make_mut(target);
        target.series.retain(|series| selection.has(&series.series));
        target.findings.retain(|finding| {
            selection
                .workload
                .as_ref()
                .is_none_or(|name| finding.workloads.is_empty() || finding.workloads.contains(name))
        });
        !target.series.is_empty()
    });
    status.discovery.retain(|found| selection.target.as_ref().is_none_or(|target| *target == found.target));
    let is_blind = status.discovery.iter().any(|found| found.trouble().is_some());
    ensure!(
        !any || is_blind || !status.targets.is_empty(),
        "no series of this daemon matches; without flags, `explain` lists them all"
    );
    match format {
        Format::Json => output::print_json(&status)?,
        Format::Text => output::print(explanation(&status))?,
    }
    let mut series = status.targets.iter().flat_map(|target| &target.series);
    let regressed = series.any(|of| of.over_ceiling().is_some() || of.signals.iter().any(|signal| signal.regressed));
    let down = is_blind || status.targets.iter().any(|target| target.up == Some(false) || target.problem.is_some());
    Ok(if regressed || down || status.findings().any(|finding| finding.pages) { Exit::Found } else { Exit::Fine })
}

pub fn baseline(command: Baseline) -> anyhow::Result<Exit> {
    let change = |route, BaselineChange { chosen, reason, daemon }| {
        daemon.post(route, &[chosen.query(), vec![("reason", reason)]].concat())
    };
    match command {
        Baseline::Accept(of) => change("/api/v1/accept", of),
        Baseline::Undo(of) => change("/api/v1/undo", of),
        Baseline::Export { chosen, daemon } => {
            output::print_json(&daemon.ask(Method::GET, "/api/v1/baselines", &chosen.query(), None)?)?;
            Ok(Exit::Fine)
        }
        Baseline::Import { file, chosen, daemon } => {
            let text = read_text_file(&file, BaselineFile::LIMIT_BYTES)?;
            let checked = BaselineFile::parse(&text).and_then(|parsed| crate::detect::Imported::read(&parsed));
            checked.map_err(|cause| anyhow!("{}: {cause}", file.display()))?;
            daemon.post_body("/api/v1/import", &chosen.query(), Some(text))
        }
    }
}

pub fn pause(Pause { lasting, of }: Pause) -> anyhow::Result<Exit> {
    of.daemon.post(
        "/api/v1/pause",
        &[("target", of.target), ("for", lasting.map(|lasting| humantime::format_duration(lasting).to_string()))],
    )
}

pub fn resume(Resume { target, daemon }: Resume) -> anyhow::Result<Exit> {
    daemon.post("/api/v1/resume", &[("target", target)])
}

impl Daemon {
    fn post(self, route: &str, query: &[(&str, Option<String>)]) -> anyhow::Result<Exit> {
        self.post_body(route, query, None)
    }

    fn post_body(self, route: &str, query: &[(&str, Option<String>)], body: Option<String>) -> anyhow::Result<Exit> {
        output::print(self.ask(Method::POST, route, query, body)?["message"].as_str().unwrap_or("Done."))?;
        Ok(Exit::Fine)
    }

    fn ask(
        self,
        method: Method,
        route: &str,
        query: &[(&str, Option<String>)],
        body: Option<String>,
    ) -> anyhow::Result<Value> {
        let address = if self.daemon.starts_with(':') { format!("127.0.0.1{}", self.daemon) } else { self.daemon };
        let base: BaseUrl = address.parse().map_err(|cause| anyhow!("--daemon: {cause}"))?;
        let mut url = base.join(route).expose().clone();
        url.query_pairs_mut().extend_pairs(query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
        let tls = Tls { ca_file: self.ca_file, identity_files: self.cert_file.zip(self.key_file) };
        let link = Link::new(Replica::only(Target { tls, ..Target::new("daemon".into(), base.clone()) }))
            .map_err(|cause| anyhow!(cause))?;
        block_on(async {
            let unanswered = |error| {
                anyhow!(
                    "no daemon answers at {base}; start one, or give its address with --daemon: {}",
                    transport::fault::from_reqwest(&error)
                )
            };
            let request = body.into_iter().fold(link.client().request(method, url), reqwest::RequestBuilder::body);
            let reply = request.timeout(Duration::from_secs(30)).send().await.map_err(unanswered)?;
            let (status, body) = (reply.status(), reply.json::<Value>().await.unwrap_or_default());
            match body["error"].as_str() {
                Some(cause) => bail!("{cause}"),
                None if status.is_success() => Ok(body),
                None => bail!("{base} answered {status}; check --daemon, and any user and password in it"),
            }
        })
    }
}

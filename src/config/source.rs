//! Gathers the settings: the file, then the variables, then the flags.

use std::path::{Path, PathBuf};

use figment::Figment;
use figment::providers::{Env, Format, Serialized, Toml};
use figment::value::{Dict, Value};
use serde::de::DeserializeOwned;
use serde_saphyr::figment::Yaml;

use super::error::Origin;
use super::raw::{RawConfig, RawProbe, RawTarget, RawWorkload};
use super::values::Text;
use super::{ConfigError, Plan};
use crate::model::{BaseUrl, SyntaxFault, read_text_file};

const FILE_LIMIT: u64 = 4 << 20;
/// The limit of the YAML parser; that of the TOML parser is a little higher.
const DEEPEST: usize = 64;
const PREFIX: &str = "DECODEWATCH_";
/// Variables that belong to flags alone.
const NOT_KEYS: [&str; 4] = ["config", "daemon", "log_level", "log_format"];
/// The probe that runs when none is configured.
pub(super) const DEFAULT_PROBE: &str = "default";
const FLAG_WORKLOAD: &str = "custom";

/// All that a plan is made from, so that it can be made again.
#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    /// Names without their prefix, in lower case, and values.
    pub(super) variables: Vec<(String, String)>,
    pub flags: Overrides,
}

/// What flags say. Those of a probe apply to every probe.
#[derive(Clone, Default)]
pub struct Overrides {
    pub listen: Option<String>,
    pub state_dir: Option<PathBuf>,
    pub web_config_file: Option<PathBuf>,
    pub shard: Option<String>,
    /// One more target, named after its host and port.
    pub target: Option<RawTarget>,
    pub schedule: Option<String>,
    pub timeout: Option<String>,
    pub concurrency: Option<u32>,
    pub max_tokens: Option<u32>,
    pub verify_enforcement: Option<bool>,
    pub compile_time: bool,
    pub interference: bool,
    pub workloads: Vec<String>,
    /// One more workload, to run beside `workloads`.
    pub workload: Option<RawWorkload>,
}

impl Source {
    pub fn new(file: Option<PathBuf>, flags: Overrides) -> Self {
        let variables = Env::prefixed(PREFIX).iter().map(|(name, value)| (name.as_str().to_owned(), value)).collect();
        Self { file, variables, flags }
    }

    /// Settings that the program itself made, which no variable changes.
    pub fn without_variables(file: PathBuf, flags: Overrides) -> Self {
        Self { file: Some(file), variables: Vec::new(), flags }
    }

    pub fn plan(&self) -> Result<Plan, ConfigError> {
        self.plan_and_files().0
    }

    /// Also names the files that were tried, even if they made no plan.
    pub fn plan_and_files(&self) -> (Result<Plan, ConfigError>, Vec<PathBuf>) {
        let mut origin = Origin::default();
        let plan = self.gather(&mut origin);
        let files: Vec<PathBuf> = self.file.iter().cloned().chain(origin.also_read.take()).collect();
        (plan.map(|plan| Plan { files: files.clone(), ..plan }), files)
    }

    fn gather(&self, origin: &mut Origin) -> Result<Plan, ConfigError> {
        let mut written = Dict::new();
        if let Some(file) = &self.file {
            let text = read_text_file(file, FILE_LIMIT).map_err(|error| ConfigError(error.to_string()))?;
            written = parse(file, &text, syntax(file, &text))?;
            origin.file = Some((file.clone(), text));
        }
        let mut figment = Figment::from(Serialized::defaults(&written));
        for (name, value) in self.variables.iter().filter(|(name, _)| self.is_setting(name, &written)) {
            let path = key_of(name, &written);
            // All else stays text: a model may be called 007.
            let value = if value.starts_with(['[', '{']) {
                value.parse().unwrap_or_else(|never| match never {})
            } else {
                Value::from(value.as_str())
            };
            let nested = path.iter().rev().fold(value, |value, key| Dict::from([(key.clone(), value)]).into());
            figment = figment.merge(Serialized::defaults(nested));
            origin.overridden.push((path, format!("{PREFIX}{}", name.to_ascii_uppercase())));
        }
        let text = origin.file.as_ref().map_or("", |(_, text)| text);
        let mut raw: RawConfig =
            figment.extract_lossy().map_err(|error| with_layout_fault(origin.root().refused(&error), text))?;
        self.flags.apply(&mut raw, origin)?;
        Plan::check(raw, &origin.root())
    }

    fn is_setting(&self, name: &str, written: &Dict) -> bool {
        // Kubernetes gives every pod these for a Service whose name starts with decodewatch.
        let words: Vec<&str> = name.split('_').collect();
        let injected = !name.contains("__") && (words.contains(&"port") || name.ends_with("service_host"));
        let in_file = written.get("targets").and_then(Value::as_dict).into_iter().flat_map(Dict::values);
        let mut key_variables = in_file
            .filter_map(|target| target.find_ref("api_key_env")?.as_str())
            .chain(
                self.variables
                    .iter()
                    .filter(|(name, _)| name.ends_with("__api_key_env"))
                    .map(|(_, value)| value.as_str()),
            )
            .chain(self.flags.target.iter().filter_map(|target| Some(target.api_key_env.as_ref()?.0.as_str())));
        let holds_key = key_variables
            .any(|variable| variable.strip_prefix(PREFIX).is_some_and(|rest| rest.eq_ignore_ascii_case(name)));
        !injected && !holds_key && !NOT_KEYS.contains(&name)
    }
}

/// A variable's name has neither dashes nor letter case, so each part takes the file's spelling if there is one.
fn key_of(name: &str, written: &Dict) -> Vec<String> {
    let mut table = Some(written);
    let spell = |part: &str| {
        let found = table
            .and_then(|table| table.iter().find(|(key, _)| key.replace(['-', '.'], "_").eq_ignore_ascii_case(part)));
        table = found.and_then(|(_, value)| value.as_dict());
        found.map_or_else(|| part.to_owned(), |(key, _)| key.clone())
    };
    name.split("__").map(spell).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    Toml,
    /// JSON is YAML too.
    Yaml,
}

/// By the file's ending, or else by its look.
fn syntax(file: &Path, text: &str) -> Syntax {
    let first = content(text).next().unwrap_or("");
    match file.extension().and_then(|ending| ending.to_str()).map(str::to_ascii_lowercase).as_deref() {
        Some("toml") => Syntax::Toml,
        Some("yaml" | "yml" | "json") => Syntax::Yaml,
        _ if first.starts_with('[') || first.split(':').next().is_some_and(|start| start.contains('=')) => Syntax::Toml,
        _ => Syntax::Yaml,
    }
}

fn content(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A file of comments alone gives the default.
pub(super) fn parse<T: DeserializeOwned + Default>(file: &Path, text: &str, syntax: Syntax) -> Result<T, ConfigError> {
    let parsed = match syntax {
        _ if content(text).next().is_none() => Ok(T::default()),
        Syntax::Toml => Toml::from_str(text).map_err(|error| error.to_string()),
        Syntax::Yaml => Yaml::from_str(text).map_err(|error| error.to_string()),
    };
    parsed.map_err(|message| {
        // The parser's quotation of the line, set off by bars, may hold a key.
        let is_quotation =
            |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
        let cause: Vec<&str> = message.lines().filter(|line| !is_quotation(line)).collect();
        let cause = cause.join(": ");
        match SyntaxFault::find(text, &cause, DEEPEST) {
            Some(fault) => ConfigError(format!("{}: {fault}", file.display())),
            None => with_layout_fault(ConfigError(format!("{}: {cause}", file.display())), text),
        }
    })
}

fn with_layout_fault(error: ConfigError, text: &str) -> ConfigError {
    match SyntaxFault::in_layout(text) {
        Some(fault) => ConfigError(format!("{error} ({fault})")),
        None => error,
    }
}

impl Overrides {
    fn apply(&self, raw: &mut RawConfig, origin: &mut Origin) -> Result<(), ConfigError> {
        let mut flag = |path: &[&str], name: &str| {
            origin.overridden.push((path.iter().map(|&part| part.into()).collect(), name.into()))
        };
        let text = |value: &Option<String>| value.clone().map(Text);
        set(&mut raw.listen, text(&self.listen), || flag(&["listen"], "--listen"));
        set(&mut raw.state_dir, self.state_dir.clone(), || flag(&["state_dir"], "--state-dir"));
        set(&mut raw.web_config_file, self.web_config_file.clone(), || flag(&["web_config_file"], "--web-config-file"));
        set(&mut raw.shard, text(&self.shard), || flag(&["shard"], "--shard"));
        if let Some(target) = &self.target {
            let url: BaseUrl = target
                .url
                .as_ref()
                .map_or("", |url| &url.0)
                .parse()
                .map_err(|cause| ConfigError(format!("--url: {cause}")))?;
            let name = &url.root()[url::Position::BeforeHost..url::Position::AfterPort];
            raw.targets.insert(name.into(), target.clone());
            for key in ["url", "backend", "model", "api", "api_key_env", "api_key_file", "ca_file"] {
                flag(&["targets", name, key], &format!("--{}", key.replace('_', "-")));
            }
        }
        let mut workloads: Vec<Text> = self.workloads.iter().cloned().map(Text).collect();
        if let Some(workload) = &self.workload {
            raw.workloads.insert(FLAG_WORKLOAD.into(), workload.clone());
            workloads.push(Text(FLAG_WORKLOAD.into()));
            flag(&["workloads", FLAG_WORKLOAD], "the workload's flags");
            for (key, name) in [
                ("schema_file", "--schema"),
                ("regex", "--regex"),
                ("grammar_file", "--grammar"),
                ("choices", "--choice"),
                ("tool_file", "--tool"),
            ] {
                flag(&["workloads", FLAG_WORKLOAD, key], name);
            }
        }
        if raw.probes.is_empty() {
            raw.probes.insert(DEFAULT_PROBE.into(), RawProbe::default());
        }
        for (name, probe) in &mut raw.probes {
            set(&mut probe.schedule, text(&self.schedule), || flag(&["probes", name, "schedule"], "--schedule"));
            set(&mut probe.timeout, text(&self.timeout), || flag(&["probes", name, "timeout"], "--timeout"));
            set(&mut probe.concurrency, self.concurrency, || flag(&["probes", name, "concurrency"], "--concurrency"));
            set(&mut probe.max_tokens, self.max_tokens, || flag(&["probes", name, "max_tokens"], "--max-tokens"));
            set(&mut probe.workloads, Some(workloads.clone()).filter(|names| !names.is_empty()), || {
                flag(&["probes", name, "workloads"], "--workload")
            });
            probe.verify_enforcement = self.verify_enforcement.or(probe.verify_enforcement);
            probe.compile_time |= self.compile_time;
            probe.interference |= self.interference;
        }
        Ok(())
    }
}

fn set<T>(setting: &mut Option<T>, flag: Option<T>, note: impl FnOnce()) {
    if flag.is_some() {
        *setting = flag;
        note();
    }
}

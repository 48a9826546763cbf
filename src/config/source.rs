//! Gathers the settings: the file, then the variables, then the flags.

use std::path::PathBuf;

use figment::Figment;
use figment::providers::{Env, Serialized};
use figment::value::{Dict, Value};

use super::as_written::{restore_order, whole_numbers};
use super::document::{parse, syntax, with_layout_fault};
use super::error::Origin;
use super::raw::RawConfig;
use super::{ConfigError, Overrides, Plan};
use crate::os::read_text_file;

const FILE_LIMIT: u64 = 4 << 20;
const PREFIX: &str = "DECODEWATCH_";
/// Variables that belong to flags alone.
const NOT_KEYS: [&str; 4] = ["config", "daemon", "log_level", "log_format"];

/// All that a plan is made from, so that it can be made again.
#[derive(Clone, Default)]
pub struct Source {
    pub file: Option<PathBuf>,
    /// Names without their prefix, in lower case, and values.
    pub(super) variables: Vec<(String, String)>,
    pub flags: Overrides,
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
        let (mut written, mut in_order) = (Dict::new(), serde_json::Value::Null);
        if let Some(file) = &self.file {
            let text = read_text_file(file, FILE_LIMIT).map_err(|error| ConfigError(error.to_string()))?;
            written = parse(file, &text, syntax(file, &text))?;
            // A date of TOML's is no JSON, and a file with one keeps figment's order.
            in_order = parse(file, &text, syntax(file, &text)).unwrap_or_default();
            origin.file = Some((file.clone(), text));
        }
        written.values_mut().for_each(whole_numbers);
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
        restore_order(&mut raw, &in_order);
        self.flags.apply(&mut raw, origin)?;
        let mut plan = Plan::check(raw, &origin.root())?;
        if !self.flags.workloads.is_empty() || self.flags.workload.is_some() {
            plan.idle_workloads.clear();
        }
        Ok(plan)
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

//! The settings that flags give, which beat the file's and the variables'.

use std::path::PathBuf;

use super::ConfigError;
use super::error::Origin;
use super::raw::{RawConfig, RawProbe, RawTarget, RawWorkload};
use super::values::Text;
use crate::model::BaseUrl;

/// The probe that runs when none is configured.
pub(super) const DEFAULT_PROBE: &str = "default";
/// It runs beside that one, for the workloads that the file defines.
pub(super) const OWN_PROBE: &str = "own";
const FLAG_WORKLOAD: &str = "custom";

/// What flags say. Those of a probe apply to every probe.
#[derive(Clone, Default)]
pub struct Overrides {
    pub listen: Option<String>,
    pub state_dir: Option<PathBuf>,
    pub web_config_file: Option<PathBuf>,
    pub shard: Option<String>,
    /// One more target, named after its host and port.
    pub target: Option<RawTarget>,
    /// It is used only if the file has no target.
    pub spare_target: Option<RawTarget>,
    pub schedule: Option<String>,
    pub timeout: Option<String>,
    pub concurrency: Option<String>,
    pub max_tokens: Option<u32>,
    pub verify_enforcement: Option<bool>,
    pub compile_time: bool,
    pub interference: bool,
    pub workloads: Vec<String>,
    /// One more workload, to run beside `workloads`.
    pub workload: Option<RawWorkload>,
}

impl Overrides {
    pub(super) fn apply(&self, raw: &mut RawConfig, origin: &mut Origin) -> Result<(), ConfigError> {
        let mut flag = |path: &[&str], name: &str| {
            origin.overridden.push((path.iter().map(|&part| part.into()).collect(), name.into()))
        };
        let text = |value: &Option<String>| value.clone().map(Text);
        set(&mut raw.listen, text(&self.listen), || flag(&["listen"], "--listen"));
        set(&mut raw.state_dir, self.state_dir.clone(), || flag(&["state_dir"], "--state-dir"));
        set(&mut raw.web_config_file, self.web_config_file.clone(), || flag(&["web_config_file"], "--web-config-file"));
        set(&mut raw.shard, text(&self.shard), || flag(&["shard"], "--shard"));
        if let Some(target) = self.target.as_ref().or(self.spare_target.as_ref().filter(|_| raw.targets.is_empty())) {
            let url: BaseUrl = target
                .url
                .as_ref()
                .map_or("", |url| &url.0)
                .parse()
                .map_err(|cause| ConfigError(format!("--url: {cause}")))?;
            let name = &url.root()[url::Position::BeforeHost..url::Position::AfterPort];
            raw.targets.insert(name.into(), target.clone());
            for key in [
                "url",
                "backend",
                "model",
                "api",
                "api_key_env",
                "api_key_file",
                "ca_file",
                "transcribe_url",
                "extra_body",
            ] {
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
                ("tool_choice", "--tool-choice"),
                ("expect_tool", "--expect-tool"),
                ("system", "--system"),
                ("messages_file", "--messages"),
                ("long_prompt_tokens", "--long-prompt-tokens"),
            ] {
                flag(&["workloads", FLAG_WORKLOAD, key], name);
            }
        }
        if raw.probes.is_empty() {
            raw.probes.insert(DEFAULT_PROBE.into(), RawProbe::default());
            if workloads.is_empty() && !raw.workloads.is_empty() {
                let workloads = Some(raw.workloads.keys().cloned().map(Text).collect());
                raw.probes.insert(OWN_PROBE.into(), RawProbe { workloads, ..RawProbe::default() });
            }
        }
        for (name, probe) in &mut raw.probes {
            set(&mut probe.schedule, text(&self.schedule), || flag(&["probes", name, "schedule"], "--schedule"));
            set(&mut probe.timeout, text(&self.timeout), || flag(&["probes", name, "timeout"], "--timeout"));
            set(&mut probe.concurrency, text(&self.concurrency), || {
                flag(&["probes", name, "concurrency"], "--concurrency")
            });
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

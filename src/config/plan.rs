//! The checked configuration. Whoever holds a plan need not check it again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::Key;
use super::probe::Known;
use super::raw::{RawConfig, RawProbe};
use super::values::{self, duration};
use super::{ConfigError, read_web_config, target, workload};
use crate::model::{
    BaselineFile, Budget, Control, DetectorOptions, MetricDetail, Probe, Retention, Shard, Target, TargetName,
};
use crate::os::default_state_dir;
use crate::workload::default_text;

const MOST_TARGETS: usize = 10_000;
const MOST_SERIES: usize = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub listen: SocketAddr,
    pub state_dir: Option<PathBuf>,
    pub web_config_file: Option<PathBuf>,
    /// What series start from that have no baseline.
    pub baselines: Arc<BaselineFile>,
    pub control: Control,
    pub metric_detail: MetricDetail,
    pub shard: Shard,
    pub retention: Retention,
    pub budget: Budget,
    pub detector: DetectorOptions,
    pub targets: BTreeMap<TargetName, Arc<Target>>,
    pub probes: Vec<Arc<Probe>>,
    pub(super) probes_by_target: BTreeMap<TargetName, Vec<Arc<Probe>>>,
    /// Defined, but named by no probe.
    pub idle_workloads: Vec<String>,
    /// The files that it was made from.
    pub files: Vec<PathBuf>,
}

impl Plan {
    pub const LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9847);

    /// The probes that name a target.
    pub fn probes_of(&self, target: &TargetName) -> impl Iterator<Item = &Arc<Probe>> {
        self.probes_by_target.get(target).into_iter().flatten()
    }

    pub fn idle_workload_warning(name: &str) -> String {
        format!("no probe names the workload {name}, so it is not probed; add it to a probe's `workloads`")
    }

    pub(super) fn check(raw: RawConfig, at: &Key<'_>) -> Result<Self, ConfigError> {
        if raw.targets.is_empty() {
            return Err(at.invalid("there is no target; give --url, or a file with [targets.NAME] and its url"));
        }
        if raw.targets.len() > MOST_TARGETS {
            return Err(at.field("targets").invalid(format!("there are more than the limit of {MOST_TARGETS}")));
        }
        let targets = each(&raw.targets, &at.field("targets"), |name, raw, at| {
            Ok((name.into(), Arc::new(target::check(name, raw, at)?)))
        })?;
        let own = each(&raw.workloads, &at.field("workloads"), |name, raw, at| {
            Ok((name, Arc::new(workload::check(name, raw, at)?)))
        })?;
        let known = Known { targets: &targets, workloads: own, budget: target::budget(&raw.budget, at)? };
        if known.budget.cost_per_day.is_some() && known.targets.values().all(|target| target.prices.is_none()) {
            return Err(at.field("budget").field("cost_per_day").invalid("it needs a target that has prices"));
        }
        let probes = probes(&raw.probes, &known, &at.field("probes"))?;
        let mut probes_by_target = BTreeMap::<_, Vec<_>>::new();
        for probe in &probes {
            probe.targets.iter().for_each(|name| probes_by_target.entry(name.clone()).or_default().push(probe.clone()));
        }
        let named = raw.probes.values().flat_map(|probe| probe.workloads.iter().flatten());
        let named: BTreeSet<&String> = named.map(|name| &name.0).collect();
        let idle_workloads = raw.workloads.keys().filter(|name| !named.contains(name)).cloned().collect();
        let web_config_file = raw.web_config_file.map(|path| at.path("web_config_file", &path));
        at.check("web_config_file", web_config_file.as_deref(), |path| {
            read_web_config(path).map_err(|error| error.to_string())
        })?;
        let (history, detector, usual) = (at.field("history"), at.field("detector"), DetectorOptions::default());
        Ok(Self {
            listen: at.parse("listen", &raw.listen, values::listen_address)?.unwrap_or(Self::LISTEN),
            state_dir: raw.state_dir.map(|path| at.path("state_dir", &path)).or_else(default_state_dir),
            web_config_file,
            baselines: raw.baseline_file.map(|file| baselines(&file, at)).transpose()?.unwrap_or_default().into(),
            control: at.parse("control", &raw.control, str::parse)?.unwrap_or(Control::Loopback),
            metric_detail: at.parse("metric_detail", &raw.metric_detail, str::parse)?.unwrap_or_default(),
            shard: at.parse("shard", &raw.shard, shard)?.unwrap_or(Shard::WHOLE),
            retention: Retention {
                age: history.parse("retention", &raw.history.retention, duration)?.unwrap_or(Retention::default().age),
                bytes: history
                    .parse("max_size", &raw.history.max_size, values::size)?
                    .unwrap_or(Retention::default().bytes),
            },
            budget: known.budget,
            detector: DetectorOptions {
                min_change: detector
                    .check("min_change", raw.detector.min_change, DetectorOptions::check_min_change)?
                    .unwrap_or(usual.min_change),
                sensitivity: detector
                    .parse("sensitivity", &raw.detector.sensitivity, str::parse)?
                    .unwrap_or(usual.sensitivity),
            },
            targets,
            probes,
            probes_by_target,
            idle_workloads,
            files: Vec::new(),
        })
    }
}

fn baselines(file: &Path, at: &Key<'_>) -> Result<BaselineFile, ConfigError> {
    let (path, text) = at.read("baseline_file", file, BaselineFile::LIMIT_BYTES)?;
    BaselineFile::parse(&text)
        .map_err(|cause| at.field("baseline_file").invalid(format!("{}: {cause}", path.display())))
}

/// Counts the series as it goes, since a short file can name every target in each of thousands of probes.
fn probes(raw: &BTreeMap<String, RawProbe>, known: &Known<'_>, all: &Key<'_>) -> Result<Vec<Arc<Probe>>, ConfigError> {
    let mut series = 0;
    each(raw, all, |name, raw, at| {
        let probe = known.probe(name, raw, at)?;
        series += probe.targets.len() * probe.workloads.as_ref().map_or(default_text().len(), Vec::len);
        if series > MOST_SERIES {
            return Err(all.invalid(format!("they make {series} series or more, past the limit of {MOST_SERIES}")));
        }
        Ok(Arc::new(probe))
    })
}

/// Checks each entry of a table of named things.
fn each<'r, Raw, T, All: FromIterator<T>>(
    table: &'r BTreeMap<String, Raw>,
    at: &Key<'_>,
    mut check: impl FnMut(&'r str, &Raw, &Key<'_>) -> Result<T, ConfigError>,
) -> Result<All, ConfigError> {
    let entry = |(name, raw): (&'r String, &Raw)| {
        let at = at.field(name);
        check(values::name(name).map_err(|cause| at.invalid(cause))?, raw, &at)
    };
    table.iter().map(entry).collect()
}

/// `I/N`, where I may be `auto`: the ordinal that ends the host name of a StatefulSet's pod.
fn shard(text: &str) -> Result<Shard, String> {
    let Some(("auto", count)) = text.trim().split_once('/') else { return text.parse() };
    let host = crate::os::host_name();
    let pod = host.split('.').next().unwrap_or("");
    match pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()) {
        Some((_, ordinal)) => format!("{ordinal}/{count}").parse(),
        None => Err(format!("auto needs a host name that ends in its ordinal, such as decodewatch-0, not {pod:?}")),
    }
}

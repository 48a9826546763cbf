//! The checked configuration. Whoever holds a plan need not check it again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::error::{Key, suggest};
use super::raw::{RawConfig, RawProbe, RawSlo};
use super::values::{self, Text, duration, within};
use super::{ConfigError, read_web_config, schedule, target, workload};
use crate::model::{
    Budget, Control, Deadlines, DetectorOptions, Method, Probe, Retention, Schedule, Seconds, Shard, Slo, Target,
    TargetName, Workload, default_state_dir,
};
use crate::workload::{BUILTIN, builtin, default_text};

const MOST_TARGETS: usize = 10_000;
const MOST_SERIES: usize = 50_000;
const MOST_CONCURRENCY: u32 = 1024;
const MOST_REQUESTS: u32 = 100;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub listen: SocketAddr,
    pub state_dir: Option<PathBuf>,
    pub web_config_file: Option<PathBuf>,
    pub control: Control,
    pub shard: Shard,
    pub retention: Retention,
    pub budget: Budget,
    pub detector: DetectorOptions,
    pub targets: BTreeMap<TargetName, Arc<Target>>,
    pub probes: Vec<Arc<Probe>>,
    /// The files that it was made from.
    pub files: Vec<PathBuf>,
}

impl Plan {
    pub const LISTEN: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 9847);

    /// The probes that name a target.
    pub fn probes_of(&self, target: &TargetName) -> impl Iterator<Item = &Arc<Probe>> {
        self.probes.iter().filter(move |probe| probe.targets.binary_search(target).is_ok())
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
        let probes: Vec<Arc<Probe>> =
            each(&raw.probes, &at.field("probes"), |name, raw, at| Ok(Arc::new(known.probe(name, raw, at)?)))?;
        let series: usize = probes
            .iter()
            .map(|probe| probe.targets.len() * probe.workloads.as_ref().map_or(default_text().len(), Vec::len))
            .sum();
        if series > MOST_SERIES {
            return Err(at
                .field("probes")
                .invalid(format!("they make {series} series, more than the limit of {MOST_SERIES}")));
        }
        let web_config_file = raw.web_config_file.map(|path| at.path("web_config_file", &path));
        at.check("web_config_file", web_config_file.as_deref(), |path| {
            read_web_config(path).map_err(|error| error.to_string())
        })?;
        let (history, detector, usual) = (at.field("history"), at.field("detector"), DetectorOptions::default());
        Ok(Self {
            listen: at.parse("listen", &raw.listen, values::listen_address)?.unwrap_or(Self::LISTEN),
            state_dir: raw.state_dir.map(|path| at.path("state_dir", &path)).or_else(default_state_dir),
            web_config_file,
            control: at.parse("control", &raw.control, str::parse)?.unwrap_or(Control::Loopback),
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
            files: Vec::new(),
        })
    }
}

/// Checks each entry of a table of named things.
fn each<'r, Raw, T, All: FromIterator<T>>(
    table: &'r BTreeMap<String, Raw>,
    at: &Key<'_>,
    check: impl Fn(&'r str, &Raw, &Key<'_>) -> Result<T, ConfigError>,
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
    let host =
        std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname")).unwrap_or_default();
    let pod = host.trim().split('.').next().unwrap_or("");
    match pod.rsplit_once('-').filter(|(_, ordinal)| ordinal.parse::<u32>().is_ok()) {
        Some((_, ordinal)) => format!("{ordinal}/{count}").parse(),
        None => Err(format!("auto needs a host name that ends in its ordinal, such as decodewatch-0, not {pod:?}")),
    }
}

/// What a probe can refer to.
struct Known<'a> {
    targets: &'a BTreeMap<TargetName, Arc<Target>>,
    workloads: BTreeMap<&'a str, Arc<Workload>>,
    budget: Budget,
}

impl Known<'_> {
    fn probe(&self, name: &str, raw: &RawProbe, at: &Key<'_>) -> Result<Probe, ConfigError> {
        let target = |name: &str| {
            let unknown =
                || format!("there is no target {name:?}; {}", suggest(name, self.targets.keys().map(|known| &**known)));
            Some(TargetName::from(name)).filter(|name| self.targets.contains_key(name)).ok_or_else(unknown)
        };
        let workload = |name: &str| {
            let unknown = || {
                format!(
                    "there is no workload {name:?}; {}",
                    suggest(name, self.workloads.keys().chain(BUILTIN).copied())
                )
            };
            self.workloads.get(name).cloned().or_else(|| builtin(name).map(Arc::new)).ok_or_else(unknown)
        };
        let mut targets = at
            .check("targets", raw.targets.as_deref(), |names| resolve(names, target))?
            .unwrap_or_else(|| self.targets.keys().cloned().collect());
        targets.sort_unstable();
        let method = method(raw, at)?;
        let caps =
            targets.iter().filter_map(|name| self.targets.get(name)).map(|target| target.budget).chain([self.budget]);
        if let Some(cap) =
            caps.filter_map(|budget| budget.requests_in_flight).find(|&cap| cap < method.most_in_flight())
        {
            let cause = format!(
                "it sends {} requests together, but a budget's requests_in_flight is {cap}",
                method.most_in_flight()
            );
            return Err(at.invalid(cause));
        }
        Ok(Probe {
            name: name.into(),
            targets,
            workloads: at.check("workloads", raw.workloads.as_deref(), |names| resolve(names, workload))?,
            schedule: at
                .parse("schedule", &raw.schedule, schedule::parse)?
                .unwrap_or(Schedule::Every(Duration::from_secs(60))),
            method,
        })
    }
}

/// Looks names up, in their order and each once.
fn resolve<T>(names: &[Text], find: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    if names.is_empty() {
        return Err("the list is empty; name at least one, or leave the key out".into());
    }
    let mut seen = BTreeSet::new();
    names.iter().filter(|name| seen.insert(&name.0)).map(|name| find(&name.0)).collect()
}

fn method(raw: &RawProbe, at: &Key<'_>) -> Result<Method, ConfigError> {
    let usual = Method::default();
    Ok(Method {
        concurrency: at
            .check("concurrency", raw.concurrency, |n| within(n, 1, MOST_CONCURRENCY))?
            .unwrap_or(usual.concurrency),
        requests: at.check("requests", raw.requests, |n| within(n, 1, MOST_REQUESTS))?.unwrap_or(usual.requests),
        max_tokens: at.check("max_tokens", raw.max_tokens, workload::token_limit)?,
        deadlines: Deadlines {
            total: at.parse("timeout", &raw.timeout, duration)?.unwrap_or(usual.deadlines.total),
            stall: at.parse("stall_timeout", &raw.stall_timeout, duration)?.unwrap_or(usual.deadlines.stall),
        },
        verify_enforcement: raw.verify_enforcement.unwrap_or(usual.verify_enforcement),
        compile_time: raw.compile_time,
        interference: raw.interference,
        slo: slo(&raw.slo, &at.field("slo"))?,
    })
}

fn slo(raw: &RawSlo, at: &Key<'_>) -> Result<Slo, ConfigError> {
    let limit = |name, text| at.parse(name, text, |text| duration(text).map(Seconds::from));
    Ok(Slo {
        ttft: limit("ttft", &raw.ttft)?,
        tpot: limit("tpot", &raw.tpot)?,
        e2e: limit("e2e", &raw.e2e)?,
        rtf: at.check("rtf", raw.rtf, |rtf| within(rtf, 0.001, 1000.0))?,
    })
}

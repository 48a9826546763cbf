//! Checks a probe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::error::{Key, suggest};
use super::raw::{RawProbe, RawSlo};
use super::values::{Text, duration, within};
use super::{ConfigError, schedule, workload};
use crate::model::{
    Api, Budget, Bursts, Deadlines, Generation, Kind, Method, Probe, Schedule, Seconds, Slo, Target, TargetName,
    Workload,
};
use crate::workload::{BUILTIN, builtin, default_text};

const MOST_CONCURRENCY: u32 = 1024;
const MOST_REQUESTS: u32 = 100;

/// What a probe can refer to.
pub(super) struct Known<'a> {
    pub targets: &'a BTreeMap<TargetName, Arc<Target>>,
    pub workloads: BTreeMap<&'a str, Arc<Workload>>,
    pub budget: Budget,
}

impl Known<'_> {
    pub fn probe(&self, name: &str, raw: &RawProbe, at: &Key<'_>) -> Result<Probe, ConfigError> {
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
        let named = at.check("workloads", raw.workloads.as_deref(), |names| resolve(names, workload))?;
        let apis = at.check("apis", raw.apis.as_deref(), |names| resolve(names, str::parse))?;
        Ok(Probe {
            name: name.into(),
            targets,
            workloads: apis.map(|apis| through_each(&apis, named.as_deref())).or(named),
            schedule: at.parse("schedule", &raw.schedule, schedule::parse)?.unwrap_or(Schedule::Adaptive),
            method,
        })
    }
}

/// Each workload once for each API. The default is JSON alone, which every API can ask for.
fn through_each(apis: &[Api], named: Option<&[Arc<Workload>]>) -> Vec<Arc<Workload>> {
    let json = || default_text().into_iter().filter(|workload| workload.generation.kind() == Kind::Json).collect();
    let each = |workload: Arc<Workload>| match workload.generation {
        Generation::Speech(_) => vec![workload],
        Generation::Text(_) => {
            BTreeSet::from_iter(apis).into_iter().map(|&api| Arc::new(workload.through(api))).collect()
        }
    };
    named.map_or_else(json, <[_]>::to_vec).into_iter().flat_map(each).collect()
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
    let (concurrency, bursts) =
        at.parse("concurrency", &raw.concurrency, concurrency)?.unwrap_or((usual.concurrency, usual.bursts));
    Ok(Method {
        concurrency,
        bursts,
        requests: at.check("requests", raw.requests, |n| within(n, 1, MOST_REQUESTS))?.unwrap_or(usual.requests),
        max_tokens: at.check("max_tokens", raw.max_tokens, workload::token_limit)?,
        deadlines: Deadlines {
            total: at.parse("timeout", &raw.timeout, duration)?.unwrap_or(usual.deadlines.total),
            stall: at.parse("stall_timeout", &raw.stall_timeout, duration)?.unwrap_or(usual.deadlines.stall),
        },
        verify_enforcement: raw.verify_enforcement.unwrap_or(usual.verify_enforcement),
        compile_time: raw.compile_time,
        cold_burst: false,
        interference: raw.interference,
        slo: slo(&raw.slo, &at.field("slo"))?,
    })
}

/// The requests of a turn, and where there are bursts besides.
fn concurrency(text: &str) -> Result<(u32, Bursts), String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "auto" => Ok((1, Bursts::WhereSafe)),
        "burst" => Ok((1, Bursts::Requested)),
        number => match number.parse() {
            Ok(number) => Ok((within(number, 1, MOST_CONCURRENCY)?, Bursts::Never)),
            Err(_) => Err(format!("must be auto, burst or a number from 1 to {MOST_CONCURRENCY}, not {text:?}")),
        },
    }
}

fn slo(raw: &RawSlo, at: &Key<'_>) -> Result<Slo, ConfigError> {
    let limit = |name, text| at.parse(name, text, |text| duration(text).map(Seconds::from));
    Ok(Slo {
        ttft: limit("ttft", &raw.ttft)?,
        tpot: limit("tpot", &raw.tpot)?,
        e2e: limit("e2e", &raw.e2e)?,
        first_audible: limit("first_audible", &raw.first_audible)?,
        underrun: limit("underrun", &raw.underrun)?,
        rtf: at.check("rtf", raw.rtf, |rtf| within(rtf, 0.001, 1000.0))?,
        overhead: at.check("overhead", raw.overhead, |share| {
            within(share, 0.0, 0.99).map_err(|cause| cause + " (0.3 is 30%)")
        })?,
    })
}

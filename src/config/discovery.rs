//! Checks how a target's replicas are found.

use super::ConfigError;
use super::error::Key;
use super::raw::{RawKubernetes, RawTarget};
use crate::model::{Discovery, Pods, PodsOf};

pub(super) fn check(raw: &RawTarget, at: &Key<'_>) -> Result<Option<Discovery>, ConfigError> {
    let files = Vec::from_iter(raw.file_sd.iter().map(|file| at.path("file_sd", file)));
    let pods = raw.kubernetes.as_ref().map(|raw| pods(raw, &at.field("kubernetes"))).transpose()?;
    let ways = [
        ("discover_dns", raw.discover_dns.then_some(Discovery::Dns)),
        ("file_sd", (!files.is_empty()).then_some(Discovery::Files(files))),
        ("kubernetes", pods.map(Discovery::Kubernetes)),
        ("discover_workers", raw.discover_workers.then_some(Discovery::Workers)),
    ];
    let mut given = ways.into_iter().filter_map(|(key, way)| Some((key, way?)));
    match (given.next(), given.next()) {
        (Some((first, _)), Some((second, _))) => Err(at.invalid(format!("give {first} or {second}, not both"))),
        (Some((key, Discovery::Dns | Discovery::Kubernetes(_))), _) if raw.proxy.is_some() => {
            Err(at.invalid(format!("{key} cannot go through a proxy, which picks the address itself")))
        }
        (Some((key, Discovery::Workers)), _) if raw.data_parallel_ranks.is_some() => {
            Err(at.invalid(format!("give {key} or data_parallel_ranks, not both")))
        }
        (None | Some((_, Discovery::Workers)), _) if raw.scales_to_zero => Err(at
            .field("scales_to_zero")
            .invalid("any request to the url would wake it; find its pods with kubernetes, discover_dns or file_sd")),
        (first, _) => Ok(first.map(|(_, way)| way)),
    }
}

fn pods(raw: &RawKubernetes, at: &Key<'_>) -> Result<Pods, ConfigError> {
    let selector = |text: &str| match text.trim() {
        "" => Err("it is empty, and would choose every pod; write it as app=chat".to_owned()),
        text => Ok(text.to_owned()),
    };
    let of = match (at.parse("service", &raw.service, object_name)?, at.parse("selector", &raw.selector, selector)?) {
        (Some(name), None) => PodsOf::Service(name),
        (None, Some(selector)) => PodsOf::Selector(selector),
        _ => return Err(at.invalid("give either service or selector")),
    };
    Ok(Pods { namespace: at.parse("namespace", &raw.namespace, object_name)?, of })
}

/// It becomes part of a URL and of a selector.
fn object_name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    match (1..=63).contains(&text.len()) && text.chars().all(is_plain) {
        true => Ok(text.into()),
        false => Err("a name in Kubernetes has up to 63 lower-case letters, digits and dashes, and no dot".into()),
    }
}

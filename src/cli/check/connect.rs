//! Asks each replica what it is, and what it enforces.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cli::output;
use crate::client::Endpoint;
use crate::config::Plan;
use crate::discovery;
use crate::model::{Kind, Probe, Target};
use crate::probe::Rounds;
use crate::workload::builtin;

/// Says whether all is as the probes need it.
pub async fn ask_replicas(plan: &Plan, target: &Arc<Target>) -> anyhow::Result<bool> {
    let probes: Vec<&Arc<Probe>> = plan.probes_of(&target.name).collect();
    let replicas = match discovery::at_least_one(target).await {
        Ok(replicas) => replicas,
        Err(cause) => return Ok(output::print(format_args!("\n{}: {cause}", target.name)).map(|()| false)?),
    };
    let mut fine = true;
    for replica in &replicas {
        let name = format!("{} {}", target.name, replica.name);
        let (mut needed, mut opened) = (BTreeSet::new(), None);
        for probe in &probes {
            match crate::cli::probe::open(replica, probe).await? {
                Ok((endpoint, workloads)) => {
                    needed.extend(workloads.iter().map(|workload| workload.generation.kind()));
                    opened = Some((endpoint, probe));
                }
                Err(fault) => {
                    output::print(format_args!("\n{}: {}: {fault}", name.trim(), replica.url))?;
                    (fine, opened) = (false, None);
                    break;
                }
            }
        }
        if let Some((endpoint, probe)) = opened {
            let identity = &endpoint.identity;
            let version = identity.version.as_deref().unwrap_or("of unknown version");
            output::print(format_args!(
                "\n{}: {} {version}, model {}",
                name.trim(),
                identity.backend.name(),
                identity.model
            ))?;
            identity.unlisted_model().map(|advice| output::print(format_args!("  {advice}"))).transpose()?;
            fine &= ask_kinds(&endpoint, probe, &needed).await?;
        }
    }
    Ok(fine)
}

async fn ask_kinds(endpoint: &Endpoint, probe: &Probe, needed: &BTreeSet<Kind>) -> anyhow::Result<bool> {
    let (mut fine, writes) = (true, needed.iter().any(|&kind| kind != Kind::Tts));
    for &kind in Kind::ALL.iter().filter(|&kind| needed.contains(kind) || writes && kind.is_constrained()) {
        let (good, verdict) = if kind.is_constrained() {
            enforcement(endpoint, probe, kind).await
        } else {
            trial(endpoint, probe, kind).await
        };
        fine &= good || !needed.contains(&kind);
        output::print(format_args!("  {kind:12} {verdict}"))?;
    }
    Ok(fine)
}

async fn enforcement(endpoint: &Endpoint, probe: &Probe, kind: Kind) -> (bool, String) {
    let asked = match endpoint.enforces(kind, &probe.method).await {
        Ok(asked) => asked,
        Err(unsupported) => return (false, unsupported.to_string()),
    };
    match (asked.enforced, asked.sample.error.as_deref()) {
        (Some(true), _) => (true, "enforced".into()),
        (Some(false), _) => {
            (!probe.method.verify_enforcement, "NOT ENFORCED: the server takes the constraint and ignores it".into())
        }
        (None, Some(error)) => (false, format!("failed ({}): {error}", asked.sample.outcome)),
        (None, None) if asked.sample.only_reasoned() => {
            (false, format!("unknown: {}", crate::model::NoOverhead::OnlyReasoning.advice()))
        }
        (None, None) => (true, "unknown: the answer settles nothing".into()),
    }
}

/// A kind without a constraint is tried with the built-in workload of its name.
async fn trial(endpoint: &Endpoint, probe: &Probe, kind: Kind) -> (bool, String) {
    let own = probe.workloads.iter().flatten().find(|workload| workload.generation.kind() == kind).cloned();
    let Some(workload) = own.or_else(|| builtin(kind.as_str()).map(Arc::new)) else {
        return (true, "not tried".into());
    };
    match Rounds::new(&endpoint.link.replica, &probe.name, workload, probe.method.clone()).once(endpoint).await {
        Ok(sample) => sample
            .error
            .map_or((true, "answers".into()), |error| (false, format!("failed ({}): {error}", sample.outcome))),
        Err(unsupported) => (false, unsupported.to_string()),
    }
}

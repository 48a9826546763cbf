//! Asks each replica what it is, and what it enforces.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::sent::Sent;
use crate::cli::output;
use crate::client::{Adapter, Endpoint};
use crate::config::Plan;
use crate::discovery;
use crate::model::{Generation, Kind, Probe, Target, Workload, one_line};
use crate::probe::{Enforced, Rounds};
use crate::workload::{self, builtin, is_builtin};

const DROPPED: &str = "NOT ENFORCED: the server takes the constraint and ignores it";

/// Says whether all is as the probes need it.
pub async fn ask_replicas(plan: &Plan, target: &Arc<Target>, sent: &mut Sent) -> anyhow::Result<bool> {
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
                    let is_taken = |workload: &Arc<Workload>| {
                        Rounds::new(replica, &probe.name, workload.clone(), probe.method.clone())
                            .is_supported_by(&endpoint)
                            .is_ok()
                    };
                    sent.workloads.insert(
                        (target.name.clone(), probe.name.clone()),
                        workloads.into_iter().filter(is_taken).collect(),
                    );
                    sent.backends.insert(target.name.clone(), endpoint.identity.backend);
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
            let unknown = if identity.version.is_none() { " of unknown version" } else { "" };
            output::print(format_args!("\n{}: {}{unknown}, model {}", name.trim(), identity.server(), identity.model))?;
            identity.unlisted_model().map(|advice| output::print(format_args!("  {advice}"))).transpose()?;
            fine &= ask_kinds(&endpoint, probe, &needed).await?;
            fine &= ask_own(&endpoint, &probes).await?;
            for note in identity.learned.take_notes() {
                output::print(format_args!("Note: {note}."))?;
            }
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

/// Tries the user's own constraints. Of a traffic file, that is its first.
async fn ask_own(endpoint: &Endpoint, probes: &[&Arc<Probe>]) -> anyhow::Result<bool> {
    let (mut fine, mut asked) = (true, BTreeSet::new());
    for probe in probes.iter().filter(|probe| probe.method.verify_enforcement) {
        for workload in probe.workloads.iter().flatten().filter(|of| !is_builtin(of) && asked.insert(&of.name)) {
            let Generation::Text(own) = &workload.generation else { continue };
            let tempted = endpoint.tempt(own, &probe.method, true).await;
            let Some(last) = tempted.samples.last() else { continue };
            let verdict = match (&tempted.enforced, &last.error) {
                (_, Some(error)) => format!("failed ({}): {error}", last.outcome),
                (Some(Enforced::Yes), _) => "enforced".into(),
                (Some(Enforced::InPart(places)), _) => {
                    format!("IN PART: not {}", one_line(&places.iter().cloned().collect::<Vec<_>>().join(", ")))
                }
                (Some(Enforced::No), _) => DROPPED.into(),
                (None, _) => "unknown: the answer settles nothing".into(),
            };
            fine &= last.is_ok() && matches!(tempted.enforced, None | Some(Enforced::Yes));
            output::print(format_args!("  {:12} {verdict}", &*workload.name))?;
        }
    }
    Ok(fine)
}

async fn enforcement(endpoint: &Endpoint, probe: &Probe, kind: Kind) -> (bool, String) {
    let mut asked = endpoint.enforces(kind, &probe.method).await;
    if let Some(short) =
        workload::enforcement(kind).filter(|_| asked.as_ref().is_ok_and(|asked| asked.sample.only_reasoned()))
        && Adapter::new(endpoint, probe.method.deadlines).stop_thinking(&short).await
    {
        asked = endpoint.enforces(kind, &probe.method).await;
    }
    let asked = match asked {
        Ok(asked) => asked,
        Err(unsupported) => return (false, unsupported.to_string()),
    };
    match (asked.enforced, asked.sample.error.as_deref()) {
        (Some(true), _) => (true, "enforced".into()),
        (Some(false), _) => (!probe.method.verify_enforcement, DROPPED.into()),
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

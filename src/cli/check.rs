//! `check`: validates the configuration, and says what it will send and spend.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::anyhow;
use chrono::Utc;

use super::target_flags::TargetFlags;
use super::{Exit, block_on, output};
use crate::config::{Cadence, Overrides, Plan};
use crate::daemon::discovery;
use crate::measure::{Endpoint, Link, Rounds};
use crate::model::{Kind, Probe, Target, TargetName};
use crate::report::table;
use crate::workload::{builtin, default_text};

#[derive(clap::Args)]
pub struct Flags {
    /// Also ask each target what it is, and which kinds of constraint it enforces
    #[arg(long)]
    connect: bool,
    #[command(flatten)]
    target: TargetFlags,
}

pub fn run(flags: Flags) -> anyhow::Result<Exit> {
    let plan = flags.target.source(Overrides::default())?.plan()?;
    for target in plan.targets.values() {
        Link::new(target.clone()).map_err(|cause| anyhow!("targets.{}: {cause}", target.name))?;
    }
    output::print(format_args!("The configuration is valid.\n\n{}", spending(&plan)))?;
    if !flags.connect {
        return Ok(Exit::Fine);
    }
    block_on(async {
        let mut fine = true;
        for target in plan.targets.values() {
            fine &= ask_replicas(&plan, target).await?;
        }
        Ok(if fine { Exit::Fine } else { Exit::Found })
    })
}

fn spending(plan: &Plan) -> String {
    let likely = default_text();
    let (mut rows, mut by_target) = (Vec::new(), BTreeMap::<&TargetName, f64>::new());
    for probe in &plan.probes {
        let a_day = Cadence::of(&probe.schedule, Utc::now()).a_day;
        let Some(target) = probe.targets.first().and_then(|name| plan.targets.get(name)) else { continue };
        for workload in probe.workloads.as_ref().unwrap_or(&likely) {
            let rounds = Rounds::new(target, &probe.name, workload.clone(), probe.method.clone());
            let tokens = rounds.most_tokens() as f64 * a_day;
            probe.targets.iter().for_each(|name| *by_target.entry(name).or_default() += tokens);
            let arms = if rounds.series.kind.is_constrained() { 2 } else { 1 };
            let requests = arms * probe.method.requests * probe.method.concurrency;
            let texts = [
                probe.name.to_string(),
                workload.name.to_string(),
                rounds.series.kind.to_string(),
                probe.schedule.to_string(),
            ];
            let figures = [probe.targets.len() as f64, requests.into(), a_day, tokens * probe.targets.len() as f64];
            rows.push(texts.into_iter().chain(figures.map(grouped)).collect());
        }
    }
    let header =
        ["probe", "workload", "kind", "schedule", "targets", "requests a round", "rounds a day", "tokens a day"];
    let total: f64 = by_target.values().sum();
    let mut lines = vec![table(&header, 4, rows), String::new()];
    lines.push(format!(
        "About {} tokens a day, in and out, if every answer runs to its limit; most stop well before.",
        grouped(total)
    ));
    if plan.probes.iter().any(|probe| probe.workloads.is_none()) {
        lines.push("A probe that names no workloads sends those of the above that each server offers, or tts to a speech server.".into());
    }
    for target in plan.targets.values() {
        match by_target.get(&target.name) {
            None => lines.push(format!("No probe names {}, so it is not probed.", target.name)),
            Some(&tokens) => lines.extend(over_budget(&target.name, target.budget.tokens_per_day, tokens)),
        }
        if target.discovery.is_some() {
            lines.push(format!("{} is counted once; each of its replicas costs as much.", target.name));
        }
    }
    lines.extend(over_budget("all targets", plan.budget.tokens_per_day, total));
    lines.join("\n")
}

fn over_budget(whose: &str, budget: Option<u64>, tokens: f64) -> Option<String> {
    let budget = budget.map(|budget| budget as f64).filter(|&budget| budget < tokens)?;
    Some(format!(
        "The budget of {whose} is {} of those {} tokens; once it is spent, rounds stop until midnight, UTC.",
        grouped(budget),
        grouped(tokens)
    ))
}

/// A count with a comma between its thousands.
fn grouped(count: f64) -> String {
    if count < 1.0 {
        return format!("{count:.2}");
    }
    let digits = format!("{count:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Says whether all is as the probes need it.
async fn ask_replicas(plan: &Plan, target: &Arc<Target>) -> anyhow::Result<bool> {
    let probes: Vec<&Arc<Probe>> = plan.probes_of(&target.name).collect();
    let replicas = match discovery::replicas(target) {
        Ok(replicas) if replicas.is_empty() => {
            return Ok(output::print(format_args!("\n{}: no replicas were found", target.name)).map(|()| false)?);
        }
        Ok(replicas) => replicas,
        Err(cause) => return Ok(output::print(format_args!("\n{}: {cause}", target.name)).map(|()| false)?),
    };
    let mut fine = true;
    for replica in &replicas {
        let name = format!("{} {}", replica.name, replica.replica);
        let (mut needed, mut opened) = (BTreeSet::new(), None);
        for probe in &probes {
            match super::probe::open(replica, probe).await? {
                Ok((endpoint, workloads)) => {
                    needed.extend(workloads.iter().map(|workload| workload.ask.kind()));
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
    let own = probe.workloads.iter().flatten().find(|workload| workload.ask.kind() == kind).cloned();
    let Some(workload) = own.or_else(|| builtin(kind.as_str()).map(Arc::new)) else {
        return (true, "not tried".into());
    };
    match Rounds::new(&endpoint.link.target, &probe.name, workload, probe.method.clone()).once(endpoint).await {
        Ok(sample) => sample
            .error
            .map_or((true, "answers".into()), |error| (false, format!("failed ({}): {error}", sample.outcome))),
        Err(unsupported) => (false, unsupported.to_string()),
    }
}

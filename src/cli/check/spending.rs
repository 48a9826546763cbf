//! What a plan will send and spend.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::Utc;

use super::sent::Sent;
use crate::config::{Cadence, Plan};
use crate::model::{Replica, Schedule, Target, TargetName, Workload};
use crate::probe::Rounds;
use crate::report::table;

pub fn spending(plan: &Plan, sent: &Sent) -> String {
    let (mut rows, mut by_target) = (Vec::new(), BTreeMap::<&TargetName, f64>::new());
    for probe in &plan.probes {
        let a_day = Cadence::of(&probe.schedule, Utc::now()).a_day;
        let mut receivers = Vec::<(Arc<Workload>, Vec<&Arc<Target>>)>::new();
        for target in probe.targets.iter().filter_map(|name| plan.targets.get(name)) {
            for workload in sent.workloads(target, probe) {
                match receivers.iter_mut().find(|(known, _)| known.name == workload.name) {
                    Some((_, targets)) => targets.push(target),
                    None => receivers.push((workload, vec![target])),
                }
            }
        }
        for (workload, targets) in receivers {
            let rounds =
                Rounds::new(&Replica::only(targets[0].clone()), &probe.name, workload.clone(), probe.method.clone());
            let tokens = rounds.most_tokens() as f64 * a_day;
            targets.iter().for_each(|target| *by_target.entry(&target.name).or_default() += tokens);
            let arms = if rounds.series.kind.is_constrained() { 2 } else { 1 };
            let requests = arms * probe.method.requests * probe.method.concurrency;
            let texts = [
                probe.name.to_string(),
                workload.name.to_string(),
                rounds.series.kind.to_string(),
                probe.schedule.to_string(),
            ];
            let figures = [targets.len() as f64, requests.into(), a_day, tokens * targets.len() as f64];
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
    if plan.probes.iter().any(|probe| probe.schedule == Schedule::Adaptive) {
        lines.push(
            "The schedule auto is counted at its most, for a very fast server. It keeps probes in flight under 10% of \
             the time, so a server that makes 50 tokens a second writes about 400,000 tokens a day for them."
                .into(),
        );
    }
    if plan.probes.iter().any(|probe| probe.workloads.is_none()) && sent.backends.len() < plan.targets.len() {
        lines.push("A probe that names no workloads sends those of the above that each server offers, or tts to a speech server.".into());
    }
    for target in plan.targets.values() {
        match by_target.get(&target.name) {
            None if plan.probes_of(&target.name).next().is_some() => {
                lines.push(format!("{} takes none of its workloads, so it is sent nothing.", target.name));
            }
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

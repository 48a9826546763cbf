//! What a plan will send and spend.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::Utc;
use serde::Serialize;

use super::sent::Sent;
use crate::config::{Cadence, Plan};
use crate::model::{Budget, Bursts, DAEMON_BURST, Replica, Schedule, Spend, Target, TargetName, Workload};
use crate::probe::Rounds;
use crate::report::table;
use crate::schedule::{BURST_TOKENS_A_DAY, ROUNDS_A_BURST};
use crate::server::{Backend, GENERIC, is_self_hosted};

#[derive(Default)]
struct Use {
    a_day: Spend,
    /// One of each series.
    rounds: Vec<Spend>,
    /// A day, if every schedule were the user's own.
    burst_tokens: f64,
    has_own_schedule: bool,
}

#[derive(Serialize)]
pub struct Spending {
    /// In and out, without bursts, if every answer runs to its limit.
    tokens_per_day: f64,
    #[serde(skip)]
    table: String,
    notes: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Spending {
    pub fn in_short(&self) -> String {
        format!(
            "Rounds spend up to {} tokens a day. --budget shows on what, and the budgets.",
            grouped(self.tokens_per_day)
        )
    }

    pub fn in_full(&self) -> String {
        format!("{}\n\n{}", self.table, self.notes.join("\n"))
    }
}

pub fn spending(plan: &Plan, sent: &Sent) -> Spending {
    let (mut rows, mut by_target) = (Vec::new(), BTreeMap::<&TargetName, Use>::new());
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
            let billed = rounds.most_billed();
            for target in &targets {
                let (all, round) = (by_target.entry(&target.name).or_default(), billed.at(target.prices));
                let may_burst = |backend: &dyn Backend| {
                    is_self_hosted(target, backend)
                        && (backend.may_overlap_masks() || probe.method.bursts == Bursts::Requested)
                };
                let is_wanted = probe.method.bursts != Bursts::Never && rounds.has_bursts_if_allowed();
                if is_wanted && sent.backend(target).is_none_or(may_burst) {
                    let tokens = rounds.most_billed_for_bursts(DAEMON_BURST).at(None).tokens * a_day;
                    all.burst_tokens += tokens / f64::from(ROUNDS_A_BURST);
                    all.has_own_schedule |= probe.schedule != Schedule::Adaptive;
                }
                all.a_day = all.a_day + round * a_day;
                all.rounds.push(round);
            }
            let tokens = billed.at(None).tokens * a_day;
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
    let total = by_target.values().fold(Spend::default(), |total, of| total + of.a_day);
    let (mut lines, mut warnings) = (Vec::new(), Vec::new());
    lines.push(format!(
        "About {} tokens a day, in and out, if every answer runs to its limit; most stop well before.",
        grouped(total.tokens)
    ));
    if plan.probes.iter().any(|probe| probe.schedule == Schedule::Adaptive) {
        lines.push(
            "The schedule auto is counted at its peak, for a very fast server. It keeps probes in flight under 10% of \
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
                warnings.push(format!("{} takes none of its workloads, so it is sent nothing", target.name));
            }
            None => warnings.push(format!("no probe names {}, so it is not probed", target.name)),
            Some(used) => lines.extend(of_target(target, used, plan, sent, &mut warnings)),
        }
        if target.discovery.is_some() || target.data_parallel_ranks.is_some() {
            lines.push(format!("{} is counted once; each of its replicas costs as much.", target.name));
        }
    }
    lines.extend(over_budget("all targets", plan.budget, total));
    Spending { tokens_per_day: total.tokens.round(), table: table(&header, 4, rows), notes: lines, warnings }
}

fn of_target(target: &Target, used: &Use, plan: &Plan, sent: &Sent, warnings: &mut Vec<String>) -> Vec<String> {
    let (spend, is_priced) = (used.a_day, used.rounds.iter().all(|round| round.cost > 0.0));
    let (name, backend, mut budget) = (&target.name, sent.backend(target), target.budget);
    let mut lines = Vec::new();
    if used.burst_tokens > 0.0 {
        let tokens = grouped(if used.has_own_schedule { used.burst_tokens } else { BURST_TOKENS_A_DAY });
        lines.push(format!(
            "If {name} is a self-hosted engine that gives its load, it also gets bursts of up to {DAEMON_BURST} requests, \
             for up to {tokens} more tokens a day at rest. `concurrency = 1` turns them off."
        ));
    }
    let is_covered = [budget, plan.budget].iter().any(|budget| budget.covers(is_priced));
    if !is_covered && !is_self_hosted(target, backend.unwrap_or(GENERIC)) {
        let is_known = backend.is_some() || target.self_hosted.is_some() || target.prices.is_some();
        let start = match is_known {
            true => format!("{name} may be a paid service, so it has"),
            false => format!("Unless {name} turns out to be a self-hosted engine, it has"),
        };
        let tokens = grouped(Budget::DEFAULT_TOKENS as f64);
        lines.push(format!(
            "{start} a default budget of {tokens} tokens a day. Set `budget` or `self_hosted` to change that."
        ));
        budget.tokens_per_day = is_known.then_some(Budget::DEFAULT_TOKENS);
    }
    lines.extend(over_budget(name, budget, spend));
    let is_too_large = |&round: &Spend| [budget, plan.budget].iter().any(|budget| budget.share(round) > Some(1.0));
    if used.rounds.iter().any(is_too_large) {
        warnings.push(format!("a round on {name} can take more than a day's budget, and such a round never runs"));
    }
    if target.prices.is_some() && !is_priced {
        warnings.push(format!("the prices of {name} leave some of its workloads out, so its cost is unknown"));
    } else if is_priced {
        let cost = spend.cost * affordable(budget, spend).min(affordable(plan.budget, spend));
        lines.push(format!("{name} costs at most about {cost:.2} a day, in the currency of its prices."));
    }
    lines
}

/// The share of the spending that a budget pays for.
fn affordable(budget: Budget, spend: Spend) -> f64 {
    budget.share(spend).map_or(1.0, |share| share.recip().min(1.0))
}

fn over_budget(whose: &str, budget: Budget, spend: Spend) -> Option<String> {
    let share = Some(affordable(budget, spend)).filter(|share| *share < 1.0)?;
    Some(format!(
        "The budget of {whose} pays for {} of those {} tokens, so rounds are spaced out to make it last the day.",
        grouped(share * spend.tokens),
        grouped(spend.tokens)
    ))
}

/// A count with a comma between its thousands.
pub(super) fn grouped(count: f64) -> String {
    if count < 1.0 {
        return format!("{count:.2}");
    }
    let digits = format!("{count:.0}");
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

//! Asks each replica what it is, and what it enforces.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::sent::Sent;
use crate::cli::output;
use crate::client::{Adapter, Endpoint};
use crate::config::Plan;
use crate::discovery;
use crate::model::{BadAnswer, Generation, Kind, Probe, Target, Workload, one_line};
use crate::probe::{Enforced, Form, Rounds};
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
                    let generations = workloads.iter().map(|workload| &workload.generation);
                    needed.extend(generations.map(|one| Form::of(one).unwrap_or_else(|| unconstrained(one))));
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

/// Optional tools are tried as text, since there is nothing to enforce.
fn unconstrained(generation: &Generation) -> Form {
    let kind = if generation.kind() == Kind::Tts { Kind::Tts } else { Kind::Text };
    Form { api: generation.api(), ..Form::plain(kind) }
}

/// Tries what the probes need, and every other kind of constraint on each API that they use.
async fn ask_kinds(endpoint: &Endpoint, probe: &Probe, needed: &BTreeSet<Form>) -> anyhow::Result<bool> {
    let apis = needed.iter().filter(|form| form.kind != Kind::Tts).map(|form| form.api);
    let kinds = || Kind::ALL.iter().copied().filter(|kind| kind.is_constrained());
    let others = apis.flat_map(|api| kinds().map(move |kind| Form { api, ..Form::plain(kind) }));
    let (mut fine, mut all) = (true, Vec::from_iter(needed.iter().copied().chain(others).collect::<BTreeSet<_>>()));
    all.sort_by_key(|form| form.api);
    let width = all.iter().map(|form| form.to_string().len()).fold(12, usize::max);
    for form in all {
        let (good, verdict) = if form.kind.is_constrained() {
            enforcement(endpoint, probe, form).await
        } else {
            trial(endpoint, probe, form).await
        };
        fine &= good || !needed.contains(&form);
        output::print(format_args!("  {form:width$} {verdict}"))?;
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
                (None, _) => "unknown: the answer does not show whether it is enforced".into(),
            };
            fine &= last.is_ok() && matches!(tempted.enforced, None | Some(Enforced::Yes));
            output::print(format_args!("  {:12} {verdict}", &*workload.name))?;
        }
    }
    Ok(fine)
}

async fn enforcement(endpoint: &Endpoint, probe: &Probe, form: Form) -> (bool, String) {
    let mut asked = endpoint.enforces(form, &probe.method).await;
    if let Some(short) = workload::enforcement(form.kind)
        .filter(|_| !form.thinks && asked.as_ref().is_ok_and(|asked| asked.sample.only_reasoned()))
        && Adapter::new(endpoint, probe.method.deadlines).stop_thinking(&short.through(form.api)).await
    {
        asked = endpoint.enforces(form, &probe.method).await;
    }
    let asked = match asked {
        Ok(asked) => asked,
        Err(unsupported) => return (false, unsupported.to_string()),
    };
    match (asked.enforced, asked.sample.error.as_deref()) {
        (Some(true), _) => (true, "enforced".into()),
        (Some(false), _) => (!probe.method.verify_enforcement, DROPPED.into()),
        (None, Some(error)) => (false, format!("failed ({}): {error}", asked.sample.outcome)),
        (None, None) if asked.sample.bad_answer == Some(BadAnswer::ConstrainedThinking) => {
            (false, asked.sample.conformance_detail.unwrap_or_default())
        }
        (None, None) if asked.sample.only_reasoned() => {
            (false, format!("unknown: {}", crate::model::NoOverhead::OnlyReasoning.advice()))
        }
        (None, None) => (true, "unknown: the answer does not show whether it is enforced".into()),
    }
}

/// A kind without a constraint is tried with the built-in workload of its name.
async fn trial(endpoint: &Endpoint, probe: &Probe, Form { kind, api, .. }: Form) -> (bool, String) {
    let is_own = |workload: &&Arc<Workload>| (workload.generation.kind(), workload.generation.api()) == (kind, api);
    let usual = || builtin(kind.as_str()).map(|usual| Arc::new(api.map(|api| usual.through(api)).unwrap_or(usual)));
    let Some(workload) = probe.workloads.iter().flatten().find(is_own).cloned().or_else(usual) else {
        return (true, "not tried".into());
    };
    match Rounds::new(&endpoint.link.replica, &probe.name, workload, probe.method.clone()).once(endpoint).await {
        Ok(sample) => sample
            .error
            .map_or((true, "answers".into()), |error| (false, format!("failed ({}): {error}", sample.outcome))),
        Err(unsupported) => (false, unsupported.to_string()),
    }
}

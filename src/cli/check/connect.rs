//! Asks each replica what it is, and what it enforces.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use super::sent::Sent;
use crate::audit::{Enforcement, Subject, test_enforcement};
use crate::cli::probe::{largest_burst, open};
use crate::client::Endpoint;
use crate::config::Plan;
use crate::discovery;
use crate::model::{
    BadAnswer, Constraint, Generation, Kind, Probe, ReplicaName, SchemaVerdict, Target, TargetName, TextGeneration,
    Workload,
};
use crate::probe::{Form, KeywordPace, Rounds, Tester};
use crate::workload::{builtin, is_builtin};

const DROPPED: &str = "NOT ENFORCED: the server takes the constraint and ignores it";

#[derive(Default, Serialize)]
pub struct CheckedReplica {
    pub target: TargetName,
    replica: ReplicaName,
    /// Whether all is as the probes need it.
    pub fine: bool,
    error: Option<String>,
    server: Option<String>,
    model: Option<String>,
    kinds: Vec<CheckedKind>,
    schemas: Vec<CheckedSchema>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct CheckedKind {
    name: String,
    /// `None` if it has no constraint, or the answer settles nothing.
    enforced: Option<bool>,
    result: String,
}

#[derive(Serialize)]
struct CheckedSchema {
    name: String,
    #[serde(flatten)]
    enforcement: Enforcement,
}

pub async fn ask_replicas(
    plan: &Plan,
    target: &Arc<Target>,
    subjects: &[Subject],
    sent: &mut Sent,
) -> anyhow::Result<Vec<CheckedReplica>> {
    let probes: Vec<&Arc<Probe>> = plan.probes_of(&target.name).collect();
    let unasked = || CheckedReplica { target: target.name.clone(), ..CheckedReplica::default() };
    let replicas = match discovery::at_least_one(target).await {
        Ok(replicas) => replicas,
        Err(cause) => return Ok(vec![CheckedReplica { error: Some(cause.to_string()), ..unasked() }]),
    };
    let mut all = Vec::new();
    'replicas: for replica in &replicas {
        let mut checked = CheckedReplica { replica: replica.name.clone(), ..unasked() };
        let (mut needed, mut opened) = (BTreeSet::new(), None);
        for probe in &probes {
            let (endpoint, mut workloads) = match open(replica, probe).await? {
                Ok(opened) => opened,
                Err(fault) => {
                    all.push(CheckedReplica { error: Some(format!("{}: {fault}", replica.url)), ..checked });
                    continue 'replicas;
                }
            };
            let generations = workloads.iter().map(|workload| &workload.generation);
            needed.extend(generations.map(|one| Form::of(one).unwrap_or_else(|| unconstrained(one))));
            workloads.retain(|workload| {
                Rounds::new(replica, &probe.name, workload.clone(), probe.method.clone())
                    .is_supported_by(&endpoint)
                    .is_ok()
            });
            sent.workloads.insert((target.name.clone(), probe.name.clone()), workloads);
            sent.backends.insert(target.name.clone(), endpoint.identity.backend);
            opened = Some((endpoint, probe));
        }
        let Some((endpoint, probe)) = opened else { continue };
        let identity = &endpoint.identity;
        let unknown = if identity.version.is_none() { " of unknown version" } else { "" };
        (checked.server, checked.model) =
            (Some(format!("{}{unknown}", identity.server())), Some(identity.model.clone()));
        checked.fine = true;
        checked.ask_kinds(&endpoint, probe, &needed).await;
        let lanes = KeywordPace::all(&endpoint, largest_burst(target, plan.budget)).lanes;
        let given = subjects.iter().map(|subject| (subject.name.clone(), subject.generation(), *probe));
        for (name, generation, probe) in own_constraints(&probes).into_iter().chain(given) {
            checked
                .ask_schema(name, generation, &Tester::new(&endpoint, &probe.method, lanes).waiting_out_rate_limits())
                .await;
        }
        checked.notes.extend(identity.unlisted_model().into_iter().chain(identity.learned.take_notes()));
        all.push(checked);
    }
    Ok(all)
}

/// Optional tools are tried as text, since there is nothing to enforce.
fn unconstrained(generation: &Generation) -> Form {
    let kind = if generation.kind() == Kind::Tts { Kind::Tts } else { Kind::Text };
    Form { api: generation.api(), ..Form::plain(kind) }
}

/// Each tool that the model may call is one. Of a traffic file, only the first is taken.
fn own_constraints<'a>(probes: &[&'a Arc<Probe>]) -> Vec<(String, TextGeneration, &'a Arc<Probe>)> {
    let (mut all, mut names) = (Vec::new(), BTreeSet::new());
    for &probe in probes.iter().filter(|probe| probe.method.verify_enforcement) {
        for workload in probe.workloads.iter().flatten().filter(|of| !is_builtin(of) && names.insert(&of.name)) {
            let Generation::Text(own @ TextGeneration { constraint: Some(constraint), .. }) = &workload.generation
            else {
                continue;
            };
            let name = workload
                .line(0)
                .map_or(workload.name.to_string(), |line| format!("{}, line {}", workload.name, line.number));
            match constraint {
                Constraint::Tool(tools) if tools.callable().count() > 1 => all.extend(tools.callable().map(|tool| {
                    let constraint = Some(Constraint::Tool(tools.only(tool).into()));
                    (format!("{name}: {}", tool.name), TextGeneration { constraint, ..own.clone() }, probe)
                })),
                _ => all.push((name, own.clone(), probe)),
            }
        }
    }
    all
}

impl CheckedReplica {
    /// Tries what the probes need, and every other kind of constraint on each API that they use.
    async fn ask_kinds(&mut self, endpoint: &Endpoint, probe: &Probe, needed: &BTreeSet<Form>) {
        let apis = needed.iter().filter(|form| form.kind != Kind::Tts).map(|form| form.api);
        let kinds = || Kind::ALL.iter().copied().filter(|kind| kind.is_constrained());
        let others = apis.flat_map(|api| kinds().map(move |kind| Form { api, ..Form::plain(kind) }));
        let mut all = Vec::from_iter(needed.iter().copied().chain(others).collect::<BTreeSet<_>>());
        all.sort_by_key(|form| form.api);
        for form in all {
            let (enforced, (is_good, result)) = match form.kind.is_constrained() {
                true => enforcement(endpoint, probe, form).await,
                false => (None, trial(endpoint, probe, form).await),
            };
            self.fine &= is_good || !needed.contains(&form);
            self.kinds.push(CheckedKind { name: form.to_string(), enforced, result });
        }
    }

    async fn ask_schema(&mut self, name: String, generation: TextGeneration, tester: &Tester<'_>) {
        let enforcement = match generation.constraint.as_ref().is_some_and(Constraint::is_binding) {
            true => test_enforcement(tester, generation).await,
            false => {
                Enforcement::untested(generation, "the model need not call it; `decodewatch audit` forces each tool")
            }
        };
        self.fine &= !enforcement.verdict.is_fault() && !enforcement.failed;
        self.schemas.push(CheckedSchema { name, enforcement });
    }
}

/// With whether that is good enough, and its words.
async fn enforcement(endpoint: &Endpoint, probe: &Probe, form: Form) -> (Option<bool>, (bool, String)) {
    let asked = match endpoint.enforces(form, &probe.method).await {
        Ok(asked) => asked,
        Err(unsupported) => return (None, (false, unsupported.to_string())),
    };
    let result = match (asked.enforced, asked.sample.error.as_deref()) {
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
    };
    (asked.enforced, result)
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

impl fmt::Display for CheckedReplica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.model.as_ref().map(|model| format!("model {model}"));
        let words = Vec::from_iter([self.server.clone(), model, self.error.clone()].into_iter().flatten());
        write!(f, "{}: {}", format!("{} {}", self.target, self.replica).trim(), words.join(", "))?;
        let width = self.kinds.iter().map(|kind| kind.name.len()).fold(12, usize::max);
        self.kinds.iter().try_for_each(|kind| write!(f, "\n  {:width$} {}", kind.name, kind.result))?;
        for CheckedSchema { name, enforcement } in &self.schemas {
            if enforcement.verdict == SchemaVerdict::Ignored {
                write!(f, "\n  {name:width$} {DROPPED}")?;
                continue;
            }
            write!(f, "\n  {name:width$} {}", enforcement.summary())?;
            enforcement.sentences().try_for_each(|sentence| write!(f, "\n    {sentence}"))?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nNote: {}.", note.trim_end_matches('.')))
    }
}

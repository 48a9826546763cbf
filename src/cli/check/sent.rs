//! Which workloads each probe will send to each target, as far as that is known.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Call;
use crate::audit::Subject;
use crate::config::Plan;
use crate::model::{Arm, Generation, Probe, ProbeName, Target, TargetName, Variation, Workload, one_line};
use crate::server::{self, Backend, Fitted};
use crate::workload::{DEFAULT_OPEN, DEFAULT_TOOL, builtin, default_text, is_builtin};

/// How many of a traffic file's requests are looked through for caveats.
const MOST_LOOKED_AT: usize = 1000;
const MOST_CAVEATS: usize = 5;

/// What `--connect` has found out.
#[derive(Default)]
pub struct Sent {
    pub backends: BTreeMap<TargetName, &'static dyn Backend>,
    pub workloads: BTreeMap<(TargetName, ProbeName), Vec<Arc<Workload>>>,
}

impl Sent {
    pub fn backend(&self, target: &Target) -> Option<&'static dyn Backend> {
        self.backends.get(&target.name).copied().or_else(|| server::configured(target, &target.url))
    }

    pub fn workloads(&self, target: &Target, probe: &Probe) -> Vec<Arc<Workload>> {
        if let Some(found) = self.workloads.get(&(target.name.clone(), probe.name.clone())) {
            return found.clone();
        }
        let call = Call::to(target, Arm::Constrained);
        let takes = |workload: &Arc<Workload>| {
            let asked = |backend| server::request(backend, &call, &workload.generation, &Fitted::default());
            self.backend(target).is_none_or(|backend| asked(backend).is_ok())
        };
        let taken = |all: Vec<Arc<Workload>>| all.into_iter().filter(takes).collect::<Vec<_>>();
        let only = |name| Vec::from_iter(builtin(name).map(Arc::new));
        match &probe.workloads {
            Some(named) => taken(named.clone()),
            None => [[default_text(), only(DEFAULT_TOOL), only(DEFAULT_OPEN)].concat(), only("text"), only("tts")]
                .into_iter()
                .map(taken)
                .find(|all| !all.is_empty())
                .unwrap_or_default(),
        }
    }

    /// Of workloads that go unprobed, and of constraints that a server is known to drop, refuse or need translated.
    pub fn warnings(&self, plan: &Plan, subjects: &[Subject]) -> Vec<String> {
        let mut warnings: Vec<String> =
            plan.idle_workloads.iter().map(|name| Plan::idle_workload_warning(name)).collect();
        let given = Vec::from_iter(subjects.iter().map(|of| (of.name.as_str(), [Generation::Text(of.generation())])));
        for (target, backend) in plan.targets.values().filter_map(|target| Some((target, self.backend(target)?))) {
            let named = plan.probes_of(&target.name).flat_map(|probe| probe.workloads.iter().flatten());
            let own: BTreeMap<_, _> = named.filter(|of| !is_builtin(of)).map(|of| (&of.name, of)).collect();
            let own = own.into_iter().map(|(name, workload)| match &workload.variation {
                Variation::Traffic(traffic) => (&**name, &traffic.generations[..]),
                _ => (&**name, std::slice::from_ref(&workload.generation)),
            });
            for (name, all) in own.chain(given.iter().map(|(name, one)| (*name, &one[..]))) {
                let caveats = all.iter().take(MOST_LOOKED_AT).flat_map(|one| server::caveats(backend, target, one));
                let caveats: std::collections::BTreeSet<_> = caveats.collect();
                warnings.extend(
                    caveats
                        .iter()
                        .take(MOST_CAVEATS)
                        .map(|caveat| format!("{name} on {}: {}", target.name, one_line(caveat))),
                );
            }
        }
        warnings
    }
}

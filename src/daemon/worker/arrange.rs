//! Which series a worker has.

use std::sync::Arc;

use super::Worker;
use super::conclude::Logged;
use crate::daemon::now;
use crate::daemon::recordings::Suspects;
use crate::detect::{TurnedOff, key};
use crate::metrics::Tally;
use crate::model::{Billed, Bursts, Probe, RecentRounds, Round, Series, Skip, Workload, WorkloadName};
use crate::probe::Rounds;
use crate::workload::{DEFAULT_OPEN, DEFAULT_TOOL, builtin, default_text};

/// What a worker keeps of one series.
pub struct Runner {
    pub rounds: Rounds,
    /// Its probe names no workloads.
    pub is_default: bool,
    /// `None` while the workload is unsupported: no round will ever be counted.
    pub tally: Option<Arc<Tally>>,
    pub unsupported: Option<String>,
    pub last_round: Option<Round>,
    pub recent: RecentRounds,
    pub logged: Logged,
    pub suspects: Suspects,
}

impl Runner {
    pub fn count_skips(&self, reason: Skip, rounds: u32) {
        self.tally.iter().for_each(|tally| tally.skip(reason, rounds));
    }
}

impl Worker {
    /// Makes the series match the probes. One that stays keeps its counters and its place in the schedule.
    pub(super) fn arrange(&mut self) {
        let (mut old, endpoint) = (std::mem::take(&mut self.runners), self.server.endpoint());
        let (mut wanted, mut probed) = (Vec::new(), Vec::new());
        for (probe, cadence) in self.probes.clone().iter() {
            for workload in self.workloads(probe) {
                let rounds = Rounds::new(&self.server.replica, &probe.name, workload, probe.method.clone());
                let (series, is_default) = (rounds.series.clone(), probe.workloads.is_none());
                if !old.contains_key(&series) {
                    self.attendance.excused = now().wall;
                }
                let mut runner = match old.remove(&series) {
                    Some(kept)
                        if (&kept.rounds.workload, &kept.rounds.method) == (&rounds.workload, &rounds.method) =>
                    {
                        Runner { is_default, ..kept }
                    }
                    Some(kept) => Runner { rounds, is_default, ..kept },
                    None => Runner {
                        rounds,
                        is_default,
                        tally: None,
                        unsupported: None,
                        last_round: None,
                        recent: RecentRounds::default(),
                        logged: Logged::default(),
                        suspects: Suspects::default(),
                    },
                };
                if let Some(endpoint) = &endpoint {
                    let unsupported = runner.rounds.is_supported_by(endpoint).err().map(|cause| cause.0);
                    if let Some(cause) = unsupported.as_ref().filter(|_| runner.unsupported.is_none()) {
                        tracing::warn!("{series} is unsupported, and is not sent: {cause}");
                    }
                    runner.unsupported = unsupported;
                }
                runner.tally = runner.unsupported.is_none().then(|| self.shared.metrics.series(&series));
                // The cost is shown from zero, as the other counters are.
                runner.tally.iter().for_each(|tally| tally.bill(Billed::default(), self.server.replica.target.prices));
                let turned_off = TurnedOff {
                    compile_time: !probe.method.compile_time,
                    enforcement: !probe.method.verify_enforcement,
                    bursts: probe.method.bursts == Bursts::Never,
                };
                probed.extend(runner.unsupported.is_none().then(|| (series.clone(), turned_off)));
                wanted.push((series.clone(), probe.schedule.clone(), *cadence));
                self.runners.insert(series, runner);
            }
        }
        self.server.bursts.pacer.keep_only(|kept| probed.iter().any(|(series, _)| key(series) == *kept));
        self.schedule.configure(wanted, &self.firings.borrow(), now().instant);
        let entry = self.shared.recorder.registry.borrow_mut().set_probed(&self.server.replica.key(), &probed, now());
        self.shared.recorder.registry.borrow_mut().locate(&self.server.replica);
        self.shared.recorder.commit_soon(entry);
    }

    /// Those of the default workloads that not every server is sent, and that have worked on this target.
    pub(super) fn proven_defaults(&self) -> Vec<WorkloadName> {
        let registry = self.shared.recorder.registry.borrow();
        let is_proven = |name: &WorkloadName| {
            let mut defaults = self.runners.iter().filter(|(_, runner)| runner.is_default);
            defaults.any(|(series, _)| registry.has_measured(&Series { workload: name.clone(), ..series.clone() }))
        };
        [DEFAULT_TOOL, DEFAULT_OPEN].into_iter().map(WorkloadName::from).filter(is_proven).collect()
    }

    /// Until the server has said what it offers, the default workloads are those that it had, or else the likely ones.
    fn workloads(&self, probe: &Probe) -> Vec<Arc<Workload>> {
        probe.workloads.clone().or_else(|| self.server.defaults.clone()).unwrap_or_else(|| {
            let was_probed = |workload: &Arc<Workload>| {
                let rounds = Rounds::new(&self.server.replica, &probe.name, workload.clone(), probe.method.clone());
                self.shared.recorder.registry.borrow().knows(&rounds.series)
            };
            let others = [DEFAULT_TOOL, DEFAULT_OPEN, "text", "tts"]
                .into_iter()
                .filter_map(builtin)
                .map(Arc::new)
                .filter(was_probed);
            default_text().into_iter().chain(others).collect()
        })
    }
}

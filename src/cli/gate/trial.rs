//! Takes turns on an old and a new server until it can say whether the new one is worse.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;

use crate::cli::probe::{largest_burst, open};
use crate::cli::record_flag::Recording;
use crate::client::Endpoint;
use crate::model::{Budget, Bursts, FieldCosts, Load, Method, Probe, Replica, Round, Spend, Target};
use crate::probe::{COLD_BURST, Caller, KeywordPace, Look, Measured, Room, Rounds, Verdicts, gate_workloads};
use crate::rollout::{Gate, GateVerdict, Pair, Summary};
use crate::server::is_self_hosted;
use crate::step::Run;

/// A server that is in trouble is left alone for so long before the next round.
const REST: Duration = Duration::from_secs(1);
/// After so many rounds in a row with no answer, the old server is taken to have gone.
const SILENT_ROUNDS: u32 = 10;
/// Of one workload on one side. More would load the server, and hardly narrow the interval.
const MAX_BURSTS: usize = 8;
const SIDES: [&str; 2] = ["old", "new"];

/// A daemon would have a whole day for what one run may spend.
fn fits_budgets(spent: Spend, target: &Target, overall: Budget, endpoint: &Endpoint) -> bool {
    let given = [target.budget, overall];
    let is_covered = given.iter().any(|budget| budget.covers(spent.cost > 0.0));
    let has_default = !is_covered && !is_self_hosted(target, endpoint.identity.backend);
    let default = Budget { tokens_per_day: has_default.then_some(Budget::DEFAULT_TOKENS), ..Budget::default() };
    given.into_iter().chain([default]).all(|budget| budget.share(spent).is_none_or(|share| share < 1.0))
}

/// One workload on the old and the new server.
struct Contest {
    rounds: [Rounds; 2],
    runs: [Run; 2],
    /// Of the new side's last burst.
    mask_fields: Option<FieldCosts>,
}

pub struct Trial {
    replicas: [Arc<Replica>; 2],
    margin: f64,
    /// That of all targets.
    budget: Budget,
    contests: Vec<Contest>,
    verdicts: [Verdicts; 2],
    rooms: [Room; 2],
    recording: Recording,
    warnings: BTreeSet<String>,
    untested: BTreeSet<String>,
    /// The old server's, in a row.
    silent_rounds: u32,
    spent: [Spend; 2],
    /// Why it cannot go on.
    end: Option<String>,
}

impl Trial {
    pub fn new(targets: [Target; 2], margin: f64, budget: Budget, recording: Recording) -> Self {
        let replicas = targets.map(|target| Arc::new(Replica::only(target)));
        Self {
            replicas,
            margin,
            budget,
            contests: Vec::new(),
            verdicts: Default::default(),
            rooms: Default::default(),
            recording,
            warnings: BTreeSet::new(),
            untested: BTreeSet::new(),
            silent_rounds: 0,
            spent: Default::default(),
            end: None,
        }
    }

    fn names(&self) -> [String; 2] {
        self.replicas.each_ref().map(|replica| replica.url.to_string())
    }

    pub fn judge(&self) -> Gate {
        // The stalls stand for the load on both sides, unless both give it.
        let has_load = |side: usize| {
            self.contests
                .iter()
                .flat_map(|contest| contest.runs[side].iter())
                .any(|round| round.load.running_requests.is_some())
        };
        let is_load_known = has_load(0) && has_load(1);
        let alike =
            |round: &Round| Round { load: if is_load_known { round.load } else { Load::default() }, ..round.clone() };
        let pair = |Contest { rounds: [old, _], runs, .. }: &Contest| Pair {
            workload: old.series.workload.clone(),
            sides: runs.each_ref().map(|run| Summary::of(run.iter().map(alike))),
            overhead_ceiling: old.method.slo.overhead,
        };
        let mut gate = Gate::judge(self.names(), &Vec::from_iter(self.contests.iter().map(pair)), self.margin);
        for batches in &mut gate.batches {
            let contest = self.contests.iter().find(|contest| *contest.rounds[0].series.workload == *batches.workload);
            batches.fields = contest.and_then(|contest| contest.mask_fields.clone());
        }
        gate.warnings.extend(self.warnings.iter().cloned());
        gate.untested.extend(self.untested.iter().cloned());
        gate
    }

    pub async fn decide(&mut self, probes: &[&Arc<Probe>]) -> anyhow::Result<Gate> {
        let endpoints = match self.get_ready(probes).await? {
            Ok(endpoints) => endpoints,
            Err((verdict, reason)) => return Ok(Gate::because(verdict, reason, self.names().map(Some), self.margin)),
        };
        let (mut gate, mut index, mut is_repeat) = (self.judge(), 0, false);
        loop {
            let Contest { rounds: [old, _], runs: [run, _], .. } = &self.contests[index];
            let (workload, number) = (old.series.workload.clone(), run.len() + 1);
            tracing::info!("{workload}: round {number} on both sides");
            // So that a steady drift favours neither.
            let first = (index + number + 1) % 2;
            let both = self.lone_rounds(index, first, &endpoints).await?;
            // What the old server takes, the new one must take too.
            if endpoints[1].ask_as_much_as(&endpoints[0], &self.contests[index].rounds[0].generation()) {
                continue;
            }
            for (side, measured) in both {
                let notes = endpoints[side].identity.learned.take_notes();
                notes.iter().for_each(|note| tracing::info!("on the {} side, {note}", SIDES[side]));
                self.finish_round(index, side, measured, &endpoints[side], gate.wants_bursts(&workload)[side]).await?;
            }
            gate = self.judge();
            if gate.verdict != GateVerdict::Undecided {
                return Ok(gate);
            }
            if let Some(reason) = self.end.take() {
                return Ok(Gate { reason, ..gate });
            }
            // One more burst may fail it, so that does not wait for the other workloads.
            is_repeat = !is_repeat && gate.suspects_bursts(&workload);
            let mut turns =
                (index + usize::from(!is_repeat)..).map(|at| at % self.contests.len()).take(self.contests.len());
            index = turns.find(|&at| gate.needs(&self.contests[at].rounds[0].series.workload)).unwrap_or(index);
        }
    }

    /// Returns each side with its round, starting with `first`.
    async fn lone_rounds(
        &mut self,
        index: usize,
        first: usize,
        endpoints: &[Endpoint; 2],
    ) -> anyhow::Result<[(usize, Measured); 2]> {
        // Engines that overlap their masks run on GPUs. Others may share a CPU, and would slow each other.
        let is_apart = |endpoint: &Endpoint| {
            let (target, backend) = (&endpoint.link.replica.target, endpoint.identity.backend);
            let is_capped = target.budget.requests_in_flight.or(self.budget.requests_in_flight).is_some();
            backend.may_overlap_masks() && is_self_hosted(target, backend) && !is_capped
        };
        let are_at_once = endpoints.iter().all(is_apart);
        let sides = self.contests[index].rounds.iter_mut().zip(&mut self.verdicts).zip(endpoints).enumerate();
        let mut rounds = Vec::from_iter(sides.map(|(side, ((rounds, verdicts), endpoint))| async move {
            let measured = rounds.next(endpoint, verdicts, endpoint.read_load().await).await;
            endpoint.link.has_token().await.map_err(|cause| anyhow!(cause))?;
            measured.map(|measured| (side, measured)).map_err(|cause| anyhow!(cause.0))
        }));
        let (one, other) = (rounds.remove(first), rounds.remove(0));
        Ok(if are_at_once { tokio::try_join!(one, other)?.into() } else { [one.await?, other.await?] })
    }

    /// Adds its bursts, which the sides never have at the same time, and keeps it.
    async fn finish_round(
        &mut self,
        index: usize,
        side: usize,
        mut measured: Measured,
        endpoint: &Endpoint,
        wants_bursts: bool,
    ) -> anyhow::Result<()> {
        let Contest { rounds, runs, mask_fields } = &mut self.contests[index];
        let target = &self.replicas[side].target;
        let wants_bursts = wants_bursts && runs[side].iter().filter(|round| round.batch.is_some()).count() < MAX_BURSTS;
        if rounds[side].may_burst(endpoint, &mut measured.round, Caller::Gate) && wants_bursts && !measured.halted {
            rounds[side]
                .burst(
                    endpoint,
                    &mut measured,
                    &mut self.rooms[side],
                    (Look::Asked, largest_burst(target, self.budget)),
                )
                .await;
        }
        // Both sides may be probed under one target's settings, and a replay must tell them apart.
        measured.round.series.replica = SIDES[side].into();
        self.recording.add(&measured)?;
        self.spent[side] = self.spent[side] + rounds[side].billed(measured.all_samples()).at(target.prices);
        let round = measured.round;
        if side == 1 && round.batch.is_some() {
            *mask_fields = measured.mask_fields;
        }
        if !fits_budgets(self.spent[side], target, self.budget, endpoint) {
            self.end = Some(format!("It has spent a day's budget of {}.", target.name));
        }
        if side == 0 {
            self.silent_rounds = if round.is_unanswered() { self.silent_rounds + 1 } else { 0 };
            if let Some(failure) = round.failure.as_ref().filter(|_| self.silent_rounds >= SILENT_ROUNDS) {
                self.end = Some(format!("The old server does not answer: {}", failure.message));
            }
        }
        if let Some(failure) = &round.failure
            && runs[side].iter().all(|round| round.failure.is_none())
        {
            self.warnings.insert(format!("{} on the {} side: {}", round.series.workload, SIDES[side], failure.message));
        }
        runs[side].add(round, measured.replies);
        if measured.halted {
            tokio::time::sleep(REST).await;
        }
        Ok(())
    }

    /// The long answers take one turn of each arm, and the longest gets no bursts, which would cut it short. Two workloads also send constraints that are new to the server,
    /// which a server that is about to be replaced, or has no users yet, can bear.
    fn default_method(&self, workload: &str, probe: &Probe, old: &Endpoint) -> Method {
        let (mut method, target) = (probe.method.clone(), &self.replicas[0].target);
        if ["agent-tools", "json-long"].contains(&workload) {
            method.requests = 1;
        }
        if workload == "json-long" {
            method.bursts = Bursts::Needless;
        }
        if is_self_hosted(target, old.identity.backend) {
            let may_burst = method.bursts != Bursts::Never && largest_burst(target, self.budget) >= COLD_BURST;
            method.compile_time |= ["json-nested", "agent-tools"].contains(&workload);
            method.cold_burst = workload == "json-nested" && may_burst && old.identity.backend.may_overlap_masks();
        }
        method
    }

    /// The inner error is a verdict that needs no round.
    async fn get_ready(
        &mut self,
        probes: &[&Arc<Probe>],
    ) -> anyhow::Result<Result<[Endpoint; 2], (GateVerdict, String)>> {
        let mut endpoints = None;
        for probe in probes {
            let (old, mut workloads) = match open(&self.replicas[0], probe).await? {
                Ok(opened) => opened,
                Err(fault) => {
                    return Ok(Err((GateVerdict::Undecided, format!("The old server does not answer: {fault}"))));
                }
            };
            let new = match open(&self.replicas[1], probe).await? {
                Ok((new, _)) => new,
                Err(fault) => return Ok(Err((GateVerdict::Fail, format!("The new server does not answer: {fault}")))),
            };
            let [old_model, new_model] = [&old, &new].map(|side| &side.identity.model);
            if old_model != new_model && self.replicas[1].target.model.is_none() {
                let reason = format!(
                    "The new server has the model {new_model}, and the old one {old_model}. If that is intended, name it with --new-model."
                );
                return Ok(Err((GateVerdict::Fail, reason)));
            }
            let is_default =
                probe.workloads.is_none() && workloads.iter().any(|of| of.generation.kind().is_constrained());
            for added in if is_default { gate_workloads(&old, probe.method.deadlines).await } else { Vec::new() } {
                match added {
                    Ok(workload) => workloads.push(workload),
                    Err(why) => _ = self.untested.insert(why),
                }
            }
            for workload in workloads {
                let method =
                    if is_default { self.default_method(&workload.name, probe, &old) } else { probe.method.clone() };
                let rounds = [&old, &new].map(|side| {
                    let mut rounds = Rounds::new(&side.link.replica, &probe.name, workload.clone(), method.clone());
                    rounds.keyword_pace = KeywordPace::all(side, largest_burst(&side.link.replica.target, self.budget));
                    if is_default {
                        rounds.add_keyword_set(side);
                    }
                    rounds
                });
                match (rounds[0].is_supported_by(&old), rounds[1].is_supported_by(&new)) {
                    (Err(cause), _) if probe.workloads.is_some() => {
                        let reason = format!("The old server cannot take {}: {}", workload.name, cause.0);
                        return Ok(Err((GateVerdict::Undecided, reason)));
                    }
                    (Err(cause), _) => {
                        self.warnings.insert(format!("{} is not sent: {}", workload.name, cause.0));
                    }
                    (Ok(()), Err(cause)) => {
                        return Ok(Err((
                            GateVerdict::Fail,
                            format!("The new server cannot take {}: {}", workload.name, cause.0),
                        )));
                    }
                    (Ok(()), Ok(())) => {
                        self.contests.push(Contest { rounds, runs: Default::default(), mask_fields: None })
                    }
                }
            }
            endpoints = Some([old, new]);
        }
        let idle = || (GateVerdict::Undecided, "The old server takes none of the workloads.".into());
        Ok(endpoints.filter(|_| !self.contests.is_empty()).ok_or_else(idle))
    }
}

//! Keeps one worker for each replica that the plan and the look-ups give this shard.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use chrono::Utc;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking, spawn_local};
use tokio::time::Instant;

use super::Shared;
use super::cron::Firings;
use super::worker::{Message, Spec, Worker};
use crate::config::{Cadence, Plan};
use crate::control::Selection;
use crate::discovery;
use crate::model::{DiscoveryStatus, ProbeName, ReplicaName, Schedule, Target, TargetName};

/// Multiples of it fall evenly between 0 and 1, however many are taken.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

pub struct Fleet {
    shared: Rc<Shared>,
    firings: watch::Receiver<Firings>,
    groups: BTreeMap<TargetName, Group>,
    cadences: HashMap<ProbeName, (Schedule, Cadence)>,
    next_phase: f64,
    found: mpsc::UnboundedSender<Found>,
}

/// The result of one look-up.
pub struct Found {
    target: Arc<Target>,
    replicas: Result<Vec<Arc<Target>>, String>,
}

/// One target's replicas.
struct Group {
    target: Arc<Target>,
    /// Those of all shards.
    replicas: Vec<Arc<Target>>,
    error: Option<String>,
    /// `None` while a look-up is under way.
    next_look_up: Option<Instant>,
    workers: BTreeMap<ReplicaName, WorkerHandle>,
}

struct WorkerHandle {
    spec: Spec,
    inbox: mpsc::UnboundedSender<Message>,
    task: JoinHandle<()>,
}

impl WorkerHandle {
    /// Ends the worker, and waits until its series are gone, so that none can be taken from a successor.
    async fn close(self) {
        self.task.abort();
        let _ = self.task.await;
    }
}

impl Fleet {
    pub fn new(shared: Rc<Shared>, firings: watch::Receiver<Firings>, found: mpsc::UnboundedSender<Found>) -> Self {
        Self { shared, firings, groups: BTreeMap::new(), cadences: HashMap::new(), next_phase: 0.0, found }
    }

    pub async fn follow(&mut self, plan: &Plan) {
        let mut known = std::mem::take(&mut self.cadences);
        for probe in &plan.probes {
            let same = known.remove(&probe.name).filter(|(schedule, _)| *schedule == probe.schedule);
            self.cadences.insert(
                probe.name.clone(),
                same.unwrap_or_else(|| (probe.schedule.clone(), Cadence::of(&probe.schedule, Utc::now()))),
            );
        }
        let gone: Vec<(TargetName, Group)> =
            self.groups.extract_if(.., |name, _| !plan.targets.contains_key(name)).collect();
        for (name, group) in gone {
            futures_util::future::join_all(group.workers.into_values().map(WorkerHandle::close)).await;
            self.shared.recorder.detector.borrow_mut().forget_target(&name);
        }
        for (name, target) in &plan.targets {
            let new = || Group {
                target: target.clone(),
                replicas: Vec::new(),
                error: None,
                next_look_up: Some(Instant::now()),
                workers: BTreeMap::new(),
            };
            let group = self.groups.entry(name.clone()).or_insert_with(new);
            if group.target != *target {
                // The next look-up may fail, and the new settings must hold all the same.
                group.replicas = group
                    .replicas
                    .iter()
                    .filter_map(|replica| discovery::carry_over(replica, &group.target, target))
                    .collect();
                (group.target, group.next_look_up) = (target.clone(), Some(Instant::now()));
            }
            if target.discovery.is_none() {
                (group.replicas, group.error) = (vec![target.clone()], None);
            }
            self.reconcile(name, plan).await;
        }
        self.look_up();
    }

    /// Starts the look-ups that are due. One that hangs holds up only its own target.
    pub fn look_up(&mut self) {
        for group in self.groups.values_mut().filter(|group| group.target.discovery.is_some()) {
            if group.next_look_up.take_if(|due| *due <= Instant::now()).is_some() {
                let (target, found) = (group.target.clone(), self.found.clone());
                spawn_blocking(move || found.send(Found { replicas: discovery::replicas(&target), target }).is_ok());
            }
        }
    }

    pub async fn take(&mut self, Found { target, replicas }: Found, plan: &Plan) {
        let group = self.groups.get_mut(&target.name).filter(|group| group.target == target);
        let Some((group, discovery)) = group.zip(target.discovery.as_ref()) else { return };
        group.next_look_up = Some(Instant::now() + discovery::interval(discovery));
        if let Some(cause) = replicas.as_ref().err().filter(|_| group.error.is_none()) {
            tracing::warn!(target = &*target.name, "the list of replicas stays as it was: {cause}");
        }
        group.error = replicas.as_ref().err().cloned();
        if let Some(replicas) = replicas.ok().filter(|replicas| *replicas != group.replicas) {
            tracing::info!(target = &*target.name, "found {} replicas", replicas.len());
            group.replicas = replicas;
            self.reconcile(&target.name, plan).await;
        }
    }

    /// Starts, changes and ends one target's workers.
    async fn reconcile(&mut self, name: &TargetName, plan: &Plan) {
        let Some(group) = self.groups.get_mut(name) else { return };
        let probes: Vec<_> =
            plan.probes_of(name).filter_map(|probe| Some((probe.clone(), self.cadences.get(&probe.name)?.1))).collect();
        let mut old = std::mem::take(&mut group.workers);
        for target in
            group.replicas.iter().filter(|replica| !probes.is_empty() && plan.shard.owns(name, &replica.replica))
        {
            let spec = Spec { target: target.clone(), probes: probes.clone() };
            let post = match old.remove(&target.replica) {
                Some(post) if post.spec == spec => post,
                Some(post) => {
                    let _ = post.inbox.send(Message::Respec(spec.clone()));
                    WorkerHandle { spec, ..post }
                }
                None => {
                    let (inbox, messages) = mpsc::unbounded_channel();
                    let worker = Worker::new(self.shared.clone(), spec.clone(), self.firings.clone(), self.next_phase);
                    self.next_phase = (self.next_phase + GOLDEN_RATIO).fract();
                    WorkerHandle { spec, inbox, task: spawn_local(worker.run(messages)) }
                }
            };
            group.workers.insert(target.replica.clone(), post);
        }
        futures_util::future::join_all(old.into_values().map(WorkerHandle::close)).await;
    }

    pub fn run_now(&self, selection: &Selection) {
        let posts = self
            .groups
            .iter()
            .flat_map(|(name, group)| group.workers.iter().filter(|(replica, _)| selection.has_replica(name, replica)));
        posts.for_each(|(_, post)| drop(post.inbox.send(Message::RunNow(selection.clone()))));
    }

    pub fn workers(&self) -> usize {
        self.groups.values().map(|group| group.workers.len()).sum()
    }

    /// Whether a worker has ended by itself, which only a fault of the program can cause.
    pub fn has_lost_a_worker(&self) -> bool {
        self.groups.values().flat_map(|group| group.workers.values()).any(|post| post.task.is_finished())
    }

    pub fn discovery(&self) -> Vec<DiscoveryStatus> {
        let discovering = self.groups.iter().filter(|(_, group)| group.target.discovery.is_some());
        discovering
            .map(|(name, group)| DiscoveryStatus {
                target: name.clone(),
                replicas: group.replicas.len(),
                error: group.error.clone(),
            })
            .collect()
    }
}

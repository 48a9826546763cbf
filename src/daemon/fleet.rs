//! Keeps one worker for each replica that the plan and the look-ups give this shard.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use chrono::Utc;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

use super::descriptors::Descriptors;
use super::worker::{Message, Probes, Spec, Worker};
use super::{Shared, now};
use crate::config::{Cadence, Plan};
use crate::control::Selection;
use crate::discovery::{self, Listing};
use crate::model::{DiscoveryStatus, ProbeName, Replica, ReplicaName, Schedule, Target, TargetName};
use crate::schedule::Firings;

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
    listing: Listing,
}

/// One target's replicas.
struct Group {
    target: Arc<Target>,
    probes: Probes,
    /// `None` until the first look-up has ended.
    listing: Option<Listing>,
    /// Those of all shards.
    replicas: usize,
    /// `None` while a look-up is under way.
    next_look_up: Option<Instant>,
    /// Its replicas are to be found in another way. The workers stay as they are until that has been tried.
    is_moving: bool,
    workers: BTreeMap<ReplicaName, WorkerHandle>,
}

struct WorkerHandle {
    spec: Spec,
    inbox: mpsc::UnboundedSender<Message>,
    task: JoinHandle<()>,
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
        let gone: Vec<_> = self.groups.extract_if(.., |name, _| !plan.targets.contains_key(name)).collect();
        self.stop(gone.into_iter().flat_map(|(_, group)| group.workers.into_values()).collect()).await;
        for (name, target) in &plan.targets {
            let probes =
                plan.probes_of(name).filter_map(|probe| Some((probe.clone(), self.cadences.get(&probe.name)?.1)));
            let (target, probes, next_look_up) = (target.clone(), probes.collect(), Some(Instant::now()));
            let group = match self.groups.remove(name) {
                Some(group) => {
                    let is_moving =
                        target.discovery.is_some() && (group.is_moving || target.discovery != group.target.discovery);
                    Group { target, probes, next_look_up: group.next_look_up.and(next_look_up), is_moving, ..group }
                }
                None => Group {
                    target,
                    probes,
                    listing: None,
                    replicas: 0,
                    next_look_up,
                    is_moving: false,
                    workers: BTreeMap::new(),
                },
            };
            self.groups.insert(name.clone(), group);
            self.reconcile(name, plan).await;
        }
        self.look_up();
    }

    /// Starts the look-ups that are due.
    pub fn look_up(&mut self) {
        let demand = |group: &Group| {
            let streams = group.probes.iter().map(|(probe, _)| probe.method.most_in_flight()).max().unwrap_or(0);
            group.workers.len() as u64 * u64::from(Descriptors::of_round(streams))
        };
        self.shared.descriptors.demand.set(self.groups.values().map(demand).sum());
        for group in self.groups.values_mut().filter(|group| group.target.discovery.is_some()) {
            if group.next_look_up.take_if(|due| *due <= Instant::now()).is_some() {
                let (target, last, found) = (group.target.clone(), group.listing.clone(), self.found.clone());
                spawn_local(async move {
                    found.send(Found { listing: last.unwrap_or_default().look_up(&target).await, target }).is_ok()
                });
            }
        }
    }

    pub async fn take(&mut self, Found { target, listing }: Found, plan: &Plan) {
        let Some(group) = self.groups.get_mut(&target.name) else { return };
        let wait = target.discovery.as_ref().filter(|_| group.target == target).map(discovery::interval);
        group.next_look_up = Some(Instant::now() + wait.unwrap_or_default());
        if wait.is_none() || !std::mem::take(&mut group.is_moving) && group.listing.as_ref() == Some(&listing) {
            return;
        }
        if let Some(cause) =
            listing.error.as_ref().filter(|_| group.listing.as_ref().is_none_or(|last| last.error.is_none()))
        {
            tracing::warn!(target = &*target.name, "replicas cannot be looked up: {cause}");
        }
        group.listing = Some(listing);
        self.reconcile(&target.name, plan).await;
    }

    /// Starts, changes and ends one target's workers.
    async fn reconcile(&mut self, name: &TargetName, plan: &Plan) {
        let Some(group) = self.groups.get_mut(name).filter(|group| !group.is_moving) else { return };
        let replicas = group.listing.as_ref().unwrap_or(&Listing::default()).replicas(&group.target);
        if std::mem::replace(&mut group.replicas, replicas.len()) != replicas.len() && group.target.discovery.is_some()
        {
            tracing::info!(target = &**name, "found {} replicas", replicas.len());
        }
        let mut old = std::mem::take(&mut group.workers);
        let is_own = |replica: &Arc<Replica>| !group.probes.is_empty() && plan.shard.owns(name, &replica.name);
        for replica in replicas.into_iter().filter(is_own) {
            let (name, spec) = (replica.name.clone(), Spec { replica, probes: group.probes.clone() });
            let handle = match old.remove(&name) {
                Some(handle)
                    if handle.spec.replica == spec.replica && Rc::ptr_eq(&handle.spec.probes, &spec.probes) =>
                {
                    handle
                }
                Some(handle) => {
                    let _ = handle.inbox.send(Message::Reconfigure(spec.clone()));
                    WorkerHandle { spec, ..handle }
                }
                None => {
                    let (inbox, messages) = mpsc::unbounded_channel();
                    let worker = Worker::new(self.shared.clone(), spec.clone(), self.firings.clone(), self.next_phase);
                    self.next_phase = (self.next_phase + GOLDEN_RATIO).fract();
                    WorkerHandle { spec, inbox, task: spawn_local(worker.run(messages)) }
                }
            };
            group.workers.insert(name, handle);
        }
        self.stop(old.into_values().collect()).await;
    }

    /// Ends these workers. Their series become absent.
    async fn stop(&self, workers: Vec<WorkerHandle>) {
        workers.iter().for_each(|handle| handle.task.abort());
        for WorkerHandle { spec, task, .. } in workers {
            let _ = task.await;
            let entry = self.shared.recorder.registry.borrow_mut().set_probed(&spec.replica.key(), &[], now());
            self.shared.recorder.commit_soon(entry);
            self.shared.status_cache.remove_target(&spec.replica.key());
        }
    }

    /// Whether a target's replicas are unknown, because no look-up has found any or said that there are none.
    pub fn is_awaited(&self, target: &TargetName) -> bool {
        let group = self.groups.get(target).filter(|group| group.target.discovery.is_some() && group.replicas == 0);
        group.is_some_and(|group| group.listing.as_ref().is_none_or(|listing| listing.error.is_some()))
    }

    pub fn run_now(&self, selection: &Selection) {
        let handles = self
            .groups
            .iter()
            .flat_map(|(name, group)| group.workers.iter().filter(|(replica, _)| selection.has_replica(name, replica)));
        handles.for_each(|(_, handle)| drop(handle.inbox.send(Message::RunNow(selection.clone()))));
    }

    pub fn workers(&self) -> usize {
        self.groups.values().map(|group| group.workers.len()).sum()
    }

    /// Whether a worker has ended by itself, which only a fault of the program can cause.
    pub fn has_lost_a_worker(&self) -> bool {
        self.groups.values().flat_map(|group| group.workers.values()).any(|handle| handle.task.is_finished())
    }

    pub fn discovery(&self) -> Vec<DiscoveryStatus> {
        let discovering = self.groups.iter().filter(|(_, group)| group.target.discovery.is_some());
        discovering
            .map(|(name, group)| DiscoveryStatus {
                target: name.clone(),
                replicas: group.replicas,
                error: group.listing.as_ref().and_then(|listing| listing.error.clone()),
                pending: group.listing.is_none(),
                paused: self.shared.recorder.is_paused(name),
                scales_to_zero: group.target.scales_to_zero,
            })
            .collect()
    }
}

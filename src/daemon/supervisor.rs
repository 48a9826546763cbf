//! Starts the daemon, and keeps it in step with its configuration until it is stopped.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::MissedTickBehavior;

use super::cron::Cron;
use super::descriptors::Descriptors;
use super::fleet::Fleet;
use super::recorder::Recorder;
use super::recordings::Recordings;
use super::reload::Reloader;
use super::{Shared, now, systemd};
use crate::config::{Plan, Source, read_web_config};
use crate::control::{Answer, Command, CommandRequest, StatusCache};
use crate::detect::Imported;
use crate::history::recording::Writer;
use crate::history::{OpenError, Store};
use crate::metrics::Metrics;
use crate::model::{ConfigStatus, Entry, Status, TargetName};
use crate::probe::Measured;
use crate::web::{self, Site};
use tokio::sync::Semaphore;

const TICK: Duration = Duration::from_secs(1);
const BURSTS_AT_ONCE: usize = 8;

pub struct Launch {
    pub plan: Plan,
    pub source: Source,
    /// Made-up rounds to start from. With them, everything is labelled as simulated.
    pub simulated_history: Option<Vec<Measured>>,
    /// Where every round is recorded.
    pub recording: Option<Writer>,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("baseline_file: {0}")]
    Baselines(String),
    #[error("a target's probing ended unexpectedly")]
    LostWorker,
}

pub(super) struct Supervisor {
    pub shared: Rc<Shared>,
    pub plan: Plan,
    pub fleet: Fleet,
    cron: Cron,
    config: ConfigStatus,
    simulated: bool,
    labels: Arc<BTreeMap<TargetName, BTreeMap<String, String>>>,
}

/// Runs until `stop` ends.
pub async fn run(launch: Launch, stop: impl Future<Output = ()>) -> Result<(), DaemonError> {
    let Launch { plan, source, simulated_history, recording } = launch;
    Imported::read(&plan.baselines).map_err(DaemonError::Baselines)?;
    let mut hangup = signal(SignalKind::hangup()).map_err(DaemonError::Signals)?;
    let store = plan.state_dir.as_ref().map(|dir| Store::open(dir, plan.retention)).transpose()?;
    if store.is_none() {
        tracing::warn!("there is no home folder, so nothing is stored; give --state-dir");
    }
    let recordings = Recordings::start(plan.state_dir.clone(), recording).map_err(DaemonError::Thread)?;
    let shared = Rc::new(share(&plan, source.clone(), store, recordings, simulated_history.is_some()));
    let (commands, mut commanded) = mpsc::channel::<CommandRequest>(16);
    let (found, mut look_ups) = mpsc::unbounded_channel();
    let ((reload, reload_requests), (loaded, mut plans)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    let (cron, reloader) = (Cron::default(), Reloader::new(source, &plan));
    let fleet = Fleet::new(shared.clone(), cron.firings.subscribe(), found);
    let (config, simulated) = (ConfigStatus { loaded: Utc::now(), error: None }, simulated_history.is_some());
    let mut supervisor =
        Supervisor { shared: shared.clone(), plan, fleet, cron, config, simulated, labels: Arc::default() };

    let work = async {
        shared.recorder.preload(simulated_history.unwrap_or_default()).await;
        supervisor.follow_plan().await;
        let url = supervisor.listen(commands)?;
        tracing::info!("listening on {url}");
        systemd::ready();
        spawn_local(reloader.run(reload_requests, loaded));
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let (said, caller) = tokio::select! {
                _ = tick.tick() => { supervisor.tick().await?; continue }
                _ = hangup.recv() => { let _ = reload.send(None); continue }
                Some(found) = look_ups.recv() => { supervisor.fleet.take(found, &supervisor.plan).await; continue }
                Some((plan, caller)) = plans.recv() => (supervisor.reload(plan).await, caller),
                Some(CommandRequest { command, answer }) = commanded.recv() => match command {
                    Command::Reload => { let _ = reload.send(Some(answer)); continue }
                    Command::Change(change) => (supervisor.execute(change).await, Some(answer)),
                    Command::Read(question) => (supervisor.answer(question), Some(answer)),
                },
            };
            supervisor.post();
            caller.map(|caller| caller.send(said));
        }
    };
    let ended = LocalSet::new()
        .run_until(async {
            tokio::select! {
                () = stop => Ok(()),
                failed = work => failed,
            }
        })
        .await;
    systemd::stopping();
    shared.recorder.store.iter().for_each(Store::close);
    ended
}

fn share(plan: &Plan, source: Source, store: Option<Store>, recordings: Recordings, is_demo: bool) -> Shared {
    let status_cache = StatusCache::default();
    Shared {
        recorder: Recorder::new(plan, store, status_cache.clone()),
        descriptors: Descriptors::new(crate::os::descriptor_limit()),
        recordings,
        bursts: Arc::new(Semaphore::new(BURSTS_AT_ONCE)),
        restless: (!is_demo).then(Default::default),
        metrics: Metrics::new(plan.metric_detail),
        source,
        status_cache,
    }
}

impl Supervisor {
    fn listen(&self, commands: mpsc::Sender<CommandRequest>) -> Result<String, DaemonError> {
        let site = Site {
            status_cache: self.shared.status_cache.clone(),
            metrics: self.shared.metrics.clone(),
            state_dir: self.plan.state_dir.clone(),
            commands,
        };
        let access = self
            .plan
            .web_config_file
            .clone()
            .map(|file| Arc::new(move || read_web_config(&file).map_err(|error| error.to_string())) as _);
        web::serve(self.plan.listen, site.routes(), access)
            .map_err(|error| DaemonError::Listen(self.plan.listen, error))
    }

    async fn follow_plan(&mut self) {
        let Self { shared, plan, .. } = self;
        let budgets = plan.targets.values().map(|target| (target.name.clone(), target.budget));
        shared.recorder.admission.borrow_mut().budgets.set(plan.budget, budgets);
        // Once a default budget is spent, no round runs that could find this out.
        for target in plan.targets.values().filter(|target| target.self_hosted == Some(true)) {
            shared.recorder.admission.borrow_mut().budgets.set_self_hosted(&target.name);
        }
        shared.recorder.registry.borrow_mut().set_options(plan.detector, plan.retention.age);
        shared.recorder.store.iter().for_each(|store| store.set_retention(plan.retention));
        // The file was checked when the plan was taken.
        shared.recorder.registry.borrow_mut().start_from(Imported::read(&plan.baselines).unwrap_or_default());
        self.labels = Arc::new(plan.targets.iter().map(|(name, of)| (name.clone(), of.labels.clone())).collect());
        for name in plan.targets.keys().filter(|name| plan.probes_of(name).next().is_none()) {
            tracing::warn!(target = &**name, "no probe names this target, so it is not probed");
        }
        plan.idle_workloads.iter().for_each(|name| tracing::warn!("{}", Plan::idle_workload_warning(name)));
        self.cron.follow(plan.probes.iter().map(|probe| &probe.schedule)).await;
        self.fleet.follow(plan).await;
        self.post();
    }

    async fn tick(&mut self) -> Result<(), DaemonError> {
        // A worker died: exit and be restarted.
        if self.fleet.has_lost_a_worker() {
            return Err(DaemonError::LostWorker);
        }
        systemd::alive();
        let recorder = &self.shared.recorder;
        let has_merged = recorder.merge_store();
        let has_resumed = recorder.admission.borrow_mut().tick(now());
        let mut notes = recorder.admission.borrow_mut().due_notes(now());
        if has_resumed {
            tracing::info!("a pause has ended");
            notes.extend(recorder.admission.borrow().notes(None));
        }
        notes.extend(recorder.note_losses());
        let entry = recorder.registry.borrow_mut().tick(|target| self.fleet.is_awaited(target), now());
        recorder.commit_soon(Entry { notes, ..entry });
        if has_merged || has_resumed {
            self.repost_targets();
        }
        self.cron.mind_the_clock(Utc::now()).await;
        self.fleet.look_up();
        self.post();
        Ok(())
    }

    /// A bad file changes nothing.
    async fn reload(&mut self, loaded: Result<Plan, String>) -> Answer {
        let checked = |plan: Plan| Imported::read(&plan.baselines).map(|_| plan).map_err(DaemonError::Baselines);
        let loaded = loaded.and_then(|plan| checked(plan).map_err(|error| error.to_string()));
        self.config.error = loaded.as_ref().err().cloned();
        let answer = match loaded {
            Ok(plan) => {
                let Plan { listen, state_dir, web_config_file, metric_detail, .. } =
                    std::mem::replace(&mut self.plan, plan);
                let plan = &mut self.plan;
                let is_detail_new = std::mem::replace(&mut plan.metric_detail, metric_detail) != metric_detail;
                if (&plan.listen, &plan.state_dir, &plan.web_config_file) != (&listen, &state_dir, &web_config_file)
                    || is_detail_new
                {
                    tracing::warn!("listen, state_dir, web_config_file and metric_detail change only at a restart");
                }
                (plan.listen, plan.state_dir, plan.web_config_file) = (listen, state_dir, web_config_file);
                self.config.loaded = Utc::now();
                self.follow_plan().await;
                tracing::info!("the configuration was reloaded");
                Ok("The configuration was reloaded.".into())
            }
            Err(cause) => {
                tracing::error!("reload failed, so the previous configuration stays in use: {cause}");
                Err(cause.into())
            }
        };
        systemd::ready();
        answer
    }

    /// Shows at once a change that the workers did not make.
    pub fn repost_targets(&self) {
        for mut status in self.shared.status_cache.status().targets.into_iter().map(Arc::unwrap_or_clone) {
            self.shared.describe(&mut status);
            self.shared.status_cache.post_target(status);
        }
    }

    fn post(&self) {
        let status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            simulated: self.simulated,
            targets: Vec::new(),
            labels: self.labels.clone(),
            budgets: self.shared.recorder.admission.borrow().budgets.status(),
            discovery: self.fleet.discovery(),
            store: Some(self.shared.recorder.health()),
            config: Some(self.config.clone()),
            // The runtime does not count the workers, which are local tasks.
            tasks: Some(tokio::runtime::Handle::current().metrics().num_alive_tasks() + self.fleet.workers()),
        };
        self.shared.status_cache.post_daemon(status, self.plan.control);
    }
}

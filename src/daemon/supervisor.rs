//! Starts the daemon, and keeps it in step with its configuration until it is stopped.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use chrono::Utc;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::LocalSet;
use tokio::time::{Instant, MissedTickBehavior};

use super::budget::Budgets;
use super::cron::Cron;
use super::fleet::Fleet;
use super::pauses::Pauses;
use super::recorder::Recorder;
use super::reload::Reloader;
use super::{Shared, systemd};
use crate::config::{Plan, Source, read_web_config};
use crate::control::{Answer, CommandRequest, StatusCache};
use crate::history::{OpenError, Store};
use crate::metrics::Metrics;
use crate::model::{Round, Status, SteadyClock, Trust};
use crate::step::Profile;
use crate::web::{self, Site};

const TICK: Duration = Duration::from_secs(1);
/// How long after the start a stored series may still turn up.
const DORMANCY: Duration = Duration::from_secs(3600);
/// A step of the clock that is soon taken back must not fill the budgets again.
const TRUST: Trust = Trust { harmless: Duration::from_secs(60), patience: Duration::from_secs(600) };

pub struct Launch {
    pub plan: Plan,
    pub source: Source,
    /// Made-up rounds to start from. With them, everything is labelled as simulated.
    pub simulated_history: Option<Vec<(Round, Option<Profile>)>>,
}

#[derive(Debug, thiserror::Error)]
pub enum DaemonError {
    #[error(transparent)]
    Store(#[from] OpenError),
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("a target's probing ended unexpectedly")]
    LostWorker,
}

pub(super) struct Supervisor {
    pub shared: Rc<Shared>,
    pub plan: Plan,
    pub fleet: Fleet,
    cron: Cron,
    clock: SteadyClock,
    reloader: Reloader,
    simulated: bool,
}

/// Runs until `stop` ends.
pub async fn run(launch: Launch, stop: impl Future<Output = ()>) -> Result<(), DaemonError> {
    let Launch { plan, source, simulated_history } = launch;
    let mut hangup = signal(SignalKind::hangup()).map_err(DaemonError::Signals)?;
    let store = plan.state_dir.as_ref().map(|dir| Store::open(dir, plan.retention)).transpose()?;
    if store.is_none() {
        tracing::warn!("there is no home folder, so nothing is stored; give --state-dir");
    }
    let shared = Rc::new(share(&plan, store, simulated_history.is_some()));
    let (orders, mut ordered) = mpsc::channel::<CommandRequest>(16);
    let (found, mut look_ups) = mpsc::unbounded_channel();
    let cron = Cron::default();
    let fleet = Fleet::new(shared.clone(), cron.firings.subscribe(), found);
    let reloader = Reloader::new(source, &plan);
    let (clock, simulated) = (SteadyClock::new(Utc::now(), Instant::now().into_std()), simulated_history.is_some());
    let mut supervisor = Supervisor { shared: shared.clone(), plan, fleet, cron, clock, reloader, simulated };

    let work = async {
        shared.recorder.preload(simulated_history.unwrap_or_default()).await;
        supervisor.follow_plan().await;
        let url = supervisor.listen(orders)?;
        tracing::info!("listening on {url}");
        systemd::ready();
        let (started, mut tick) = (Instant::now(), tokio::time::interval(TICK));
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            tokio::select! {
                _ = tick.tick() => supervisor.tick(started).await?,
                _ = hangup.recv() => drop(supervisor.reload().await),
                Some(found) = look_ups.recv() => supervisor.fleet.take(found, &supervisor.plan).await,
                Some(CommandRequest { command, answer }) = ordered.recv() => {
                    let said = supervisor.execute(command).await;
                    supervisor.post();
                    let _ = answer.send(said);
                }
            }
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

fn share(plan: &Plan, store: Option<Store>, is_demo: bool) -> Shared {
    let (restored, status_cache) = (store.as_ref().map(Store::restore).unwrap_or_default(), StatusCache::default());
    Shared {
        budgets: Budgets::restored(&restored.notes, Utc::now().date_naive()).into(),
        pauses: Pauses::restored(&restored.notes, Utc::now()).into(),
        recorder: Recorder::new(plan.detector, store, restored, status_cache.clone()),
        restless: (!is_demo).then(Default::default),
        metrics: Metrics::default(),
        status_cache,
    }
}

impl Supervisor {
    fn listen(&self, orders: mpsc::Sender<CommandRequest>) -> Result<String, DaemonError> {
        let site = Site {
            status_cache: self.shared.status_cache.clone(),
            metrics: self.shared.metrics.clone(),
            state_dir: self.plan.state_dir.clone(),
            orders,
        };
        let access = self
            .plan
            .web_config_file
            .clone()
            .map(|file| Box::new(move || read_web_config(&file).map_err(|error| error.to_string())) as _);
        web::serve(self.plan.listen, site.routes(), access)
            .map_err(|error| DaemonError::Listen(self.plan.listen, error))
    }

    async fn follow_plan(&mut self) {
        let Self { shared, plan, .. } = self;
        shared
            .budgets
            .borrow_mut()
            .set(plan.budget, plan.targets.values().map(|target| (target.name.clone(), target.budget)));
        shared.recorder.detector.borrow_mut().set_options(plan.detector);
        shared.recorder.store.iter().for_each(|store| store.set_retention(plan.retention));
        for name in plan.targets.keys().filter(|name| plan.probes_of(name).next().is_none()) {
            tracing::warn!(target = &**name, "no probe names this target, so it is not probed");
        }
        self.cron.follow(plan.probes.iter().map(|probe| &probe.schedule)).await;
        self.fleet.follow(plan).await;
        self.post();
    }

    async fn tick(&mut self, started: Instant) -> Result<(), DaemonError> {
        // Whatever restarts the daemon mends this; going on would leave a target unwatched in silence.
        if self.fleet.has_lost_a_worker() {
            return Err(DaemonError::LostWorker);
        }
        systemd::alive();
        if self.reloader.has_settled_on_a_change() {
            let _ = self.reload().await;
        }
        if self.shared.pauses.borrow_mut().expire() {
            tracing::info!("a pause has ended");
            self.publish_pauses().await;
        }
        let now = self.clock.read(Utc::now(), Instant::now().into_std(), TRUST);
        let outdated = self.shared.budgets.borrow_mut().turn_to(now.date_naive());
        if !outdated.is_empty() {
            self.shared.recorder.note(outdated).await;
        }
        if started.elapsed() > DORMANCY {
            self.shared.recorder.drop_dormant();
        }
        self.cron.mind_the_clock(Utc::now()).await;
        self.fleet.look_up();
        self.post();
        Ok(())
    }

    /// A bad file changes nothing.
    pub async fn reload(&mut self) -> Answer {
        systemd::reloading();
        let answer = match self.reloader.load().await {
            Ok(plan) => {
                let Plan { listen, state_dir, web_config_file, .. } = self.plan.clone();
                if (&plan.listen, &plan.state_dir, &plan.web_config_file) != (&listen, &state_dir, &web_config_file) {
                    tracing::warn!("listen, state_dir and web_config_file change only at a restart");
                }
                self.plan = plan;
                (self.plan.listen, self.plan.state_dir, self.plan.web_config_file) =
                    (listen, state_dir, web_config_file);
                self.follow_plan().await;
                tracing::info!("the configuration was reloaded");
                Ok("The configuration was reloaded.".into())
            }
            Err(cause) => {
                tracing::error!("the configuration stays as it was: {cause}");
                self.post();
                Err(cause)
            }
        };
        systemd::ready();
        answer
    }

    /// Shows at once a change that the workers did not make.
    pub fn repost_targets(&self) {
        self.shared
            .status_cache
            .status()
            .targets
            .into_iter()
            .for_each(|status| self.shared.post(std::sync::Arc::unwrap_or_clone(status)));
    }

    fn post(&self) {
        let status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            simulated: self.simulated,
            targets: Vec::new(),
            budgets: self.shared.budgets.borrow().status(),
            discovery: self.fleet.discovery(),
            store: Some(self.shared.recorder.health()),
            config: Some(self.reloader.status.clone()),
            // The runtime does not count the workers, which are local tasks.
            tasks: Some(tokio::runtime::Handle::current().metrics().num_alive_tasks() + self.fleet.workers()),
        };
        self.shared.status_cache.post_daemon(status, self.plan.control);
    }
}

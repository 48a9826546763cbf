//! Runs one replica's rounds, one at a time, so that they never overlap and hold up no other replica.

mod arrange;
mod burst;
mod conclude;
mod job;
mod server;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use tokio::sync::mpsc;
use tokio::sync::watch::Receiver;
use tokio::time::sleep_until;

use self::arrange::Runner;
use self::job::{Job, Outcome};
use self::server::Server;
use self::watch::{Looking, Watch};
use super::Shared;
use crate::config::{Cadence, Source};
use crate::control::Selection;
use crate::model::{
    Arm, Attendance, Generation, Probe, Repeat, Replica, Series, SeriesStatus, Skip, TargetStatus, TrafficLine,
};
use crate::schedule::{Firings, ReplicaSchedule, Turn};

/// The first contacts of a fleet are spread over this time.
const FIRST_CONTACT_SPREAD: Duration = Duration::from_secs(1);

pub type Probes = Rc<[(Arc<Probe>, Cadence)]>;

/// What a worker is to do.
#[derive(Clone)]
pub struct Spec {
    pub replica: Arc<Replica>,
    pub probes: Probes,
}

pub enum Message {
    Reconfigure(Spec),
    RunNow(Selection),
}

/// A job under way, and its series. It works on copies, so dropping it leaves nothing half changed.
type Running = (Option<Series>, LocalBoxFuture<'static, (Job, Outcome)>);

pub struct Worker {
    shared: Rc<Shared>,
    probes: Probes,
    server: Server,
    schedule: ReplicaSchedule,
    runners: HashMap<Series, Runner>,
    firings: Receiver<Firings>,
    running: Option<Running>,
    attendance: Attendance,
    watch: Watch,
    looking: Option<Looking>,
}

impl Worker {
    /// `phase`, from 0 to 1, is this replica's place among all.
    pub fn new(shared: Rc<Shared>, spec: Spec, firings: Receiver<Firings>, phase: f64) -> Self {
        let (server, schedule) = (Server::new(spec.replica), ReplicaSchedule::new(phase, Instant::now()));
        let mut worker = Self {
            shared,
            probes: spec.probes,
            server,
            schedule,
            runners: HashMap::new(),
            firings,
            running: None,
            attendance: Attendance::new(chrono::Utc::now()),
            watch: Watch::new(),
            looking: None,
        };
        worker.arrange();
        worker.contact(FIRST_CONTACT_SPREAD.mul_f64(phase));
        worker.post();
        worker
    }

    /// Works until its inbox closes.
    pub async fn run(mut self, mut inbox: mpsc::UnboundedReceiver<Message>) {
        loop {
            let next = if self.running.is_none() { self.next_turn() } else { None };
            let due = OptionFuture::from(next.map(|(due, series)| sleep_until(due.into()).map(|()| series)));
            let is_idle = self.running.is_none();
            let look_due = OptionFuture::from(self.next_look().map(|due| sleep_until(due.into())));
            let looking = OptionFuture::from(self.looking.as_mut());
            let job = OptionFuture::from(self.running.as_mut().map(|(_, job)| job));
            tokio::select! {
                biased;
                message = inbox.recv() => match message {
                    Some(Message::Reconfigure(spec)) => self.reconfigure(spec),
                    Some(Message::RunNow(selection)) => {
                        let chosen = self.schedule.states.iter_mut().filter(|state| selection.has(&state.series));
                        chosen.for_each(|state| state.timetable.run_now(Instant::now()));
                    }
                    None => return,
                },
                Some((job, outcome)) = job => {
                    let series = self.running.take().and_then(|(series, _)| series);
                    self.conclude(series, job, outcome).await;
                }
                Some(reading) = looking => {
                    self.looking = None;
                    self.take_reading(reading);
                }
                Some(()) = look_due => self.look(),
                Some(series) = due => self.start(series),
                Ok(()) = self.firings.changed(), if is_idle => {}
            }
        }
    }

    fn next_turn(&mut self) -> Option<(Instant, Series)> {
        let firings = self.firings.borrow_and_update();
        for state in &mut self.schedule.states {
            let overlapped = state.timetable.notice(&firings, Instant::now());
            self.runners.get(&state.series).inspect(|runner| runner.count_skips(Skip::Overlap, overlapped));
        }
        let registry = self.shared.recorder.registry.borrow();
        self.schedule.next_turn(|series| registry.wants_round(series))
    }

    /// The first round may be long in coming, and the operator wants to know now whether the target is there.
    fn contact(&mut self, delay: Duration) {
        let job = Job::new(self.shared.clone(), self.server.clone(), &self.probes, self.proven_defaults());
        self.running = Some((None, job.contact(delay).boxed_local()));
    }

    fn start(&mut self, series: Series) {
        let Some(runner) = self.runners.get(&series) else { return };
        let mut job = Job::new(self.shared.clone(), self.server.clone(), &self.probes, self.proven_defaults());
        // Only a round can show that a server has failed, or is back.
        let is_in_doubt = self.watch.has_gone_silent || self.server.status.up == Some(false);
        job.would_keep_awake = self.server.replica.target.scales_to_zero && !self.watch.has_users() && !is_in_doubt;
        self.watch.job_started = Instant::now();
        self.running = Some((Some(series), job.run(runner.rounds.clone(), runner.is_default).boxed_local()));
    }

    /// A round under way goes on, unless its own requests have changed.
    fn reconfigure(&mut self, Spec { replica, probes }: Spec) {
        let is_asked_alike = replica.is_asked_like(&self.server.replica);
        let series = self.running.as_ref().and_then(|(series, _)| series.clone());
        let requests = |worker: &Self| {
            let runner = worker.runners.get(series.as_ref()?)?;
            Some((runner.rounds.workload.clone(), runner.rounds.method.clone()))
        };
        let before = requests(self);
        if !self.server.is(&replica) {
            self.attendance = Attendance::new(chrono::Utc::now());
        }
        self.server.retarget(replica);
        self.probes = probes;
        self.arrange();
        if !is_asked_alike || requests(self) != before {
            self.running = None;
            series.inspect(|series| self.finish(series, Turn::Skipped(Skip::Reconfigured)));
        }
        if !is_asked_alike {
            (self.watch, self.looking) = (Watch::new(), None);
            self.contact(Duration::ZERO);
        }
        self.post();
    }

    fn post(&self) {
        let mut enforced = BTreeMap::new();
        for runner in self.runners.values() {
            let (kind, own) = (runner.rounds.series.kind, runner.last_round.as_ref().and_then(|round| round.enforced));
            if let Some(of_kind) = runner.rounds.verified_form().and_then(|form| self.server.verdicts.of(form)) {
                *enforced.entry(kind).or_insert(true) &= of_kind && own != Some(false);
            }
        }
        let paced = |series| self.shared.recorder.admission.borrow().budgets.interval(series);
        let series = self.schedule.intervals().filter_map(|(state, interval)| {
            let runner = self.runners.get(&state.series)?;
            Some(SeriesStatus {
                interval: Some(interval.max(paced(&state.series)).into()),
                is_traffic: runner.rounds.workload.is_traffic(),
                unsupported: runner.unsupported.clone(),
                skipped: state.skipped(),
                last_round: runner.last_round.clone(),
                recent_failed_rounds: runner.recent.failed(),
                unenforced_keywords: runner.rounds.unenforced(),
                untested_keywords: runner.rounds.untested().len(),
                overhead_ceiling: runner.rounds.method.slo.overhead.filter(|_| state.series.kind.is_constrained()),
                ..SeriesStatus::new(state.series.clone(), runner.rounds.method.concurrency)
            })
        });
        let mut status = TargetStatus {
            enforced,
            attendance: self.attendance,
            series: series.collect(),
            ..self.server.status.clone()
        };
        self.shared.describe(&mut status);
        for of in &mut status.series {
            let is_named = status
                .findings
                .iter()
                .any(|found| found.level() != "info" && found.workloads.contains(&of.series.workload));
            if is_named || of.signals.iter().any(|signal| signal.regressed) {
                of.repeat = self.repeat(&of.series).map(Arc::new);
            }
        }
        self.shared.status_cache.post_target(status);
    }

    fn repeat(&self, series: &Series) -> Option<Repeat> {
        let (rounds, endpoint, source) =
            (&self.runners.get(series)?.rounds, self.server.endpoint()?, &self.shared.source);
        let probe = source.probe_command(series);
        let mut variables = BTreeMap::from_iter(
            source.has_secret_url().then(|| (Source::URL_VARIABLE.into(), "the URL that the daemon was given".into())),
        );
        // curl cannot hold a session, and would show a customer's request.
        let is_session = matches!(&rounds.workload.generation, Generation::Speech(speech) if speech.websocket);
        if is_session || rounds.workload.is_traffic() {
            return Some(Repeat { control: format!("{probe} --once"), probe, constrained: None, variables });
        }
        let curl = |arm| Some(endpoint.curl(&endpoint.prepare(rounds.generation(), arm).ok()?));
        variables.extend(endpoint.curl_variables());
        let constrained = curl(Arm::Constrained).filter(|_| series.kind.is_constrained());
        Some(Repeat { control: curl(Arm::Control)?, probe, constrained, variables })
    }

    /// One request has its constraint, so a failure of the control takes a whole round.
    fn line_command(&self, series: &Series, line: &TrafficLine, arm: Arm) -> String {
        let extent = if arm == Arm::Control && series.kind.is_constrained() { "--rounds 1" } else { "--once" };
        format!("{} {extent} --line {}", self.shared.source.probe_command(series), line.number)
    }
}

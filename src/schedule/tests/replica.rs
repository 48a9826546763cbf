//! One simulated replica with the default probe, and the traffic of its days, weekends and surges.

use std::f64::consts::TAU;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

use crate::config::Cadence;
use crate::detect::Detector;
use crate::model::{Cause, DAEMON_BURST, DetectorOptions, EventState, FieldCosts, Load, Schedule, Series, SignalGroup};
use crate::probe::{Measured, Room, SimulatedRounds};
use crate::schedule::{BurstCost, BurstPacer, Firings, ReplicaSchedule, Turn, look};
use crate::simulator::{OfflineEngine, Settings};
use crate::workload::{DEFAULT_TOOL, builtin, default_text};

pub const HOUR: f64 = 3600.0;
pub const DAY: f64 = 24.0 * HOUR;
/// Of the engine's speed, unseen by its metrics, and the seconds that it takes to fade.
const DRIFT: (f64, f64) = (0.005, HOUR);

#[derive(Clone, Copy)]
pub struct Server {
    /// Other users' requests a second, over a weekday.
    pub arrivals: f64,
    pub load_known: bool,
    pub settings: fn(u64) -> Settings,
}

impl Server {
    pub const BUSY: Self = Self { arrivals: 3.0, load_known: true, settings: Settings::busy_large_model };
    pub const OVERLAPPING: Self = Self { settings: Settings::overlapping_engine, ..Self::BUSY };
    pub const GATEWAY: Self = Self { load_known: false, ..Self::BUSY };
    pub const QUIET: Self = Self { arrivals: 0.0, ..Self::BUSY };
}

#[derive(Debug, PartialEq)]
pub struct Page {
    pub seconds: f64,
    pub cause: Cause,
    pub summary: String,
}

pub struct Replica {
    /// Before the day's traffic and the drift are applied.
    pub settings: Settings,
    pub in_flight: f64,
    pub said: Vec<String>,
    server: Server,
    engine: OfflineEngine,
    detector: Detector,
    schedule: ReplicaSchedule,
    bursts: (BurstPacer, Room),
    series: Vec<SimulatedRounds>,
    origin: Instant,
    /// How far it has been run.
    until: f64,
    random: SmallRng,
    /// The time of day at the start, in seconds.
    phase: f64,
    drift: f64,
    /// The start and the end of the next surge.
    surge: (f64, f64),
}

fn start() -> DateTime<Utc> {
    DateTime::from_timestamp(1_800_000_000, 0).unwrap()
}

impl Replica {
    pub fn new(server: Server, seed: u64) -> Self {
        let settings = (server.settings)(seed);
        let rounds = default_text().into_iter().chain(builtin(DEFAULT_TOOL).map(Into::into)).map(|workload| {
            let (target, replica, probe) = ("chat".into(), "".into(), "default".into());
            let series =
                Series { target, replica, probe, workload: workload.name.clone(), kind: workload.generation.kind() };
            SimulatedRounds::new(series, &workload.generation, 2).unwrap()
        });
        let (origin, mut random) = (Instant::now(), SmallRng::seed_from_u64(seed ^ 0xdecade));
        let (series, mut schedule) = (Vec::from_iter(rounds), ReplicaSchedule::new(0.0, origin));
        let cadence = Cadence::of(&Schedule::Adaptive, start());
        let wanted = series.iter().map(|rounds| (rounds.series.clone(), Schedule::Adaptive, cadence));
        schedule.configure(wanted.collect(), &Firings::new(), origin);
        Self {
            engine: OfflineEngine::new(settings.clone()),
            settings,
            in_flight: 0.0,
            bursts: Default::default(),
            said: Vec::new(),
            server,
            detector: Detector::new(DetectorOptions::default()),
            schedule,
            series,
            origin,
            until: 0.0,
            phase: random.random_range(0.0..DAY),
            random,
            drift: 0.0,
            surge: (0.0, 0.0),
        }
    }

    /// Of `json-flat`.
    pub fn fields(&self) -> Option<FieldCosts> {
        self.detector.fields(&self.series[0].series)
    }

    /// The seconds by which probes have held up other streams, and the tokens that they have spent, in and out.
    pub fn harm(&self) -> (f64, f64) {
        (self.engine.delay_to_others, self.engine.tokens)
    }

    /// How many workloads are.
    pub fn regressed(&self, signal: SignalGroup) -> usize {
        let all = self.series.iter().flat_map(|rounds| self.detector.status(&rounds.series));
        all.filter(|status| status.signal == signal && status.regressed).count()
    }

    pub fn accept(&mut self) {
        let now = start() + TimeDelta::seconds(self.engine.now as i64);
        self.detector.accept(&Vec::from_iter(self.series.iter().map(|rounds| rounds.series.clone())), now);
    }

    pub fn run(&mut self, seconds: f64) -> Vec<Page> {
        self.until += seconds;
        let mut pages = Vec::new();
        loop {
            let (due, series) = self.schedule.next_turn(|series| self.detector.wants_round(series)).unwrap();
            let due = (due - self.origin).as_secs_f64();
            if due >= self.until {
                return pages;
            }
            self.move_to(due);
            pages.extend(self.round(&series));
        }
    }

    /// Traffic swings by half over a day, and is 40% at weekends. About once a day it doubles for up to an hour.
    fn move_to(&mut self, now: f64) {
        let kept = (-(now - self.engine.now) / DRIFT.1).exp();
        self.drift =
            kept * self.drift + DRIFT.0 * (1.0 - kept * kept).sqrt() * self.random.sample::<f64, _>(StandardNormal);
        if now > self.surge.1 {
            let start = now + self.random.random_range(0.0..2.0 * DAY);
            self.surge = (start, start + self.random.random_range(0.2 * HOUR..HOUR));
        }
        let day = (self.phase + now) / DAY;
        let weekend = if day % 7.0 >= 5.0 { 0.4 } else { 1.0 };
        let surge = if now >= self.surge.0 { 2.0 } else { 1.0 };
        let arrivals = self.server.arrivals * (1.0 - 0.5 * (TAU * day).cos()) * weekend * surge;
        self.engine.settings =
            Settings { arrivals, itl_ms: self.settings.itl_ms * self.drift.exp(), ..self.settings.clone() };
        self.engine.now = now;
    }

    fn round(&mut self, series: &Series) -> Vec<Page> {
        let (rounds, began) =
            (self.series.iter_mut().find(|rounds| rounds.series == *series).unwrap(), self.engine.now);
        let mut measured = rounds.next(&mut self.engine, start());
        let ((pacer, room), (sent, tokens)) = (&mut self.bursts, (self.engine.now, self.engine.tokens));
        let at = |seconds| self.origin + Duration::from_secs_f64(seconds);
        let need = self.detector.burst_need(series);
        if self.settings.overlap && self.server.load_known && pacer.is_due(series, need, true, at(sent)) {
            rounds.burst(&mut self.engine, &mut measured, room, (look(need, true), DAEMON_BURST));
            if !measured.timings.bursts.is_empty() {
                let cost = BurstCost { in_flight: at(self.engine.now) - at(sent), tokens: self.engine.tokens - tokens };
                pacer.finish(series, cost, true, at(self.engine.now));
            }
        }
        let Measured { mut round, profile, mask_fields, .. } = measured;
        let (length, now) = (self.engine.now - began, self.origin + Duration::from_secs_f64(self.engine.now));
        let turn = Turn::Ran { in_flight: Duration::from_secs_f64(length), halted: false, is_down: false };
        self.schedule.finish(series, turn, &Firings::new(), now);
        self.in_flight += length;
        if !self.server.load_known {
            round.load = Load::default();
        }
        let events = self.detector.observe(&round);
        self.detector.observe_profile(series, profile.as_ref(), mask_fields);
        self.said.extend(events.iter().map(|event| event.message.clone()));
        let opened = events.iter().filter(|event| event.state == EventState::Finding);
        let finding = |cause| self.detector.findings(&series.replica_key()).into_iter().find(|f| f.cause == cause);
        let paging = opened.filter_map(|event| finding(event.cause?)).filter(|finding| finding.pages);
        paging.map(|found| Page { seconds: self.engine.now, cause: found.cause, summary: found.summary }).collect()
    }
}

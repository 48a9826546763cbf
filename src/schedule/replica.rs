//! Whose turn it is on one replica, and how much rest the server gets.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::pacer::{self, Pacer, RESTLESS_SHARE, Turns, Urgency};
use super::timetable::{Firings, Timetable};
use crate::config::Cadence;
use crate::model::{RESTING_INTERVAL, Schedule, Series, Skip};

const DAY_SECONDS: f64 = 86_400.0;

/// What came of a series' turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Turn {
    Ran {
        in_flight: Duration,
        /// It ended early, because the server was in trouble.
        halted: bool,
        /// The server is not answering at all.
        is_down: bool,
    },
    Skipped(Skip),
    /// The server cannot take the workload.
    Unsupported,
}

pub struct SeriesState {
    pub series: Series,
    pub timetable: Timetable,
    pub last: Option<Turn>,
    turns: Turns,
    /// When its turn was started.
    urgency: Urgency,
}

pub struct ReplicaSchedule {
    pub states: Vec<SeriesState>,
    /// Spaces the rounds of the series that are on the default schedule.
    pacer: Pacer,
    /// This replica's place among all, from 0 to 1.
    phase: f64,
    is_down: bool,
}

impl SeriesState {
    fn is_adaptive(&self) -> bool {
        self.timetable.schedule == Schedule::Adaptive
    }

    pub fn skipped(&self) -> Option<Skip> {
        if let Some(Turn::Skipped(reason)) = self.last { Some(reason) } else { None }
    }
}

impl ReplicaSchedule {
    pub fn new(phase: f64, now: Instant) -> Self {
        Self { states: Vec::new(), pacer: Pacer::new(now, phase), phase, is_down: false }
    }

    /// A series that stays keeps its place, unless its schedule changes.
    pub fn configure(&mut self, wanted: Vec<(Series, Schedule, Cadence)>, firings: &Firings, now: Instant) {
        let mut old: HashMap<_, _> = self.states.drain(..).map(|state| (state.series.clone(), state)).collect();
        let count = wanted.len() as f64;
        for (place, (series, schedule, cadence)) in wanted.into_iter().enumerate() {
            let timetable = Timetable::new(schedule, cadence, (place as f64 + self.phase) / count, now, firings);
            self.states.push(match old.remove(&series) {
                Some(state) if state.timetable.schedule == timetable.schedule => state,
                Some(state) => SeriesState { timetable, ..state },
                None => SeriesState { series, timetable, last: None, turns: Turns::default(), urgency: Urgency::Quick },
            });
        }
    }

    /// The series whose turn comes first, and when. `wants_round` comes from the detector.
    pub fn next_turn(&mut self, wants_round: impl Fn(&Series) -> bool) -> Option<(Instant, Series)> {
        let turns = self.states.iter_mut().filter_map(|state| {
            state.urgency = match state.last {
                Some(Turn::Ran { halted: true, .. } | Turn::Skipped(_) | Turn::Unsupported) => Urgency::Retry,
                _ if !state.is_adaptive() || !wants_round(&state.series) => Urgency::Rest,
                _ => Urgency::Quick,
            };
            let paced = state.is_adaptive().then(|| self.pacer.due(state.turns, state.urgency));
            Some((state.timetable.due().into_iter().chain(paced).min()?, state))
        });
        let (due, state) = turns.min_by_key(|(due, state)| (*due, state.turns.last))?;
        Some((due, state.series.clone()))
    }

    /// Takes note of a turn that ended `now`, and returns how many of the series' rounds it overlapped.
    pub fn finish(&mut self, series: &Series, turn: Turn, firings: &Firings, now: Instant) -> u32 {
        let Some(state) = self.states.iter_mut().find(|state| state.series == *series) else { return 0 };
        if let Turn::Ran { in_flight, halted, is_down } = turn {
            self.is_down = is_down;
            match (state.is_adaptive(), is_down && halted) {
                (true, true) => self.pacer.retry_after(in_flight, now),
                (true, false) => self.pacer.rest_after(in_flight, state.urgency, now),
                (false, _) => {}
            }
            // An outage does not affect a schedule, but one workload's timeouts do slow the default schedule.
            if !halted || (state.is_adaptive() && !is_down && Some(in_flight) > state.turns.length) {
                state.turns.note_length(in_flight);
            }
        }
        (state.last, state.turns.last) = (Some(turn), Some(now));
        state.timetable.advance(firings, now)
    }

    /// Each series, and its longest usual wait from one round to the next.
    pub fn intervals(&self) -> impl Iterator<Item = (&SeriesState, Duration)> {
        let adaptive = self.states.iter().filter(|state| state.is_adaptive() && state.last != Some(Turn::Unsupported));
        let turns: Vec<Turns> = adaptive.map(|state| state.turns).collect();
        // An outage is judged by this interval, and must not wait for the longer interval at rest.
        let paced = if self.is_down { RESTING_INTERVAL } else { pacer::resting_interval(&turns) };
        self.states
            .iter()
            .map(move |state| (state, if state.is_adaptive() { paced } else { state.timetable.cadence.longest }))
    }

    /// If the user's own schedules keep probes in flight for most of the time: that share, and the schedules.
    pub fn restless(&self) -> Option<(f64, Vec<Schedule>)> {
        let given = || self.states.iter().filter(|state| !state.is_adaptive());
        let share =
            |state: &SeriesState| Some(state.turns.length?.as_secs_f64() * state.timetable.cadence.a_day / DAY_SECONDS);
        let share: f64 = given().filter_map(share).sum();
        let mut schedules: Vec<Schedule> = given().map(|state| state.timetable.schedule.clone()).collect();
        schedules.dedup();
        (share > RESTLESS_SHARE).then_some((share.min(1.0), schedules))
    }
}

//! The detector as a whole, on simulated servers.

mod alarms;
mod causes;
mod fleet;
mod paging;
mod scenarios;
mod server;
mod steps;
mod stored;
pub(super) mod world;

use self::world::{Change, Setting, World, series};
use super::{Detector, Ending, TurnedOff};
use crate::model::{ArmSummary, Cause, DetectorOptions, Event, Finding, Round, Series, SignalGroup, SignalStatus};

/// A detector, and the series that feed it in turn.
struct Rig {
    detector: Detector,
    worlds: Vec<World>,
}

impl Rig {
    /// With these replicas and workloads, and no rounds yet.
    fn new(setting: Setting, names: &[(&str, &str)]) -> Self {
        let worlds = names
            .iter()
            .zip(0..)
            .map(|((replica, workload), seed)| World::new(series(replica, workload), setting, seed));
        Self { detector: Detector::new(DetectorOptions::default()), worlds: worlds.collect() }
    }

    fn learned(setting: Setting, names: &[(&str, &str)]) -> Self {
        let mut rig = Self::new(setting, names);
        assert_eq!(rig.run(60, Change::NONE), []);
        rig
    }

    /// One series of a server with almost no noise.
    fn paced() -> Self {
        Self::learned(Setting::PACED, &[("", "flat")])
    }

    fn run(&mut self, rounds: u32, change: Change) -> Vec<Event> {
        self.run_with(rounds, |_| change, |_| {})
    }

    fn run_edited(&mut self, rounds: u32, edit: impl FnMut(&mut Round)) -> Vec<Event> {
        self.run_with(rounds, |_| Change::NONE, edit)
    }

    fn run_with(
        &mut self,
        rounds: u32,
        change: impl Fn(&Series) -> Change,
        mut edit: impl FnMut(&mut Round),
    ) -> Vec<Event> {
        let mut events = Vec::new();
        for _ in 0..rounds {
            for world in &mut self.worlds {
                let mut round = world.round(change(&world.series));
                edit(&mut round);
                events.extend(self.detector.observe(&round));
            }
        }
        events
    }

    /// Makes a stored series present.
    fn restore(&mut self, series: &Series, text: &str) {
        self.detector.restore(series, text).unwrap();
        self.detector.resume(series, TurnedOff::default(), world::minute(0));
    }

    /// The same for the first series, with what stands in it announced.
    fn restore_announced(&mut self, text: &str) {
        self.restore(&self.first(), text);
        self.detector.announce(&self.first().replica_key(), world::minute(0), Ending::Restored);
    }

    fn first(&self) -> Series {
        self.worlds[0].series.clone()
    }

    /// Of the first series.
    fn status(&self, signal: SignalGroup) -> SignalStatus {
        self.detector.status(&self.first()).into_iter().find(|status| status.signal == signal).unwrap()
    }

    /// Of the first series' replica.
    fn findings(&self) -> Vec<Finding> {
        self.detector.findings(&self.first().replica_key())
    }

    fn causes(&self) -> Vec<Cause> {
        self.findings().iter().map(|finding| finding.cause).collect()
    }

    #[track_caller]
    fn only_finding(&self, cause: Cause) -> Finding {
        assert_eq!(self.causes(), [cause]);
        self.findings().remove(0)
    }
}

/// Such as "regressed overhead" or "finding busy".
fn said(events: &[Event]) -> Vec<String> {
    let about = |event: &Event| event.signal.map(SignalGroup::as_str).or(event.cause.map(Cause::as_str));
    events
        .iter()
        .map(|event| format!("{} {}", event.state, about(event).unwrap_or_default()).trim().to_owned())
        .collect()
}

fn time_out_mid_answer(round: &mut Round) {
    round.control = ArmSummary { requests: 2, timeouts_during_output: 2, ..ArmSummary::default() };
    (round.constrained, round.overhead) = (Some(round.control.clone()), None);
}

#[track_caller]
fn assert_near(figure: Option<f64>, want: f64) {
    assert!(figure.is_some_and(|figure| (figure / want - 1.0).abs() < 0.03), "{figure:?} is not about {want}");
}

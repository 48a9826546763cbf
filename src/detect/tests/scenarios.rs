//! How soon, and how rarely in vain, the detector alarms on simulated servers.

use super::world::{Change, DAY, Setting, World, minute, series};
use crate::detect::Detector;
use crate::model::{DetectorOptions, EventState, Sensitivity, SignalGroup};

struct Scenario {
    name: &'static str,
    setting: Setting,
    /// The rounds before the change, and from it on.
    rounds: (u32, u32),
    /// From the rounds since the onset.
    change: fn(u32) -> Change,
    /// The signal that must fire, and the most rounds that it may take in the median.
    alarm: Option<(SignalGroup, u32)>,
}

fn scenarios() -> Vec<Scenario> {
    use SignalGroup::{Decode, Overhead, Ttft};
    const BUSY: Setting = Setting::BUSY;
    let (later, month, first_hour) = ((2 * DAY, 120), (0, 30 * DAY), (45, 120));
    let quiet = |name, setting, rounds, change| Scenario { name, setting, rounds, change, alarm: None };
    let slow = |name, setting, rounds, change, signal, limit| Scenario {
        name,
        setting,
        rounds,
        change,
        alarm: Some((signal, limit)),
    };
    let weekend = |n| Change::traffic(if n < 2 * DAY { 0.25 } else { 1.0 });
    let creep = |n| Change::constrained(1.0 - 0.05 * f64::from(n) / f64::from(DAY));
    let slow_creep = |n| Change::constrained(1.0 - 0.005 * f64::from(n) / f64::from(DAY));
    let noisy = Setting { noise: 0.04, ..BUSY };
    let steep = Setting { hidden_mask: 0.007, ..Setting::GATEWAY };
    vec![
        quiet("Nothing changes", BUSY, month, |_| Change::NONE),
        quiet("Nothing changes, double noise", noisy, month, |_| Change::NONE),
        quiet("Nothing changes, load unknown", Setting::GATEWAY, month, |_| Change::NONE),
        quiet("Speed wanders by 2%", Setting::WANDERING, month, |_| Change::NONE),
        quiet("Shared cores, first 260 rounds", Setting::SHARED, (0, 260), |_| Change::NONE),
        quiet("Shared cores", Setting::SHARED, month, |_| Change::NONE),
        quiet("Quiet weekend", BUSY, (2 * DAY, 3 * DAY), weekend),
        quiet("Quiet weekend, load unknown", Setting::GATEWAY, (2 * DAY, 3 * DAY), weekend),
        quiet("The same, and masks cost far more when idle", steep, (2 * DAY, 3 * DAY), weekend),
        quiet("Traffic triples for 3 hours", BUSY, (2 * DAY, 360), |n| {
            Change::traffic(if n < 180 { 3.0 } else { 1.0 })
        }),
        slow("Constraints 5% slower", BUSY, later, |_| Change::constrained(0.95), Overhead, 15),
        slow("Constraints 15% slower", BUSY, later, |_| Change::constrained(0.85), Overhead, 5),
        slow("Constraints 5% slower, double noise", noisy, (2 * DAY, 360), |_| Change::constrained(0.95), Overhead, 60),
        slow("Constraints 15% slower, double noise", noisy, later, |_| Change::constrained(0.85), Overhead, 8),
        slow(
            "Constraints 15% slower, load unknown",
            Setting::GATEWAY,
            later,
            |_| Change::constrained(0.85),
            Overhead,
            6,
        ),
        slow("Constraints 20% slower after 45 rounds", BUSY, first_hour, |_| Change::constrained(0.8), Overhead, 6),
        slow("Constraints lose 5% a day", BUSY, (2 * DAY, 2 * DAY), creep, Overhead, 1100),
        slow("Constraints lose 0.5% a day", BUSY, (2 * DAY, 14 * DAY), slow_creep, Overhead, 8 * DAY),
        slow("All decoding 15% slower", BUSY, later, |_| Change::speed(0.85), Decode, 7),
        slow(
            "30% slower, and requests pile up",
            BUSY,
            later,
            |_| Change { speed: 0.7, ..Change::traffic(1.8) },
            Decode,
            7,
        ),
        slow("Half the speed, load unknown", Setting::GATEWAY, (3 * DAY, 120), |_| Change::speed(0.5), Decode, 10),
        slow("Half the speed, shared cores", Setting::SHARED, (260, 60), |_| Change::speed(0.5), Decode, 8),
        slow("First token twice as late", BUSY, later, |_| Change::ttft(2.0), Ttft, 9),
    ]
}

#[derive(Debug, Default)]
struct Score {
    /// Sorted, one for each series that alarmed rightly.
    delays: Vec<u32>,
    missed: u32,
    false_alarms: u32,
}

fn score(scenario: &Scenario, seeds: std::ops::Range<u64>, options: DetectorOptions) -> Score {
    let (mut score, (onset, after)) = (Score::default(), scenario.rounds);
    for seed in seeds {
        let (mut world, mut detector) =
            (World::new(series("", "json-flat"), scenario.setting, seed), Detector::new(options));
        let mut delay = None;
        for n in 0..onset + after {
            let round = world.round(n.checked_sub(onset).map_or(Change::NONE, scenario.change));
            for event in detector.observe(&round).iter().filter(|event| event.state == EventState::Regressed) {
                if event.time >= minute(onset) && event.signal == scenario.alarm.map(|alarm| alarm.0) {
                    delay.get_or_insert(n + 1 - onset);
                } else {
                    score.false_alarms += 1;
                }
            }
        }
        score.missed += u32::from(scenario.alarm.is_some() && delay.is_none());
        score.delays.extend(delay);
    }
    score.delays.sort_unstable();
    score
}

#[test]
fn each_short_scenario_alarms_in_time_or_not_at_all() {
    for scenario in scenarios().iter().filter(|scenario| scenario.rounds.0 + scenario.rounds.1 <= 5 * DAY) {
        let score = score(scenario, 0..3, DetectorOptions::default());
        let in_time = scenario.alarm.is_none_or(|(_, limit)| score.delays.get(1).is_some_and(|&delay| delay <= limit));
        assert!(in_time && score.missed + score.false_alarms == 0, "{}: {score:?}", scenario.name);
    }
}

/// One of the series that `figures` runs 120 of.
#[test]
fn a_month_without_a_regression_is_quiet() {
    let is_long = |scenario: &Scenario| scenario.alarm.is_none() && scenario.rounds.0 + scenario.rounds.1 > 5 * DAY;
    let months: Vec<Scenario> = scenarios().into_iter().filter(is_long).collect();
    let alarms: u32 = months.iter().map(|month| score(month, 0..1, DetectorOptions::default()).false_alarms).sum();
    assert_eq!((months.len(), alarms), (5, 0));
}

#[test]
fn the_first_days_without_the_load_are_quiet() {
    let change = |_| Change::NONE;
    let scenario = Scenario { name: "", setting: Setting::GATEWAY, rounds: (0, DAY), change, alarm: None };
    assert_eq!(score(&scenario, 0..8, DetectorOptions::default()).false_alarms, 0);
}

#[test]
fn the_options_move_what_is_caught_and_how_soon() {
    let (change, alarm) = (|_| Change::constrained(0.85), Some((SignalGroup::Overhead, 0)));
    let scenario = Scenario { name: "", setting: Setting::BUSY, rounds: (200, 100), change, alarm };
    let delay =
        |min_change, sensitivity| score(&scenario, 0..1, DetectorOptions { min_change, sensitivity }).delays.pop();
    let delays = [Sensitivity::High, Sensitivity::Normal, Sensitivity::Low].map(|level| delay(0.025, level).unwrap());
    assert!(delays.is_sorted_by(|a, b| a < b), "{delays:?}");
    assert!(delay(0.1, Sensitivity::Normal).is_some());
    assert_eq!(delay(0.2, Sensitivity::Normal), None);
}

#[test]
#[ignore = "takes two minutes in a release build; prints the tables of docs/detection.md"]
fn figures() {
    const SERIES: u64 = 120;
    for scenario in scenarios() {
        let score = score(&scenario, 10_000..10_000 + SERIES, DetectorOptions::default());
        let (name, Score { delays, missed, false_alarms }) = (scenario.name, &score);
        // Slow periods of a shared core are real losses of speed, which a new baseline has not yet met.
        let slack = if scenario.setting.spells > 0.0 { 2 } else { 1 };
        if let Some((signal, limit)) = scenario.alarm {
            let [median, tail] = [50, 90].map(|percent| delays[delays.len() * percent / 100]);
            println!("| {name} | `{signal}` | {median} | {tail} | {missed} | {false_alarms} |");
            assert!(median <= limit && missed + false_alarms <= 6 * slack, "{score:?}");
        } else {
            let days = SERIES as f64 * f64::from(scenario.rounds.0 + scenario.rounds.1) / f64::from(DAY);
            println!("| {name} | {days:.0} | {false_alarms} |");
            assert!(f64::from(*false_alarms) <= f64::from(slack) * (2.0 * days / 365.0).max(3.0), "{score:?}");
        }
    }
}

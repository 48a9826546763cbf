//! The gate and the sidecars' fits between busy simulated engines, in made-up time.

use chrono::DateTime;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::model::{Answers, Arm, Batch, Load, NoBatch, RevisionFit, Round, Series, SignalGroup};
use crate::probe::SimulatedRounds;
use crate::schedule::tests::replica::{self, HOUR, Replica};
use crate::signal::Signal;
use crate::simulator::{OfflineEngine, Settings};
use crate::workload::default_text;

type Change = fn(&mut Settings);

const SAME: Change = |_| {};
const CONSTRAINTS: Change = |settings| {
    (settings.overhead, settings.mask_ms) = (1.0 - 0.85 * (1.0 - settings.overhead), settings.mask_ms / 0.85);
};
const DECODING: Change = |settings| settings.itl_ms /= 0.85;
/// About 15% of `json-flat`, and nothing of the other workloads.
const ONE_FIELD: Change = |settings| (settings.slow_field, settings.slow_field_ms) = ("email".into(), 25.0);

struct Server {
    engine: OfflineEngine,
    series: Vec<(SimulatedRounds, Option<Summary>)>,
    turn: usize,
    gives_load: bool,
}

impl Server {
    fn new(seed: u64, arrivals: f64, change: impl Fn(&mut Settings)) -> Self {
        let mut settings = Settings { arrivals, ..Settings::busy_large_model(seed) };
        change(&mut settings);
        let series = default_text().into_iter().map(|workload| {
            let series = Series {
                workload: workload.name.clone(),
                kind: workload.generation.kind(),
                ..crate::schedule::tests::series("chat")
            };
            (SimulatedRounds::new(series, &workload.generation, 2).unwrap(), None)
        });
        Self { engine: OfflineEngine::new(settings), series: series.collect(), turn: 0, gives_load: true }
    }

    /// Runs the next workload's round at this time, and returns the time of its end.
    fn round(&mut self, now: f64, change: impl Fn(&mut Round)) -> f64 {
        self.engine.now = now;
        let index = self.turn % self.series.len();
        let (rounds, summary) = &mut self.series[index];
        let mut round = rounds.next(&mut self.engine, DateTime::UNIX_EPOCH).round;
        round.no_batch = Some(NoBatch::NoOverlap);
        round.load = if self.gives_load { round.load } else { Load::default() };
        round.enforced = Some(true);
        change(&mut round);
        summary.get_or_insert_with(|| Summary::like(&round)).add(&round);
        self.turn += 1;
        self.engine.now
    }

    fn fits(&self) -> Vec<Vec<RevisionFit>> {
        let all = Vec::from_iter(self.series.iter().filter_map(|(_, summary)| summary.as_ref()));
        all.iter().map(|summary| summary.fits_for_rules(&all)).collect()
    }
}

/// The verdict within ten minutes, and the minutes that it took. `change` is made to each round of the new side.
fn gate_between([mut old, mut new]: [Server; 2], ceiling: Option<f64>, change: impl Fn(&mut Round)) -> (Gate, f64) {
    let mut now = 0.0;
    loop {
        now = new.round(old.round(now, |_| {}), &change);
        let pairs = old.series.iter().zip(&new.series).map(|((rounds, old), (_, new))| Pair {
            workload: rounds.series.workload.clone(),
            sides: [old.clone(), new.clone()],
            overhead_ceiling: ceiling,
        });
        let gate = Gate::judge(["old".into(), "new".into()], &Vec::from_iter(pairs), 0.05);
        if gate.verdict != GateVerdict::Undecided || now > 585.0 {
            return (gate, now / 60.0);
        }
    }
}

fn busy(seed: u64) -> [Server; 2] {
    [2 * seed, 2 * seed + 1].map(|seed| Server::new(seed, 3.0, SAME))
}

/// How many trials failed, stayed undecided and passed, and the median minutes.
fn trials(seeds: u64, arrivals: [f64; 2], gives_load: bool, change: Change) -> ([u64; 3], f64) {
    let (mut counts, mut minutes) = ([0; 3], Vec::new());
    for seed in 0..seeds {
        let servers = [Server::new(2 * seed, arrivals[0], SAME), Server::new(2 * seed + 1, arrivals[1], change)];
        let (gate, took) = gate_between(servers.map(|server| Server { gives_load, ..server }), None, |_| {});
        counts[gate.verdict as usize] += 1;
        minutes.push(took);
    }
    (counts, crate::stats::median(&mut minutes).unwrap())
}

#[test]
fn equal_servers_pass_and_a_loss_fails_soon() {
    let ([failed, _, passed], _) = trials(10, [3.0; 2], true, SAME);
    assert!(failed == 0 && passed >= 9, "{failed} failed, {passed} passed");
    for change in [CONSTRAINTS, DECODING] {
        let (counts, minutes) = trials(10, [3.0; 2], true, change);
        assert!(counts == [10, 0, 0] && minutes <= 4.0, "{counts:?} in {minutes} minutes");
    }
}

#[test]
fn neither_an_idle_new_server_nor_four_good_workloads_hide_a_loss() {
    for (arrivals, gives_load, change) in
        [([4.0, 0.0], true, DECODING), ([4.0, 0.0], false, DECODING), ([3.0; 2], true, ONE_FIELD)]
    {
        assert_eq!(trials(5, arrivals, gives_load, change).0[GateVerdict::Pass as usize], 0);
    }
    assert_eq!(trials(5, [0.0, 4.0], true, SAME).0[GateVerdict::Fail as usize], 0);
}

#[test]
fn lost_enforcement_broken_answers_and_a_ceiling_each_fail() {
    type Spoil = fn(&mut Round);
    let cases: [(Option<f64>, Spoil, Measure); 3] = [
        (None, |round| (round.enforced, round.overhead) = (Some(false), None), Measure::Enforcement),
        (None, |round| round.constrained.as_mut().unwrap().violated = 1, Measure::Broken),
        (Some(0.02), |_| {}, Measure::Ceiling),
    ];
    for (ceiling, spoil, want) in cases {
        let (gate, _) = gate_between(busy(0), ceiling, spoil);
        let failed = Vec::from_iter(gate.figures.iter().filter(|row| row.verdict == GateVerdict::Fail));
        assert!(!failed.is_empty() && failed.iter().all(|row| row.figure == want), "{gate:#?}");
    }
}

#[test]
fn what_would_page_after_a_rollout_never_passes() {
    fn later(round: &mut Round, arms: &[Arm]) {
        arms.iter().for_each(|&arm| round.arm_mut(arm).ttft.iter_mut().for_each(|ttft| ttft.0 += 1.0));
    }
    type Spoil = fn(&mut Round);
    let cases: [(Spoil, Measure); 6] = [
        (|round| later(round, Arm::ALL), Measure::Signal(Signal::Ttft)),
        (|round| later(round, &[Arm::Constrained]), Measure::Signal(Signal::TtftGap)),
        (|round| round.answers = Answers { checked: Some(2.0), bad_ratio: Some(0.5), cut_ratio: None }, Measure::Bad),
        (|round| round.arm_mut(Arm::Constrained).ttft = None, Measure::Signal(Signal::TtftGap)),
        (|round| round.control.good = 0, Measure::MissedSlo),
        (|round| round.control.ok -= u32::from(&*round.series.workload == "regex"), Measure::Broken),
    ];
    for (seed, (spoil, want)) in (0..3).flat_map(|seed| cases.map(|case| (seed, case))) {
        let (gate, _) = gate_between(busy(seed), None, spoil);
        let is_held = |row: &Row| row.figure == want && row.verdict != GateVerdict::Pass;
        assert!(gate.verdict != GateVerdict::Pass && gate.figures.iter().any(is_held), "{want:?}: {gate:#?}");
    }
}

#[test]
fn a_random_fault_that_the_daemon_pages_for_does_not_pass() {
    let mut random = SmallRng::seed_from_u64(1);
    let paged = (0..24).filter(|&seed| {
        // The gate's margin lets a smaller loss pass.
        let (size, arrivals) = (random.random_range(1.08..2.0), [0.0, 3.0][random.random_range(0..2)]);
        let fault = |settings: &mut Settings| match seed % 6 {
            0 => settings.itl_ms *= size,
            1 => settings.overhead = 1.0 - (1.0 - settings.overhead) / size,
            2 => settings.mask_ms += 14.0 * (size - 1.0),
            3 => settings.ttft_ms += 400.0 * (size - 1.0),
            4 => settings.pause_rate = (size - 1.0) / 5.0,
            _ => (settings.slow_field, settings.slow_field_ms) = ("email".into(), 30.0 * size),
        };
        let mut replica = Replica::new(replica::Server { arrivals, ..replica::Server::BUSY }, seed);
        assert_eq!(replica.run(2.0 * HOUR), []);
        fault(&mut replica.settings);
        let pages = replica.run(HOUR);
        let servers = [Server::new(2 * seed, arrivals, SAME), Server::new(2 * seed + 1, arrivals, fault)];
        let (gate, _) = gate_between(servers, None, |_| {});
        assert!(pages.is_empty() || gate.verdict != GateVerdict::Pass, "seed {seed}, {size}: {pages:?} {gate:#?}");
        !pages.is_empty()
    });
    assert!(paged.count() >= 18);
}

#[test]
fn an_equal_but_idle_new_server_passes() {
    let ([failed, _, passed], _) = trials(10, [3.0, 0.0], true, SAME);
    assert!(failed == 0 && passed >= 9, "{failed} failed, {passed} passed");
}

#[test]
fn cut_answers_fail_unless_the_old_server_cuts_them_too() {
    for (old, want) in [(0.0, GateVerdict::Fail), (1.0, GateVerdict::Pass)] {
        let side = |share| {
            let answers = Answers { checked: Some(2.0), bad_ratio: Some(0.0), cut_ratio: Some(share) };
            let mut server = Server::new(0, 0.0, SAME);
            (0..200).fold(0.0, |now, _| server.round(now, |round| round.answers = answers));
            server.series.remove(0).1
        };
        let pair = Pair { workload: "w".into(), sides: [side(old), side(1.0)], overhead_ceiling: None };
        assert_eq!(Gate::judge(["old", "new"].map(Into::into), &[pair], 0.2).verdict, want);
    }
}

#[test]
fn an_idle_server_that_pauses_fails_and_a_pass_lists_what_it_did_not_test() {
    let idle = |change: Change| [Server::new(0, 0.0, SAME), Server::new(1, 0.0, change)];
    for gives_load in [true, false] {
        let servers = idle(|settings| settings.pause_rate = 0.15).map(|server| Server { gives_load, ..server });
        let (paused, _) = gate_between(servers, None, |_| {});
        assert!(paused.verdict == GateVerdict::Fail && paused.reason.contains("speed with pauses"), "{paused:#?}");
    }
    let (equal, _) = gate_between(idle(SAME), None, |_| {});
    let untested = Vec::from_iter(equal.untested.iter().filter_map(|words| Some(words.split_once(": it needs")?.0)));
    assert_eq!(
        (equal.verdict, untested),
        (GateVerdict::Pass, vec!["compile time", "prefill", "prefix cache", "growth along the answer"])
    );
    assert!(equal.untested.iter().any(|words| words.starts_with("broken answers: a rise of up to")), "{equal:#?}");
}

#[test]
fn one_equal_burst_passes_unless_it_is_unsure() {
    for (error, want) in [(0.007, GateVerdict::Pass), (0.05, GateVerdict::Undecided)] {
        let batch = Batch { size: 64, error_ratio: Some(error), ..Batch::default() };
        let mut server = Server::new(0, 0.0, SAME);
        server.round(0.0, |round| (round.batch, round.no_batch) = (Some(batch), None));
        let side = server.series.remove(0).1;
        let pair = Pair { workload: "w".into(), sides: [side.clone(), side], overhead_ceiling: None };
        let gate = Gate::judge(Default::default(), &[pair], 0.05);
        assert_eq!(gate.figures.iter().find(|row| row.figure == Measure::BatchOverhead).unwrap().verdict, want);
    }
}

#[test]
fn the_other_apis_hide_no_slower_one() {
    let pairs = [("chat", 1.0), ("messages", 1.0), ("responses", 1.12)].map(|(api, slower)| {
        let side = |factor: f64| {
            let mut server = Server::new(0, 0.0, |settings| settings.itl_ms *= factor);
            (0..100).fold(0.0, |now, _| server.round(now, |_| {}));
            server.series.remove(0).1
        };
        Pair { workload: format!("w/{api}").as_str().into(), sides: [1.0, slower].map(side), overhead_ceiling: None }
    });
    let gate = Gate::judge(Default::default(), &pairs, 0.05);
    assert!(gate.verdict == GateVerdict::Fail && gate.reason.contains("step time of */responses"), "{gate:#?}");
}

#[test]
fn an_outage_of_the_old_side_excuses_no_broken_answer() {
    let [mut old, mut new] = busy(0);
    for turn in 0..60 {
        let now = 30.0 * f64::from(turn);
        old.round(now, |round| {
            if turn >= 30 {
                (round.control.ok, round.constrained.as_mut().unwrap().ok) = (0, 0);
            }
        });
        new.round(now, |round| round.control.ok -= u32::from(turn % 2 == 0));
    }
    let sides = old.series.into_iter().zip(new.series).map(|(old, new)| [old.1, new.1]);
    let pairs = Vec::from_iter(sides.map(|sides| Pair { workload: "w".into(), sides, overhead_ceiling: None }));
    let gate = Gate::judge(Default::default(), &pairs, 0.05);
    assert!(gate.reason.ends_with("ruled out in: broken answers."), "{gate:#?}");
}

#[test]
fn what_was_not_measured_does_not_pass() {
    let (gate, _) = gate_between(busy(0), None, |round| round.overhead = None);
    assert_eq!(gate.verdict, GateVerdict::Undecided);
    assert_eq!(Gate::judge(Default::default(), &[], 1.0).verdict, GateVerdict::Undecided);
}

/// What rules.yml works out from two revisions' terms.
fn rules_find_slower(old: &RevisionFit, new: &RevisionFit) -> bool {
    let term = |fit: &RevisionFit, part, input| {
        fit.terms.iter().find(|term| (term.part, term.input) == (part, input)).map_or(0.0, |term| term.value)
    };
    let expected = |part| {
        ["constant", "load_1", "load_2", "load_3"]
            .map(|input| term(old, part, input) * term(new, "load", input))
            .iter()
            .sum::<f64>()
    };
    let errors = ["error", "error_1", "error_2", "error_3", "error_4"].map(expected);
    let limit = if new.signal == SignalGroup::Overhead { 1.03 } else { 1.06 };
    let error = errors.into_iter().fold(term(new, "error", "constant"), f64::hypot);
    old.setup == new.setup
        && expected("value") > 0.0
        && term(new, "mean", "constant") > limit * expected("value") + 3.0 * error
}

/// The new revision's round, of 200, at which the alert fires. The old one had 300 rounds under `old_arrivals`.
fn rollout(seed: u64, old_arrivals: impl Fn(f64) -> f64, new_arrivals: f64, change: Change) -> Option<usize> {
    let (mut old, mut new) = (Server::new(2 * seed, 0.0, SAME), Server::new(2 * seed + 1, new_arrivals, change));
    for round in 0..300 {
        old.engine.settings.arrivals = old_arrivals(f64::from(round) / 300.0);
        old.round(100.0 * f64::from(round), |_| {});
    }
    let before = old.fits();
    (1..=200).find(|&round| {
        new.round(30.0 * round as f64, |_| {});
        let now = new.fits();
        let pairs = before
            .iter()
            .zip(&now)
            .flat_map(|(old, new)| old.iter().flat_map(move |old| new.iter().map(move |new| (old, new))));
        pairs.filter(|(old, new)| old.signal == new.signal).any(|(old, new)| rules_find_slower(old, new))
    })
}

fn a_day(part: f64) -> f64 {
    3.0 * (1.0 - 0.5 * (std::f64::consts::TAU * part).cos())
}

fn false_alerts(rollouts: u64) -> usize {
    let mut random = SmallRng::seed_from_u64(1);
    let alerts = (0..rollouts).filter_map(|seed| {
        let [old, new] = [(); 2].map(|()| [0.0, 0.5, 1.5, 3.0, 4.5, 6.0][random.random_range(0..6)]);
        rollout(seed, |_| old, new, SAME)
    });
    alerts.count()
}

#[test]
fn a_sidecars_fits_show_a_slower_revision_soon_and_no_equal_one() {
    for (arrivals, change) in [(3.0, CONSTRAINTS), (3.0, DECODING), (0.0, CONSTRAINTS), (0.0, DECODING)] {
        let round = rollout(0, a_day, arrivals, change);
        assert!(round.is_some_and(|round| round <= 15), "{round:?} at {arrivals} requests a second");
    }
    assert_eq!(false_alerts(8), 0);
}

#[test]
#[ignore = "takes four minutes in a release build; prints the tables of docs/rollouts.md"]
fn figures() {
    let changes = [
        ("None", SAME),
        ("Constraints 15% slower", CONSTRAINTS),
        ("All decoding 15% slower", DECODING),
        ("One field", ONE_FIELD),
    ];
    for (traffic, arrivals, gives_load) in
        [("Alike", [3.0; 2], true), ("Alike, load unknown", [3.0; 2], false), ("New one idle", [3.0, 0.0], true)]
    {
        for (name, change) in changes {
            let ([failed, undecided, passed], minutes) = trials(200, arrivals, gives_load, change);
            println!("| {traffic} | {name} | {passed} | {failed} | {undecided} | {minutes:.1} |");
            assert!(if name == "None" { failed <= 2 } else { passed == 0 });
        }
    }
    for (name, change) in &changes[1..3] {
        for (old, traffic) in [("a day's", a_day as fn(f64) -> f64), ("steady", |_| 3.0)] {
            for arrivals in [3.0, 0.0] {
                let mut rounds =
                    Vec::from_iter((0..40).map(|seed| rollout(seed, traffic, arrivals, *change).unwrap_or(usize::MAX)));
                rounds.sort_unstable();
                let within = rounds.iter().filter(|&&round| round <= 15).count();
                println!(
                    "| {name} | {old} | {arrivals} | {} | {within} | {} |",
                    rounds[20],
                    rounds.iter().filter(|&&round| round > 200).count()
                );
            }
        }
    }
    let alerts = false_alerts(500);
    println!("{alerts} false alerts in 500 rollouts");
    assert!(alerts <= 2);
}

//! Seeded trials on made-up timings, in which the requests of a batch share their luck and the server drifts.

use std::collections::BTreeMap;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::files::Side;
use super::*;
use crate::stats::{Blocks, mean};

const TRIALS: usize = 200;
const BATCH: usize = 16;
const MARGIN: f64 = 0.05;

fn factor(random: &mut StdRng, spread: f64) -> f64 {
    (spread * random.sample::<f64, _>(StandardNormal)).exp()
}

/// One batch's TTFT, TPOT and E2EL. Batches differ by `spread`, and their TTFT by five times that.
fn batch(random: &mut StdRng, slowness: f64, spread: f64) -> Vec<[f64; 3]> {
    let (ttft, tpot) = (0.2 * factor(random, 5.0 * spread), 0.02 * slowness * factor(random, spread));
    let mut request = || (ttft * factor(random, 0.2), tpot * factor(random, 0.02));
    (0..BATCH).map(|_| request()).map(|(ttft, tpot)| [ttft, tpot, ttft + 127.0 * tpot]).collect()
}

fn file(random: &mut StdRng, slowness: f64, spread: f64) -> Side {
    let requests: Vec<[f64; 3]> = (0..32).flat_map(|_| batch(random, slowness, spread)).collect();
    let series = |at: usize| (JUDGED[at], requests.iter().map(|request| request[at]).collect());
    let blocks: BTreeMap<Timing, Blocks> = (0..3).map(series).collect();
    Side::of_blocks(&blocks, requests.iter().map(|request| request[2]).sum::<f64>() / BATCH as f64)
}

fn by_files(random: &mut StdRng, slowness: f64, spread: f64) -> Verdict {
    Comparison::of_sides(Default::default(), [file(random, 1.0, spread), file(random, slowness, spread)], MARGIN)
        .verdict
}

/// Ten rounds of four batches a turn, between which both servers' speed moves by a fifth.
fn by_rounds(random: &mut StdRng, slowness: f64, spread: f64) -> Verdict {
    let mut round = || {
        let drift = factor(random, 0.2);
        [drift, drift * slowness].map(|slowness| Vec::from_iter((0..4).flat_map(|_| batch(random, slowness, spread))))
    };
    let rounds: Vec<_> = (0..10).map(|_| round()).collect();
    let change = |at: usize| {
        let of = |turn: &[[f64; 3]]| mean(turn.iter().map(|request| request[at])).unwrap();
        let pairs: Vec<_> = rounds.iter().map(|[old, new]| (of(old), of(new))).collect();
        (Figure::Mean(JUDGED[at]), Change::of_pairs(&pairs).unwrap())
    };
    Comparison::new(Default::default(), (0..3).map(change).collect(), Default::default(), MARGIN).verdict
}

type Method = fn(&mut StdRng, f64, f64) -> Verdict;
const METHODS: [(&str, Method); 2] = [("files", by_files), ("rounds", by_rounds)];

fn share(method: Method, slowness: f64, spread: f64, counted: &[Verdict]) -> f64 {
    let mut random = StdRng::seed_from_u64(6);
    (0..TRIALS).filter(|_| counted.contains(&method(&mut random, slowness, spread))).count() as f64 / TRIALS as f64
}

#[test]
fn equal_servers_are_called_different_at_most_one_time_in_twenty() {
    for (name, method) in METHODS {
        for spread in [0.03, 0.1] {
            let alarms = share(method, 1.0, spread, &[Verdict::Better, Verdict::Worse]);
            println!("{name}, spread {spread}: called different in {alarms}");
            assert!(alarms <= 0.05);
        }
    }
}

#[test]
fn a_loss_of_five_percent_is_caught() {
    for (name, method) in METHODS {
        let caught = share(method, 1.05, 0.03, &[Verdict::Worse]);
        println!("{name}: caught in {caught}");
        assert!(caught >= 0.95);
    }
}

#[test]
fn a_verdict_needs_both_certainty_and_size() {
    for (low, change, high, want) in [
        (0.01, 0.04, 0.07, Verdict::Worse),
        (-0.07, -0.04, -0.01, Verdict::Better),
        (0.005, 0.01, 0.015, Verdict::Same),
        (-0.02, 0.04, 0.10, Verdict::TooLittleData),
    ] {
        let change = Change { old: 1.0, new: 1.0 + change, change, interval: Some(Interval { low, high }) };
        assert_eq!(judge(Figure::Mean(Timing::Tpot), &change, MARGIN), Some(want));
    }
}

#[test]
fn one_better_timing_does_not_vouch_for_an_unknown_one() {
    for (spread, want) in [(0.01, Verdict::Better), (0.3, Verdict::TooLittleData)] {
        let change = |change: f64, spread: f64| {
            let interval = Some(Interval { low: change - spread, high: change + spread });
            Change { old: 1.0, new: 1.0 + change, change, interval }
        };
        let changes =
            vec![(Figure::Mean(Timing::Ttft), change(-0.2, 0.01)), (Figure::Mean(Timing::Tpot), change(0.0, spread))];
        assert_eq!(Comparison::new(Default::default(), changes, Default::default(), MARGIN).verdict, want);
    }
}

#[test]
fn a_scripts_file_is_judged_only_on_what_it_measured() {
    let run = |rest: &str| format!(r#"{{"duration": 9, "completed": 8, "std_tpot_ms": 0.1, {rest}}}"#);
    let compared = |new: &str| {
        let files = [&*run(r#""failed": 0, "mean_tpot_ms": 20"#), new].map(|text| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            file
        });
        let comparison = Comparison::of_files(files[0].path(), files[1].path(), MARGIN).unwrap();
        let figures: Vec<Figure> = comparison.figures.iter().map(|row| row.figure).collect();
        (comparison.verdict, figures, comparison.warnings.concat())
    };
    let (verdict, figures, warnings) = compared(&run(r#""mean_tpot_ms": 0"#));
    assert_eq!((verdict, figures), (Verdict::TooLittleData, vec![]));
    assert!(warnings.contains("mean_tpot_ms was not measured"), "{warnings}");

    let (verdict, _, warnings) = compared(&(run(r#""mean_tpot_ms": 10"#) + "\n" + &run(r#""mean_tpot_ms": 30"#)));
    assert!(verdict == Verdict::Worse && warnings.contains("holds 2 runs"), "{warnings}");

    let errors = serde_json::json!([vec![""; 8], vec!["reset"; 72]].concat());
    let (verdict, figures, _) = compared(&run(&format!(r#""errors": {errors}"#)));
    assert_eq!((verdict, figures), (Verdict::Worse, vec![Figure::Failed]));
}

#[test]
fn longer_answers_are_not_slower_and_cut_ones_are_not_violations() {
    let verdicts = |output_tokens: f64, cut: u64| {
        let side = |e2el: f64, answers| {
            let mean = |mean| crate::stats::Estimate { mean, standard_error: mean / 1e3, degrees_of_freedom: 15.0 };
            Side { means: [(Timing::Tpot, mean(0.02)), (Timing::E2el, mean(e2el))].into(), answers, ..Side::default() }
        };
        let old = Answers { failed: (0, 900), incorrect: (0, 900), cut: (0, 900), output_tokens: Some(100.0) };
        let new = Answers { cut: (cut, 900), output_tokens: Some(output_tokens), ..old };
        let comparison = Comparison::of_sides(Default::default(), [side(2.0, old), side(3.0, new)], MARGIN);
        let worse = comparison.figures.iter().filter(|row| row.verdict == Some(Verdict::Worse));
        (comparison.verdict, Vec::from_iter(worse.map(|row| row.figure)))
    };
    assert_eq!(verdicts(150.0, 0), (Verdict::Same, vec![]));
    assert_eq!(verdicts(100.0, 0), (Verdict::Worse, vec![Figure::Mean(Timing::E2el)]));
    assert_eq!(verdicts(150.0, 300), (Verdict::Worse, vec![Figure::Cut]));
}

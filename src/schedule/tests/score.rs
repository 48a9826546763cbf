//! Scores the estimator and the detector together: on rounds recorded from real servers, and on fresh simulator seeds.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::figures::{delays, regressions};
use super::replica::{DAY, HOUR, Replica, Server};
use crate::detect::Detector;
use crate::history::recorded_rounds;
use crate::model::{Cause, DetectorOptions};
use crate::step::Steps;

/// What `scripts/engines record` did to the server.
#[derive(Deserialize)]
struct Truth {
    phases: Vec<Phase>,
}

#[derive(Deserialize)]
struct Phase {
    rounds: usize,
    pages: Option<Cause>,
}

#[derive(Debug, Default)]
struct Score {
    /// For each fault, the rounds until its page, and then those until nothing pages. `None` if that did not come.
    faults: Vec<(Cause, Option<usize>, Option<usize>)>,
    /// Pages that opened for a cause which was neither there nor just mended, each with its round.
    wrong: Vec<(usize, Cause)>,
    rounds: usize,
}

fn recordings() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recordings");
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let mut all = Vec::from_iter(files.filter(|file| file.extension().unwrap() == "json"));
    all.sort();
    all
}

/// The causes that page after each round. Step times and bursts are estimated again from the raw gaps.
fn replay(file: &Path) -> Vec<Vec<Cause>> {
    let mut plain = tempfile::NamedTempFile::new().unwrap();
    std::io::copy(&mut flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()), &mut plain).unwrap();
    plain.flush().unwrap();
    let (mut steps, mut detector) = (Steps::default(), Detector::new(DetectorOptions::default()));
    let pages = recorded_rounds(plain.path()).unwrap().map(|recorded| {
        let (mut round, timings) = recorded.unwrap();
        steps.replay(&mut round, &timings.unwrap());
        detector.observe(&round);
        let findings = detector.findings(&round.series.replica_key()).into_iter();
        findings.filter(|finding| finding.pages).map(|finding| finding.cause).collect()
    });
    pages.collect()
}

fn score_of(truth: &Path) -> Score {
    let Truth { phases } = serde_json::from_slice(&std::fs::read(truth).unwrap()).unwrap();
    let pages = replay(&truth.with_extension("jsonl.gz"));
    let (mut score, mut start) = (Score { rounds: pages.len(), ..Score::default() }, 0);
    for (number, phase) in phases.iter().enumerate() {
        let (own, end) = (&pages[start..start + phase.rounds], start + phase.rounds);
        let mended = number.checked_sub(1).and_then(|before| phases[before].pages);
        for round in start.max(1)..end {
            let opened = pages[round].iter().filter(|cause| !pages[round - 1].contains(cause));
            score.wrong.extend(
                opened.filter(|&&cause| ![phase.pages, mended].contains(&Some(cause))).map(|&cause| (round + 1, cause)),
            );
        }
        if let Some(cause) = phase.pages {
            let paged = own.iter().position(|open| open.contains(&cause));
            let ended = paged.and(pages[end..end + phases[number + 1].rounds].iter().position(Vec::is_empty));
            score.faults.push((cause, paged.map(|at| at + 1), ended.map(|at| at + 1)));
        }
        start = end;
    }
    score
}

#[test]
fn recorded_faults_page_with_their_cause_and_end_and_nothing_else_pages() {
    assert_eq!(recordings().len(), 6);
    for truth in recordings() {
        let score = score_of(&truth);
        let is_right = |&(_, paged, ended): &(_, Option<usize>, Option<usize>)| {
            paged.is_some_and(|rounds| rounds <= 10) && ended.is_some()
        };
        assert!(
            !score.faults.is_empty() && score.faults.iter().all(is_right) && score.wrong.is_empty(),
            "{truth:?}: {score:?}"
        );
    }
}
#[test]
#[ignore = "takes minutes in a release build; prints the score of docs/detection.md"]
fn score() {
    const REPLICAS: u64 = 20;
    let rounds = |count: Option<usize>| count.map_or("never".into(), |count| count.to_string());
    println!("| recording | rounds | fault | rounds to the page | rounds to its end | wrong pages |");
    for truth in recordings() {
        let (name, score) = (truth.file_stem().unwrap().display(), score_of(&truth));
        for &(cause, paged, ended) in &score.faults {
            println!(
                "| {name} | {} | {cause} | {} | {} | {:?} |",
                score.rounds,
                rounds(paged),
                rounds(ended),
                score.wrong
            );
        }
    }
    let seed = std::env::var("SEED").map_or_else(|_| rand::random::<u32>().into(), |seed| seed.parse::<u64>().unwrap());
    println!(
        "\nSimulated, with SEED={seed}\n| regression after a day | median minutes | missed of {REPLICAS} | wrong pages |"
    );
    for regression in regressions() {
        let (minutes, wrong) = delays(&regression, DAY + HOUR, seed..seed + REPLICAS);
        let missed = minutes.iter().filter(|delay| delay.is_infinite()).count();
        println!("| {} | {:.1} | {missed} | {wrong} |", regression.name, minutes[minutes.len() / 2]);
        assert!(minutes[minutes.len() / 2] <= regression.limit, "{minutes:?}");
    }
    let weeks = [Server::BUSY, Server::GATEWAY]
        .into_iter()
        .flat_map(|server| (seed..seed + 13).map(move |seed| Replica::new(server, seed)));
    let pages = Vec::from_iter(weeks.flat_map(|mut replica| replica.run(14.0 * DAY)));
    println!("False pages in a replica-year: {}", pages.len());
    assert!(pages.len() <= 1, "{pages:#?}");
}

//! `report`.

use std::fs;
use std::path::Path;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::fixture::{Folder, free_port, quick_config, simulator};
use crate::support::{Ended, finish, program};

fn run(dir: &Path, args: &str) -> Ended {
    finish(program(&[]).args(args.split(' ')).env("DECODEWATCH_STATE_DIR", "state").current_dir(dir))
}

fn event(minute: u32, state: &str, workload: &str) -> Value {
    let of_series = !workload.is_empty();
    json!({
        "time": format!("2020-03-31T14:{minute}:00Z"), "since": "2020-03-31T14:20:00Z", "state": state,
        "target": "chat", "replica": "", "probe": "p", "workload": workload, "change": 0.25,
        "signal": of_series.then_some("overhead"), "cause": (!of_series).then_some("constraints_slower"),
        "message": format!("<i>{state}</i>"),
    })
}

/// An hour of two targets. On `chat`, `order` is slow from 14:20 to 14:40.
fn history() -> TempDir {
    let dir = tempdir().unwrap();
    let mut csv = "time,target,probe,workload,control_tokens_per_second,constrained_tokens_per_second\n".to_owned();
    for minute in 0..60 {
        let (time, speed) = (format!("2020-03-31 14:{minute:02}"), if (20..40).contains(&minute) { 30 } else { 40 });
        csv += &format!("{time},chat,p,order,50,{speed}\n{time},<b>calm,p,order,50,45\n");
    }
    fs::write(dir.path().join("rounds.csv"), csv).unwrap();
    run(dir.path(), "history import rounds.csv").exits(0);
    let mut export = run(dir.path(), "history export --format json").exits(0).json();
    export["events"] = json!([
        event(23, "regressed", "order"),
        event(23, "finding", ""),
        event(43, "recovered", "order"),
        event(43, "resolved", ""),
    ]);
    fs::write(dir.path().join("events.json"), export.to_string()).unwrap();
    run(dir.path(), "history import events.json").exits(0);
    dir
}

#[test]
fn a_report_is_one_file_with_findings_charts_and_no_script() {
    let dir = history();
    assert_eq!(run(dir.path(), "report --output out.html").exits(0).stdout, "");
    let page = fs::read_to_string(dir.path().join("out.html")).unwrap();
    for part in [
        "<b>25%</b> slower",
        "<dt>Start</dt><dd>31 Mar 14:20:00 UTC",
        "31 Mar 14:43:00 UTC, after 23 min. It recovered.",
        "Flatten the schema",
        "onset 14:20:00",
        "Mean of 60 rounds",
        "overhead 26.7%",
        "&lt;b&gt;calm",
        "&lt;i&gt;finding",
    ] {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    for outside in ["<script", "src=", "url(", "@import", "<i>finding"] {
        assert!(!page.contains(outside), "{outside}");
    }
    assert_eq!(page.matches("href=").count(), page.matches("href=\"data:").count());
}

#[test]
fn the_verdict_is_that_of_the_chosen_period() {
    let dir = history();
    let (ended, standing) = ("Structured output regressed for a time on chat", "Structured output regressed on chat");
    for (flags, want) in [
        ("--workload order", ended),
        ("--since 2020-03-31T14:30Z", ended),
        // Neither its beginning nor its end is in the period.
        ("--since 2020-03-31T14:30Z --until 2020-03-31T14:35Z", standing),
        ("--until 2020-03-31T14:15Z", "There are too few rounds to judge &lt;b&gt;calm and chat"),
        ("--since 2020-03-31T14:50Z", "No regression was recorded"),
        ("--target <b>calm", "No regression was recorded"),
        ("--target other", "No round is stored for this period"),
    ] {
        let page = run(dir.path(), &format!("report {flags}")).exits(0).stdout;
        assert!(page.contains(&format!("<h1>{want}</h1>")), "{flags}: {page}");
    }
}

#[test]
fn what_cannot_be_read_or_written_is_named() {
    let dir = history();
    for (flags, code, want) in [
        ("--state-dir nowhere", 2, "nowhere: there is no history here"),
        ("--output nowhere/out.html", 2, "cannot write nowhere/out.html"),
        ("--since 1h --until 2h", 2, "must be before"),
        ("--since 1h", 0, "no stored round matches"),
    ] {
        let ended = run(dir.path(), &format!("report {flags}")).exits(code);
        assert!(ended.stderr.contains(want), "{flags}: {}", ended.stderr);
    }
}

/// Imports a round a minute of two workloads. `json` has the overheads given, and `steady` always 15%.
fn imported(overheads: impl Iterator<Item = f64>) -> TempDir {
    let (dir, mut random) = (tempdir().unwrap(), StdRng::seed_from_u64(1));
    let mut csv = "time,target,workload,control_tokens_per_second,constrained_tokens_per_second\n".to_owned();
    for (minute, overhead) in overheads.enumerate() {
        for (workload, overhead) in [("json", overhead), ("steady", 0.15)] {
            let [control, constrained] =
                [1.0, 1.0 - overhead].map(|share| 50.0 * share * random.random_range(0.998..1.002));
            csv += &format!("{},chat,{workload},{control},{constrained}\n", 1_585_612_800 + 60 * minute);
        }
    }
    fs::write(dir.path().join("rounds.csv"), csv).unwrap();
    run(dir.path(), "history import rounds.csv").exits(0);
    dir
}

#[test]
fn an_imported_history_is_judged_and_each_period_has_its_own_worst() {
    let dir = imported([0.15, 0.25, 0.7].into_iter().flat_map(|overhead| [overhead; 120]));
    let page = |flags: &str| run(dir.path(), &format!("report {flags}")).exits(0).stdout;
    for (flags, size, highest) in [
        ("--workload json", "65%", "was 70."),
        ("--since 2020-03-31T05:00Z", "65%", "was 70."),
        ("--until 2020-03-31T03:30Z", "12%", "was 25."),
    ] {
        let page = page(flags);
        assert!(
            page.contains("<h1>Structured output regressed on chat") && page.contains("no daemon judged"),
            "{page}"
        );
        assert!(page.contains(&format!("<b>{size}</b> slower")) && page.contains(highest), "{flags}: {page}");
    }
    assert!(page("--workload steady").contains("<h1>No regression was recorded"));
    assert!(page("--until 2020-03-31T00:05Z").contains("<h1>There are too few rounds to judge chat"));
}

#[test]
fn the_incidents_of_random_histories_are_the_detectors() {
    for seed in 0..5 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut spell = |overhead| vec![overhead; random.random_range(50..90)];
        let levels = [0.15, 0.3 + 0.1 * seed as f64, 0.15, 0.45, 0.15, 0.6];
        let dir = imported(levels[..2 + seed as usize].iter().flat_map(|&overhead| spell(overhead)));
        let (page, replayed) =
            (run(dir.path(), "report").stdout, run(dir.path(), "backtest rounds.csv --format json").json());
        let findings = replayed["findings"].as_array().unwrap();
        assert_eq!((page.matches("<dt>Start").count(), findings.len()), (1 + seed as usize / 2, 1 + seed as usize / 2));
        for (finding, (key, step)) in findings
            .iter()
            .flat_map(|of| [("since", "Start"), ("time", "Alarm"), ("resolved", "End")].map(|pair| (of, pair)))
        {
            let when = finding[key].as_str().map_or("It had not".into(), |time| format!("31 Mar {}", &time[11..19]));
            assert!(page.contains(&format!("<dt>{step}</dt><dd>{when}")), "{step} {when}: {page}");
        }
    }
}

#[test]
fn outages_are_events_and_a_target_that_never_answered_is_reported() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let never = format!("[targets.never]\nurl = 'http://127.0.0.1:{}'\n", free_port());
    folder.write("c.toml", &(never + &quick_config(&server.url, "")));
    let daemon = folder.daemon(&[]);
    for (fault, up) in [("none", 1.0), ("unavailable", 0.0), ("none", 1.0)] {
        server.set(&format!("fault={fault}"));
        daemon.becomes("target_up", &["target=t\""], Some(up));
    }
    let events = daemon.json("/api/v1/events?target=t")["events"].take();
    assert_eq!(
        [&events[0]["state"], &events[1]["state"], &events[1]["since"]],
        [&json!("down"), &json!("up"), &events[0]["time"]]
    );
    assert!(daemon.command(&["explain"]).exits(1).stdout.contains("Down since"));
    let page = run(Path::new(&folder.path("")), "report").exits(0).stdout;
    for part in ["<h1>No answer from never at the end", "2 outages", "It recovered.", "1 had outages"] {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
}

#[test]
fn the_worst_of_many_incidents_leads_and_a_daemon_that_is_still_learning_gives_no_all_clear() {
    let spells = [0.8].into_iter().chain([0.4; 105]).flat_map(|overhead| [[overhead; 10], [0.15; 10], [0.15; 10]]);
    let dir = imported([0.15; 60].into_iter().chain(spells.flatten()));
    let page = run(dir.path(), "report --workload json").exits(0).stdout;
    assert!(page.contains("<b>76%</b> slower") && page.matches("<dt>Start").count() > 100);

    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, "").replace("150ms", "1s"));
    folder.daemon(&[]).reaches("rounds_total", &[], 2.0);
    assert!(run(Path::new(&folder.path("")), "report").stdout.contains("<h1>There are too few rounds to judge t"));
}

//! `report`.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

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
        "From 31 Mar 14:20:00 to 31 Mar 14:43:00 UTC (23 min)",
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
        ("--until 2020-03-31T14:15Z", "No regression was recorded"),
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

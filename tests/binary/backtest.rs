use std::fmt::Write;

use serde_json::json;
use tempfile::NamedTempFile;

use crate::support::{Ended, run};

const HEADER: &str = "time,target,workload,control_tokens_per_second,constrained_tokens_per_second,\
                      control_ttft_seconds,constrained_ttft_seconds,running_requests\n";

/// Two hours, in which constraints are a quarter slower from 01:00 to 01:30.
pub fn history() -> String {
    let mut csv = HEADER.to_owned();
    for n in 0..120 {
        let constrained = if (60..90).contains(&n) { 30 } else { 40 };
        writeln!(csv, "2026-01-05T{:02}:{:02}:00Z,chat,json-flat,50,{constrained},0.1,0.1,4", n / 60, n % 60).unwrap();
    }
    csv
}

fn backtest(csv: &str, flags: &[&str]) -> Ended {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, csv).unwrap();
    run(&[&["backtest", file.path().to_str().unwrap()], flags].concat())
}

#[test]
fn json_has_the_events_and_apart_from_them_the_findings() {
    let report = backtest(&history(), &["--format", "json"]).exits(0).json();
    let events = report["events"].as_array().unwrap();
    let fields =
        |n: usize| json!(["time", "target", "workload", "signal", "state", "since"].map(|key| &events[n][key]));
    assert_eq!(events.len(), 2);
    assert_eq!(
        fields(0),
        json!(["2026-01-05T01:03:00Z", "chat", "json-flat", "overhead", "regressed", "2026-01-05T01:00:00Z"])
    );
    assert_eq!(
        fields(1),
        json!(["2026-01-05T01:33:00Z", "chat", "json-flat", "overhead", "recovered", "2026-01-05T01:00:00Z"])
    );
    assert!((events[0]["change"].as_f64().unwrap() - 0.25).abs() < 1e-4);

    let finding = &report["findings"][0];
    assert_eq!(json!([finding["cause"], finding["resolved"]]), json!(["constraints_slower", "2026-01-05T01:33:00Z"]));
}

#[test]
fn the_table_says_what_happened() {
    let table = backtest(&history(), &[]).exits(0).stdout;
    for want in [
        "2026-01-05T01:03:00Z  regressed  overhead  2026-01-05T01:00:00Z  json-flat on chat: ",
        "constrained decoding is 25% slower (overhead 40%, normally 20%)",
        "2026-01-05T01:03:00Z to 2026-01-05T01:33:00Z, would page:",
        "1 regression in 120 rounds of 1 series.",
    ] {
        assert!(table.contains(want), "{want:?} is not in:\n{table}");
    }
}

#[test]
fn too_short_a_history_is_not_called_clean() {
    let short: String = history().split_inclusive('\n').take(10).collect();
    assert!(backtest(&short, &[]).exits(0).stdout.contains("1 series had too few rounds"));
}

#[test]
fn the_options_reach_the_detector() {
    let first = |flags: &[&str]| {
        backtest(&history(), &[&["--format", "json"], flags].concat()).exits(0).json()["events"][0]["time"].clone()
    };
    assert_eq!(first(&["--min-change", "0.3"]), json!(null));
    assert_eq!(first(&["--sensitivity", "high"]), json!("2026-01-05T01:02:00Z"));
    assert!(backtest(&history(), &["--min-change", "5"]).exits(2).stderr.contains("0.05 is 5%"));
}

#[test]
fn a_bad_row_is_named_and_no_half_result_is_printed() {
    let ended =
        backtest(&(history() + "2026-01-05T02:00:00Z,chat,json-flat,fast,40,0.1,0.1,4\n"), &["--format", "json"])
            .exits(2);
    assert!(ended.stderr.contains("line 122") && ended.stdout.is_empty(), "{ended:?}");
}

#[test]
fn names_that_look_alike_get_one_warning_with_both_lines() {
    let rows = |other| ["café", other, other].map(|name| format!("2026-01-05,{name},regex,50,40,,,\n")).concat();
    for other in ["Café", "cafe\u{301}", "ｃａｆé", "café."] {
        let log = backtest(&(HEADER.to_owned() + &rows(other)), &[]).exits(0).stderr;
        assert!(
            log.lines().count() == 1 && log.contains("line 3, column target") && log.contains("on line 2"),
            "{log}"
        );
    }
    assert_eq!(backtest(&(HEADER.to_owned() + &rows("cafes")), &[]).exits(0).stderr, "");
}

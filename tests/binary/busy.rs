//! The program beside a simulated engine whose other users stall every stream.

use serde_json::Value;

use crate::fixture::*;
use crate::support::{Server, eventually, run};

/// Its steps take 8 ms, and stalls about a third of the time.
fn busy(flags: &[&str]) -> Server {
    simulator(&[&["--itl-ms", "8", "--overhead", "0.2", "--arrivals", "5", "--prefill-ms", "60"], flags].concat())
}

#[test]
fn probe_gives_the_step_and_names_the_slow_field() {
    let server = busy(&["--slow-field", "email", "--slow-field-ms", "12"]);
    let report = run(&["probe", "--url", &server.url, "--workload", "json-flat", "--format", "json"]).exits(0).json();
    let workload = &report["workloads"][0];
    assert_near(&workload["control"]["step_seconds"], 0.008, 0.001);
    assert_near(&workload["control"]["stall_ratio"], 0.35, 0.25);
    let [low, high] = ["low", "high"].map(|end| workload["overhead_interval"][end].as_f64().unwrap());
    assert!(0.15 < low && high < 0.4, "{workload}");
    let place = &workload["fields"]["places"][0];
    assert_eq!((&place["path"], &place["keywords"]), (&"$.email".into(), &"maxLength 20".into()), "{workload}");
}

#[test]
fn compare_tells_two_busy_servers_apart_by_their_steps() {
    let (old, new) = (busy(&["--seed", "1"]), busy(&["--seed", "2"]));
    new.set("itl_ms=10");
    let flags = ["--rounds", "5", "--num-prompts", "2", "--output-len", "48", "--format", "json"];
    let comparison = run(&[&["compare", &old.url, &new.url], &flags[..]].concat()).exits(1).json();
    let step = comparison["figures"].as_array().unwrap().iter().find(|row| row["figure"] == "step_seconds").unwrap();
    assert_eq!(step["verdict"], "worse");
    assert_near(&step["change"], 0.25, 0.1);
}

#[test]
fn the_daemon_explains_a_regression_and_its_export_backtests_to_the_same_events() {
    let (server, folder) = (simulator(&["--itl-ms", "4", "--arrivals", "10", "--prefill-ms", "25"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, "").replace("max_tokens = 24", ""));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 40.0);
    server.set("slow_field=email&slow_field_ms=40");
    daemon.reaches("regression", &["signal=overhead"], 1.0);
    let told = "Where:    json-flat: $.email (maxLength 20) takes ";
    eventually("the field to be named", || daemon.command(&["explain"]).stdout.contains(told).then_some(()));
    let page = daemon.get("/metrics");
    assert!(sum(&page, "step_seconds", &["arm=control"]) < Some(0.005) && !page.contains("email"));
    assert!(sum(&page, "stall_ratio", &[]).is_some());
    assert_eq!(daemon.log().matches("keeps probes in flight").count(), 1);

    daemon.command(&["pause"]).exits(0);
    let csv = folder.write("r.csv", &run(&["history", "export", "--state-dir", &folder.path("state")]).exits(0).stdout);
    let alarms = |report: Value| -> Vec<[Value; 3]> {
        let events = report["events"].as_array().unwrap().iter().filter(|event| event["signal"] == "overhead");
        events.map(|event| ["time", "since", "message"].map(|key| event[key].clone())).collect()
    };
    let replayed = alarms(run(&["backtest", &csv, "--format", "json"]).exits(0).json());
    assert_eq!((replayed.len(), &replayed), (1, &alarms(daemon.json("/api/v1/events"))));
}

#[test]
fn the_default_schedule_rests_between_rounds_and_says_how_long_it_will() {
    let (server, folder) = (simulator(&["--itl-ms", "4"]), Folder::new());
    folder.write("c.toml", &format!("[targets.t]\nurl = '{}'\n", server.url));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 3.0);
    let rounds = daemon.json("/api/v1/rounds");
    let time =
        |index: usize| rounds["rounds"][index]["time"].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>();
    // A round has over 250 steps, so it takes a second, and twice that must pass before the next.
    assert!((time(2).unwrap() - time(0).unwrap()).as_seconds_f64() > 6.0, "{rounds}");
    assert!(daemon.metric("round_interval_seconds", &["workload=regex"]) > Some(60.0));
    assert!(!daemon.log().contains("keeps probes in flight"));
}

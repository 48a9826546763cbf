//! Bursts and recordings, on a simulator that hides its masks.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{Ended, Server, eventually, run};

/// Its steps are long beside the test machine's noise.
fn engine(flags: &[&str]) -> Server {
    let step: &[&str] = if flags.contains(&"--itl-ms") { &[] } else { &["--itl-ms", "10"] };
    simulator(&[&["--overhead", "0"], step, flags].concat())
}

fn probe(url: &str, flags: &[&str]) -> Ended {
    run(&[&["probe", "--url", url, "--workload", "json-flat", "--rounds", "1", "--max-tokens", "64"], flags].concat())
}

/// The workload's JSON. A starved prober gives no figures, and tries again.
pub fn measured(url: &str, flags: &[&str]) -> Value {
    eventually("a burst with figures", || {
        let found = probe(url, &[flags, &["--format", "json"]].concat()).json()["workloads"][0].take();
        found["batch"].is_object().then_some(found)
    })
}

#[test]
fn masks_that_a_lone_request_hides_show_in_a_burst() {
    let found = measured(&engine(&["--mask-ms", "1"]).url, &[]);
    assert_near(&found["overhead_ratio"], 0.0, 0.15);
    assert_near(&found["batch"]["mask_seconds"], 0.001, 0.000_3);
    assert_near(&found["batch"]["headroom_requests"], 10.0, 4.0);
}

#[test]
fn hidden_masks_get_a_bound_and_no_time() {
    let batch = &measured(&engine(&["--mask-ms", "0.02", "--itl-ms", "20"]).url, &[])["batch"];
    assert_eq!(json!([batch["size"], batch["mask_seconds"], batch["headroom_requests"]]), json!([64, null, null]));
    assert_near(&batch["mask_at_most_seconds"], 0.02 / 62.0, 0.000_1);
}

#[test]
fn a_burst_shrinks_to_the_slots_that_the_server_has() {
    let size = &measured(&engine(&["--slots", "24"]).url, &[])["batch"]["size"];
    assert!((16..24).contains(&size.as_u64().unwrap()), "{size}");
}

#[test]
fn without_a_burst_nothing_is_called_free() {
    let server = engine(&["--mask-ms", "1"]);
    for (flags, why) in [
        ("--concurrency 1", "fixed_concurrency"),
        ("--backend openai", "may_be_paid"),
        ("--backend openai --self-hosted", "load_unknown"),
    ] {
        let flags = Vec::from_iter(flags.split(' '));
        let found = probe(&server.url, &[&flags[..], &["--format", "json"]].concat()).exits(0).json();
        assert_eq!(json!([found["workloads"][0]["batch"], found["workloads"][0]["no_batch"]]), json!([null, why]));
        let said = probe(&server.url, &flags).stdout;
        assert!(said.contains("not measured") && !said.contains("free up to"), "{said}");
    }
    assert_eq!(server.json("/truth")["peak_running"], 1);
}

#[test]
fn a_target_with_prices_gets_no_burst_even_when_asked() {
    let (server, folder) = (engine(&[]), Folder::new());
    let keys = "prices = { million_input_tokens = 1, million_output_tokens = 2 }";
    let config = folder.write("c.toml", &(quick_config(&server.url, keys) + "concurrency = 'burst'"));
    let found = run(&["probe", "--config", &config, "--rounds", "1", "--format", "json"]).exits(0).json();
    assert_eq!(
        (&found["workloads"][0]["no_batch"], &server.json("/truth")["peak_running"]),
        (&json!("may_be_paid"), &json!(1))
    );
}

#[test]
fn plain_requests_that_a_constrained_batch_garbles_fail_the_probe() {
    let found = probe(&engine(&["--fault", "garbled"]).url, &["--format", "json"]).exits(1).json();
    assert!(found["workloads"][0]["batch_bad_answers"].as_f64() > Some(0.0), "{}", found["workloads"]);
}

#[test]
fn the_gate_fails_slower_masks_that_lone_requests_pass() {
    let (old, new) = (engine(&["--mask-ms", "0.02"]), engine(&["--mask-ms", "1"]));
    let gate = ["gate", &old.url, &new.url, "--workload", "json-flat", "--max-tokens", "40", "--margin", "30%"];
    let result = run(&[&gate[..], &["--format", "json"]].concat()).exits(1).json();
    let failed = |row: &Value| row["verdict"] == "fail" && row["figure"] == "batch_overhead_ratio";
    assert!(result["figures"].as_array().unwrap().iter().any(failed), "{result}");
    run(&[&gate[..], &["--concurrency", "2"]].concat()).exits(1);
    run(&[&gate[..], &["--concurrency", "1"]].concat()).exits(0);
}

#[test]
fn the_gate_does_not_pass_a_server_that_had_no_room_for_a_burst() {
    let (old, new) = (engine(&[]), engine(&["--slots", "2"]));
    let flags = ["--workload", "json-flat", "--max-tokens", "24", "--margin", "90%", "--within", "15s"];
    let said = run(&[&["gate", &old.url, &new.url], &flags[..]].concat()).exits(3).stdout;
    assert!(said.contains("too few more requests at once"), "{said}");
    // The old server had one pair of bursts and the growth before it, and none while there was nothing to compare.
    let truth = old.json("/truth");
    assert!(truth["requests"].as_u64() < Some(700), "{truth}");
}

#[test]
fn the_daemon_sends_no_burst_while_requests_wait() {
    let (server, folder) = (engine(&["--itl-ms", "20", "--waiting", "3"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.becomes("no_batch", &["reason=server_busy"], Some(1.0));
    assert_eq!((daemon.metric("batch_overhead_ratio", &[]), &server.json("/truth")["peak_running"]), (None, &json!(1)));
    server.set("waiting=0");
    daemon.becomes("batch_size", &[], Some(32.0));
    assert_eq!(server.json("/truth")["peak_running"], 32);
}

#[test]
fn the_daemon_pages_for_lost_headroom_and_keeps_the_rounds_that_showed_it() {
    let (server, folder) = (engine(&["--itl-ms", "6"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=batch_overhead"], Some(0.0));
    server.set("mask_ms=1");
    daemon.becomes("regression", &["signal=batch_overhead"], Some(1.0));
    assert_near(&daemon.metric("mask_headroom_requests", &[]).into(), 6.0, 3.0);
    let said = daemon.command(&["explain"]).exits(1).stdout;
    assert!(said.contains("outlast the forward pass above"), "{said}");

    let replayed = |file: std::fs::DirEntry| run(&["backtest", file.path().to_str().unwrap()]).stdout;
    eventually("a recording of the alarm", || {
        let mut files = std::fs::read_dir(folder.path("state/recordings")).ok()?;
        files.any(|file| replayed(file.unwrap()).contains("headroom")).then_some(())
    });
}

#[test]
fn a_recording_gives_the_same_figures_again_however_it_was_saved() {
    let (server, folder) = (engine(&["--mask-ms", "0.5"]), Folder::new());
    let live = measured(&server.url, &["--record", &folder.path("r.jsonl")]);
    let recorded = std::fs::read_to_string(folder.path("r.jsonl")).unwrap();
    let backtest = |text: &str| run(&["backtest", &folder.write("copy", text), "--format", "json"]);
    // What the round said is wiped, so the figures can only come from the gaps.
    let mut line: Value = serde_json::from_str(recorded.lines().last().unwrap()).unwrap();
    line["round"]["batch"]["mask_seconds"] = json!(9.0);
    line["round"]["control"]["step_seconds"] = json!(9.0);
    for text in [format!("{line}"), format!("\u{feff}\r\n{line}\r\n\r\n")] {
        let again = backtest(&text).exits(0).json()["estimates"][0].take();
        assert_near(&again["batch"]["mask_seconds"], live["batch"]["mask_seconds"].as_f64().unwrap(), 1e-5);
        assert_near(&again["control"]["step_seconds"], 0.01, 0.002);
    }

    let mut uneven = line.clone();
    uneven["turns"][0][0]["bytes"] = json!([1]);
    let (mut repeated, mut reply) = (line.clone(), line["turns"][0][0].clone());
    reply["text"] = Value::Null;
    repeated["turns"][0] = json!(vec![reply; 100]);
    repeated["turns"][0][0]["text"] = json!("a".repeat(1 << 20));
    let newer = line.to_string().replace("\"decodewatch_recording\":1", "\"decodewatch_recording\":2");
    for (bad, want) in [
        (uneven.to_string(), "differ in length"),
        (repeated.to_string(), "limit of 64 MiB"),
        (newer, "has format 2"),
        ("{\"round".into(), "not what"),
    ] {
        let said = backtest(&format!("{line}\n{bad}\n")).exits(2).stderr;
        assert!(said.contains("copy: line 2: ") && said.contains(want), "{said}");
    }
}

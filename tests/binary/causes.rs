//! Faults that need no baseline, what changed and who is hurt, from outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;

use crate::fixture::*;
use crate::scripted::{Script, Scripted, at_once};
use crate::support::{Server, eventually, run};

#[test]
fn failing_requests_page_with_the_servers_words() {
    let (server, folder) = (simulator(&["--fault", "error-500", "--error-text", "no such parser"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.becomes("finding", &["cause=requests_failing", "level=page"], Some(1.0));
    let said = daemon.command(&["explain"]).exits(1).stdout;
    let summary = said.lines().next().unwrap();
    assert!(["json-flat", "(server_error)", "no such parser"].iter().all(|words| summary.contains(words)), "{said}");
    server.set("fault=none");
    daemon.becomes("finding", &["cause=requests_failing"], None);
}

#[test]
fn a_server_that_comes_back_with_a_long_queue_is_overloaded_and_not_down() {
    let (address, folder) = (format!("127.0.0.1:{}", free_port()), Folder::new());
    folder.write("c.toml", &quick_config(&address, ""));
    let daemon = folder.daemon(&[]);
    daemon.becomes("target_up", &[], Some(0.0));
    let _server = Server::start(&["simulate", "--listen", &address, "--busy", "4", "--waiting", "111"]);
    daemon.becomes("finding", &["cause=overloaded", "level=page"], Some(1.0));
    assert_eq!(
        [daemon.metric("target_up", &[]), daemon.metric("server_waiting_requests", &[])],
        [Some(1.0), Some(111.0)]
    );
    let said = daemon.command(&["explain"]).exits(1).stdout;
    assert!(said.starts_with("On t, the server is overloaded: 111 requests wait while 4 run."), "{said}");
}

#[test]
fn a_restart_names_its_settings_and_users_are_counted_while_no_round_runs() {
    let (reads, start) = (Arc::new(AtomicU32::new(0)), chrono::Utc::now().timestamp());
    let server = Scripted::start(move |asked| {
        let page = || {
            let read = reads.fetch_add(1, Relaxed);
            let (start, caching) =
                if chrono::Utc::now().timestamp() < start + 25 { (start, "True") } else { (start + 25, "False") };
            format!(
                "process_start_time_seconds {start}\nvllm:num_requests_running 400\nvllm:num_requests_waiting 70\n\
                 vllm:cache_config_info{{enable_prefix_caching=\"{caching}\"}} 1\n\
                 vllm:time_to_first_token_seconds_sum {}\nvllm:time_to_first_token_seconds_count {read}\n",
                45 * read
            )
        };
        (asked.line == "GET /metrics").then(|| Script::of("text/plain", at_once(&[&page()])))
    });
    let folder = Folder::new();
    folder.write("c.toml", &quick_config(&server.url, "backend = 'vllm'\nmodel = 'm'"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("users_ttft_seconds", &[], Some(45.0));
    assert_eq!(daemon.metric("users_itl_seconds", &[]), None);
    let told = "On t, the server restarted; enable_prefix_caching went from True to False.";
    eventually("the event", || daemon.get("/api/v1/events").contains(told).then_some(()));
}

fn default_workloads(flags: &[&str]) -> Vec<Value> {
    let server = simulator(flags);
    let line = ["probe", "--url", &server.url, "--rounds", "1", "--concurrency", "1", "--format", "json"];
    Vec::from_iter(run(&line).json()["workloads"].as_array().unwrap().iter().skip(5).map(|of| of["workload"].clone()))
}

#[test]
fn the_default_probe_has_a_tool_where_tools_are_taken_and_an_open_prompt_where_the_server_speculates() {
    assert_eq!(default_workloads(&[]), ["tool-text"]);
    assert_eq!(default_workloads(&["--fault", "leaked-markup"]), ["tool-text"]);
    assert_eq!(default_workloads(&["--fault", "no-call", "--draft-acceptance", "0.8"]), ["json-open"]);
}

#[test]
fn the_gate_fails_arguments_that_are_newly_held_back_and_names_the_silence() {
    let [old, new] =
        [&[][..], &["--fault", "held-arguments"]].map(|fault| simulator(&[&["--itl-ms", "15"], fault].concat()));
    let said = run(&["gate", &old.url, &new.url, "--workload", "tool-text", "--concurrency", "1", "--margin", "50%"])
        .exits(1)
        .stdout;
    assert!(said.contains("worse in: longest silence of tool-text."), "{said}");
}

#[test]
fn the_gate_fails_a_fall_in_draft_acceptance_that_only_an_open_prompt_shows() {
    let [old, new] = ["0.85", "0.5"].map(|share| simulator(&["--itl-ms", "15", "--draft-acceptance", share]));
    let line =
        ["gate", &old.url, &new.url, "--workload", "json-flat,json-open", "--concurrency", "1", "--margin", "30%"];
    let said = run(&line).exits(1).stdout;
    assert!(said.contains("worse in: tokens a step of json-open."), "{said}");
}

//! The daemon when its own machine, files or operator get in the way.

use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::*;
use crate::scripted::{Script, Scripted, at_once};
use crate::support::{Server, eventually, program, run};

fn make_fifo(folder: &Folder, name: &str) {
    assert!(Command::new("mkfifo").arg(folder.path("fifo")).status().unwrap().success());
    std::fs::rename(folder.path("fifo"), folder.path(name)).unwrap();
}

/// A daemon under a limit of the shell's `ulimit`.
fn limited(folder: &Folder, limit: &str) -> Server {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit {limit} && exec \"$@\""), "sh", env!("CARGO_BIN_EXE_decodewatch")]);
    folder.daemon_through(&mut command, &[])
}

/// A daemon whose target `t` has a standing regression of overhead.
fn alarmed(server: &Server, folder: &Folder) -> Server {
    folder.write("c.toml", &quick_config(&server.url, "budget = { tokens_per_day = 100000000 }"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=overhead"], Some(0.0));
    server.set("overhead=0.8");
    daemon.becomes("finding", &["cause=constraints_slower"], Some(1.0));
    daemon
}

#[test]
fn an_alarm_outlives_its_targets_removal_and_an_acceptance_that_is_undone() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let daemon = alarmed(&server, &folder);
    let (config, is_paging) =
        (quick_config(&server.url, ""), || daemon.metric("finding", &["cause=constraints_slower"]).is_some());
    let is_red = || {
        run(&["report", "--state-dir", &folder.path("state"), "--target", "t"])
            .stdout
            .contains("Structured output regressed on")
    };
    folder.write("c.toml", &config.replace("targets.t", "targets.other"));
    eventually("the finding to end", || (!is_paging() && !is_red()).then_some(()));
    folder.write("c.toml", &config);
    eventually("the finding to return", || (is_paging() && is_red()).then_some(()));

    let accepted = daemon.command(&["baseline", "accept", "--reason", "a new\ngrammar engine"]).exits(0).stdout;
    assert!(accepted.contains("normally") && accepted.contains("constraints_slower") && !is_paging(), "{accepted}");
    assert!(daemon.get("/api/v1/events").contains(r#""reason":"a new grammar engine""#));
    assert!(daemon.command(&["baseline", "undo"]).exits(0).stdout.contains("is undone") && is_paging() && is_red());
    assert!(daemon.command(&["baseline", "undo"]).exits(2).stderr.contains("nothing there has an acceptance"));
}

#[test]
fn a_state_folder_that_is_mended_after_the_start_gives_back_its_alarms_pauses_and_spending() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let first = alarmed(&server, &folder);
    first.command(&["pause"]).exits(0);
    let spent = eventually("the last round to be charged", || {
        first.reaches("rounds_skipped_total", &["reason=paused"], 10.0);
        first.metric("budget_spent_tokens", &[])
    });
    drop(first);
    std::fs::rename(folder.path("state"), folder.path("away")).unwrap();
    std::os::unix::fs::symlink(folder.path("mount/state"), folder.path("state")).unwrap();

    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 3.0);
    std::fs::create_dir(folder.path("mount")).unwrap();
    std::fs::rename(folder.path("away"), folder.path("mount/state")).unwrap();
    for daemon in [Some(daemon), None] {
        let daemon = daemon.unwrap_or_else(|| folder.daemon(&[]));
        daemon.becomes("finding", &["cause=constraints_slower"], Some(1.0));
        daemon.reaches("rounds_skipped_total", &["reason=paused"], 10.0);
        assert!(daemon.metric("budget_spent_tokens", &[]) > Some(spent));
    }
}

#[test]
fn a_change_that_a_kill_would_undo_is_no_success() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let (server, folder) = (simulator(&[]), Folder::new());
    let daemon = alarmed(&server, &folder);
    let limit_files = |current| {
        prlimit(Pid::from_raw(daemon.id() as i32), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    };
    limit_files(Some(1));
    // The second acceptance changes nothing, and the first is still not stored.
    for command in [&["baseline", "accept"][..], &["baseline", "accept"], &["pause"]] {
        let said = daemon.command(command).exits(2).stderr;
        assert!(said.contains("a restart would undo it") && said.contains("ulimit -f"), "{said}");
    }
    limit_files(None);
    daemon.becomes("store_up", &[], Some(1.0));
    daemon.command(&["resume"]).exits(0);
    drop(daemon);
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 1.0);
    assert_eq!(daemon.metric("regression", &["signal=overhead"]), Some(0.0));
}

#[test]
fn a_limit_on_file_size_is_a_full_disk() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = limited(&folder, "-f 400");
    daemon.becomes("store_up", &[], Some(0.0));
    daemon.reaches("rounds_total", &[], daemon.metric("rounds_total", &[]).unwrap() + 3.0);
    assert!(daemon.log().contains("ulimit -f"), "{}", daemon.log());
}

#[test]
fn a_load_that_has_wrapped_round_is_absent() {
    let page = format!("vllm:num_requests_running 3\nvllm:num_requests_waiting {}\n", u64::MAX);
    let server = Scripted::start(move |asked| {
        (asked.line == "GET /metrics").then(|| Script::of("text/plain", at_once(&[&page])))
    });
    let folder = Folder::new();
    folder.write("c.toml", &quick_config(&server.url, "backend = 'vllm'\nmodel = 'm'"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("server_running_requests", &[], Some(3.0));
    assert_eq!(daemon.metric("server_waiting_requests", &[]), None);
}

#[test]
fn a_listed_replicas_load_is_read_from_that_replica() {
    let server = Scripted::start(move |asked| {
        (asked.line == "GET /metrics").then(|| Script::of("text/plain", at_once(&["vllm:num_requests_running 3\n"])))
    });
    let folder = Folder::new();
    folder.write("pods.yml", &format!("[{{targets: ['{}']}}]", server.url.trim_start_matches("http://")));
    folder
        .write("c.toml", &quick_config("http://127.0.0.1:1", "file_sd = ['pods.yml']\nbackend = 'vllm'\nmodel = 'm'"));
    folder.daemon(&[]).becomes("server_running_requests", &[], Some(3.0));
}

#[test]
fn an_empty_list_of_replicas_and_a_look_up_that_hangs_are_told() {
    let folder = Folder::new();
    folder.write("pods.yml", "[]");
    folder.write("c.toml", &quick_config("http://pods", "file_sd = ['pods.yml']"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("discovered_replicas", &[], Some(0.0));
    let said = daemon.command(&["explain"]).exits(1).stdout;
    assert!(said.contains("No replica of t was found") && !said.contains("no findings"), "{said}");
    daemon.command(&["pause", "--target", "t"]).exits(0);
    daemon.becomes("target_paused", &[], Some(1.0));
    make_fifo(&folder, "pods.yml");
    daemon.becomes("discovery_up", &[], Some(0.0));
    folder.write("pods.yml", "[]");
    daemon.becomes("discovery_up", &[], Some(1.0));
}

#[test]
fn a_key_file_that_hangs_stops_no_other_target_nor_a_reload_nor_the_exit() {
    let (server, folder) = (simulator(&[]), Folder::new());
    make_fifo(&folder, "key");
    let config = quick_config(&server.url, &format!("[targets.hung]\nurl = '{}'\napi_key_file = 'key'", server.url));
    folder.write("c.toml", &config);
    let mut daemon = folder.daemon(&[]);
    daemon.reaches("rounds_skipped_total", &["target=hung", "reason=not_ready"], 1.0);
    folder.write("c.toml", &config.replace("json-flat", "regex"));
    daemon.reaches("rounds_total", &["target=t", "workload=regex"], 3.0);
    assert!(daemon.command(&["explain"]).exits(1).stdout.contains("key did not answer"));
    folder.write("key", "mended");
    daemon.reaches("rounds_total", &["target=hung"], 1.0);
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn a_stderr_that_nobody_reads_stops_neither_probing_nor_the_exit() {
    let server = Scripted::posts(Script::json(400, json!({})));
    let folder = Folder::new();
    // Each request's line of the log holds this name, so the pipe is soon full.
    let config = quick_config(&server.url, "backend = 'vllm'\nmodel = 'm'")
        .replace("probes.p", &format!("probes.{}", "p".repeat(60)));
    let config = folder.write("c.toml", &config.replace("requests = 1", "requests = 20"));
    let mut command = program(&["run", "--config", &config, "--listen", "127.0.0.1:0", "--log-level", "debug"]);
    let mut child = command.args(["--state-dir", &folder.path("state")]).stderr(Stdio::piped()).spawn().unwrap();
    let is_probing = std::panic::catch_unwind(|| {
        eventually("more requests than a pipe has room to log", || (server.asked().len() > 1500).then_some(()))
    });
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(child.wait().unwrap().success() && is_probing.is_ok());
}

#[test]
fn too_few_descriptors_delay_rounds_and_blame_no_server() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let others: String = (1..80).map(|n| format!("[targets.t{n}]\nurl = '{}'\n", server.url)).collect();
    folder.write("c.toml", &quick_config(&server.url, &others).replace("150ms", "4s").replace("json-flat", "text"));
    let daemon = limited(&folder, "-n 64");
    let has_round = || daemon.get("/metrics").matches("decodewatch_last_round_timestamp_seconds{").count();
    eventually("a round on each", || (has_round() == 80).then_some(()));
    assert_eq!(daemon.metric("target_up", &[]), Some(80.0));

    // Connections to the routes take the rest.
    let address = daemon.url.trim_start_matches("http://");
    let idle: Vec<_> = (0..64).map(|_| std::net::TcpStream::connect(address).unwrap()).collect();
    eventually("a round to be skipped", || daemon.log().contains("prober_limit").then_some(()));
    drop(idle);
    daemon.reaches("rounds_skipped_total", &["reason=prober_limit"], 1.0);
    assert_eq!(
        (daemon.metric("requests_total", &["outcome=connect"]), daemon.metric("target_up", &[])),
        (Some(0.0), Some(80.0))
    );
}

#[test]
fn a_round_is_cut_short_only_by_a_change_to_its_own_requests_and_that_is_counted() {
    let (server, folder) = (simulator(&["--fault", "hang"]), Folder::new());
    let list = |zone| {
        folder.write("pods.yml", &json!([{ "targets": [&server.url[7..]], "labels": { "zone": zone } }]).to_string())
    };
    list("a");
    let config = quick_config("http://pods", "file_sd = ['pods.yml']") + "timeout = '10m'\n";
    folder.write("c.toml", &config);
    let daemon = folder.daemon(&[]);
    let mut requests = 0;
    let mut count = || {
        requests += server.json("/truth")["requests"].as_u64().unwrap();
        requests
    };
    eventually("the round to start", || (count() == 1).then_some(()));

    list("b");
    daemon.reaches("target_info", &["zone=b"], 1.0);
    folder.write("c.toml", &format!("{config}[targets.new]\nurl = 'http://127.0.0.1:{}'", free_port()));
    daemon.becomes("target_up", &["target=new"], Some(0.0));
    assert_eq!((count(), daemon.metric("rounds_skipped_total", &["reason=reconfigured"])), (1, Some(0.0)));
    std::fs::copy(folder.path("pods.yml"), folder.path("moved.yml")).unwrap();
    let config = config.replace("pods.yml", "moved.yml");
    folder.write("c.toml", &config);
    daemon.becomes("target_up", &["target=new"], None);
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(count(), 1, "the list was only renamed");
    folder.write("c.toml", &config.replace("max_tokens = 24", "max_tokens = 25"));
    daemon.becomes("rounds_skipped_total", &["reason=reconfigured"], Some(1.0));
}

#[test]
fn a_web_config_file_that_hangs_stops_no_route() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&["--web-config-file", &folder.write("web.yml", "{}")]);
    make_fifo(&folder, "web.yml");
    daemon.reaches("rounds_total", &[], 2.0);
    eventually("it to be told", || daemon.log().contains("web.yml did not answer").then_some(()));
}

#[test]
fn a_key_stays_masked_after_it_is_rotated_and_serves_while_its_file_is_gone() {
    let listing = json!({ "data": [{ "id": "for-the-first-key" }] });
    let server =
        Scripted::start(move |asked| (asked.line == "GET /v1/models").then(|| Script::json(200, listing.clone())));
    let folder = Folder::new();
    folder.write("key", "the-first-key");
    folder.write("c.toml", &quick_config(&server.url, "api_key_file = 'key'"));
    let daemon = limited(&folder, "-n 48");
    daemon.reaches("rounds_total", &[], 1.0);
    folder.write("key", "the-second-key");
    let is_sent = || server.asked().last().unwrap().headers.iter().any(|header| header.ends_with("the-second-key"));
    eventually("the new key", || is_sent().then_some(()));
    std::fs::remove_file(folder.path("key")).unwrap();
    daemon.reaches("rounds_total", &[], daemon.metric("rounds_total", &[]).unwrap() + 3.0);
    assert!(is_sent() && !(daemon.get("/metrics") + &daemon.log()).contains("the-first-key"));
}

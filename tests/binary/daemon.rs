//! The daemon's rounds, metrics and alarms.

use std::time::Duration;

use rustix::process::Signal;

use crate::fixture::*;
use crate::support::{Server, eventually, run, within};

#[test]
fn a_url_alone_gives_every_figure_within_the_series_budget() {
    let (server, folder) = (simulator(&["--itl-ms", "1"]), Folder::new());
    let mut daemon = Server::start(&[
        "run",
        "--url",
        &server.url,
        "--listen",
        "127.0.0.1:0",
        "--state-dir",
        &folder.path("s"),
        "--schedule",
        "2s",
    ]);
    assert_eq!(daemon.metric("requests_total", &["outcome=timeout"]), Some(0.0));
    for workload in ["json-flat", "json-nested", "json-union", "regex", "grammar", "tool-text"] {
        let series = format!("workload={workload}");
        for name in [
            "ttft_seconds_count",
            "tpot_seconds_count",
            "itl_seconds_count",
            "good_requests_total",
            "goodput_requests_per_second",
        ] {
            daemon.reaches(name, &[&series, "arm=constrained"], 1.0);
        }
        daemon.reaches("overhead_ratio", &[&series], 0.01);
    }
    let page = daemon.get("/metrics");
    assert_eq!(sum(&page, "target_info", &["backend=vllm", "model=simulated-model", "version=0.35"]), Some(1.0));
    assert_eq!((sum(&page, "constraint_enforced", &[]), sum(&page, "audio_rtf_count", &[])), (Some(4.0), None));
    assert!(page.lines().filter(|line| !line.starts_with('#')).count() < 2200);
    assert_eq!(daemon.get("/-/healthy") + &daemon.get("/-/ready"), "healthy\nready\n");
    assert_eq!(daemon.json("/api/v1/status")["targets"][0]["up"], true);
    assert_eq!(daemon.json("/api/v1/rounds?workload=regex&limit=1")["rounds"][0]["kind"], "regex");
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn speech_has_an_rtf_and_a_goodput() {
    let (server, folder) = (simulator(&["--mode", "speech", "--rtf", "0.02"]), Folder::new());
    folder.write(
        "c.toml",
        &format!("[targets.t]\nurl = '{}'\n[probes.p]\nschedule = '1s'\nslo = {{ rtf = 0.001 }}", server.url),
    );
    let daemon = folder.daemon(&[]);
    daemon.reaches("audio_rtf_count", &["workload=tts"], 1.0);
    assert_eq!(
        (daemon.metric("good_requests_total", &[]), daemon.metric("tpot_seconds_count", &[])),
        (Some(0.0), None)
    );
}

#[test]
fn a_target_that_is_down_is_a_metric_and_takes_its_figures_with_it() {
    let (address, folder) = (format!("127.0.0.1:{}", free_port()), Folder::new());
    folder.write("c.toml", &quick_config(&address, ""));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_skipped_total", &["reason=not_ready"], 5.0);
    assert_eq!((daemon.metric("target_up", &[]), daemon.log().matches("cannot connect").count()), (Some(0.0), 1));

    let server = Server::start(&["simulate", "--listen", &address, "--itl-ms", "2"]);
    daemon.reaches("decode_tokens_per_second", &[], 1.0);
    drop(server);
    daemon.reaches("requests_total", &["outcome=connect"], 1.0);
    daemon.becomes("target_up", &[], Some(0.0));
    assert_eq!((daemon.metric("overhead_ratio", &[]), daemon.metric("decode_tokens_per_second", &[])), (None, None));
    assert_eq!(daemon.metric("constraint_enforced", &[]), Some(1.0));
}

#[test]
fn a_hanging_target_delays_no_other_and_no_round_overlaps() {
    let (hanging, slow, folder) = (simulator(&["--fault", "hang"]), simulator(&["--ttft-ms", "200"]), Folder::new());
    folder.write(
        "c.toml",
        &format!(
            "[targets.hangs]\nurl = '{}'\n{}timeout = '1h'\nconcurrency = 1",
            hanging.url,
            quick_config(&slow.url, "")
        ),
    );
    let mut daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &["target=t"], 3.0);
    assert!(daemon.metric("rounds_skipped_total", &["target=t", "reason=overlap"]) >= Some(6.0));
    assert_eq!(
        (daemon.metric("rounds_total", &["target=hangs"]), &slow.json("/truth")["peak_running"]),
        (Some(0.0), &1.into())
    );
    daemon.signal(Signal::INT);
    assert_eq!(daemon.wait(), Some(0));
}

#[test]
fn a_stall_ends_at_its_own_deadline() {
    let (server, folder) = (simulator(&["--fault", "stall"]), Folder::new());
    folder.write("c.toml", &(quick_config(&server.url, "") + "timeout = '1h'\nstall_timeout = '200ms'"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("requests_total", &["outcome=timeout"], 1.0);
    assert_eq!(daemon.metric("ttft_seconds_count", &[]), Some(0.0));
}

#[test]
fn cron_lines_fire() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&["--schedule", "* * * * * *"]);
    daemon.reaches("rounds_total", &[], 3.0);
    assert_eq!(daemon.metric("round_interval_seconds", &[]), Some(1.0));
}

#[test]
fn an_alarm_survives_a_kill_and_ends_by_recovery_or_acceptance() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let mut daemon = folder.daemon(&[]);
    let overhead = &["signal=overhead"];
    daemon.becomes("signal_learning", overhead, Some(0.0));
    server.set("overhead=0.7&version=2");
    // Bursts can open the finding before lone requests alarm.
    daemon.becomes("regression", overhead, Some(1.0));
    daemon.reaches("finding", &["cause=constraints_slower"], 1.0);
    let rounds = daemon.metric("rounds_total", &[]).unwrap();
    daemon.signal(Signal::KILL);
    daemon.wait();
    assert!(
        run(&["history", "export", "--state-dir", &folder.path("state")]).exits(0).stdout.lines().count() as f64
            > rounds
    );

    let daemon = folder.daemon(&[]);
    assert_eq!(daemon.metric("regression", overhead), Some(1.0));
    let explained = daemon.command(&["explain"]).exits(1).stdout;
    assert!(explained.contains("REGRESSED") && explained.contains("Try:"), "{explained}");
    assert!(daemon.get("/api/v1/events").contains("\"regressed\""));
    server.set("overhead=0.2");
    daemon.becomes("regression", overhead, Some(0.0));

    server.set("overhead=0.7");
    daemon.becomes("regression", overhead, Some(1.0));
    daemon.command(&["baseline", "accept", "--target", "t"]).exits(0);
    assert_eq!(daemon.metric("regression", overhead), Some(0.0));
}

#[test]
fn a_lost_enforcement_is_noticed_explained_and_never_timed() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.becomes("constraint_enforced", &[], Some(1.0));
    server.set("enforce=false");
    daemon.reaches("finding", &["cause=not_enforced"], 1.0);
    let timed = daemon.metric("tpot_seconds_count", &["arm=constrained"]);
    daemon.reaches("conformance_checks_total", &["result=violated"], 5.0);
    assert_eq!(
        (daemon.metric("tpot_seconds_count", &["arm=constrained"]), daemon.metric("overhead_ratio", &[])),
        (timed, None)
    );
    let explained = daemon.command(&["explain"]).exits(1).stdout;
    assert!(
        explained.contains("Answer:") && explained.contains(&format!("curl -N '{}/v1/chat/completions'", server.url)),
        "{explained}"
    );
    server.set("enforce=true");
    daemon.becomes("constraint_enforced", &[], Some(1.0));
}

#[test]
fn a_round_during_which_the_prober_stood_still_is_discarded() {
    let (server, folder) = (simulator(&["--ttft-ms", "500"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    eventually("a discarded round", || {
        daemon.signal(Signal::STOP);
        std::thread::sleep(std::time::Duration::from_millis(1500));
        daemon.signal(Signal::CONT);
        std::thread::sleep(std::time::Duration::from_millis(300));
        daemon.metric("rounds_discarded_total", &[]).filter(|&count| count > 0.0)
    });
    let page = daemon.get("/metrics");
    assert_eq!(sum(&page, "ttft_seconds_bucket", &["le=1\""]), sum(&page, "ttft_seconds_count", &[]));
}

#[test]
fn a_failure_that_begins_after_a_discarded_round_is_logged_once() {
    let (server, folder) = (simulator(&["--ttft-ms", "300"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.reaches("requests_total", &["outcome=ok"], 1.0);
    server.json("/truth");
    eventually("a request in flight", || (server.json("/truth")["peak_running"] == 1).then_some(()));
    daemon.signal(Signal::STOP);
    server.set("fault=error-500&error_text=broken");
    std::thread::sleep(std::time::Duration::from_millis(500));
    daemon.signal(Signal::CONT);
    daemon.reaches("requests_total", &["outcome=server_error"], 6.0);
    assert_eq!(daemon.log().matches("json-flat on t: HTTP 500: broken").count(), 1, "{}", daemon.log());
}

#[test]
fn the_servers_load_and_its_gpus_are_read() {
    let page = "DCGM_FI_PROF_SM_ACTIVE{gpu=\"0\"} 0.25\nDCGM_FI_PROF_SM_ACTIVE{gpu=\"1\"} 0.75\n";
    let dcgm = crate::scripted::Scripted::start(move |_| {
        Some(crate::scripted::Script::of("text/plain", vec![(0, page.into())]))
    });
    let (server, folder) = (simulator(&["--busy", "7", "--waiting", "2"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, &format!("dcgm_url = '{}/metrics'", dcgm.url)));
    let daemon = folder.daemon(&[]);
    for (name, value) in [("server_running_requests", 7.0), ("server_waiting_requests", 2.0), ("server_gpu_ratio", 0.5)]
    {
        daemon.becomes(name, &[], Some(value));
    }
}

#[test]
fn probing_goes_on_without_a_store_but_not_beside_another_daemon() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let config = folder.write("c.toml", &quick_config(&server.url, ""));
    folder.write("state", "a file where the folder should be");
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 2.0);
    assert_eq!(
        (daemon.metric("store_up", &[]), &daemon.json("/api/v1/rounds")["rounds"][0]["target"]),
        (Some(0.0), &"t".into())
    );

    std::fs::remove_file(folder.path("state")).unwrap();
    daemon.becomes("store_up", &[], Some(1.0));
    let second =
        run(&["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &folder.path("state")]).exits(2);
    assert!(second.stderr.contains("another"), "{second:?}");
}

#[test]
fn the_demo_catches_a_regression_and_says_that_it_is_simulated() {
    let demo = Server::start(&["demo", "--listen", "127.0.0.1:0"]);
    assert_eq!(demo.metric("build_info", &["simulated=true"]), Some(1.0));
    let finding = &["target=chat-west", "cause=constraints_slower"];
    // Its story repeats every 90 s, and a starved prober gets no figures from a burst.
    let becomes = |value| {
        within(Duration::from_secs(300), "the finding", || (demo.metric("finding", finding) == value).then_some(()))
    };
    becomes(Some(1.0));
    let said = demo.command(&["explain"]).exits(1).stdout;
    assert!(said.contains("simulated") && said.contains("outlast the forward pass"), "{said}");
    becomes(None);
}

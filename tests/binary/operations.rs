//! The daemon in production: budgets, pauses, reloads, secrets, routes and replicas.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::*;
use crate::scripted::{Script, Scripted};
use crate::support::{Server, eventually, program, run, send};

/// Waits for more skipped rounds, during which the server must be asked for nothing.
#[track_caller]
fn assert_left_alone(daemon: &Server, server: &Server, reason: &str) {
    let reason = &[&*format!("reason={reason}")];
    let skipped = daemon.reaches("rounds_skipped_total", reason, 1.0);
    server.json("/truth");
    daemon.reaches("rounds_skipped_total", reason, skipped + 3.0);
    assert_eq!(server.json("/truth")["requests"], 0);
}

#[test]
fn a_budget_is_paced_and_kept_across_a_restart() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, "budget = { tokens_per_day = 3000 }"));
    let daemon = folder.daemon(&[]);
    assert_left_alone(&daemon, &server, "paced");
    assert!(daemon.metric("round_interval_seconds", &[]) > Some(3600.0));
    let spent = daemon.metric("input_tokens_total", &[]).unwrap() + daemon.metric("output_tokens_total", &[]).unwrap();
    assert!((200.0..=1000.0).contains(&spent), "{spent}");
    drop(daemon);

    folder.write("c.toml", &quick_config(&server.url, &format!("budget = {{ tokens_per_day = {spent} }}")));
    let daemon = folder.daemon(&[]);
    assert_left_alone(&daemon, &server, "budget");
    assert_eq!(
        (daemon.metric("rounds_total", &[]), daemon.metric("budget_spent_tokens", &[])),
        (Some(0.0), Some(spent))
    );
}

#[test]
#[ignore = "needs libfaketime"]
fn a_step_of_the_clock_neither_fills_a_budget_nor_ends_a_pause_but_midnight_fills_it() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let keys = format!("budget = {{ tokens_per_day = 3000 }}\n[targets.paused]\nurl = '{}'", server.url);
    let config = folder.write("c.toml", &quick_config(&server.url, &keys));
    let midnight = 86_400 - chrono::Utc::now().timestamp() % 86_400;
    let set_clock = |after_midnight: i64| folder.write("clock", &format!("{:+}", midnight + after_midnight));
    let libraries =
        std::fs::read_dir("/usr/lib").unwrap().map(|dir| dir.unwrap().path().join("faketime/libfaketimeMT.so.1"));
    let mut command =
        program(&["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &folder.path("state")]);
    command.env("LD_PRELOAD", libraries.into_iter().find(|library| library.exists()).expect("libfaketime"));
    command.env("FAKETIME_TIMESTAMP_FILE", set_clock(-300));
    command.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")));
    let daemon = Server::spawn(&mut command);
    daemon.command(&["pause", "--target", "paused", "--for", "5m"]).exits(0);
    let mut skipped = daemon.reaches("rounds_skipped_total", &["reason=paced"], 1.0);
    let rounds = daemon.metric("rounds_total", &["target=t"]).unwrap();

    let mut dwell = |after_midnight| {
        set_clock(after_midnight);
        skipped = daemon.reaches("rounds_skipped_total", &["reason=paced"], skipped + 15.0);
    };
    [2 * 86_400, -300, -400 * 86_400, -300].into_iter().for_each(&mut dwell);
    let state = (daemon.metric("rounds_total", &["target=t"]), daemon.metric("target_paused", &["target=paused"]));
    assert_eq!(state, (Some(rounds), Some(1.0)));

    // Steps as small as these are believed.
    [-250, -200, -150, -100, -50, 0, 50].into_iter().for_each(&mut dwell);
    daemon.reaches("rounds_total", &["target=t"], rounds + 1.0);
    set_clock(86_400);
    daemon.command(&["pause", "--target", "paused", "--for", "3s"]).exits(0);
    set_clock(50);
    daemon.becomes("target_paused", &["target=paused"], Some(0.0));
}

#[test]
fn requests_in_flight_are_capped_over_all_targets() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let others: String = ["a", "b"].map(|name| format!("[targets.{name}]\nurl = '{}'\n", server.url)).concat();
    folder
        .write("c.toml", &format!("budget = {{ requests_in_flight = 1 }}\n{others}{}", quick_config(&server.url, "")));
    let daemon = folder.daemon(&[]);
    for target in ["target=a", "target=b", "target=t"] {
        daemon.reaches("rounds_total", &[target], 2.0);
    }
    assert_eq!(server.json("/truth")["peak_running"], 1);
}

#[test]
fn retry_after_is_honoured() {
    let (server, folder) = (Scripted::posts(Script::json(429, json!({})).header("retry-after", "600")), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, "backend = 'generic'\nmodel = 'm'"));
    folder.daemon(&[]).reaches("rounds_skipped_total", &["reason=backoff"], 10.0);
    assert_eq!(server.asked().iter().filter(|asked| asked.line.starts_with("POST")).count(), 1);
}

#[test]
fn retry_after_is_honoured_before_the_workloads_are_chosen() {
    let (server, folder) = (Scripted::posts(Script::json(503, json!({})).header("retry-after", "600")), Folder::new());
    folder.write("c.toml", &format!("[targets.t]\nurl = '{}'\nbackend = 'generic'\nmodel = 'm'", server.url));
    folder.daemon(&["--schedule", "200ms"]).reaches("rounds_skipped_total", &["reason=backoff"], 10.0);
    assert_eq!(server.asked().iter().filter(|asked| asked.line.starts_with("POST")).count(), 1);
}

#[test]
fn a_speech_server_keeps_its_series_through_a_bad_start_and_a_new_label() {
    let (server, folder) = (simulator(&["--mode", "speech", "--rtf", "0.01", "--fault", "error-500"]), Folder::new());
    let config =
        |team| folder.write("c.toml", &format!("[targets.t]\nurl = '{}'\nlabels = {{ team = '{team}' }}", server.url));
    config("a");
    let daemon = folder.daemon(&["--schedule", "300ms"]);
    daemon.reaches("requests_total", &["outcome=server_error"], 1.0);
    server.set("fault=none");
    let rounds = daemon.reaches("rounds_total", &["workload=tts"], 15.0);
    config("b");
    daemon.reaches("target_info", &["team=b"], 1.0);
    assert!(daemon.metric("rounds_total", &["workload=tts"]) >= Some(rounds));
}

#[test]
fn a_reload_reaches_replicas_that_cannot_be_looked_up() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let pods = folder.write("pods.yml", &format!("- targets: ['{}']", server.url.trim_start_matches("http://")));
    folder.write("c.toml", &quick_config("http://pods/wrong", "model = 'simulated-model'\nfile_sd = ['pods.yml']"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("requests_total", &["outcome=rejected"], 1.0);
    std::fs::remove_file(pods).unwrap();
    // A header that names the model must not get the name redacted.
    folder.write(
        "c.toml",
        &quick_config("http://pods", "headers = { x-model = 'simulated-model' }\nfile_sd = ['pods.yml']"),
    );
    daemon.reaches("requests_total", &["outcome=ok"], 1.0);
}

#[test]
fn a_deep_queue_is_given_way_to_and_still_reported() {
    let (server, folder) = (simulator(&["--waiting", "500"]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    assert_left_alone(&daemon, &server, "queue");
    assert_eq!(daemon.metric("server_waiting_requests", &[]), Some(500.0));
    server.set("waiting=0");
    daemon.reaches("rounds_total", &[], 1.0);
}

#[test]
fn a_pause_lasts_until_its_end_or_a_resume_even_across_a_restart() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    folder.daemon(&[]).command(&["pause"]).exits(0);
    let daemon = folder.daemon(&[]);
    assert_left_alone(&daemon, &server, "paused");
    assert!(daemon.command(&["resume", "--target", "x"]).exits(2).stderr.contains("there is no target \"x\""));
    daemon.command(&["resume"]).exits(0);
    daemon.reaches("rounds_total", &[], 1.0);
    assert!(daemon.command(&["pause", "--target", "t", "--for", "1s"]).exits(0).stdout.starts_with("Paused t until 2"));
    daemon.becomes("target_paused", &[], Some(0.0));
}

#[test]
fn a_reload_touches_only_what_changed() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let kept = quick_config(&server.url, "labels = { team = 'search' }");
    // The link is swapped as Kubernetes swaps a ConfigMap's.
    let swap = |name: &str, text: &str| {
        std::os::unix::fs::symlink(folder.write(name, text), folder.path("link")).unwrap();
        std::fs::rename(folder.path("link"), folder.path("c.toml")).unwrap();
    };
    swap("1", &format!("{kept}[probes.old]\nworkloads = ['regex']"));
    let daemon = folder.daemon(&[]);
    let rounds = daemon.reaches("rounds_total", &["probe=p"], 20.0);

    swap("2", &format!("{kept}shedule = 1"));
    daemon.becomes("config_last_reload_successful", &[], Some(0.0));
    assert!(daemon.metric("rounds_total", &["probe=old"]).is_some());

    swap("3", &format!("{kept}[probes.new]\nworkloads = ['text']"));
    daemon.signal(Signal::HUP);
    daemon.becomes("rounds_total", &["probe=old"], None);
    let page = daemon.get("/metrics");
    assert!(
        sum(&page, "rounds_total", &["probe=p"]) >= Some(rounds)
            && sum(&page, "rounds_total", &["probe=new"]).is_some()
    );
    assert!(sum(&page, "signal_level", &["probe=p"]).is_some() && !page.contains("probe=\"old\""));
    assert_eq!(sum(&page, "target_info", &["team=search"]), Some(1.0));
    daemon.becomes("config_last_reload_successful", &[], Some(1.0));
}

#[test]
fn a_reload_that_changes_the_route_changes_what_is_supported() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let config = |api| {
        folder.write("c.toml", &quick_config(&server.url, &format!("api = '{api}'")).replace("json-flat", "tool-call"))
    };
    config("completions");
    let daemon = folder.daemon(&[]);
    daemon.becomes("workload_unsupported", &[], Some(1.0));
    config("chat");
    daemon.reaches("requests_total", &["outcome=ok"], 1.0);
    config("completions");
    daemon.becomes("workload_unsupported", &[], Some(1.0));
}

#[test]
fn a_line_of_traffic_that_the_server_cannot_take_is_passed_over() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let lines = [json!({ "messages": [{ "role": "user", "content": "p" }] }), json!({ "prompt": "p" })];
    folder.write("own.jsonl", &lines.map(|line| format!("{line}\n")).concat());
    let probe = quick_config(&server.url, "api = 'completions'").replace("json-flat", "own");
    folder.write("c.toml", &format!("{probe}[workloads.own]\nrequests_file = 'own.jsonl'"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 3.0);
    assert_eq!(daemon.log().matches("skipping requests").count(), 1, "{}", daemon.log());

    let probed = run(&["probe", "--config", &folder.path("c.toml"), "--rounds", "3", "--format", "json"]).exits(0);
    assert_eq!(probed.json()["rounds"].as_array().unwrap().len(), 3);
    assert!(probed.stderr.contains("skipping requests"), "{}", probed.stderr);
}

#[test]
fn a_rotated_key_is_read_again() {
    let (server, folder) = (simulator(&["--api-key", "second-key"]), Folder::new());
    folder.write("key", "first-key\n");
    folder.write("c.toml", &quick_config(&server.url, "api_key_file = 'key'"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("requests_total", &["outcome=auth"], 1.0);
    folder.write("key", "second-key\r\n");
    daemon.reaches("requests_total", &["outcome=ok"], 1.0);
}

#[test]
fn routes_that_change_things_refuse_browsers_and_typos() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&["--schedule", "1h"]);
    let url = |route: &str| format!("{}{route}", daemon.url);
    for route in ["/api/v1/pause", "/api/v1/resume", "/api/v1/accept", "/api/v1/undo", "/api/v1/run", "/-/reload"] {
        assert_eq!(send(|client| client.post(url(route)).header("origin", "http://example.com")).unwrap().status, 403);
        assert_eq!(send(|client| client.get(url(route))).unwrap().status, 405);
    }
    assert_eq!(send(|client| client.post(url("/api/v1/pause?traget=t"))).unwrap().status, 400);
    daemon.reaches("rounds_total", &[], 1.0);
    assert_eq!(send(|client| client.post(url("/api/v1/run?target=t"))).unwrap().status, 200);
    daemon.reaches("rounds_total", &[], 2.0);
}

#[test]
fn idle_connections_lock_no_scraper_out_and_gzip_is_offered() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    let _idle: Vec<_> =
        (0..300).map(|_| std::net::TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap()).collect();
    let reply =
        send(|client| client.get(format!("{}/metrics", daemon.url)).header("accept-encoding", "br, gzip;q=0.5"))
            .unwrap();
    let mut page = String::new();
    flate2::read::GzDecoder::new(&reply.body[..]).read_to_string(&mut page).unwrap();
    assert_eq!(sum(&page, "build_info", &[]), Some(1.0));
}

#[test]
fn the_web_config_file_adds_tls_client_certificates_and_passwords() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let tls = |name: &str| format!("{}/tests/fixtures/tls/{name}.pem", env!("CARGO_MANIFEST_DIR"));
    let (ca, cert, key) = (tls("ca"), tls("cert"), tls("key"));
    let web = |password| {
        let settings = json!({ "cert_file": cert, "key_file": key, "client_ca_file": ca, "client_auth_type": "RequireAndVerifyClientCert" });
        folder.write("web.yml", &json!({ "tls_server_config": settings, "basic_auth_users": { "sre": bcrypt::hash(password, 4).unwrap() } }).to_string())
    };
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&["--web-config-file", &web("first")]);
    let resume = |password: &str, flags: &[&str]| {
        let url = daemon.url.replace("://", &format!("://sre:{password}@"));
        run(&[&["resume", "--daemon", &url, "--ca-file", &ca], flags].concat())
    };
    let identity = ["--cert-file", &cert, "--key-file", &key];
    resume("first", &identity).exits(0);
    resume("first", &[]).exits(2);
    web("second");
    assert!(resume("first", &identity).exits(2).stderr.contains("401"));
    resume("second", &identity).exits(0);
}

fn replicas(daemon: &Server) -> Vec<String> {
    let status = daemon.json("/api/v1/status");
    status["targets"].as_array().unwrap().iter().map(|target| target["replica"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn three_shards_take_each_replica_once_and_follow_the_list() {
    // A failed request is a probe too, and costs a test machine little.
    let closed = free_port();
    let names = |range: std::ops::Range<u32>| {
        range.map(|n| format!("127.0.{}.{}:{closed}", n / 200, n % 200 + 1)).collect::<BTreeSet<_>>()
    };
    let lists = Folder::new();
    let list = |names: &BTreeSet<String>| {
        lists.write("a.json", &json!([{ "targets": names, "labels": { "zone": "z", "__meta_x": "y" } }]).to_string())
    };
    list(&names(0..300));
    let folders = [0, 1, 2].map(|index| (index, Folder::new()));
    let shards = folders.each_ref().map(|(index, folder)| {
        folder.write(
            "c.toml",
            &quick_config(
                "http://pods",
                &format!("backend = 'generic'\nmodel = 'm'\nfile_sd = ['{}']", lists.path("*.json")),
            ),
        );
        folder.daemon(&["--shard", &format!("{index}/3"), "--schedule", "3s", "--log-level", "info"])
    });
    let settles_on = |want: BTreeSet<String>| {
        eventually("the shards to follow", || {
            let mut probed: Vec<String> = shards.iter().flat_map(replicas).collect();
            probed.sort();
            probed.iter().eq(&want).then_some(())
        });
    };
    settles_on(names(0..300));
    for shard in &shards {
        let count = replicas(shard).len();
        assert!((70..130).contains(&count), "{count}");
        eventually("a round on each", || {
            (shard.get("/metrics").matches("decodewatch_last_round_timestamp_seconds{").count() == count).then_some(())
        });
    }
    list(&names(290..320));
    settles_on(names(290..320));
    assert_eq!(shards.iter().filter_map(|shard| shard.metric("target_info", &["zone=z"])).sum::<f64>(), 30.0);
    assert!(shards.iter().all(|shard| !shard.get("/metrics").contains("127.0.0.")));

    lists.write("a.json", "[{\"targets\": ");
    shards.iter().for_each(|shard| shard.becomes("discovery_up", &[], Some(0.0)));
    settles_on(names(290..320));
}

#[test]
fn a_replica_that_is_found_by_name_is_probed_at_its_address() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url.replace("127.0.0.1", "localhost"), "discover_dns = true"));
    folder.daemon(&[]).reaches("decode_tokens_per_second", &[&server.url.replace("http://", "replica=")], 1.0);
}

#[test]
fn a_slower_rollout_alarms_instead_of_being_learned_even_across_a_restart() {
    let (old, new, folder) = (simulator(&[]), simulator(&["--overhead", "0.7"]), Folder::new());
    let list =
        |pod: &Server| folder.write("pods.yml", &format!("- targets: ['{}']", pod.url.trim_start_matches("http://")));
    list(&old);
    folder.write("c.toml", &quick_config("http://pods", "file_sd = ['pods.yml']"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=overhead"], Some(0.0));
    folder.write("pods.yml", "[]");
    daemon.becomes("discovered_replicas", &[], Some(0.0));
    drop(daemon);

    let daemon = folder.daemon(&[]);
    list(&new);
    daemon.becomes("regression", &[&new.url.replace("http://", "replica="), "signal=overhead"], Some(1.0));
}

#[test]
fn systemd_is_told_and_kubernetes_variables_do_no_harm() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let socket = UnixDatagram::bind(folder.path("notify")).unwrap();
    socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let mut command = program(&["run", "--url", &server.url, "--listen", "127.0.0.1:0", "--log-format", "json"]);
    command.envs([
        ("NOTIFY_SOCKET", folder.path("notify")),
        ("STATE_DIRECTORY", folder.path("state")),
        ("WATCHDOG_USEC", "9000000".into()),
    ]);
    command.envs(
        ["PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_9847_TCP_PROTO"]
            .map(|name| (format!("DECODEWATCH_{name}"), "tcp://192.0.2.1:9847")),
    );
    let daemon = Server::spawn(&mut command);
    let hears = |word: &str| {
        let mut message = [0; 256];
        eventually(word, || {
            String::from_utf8_lossy(socket.recv(&mut message).map(|length| &message[..length]).unwrap())
                .contains(word)
                .then_some(())
        });
    };
    hears("READY=1");
    hears("WATCHDOG=1");
    daemon.signal(Signal::HUP);
    hears("RELOADING=1\nMONOTONIC_USEC=");
    hears("READY=1");
    daemon.signal(Signal::TERM);
    hears("STOPPING=1");
    assert!(serde_json::from_str::<serde_json::Value>(daemon.log().lines().next().unwrap()).is_ok());
}

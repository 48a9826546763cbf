//! Who may change things, and who sees what of a traffic file.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::fixture::*;
use crate::scripted::{Asked, DONE, Script, Scripted, at_once, content, finish};
use crate::support::{Reply, Server, eventually, run, send};

const ROUTES: [&str; 5] = ["/", "/metrics", "/api/v1/status", "/api/v1/rounds", "/api/v1/events"];

fn get_with(daemon: &Server, route: &str, (name, value): (&str, &str)) -> Reply {
    send(|client| client.get(format!("{}{route}", daemon.url)).header(name, value)).unwrap()
}

/// The status of a POST from this address of the machine.
fn post_from(address: [u8; 4], daemon: &Server, route: &str) -> u16 {
    crate::support::send_from(Some(address.into()), |client| client.post(format!("{}{route}", daemon.url)))
        .unwrap()
        .status
}

#[test]
fn a_caller_behind_a_proxy_or_a_mesh_changes_nothing() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    for route in ["/api/v1/pause", "/api/v1/accept", "/api/v1/import", "/-/reload"] {
        assert_eq!(post_from([127, 0, 0, 6], &daemon, route), 403, "{route}");
        let refused = send(|client| client.post(format!("{}{route}", daemon.url)).header("via", "1.1 proxy")).unwrap();
        assert!(refused.status == 403 && refused.text().contains("the header via"), "{}", refused.text());
    }
    assert!(daemon.json("/api/v1/status")["targets"][0]["pause"].is_null());
    assert_eq!(post_from([127, 0, 0, 1], &daemon, "/api/v1/pause"), 200);
}

#[test]
fn a_daemon_on_loopback_answers_no_page_of_another_site() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    for route in ROUTES {
        let status = |header| get_with(&daemon, route, header).status;
        let headers = [("host", "rebound.example"), ("origin", "http://other.example"), ("host", "localhost:1")];
        assert_eq!(headers.map(status), [403, 403, 200], "{route}");
    }
    assert_eq!(get_with(&daemon, "/-/healthy", ("host", "rebound.example")).status, 200);
}

/// Probes one line of a traffic file until it has failed, with a state folder that all may enter.
fn failing_traffic(server: &Scripted, folder: &Folder) -> Server {
    let line = json!({ "prompt": "My card is CUSTOMER-card.", "user": "CUSTOMER", "request_id": "CUSTOMER-7", "regex": "[0-9]+" });
    folder.write("traffic.jsonl", &format!("\n{line}\n"));
    folder.write(
        "c.toml",
        &format!(
            "[targets.t]\nurl = '{}'\nbackend = 'vllm'\nmodel = 'm'\n[workloads.own]\nrequests_file = 'traffic.jsonl'\n\
             [probes.p]\nworkloads = ['own']\nschedule = '200ms'\nverify_enforcement = false",
            server.url
        ),
    );
    std::fs::create_dir_all(folder.path("state")).unwrap();
    std::fs::set_permissions(folder.path("state"), PermissionsExt::from_mode(0o755)).unwrap();
    let daemon = folder.daemon(&["--log-level", "debug"]);
    eventually("a failure", || daemon.get("/api/v1/status").contains("--line 2").then_some(()));
    daemon
}

#[test]
fn a_customers_request_and_its_answer_reach_only_a_local_caller() {
    let echo_as_error = |status| {
        move |asked: &Asked| {
            Script::json(status, json!({ "error": asked.body.to_string() }))
                .header("x-request-id", "chatcmpl-CUSTOMER-7")
        }
    };
    let echo_as_answer =
        |asked: &Asked| Script::events(at_once(&[&content(&asked.body.to_string()), &finish("stop"), DONE]));
    type Echo = Box<dyn Fn(&Asked) -> Script + Send + Sync>;
    for echo in [Box::new(echo_as_error(400)) as Echo, Box::new(echo_as_error(503)), Box::new(echo_as_answer)] {
        let (server, folder) =
            (Scripted::start(move |asked| asked.line.starts_with("POST").then(|| echo(asked))), Folder::new());
        let daemon = failing_traffic(&server, &folder);

        let mut shown = ROUTES.map(|route| get_with(&daemon, route, ("x-forwarded-for", "192.0.2.1")).text()).to_vec();
        assert!([0, 2, 3].iter().all(|&route| shown[route].contains("traffic.jsonl: line 2")), "{shown:?}");
        let stored = std::fs::read_dir(folder.path("state")).unwrap().map(|file| std::fs::read(file.unwrap().path()));
        shown.extend(stored.map(|bytes| String::from_utf8_lossy(&bytes.unwrap()).into_owned()));
        shown.push(daemon.log());
        shown.iter().for_each(|text| assert!(!text.contains("CUSTOMER"), "{text:.3000}"));

        assert!(daemon.get("/").contains("CUSTOMER"));
        let failure = daemon.json("/api/v1/status")["targets"][0]["series"][0]["last_failure"].take();
        let repeat = failure["curl"].as_str().unwrap().split(' ').skip(1).collect::<Vec<_>>();
        assert!(
            !repeat.concat().contains("CUSTOMER") && run(&repeat).exits(1).stdout.contains("CUSTOMER"),
            "{repeat:?}"
        );
    }
}

#[test]
fn a_line_that_is_not_sent_cannot_be_repeated() {
    let (server, folder) = (Scripted::posts(Script::json(500, json!({}))), Folder::new());
    drop(failing_traffic(&server, &folder));
    let said = run(&["probe", "--config", &folder.path("c.toml"), "--line", "1"]).exits(2).stderr;
    assert!(said.contains("no chosen workload sends a line 1"), "{said}");
}

#[test]
fn every_file_is_for_its_owner_alone_and_so_become_those_of_an_earlier_version() {
    let (server, folder) = (Scripted::posts(Script::json(500, json!({}))), Folder::new());
    let state = || std::fs::read_dir(folder.path("state")).unwrap().map(|file| file.unwrap().path());
    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    for _ in 0..2 {
        let daemon = failing_traffic(&server, &folder);
        assert_eq!(Vec::from_iter(state().map(mode)), [0o600; 4]);
        drop(daemon);
        state().for_each(|file| std::fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap());
    }
    for (command, file) in [(&["history", "export"][..], "rounds.csv"), (&["report"], "report.html")] {
        run(&[command, &["--state-dir", &folder.path("state"), "--output", &folder.path(file)]].concat()).exits(0);
        assert_eq!(mode(folder.path(file).into()), 0o600, "{file}");
    }
}

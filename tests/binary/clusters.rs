//! Meshes, services that scale to zero, IPv6 and traces.

use std::net::TcpStream;

use serde_json::json;

use crate::fixture::*;
use crate::gateways::copy;
use crate::scripted::{Script, Scripted};
use crate::support::{Server, eventually, run};

fn behind(headers: &'static [(&'static str, &'static str)]) -> Scripted {
    Scripted::start(move |asked| {
        let listing = Script::json(200, json!({ "data": [{ "id": "m" }] }));
        let reply = if asked.line.starts_with("POST") { copy(&asked.body) } else { listing };
        Some(headers.iter().fold(reply, |reply, (name, value)| reply.header(name, value)))
    })
}

#[test]
fn a_replica_whose_replies_come_through_a_mesh_is_not_probed() {
    const OUTBOUND: &[(&str, &str)] = &[("server", "envoy"), ("x-envoy-upstream-service-time", "3")];
    const INBOUND: &[(&str, &str)] = &[("server", "istio-envoy"), ("x-envoy-decorator-operation", "chat:8000/*")];
    for (headers, keys, is_probed) in [
        (OUTBOUND, "discover_dns = true", false),
        (OUTBOUND, "discover_dns = true\nmesh_keeps_address = true", true),
        (OUTBOUND, "", true),
        (INBOUND, "discover_dns = true", true),
    ] {
        let (server, folder) = (behind(headers), Folder::new());
        let config = folder.write("c.toml", &quick_config(&server.url.replace("127.0.0.1", "localhost"), keys));
        let daemon = folder.daemon(&[]);
        if is_probed {
            daemon.reaches("requests_total", &["outcome=ok"], 2.0);
        } else {
            daemon.reaches("rounds_skipped_total", &["reason=mesh"], 2.0);
            assert!(daemon.command(&["explain"]).stdout.contains("service mesh"));
            assert!(run(&["check", "--config", &config, "--connect"]).exits(2).stderr.contains("service mesh"));
            assert!(server.asked().iter().all(|asked| asked.line.starts_with("GET")));
        }
    }
}

#[test]
fn a_target_that_scales_to_zero_is_probed_only_while_it_has_users() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("pods.json", "[]");
    folder.write("c.toml", &quick_config(&server.url, "file_sd = ['pods.json']\nscales_to_zero = true"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("discovered_replicas", &[], Some(0.0));
    daemon.command(&["explain"]).exits(0);
    folder.write("pods.json", &json!([{ "targets": [server.url.trim_start_matches("http://")] }]).to_string());
    daemon.reaches("rounds_total", &[], 1.0);
    daemon.reaches("rounds_skipped_total", &["reason=idle"], 1.0);
    let rounds = daemon.metric("rounds_total", &[]).unwrap();
    daemon.reaches("rounds_skipped_total", &["reason=idle"], 5.0);
    assert_eq!(daemon.metric("rounds_total", &[]), Some(rounds));
    server.set("busy=3");
    daemon.reaches("rounds_total", &[], rounds + 1.0);
}

#[test]
fn an_idle_replica_is_probed_when_it_dies_and_until_it_is_back() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let address = server.url.trim_start_matches("http://").to_owned();
    folder.write("pods.json", &json!([{ "targets": [address] }]).to_string());
    folder.write("c.toml", &quick_config(&server.url, "file_sd = ['pods.json']\nscales_to_zero = true"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 1.0);
    daemon.reaches("rounds_skipped_total", &["reason=idle"], 1.0);
    drop(server);
    daemon.becomes("target_up", &[], Some(0.0));
    let _server = Server::start(&["simulate", "--listen", &address]);
    daemon.becomes("target_up", &[], Some(1.0));
}

#[test]
fn an_outage_is_counted_anew_after_a_pause_and_a_new_server_may_load() {
    let (server, folder) = (simulator(&[]), Folder::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &[], 1.0);
    server.set("fault=unavailable");
    daemon.reaches("target_outage_seconds", &[], 0.0);
    daemon.command(&["pause"]).exits(0);
    server.set("fault=none");
    daemon.reaches("rounds_skipped_total", &["reason=paused"], 1.0);
    daemon.command(&["resume"]).exits(0);
    assert_eq!(daemon.metric("target_outage_seconds", &[]), None);
    daemon.becomes("target_up", &[], Some(1.0));

    folder.write("c.toml", &quick_config(&format!("http://127.0.0.1:{}", free_port()), ""));
    daemon.signal(rustix::process::Signal::HUP);
    daemon.reaches("rounds_skipped_total", &["reason=not_ready"], 4.0);
    assert_eq!(daemon.metric("target_outage_seconds", &[]), None);
}

#[test]
fn a_port_alone_listens_on_both_ip_versions() {
    let (server, folder, port) = (simulator(&[]), Folder::new(), free_port());
    let _daemon = Server::start(&[
        "run",
        "--url",
        &server.url,
        "--state-dir",
        &folder.path("s"),
        "--listen",
        &format!(":{port}"),
    ]);
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert_eq!(TcpStream::connect(("::1", port)).is_ok(), std::net::TcpListener::bind("[::1]:0").is_ok());
}

#[test]
fn a_finding_names_the_trace_of_one_of_its_requests() {
    let failing = Scripted::posts(Script::json(500, json!({ "error": "no" })));
    let folder = Folder::new();
    folder.write("c.toml", &quick_config(&failing.url, "model = 'm'\ntraceparent = true"));
    let daemon = folder.daemon(&[]);
    let id = eventually("a finding", || {
        daemon.json("/api/v1/status")["targets"][0]["findings"][0]["trace_id"].as_str().map(String::from)
    });
    let sent = Vec::from_iter(
        failing.asked().into_iter().flat_map(|asked| asked.headers).filter(|line| line.starts_with("traceparent: 00-")),
    );
    assert!(sent.iter().all(|line| line.len() == "traceparent: ".len() + 55 && line.ends_with("-01")), "{sent:?}");
    assert_eq!(sent.iter().filter(|line| line.contains(&id)).count(), 1);
    assert!(daemon.command(&["explain"]).stdout.contains(&id));
    assert_eq!(daemon.metric("finding_trace_info", &[&format!("trace_id={id}")]), Some(1.0));
}

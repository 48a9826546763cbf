//! Tokens that expire.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::fixture::*;
use crate::gateways::{copy, refusal};
use crate::scripted::*;
use crate::support::run;

const LIFETIME: Duration = Duration::from_secs(3);

/// An issuer that reads the credentials only from the form, and a server that takes its tokens while they last.
fn issuer_and_server(is_down: Arc<AtomicBool>) -> Scripted {
    let issued = Mutex::new(Vec::new());
    Scripted::start(move |asked| {
        let mut issued = issued.lock().unwrap();
        if asked.line == "POST /token" {
            let form = asked.body.as_str().unwrap();
            if is_down.load(Relaxed) || !form.contains("client_id=probe&client_secret=PLANTED%2Bsecret") {
                let all = format!("{form} {:?}", asked.headers);
                return Some(Script::json(401, json!({ "error": "invalid_client", "error_description": all })));
            }
            assert!(form.starts_with("grant_type=client_credentials&scope=a+b&audience=llm"), "{form}");
            issued.push(Instant::now());
            let token = format!("PLANTED-token-{}", issued.len() - 1);
            return Some(Script::json(200, json!({ "access_token": token, "expires_in": LIFETIME.as_secs() })));
        }
        let number = asked.headers.iter().find_map(|line| line.strip_prefix("authorization: Bearer PLANTED-token-"));
        let is_valid = number.is_some_and(|number| issued[number.parse::<usize>().unwrap()].elapsed() < LIFETIME);
        let reply = || if is_valid { copy(&asked.body) } else { refusal(401, &format!("{:?}", asked.headers)) };
        asked.line.starts_with("POST").then(reply)
    })
}

fn configure(folder: &Folder, server: &Scripted) -> String {
    folder.write("secret", "PLANTED+secret\r\n");
    let keys = format!(
        "model = 'm'\n[targets.t.oauth2]\ntoken_url = '{}/token'\nclient_id = 'probe'\nclient_secret_file = 'secret'\n\
         scopes = ['a', 'b']\nendpoint_params = {{ audience = 'llm' }}",
        server.url
    );
    folder.write("c.toml", &(quick_config(&server.url, &keys) + "verify_enforcement = false\n"))
}

#[test]
fn tokens_are_renewed_and_a_failed_renewal_is_not_the_servers_fault() {
    let (is_down, folder) = (Arc::new(AtomicBool::new(false)), Folder::new());
    let server = issuer_and_server(is_down.clone());
    configure(&folder, &server);
    let mut daemon = folder.daemon(&["--log-level", "debug"]);
    let ok = daemon.reaches("requests_total", &["outcome=ok"], 1.0);
    std::thread::sleep(2 * LIFETIME);
    daemon.reaches("requests_total", &["outcome=ok"], ok + 10.0);

    is_down.store(true, Relaxed);
    daemon.reaches("rounds_skipped_total", &["reason=no_token"], 5.0);
    let status = daemon.get("/api/v1/status");
    assert!(status.contains("no valid OAuth2 token") && status.contains("invalid_client"), "{status}");
    assert_eq!(daemon.metric("target_up", &[]), Some(1.0));

    is_down.store(false, Relaxed);
    let ok = daemon.metric("requests_total", &["outcome=ok"]).unwrap();
    daemon.reaches("requests_total", &["outcome=ok"], ok + 1.0);
    assert_eq!(daemon.metric("requests_total", &["outcome=auth"]).unwrap_or_default(), 0.0);
    daemon.signal(rustix::process::Signal::TERM);
    daemon.wait();
    assert!(!(status + &daemon.log()).contains("PLANTED"), "{}", daemon.log());
}

#[test]
fn a_command_without_a_token_says_so_and_sends_nothing() {
    let (server, folder) = (issuer_and_server(Arc::new(AtomicBool::new(true))), Folder::new());
    let ended = run(&["probe", "--config", &configure(&folder, &server)]).exits(2);
    assert!(ended.stderr.contains("no valid OAuth2 token") && !ended.stderr.contains("PLANTED"), "{ended:?}");
    assert!(server.asked().iter().all(|asked| asked.line == "POST /token"));
}

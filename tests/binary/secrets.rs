//! Secrets are planted in every place that can hold one, and must come out nowhere.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::*;
use crate::scripted::{Asked, Script, Scripted};
use crate::support::{eventually, program, run};

#[test]
fn a_key_in_the_body_of_a_workload_comes_out_nowhere() {
    let echo = |asked: &Asked| {
        Some(Script::json(400, json!({ "error": { "message": format!("refused {}", asked.body["gateway"]) } })))
    };
    let (server, folder) = (Scripted::start(echo), Folder::new());
    let config = format!(
        "[targets.t]\nurl = '{}'\nbackend = 'generic'\nmodel = 'm'\n[probes.p]\nworkloads = ['w']\nschedule = '1s'\n\
         [workloads.w]\nprompt = 'Hello'\n\
         extra_body.gateway = {{ prompt_cache_key = 'invoice', \
         api_key = \"PLANTED'key\", fallbacks = [{{ auth = {{ bearer = ['PLANTED-2'] }} }}] }}",
        server.url
    );
    let probed = run(&["probe", "--config", &folder.write("c.toml", &config), "--format", "json"]);
    let daemon = folder.daemon(&[]);
    daemon.reaches("requests_total", &["outcome=rejected"], 2.0);
    for text in [probed.stdout, daemon.get("/api/v1/status")] {
        assert!(text.contains("invoice") && text.contains("[redacted]") && !text.contains("PLANTED"), "{text}");
    }
}

#[test]
fn planted_keys_come_out_nowhere() {
    let echo = |asked: &Asked| {
        let all = format!("{} {:?}", asked.line, asked.headers);
        Some(Script::json(400, json!({ "error": { "message": all } })).header("x-request-id", "id-PLANTED-key"))
    };
    let (server, folder) = (Scripted::start(echo), Folder::new());
    folder.write("key", "id-PLANTED-key");
    let url = server.url.replace("://", "://me:PLANTED-password@") + "?token=PLANTED%2Fquery&PLANTED-bare";
    let config = folder.write(
        "c.toml",
        &quick_config(
            &url,
            "model = 'm'\napi_key_file = 'key'\nheaders = { x-own = 'PLANTED-header' }\n\
            extra_body = { api_base = 'https://me:PLANTED-body@models.example', Cookie = 'sid=PLANTED' }",
        ),
    );
    let mut daemon = folder.daemon(&["--log-level", "debug"]);
    daemon.reaches("requests_total", &["outcome=rejected"], 2.0);

    let mut shown =
        ["/", "/metrics", "/api/v1/status", "/api/v1/rounds", "/api/v1/events"].map(|route| daemon.get(route)).to_vec();
    let commands = [
        run(&["probe", "--config", &config, "--format", "json"]),
        run(&["check", "--config", &config, "--connect"]),
        daemon.command(&["explain"]),
    ];
    assert!(commands.iter().all(|ended| ended.stdout.contains("[redacted]")), "{commands:?}");
    shown.extend(commands.map(|ended| ended.stdout + &ended.stderr));
    daemon.signal(Signal::TERM);
    daemon.wait();
    shown.push(daemon.log());
    let stored =
        std::fs::read_dir(folder.path("state")).unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    shown.extend(stored.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()));
    for text in shown {
        // The second is the password as basic auth spells it.
        assert!(!text.contains("PLANTED") && !text.contains("bWU6UExBTlRFRC"), "{text}");
    }
}

#[test]
fn a_key_that_comes_back_as_the_model_or_its_version_is_masked() {
    let echo = |asked: &Asked| {
        let listing = json!({ "data": [{ "id": "m-PLANTED-key", "owned_by": "vllm" }], "version": "PLANTED-key" });
        Some(Script::json(if asked.line.starts_with("GET") { 200 } else { 400 }, listing))
    };
    let (server, folder) = (Scripted::start(echo), Folder::new());
    folder.write("key", "PLANTED-key");
    let config = folder.write("c.toml", &quick_config(&server.url, "api_key_file = 'key'"));
    let daemon = folder.daemon(&["--log-level", "debug"]);
    daemon.reaches("requests_total", &["outcome=rejected"], 1.0);
    let commands = [run(&["probe", "--config", &config]), run(&["check", "--config", &config, "--connect"])];
    let pages = ["/", "/metrics", "/api/v1/status"].map(|route| daemon.get(route));
    for text in pages.into_iter().chain(commands.map(|ended| ended.stdout + &ended.stderr)).chain([daemon.log()]) {
        assert!(text.contains("m-[redacted]") && !text.contains("PLANTED"), "{text}");
    }
}

#[test]
fn the_kubernetes_token_comes_out_nowhere() {
    let token = |asked: &Asked| format!("{:?}", asked.headers);
    type Reply = fn(String) -> Script;
    let replies: [(Reply, &str); 3] = [
        (
            |token| Script::json(403, json!({ "kind": "Status", "status": "Failure", "code": 403, "message": token })),
            "answered 403",
        ),
        (|token| Script { status: 502, ..Script::of("text/html", vec![(0, token.into())]) }, "answered 502"),
        (|token| Script::json(200, json!({ "metadata": token, "items": token })), "cannot be read"),
    ];
    for (reply, said) in replies {
        let (api, folder) = (Scripted::start(move |asked| Some(reply(token(asked)))), Folder::new());
        let kubeconfig = json!({
            "current-context": "c",
            "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
            "clusters": [{ "name": "c", "cluster": { "server": api.url } }],
            "users": [{ "name": "u", "user": { "token": "PLANTED-token" } }],
        });
        folder.write("c.toml", &quick_config(&api.url, "kubernetes = { selector = 'app=chat' }"));
        let mut command = program(&[]);
        command.env("KUBECONFIG", folder.write("kubeconfig", &kubeconfig.to_string()));
        let daemon = folder.daemon_through(&mut command, &["--log-level", "debug"]);
        eventually(said, || daemon.get("/api/v1/status").contains(said).then_some(()));
        assert!(token(&api.asked()[0]).contains("PLANTED"));
        for text in [daemon.get("/"), daemon.get("/api/v1/status"), daemon.log()] {
            assert!(!text.contains("PLANTED"), "{text}");
        }
    }
}

#[test]
fn a_mistake_on_the_command_line_is_not_repeated_if_it_may_hold_a_secret() {
    for (args, said) in [
        (&["probe", "--extra-body", r#"{"api_key": "PLANTED",}"#][..], "trailing comma"),
        (&["bench", "--extra-body", r#""PLANTED""#], "must be a JSON object"),
        (&["run", "--extra-body", "{}", r#""PLANTED"}"#], "unexpected argument"),
        (&["probe", "https://me:PLANTED@models.example"], "unexpected argument"),
        (&["https://me:PLANTED@models.example"], "unrecognized subcommand"),
        (&["compare", "me:PLANTED@models.example/v1?PLANTED-key", "new.json"], "cannot be read"),
        (&["probe", "--config", "http://me:PLANTED@models.example"], "cannot be read"),
        (&["bench", "--goodput", "ttf:200"], "'ttf:200'"),
        (&["probe", "--rounds", "many"], "'many'"),
        (&["probe", "--no-verify-enforcement-at-all"], "'--no-verify-enforcement-at-all'"),
    ] {
        let error = run(args).exits(2).stderr;
        assert!(error.contains(said) && !error.contains("PLANTED"), "{error}");
    }
}

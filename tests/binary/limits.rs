//! The limits of docs/limits.md, each tried under a cap on memory and on CPU time.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::scripted::{self, DONE, Ending, Script, Scripted, at_once, content};
use crate::support::{Ended, Server, eventually, finish};

const MIB: usize = 1 << 20;
const TARGET: &str = "[targets.t]\nurl = 'http://127.0.0.1:1'\n";

fn capped(args: &[&str]) -> Command {
    crate::support::capped(576, args)
}

#[track_caller]
fn assert_refused(ended: Ended, cause: &str) {
    let said = ended.exits(2).stderr;
    assert!(said.contains(cause) && said.len() < 1000, "wanted {cause:?} in {said:.1000}");
}

fn check(folder: &Folder, name: &str, config: &str) -> Ended {
    finish(&mut capped(&["check", "--config", &folder.write(name, config)]))
}

/// A configuration that names the file `own`, which holds `text`.
fn check_workload(key: &str, text: &str) -> Ended {
    let folder = Folder::new();
    folder.write("own", text);
    check(&folder, "c.toml", &format!("{TARGET}[workloads.w]\n{key} = 'own'"))
}

fn nested(open: &str, core: &str, close: &str, depth: usize) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

fn numbered(count: usize, each: impl Fn(usize) -> String) -> String {
    (0..count).map(each).collect()
}

#[test]
fn nesting_is_taken_up_to_its_limit_and_refused_past_it() {
    let folder = Folder::new();
    let list = |depth| nested("[", "", "]", depth);
    let toml = |depth| check(&folder, "c.toml", &format!("{TARGET}extra_body.x = {}", list(depth)));
    let yaml = |depth: usize| {
        check(&folder, "c.yaml", &format!("targets: {{t: {{url: 'h:1', extra_body: {{x: {}}}}}}}", list(depth - 4)))
    };
    let schema = |depth| check_workload("schema_file", &nested(r#"{"items":"#, "{}", "}", depth));
    let gbnf = |depth| check_workload("grammar_file", &format!("root ::= {}", nested("(", "\"a\"", ")", depth)));
    let lark = |depth| check_workload("grammar_file", &format!("start: {}", nested("(", "\"a\"", ")", depth)));
    let regex = |depth: usize| {
        check(
            &folder,
            "c.toml",
            &format!("{TARGET}[workloads.w]\nregex = '{}'", nested("(", "a", ")", depth.min(30_000))),
        )
    };
    let traffic =
        |depth: usize| check_workload("requests_file", &format!(r#"{{"prompt":"p","x":{}}}"#, list(depth - 1)));
    let cases: [(&dyn Fn(usize) -> Ended, usize); 7] =
        [(&toml, 79), (&yaml, 64), (&schema, 100), (&gbnf, 100), (&lark, 100), (&regex, 100), (&traffic, 127)];
    for (nest, limit) in cases {
        nest(limit).exits(0);
        assert_refused(nest(limit + 1), "nested");
        assert_refused(nest(90_000), "nested");
    }
}

#[test]
fn a_file_that_never_ends_is_refused_at_its_limit() {
    let folder = Folder::new();
    let endless = |keys: &str| check(&folder, "c.toml", &format!("{keys}\n"));
    let own = |key| endless(&format!("{TARGET}[workloads.w]\n{key} = '/dev/zero'"));
    for (ended, cause) in [
        (finish(&mut capped(&["check", "--config", "/dev/zero"])), "limit of 4 MiB"),
        (endless(&format!("{TARGET}api_key_file = '/dev/zero'")), "limit of 64 KiB"),
        (endless(&format!("{TARGET}ca_file = '/dev/zero'")), "limit of 1024 KiB"),
        (endless(&format!("web_config_file = '/dev/zero'\n{TARGET}")), "limit of 1024 KiB"),
        (own("schema_file"), "limit of 1024 KiB"),
        (own("grammar_file"), "limit of 1024 KiB"),
        (own("tool_file"), "limit of 1024 KiB"),
        (own("prompt_file"), "limit of 1024 KiB"),
        (own("requests_file"), "limit of 256 MiB"),
    ] {
        assert_refused(ended, cause);
    }
}

#[test]
fn a_configuration_that_asks_for_too_much_is_refused_before_it_is_built() {
    let folder = Folder::new();
    let targets = |count| numbered(count, |n| format!("targets.t{n}.url = 'h:1'\n"));
    let aliases = numbered(30, |n| format!("a{}: &a{} [*a{n}, *a{n}]\n", n + 1, n + 1));
    let probe = |keys| format!("{TARGET}[probes.p]\n{keys}");
    check(&folder, "c.toml", &targets(10_000)).exits(0);
    for (name, config, cause) in [
        ("c.toml", targets(10_001), "limit of 10000"),
        ("c.toml", targets(10_000) + &numbered(10_000, |n| format!("probes.p{n} = {{}}\n")), "limit of 50000"),
        ("c.yaml", format!("a0: &a0 [x]\n{aliases}"), "too many values"),
        ("c.toml", format!("{TARGET}[workloads.w]\nregex = '{}'", "a".repeat(65_537)), "limit of 64 KiB"),
        ("c.toml", format!("shard = '0/1025'\n{TARGET}"), "at most 1024"),
        ("c.toml", probe("concurrency = 1025"), "from 1 to 1024"),
        ("c.toml", probe("requests = 101"), "from 1 to 100"),
        ("c.toml", probe("max_tokens = 131073"), "from 1 to 131072"),
        ("c.toml", probe("schedule = '99ms'"), "limit of 100ms"),
    ] {
        assert_refused(check(&folder, name, &config), cause);
    }
}

#[test]
fn too_many_replicas_are_refused_before_they_are_built() {
    let folder = Folder::new();
    let config = folder.write("c.toml", &format!("{TARGET}file_sd = ['replicas.json']"));
    for count in [10_001, 100_000] {
        let replicas: Vec<_> = (0..count).map(|n| format!("127.0.{}.1:{}", n / 1000, 1 + n % 1000)).collect();
        let labels = json!({ "note": "x".repeat(8000) });
        folder.write("replicas.json", &json!([{ "targets": replicas, "labels": labels }]).to_string());
        // A `--once` with several workloads is refused too, so nothing is sent even if the limit fails.
        assert_refused(finish(&mut capped(&["probe", "--once", "--config", &config])), "limit of 10000");
    }
}

#[test]
fn a_file_of_rounds_past_a_limit_is_refused_at_that_row() {
    let folder = Folder::new();
    let header = "time,target,workload,rtf\n";
    for (text, cause) in [
        (format!("{header}2026-01-05,\"{}", "x".repeat(8 * MIB)), "line 2: the row is longer than the limit of 1 MiB"),
        (format!("{header}2026-01-05,{},w,1", "x".repeat(513)), "limit of 512 bytes"),
        (format!("{header}2262-01-05,t,w,1"), "1970 to 2261"),
        ("title\n".repeat(100) + header, "has no header"),
        (
            header.to_owned() + &numbered(100_001, |n| format!("2026-01-05,t,w{n},1\n")),
            "line 100002: the file has more series",
        ),
    ] {
        assert_refused(finish(&mut capped(&["backtest", &folder.write("r.csv", &text)])), cause);
    }
}

#[test]
fn a_large_file_that_is_no_result_is_not_held_in_memory() {
    let folder = Folder::new();
    // As values, the list would take more than the cap.
    for (text, cause) in [
        (format!(r#"{{"rows":[{}0]}}"#, "0,".repeat(10 * MIB)), "is not a benchmark's result file"),
        (format!(r#"{{"run":[{}0]}}"#, "0,".repeat(10 * MIB)), "limit of 8 MiB"),
        (format!("{{{}\"k\":0}}", numbered(10_000, |n| format!("\"k{n}\":0,"))), "limit of 10000"),
    ] {
        let file = folder.write("r.json", &text);
        assert_refused(finish(&mut capped(&["compare", &file, &file])), cause);
    }
}

fn record(server: &Scripted, flags: &[&str]) -> Value {
    let fixed = ["probe", "--url", &server.url, "--backend", "vllm", "--model", "m", "--once", "--format", "json"];
    finish(&mut capped(&[&fixed, flags].concat())).json()["requests"][0].take()
}

#[test]
fn a_reply_past_a_limit_is_a_failure_with_no_timings() {
    let (text, speech) = (["--workload", "text", "--max-tokens", "8"], ["--workload", "tts", "--prompt", "Hi."]);
    let many = |piece: String, times| vec![(0, piece.into_bytes()); times];
    let deep = |depth| {
        let parts = format!(r#"data: {{"choices":[{{"delta":{{"content":{}}}}}]}}"#, nested("[", "", "]", depth));
        Script::events(at_once(&[&parts, "\n\n", &content("a"), &scripted::finish("stop"), DONE]))
    };
    assert_eq!(record(&Scripted::posts(deep(123)), &text)["outcome"], "ok");
    for (script, flags, outcome, cause) in [
        (Script::events(many("x".repeat(MIB), 3)), text, "too_large", "an event is over 2 MiB"),
        (Script::events(many(content(&"x".repeat(MIB)), 9)), text, "too_large", "the reply is over 8 MiB"),
        (Script::of("audio/pcm", many("\0".repeat(MIB), 17)), speech, "too_large", "far longer than its text"),
        (deep(124), text, "malformed", "recursion limit"),
        (deep(200_000), text, "malformed", "recursion limit"),
        (deep(500_000), text, "malformed", "more values than the limit"),
        (Script { status: 500, ..Script::of("text/plain", many("x".repeat(MIB), 9)) }, text, "server_error", "xx…"),
    ] {
        let record = record(&Scripted::posts(script.ending(Ending::Hang)), &flags);
        let error = record["error"].as_str().unwrap();
        assert_eq!((&record["outcome"], &record["ttft_seconds"]), (&json!(outcome), &Value::Null), "{error}");
        assert!(error.contains(cause) && error.chars().count() <= 401, "{error}");
    }
}

#[test]
fn a_page_of_metrics_past_its_limit_leaves_the_load_unknown() {
    let (server, folder) = (simulator(&[]), Folder::new());
    for (mebibytes, running) in [(7, json!(3.0)), (9, Value::Null)] {
        let page = format!("vllm:num_requests_running 3\n# {}\n", "x".repeat(mebibytes * MIB));
        let metrics = Scripted::start(move |_| Some(Script::of("text/plain", at_once(&[&page]))));
        let config = folder.write("c.toml", &quick_config(&server.url, &format!("metrics_url = '{}'", metrics.url)));
        let found = finish(&mut capped(&["probe", "--config", &config, "--rounds", "1", "--format", "json"])).exits(0);
        assert_eq!(found.json()["rounds"][0]["load"]["running_requests"], running);
    }
}

#[test]
fn a_list_of_models_past_its_limit_is_named() {
    let server = Scripted::start(|_| Some(Script::json(200, json!({ "data": [{ "id": "m".repeat(9 * MIB) }] }))));
    let said = finish(&mut capped(&["probe", "--url", &server.url])).exits(1).stdout;
    assert!(said.contains("over 8192 KiB"), "{said}");
}

#[test]
fn a_constraint_that_is_too_costly_to_check_is_unchecked_and_timed_all_the_same() {
    let folder = Folder::new();
    let step =
        |n: usize| (format!("d{n}"), json!({ "anyOf": vec![json!({ "$ref": format!("#/$defs/d{}", n + 1) }); 2] }));
    let steps: serde_json::Map<_, _> = (0..60).map(step).chain([("d60".into(), json!({ "type": "string" }))]).collect();
    let schema = folder.write("s.json", &json!({ "$ref": "#/$defs/d0", "$defs": steps }).to_string());
    let grammar = folder.write("g.gbnf", "root ::= root root root | root root | [0-9.]");
    let half = "1".repeat(400);
    let server = Scripted::posts(Script::events(vec![
        (100, content(&format!("0.{half}")).into()),
        (200, [content(&half), scripted::finish("stop"), DONE.into()].concat().into()),
    ]));
    for flags in [["--schema", &schema], ["--grammar", &grammar], ["--regex", r"(\pL{500}){500}"]] {
        let record = record(&server, &flags);
        assert_eq!((&record["outcome"], &record["conformance"]), (&json!("ok"), &json!("unchecked")), "{record}");
        assert!(record["conformance_detail"].as_str().unwrap().contains("too costly"), "{record}");
        assert!(record["ttft_seconds"].is_number(), "{record}");
    }
}

/// A daemon whose history holds so many rounds.
fn daemon_with_history(folder: &Folder, rounds: usize) -> Server {
    let now = chrono::Utc::now().timestamp() as usize;
    let rows = numbered(rounds, |n| format!("{},t,w,1\n", now - rounds + n));
    let (file, state) = (folder.write("r.csv", &format!("time,target,workload,rtf\n{rows}")), folder.path("state"));
    finish(&mut capped(&["history", "import", &file, "--state-dir", &state])).exits(0);
    let config = folder.write("c.toml", TARGET);
    Server::spawn(&mut capped(&["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &state]))
}

/// Sends a request, and reads no more than the start of its reply.
fn status_of(daemon: &Server, route: &str) -> (String, BufReader<TcpStream>) {
    let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
    stream.write_all(format!("GET {route} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).unwrap();
    let (mut reader, mut line) = (BufReader::new(stream), String::new());
    reader.read_line(&mut line).unwrap();
    (line.split(' ').nth(1).unwrap().into(), reader)
}

#[test]
fn requests_past_the_rate_get_429_but_the_health_routes_answer() {
    let folder = Folder::new();
    let daemon = daemon_with_history(&folder, 1);
    let flood = "GET /refresh.js HTTP/1.1\r\nhost: localhost\r\n\r\nGET /-/healthy HTTP/1.1\r\nhost: localhost\r\n\r\n"
        .repeat(300);
    let replies = eventually("a 429", || {
        let mut stream = TcpStream::connect(daemon.url.trim_start_matches("http://")).unwrap();
        stream
            .write_all(
                format!("{flood}GET /-/ready HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").as_bytes(),
            )
            .unwrap();
        Some(std::io::read_to_string(stream).unwrap()).filter(|replies| replies.contains("429 Too Many Requests"))
    });
    assert_eq!(replies.matches("\r\n\r\nhealthy\n").count(), 300);
    eventually("the rate to allow a request", || (status_of(&daemon, "/metrics").0 == "200").then_some(()));
}

#[test]
fn a_reply_is_cut_at_its_rows_and_unread_replies_at_their_bytes() {
    let folder = Folder::new();
    let daemon = daemon_with_history(&folder, 10_001);
    let route = "/api/v1/rounds?limit=99999999";
    assert_eq!(daemon.json(route)["rounds"].as_array().unwrap().len(), 10_000);

    let enough = 2 + 96 * MIB / daemon.get(route).len();
    let unread: Vec<_> = (0..enough).map(|_| status_of(&daemon, route)).collect();
    assert_eq!((&*unread[0].0, &*unread[enough - 1].0), ("200", "503"));
    drop(unread);
    eventually("room for a reply", || (status_of(&daemon, route).0 == "200").then_some(()));
}

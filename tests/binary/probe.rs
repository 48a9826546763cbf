//! `probe` and `check`, against the simulator.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{Server, eventually, run};

/// The first workload's summary. A busy machine can spoil every round of a try.
fn summary(server: &Server, flags: &[&str]) -> Value {
    let args = [&["probe", "--url", &server.url, "--format", "json", "--rounds", "2"], flags].concat();
    eventually("unspoiled rounds", || {
        let mut report = run(&args).json();
        report["rounds"]
            .as_array()
            .unwrap()
            .iter()
            .all(|round| round["discarded"] == false)
            .then(|| report["workloads"][0].take())
    })
}

#[test]
fn each_cost_of_a_constraint_is_recovered() {
    // Each time is far longer than a wait for a busy CPU.
    let server = simulator(&["--itl-ms", "25", "--overhead", "0.4", "--compile-ms", "1200", "--interference", "0.5"]);
    let found = summary(&server, &["--workload", "json-flat", "--compile-time", "--interference"]);
    assert_near(&found["overhead_ratio"], 0.4, 0.1);
    assert_near(&found["control"]["tokens_per_second"], 40.0, 6.0);
    // The warm-up pays for compiling, so no measured request does.
    assert_near(&found["constrained"]["ttft_seconds"], 0.0, 0.4);
    assert_near(&found["compile_seconds"], 1.2, 0.4);
    assert_near(&found["interference_ratio"], 0.5, 0.15);
    assert!(found["token_expansion_ratio"].as_f64() > Some(1.0) && found["enforced"] == true, "{found}");
}

#[test]
fn the_arms_take_turns_on_one_connection_unless_a_batch_is_asked_for() {
    let server = simulator(&[]);
    let args = ["probe", "--url", &server.url, "--workload", "regex", "--rounds", "1", "--format", "json"];
    let report = run(&[&args[..], &["--concurrency", "1"]].concat()).exits(0).json();
    let arms: String = report["requests"]
        .as_array()
        .unwrap()
        .iter()
        .map(|request| if request["arm"] == "control" { 'A' } else { 'B' })
        .collect();
    assert!(arms == "ABBA" || arms == "BAAB", "{arms}");
    let truth = server.json("/truth");
    // Of the other two connections, one is the test's own and one serves the read-only routes.
    assert_eq!((&truth["peak_running"], &truth["connections"]), (&json!(1), &json!(3)));

    server.set("itl_ms=5");
    run(&[&args[..], &["--concurrency", "3"]].concat()).exits(0);
    assert_eq!(server.json("/truth")["peak_running"], 3);
}

#[test]
fn a_round_that_cannot_be_believed_gives_no_overhead_and_says_why() {
    for (flags, why, enforced) in [
        (["--enforce", "false"], "not_enforced", json!(false)),
        (["--fault", "buffered"], "buffered", json!(true)),
        (["--reasoning-tokens", "100"], "only_reasoning", json!(true)),
        (["--reasoning-tokens", "1300"], "only_reasoning", Value::Null),
        (["--fault", "cut"], "failed", Value::Null),
    ] {
        let found = summary(&simulator(&flags), &["--workload", "regex", "--max-tokens", "40"]);
        assert_eq!(
            (&found["overhead_ratio"], &found["no_overhead"], &found["enforced"]),
            (&Value::Null, &json!(why), &enforced)
        );
    }
}

#[test]
fn the_default_probe_suits_the_server() {
    let text = run(&["probe", "--url", &simulator(&["--itl-ms", "0.5"]).url, "--rounds", "1"]).exits(0).stdout;
    for workload in ["json-flat", "json-nested", "json-union", "regex", "grammar"] {
        assert!(text.lines().any(|line| line.starts_with(workload) && line.contains("2 valid")), "{text}");
    }
    let speech = run(&["probe", "--url", &simulator(&["--mode", "speech", "--rtf", "0.02"]).url, "--rounds", "1"])
        .exits(0)
        .stdout;
    assert!(
        speech.contains("real-time factor is")
            && speech.lines().any(|line| line.starts_with("tts") && line.contains("2 valid")),
        "{speech}"
    );
}

#[test]
fn each_mistake_gets_one_message_that_says_what_to_change() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let (locked, closed) = (simulator(&["--api-key", "right-key"]), format!("127.0.0.1:{}", free_port()));
    let (schema, grammar) = (folder.write("s.json", "{\"type\": \"obj\"}"), folder.write("g.gbnf", "root ::= missing"));
    let secure = server.url.replace("http", "https");
    for (args, status, message) in [
        (vec!["probe", "--url", &closed], 1, "cannot connect"),
        (vec!["probe", "--url", "ftp://h"], 2, "--url: the scheme is ftp"),
        (vec!["probe", "--url", &secure, "--ca-file", &schema], 2, "holds no PEM certificate"),
        (vec!["probe", "--url", &locked.url], 1, "check the API key"),
        (
            vec!["probe", "--url", &server.url, "--api-key-env", "UNSET"],
            2,
            "--api-key-env: the variable UNSET is not set",
        ),
        (
            vec!["probe", "--url", &server.url, "--model", "other", "--once", "--workload", "text"],
            1,
            "lists simulated-model, not other",
        ),
        (vec!["probe", "--url", &server.url, "--workload", "jsn-flat"], 2, "did you mean json-flat?"),
        (vec!["probe", "--url", &server.url, "--schema", &schema], 2, "s.json"),
        (vec!["probe", "--url", &server.url, "--grammar", &grammar], 2, "missing"),
        (
            vec!["run", "--url", &server.url, "--schedule", "* * *"],
            2,
            "--schedule: \"* * *\" must have the five fields",
        ),
        (vec!["run"], 2, "there is no target; give --url"),
        (vec!["explain", "--daemon", &closed], 2, "no daemon answers"),
    ] {
        let ended = run(&args).exits(status);
        assert!(ended.stdout.contains(message) || ended.stderr.contains(message), "{args:?}: {ended:?}");
    }
}

#[test]
fn check_says_what_is_spent_and_what_is_enforced() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let config = folder.write("c.toml", &quick_config(&server.url, "budget = { tokens_per_day = 1000 }"));
    let short = run(&["check", "--config", &config]).exits(0).stdout;
    assert!(short.contains("251,712,000") && short.lines().count() == 4, "{short}");
    assert_eq!(
        run(&["check", "--config", &config, "--format", "json"]).json()["budget"]["tokens_per_day"],
        251_712_000.0
    );
    let offline = run(&["check", "--config", &config, "--budget"]).exits(0).stdout;
    assert!(offline.contains("576,000") && offline.contains("The budget of t pays for 1,000"), "{offline}");
    assert_eq!(server.json("/truth")["requests"], 0);

    assert_eq!(run(&["check", "--config", &config, "--connect"]).exits(0).stdout.matches(" enforced").count(), 6);
    server.set("enforce=false");
    assert_eq!(run(&["check", "--config", &config, "--connect"]).exits(1).stdout.matches("NOT ENFORCED").count(), 6);
}

#[test]
fn every_example_configuration_is_valid() {
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|ending| ending == "toml" || ending == "yaml")).collect();
    assert!(examples.len() >= 5);
    for example in examples {
        let mut check = crate::support::program(&["check", "--config", example.to_str().unwrap()]);
        crate::support::finish(check.envs([("CHAT_KEY", "k"), ("OPENAI_API_KEY", "k"), ("AZURE_OPENAI_API_KEY", "k")]))
            .exits(0);
    }
}

#[test]
fn an_interrupted_probe_says_so_first_and_fails() {
    let server = simulator(&[]);
    let mut command =
        crate::support::program(&["probe", "--url", &server.url, "--workload", "regex", "--rounds", "9999"]);
    let child = command.stdout(std::process::Stdio::piped()).spawn().unwrap();
    eventually("a request", || (server.json("/truth")["requests"].as_u64() > Some(0)).then_some(()));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    let ended = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&ended.stdout);
    assert!(
        ended.status.code() == Some(1) && said.starts_with("INTERRUPTED") && said.contains("of 9999 rounds"),
        "{said}"
    );
}

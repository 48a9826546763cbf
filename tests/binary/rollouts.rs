//! The gate, baselines in a file, pinned replicas and spending, from outside.

use serde_json::json;

use crate::fixture::*;
use crate::scripted::{Script, Scripted};
use crate::support::{Ended, Server, eventually, run, send};

/// A wide margin, because the test machine's own noise is real.
fn gate(old: &Server, new: &str, flags: &str) -> Ended {
    let line = format!("gate {} {new} --workload json-flat --max-tokens 24 --margin 30% {flags}", old.url);
    run(&line.split_whitespace().collect::<Vec<_>>())
}

#[test]
fn the_gate_exits_by_its_verdict() {
    let (old, new) = (simulator(&["--itl-ms", "4"]), simulator(&["--itl-ms", "4"]));
    assert!(gate(&old, &new.url, "--within 80s").exits(0).stdout.contains("Verdict: pass."));
    assert!(gate(&old, &new.url, "--within 200ms").exits(3).stdout.contains("Verdict: undecided."));
    for (change, figure) in [("overhead=0.7", "overhead_ratio"), ("overhead=0.2&enforce=false", "enforcement")] {
        new.set(change);
        let result = gate(&old, &new.url, "--within 80s --concurrency 1 --format json").exits(1).json();
        let failed = |row: &serde_json::Value| row["verdict"] == "fail" && row["figure"] == figure;
        assert!(result["figures"].as_array().unwrap().iter().any(failed), "{result}");
    }
    let nobody = format!("127.0.0.1:{}", free_port());
    let said = gate(&old, &nobody, "--format markdown").exits(1).stdout;
    assert!(said.starts_with("### Rollout gate: fail\n\n`The new server does not answer"), "{said}");
}

#[test]
fn the_gate_takes_a_files_key_workloads_and_ceiling() {
    let (servers, folder) =
        ([(); 2].map(|()| simulator(&["--api-key", "a-made-up-key", "--overhead", "0.6"])), Folder::new());
    folder.write("key", "a-made-up-key");
    let config =
        folder.write("c.toml", &(quick_config("unused.invalid", "api_key_file = 'key'") + "slo.overhead = 0.1"));
    let said = run(&["gate", &servers[0].url, &servers[1].url, "--config", &config, "--margin", "90%"]).exits(1).stdout;
    assert!(said.contains("worse in: overhead ceiling of json-flat."), "{said}");
}

#[test]
fn the_gate_gives_up_on_a_failing_old_server_and_at_a_spent_budget() {
    let (old, new, folder) = (simulator(&["--fault", "error-500"]), simulator(&[]), Folder::new());
    assert!(gate(&old, &new.url, "--within 80s").exits(3).stdout.contains("The old server does not answer"));
    let config = folder.write("c.toml", &quick_config(&new.url, "budget.tokens_per_day = 100"));
    assert!(run(&["gate", "t", "t", "--config", &config]).exits(3).stdout.contains("spent a day's budget of t"));
}

#[test]
fn check_warns_of_a_budget_that_pays_for_no_round_and_of_missing_prices() {
    let folder = Folder::new();
    for (price, want) in [("output_tokens", "such a round never runs"), ("speech_characters", "a default budget")] {
        let keys = format!("prices.million_{price} = 10\nbudget.cost_per_day = 0.0001");
        let said =
            run(&["check", "--budget", "--config", &folder.write("c.toml", &quick_config("unused.invalid", &keys))])
                .exits(0)
                .stdout;
        assert!(said.contains(want) && said.contains("Warning"), "{said}");
    }
}

#[test]
fn an_overhead_over_its_ceiling_fails_probe_and_explain() {
    let (server, folder) = (simulator(&["--overhead", "0.6"]), Folder::new());
    let config = folder.write("c.toml", &(quick_config(&server.url, "") + "slo.overhead = 0.1"));
    assert!(run(&["probe", "--config", &config]).exits(1).stdout.contains("is over slo.overhead, which is 10.0%"));
    let daemon = folder.daemon(&[]);
    daemon.reaches("signal_level", &["signal=overhead"], 0.3);
    assert_eq!(daemon.metric("overhead_ceiling_ratio", &[]), Some(0.1));
    assert!(daemon.command(&["explain"]).exits(1).stdout.contains("is over slo.overhead"));
}

#[test]
fn the_daemon_judges_a_canary_and_names_its_revision() {
    let (old, new, folder) = (simulator(&[]), simulator(&["--overhead", "0.8"]), Folder::new());
    let list = |servers: &[(&Server, &str)]| {
        let group = |(server, revision): &(&Server, &str)| json!({"targets": [server.url[7..]], "labels": {"revision": revision}});
        folder.write("pods.json", &json!(Vec::from_iter(servers.iter().map(group))).to_string())
    };
    list(&[(&old, "a")]);
    folder.write("c.toml", &quick_config(&old.url, "file_sd = ['pods.json']"));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=overhead"], Some(0.0));
    let hook = |query: &str| {
        send(|client| client.post(format!("{}/api/v1/gate?{query}", daemon.url)).body("{}")).unwrap().status
    };
    assert_eq!(
        ["target=t&expect=pass", "target=t&expect=fail", "target=x", "target=t&margin=x"].map(hook),
        [412, 412, 400, 400]
    );

    list(&[(&old, "a"), (&new, "b")]);
    let gate =
        eventually("a verdict", || Some(daemon.json("/api/v1/gate?target=t")).filter(|gate| gate["verdict"] == "fail"));
    assert_eq!((&gate["old"], &gate["new"], hook("target=t&expect=fail")), (&json!("a"), &json!("b"), 200));
    assert_eq!(daemon.json("/api/v1/gate?target=t&old=a&new=c")["verdict"], "undecided");
    eventually("a finding", || {
        daemon.command(&["explain"]).stdout.contains("1 of 2 replicas, of revision b").then_some(())
    });
}

#[test]
fn a_canary_does_not_pass_while_one_of_its_replicas_is_silent() {
    let (old, new, folder) = (simulator(&["--itl-ms", "4"]), simulator(&["--itl-ms", "4"]), Folder::new());
    let nobody = format!("http://127.0.0.1:{}", free_port());
    let list = |servers: &[(&str, &str)]| {
        let group = |(url, revision): &(&str, &str)| json!({"targets": [url[7..]], "labels": {"revision": revision}});
        folder.write("pods.json", &json!(Vec::from_iter(servers.iter().map(group))).to_string())
    };
    list(&[(&old.url, "a"), (&new.url, "b")]);
    folder.write("c.toml", &quick_config(&old.url, "file_sd = ['pods.json']"));
    let daemon = folder.daemon(&[]);
    let says = |words: &str| {
        let gate = || daemon.json("/api/v1/gate?target=t&old=a&new=b&margin=0.5");
        eventually(words, || Some(gate()).filter(|gate| gate["reason"].as_str().unwrap().contains(words)))["verdict"]
            .clone()
    };
    assert_eq!(says("No tested figure is worse"), "pass");
    list(&[(&old.url, "a"), (&new.url, "b"), (&nobody, "b")]);
    assert_eq!(says("does not answer"), "undecided");
    list(&[(&old.url, "a"), (&new.url, "b")]);
    assert_eq!(says("No tested figure is worse"), "pass");
    drop(new);
    assert_eq!(says("does not answer"), "undecided");
}

#[test]
fn an_exported_baseline_serves_a_daemon_with_no_state() {
    let (server, first, second) = (simulator(&[]), Folder::new(), Folder::new());
    first.write("c.toml", &quick_config(&server.url, ""));
    let daemon = first.daemon(&[]);
    daemon.becomes("signal_learning", &["signal=overhead"], Some(0.0));
    let file = second.write("baselines.json", &daemon.command(&["baseline", "export"]).exits(0).stdout);
    assert!(daemon.command(&["baseline", "import", &file]).exits(0).stdout.contains("its baseline was imported"));
    let wrong = second.write("wrong.json", "{\n\"rounds\": []}");
    assert!(daemon.command(&["baseline", "import", &wrong]).exits(2).stderr.contains("wrong.json: it is not what"));
    drop(daemon);

    server.set("overhead=0.8");
    second.write("c.toml", &format!("baseline_file = 'baselines.json'\n{}", quick_config(&server.url, "")));
    second.daemon(&[]).becomes("regression", &["signal=overhead"], Some(1.0));
}

#[test]
fn each_rank_and_each_listed_worker_is_asked_for_by_name() {
    let router = |route: &'static str, listing: serde_json::Value| {
        Scripted::start(move |asked| {
            asked.line.starts_with(&format!("GET {route}")).then(|| Script::json(200, listing.clone()))
        })
    };
    let instances = json!({"instances": [{"component": "backend", "endpoint": "generate", "instance_id": 7}]});
    for (server, keys, replica, pin) in [
        (router("/none", json!({})), "data_parallel_ranks = 2", "rank-1", "x-data-parallel-rank: 1"),
        (router("/health", instances), "discover_workers = true", "worker-7", "x-dynamo-worker-instance-id: 7"),
        (
            router("/engines", json!([{"engine_id": "a b"}])),
            "discover_workers = true",
            "engine-a b",
            "completions?id=a+b ",
        ),
    ] {
        let folder = Folder::new();
        folder.write("c.toml", &quick_config(&server.url, &format!("backend = 'vllm'\nmodel = 'm'\n{keys}")));
        folder.daemon(&[]).reaches("last_round_timestamp_seconds", &[&format!("target_replica={replica}")], 1.0);
        let heads = Vec::from_iter(server.asked().iter().map(|asked| format!("{} {:?}", asked.line, asked.headers)));
        assert!(heads.iter().any(|head| head.contains(pin)), "{heads:?}");
    }
}

#[test]
fn a_service_that_may_be_paid_for_has_a_default_budget_and_its_cost_is_counted() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let keys = format!(
        "backend = 'openai'\nprices = {{ million_input_tokens = 1000, million_output_tokens = 4000 }}\n[targets.own]\nurl = '{}'",
        server.url
    );
    let config = folder.write("c.toml", &quick_config(&server.url, &keys));
    let said = run(&["check", "--budget", "--config", &config]).exits(0).stdout;
    assert!(
        said.contains("t may be a paid service, so it has a default budget of 500,000")
            && said.contains("t costs at most"),
        "{said}"
    );

    let daemon = folder.daemon(&[]);
    ["target=t", "target=own"].into_iter().for_each(|target| _ = daemon.reaches("rounds_total", &[target], 3.0));
    let page = daemon.get("/metrics");
    let of = |name| sum(&page, name, &["target=t"]).unwrap();
    assert_near(&of("cost_total").into(), 0.001 * of("input_tokens_total") + 0.004 * of("output_tokens_total"), 1e-6);
    assert_eq!((sum(&page, "budget_tokens", &[]), sum(&page, "cost_total", &["target=own"])), (Some(500_000.0), None));
    assert_eq!(daemon.log().matches("may be a paid service").count(), 1);
}

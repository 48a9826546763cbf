use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::scripted::{self, Script, Scripted};
use crate::support::{Ended, Server, eventually, finish, program};

const TRAFFIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/traffic.jsonl");

pub fn simulator(settings: &str) -> Server {
    let quick = [["--ttft-ms", "0"], ["--itl-ms", "1"]].into_iter().filter(|[flag, _]| !settings.contains(flag));
    Server::spawn(
        program(&["simulate", "--listen", "127.0.0.1:0"]).args(quick.flatten()).args(settings.split_whitespace()),
    )
}

/// Runs a command line, whose words hold no spaces, in a folder.
pub fn run_in(folder: &Path, line: &str) -> Ended {
    finish(program(&line.split_whitespace().collect::<Vec<_>>()).current_dir(folder))
}

pub fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn bench(server: &Server, flags: &str) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(TRAFFIC, folder.path().join("traffic.jsonl")).unwrap();
    run_in(folder.path(), &format!("bench --base-url {} --format json {flags}", server.url))
}

#[test]
fn a_command_line_of_vllms_script_gives_its_report_and_its_file() {
    let (server, folder) = (simulator("--model org/m"), tempfile::tempdir().unwrap());
    let port = server.url.rsplit(':').next().unwrap();
    let line = format!(
        "bench --backend vllm --model org/m --port {port} --tokenizer t --dataset json --structured-output-ratio 0.5 \
         --request-rate 100 --num_prompts 10 --output-len 512 --goodput ttft:60000 tpot:60000 --metric-percentiles 90,99.9 \
         --save-result --result-dir out"
    );
    let ended = run_in(folder.path(), &line).exits(0);
    for wanted in [
        "Successful requests:                     10\n",
        "Request goodput",
        "P99.9 TPOT (ms):",
        "correct_rate(%) 100.0",
    ] {
        assert!(ended.stdout.contains(wanted), "{wanted} in {}", ended.stdout);
    }
    assert!(ended.stderr.contains("tokenizer flags are not used"));
    let result = read(folder.path().join("out/0.5so_vllm_100.0qps_m_json_10_out512.txt"));
    let keys: Vec<&str> = result.as_object().unwrap().keys().map(String::as_str).take(27).collect();
    let scripts = "outputs backend model_id tokenizer_id num_prompts request_rate burstiness max_concurrency correct_rate(%) \
                   duration completed total_input_tokens total_output_tokens request_throughput output_throughput \
                   total_token_throughput ttft_description tpot_description input_lens output_lens ttfts itls errors \
                   mean_ttft_ms median_ttft_ms std_ttft_ms p90_ttft_ms";
    assert_eq!(keys.join(" "), scripts);
    assert_eq!([&result["constrained"]["completed"], &result["free"]["completed"]], [5, 5]);
    let sum = |list: &str| result[list].as_array().unwrap().iter().map(|item| item.as_f64().unwrap()).sum::<f64>();
    assert_eq!(result["total_output_tokens"].as_f64(), Some(sum("output_lens")));
    assert!((result["mean_ttft_ms"].as_f64().unwrap() - sum("ttfts") * 100.0).abs() < 1e-6);
    assert_eq!(std::fs::read_dir(folder.path().join("out")).unwrap().count(), 1);
}

#[test]
fn every_dataset_is_answered_and_checked() {
    let server = simulator("--rtf 0.01");
    for dataset in
        ["json-unique", "json-union", "grammar", "regex", "choice", "tool-call", "json --structure-type json_object"]
    {
        let result = bench(&server, &format!("--num-prompts 2 --output-len 512 --dataset {dataset}")).exits(0).json();
        assert_eq!(result["conformance"], json!({ "valid": 2 }), "{dataset}");
    }
    let speech = bench(&server, "--num-prompts 2 --dataset tts").exits(0).json();
    assert!(speech["mean_rtf"].is_f64() && speech["total_output_tokens"].is_null(), "{speech}");
}

#[test]
fn a_schema_copied_with_its_request_is_read_from_inside() {
    let (server, folder) = (simulator(""), tempfile::tempdir().unwrap());
    let wrapped =
        json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": { "type": "text" } } } });
    std::fs::write(folder.path().join("s.json"), wrapped.to_string()).unwrap();
    let ended = run_in(folder.path(), &format!("bench --base-url {} --json-schema-path s.json", server.url)).exits(2);
    assert!(ended.stderr.contains("s.json: the schema is not valid at /type"), "{ended:?}");
}

#[test]
fn the_cap_is_reached_and_kept() {
    let server = simulator("--ttft-ms 200");
    let result =
        bench(&server, "--num-prompts 9 --max-concurrency 3 --request-rate 1000 --output-len 4").exits(0).json();
    assert_eq!(server.json("/truth")["peak_running"], 3);
    assert!(result["cap_wait_ms"]["max"].as_f64().unwrap() > 300.0);
}

#[test]
fn a_dropped_constraint_is_timed_but_incorrect() {
    let server = simulator("--enforce false");
    let ended = bench(&server, "--num-prompts 3 --output-len 20").exits(0);
    assert_eq!([&ended.json()["completed"], &ended.json()["correct_rate(%)"]], [&json!(3), &json!(0.0)]);
    assert!(ended.stderr.contains("3 answers broke their constraint"));
    assert!(bench(&server, "--verify-enforcement").exits(1).stderr.contains("does not enforce it"));
}

#[test]
fn a_run_in_which_all_fails_gives_the_cause_and_no_latency() {
    let server = simulator("--fault error-500 --error-text out-of-memory");
    assert!(bench(&server, "").exits(1).stderr.contains("out-of-memory"));
    let ended = bench(&server, "--num-prompts 3 --num-warmups 0").exits(1);
    assert!(ended.stderr.contains("3 requests failed (server_error)") && ended.stderr.contains("out-of-memory"));
    assert_eq!(
        (&ended.json()["failures"], &ended.json()["mean_ttft_ms"]),
        (&json!({ "server_error": 3 }), &Value::Null)
    );
}

#[test]
fn bad_input_is_found_before_any_request() {
    let (server, folder) = (simulator(""), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("bad.jsonl"), "{\"prompt\":\"p\"}\n{\"prompt\":\"p\",\"regex\":\"(\"}").unwrap();
    for (flags, cause) in [
        ("--dataset-path bad.jsonl", "bad.jsonl: line 2: "),
        ("--save-results --result-dir bad.jsonl/results", "cannot be written"),
        ("--backend llama.cpp --ignore-eos", "llama.cpp crashes"),
        ("--backend ollama --dataset regex", "no way to take a regex constraint"),
        ("--dataset xgrammar_bench", "--dataset-path"),
        ("--duration 1m", "needs --request-rate or --max-concurrency"),
        ("--shard 4/4", "I from 0 to N - 1"),
        ("--request-rate nan", "must be a number"),
        ("--goodput itl:5", "KEY:MILLISECONDS"),
    ] {
        let ended = run_in(folder.path(), &format!("bench --base-url {} {flags}", server.url)).exits(2);
        assert!(ended.stderr.contains(cause), "{flags}: {}", ended.stderr);
    }
    assert_eq!(server.json("/truth")["requests"], 0);
}

#[test]
fn the_usual_key_is_sent_and_never_shown() {
    let server = simulator("--api-key right-key");
    let with =
        |key| finish(program(&["bench", "--base-url", &server.url, "--num-prompts", "1"]).env("OPENAI_API_KEY", key));
    with("right-key").exits(0);
    let refused = with("wrong-key").exits(1);
    assert!(refused.stderr.contains("401") && !refused.stderr.contains("wrong-key"), "{refused:?}");
}

#[test]
fn own_traffic_runs_with_live_metrics_until_ctrl_c_saves_it() {
    let (server, folder) = (simulator(""), tempfile::tempdir().unwrap());
    let line =
        ["bench", "--base-url", &server.url, "--dataset-path", TRAFFIC, "--duration", "2d", "--max-concurrency", "2"];
    let more = ["--listen", "127.0.0.1:0", "--result-filename", "r.json"];
    let mut bench = Server::spawn(program(&line).args(more).current_dir(folder.path()));
    eventually("a regex request to be counted", || {
        let counted = |line: &str| {
            line.starts_with("decodewatch_requests_total") && line.contains("regex") && !line.ends_with(" 0")
        };
        bench.get("/metrics").lines().any(counted).then_some(())
    });
    bench.signal(rustix::process::Signal::INT);
    assert_eq!(bench.wait(), Some(0));
    let result = read(folder.path().join("r.json"));
    assert_eq!(result["interrupted"], true);
    assert_eq!(result["completed"], result["ttfts"].as_array().unwrap().len());
}

#[test]
fn the_daemons_configuration_gives_a_target_and_a_probe_takes_the_same_traffic() {
    let (server, folder) = (simulator("--model configured"), tempfile::tempdir().unwrap());
    let config = format!(
        "[targets.chat]\nurl = {:?}\n[workloads.own]\nrequests_file = {TRAFFIC:?}\nkind = 'regex'\n\
         [probes.own]\ntargets = ['chat']\nworkloads = ['own']\n",
        server.url
    );
    std::fs::write(folder.path().join("c.toml"), &config).unwrap();
    let result =
        run_in(folder.path(), "bench --config c.toml --target chat --num-prompts 1 --format json").exits(0).json();
    assert_eq!(result["model_id"], "configured");
    assert!(run_in(folder.path(), "bench --config c.toml --target other").exits(2).stderr.contains("c.toml: chat"));
    let probed = run_in(folder.path(), "probe --config c.toml --probe own --once --format json").exits(0).json();
    assert_eq!(probed["requests"][0]["text"].as_str().unwrap().len(), "YYYY-MM-DD".len());
    std::fs::write(folder.path().join("c.toml"), config.replace("kind = 'regex'", "")).unwrap();
    assert!(run_in(folder.path(), "check --config c.toml").exits(2).stderr.contains("line 3: is of kind regex"));
}

#[test]
fn four_merged_shards_give_the_quantiles_of_their_pooled_samples() {
    let (server, folder) = (simulator("--ttft-ms 20 --noise 0.5"), tempfile::tempdir().unwrap());
    let mut pooled = Vec::new();
    for shard in 0..4 {
        let flags = format!("--num-prompts 41 --output-len 4 --shard {shard}/4 --result-filename {shard}");
        run_in(folder.path(), &format!("bench --base-url {} {flags}", server.url)).exits(0);
        pooled.extend(
            read(folder.path().join(shard.to_string()))["ttfts"].as_array().unwrap().iter().filter_map(Value::as_f64),
        );
    }
    assert!(run_in(folder.path(), "merge 0 1 2 3 --output all").exits(0).stderr.contains("use --start-at"));
    let merged = read(folder.path().join("all"));
    assert_eq!((&merged["completed"], &merged["ttfts"]), (&json!(41), &json!(pooled)));
    pooled.sort_by(f64::total_cmp);
    for (name, rank) in [("min", 0), ("25%", 10), ("50%", 20), ("75%", 30), ("max", 40)] {
        assert!((merged["ttft_description"][name].as_f64().unwrap() / pooled[rank] - 1.0).abs() < 1e-3, "{name}");
    }
    assert!(run_in(folder.path(), "merge 0 1 1").exits(2).stderr.contains("shard 1/4 is given twice"));
    assert!(run_in(folder.path(), "merge 0 1").exits(0).stderr.contains("only 2 of 4 shards"));
}

#[test]
fn runs_of_other_requests_do_not_merge_and_compare_with_a_warning() {
    let (server, folder) = (simulator(""), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("s.json"), r#"{"type":"boolean"}"#).unwrap();
    let shard = |index: u32, flags: &str| {
        let load = format!("--num-prompts 2 --output-len 4 --shard {index}/2 --result-filename {index} {flags}");
        run_in(folder.path(), &format!("bench --base-url {} {load}", server.url)).exits(0);
    };
    shard(0, "");
    for (flags, what) in [
        ("--json-schema-path s.json", "constraint"),
        ("--structure-type json_object", "constraint"),
        ("--backend sglang", "backend"),
    ] {
        shard(1, flags);
        assert!(run_in(folder.path(), "merge 0 1").exits(2).stderr.contains(what), "{flags}");
        let warnings = run_in(folder.path(), "compare 0 1 --format json").json()["warnings"].to_string();
        assert!(warnings.contains(what), "{flags}: {warnings}");
    }
}

fn answering(text: &str) -> Script {
    Script::events(scripted::at_once(&[&scripted::content(text), &scripted::finish("stop"), scripted::DONE]))
}

const SCRIPTED_LOAD: &str =
    "--backend vllm --model m --endpoint /v1/chat/completions --num-warmups 0 --max-concurrency 1";

#[test]
fn a_stop_does_not_wait_for_a_backlog_of_costly_checks() {
    let (server, folder) = (Scripted::posts(answering(&"a".repeat(3000))), tempfile::tempdir().unwrap());
    let line = |n| json!({ "prompt": "p", "grammar": format!("root ::= root root | \"a\" | \"{n}\"") }).to_string();
    std::fs::write(folder.path().join("t"), String::from_iter((0..999).map(line))).unwrap();
    let line = format!(
        "bench --base-url {} {SCRIPTED_LOAD} --dataset-path t --listen 127.0.0.1:0 --result-filename r",
        server.url
    );
    let mut bench = Server::spawn(program(&Vec::from_iter(line.split(' '))).current_dir(folder.path()));
    eventually("a backlog", || (server.asked().len() > 500).then_some(()));
    bench.signal(rustix::process::Signal::TERM);
    assert_eq!(bench.wait(), Some(0));
    assert!(read(folder.path().join("r"))["conformance"]["unchecked"].as_u64().unwrap() > 400);
}

#[test]
fn a_constraint_that_keeps_reaching_its_limit_is_checked_no_more() {
    let (deep, posts) = ("[".repeat(120) + &"]".repeat(120), AtomicUsize::new(0));
    let server = Scripted::start(move |asked| {
        asked
            .line
            .starts_with("POST")
            .then(|| answering(if posts.fetch_add(1, SeqCst) % 4 == 0 { "[]" } else { &deep }))
    });
    let folder = tempfile::tempdir().unwrap();
    let schema = json!({ "anyOf": vec![json!({ "not": false }); 300] });
    std::fs::write(folder.path().join("s"), schema.to_string()).unwrap();
    let line =
        format!("bench --base-url {} {SCRIPTED_LOAD} --json-schema-path s --num-prompts 12 --format json", server.url);
    let ended = run_in(folder.path(), &line).exits(0);
    assert_eq!(ended.json()["conformance"], json!({ "valid": 1, "unchecked": 11 }));
    assert_eq!(ended.stderr.matches("is too slow").count(), 1);
}

#[test]
fn a_result_keeps_its_tags() {
    let ended = bench(&simulator(""), "--num-prompts 1 --format json --metadata commit=4f2a9c1 flags=a=b");
    assert_eq!(ended.exits(0).json()["metadata"], serde_json::json!({ "commit": "4f2a9c1", "flags": "a=b" }));
}

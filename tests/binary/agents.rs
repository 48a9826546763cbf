//! Tools, thinking, long prompts and the newer APIs, against the simulator.

use serde_json::{Value, json};

use crate::fixture::*;
use crate::support::{Server, run};

const APIS: [&str; 3] = ["chat", "responses", "messages"];

fn probe(server: &Server, flags: &str) -> Value {
    let line = format!("probe --url {} --format json {flags}", server.url);
    run(&line.split(' ').collect::<Vec<_>>()).json()
}

#[test]
fn every_api_gives_the_same_record() {
    let server = simulator(&["--thinking-tokens", "40", "--itl-ms", "5"]);
    for workload in ["json-flat", "tool-call", "agent-turn", "json-thinking"] {
        let records =
            APIS.map(|api| probe(&server, &format!("--once --workload {workload} --api {api}"))["requests"][0].take());
        for record in &records {
            assert_eq!((&record["outcome"], &record["conformance"]), (&json!("ok"), &json!("valid")), "{record}");
            for key in ["text", "tool_calls", "output_tokens", "reasoning_tokens"] {
                assert_eq!(record[key], records[0][key], "{key} of {workload}");
            }
            let wait = record["first_answer_seconds"].as_f64().unwrap() - record["ttft_seconds"].as_f64().unwrap();
            assert!(if workload == "json-thinking" { wait > 0.05 } else { wait == 0.0 }, "{record}");
        }
    }
}

#[test]
fn each_kind_of_bad_answer_is_named_on_every_api() {
    let server = simulator(&[]);
    for (fault, workload, reason) in [
        ("leaked-markup", "agent-turn", "leaked_markup"),
        ("no-call", "agent-turn", "no_call"),
        ("wrong-tool", "agent-turn", "wrong_tool"),
        ("whitespace", "json-flat", "runaway"),
        ("thinking-constrained", "json-thinking", "constrained_thinking"),
    ] {
        server.set(&format!("fault={fault}"));
        for api in APIS {
            let record = &probe(&server, &format!("--once --workload {workload} --api {api}"))["requests"][0];
            assert_eq!(record["bad_answer"], reason, "{api}: {record}");
        }
    }
}

#[test]
fn a_constraint_that_is_lost_only_with_thinking_is_not_enforced_there() {
    let server = simulator(&["--fault", "thinking-unenforced", "--thinking-tokens", "5"]);
    let found = probe(&server, "--rounds 1 --workload json-flat,json-thinking");
    assert_eq!([0, 1].map(|at| &found["workloads"][at]["enforced"]), [true, false]);
}

#[test]
fn a_probe_covers_several_apis_as_series_of_their_own() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let config = folder.write("c.toml", &(quick_config(&server.url, "") + "apis = ['chat', 'Messages']"));
    let found = run(&["probe", "--config", &config, "--rounds", "1", "--format", "json"]).exits(0).json();
    assert_eq!([0, 1].map(|at| &found["workloads"][at]["workload"]), ["json-flat/chat", "json-flat/messages"]);
    let said = run(&["check", "--config", &config, "--connect"]).exits(0).stdout;
    let has = |words: &[&str]| said.lines().any(|line| line.split_whitespace().take(2).eq(words.iter().copied()));
    assert!(has(&["json/messages", "enforced"]) && has(&["regex/messages", "unsupported:"]), "{said}");
}

#[test]
fn bench_takes_both_apis() {
    let server = simulator(&[]);
    for api in ["responses", "messages"] {
        let line =
            format!("bench --base-url {} --api {api} --dataset json-flat --num-prompts 4 --format json", server.url);
        let result = crate::bench::run_in(&std::env::temp_dir(), &line).exits(0).json();
        assert_eq!((&result["completed"], &result["correct_rate(%)"]), (&json!(4), &json!(100.0)), "{result}");
    }
}

#[test]
fn leaked_calls_and_a_lost_prefix_cache_each_page_with_their_evidence() {
    let (server, folder) = (simulator(&["--own-prefill-ms", "100", "--itl-ms", "1"]), Folder::new());
    let workloads = "[workloads.long]\nlong_prompt_tokens = 1000\nmax_tokens = 4";
    let probe = "[probes.p]\nworkloads = ['agent-turn', 'long']\nschedule = '100ms'\nrequests = 1";
    folder.write("c.toml", &format!("[targets.t]\nurl = '{}'\n{workloads}\n{probe}", server.url));
    let daemon = folder.daemon(&[]);
    for signal in ["signal=bad_answers", "signal=prefix_cache"] {
        daemon.becomes("signal_learning", &[signal], Some(0.0));
    }
    server.set("fault=leaked-markup&prefix_cache=false");
    for cause in ["cause=more_bad_answers", "cause=prefix_cache_lost"] {
        daemon.becomes("finding", &[cause, "level=page"], Some(1.0));
    }
    daemon.reaches("bad_answers_total", &["reason=leaked_markup"], 2.0);
    let said = daemon.command(&["explain"]).exits(1).stdout;
    for words in ["100% of the answers are bad (normally 0%)", "<tool_call>", "the prefix cache saves less time"] {
        assert!(said.contains(words), "{words} in {said}");
    }
    daemon.command(&["baseline", "accept", "--target", "t", "--workload", "agent-turn"]).exits(0);
    daemon.becomes("finding", &["cause=more_bad_answers"], None);
}

#[test]
fn a_mistake_in_a_workload_is_named_by_its_key() {
    let (folder, tools) =
        (Folder::new(), "tools = [{name = 'a', parameters = {properties = {n = {type = 'integer'}}}}, {name = 'b'}]");
    for (keys, words) in [
        (
            format!("{tools}\ntool_choice = 'c'"),
            "tool_choice: it is auto, required or a tool's name, but there is no tool \"c\"; there are: a, b",
        ),
        (format!("{tools}\nexpect_tool = 'c'"), "expect_tool: there is no tool \"c\""),
        (format!("{tools}\nexpect_tool = 'a'\ntool_choice = 'b'"), "expect_tool: tool_choice forces b"),
        (format!("{tools}\nexpect_arguments.n = 1"), "expect_arguments: it needs expect_tool"),
        (
            format!("{tools}\nexpect_tool = 'a'\nexpect_arguments.n = 'x'"),
            "expect_arguments: they break #/properties/n/type",
        ),
        ("tools = [{name = 'a'}, {name = 'a'}]".into(), "tools: two tools have the name \"a\""),
        ("tools = [{name = 'a'}, {type = 'web_search'}]".into(), "tools: tool 2: it has the type \"web_search\""),
        ("prompt = 'p'\ntool_choice = 'auto'".into(), "tool_choice: it needs tools"),
        ("messages = [{role = 'tool', content = 'x'}]".into(), "messages: message 1: its tool_call_id"),
        ("messages = [{role = 'user'}]".into(), "messages: message 1: it needs content"),
        ("prompt = 'p'\nextra_body.max_output_tokens = 9".into(), "extra_body.max_output_tokens: set"),
        ("long_prompt_tokens = 9".into(), "long_prompt_tokens: must be from 256"),
    ] {
        let config = folder.write("c.toml", &format!("[targets.t]\nurl = 'localhost:1'\n[workloads.w]\n{keys}"));
        let said = run(&["check", "--config", &config]).exits(2).stderr;
        assert!(said.contains(&format!("workloads.w.{words}")), "{said}");
    }
}

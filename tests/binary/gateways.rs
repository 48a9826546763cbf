//! `probe` behind gateways, and on servers with habits of their own.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::fixture::Folder;
use crate::scripted::*;
use crate::support::{eventually, run};

/// Repeats the prompt's last line, four bytes a token.
pub fn copy(body: &Value) -> Script {
    let prompt = body["messages"][0]["content"].as_str().unwrap();
    answer(body, prompt.lines().last().unwrap())
}

pub fn answer(body: &Value, text: &str) -> Script {
    let limit = body["max_tokens"].as_u64().or(body["max_completion_tokens"].as_u64()).unwrap() as usize;
    let tokens: Vec<_> = text.as_bytes().chunks(4).map(|token| content(str::from_utf8(token).unwrap())).collect();
    let made = tokens.len().min(limit);
    let end = finish(if made < tokens.len() { "length" } else { "stop" }) + &usage(made as u32) + DONE;
    let writes = tokens.into_iter().take(made).chain([end]).map(String::into_bytes);
    Script::events((0..).step_by(4).zip(writes).collect())
}

pub fn refusal(status: u16, message: &str) -> Script {
    Script::json(status, json!({ "error": { "message": message } }))
}

pub fn serve(pages: Value, chat: impl Fn(&Value) -> Script + Send + Sync + 'static) -> Scripted {
    Scripted::start(move |asked| match asked.line.strip_prefix("GET ") {
        Some(route) => Some(Script::json(200, pages.get(route)?.clone())),
        None => Some(chat(&asked.body)),
    })
}

pub fn listing(owner: &str) -> Value {
    json!({ "/v1/models": { "data": [{ "id": "chat", "owned_by": owner }] } })
}

fn litellm() -> Value {
    let mut pages = listing("openai");
    pages["/health/liveliness"] = "I'm alive!".into();
    pages
}

/// A busy machine can spoil a round, or make a stream look buffered.
fn probe_with(url: &str, flags: &[&str]) -> Value {
    eventually("an unspoiled round", || {
        let report = run(&[&["probe", "--url", url, "--rounds", "1", "--format", "json"], flags].concat()).json();
        let round = &report["rounds"][0];
        (round["discarded"] == false && round["no_overhead"] != "buffered").then_some(report)
    })
}

fn probe(server: &Scripted, flags: &[&str]) -> Value {
    probe_with(&server.url, &[&["--workload", "json-flat", "--no-verify-enforcement"], flags].concat())
}

fn last_body(server: &Scripted) -> Value {
    server.asked().into_iter().rfind(|asked| asked.line.starts_with("POST")).unwrap().body
}

#[track_caller]
fn assert_measured(report: &Value) {
    assert!(report["rounds"][0]["overhead"].is_object(), "{}", report["rounds"][0]);
}

/// Shuffles two deployments. `takes_pins` says whether the key may name one.
fn deployments(takes_pins: bool) -> Scripted {
    let turn = AtomicU32::new(0);
    serve(litellm(), move |body| match body["model"].as_str().unwrap() {
        "chat" => copy(body).header("x-litellm-model-id", ["a", "b"][turn.fetch_add(1, Relaxed) as usize % 2]),
        id if takes_pins => copy(body).header("x-litellm-model-id", id),
        _ => refusal(401, "the key may not use this model"),
    })
}

#[test]
fn a_gateway_is_pinned_and_bypassed_whichever_back_end_is_named() {
    let server = deployments(true);
    let report = probe(&server, &["--backend", "vllm"]);
    assert_measured(&report);
    let (body, target) = (last_body(&server), &report["targets"][0]);
    assert_eq!(report["rounds"][0]["answered_by"], format!("deployment {}", body["model"].as_str().unwrap()));
    assert_eq!(
        json!([body["cache"]["no-cache"], body["num_retries"], body["disable_fallbacks"]]),
        json!([true, 0, true])
    );
    assert_eq!(json!([target["backend"], target["gateway"]]), json!(["vllm", "litellm"]));
}

#[test]
fn what_a_gateway_does_anyway_gives_a_reason_and_no_figure() {
    let with = |name, value| serve(litellm(), move |body| copy(body).header(name, value));
    for (server, reason) in [
        (deployments(false), "different_servers"),
        (with("x-litellm-cache-key", "5e1f"), "cached"),
        (with("x-litellm-attempted-fallbacks", "1"), "failed"),
    ] {
        let round = &probe(&server, &[])["rounds"][0];
        assert_eq!(
            json!([round["no_overhead"], round["overhead"], round["control"]["tokens_per_second"]]),
            json!([reason, null, null])
        );
    }
}

#[test]
fn only_the_fields_that_a_server_refuses_are_changed() {
    let server = serve(listing("vllm"), |body| match () {
        () if body.get("chat_template_kwargs").is_some() => refusal(422, "Extra inputs are not permitted"),
        () if body.get("max_tokens").is_some() => refusal(400, "Use max_completion_tokens, not max_tokens"),
        () => copy(body),
    });
    let report = probe(&server, &[]);
    assert_measured(&report);
    assert_eq!(report["targets"][0]["notes"].as_array().unwrap().len(), 2);
    assert_eq!(last_body(&server)["temperature"], 0);
    let flags = ["bench", "--base-url", &server.url, "--endpoint", "/v1/chat/completions", "--num-prompts", "2"];
    assert!(run(&flags).exits(0).stderr.contains("refuses chat_template_kwargs"));
}

#[test]
fn a_users_own_field_is_never_left_out() {
    let server =
        serve(
            listing("system"),
            |body| if body["temperature"] == 0.5 { refusal(400, "temperature") } else { copy(body) },
        );
    assert_eq!(probe(&server, &["--extra-body", r#"{"temperature":0.5}"#])["rounds"][0]["no_overhead"], "failed");
}

#[test]
fn thinking_is_turned_off_by_the_first_switch_that_works() {
    let server = serve(listing("system"), |body| match body["reasoning_effort"].as_str() {
        Some("none") => refusal(400, "unsupported value"),
        Some(_) => copy(body),
        None => Script::events(at_once(&[&delta(json!({ "reasoning": "Hm" })), &finish("length"), DONE])),
    });
    assert_measured(&probe(&server, &[]));
    assert_eq!(last_body(&server)["reasoning_effort"], "minimal");
}

#[test]
fn a_refused_keyword_is_left_out_of_a_built_in_schema_on_a_hosted_service_alone() {
    for (owner, reason) in [("system", Value::Null), ("vllm", "failed".into())] {
        let server = serve(listing(owner), |body| {
            if body["response_format"].to_string().contains("maxLength") {
                refusal(400, "'maxLength' is not permitted")
            } else {
                copy(body)
            }
        });
        assert_eq!(probe(&server, &[])["rounds"][0]["no_overhead"], reason);
    }
}

#[test]
fn a_control_whose_call_was_dropped_is_no_failure() {
    let server = serve(listing("system"), |body| {
        let arguments = body["messages"][0]["content"].as_str().unwrap().lines().last().unwrap();
        let call = delta(json!({ "tool_calls": [{ "function": { "name": "book_trip", "arguments": arguments } }] }));
        let output = if body["tool_choice"] == "none" { "" } else { &call };
        Script::events(at_once(&[output, &finish("stop"), &usage(60), DONE]))
    });
    let flags = ["probe", "--url", &server.url, "--workload", "tool-call", "--no-verify-enforcement", "--rounds", "1"];
    assert!(run(&flags).exits(0).stdout.contains("2 valid"));
}

#[test]
fn a_server_is_known_by_its_routes_and_a_base_model_is_preferred_to_its_adapters() {
    let models = json!({ "data": [{ "id": "chat" }, { "id": "sql", "parent": "chat" }] });
    for (base, mut pages, backend) in [
        ("", json!({ "/get_server_info": { "router_manager": true } }), "sglang-gateway"),
        ("", json!({ "/live": { "status": "live", "message": "Service is live" } }), "dynamo"),
        ("", json!({ "/v1/version": { "release": "1.14.0" } }), "nim"),
        ("/api/paas/v4", json!({}), "generic"),
    ] {
        pages[format!("{}/models", if base.is_empty() { "/v1" } else { base })] = models.clone();
        let server = serve(pages, copy);
        let url = format!("{}{base}", server.url);
        let report = run(&["probe", "--url", &url, "--once", "--workload", "text", "--format", "json"]).exits(0).json();
        assert_eq!(json!([report["targets"][0]["backend"], report["targets"][0]["model"]]), json!([backend, "chat"]));
        assert!(base.is_empty() || server.asked().last().unwrap().line == "POST /api/paas/v4/chat/completions");
    }
}

const NOTE: &str = "a parcel of nine brass lamps for the old shop by the harbour, to be left at its door";

/// It enforces the test of the kind, and of the user's schema the keywords that its title names.
fn selective() -> Scripted {
    serve(listing("system"), |body| {
        let schema = &body["response_format"]["json_schema"]["schema"];
        let is_copying_json = body["messages"][0]["content"].as_str().unwrap().contains("this JSON");
        match schema["title"].as_str() {
            _ if schema.to_string().contains("zq7") => answer(body, r#"{"word":"zq7"}"#),
            Some("shape") if is_copying_json => copy(body),
            Some("shape" | "all") => answer(body, &json!({ "zip": "12345", "note": NOTE }).to_string()),
            _ => copy(body),
        }
    })
}

fn schema(title: &str) -> Value {
    json!({ "title": title, "type": "object", "properties": { "zip": { "type": "string", "pattern": "^[0-9]{5}$" } } })
}

#[test]
fn the_users_own_schema_is_tested_though_the_model_obeys_the_prompt() {
    let (server, folder) = (selective(), Folder::new());
    let prompt = json!({ "zip": "12345", "note": NOTE }).to_string();
    for (title, want, exit, said) in [
        ("all", json!([true, [], null]), 0, "custom       enforced: 2 held"),
        (
            "shape",
            json!([false, ["#/properties/zip/pattern", "#/properties/zip/type"], null]),
            1,
            "broken: pattern on $.zip",
        ),
        ("none", json!([false, [], "not_enforced"]), 1, "custom       NOT ENFORCED"),
    ] {
        let file = folder.write("schema.json", &schema(title).to_string());
        let found = &probe_with(&server.url, &["--schema", &file, "--prompt", &prompt])["workloads"][0];
        assert_eq!(json!([found["enforced"], found["unenforced_keywords"], found["no_overhead"]]), want);
        let config = format!(
            "[targets.t]\nurl = '{}'\n[workloads.custom]\nschema_file = '{file}'\n[probes.p]\nworkloads = ['custom']",
            server.url
        );
        let checked = run(&["check", "--connect", "--config", &folder.write("c.toml", &config)]).exits(exit).stdout;
        assert!(checked.contains(said), "{checked}");
    }
    let sent = server.asked().into_iter().map(|asked| asked.body["response_format"]["json_schema"]["schema"].clone());
    assert!(sent.filter(|sent| sent["title"] == "none").all(|sent| sent == schema("none")));
}

#[test]
fn a_traffic_files_dropped_schemas_are_passed_over_and_counted() {
    let (server, folder) = (selective(), Folder::new());
    let line =
        |title| json!({ "prompt": json!({ "zip": "12345", "note": NOTE }).to_string(), "schema": schema(title) });
    folder.write("traffic.jsonl", &format!("{}\n{}\n", line("none"), line("all")));
    let config = format!("[targets.t]\nurl = '{}'\n[workloads.own]\nrequests_file = 'traffic.jsonl'", server.url);
    let flags =
        ["probe", "-c", &folder.write("c.toml", &config), "--probe", "own", "--rounds", "3", "--format", "json"];
    let report = run(&flags).exits(1).json();
    assert!(report["rounds"].as_array().unwrap().iter().all(|round| round["enforced"] == true), "{report}");
    assert_eq!(
        report["workloads"][0]["unenforced_keywords"],
        json!(["1 of the file's constraints, which are skipped"])
    );
}

#[test]
fn check_warns_of_what_will_not_be_probed_as_it_is_written() {
    let folder = Folder::new();
    folder.write("zip.json", &schema("").to_string().replace("[0-9]", r"\\d"));
    let workloads = "[workloads.zip]\nschema_file = 'zip.json'\n[workloads.word]\nregex = 'a+'\n";
    for (target, rest, said, unsaid) in [
        ("llama.cpp", "", r"drops the whole schema, because #/properties/zip/pattern holds \d", "not probed"),
        ("llama.cpp", "", "word on t: llama.cpp cannot read this regex as it is written", "strict"),
        ("openai", "", "strict mode refuses this schema: #/required lacks \"zip\"", "translation"),
        ("vllm", "[probes.p]\nworkloads = ['zip']", "no probe names the workload word", "workload zip"),
        ("piper", "", " tts ", "json-flat"),
    ] {
        let config =
            folder.write("c.toml", &format!("[targets.t]\nurl = 'http://h'\nbackend = '{target}'\n{workloads}{rest}"));
        let checked = run(&["check", "--config", &config, "--budget"]).exits(0).stdout;
        assert!(checked.contains(said) && !checked.contains(unsaid), "{checked}");
    }
}

#[test]
fn a_constraint_that_begins_with_free_text_or_cannot_be_checked_is_not_taken_on_trust() {
    let server = serve(listing("vllm"), |body| match body["messages"][0]["content"].as_str().unwrap() {
        _ if body.to_string().contains("zq7") => answer(body, "zq71"),
        prompt if prompt.starts_with("Repeat") && body.to_string().contains("held") => answer(body, "held"),
        prompt if prompt.starts_with("Repeat") => copy(body),
        _ => answer(body, &NOTE.repeat(3)),
    });
    for (regex, want) in [
        ("[^\n]+\nAnswer: (yes|no)", json!([false, "not_enforced"])),
        ("(?=a).+", json!([null, "unverified"])),
        ("(?=a|held).+", json!([true, null])),
    ] {
        let found = &probe_with(&server.url, &["--regex", regex, "--max-tokens", "40"])["workloads"][0];
        assert_eq!(json!([found["enforced"], found["no_overhead"]]), want, "{regex}");
    }
}

#[test]
fn a_provider_that_fails_is_left_for_another() {
    let failed = AtomicU32::new(0);
    let server = serve(listing("system"), move |body| {
        if body["provider"]["only"][0] == "A" {
            failed.fetch_add(1, Relaxed);
            return refusal(502, "the provider is down");
        }
        let mut script = copy(body);
        let name = if failed.load(Relaxed) == 0 { "A" } else { "B" };
        script.writes.insert(0, (0, event(json!({ "provider": name, "choices": [] })).into()));
        script
    });
    let report = probe(&server, &[]);
    assert_measured(&report);
    assert_eq!(report["rounds"][0]["answered_by"], "provider B");
}

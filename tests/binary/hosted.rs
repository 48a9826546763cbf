//! Hosted models, as scripted servers with their rules.

use serde_json::{Value, json};

use crate::gateways::{answer, copy, refusal, serve};
use crate::scripted::*;
use crate::support::{self, Ended, program, run};

/// What a model takes.
#[derive(Clone, Copy, PartialEq)]
enum Claude {
    /// No temperature, no forced tool, and thinking only between tools.
    Sonnet,
    /// The same, but it always thinks, unseen.
    Fable,
    /// No adaptive thinking.
    Haiku,
}

const HIDDEN_TOKENS: u64 = 150;

fn objection(model: Claude, body: &Value) -> Option<&'static str> {
    let (thinking, is_new) = (body["thinking"]["type"].as_str().unwrap_or_default(), model != Claude::Haiku);
    let schemas = format!("{} {}", body["output_config"], body["tools"]);
    let rules = [
        (is_new && body.get("temperature").is_some(), "`temperature` is deprecated for this model."),
        (is_new && thinking == "disabled", "thinking.type.disabled is not supported for this model."),
        (model != Claude::Sonnet && thinking == "between_tools", "thinking.type is not supported."),
        (!is_new && thinking == "adaptive", "adaptive thinking is not supported on this model"),
        (thinking == "enabled" && body["max_tokens"].as_u64() <= Some(1024), "max_tokens is under the budget"),
        (is_new && ["tool", "any"].iter().any(|kind| body["tool_choice"]["type"] == *kind), "cannot force a tool"),
        (["\"maxLength\"", "\"maximum\"", "\"maxItems\""].iter().any(|of| schemas.contains(of)), "unsupported schema"),
        (["reasoning_effort", "chat_template_kwargs"].iter().any(|of| body.get(of).is_some()), "extra input"),
    ];
    rules.into_iter().find_map(|(is_broken, words)| is_broken.then_some(words))
}

fn message(model: Claude, body: &Value) -> Script {
    let prompt = body["messages"][0]["content"][0]["text"].as_str().unwrap();
    let is_test = body.to_string().contains("zq7");
    let text = if is_test { r#"{"word": "zq7"}"# } else { prompt.lines().last().unwrap() };
    let is_call = body["tool_choice"]["type"] == "tool" || body["system"].to_string().contains("by calling the tool");
    let limit = body["max_tokens"].as_u64().unwrap();
    let thought = if model == Claude::Fable { HIDDEN_TOKENS.min(limit) } else { 0 };
    let pieces = Vec::from_iter(text.as_bytes().chunks(4).map(|piece| str::from_utf8(piece).unwrap()));
    let made = pieces.len().min((limit - thought) as usize);
    let opens = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let mut events = vec![json!({ "type": "message_start", "message": { "usage": { "input_tokens": 9 } } })];
    events.extend((thought > 0).then(|| opens(0, json!({ "type": "thinking", "thinking": "" }))));
    let call = json!({ "type": "tool_use", "id": "c", "name": body["tools"][0]["name"], "input": {} });
    events.extend((made > 0).then(|| opens(1, if is_call { call } else { json!({ "type": "text", "text": "" }) })));
    let field = if is_call { "partial_json" } else { "text" };
    let deltas = pieces[..made].iter().map(|piece| json!({ field: piece }));
    events.extend(deltas.map(|delta| json!({ "type": "content_block_delta", "index": 1, "delta": delta })));
    let reason = if made < pieces.len() { "max_tokens" } else { ["end_turn", "tool_use"][usize::from(is_call)] };
    let usage =
        json!({ "output_tokens": thought + made as u64, "output_tokens_details": { "thinking_tokens": thought } });
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }));
    events.push(json!({ "type": "message_stop" }));
    Script::events((0..).step_by(3).zip(events.into_iter().map(|payload| event(payload).into_bytes())).collect())
}

fn claude(model: Claude) -> Scripted {
    serve(json!({}), move |body| objection(model, body).map_or_else(|| message(model, body), |why| refusal(400, why)))
}

fn on(server: &Scripted, line: &str) -> Ended {
    run(&Vec::from_iter(format!("{line} --url {}/anthropic --model m --format json", server.url).split(' ')))
}

fn last_post(server: &Scripted) -> Asked {
    server.asked().into_iter().rfind(|asked| asked.line.starts_with("POST")).unwrap()
}

#[test]
fn a_model_that_refuses_temperature_forced_tools_and_limits_is_measured_by_every_command() {
    let server = claude(Claude::Sonnet);
    for workload in ["json-flat", "tool-call"] {
        let once = on(&server, &format!("probe --once --workload {workload}")).exits(0).json();
        assert_eq!(once["requests"][0]["conformance"], "valid", "{once}");
    }
    let report = on(&server, "probe --rounds 1 --workload tool-call --workload json-unique").exits(0).json();
    for round in report["rounds"].as_array().unwrap() {
        assert!(round["enforced"] == true && round["overhead"].is_object(), "{round}");
    }
    assert_eq!(last_post(&server).body["thinking"], json!({ "type": "between_tools" }));
    let notes = report["targets"][0]["notes"].to_string();
    assert!(notes.contains("between_tools") && !notes.contains("reasoning_effort"), "{notes}");
    for dataset in ["json", "json-unique", "tool-call"] {
        let line = format!("bench --base-url {}/anthropic --model m --api messages --dataset {dataset}", server.url);
        let result = run(&Vec::from_iter(format!("{line} --num-prompts 2 --format json").split(' '))).exits(0).json();
        assert_eq!(result["correct_rate(%)"], 100.0, "{dataset}");
    }
}

#[test]
fn a_model_that_always_thinks_is_tested_and_given_a_long_prompt() {
    let server = claude(Claude::Fable);
    let config = format!(
        "[targets.t]\nurl = '{}/anthropic'\nmodel = 'm'\n[workloads.agent]\nprompt = 'Hi'\nlong_prompt_tokens = 500\n\
         max_tokens = 200\n[probes.p]\nworkloads = ['agent', 'json-flat']",
        server.url
    );
    let folder = crate::fixture::Folder::new();
    let report =
        run(&["probe", "--config", &folder.write("c.toml", &config), "--rounds", "1", "--format", "json"]).json();
    let [agent, flat] = [&report["rounds"][0], &report["rounds"][1]];
    assert!(agent["long_prompt"]["cold_ttft_seconds"].is_number(), "{agent}");
    // Its unseen thinking is part of that time.
    assert!(agent["long_prompt"]["prefill_tokens_per_second"].is_null(), "{agent}");
    assert!(flat["enforced"] == true && flat["overhead"].is_object(), "{flat}");
    assert_eq!(last_post(&server).body["output_config"]["effort"], "low");
}

#[test]
fn a_model_without_adaptive_thinking_gets_a_budget() {
    let server = claude(Claude::Haiku);
    on(&server, "probe --once --workload json-thinking").exits(0);
    assert_eq!(last_post(&server).body["thinking"], json!({ "type": "enabled", "budget_tokens": 1024 }));
}

#[test]
fn a_users_own_schema_is_never_changed() {
    let (server, folder) = (claude(Claude::Sonnet), crate::fixture::Folder::new());
    let schema = json!({ "type": "object", "properties": { "a": { "type": "string", "maxLength": 9 } } });
    let once = on(&server, &format!("probe --once --schema {}", folder.write("s.json", &schema.to_string())));
    assert_eq!(once.exits(1).json()["requests"][0]["error"], "HTTP 400: unsupported schema");
}

#[test]
fn the_gate_makes_no_concession_that_the_old_server_does_not_need() {
    let old = serve(json!({}), copy);
    let new =
        serve(json!({}), |body| if body.to_string().contains("maxLength") { refusal(400, "no") } else { copy(body) });
    let line = format!("gate {} {} --model m --workload json-flat --no-verify-enforcement", old.url, new.url);
    let ended = run(&Vec::from_iter(line.split(' '))).exits(1);
    assert!(ended.stdout.contains("HTTP 400: no"), "{ended:?}");
}

#[test]
fn a_model_that_takes_tools_only_without_reasoning_and_no_low_limit_is_measured() {
    let server = serve(json!({}), |body| match () {
        () if body["max_completion_tokens"].as_u64() < Some(16) => refusal(400, "integer below minimum value"),
        () if body.get("tools").is_none() => copy(body),
        () if body["reasoning_effort"] != "none" => refusal(400, "Function tools with reasoning are not supported"),
        () if body["tool_choice"] == "none" => copy(body),
        () => {
            let arguments = body["messages"][0]["content"].as_str().unwrap().lines().last().unwrap();
            let call =
                delta(json!({ "tool_calls": [{ "function": { "name": "book_trip", "arguments": arguments } }] }));
            Script::events(at_once(&[&call, &finish("tool_calls"), DONE]))
        }
    });
    let line = "--backend openai --model m --rounds 1 --no-verify-enforcement --workload tool-call --workload text";
    let ended = run(&Vec::from_iter(["probe", "--url", &server.url].into_iter().chain(line.split(' '))));
    assert!(ended.exits(0).stdout.contains("2 valid"));
    assert_eq!(last_post(&server).body.get("reasoning_effort"), None);
}

#[test]
fn a_service_that_refuses_two_key_headers_gets_one() {
    let server = Scripted::start(|asked| {
        let keys = asked.headers.iter().filter(|header| header.contains("key-0123")).count();
        let is_post = asked.line.starts_with("POST");
        is_post.then(|| if keys == 1 { message(Claude::Haiku, &asked.body) } else { refusal(401, "two keys") })
    });
    for path in ["/anthropic", ""] {
        let line = format!("probe --url {}{path} --api messages --model m --workload text --rounds 1", server.url);
        let words = Vec::from_iter(line.split(' ').chain(["--api-key-env", "KEY"]));
        support::finish(program(&words).env("KEY", "key-0123")).exits(0);
    }
}

#[test]
fn a_server_that_lists_its_models_as_vllm_does_is_known_by_its_other_routes() {
    let models = json!({ "data": [{ "id": "m", "owned_by": "vllm" }] });
    for (mut pages, want) in [
        (json!({ "/v1/version": { "release": "2.0.1" } }), json!(["nim", "2.0.1", 3.0])),
        (json!({ "/version": { "version": "0.1.9" }, "/engines": [] }), json!(["vllm", null, null])),
    ] {
        pages["/v1/models"] = models.clone();
        let server = Scripted::start(move |asked| match asked.line.strip_prefix("GET ") {
            Some("/v1/metrics") => Some(Script::of("text/plain", at_once(&["vllm:num_requests_running 3\n"]))),
            Some(route) => Some(Script::json(200, pages.get(route)?.clone())),
            None => Some(answer(&asked.body, "zq71")),
        });
        let report =
            run(&["probe", "--url", &server.url, "--regex", "zq7.", "--rounds", "1", "--format", "json"]).json();
        let (target, round) = (&report["targets"][0], &report["rounds"][0]);
        assert_eq!(json!([target["backend"], target["version"], round["load"]["running_requests"]]), want);
    }
}

#[test]
fn the_model_that_azure_serves_is_read_past_its_first_frame() {
    let frames = [json!({ "model": "", "choices": [] }), json!({ "model": "gpt-x", "choices": [] })].map(event);
    let server = Scripted::posts(Script::events(at_once(&[&frames.concat(), &content("Hi"), &finish("stop"), DONE])));
    let url = format!("{}/openai/deployments/d", server.url);
    let report = run(&["probe", "--url", &url, "--workload", "text", "--rounds", "1", "--format", "json"]).json();
    assert_eq!(report["rounds"][0]["answering_model"], "gpt-x");
}

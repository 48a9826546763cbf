//! Scripted streams of the Responses and Messages APIs, and the record that each gives.

use serde_json::{Value, json};

use crate::scripted::*;
use crate::support::{finish, program};

/// The events are 20 ms apart, each under the name of its type.
fn stream(events: &[&Value]) -> Script {
    let write = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()).into_bytes();
    Script::events((0..).step_by(20).zip(events.iter().map(|event| write(event))).collect())
}

fn ask(api: &str, script: Script, flags: &[&str]) -> (Value, Asked) {
    let server = Scripted::posts(script);
    let usual = ["probe", "--url", &server.url, "--model", "m", "--once", "--format", "json", "--api-key-env", "KEY"];
    let mut command = program(&[&usual[..], &["--api", api], flags].concat());
    let record = finish(command.env("KEY", "sk-made-up")).json()["requests"][0].take();
    (record, server.asked().pop().unwrap())
}

#[track_caller]
fn check(api: &str, cases: Vec<(Script, Value)>) {
    for (script, want) in cases {
        let record = ask(api, script, &["--backend", "vllm", "--workload", "json-flat", "--max-tokens", "9"]).0;
        for (key, value) in want.as_object().unwrap() {
            assert_eq!(&record[key], value, "{key} of {want} in {record}");
        }
    }
}

#[test]
fn streams_of_responses() {
    let created = &json!({ "type": "response.created", "response": { "id": "r1", "status": "in_progress" } });
    let text = &json!({ "type": "response.output_text.delta", "delta": "{\"name\"" });
    let thought = &json!({ "type": "response.reasoning_summary_text.delta", "delta": "Hm." });
    let unknown = &json!({ "type": "response.audio.delta", "delta": 7 });
    let end = |kind: &str, mut response: Value| {
        response["output"] =
            json!([{ "type": "message", "content": [{ "type": "output_text", "text": "{\"name\"" }] }]);
        json!({ "type": format!("response.{kind}"), "response": response })
    };
    let cut = |reason| end("incomplete", json!({ "incomplete_details": { "reason": reason } }));
    let counted = |output| {
        end("completed", json!({ "status": "completed", "usage": { "input_tokens": 5, "output_tokens": output } }))
    };
    let failed = &end("failed", json!({ "error": { "message": "out of memory" } }));
    let error = &json!({ "type": "error", "code": "server_error", "message": "boom" });
    check(
        "responses",
        vec![
            (
                stream(&[created, unknown, text, &cut("max_output_tokens")]),
                json!({ "conformance": "truncated", "text": "{\"name\"", "request_id": "r1", "sent_twice": false }),
            ),
            (
                stream(&[created, text, &counted(9)]),
                json!({ "conformance": "truncated", "output_tokens": 9, "input_tokens": 5 }),
            ),
            (stream(&[created, text, &counted(3)]), json!({ "outcome": "ok", "conformance": "violated" })),
            (stream(&[created, &counted(9)]), json!({ "text": "{\"name\"", "buffered": true, "tpot_seconds": null })),
            (stream(&[created, thought, text, &counted(9)]), json!({ "reasoning_tokens": 1, "text": "{\"name\"" })),
            (stream(&[created, text, &cut("content_filter")]), json!({ "outcome": "server_error" })),
            (
                stream(&[created, text, failed]),
                json!({ "outcome": "server_error", "error": "out of memory", "ttft_seconds": null }),
            ),
            (stream(&[created, error]), json!({ "outcome": "server_error", "error": "boom" })),
            (stream(&[created, text]), json!({ "outcome": "incomplete" })),
            (stream(&[created, text]).ending(Ending::Cut), json!({ "outcome": "incomplete" })),
            (stream(&[created]), json!({ "outcome": "incomplete" })),
            (
                stream(&[created, &json!({ "type": "response.completed", "response": {} })]),
                json!({ "outcome": "empty" }),
            ),
            (
                Script::events(at_once(&["event: response.output_text.delta\ndata: {oops\n\n"])),
                json!({ "outcome": "malformed" }),
            ),
        ],
    );
}

#[test]
fn a_call_that_comes_only_in_the_recap_of_a_response_is_checked() {
    let text = &json!({ "type": "response.output_text.delta", "delta": "One moment." });
    let call = json!({ "type": "function_call", "call_id": "c", "name": "made_up", "arguments": "{}" });
    let end = &json!({ "type": "response.completed", "response": { "output": [call] } });
    let record = ask("responses", stream(&[text, end]), &["--backend", "vllm", "--workload", "agent-turn"]).0;
    assert_eq!(record["bad_answer"], "wrong_tool", "{record}");
}

#[test]
fn streams_of_messages() {
    let usage = json!({ "input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20, "output_tokens": 1 });
    let start = &json!({ "type": "message_start", "message": { "id": "m1", "usage": usage } });
    let delta = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    let text = &delta(json!({ "type": "text_delta", "text": "{\"name\"" }));
    let thought = &delta(json!({ "type": "thinking_delta", "thinking": "Hm." }));
    let signature = &delta(json!({ "type": "signature_delta", "signature": "x" }));
    let end = |reason| json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 4 } });
    let (ping, stop) = (&json!({ "type": "ping" }), &json!({ "type": "message_stop" }));
    let error = &json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } });
    let whole = json!({ "type": "message", "content": [{ "type": "text", "text": "{" }], "stop_reason": "max_tokens" });
    check(
        "messages",
        vec![
            (
                stream(&[start, ping, text, &end("max_tokens"), stop]),
                json!({ "conformance": "truncated", "input_tokens": 125, "cached_tokens": 100, "output_tokens": 4 }),
            ),
            (
                stream(&[start, text, &end("end_turn")]).ending(Ending::Cut),
                json!({ "outcome": "ok", "conformance": "violated" }),
            ),
            (
                stream(&[start, thought, signature, &end("max_tokens"), stop]),
                json!({ "conformance": "truncated", "first_answer_seconds": null }),
            ),
            (stream(&[start, thought, &end("end_turn"), stop]), json!({ "conformance": "violated" })),
            (stream(&[start, text, &end("refusal"), stop]), json!({ "outcome": "server_error" })),
            (stream(&[start, text, error]), json!({ "outcome": "server_error", "error": "Overloaded" })),
            (
                stream(&[start, text, stop]),
                json!({ "outcome": "incomplete", "output_tokens": 1, "token_source": "chunks" }),
            ),
            (stream(&[start, text]), json!({ "outcome": "incomplete" })),
            (stream(&[start, signature, &end("end_turn"), stop]), json!({ "outcome": "empty" })),
            (Script::json(200, whole), json!({ "conformance": "truncated", "buffered": true })),
        ],
    );
}

#[test]
fn openai_gets_a_regex_as_a_custom_tool_and_stores_nothing() {
    let input = |text| json!({ "type": "response.custom_tool_call_input.delta", "delta": text });
    let script = stream(&[&input("1"), &input("2"), &json!({ "type": "response.completed", "response": {} })]);
    let (record, asked) = ask("responses", script, &["--backend", "openai", "--regex", "[0-9]{2}"]);
    assert_eq!((&record["conformance"], &record["text"]), (&json!("valid"), &json!("12")));
    assert_eq!(
        asked.body["tools"][0]["format"],
        json!({ "type": "grammar", "syntax": "regex", "definition": "[0-9]{2}" })
    );
    assert_eq!((&*asked.line, &asked.body["store"]), ("POST /v1/responses", &json!(false)));
}

#[test]
fn anthropic_gets_its_own_headers_and_earlier_calls_as_blocks() {
    let (_, asked) = ask("chat", stream(&[]), &["--backend", "anthropic", "--workload", "agent-turn"]);
    let has = |start| asked.headers.iter().any(|header| header.starts_with(start));
    assert!(has("x-api-key: sk-made-up") && has("anthropic-version: 2023-06-01") && !has("authorization"), "{asked:?}");
    let blocks = [1, 2].map(|turn| &asked.body["messages"][turn]["content"][0]["type"]);
    assert_eq!((&*asked.line, blocks), ("POST /v1/messages", [&json!("tool_use"), &json!("tool_result")]));
    assert_eq!(asked.body["tools"].as_array().unwrap().len(), 12);
}

#[test]
fn only_the_answer_is_judged_and_a_rate_limit_is_no_server_error() {
    let item = |stage: &str, item: Value| json!({ "type": format!("response.output_item.{stage}"), "item": item });
    let said = |kind: &str, text: &str| json!({ "type": format!("response.{kind}.delta"), "delta": text });
    let message = |phase: &str| item("added", json!({ "type": "message", "phase": phase }));
    let cut = &json!({ "type": "response.incomplete", "response": {} });
    let call = |arguments: &str| json!({ "type": "function_call", "name": "f", "arguments": arguments });
    let limited = json!({ "type": "response.failed", "response": { "error": { "code": "rate_limit_exceeded", "message": "Wait." } } });
    let answer = &said("output_text", "{\"name\"");
    check(
        "responses",
        vec![
            (
                stream(&[
                    &message("commentary"),
                    &said("output_text", "Let me see."),
                    &message("final_answer"),
                    answer,
                    cut,
                ]),
                json!({ "text": "{\"name\"", "conformance": "truncated" }),
            ),
            (
                stream(&[&said("reasoning", "Hm"), &said("reasoning_summary", "."), answer, cut]),
                json!({ "reasoning_tokens": 2 }),
            ),
            (stream(&[&item("added", call("")), &item("done", call("{}")), cut]), json!({ "text": "{}" })),
            (
                stream(&[
                    &item("added", call("")),
                    &said("function_call_arguments", "{}"),
                    &item("done", call("{ }")),
                    cut,
                ]),
                json!({ "text": "{}" }),
            ),
            (stream(&[&limited]), json!({ "outcome": "rate_limited", "error": "Wait." })),
        ],
    );
    let block = |kind: &str| json!({ "type": "content_block_start", "content_block": { "type": kind } });
    let piece = |delta: Value| json!({ "type": "content_block_delta", "delta": delta });
    let text = |text: &str| piece(json!({ "text": text }));
    let end = |reason: &str| json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 200 } });
    let search = [
        &block("server_tool_use"),
        &piece(json!({ "partial_json": "{}" })),
        &block("text"),
        &text("{"),
        &end("max_tokens"),
    ];
    check(
        "messages",
        vec![
            (stream(&search), json!({ "text": "{", "tool_calls": null })),
            (
                stream(&[&block("thinking"), &block("text"), &text("{"), &text("\"name\""), &end("max_tokens")]),
                json!({ "output_tokens": 200, "answer_tokens": null, "tpot_seconds": null }),
            ),
            (
                stream(&[&text("No."), &end("schema_enforcement_failed")]),
                json!({ "outcome": "ok", "conformance": "violated" }),
            ),
            (
                stream(&[&json!({ "type": "error", "error": { "type": "rate_limit_error" } })]),
                json!({ "outcome": "rate_limited" }),
            ),
        ],
    );
}

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::api::{Event, Usage};
use crate::model::{Api, Arm, Constraint, Finish, Generation, Target, Tool, Tools};

fn target(url: &str) -> Target {
    Target::new("t".into(), url.parse().unwrap())
}

fn built(
    backend: &str,
    target: &Target,
    version: Option<&str>,
    arm: Arm,
    generation: TextGeneration,
) -> Result<Request, Unsupported> {
    request(
        named(backend).unwrap(),
        &Call { model: "m", version, ..Call::to(target, arm) },
        &Generation::Text(generation),
        &Fitted::default(),
    )
}

fn generation(constraint: &Constraint) -> TextGeneration {
    TextGeneration::new("p", Some(constraint.clone()), 9)
}

fn constraints() -> [Constraint; 6] {
    let schema = json!({ "properties": { "z": {}, "a": {} } });
    [
        Constraint::Schema(Arc::new(schema.clone())),
        Constraint::JsonObject,
        Constraint::Regex("a+".into()),
        Constraint::Grammar("root ::= \"a\"".into()),
        Constraint::Choice(["a".to_owned()].into()),
        Constraint::Tool(Arc::new(Tools::forced(Tool {
            strict: None,
            name: "f".into(),
            description: String::new(),
            parameters: schema,
        }))),
    ]
}

#[test]
fn each_constraint_goes_in_the_field_that_the_server_reads() {
    let (format, standard, triton) =
        ("/response_format/type", "/response_format/json_schema/schema", "/guided_decoding_guide");
    let (forced, no) = ("/tool_choice/function/name", "unsupported");
    for (backend, places) in [
        (
            "vllm",
            [
                standard,
                format,
                "/structured_outputs/regex",
                "/structured_outputs/grammar",
                "/structured_outputs/choice",
                forced,
            ],
        ),
        ("sglang", [standard, format, "/regex", "/ebnf", "/regex", forced]),
        ("llama.cpp", [standard, standard, "/grammar", "/grammar", "/grammar", "/tool_choice"]),
        ("ollama", ["/format/properties", "/format", no, no, no, no]),
        ("tgi", ["/response_format/value", no, "/response_format/value", no, "/response_format/value", forced]),
        (
            "tensorrt-llm",
            [
                "/response_format/schema",
                format,
                "/response_format/regex",
                "/response_format/ebnf",
                "/response_format/regex",
                forced,
            ],
        ),
        ("triton", [triton, triton, triton, triton, triton, no]),
        (
            "lmdeploy",
            [standard, format, "/response_format/regex_schema", no, "/response_format/regex_schema", "/tool_choice"],
        ),
        ("openai", [standard, format, no, no, no, forced]),
        ("azure", [standard, format, no, no, no, forced]),
        ("litellm", [standard, format, no, no, no, forced]),
        ("generic", [standard, format, no, no, no, forced]),
        ("scalellm", [no; 6]),
        ("deepspeed-mii", [no; 6]),
    ] {
        for (constraint, place) in constraints().iter().zip(places) {
            let body =
                |arm| built(backend, &target("h"), None, arm, generation(constraint)).map(|request| request.body);
            let Ok(constrained) = body(Arm::Constrained) else {
                assert_eq!(place, no, "{backend}, {constraint:?}");
                continue;
            };
            assert!(constrained.pointer(place).is_some(), "{backend}: no {place} in {constrained}");
            let control = body(Arm::Control).unwrap();
            assert!(control.pointer(place).is_none_or(|value| value == "none"), "{backend}: {place} in {control}");
            assert_eq!(control.get("messages"), constrained.get("messages"));
        }
    }
}

#[test]
fn old_and_unknown_vllm_versions_get_the_old_field_too() {
    for (version, old) in [
        (None, true),
        (Some("0.10.2"), true),
        (Some("0.1.dev5"), true),
        (Some("0.11.0"), false),
        (Some("1.0.0rc1"), false),
    ] {
        let body = built("vllm", &target("h"), version, Arm::Constrained, generation(&constraints()[2])).unwrap().body;
        assert_eq!(body.get("guided_regex").is_some(), old, "{version:?}");
    }
}

#[test]
fn a_schema_keeps_its_order_and_never_travels_with_a_pinned_length() {
    let mut target = target("h");
    let extra = json!({ "ignore_eos": true, "min_tokens": 5, "temperature": null, "stream_options": { "x": 1 } });
    target.extra_body = extra.as_object().unwrap().clone();
    let body = built("llama.cpp", &target, None, Arm::Constrained, generation(&constraints()[0])).unwrap().body;
    assert!(body.to_string().contains(r#"{"z":{},"a":{}}"#));
    assert!(["ignore_eos", "min_tokens", "temperature"].iter().all(|key| body.get(key).is_none()), "{body}");
    assert_eq!(body["stream_options"], json!({ "include_usage": true, "x": 1 }));

    let free = built("llama.cpp", &target, None, Arm::Control, TextGeneration::new("p", None, 9)).unwrap().body;
    assert_eq!(free["ignore_eos"], true);
    let pinned = TextGeneration { extra: target.extra_body.clone(), ..generation(&constraints()[0]) };
    assert!(built("llama.cpp", &target, None, Arm::Constrained, pinned).is_err());
}

#[test]
fn azure_is_reached_from_each_form_of_its_url() {
    for (given, asked) in [
        ("https://x.openai.azure.com", "/openai/v1/chat/completions"),
        ("https://x.openai.azure.com/openai/v1/", "/openai/v1/chat/completions"),
        ("https://gw/openai/deployments/d", "/openai/deployments/d/chat/completions?api-version=2024-12-01-preview"),
        (
            "https://gw/openai/deployments/d/chat/completions?api-version=7",
            "/openai/deployments/d/chat/completions?api-version=7",
        ),
    ] {
        let target = target(given);
        assert!(named("azure").unwrap().owns_url(&target.url));
        let request = built("azure", &target, None, Arm::Control, TextGeneration::new("p", None, 9)).unwrap();
        assert_eq!(&target.url.join(&request.route).expose()[url::Position::BeforePath..], asked);
        assert_eq!((request.body.get("max_tokens"), &request.body["max_completion_tokens"]), (None, &json!(9)));
    }
}

fn decoded(backend: &str, frame: Value) -> Vec<String> {
    let target = Target { api: Api::Completions, ..target("h") };
    let decoder = built(backend, &target, None, Arm::Control, TextGeneration::new("p", None, 9)).unwrap().decoder;
    let mut events = Vec::new();
    decoder(frame.to_string().as_bytes(), &mut |event| events.push(format!("{event:?}"))).unwrap();
    events
}

#[test]
fn each_dialect_reads_its_own_frames() {
    let counts = |input, output| Event::Usage(Usage { input, output: Some(output), ..Usage::default() });
    for (backend, frame, want) in [
        ("vllm", json!({ "choices": [{ "delta": { "role": "assistant", "content": "" } }], "error": null }), vec![]),
        (
            "vllm",
            json!({ "choices": [{ "delta": { "reasoning": "a\n", "reasoning_content": "a\n" } }] }),
            vec![Event::Reasoning("a\n")],
        ),
        (
            "vllm",
            json!({ "choices": [{ "text": "a", "finish_reason": "length" }] }),
            vec![Event::Answer("a"), Event::Finished(Finish::Length)],
        ),
        (
            "generic",
            json!({ "choices": [{ "delta": { "content": [{ "type": "text", "text": "a" }] } }], "error": "" }),
            vec![Event::Answer("a")],
        ),
        (
            "generic",
            json!({ "choices": [{ "delta": {}, "text": "a" }], "usage": { "prompt_tokens": -1, "completion_tokens": 6.0 } }),
            vec![Event::Answer("a"), counts(None, 6)],
        ),
        (
            "generic",
            json!({ "choices": [{ "delta": { "tool_calls": { "function": { "name": "f", "arguments": { "a": 1 } } } } }] }),
            vec![Event::ToolCall { index: 0, id: "", name: "f", arguments: "{\"a\":1}" }],
        ),
        ("sglang", json!({ "object": "error", "message": "no" }), vec![Event::Failed("no")]),
        (
            "llama.cpp",
            json!({ "choices": [{ "text": "a" }], "timings": { "predicted_n": 4 } }),
            vec![Event::Answer("a"), counts(None, 4)],
        ),
        (
            "ollama",
            json!({ "message": { "content": "", "thinking": "a" }, "done": false }),
            vec![Event::Reasoning("a")],
        ),
        ("ollama", json!({ "error": "no" }), vec![Event::Failed("no")]),
        (
            "ollama",
            json!({ "response": "", "done": true, "done_reason": "length", "prompt_eval_count": 2, "eval_count": 3 }),
            vec![counts(Some(2), 3), Event::Finished(Finish::Length), Event::End],
        ),
        (
            "tgi",
            json!({ "index": 2, "token": { "text": "a", "special": false } }),
            vec![Event::Answer("a"), counts(None, 2)],
        ),
        (
            "tgi",
            json!({ "token": { "text": "</s>", "special": true }, "details": { "finish_reason": "eos_token", "generated_tokens": 3 } }),
            vec![counts(None, 3), Event::Finished(Finish::Stop), Event::End],
        ),
        ("triton", json!({ "text_output": "a" }), vec![Event::Answer("a")]),
    ] {
        assert_eq!(
            decoded(backend, frame),
            want.iter().map(|event| format!("{event:?}")).collect::<Vec<_>>(),
            "{backend}"
        );
    }
}

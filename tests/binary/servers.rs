//! Each kind of server is recognised by itself, and reached in its own way.

use serde_json::{Value, json};

use crate::fixture::Folder;
use crate::scripted::*;
use crate::support::run;

fn hello() -> Script {
    Script::events(at_once(&[&content("hi"), &finish("stop"), DONE]))
}

fn listing(owner: &str) -> (&'static str, Value) {
    ("/v1/models", json!({ "data": [{ "id": "m", "owned_by": owner }] }))
}

#[test]
fn each_server_is_recognised_by_read_only_routes() {
    let version = |route| (route, json!({ "version": "7" }));
    let ollama = Script::of(
        "application/x-ndjson",
        at_once(&["{\"message\":{\"content\":\"hi\"},\"done\":false}\n{\"done\":true,\"eval_count\":1}\n"]),
    );
    let triton = Script::events(at_once(&[&event(json!({ "text_output": "hi" }))]));
    let chat = "/v1/chat/completions";
    let litellm = vec![
        listing("openai"),
        ("/health/liveliness", json!("I'm alive!")),
        ("/health/readiness", json!({ "litellm_version": "7" })),
    ];
    for (backend, versioned, pages, route, reply) in [
        ("vllm", true, vec![listing("vllm"), version("/version")], chat, hello()),
        ("sglang", true, vec![listing("sglang"), version("/get_server_info")], chat, hello()),
        ("llama.cpp", true, vec![listing("llamacpp"), ("/props", json!({ "build_info": "7" }))], chat, hello()),
        ("ollama", true, vec![listing("library"), version("/api/version")], "/api/chat", ollama),
        ("tgi", true, vec![listing("m"), ("/info", json!({ "model_id": "m", "version": "7" }))], chat, hello()),
        ("tensorrt-llm", true, vec![listing("tensorrt_llm"), version("/version")], chat, hello()),
        (
            "triton",
            true,
            vec![("/v2", json!({ "name": "triton", "version": "7" }))],
            "/v2/models/ensemble/generate_stream",
            triton,
        ),
        ("litellm", true, litellm, chat, hello()),
        ("lmdeploy", false, vec![listing("lmdeploy")], chat, hello()),
        ("scalellm", false, vec![listing("scalellm")], chat, hello()),
        ("generic", false, vec![listing("somebody")], chat, hello()),
    ] {
        let server = Scripted::start(move |asked| match asked.line.split_once(" /gateway")? {
            ("GET", path) => {
                pages.iter().find(|(route, _)| *route == path).map(|(_, page)| Script::json(200, page.clone()))
            }
            (_, path) => (path == route).then(|| reply.clone()),
        });
        let url = format!("{}/gateway/v1", server.url);
        let report = run(&["probe", "--url", &url, "--once", "--workload", "text", "--format", "json"]).exits(0).json();
        assert_eq!((&report["targets"][0]["backend"], &report["requests"][0]["text"]), (&json!(backend), &json!("hi")));
        assert_eq!(report["targets"][0]["version"], json!(versioned.then_some("7")), "{backend}");
        // SGLang generates on /health, and LiteLLM calls every model.
        assert!(server.asked().iter().all(|asked| !asked.line.ends_with("/health")), "{backend}");
    }
}

#[test]
fn azure_gets_its_route_and_its_header() {
    let (server, folder) = (Scripted::posts(hello()), Folder::new());
    let (url, key) = (format!("{}/openai/deployments/d", server.url), folder.write("key", "\u{feff}secret-key\r\n"));
    run(&["probe", "--url", &url, "--api-key-file", &key, "--once", "--workload", "text"]).exits(0);
    let post = server.asked().pop().unwrap();
    assert_eq!(post.line, "POST /openai/deployments/d/chat/completions?api-version=2024-12-01-preview");
    assert!(post.headers.contains(&"api-key: secret-key".into()), "{post:?}");
}

#[test]
fn a_targets_proxy_headers_and_fields_are_used() {
    let (proxy, folder) = (Scripted::posts(hello()), Folder::new());
    let config = format!(
        "[targets.t]\nurl = '127.0.0.1:9'\nproxy = '{}'\nbackend = 'generic'\nmodel = 'm'\napi = 'completions'\nheaders = {{ X-Team = 'a' }}\nextra_body = {{ priority = 3 }}",
        proxy.url
    );
    run(&["probe", "--config", &folder.write("c.toml", &config), "--once", "--workload", "text"]).exits(0);
    let post = proxy.asked().pop().unwrap();
    assert_eq!((&*post.line, &post.body["priority"]), ("POST http://127.0.0.1:9/v1/completions", &json!(3)));
    assert!(
        post.headers.contains(&"x-team: a".into())
            && post.headers.iter().any(|header| header.starts_with("user-agent: decodewatch/"))
    );
}

#[test]
fn what_a_server_cannot_take_is_not_sent() {
    let server = Scripted::posts(hello());
    let ended =
        run(&["probe", "--url", &server.url, "--backend", "ollama", "--model", "m", "--workload", "regex"]).exits(1);
    assert!(ended.stdout.contains("regex: unsupported, so nothing was sent"), "{ended:?}");
    assert!(server.asked().iter().all(|asked| asked.line.starts_with("GET")));
}

#[test]
fn several_models_need_a_choice() {
    let server = Scripted::start(|_| {
        Some(Script::json(200, json!({ "data": [{ "id": "a", "owned_by": "vllm" }, { "id": "b" }] })))
    });
    assert!(
        run(&["probe", "--url", &server.url])
            .exits(2)
            .stderr
            .contains("serves several models (a, b); choose one with --model")
    );
}

//! `audit`, and the same verdicts in `check`, `probe`, `gate` and the daemon, on a scripted grammar engine.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::fixture::Folder;
use crate::gateways::{answer, listing, serve};
use crate::scripted::{Script, Scripted};
use crate::support::{Server, eventually, run};

fn object(field: Value) -> Value {
    json!({ "type": "object", "properties": { "v": field }, "required": ["v"], "additionalProperties": false })
}

fn without(schema: &Value, keyword: &str) -> Value {
    match schema {
        Value::Object(all) => all
            .iter()
            .filter(|(key, _)| *key != keyword)
            .map(|(key, inner)| (key.clone(), without(inner, keyword)))
            .collect(),
        Value::Array(all) => all.iter().map(|inner| without(inner, keyword)).collect(),
        _ => schema.clone(),
    }
}

/// What a model that copies its prompt's last line writes, under an engine that knows all but one keyword.
fn written(body: &Value, ignored: &str) -> String {
    let line = body["messages"][0]["content"].as_str().unwrap_or_default().lines().last().unwrap_or_default();
    let schema = without(&body["response_format"]["json_schema"]["schema"], ignored);
    if schema.is_null() || schema["title"] == "dropped" {
        return line.into();
    }
    let validator = jsonschema::options().should_validate_formats(true).build(&schema).unwrap();
    let wanted: Value = serde_json::from_str(line).unwrap_or_default();
    let others = [wanted["v"].clone(), json!("abc"), json!("zq7"), json!(5), json!([5, 6]), json!({})];
    let others = others.into_iter().map(|other| json!({ "v": other })).chain([json!({ "word": "zq7" })]);
    [wanted]
        .into_iter()
        .chain(others)
        .find(|value| validator.is_valid(value))
        .map_or("{".into(), |value| value.to_string())
}

/// It refuses `propertyNames` and `contains`, without saying so.
fn engine(ignored: impl Fn() -> &'static str + Send + Sync + 'static) -> Scripted {
    serve(listing("vllm"), move |body| match body["response_format"].to_string() {
        format if format.contains("propertyNames") || format.contains("contains") => {
            Script::json(400, json!({ "error": { "message": "the schema has features that are not supported" } }))
        }
        _ => answer(body, &written(body, ignored())),
    })
}

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("short.json", &object(json!({ "type": "string", "maxLength": 5 })).to_string());
    folder.write("Even.JSON", &format!("\u{feff}{}\r\n", object(json!({ "type": "integer", "multipleOf": 5 }))));
    folder
}

fn verdicts(audit: &Value, server: usize) -> Value {
    let verdict =
        |schema: &Value| (schema["name"].as_str().unwrap().to_owned(), schema["servers"][server]["verdict"].clone());
    audit["schemas"].as_array().unwrap().iter().map(verdict).collect()
}

#[test]
fn each_schema_gets_its_verdict_on_each_server() {
    let (good, leaky, folder) = (engine(|| ""), engine(|| "multipleOf"), folder());
    let keys = json!({ "type": "object", "maxProperties": 4, "propertyNames": { "maxLength": 3 } });
    folder.write(
        "keys.yaml",
        &format!("type: object\nproperties:\n  v: {keys}\n  w: {{type: array, contains: {{const: on}}}}\n"),
    );
    folder.write("dropped.json", r#"{"title": "dropped", "type": "object"}"#);
    folder.write("package.json", r#"{"type": "module", "dependencies": {}}"#);
    let audit =
        run(&["audit", &folder.path(""), "--url", &good.url, "--url", &leaky.url, "--no-cost", "--format", "json"])
            .exits(1)
            .json();
    assert_eq!(
        verdicts(&audit, 0),
        json!({ "Even": "enforced", "dropped": "ignored", "keys": "refused", "short": "enforced" }),
        "{audit}"
    );
    assert_eq!(verdicts(&audit, 1)["Even"], "partial");
    let keywords = audit["schemas"][0]["servers"][1]["keywords"].as_array().unwrap();
    let [broken] = &Vec::from_iter(keywords.iter().filter(|one| one["verdict"] != "held"))[..] else {
        panic!("{audit}")
    };
    assert_eq!(
        (&broken["path"], &broken["keyword"], &broken["verdict"]),
        (&json!("$.v"), &json!("multipleOf"), &json!("broken"))
    );
    assert_ne!(
        serde_json::from_str::<Value>(broken["answer"].as_str().unwrap()).unwrap()["v"].as_i64().unwrap() % 5,
        0
    );
    let refused = audit["schemas"][2]["servers"][0]["refused_keywords"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(refused.map(|one| one["pointer"].as_str().unwrap())),
        ["#/properties/v/propertyNames", "#/properties/w/contains"]
    );
    assert!(audit["notes"][0].as_str().unwrap().contains("package.json is left out"), "{audit}");
}

#[test]
fn nothing_is_held_unless_the_model_writes_the_bad_value_when_it_is_free_to() {
    let careful = serve(listing("vllm"), |body| match body.get("response_format") {
        Some(_) => answer(body, &written(body, "")),
        None => answer(body, "That value is not valid."),
    });
    let text = run(&["audit", &folder().path(""), "--url", &careful.url, "--no-cost"]).exits(0).stdout;
    assert!(
        text.contains("2 untested.")
            && text.contains("the model does not write the bad value")
            && !text.contains("held"),
        "{text}"
    );
}

#[test]
fn a_users_text_stays_text_in_every_format() {
    let (server, folder) = (engine(|| "maximum"), Folder::new());
    let file =
        folder.write("<b>|`.json", &object(json!({ "type": "integer", "maximum": 9, "title": "<i>" })).to_string());
    let shown = |format| run(&["audit", &file, "--url", &server.url, "--no-cost", "--format", format]).exits(1).stdout;
    assert!(shown("text").contains(r#"broken    maximum on $.v, in the answer {"v":10}"#));
    assert!(shown("markdown").contains("| `<b>\\|'` | partial: 3 held, 1 broken |"), "{}", shown("markdown"));
    assert!(shown("html").contains("&lt;b&gt;|`</a>"));
}

#[test]
fn tools_and_traffic_are_read_and_bad_files_are_named() {
    let folder = Folder::new();
    let tool = |name: &str| json!({ "name": name, "strict": true, "inputSchema": object(json!({ "type": "string" })) });
    folder.write(
        "mcp.json",
        &json!({ "jsonrpc": "2.0", "result": { "tools": [tool("find"), tool("book")] } }).to_string(),
    );
    let line = json!({ "input": "Hello.", "text": { "format": { "type": "json_schema", "schema": object(json!({ "type": "integer" })) } } });
    folder.write(
        "day.jsonl",
        &format!("{line}\n{line}\n{}\n", json!({ "prompt": "Hello.", "tools": [tool("find"), tool("pay")] })),
    );
    let checked = run(&["check", &folder.path(""), "--format", "json"]).exits(0).json();
    assert_eq!(checked["schemas"], json!(["day:1", "find", "pay", "book"]));
    folder.write("wrong.json", r#"{"type": "object", "properties": {"a": {"type": "text"}}}"#);
    let error = run(&["audit", &folder.path(""), "--url", "http://127.0.0.1:9"]).exits(2).stderr;
    assert!(error.contains("wrong.json: the schema is not valid at /properties/a/type"), "{error}");
    assert!(
        run(&["check", &folder.path("mcp.json"), &Folder::new().path("")])
            .exits(2)
            .stderr
            .contains("holds no schema or tool")
    );
}

#[test]
fn a_server_that_does_not_answer_passes_nothing() {
    let down = serve(listing("vllm"), |_| Script::json(503, json!({ "error": "starting" })));
    let audit = run(&["audit", &folder().path(""), "--url", &down.url, "--format", "json"]).exits(1).json();
    assert_eq!(verdicts(&audit, 0), json!({ "Even": "untested", "short": "untested" }));
    assert!(audit["servers"][0]["error"].as_str().unwrap().contains("starting"), "{audit}");
    let crashing = serve(listing("vllm"), |body| match body.to_string().contains("JSON exactly") {
        true => Script::json(500, json!({ "error": "the engine is dead" })),
        false => answer(body, &written(body, "")),
    });
    assert!(
        run(&["audit", &folder().path(""), "--url", &crashing.url, "--no-cost"]).exits(1).stdout.contains("is dead")
    );
}

#[test]
fn check_and_probe_say_enforced_only_of_what_was_tested() {
    let (server, folder) = (engine(|| "multipleOf"), folder());
    let huge = folder.write("huge.json", &object(json!({ "type": "string", "maxLength": 90_000 })).to_string());
    let checked =
        run(&["check", &folder.path(""), "--connect", "--url", &server.url, "--format", "json"]).exits(1).json();
    let verdicts =
        Value::from_iter(checked["replicas"][0]["schemas"].as_array().unwrap().iter().map(|of| of["verdict"].clone()));
    assert_eq!(verdicts, json!(["partial", "untested", "enforced"]));
    for (file, want) in [
        (folder.path("short.json"), json!([true, [], []])),
        (folder.path("Even.JSON"), json!([false, ["#/properties/v/multipleOf"], []])),
        (huge, json!([null, [], ["#/properties/v/maxLength"]])),
    ] {
        let found = &run(&["probe", "--url", &server.url, "--schema", &file, "--rounds", "1", "--format", "json"])
            .json()["workloads"][0];
        assert_eq!(json!([found["enforced"], found["unenforced_keywords"], found["untested_keywords"]]), want);
    }
}

#[test]
fn an_answer_that_is_cut_before_its_last_field_gives_no_cost() {
    let (simulator, folder) = (Server::start(&["simulate", "--itl-ms", "2"]), Folder::new());
    let long = json!({ "type": "string", "minLength": 400 });
    let schema =
        json!({ "type": "object", "properties": { "a": long, "b": long, "c": long }, "required": ["a", "b", "c"] });
    let file = folder.write("long.json", &schema.to_string());
    let flags = [
        "probe",
        "--url",
        &simulator.url,
        "--schema",
        &file,
        "--rounds",
        "1",
        "--max-tokens",
        "40",
        "--format",
        "json",
    ];
    let found = &run(&flags).json()["workloads"][0];
    let figures = json!([found["reach"], found["overhead_ratio"], found["no_overhead"], found["batch"]]);
    assert!(
        figures == json!([{ "reached": 1, "fields": 3 }, null, "partial_answer", null])
            || found["no_overhead"] == "prober_starved",
        "{found}"
    );
}

#[test]
fn the_gate_names_a_keyword_that_held_and_now_breaks() {
    let (old, new) = (engine(|| "not"), engine(|| "multipleOf"));
    let gate = run(&["gate", &old.url, &new.url, "--format", "json"]).exits(1).json();
    assert_eq!(gate["reason"], "The new side is worse in: enforcement of multipleOf.", "{gate}");
}

#[test]
fn the_daemon_pages_when_a_new_release_breaks_a_keyword_and_not_for_one_that_never_held() {
    let (release, folder) = (Arc::new(Mutex::new(("1.0.0", "not"))), Folder::new());
    let serving = release.clone();
    let server = Scripted::start(move |asked| {
        let (version, ignored) = *serving.lock().unwrap();
        match &asked.line[..] {
            "GET /version" => Some(Script::json(200, json!({ "version": version }))),
            "GET /v1/models" => Some(Script::json(200, listing("vllm")["/v1/models"].clone())),
            line => line.starts_with("POST").then(|| answer(&asked.body, &written(&asked.body, ignored))),
        }
    });
    let daemon = Server::start(&[
        "run",
        "--url",
        &server.url,
        "--schedule",
        "200ms",
        "--state-dir",
        &folder.path("state"),
        "--listen",
        "127.0.0.1:0",
    ]);
    let finding = || {
        let findings = daemon.json("/api/v1/status")["targets"][0]["findings"].to_string();
        findings
            .split_once("keywords that held are now broken: ")
            .map(|(_, rest)| rest.split(" (").next().unwrap().to_owned())
    };
    let has_tested_last =
        || server.asked().iter().any(|asked| asked.body["response_format"].to_string().contains("\"then\""));
    eventually("the last of the set", || has_tested_last().then_some(()));
    assert_eq!(finding(), None);
    *release.lock().unwrap() = ("1.1.0", "multipleOf");
    assert_eq!(eventually("the finding", finding), "multipleOf");
    *release.lock().unwrap() = ("1.2.0", "");
    eventually("its end", || finding().is_none().then_some(()));
}

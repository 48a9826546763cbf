use serde_json::{Value, json};

use crate::support::{Reply, Server, eventually, run, send};

const CHAT: &str = "/v1/chat/completions";
const SPEECH: &str = "/v1/audio/speech";

fn simulator() -> Server {
    Server::start(&["simulate", "--listen", "127.0.0.1:0", "--ttft-ms", "0", "--itl-ms", "0", "--rtf", "0"])
}

fn post(server: &Server, route: &str, body: &Value) -> Reply {
    send(|client| client.post(format!("{}{route}", server.url)).json(body)).unwrap()
}

fn whole(server: &Server, route: &str, body: &Value) -> Value {
    serde_json::from_slice(&post(server, route, body).body).unwrap()
}

fn events(reply: &Reply) -> Vec<Value> {
    let text = reply.text();
    let data = text.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]");
    data.map(|data| serde_json::from_str(data).unwrap()).collect()
}

fn joined(events: &[Value], pointer: &str) -> String {
    events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
}

#[test]
fn it_looks_like_vllm_and_stops_on_a_signal() {
    let mut server = simulator();
    assert!(server.log().contains("simulated"));
    assert_eq!(server.json("/v1/models")["data"][0]["owned_by"], "vllm");
    assert_eq!(server.json("/version")["version"], "0.35.0-simulated");
    server.get("/set?busy=7&model=m");
    assert!(server.get("/metrics").contains("vllm:num_requests_running{engine=\"0\",model_name=\"m\"} 7.0"));
    let taken = run(&["simulate", "--listen", server.url.trim_start_matches("http://")]).exits(2);
    assert!(taken.stderr.contains("--listen"));
    server.signal(rustix::process::Signal::TERM);
    assert_eq!(server.wait(), Some(0));
}

#[test]
fn a_stream_thinks_obeys_and_counts() {
    let server = simulator();
    server.get("/set?reasoning_tokens=2");
    let mut request = json!({
        "messages": [{"role": "user", "content": "Say it"}], "stream": true, "max_tokens": 20,
        "stream_options": {"include_usage": true, "continuous_usage_stats": true},
        "structured_outputs": {"regex": "12\"3"},
    });
    let chunks = events(&post(&server, CHAT, &request));
    assert_eq!(joined(&chunks, "/choices/0/delta/reasoning"), " hmm hmm");
    assert_eq!(joined(&chunks, "/choices/0/delta/content"), "12\"3");
    assert_eq!(joined(&chunks, "/choices/0/finish_reason"), "stop");
    let counts: Vec<_> = chunks.iter().map(|chunk| chunk["usage"]["completion_tokens"].clone()).collect();
    assert_eq!(counts, [0, 1, 2, 3, 4, 5, 6, 6]);

    server.get("/set?enforce=false");
    request["stream"] = false.into();
    let free = whole(&server, CHAT, &request);
    assert_eq!(free["choices"][0]["finish_reason"], "length");
    assert_eq!(free["usage"], json!({"prompt_tokens": 6, "total_tokens": 26, "completion_tokens": 20}));
    let truth = server.json("/truth");
    assert_eq!([&truth["requests"], &truth["constrained"], &truth["tokens"]], [2, 1, 26]);
    assert_eq!(server.json("/truth")["mean_ttft_seconds"], Value::Null);
}

#[test]
fn tools_and_plain_completions_are_served() {
    let server = simulator();
    let tool = json!({"type": "function", "function": {"name": "f", "parameters": {"const": {"a": 1}}}});
    let mut request = json!({"messages": [], "tools": [tool], "tool_choice": tool});
    let call = &whole(&server, CHAT, &request)["choices"][0]["message"]["tool_calls"][0];
    assert_eq!(call["function"], json!({"name": "f", "arguments": "{\"a\":1}"}));
    request["stream"] = true.into();
    let arguments = "/choices/0/delta/tool_calls/0/function/arguments";
    assert_eq!(joined(&events(&post(&server, CHAT, &request)), arguments), "{\"a\":1}");
    request["tool_choice"] = "none".into();
    assert_eq!(joined(&events(&post(&server, CHAT, &request)), arguments), "");

    let mut request = json!({"prompt": "Well?", "guided_choice": ["yes please"]});
    assert_eq!(whole(&server, "/v1/completions", &request)["choices"][0]["text"], "yes please");
    request["stream"] = true.into();
    assert_eq!(joined(&events(&post(&server, "/v1/completions", &request)), "/choices/0/text"), "yes please");
}

#[test]
fn speech_comes_as_bytes_or_events_where_it_is_offered() {
    let server = simulator();
    let mut request = json!({"input": "One. Two."});
    let wav = post(&server, SPEECH, &request).body;
    assert_eq!((&wav[..4], wav.len()), (&b"RIFF"[..], 44 + 9 * 2880));
    (request["stream_format"], request["response_format"]) = ("sse".into(), "pcm".into());
    let types = joined(&events(&post(&server, SPEECH, &request)), "/type");
    assert_eq!(types.replace("speech.audio", ""), ".delta.delta.done");
    server.get("/set?fault=silence");
    assert!(post(&server, SPEECH, &json!({"input": "One."})).body[44..].iter().all(|&byte| byte == 0));
    server.get("/set?mode=text");
    assert_eq!(post(&server, SPEECH, &request).status, 404);
}

#[test]
fn faults_show_on_the_wire() {
    let server = simulator();
    let request = json!({"messages": [], "stream": true, "max_tokens": 8});
    for (setting, status, words) in [
        ("fault=error-500&error_text=out+of+memory", 500, "out of memory"),
        ("fault=rate-limit", 429, "out of memory"),
        ("fault=unavailable", 503, "out of memory"),
        ("fault=error-event", 200, "data: {\"error\""),
        ("fault=garbage", 200, "<garbage>"),
        ("fault=whitespace", 200, "\"\\n   \""),
        ("fault=error-500&fault_rate=0", 200, "[DONE]"),
        ("api_key=right", 401, "provided: wrong"),
    ] {
        server.get(&format!("/set?{setting}"));
        let reply = send(|client| client.post(format!("{}{CHAT}", server.url)).bearer_auth("wrong").json(&request));
        let reply = reply.unwrap();
        assert_eq!((reply.status, reply.headers.contains_key("retry-after")), (status, status == 429));
        assert!(reply.text().contains(words), "{setting}: {}", reply.text());
    }
    for (fault, timeout_ms) in [("cut", 60_000), ("stall", 200), ("hang", 200)] {
        server.get(&format!("/set?api_key=&fault_rate=1&fault={fault}"));
        let timeout = std::time::Duration::from_millis(timeout_ms);
        let reply = send(|client| client.post(format!("{}{CHAT}", server.url)).json(&request).timeout(timeout));
        assert_eq!(reply.err().unwrap().is_timeout(), fault != "cut", "{fault}");
    }
    eventually("abandoned requests to leave the batch", || {
        server.get("/metrics").lines().any(|line| line.contains("running{") && line.ends_with(" 0.0")).then_some(())
    });
}

#[test]
fn a_bad_setting_is_named_and_changes_nothing() {
    let server = simulator();
    for (query, words) in [("itl_ms=NaN", "itl_ms: must be"), ("overhead=1", "to 0.99"), ("speed=1", "ttft_ms")] {
        let reply = send(|client| client.get(format!("{}/set?version=new&{query}", server.url))).unwrap();
        assert_eq!(reply.status, 400);
        assert!(reply.text().contains(words), "{}", reply.text());
    }
    assert_eq!(server.json("/version")["version"], "0.35.0-simulated");
    assert!(run(&["simulate", "--fault", "fire"]).exits(2).stderr.contains("error-500"));
}

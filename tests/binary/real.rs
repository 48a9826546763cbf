//! Real llama.cpp, Ollama, Piper, LiteLLM, nginx and Prometheus. `scripts/end-to-end` runs these.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::fixture::*;
use crate::lab;
use crate::support::{eventually, finish, run, send};

fn once(url: &str, flags: &[&str]) -> Value {
    run(&[&["probe", "--url", url, "--once", "--format", "json"], flags].concat()).json()["requests"][0].take()
}

#[track_caller]
fn assert_valid(record: &Value) {
    assert_eq!((&record["outcome"], &record["conformance"]), (&json!("ok"), &json!("valid")), "{record}");
}

/// What `check --connect` says of each kind.
fn verdicts(url: &str, flags: &[&str]) -> Vec<String> {
    let said = run(&[&["check", "--connect", "--url", url], flags].concat()).stdout;
    let lines = said.lines().filter_map(|line| line.strip_prefix("  ")?.split(':').next());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_keeps_every_constraint_and_agrees_with_our_clock() {
    let llama = lab::serve("llama", &[], &[]);
    for workload in
        ["json-flat", "json-nested", "json-union", "json-unique", "json-object", "regex", "grammar", "choice"]
    {
        // A late read on a busy machine spoils one request, but a wrong formula spoils all.
        let agrees = (0..3).map(|_| once(&llama.url, &["--workload", workload])).inspect(assert_valid).any(|record| {
            let ratio = record["tpot_seconds"]
                .as_f64()
                .zip(record["server_tpot_seconds"].as_f64())
                .map(|(ours, its)| ours / its);
            eprintln!("{workload}: {} tokens, TPOT over the server's {ratio:?}", record["output_tokens"]);
            workload == "choice" || ratio.is_some_and(|ratio| (ratio - 1.0).abs() < 0.03)
        });
        assert!(agrees, "{workload}");
    }
    let enforced = ["json", "json-object", "regex", "grammar", "choice"].map(|kind| format!("{kind} enforced"));
    assert_eq!(verdicts(&llama.url, &[]), [&enforced[..], &["tool-call NOT ENFORCED".into()]].concat());
    assert!(verdicts(&llama.url, &["--backend", "vllm"]).contains(&"regex NOT ENFORCED".into()));
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_drops_a_schema_whose_pattern_has_a_shorthand_class() {
    let (llama, folder) = (lab::serve("llama", &[], &[]), Folder::new());
    for (digit, exit, enforced) in [(r"\d", 1, false), ("[0-9]", 0, true)] {
        let schema =
            folder.write("zip.json", &json!({ "type": "string", "pattern": format!("^{digit}{{5}}$") }).to_string());
        let flags = ["probe", "--url", &llama.url, "--schema", &schema, "--rounds", "1", "--format", "json"];
        let found = &run(&flags).exits(exit).json()["workloads"][0];
        // A small model leaves some keywords untested.
        assert_eq!(
            (found["enforced"] == false, found["no_overhead"] == "not_enforced"),
            (!enforced, !enforced),
            "{found}"
        );
    }
}

#[test]
#[ignore = "needs LiteLLM"]
fn litellm_with_two_deployments_a_cache_and_a_fallback_hides_nothing() {
    let pace = |itl| simulator(&["--itl-ms", itl, "--overhead", "0.2"]);
    let (quick, slow, broken) = (pace("12"), pace("24"), simulator(&["--fault", "error-500"]));
    let deployment = |name, url: &str| {
        let params =
            json!({ "model": "hosted_vllm/simulated-model", "api_base": format!("{url}/v1"), "api_key": "none" });
        json!({ "model_name": name, "litellm_params": params })
    };
    let (folder, key) = (Folder::new(), format!("sk-{:032x}", rand::random::<u128>()));
    let key_file = folder.write("key", &key);
    let config = json!({
        "general_settings": { "master_key": key },
        "model_list": [deployment("chat", &quick.url), deployment("chat", &slow.url), deployment("broken", &broken.url)],
        "litellm_settings": { "cache": true, "cache_params": { "type": "local" } },
        "router_settings": { "fallbacks": [{ "broken": ["chat"] }] },
    });
    let gateway = lab::serve("litellm", &["--config", &folder.write("litellm.yaml", &config.to_string())], &[]);
    let probe = |flags: &[&str]| {
        run(&[
            &["probe", "--url", &gateway.url, "--api-key-file", &key_file, "--rounds", "3", "--format", "json"],
            flags,
        ]
        .concat())
    };
    for flags in [&["--workload", "json-flat"][..], &["--workload", "regex", "--backend", "vllm"]] {
        let report = probe(&[&["--model", "chat"], flags].concat()).exits(0).json();
        eprintln!("{flags:?}: an overhead of {}", report["workloads"][0]["overhead_ratio"]);
        assert_near(&report["workloads"][0]["overhead_ratio"], 0.2, 0.02);
    }
    let failing = probe(&["--model", "broken", "--workload", "json-flat"]).exits(1).json();
    assert!(failing["requests"].as_array().unwrap().iter().all(|request| request["outcome"] != "ok"), "{failing}");
    // The gateway does hide the failure from a client that lets it.
    let lenient = r#"{"disable_fallbacks":null}"#;
    let flags = ["--model", "broken", "--workload", "json-flat", "--api-key-file", &key_file, "--extra-body", lenient];
    let hidden = once(&gateway.url, &flags);
    assert!(hidden["error"].as_str().unwrap().contains("fell back"), "{hidden}");
}

#[test]
#[ignore = "needs Ollama"]
fn ollama_keeps_schemas_and_is_sent_nothing_else() {
    let ollama = lab::serve("ollama", &[], &[]);
    for workload in ["json-flat", "json-nested", "json-union", "json-object"] {
        assert_valid(&once(&ollama.url, &["--workload", workload]));
    }
    let want = [
        "json enforced",
        "json-object enforced",
        "regex unsupported",
        "grammar unsupported",
        "choice unsupported",
        "tool-call unsupported",
    ];
    assert_eq!(verdicts(&ollama.url, &[]), want);
}

#[test]
#[ignore = "needs Piper"]
fn piper_is_timed_through_both_its_servers() {
    for (server, format) in [("speech", "wav"), ("speech", "pcm"), ("piper", "wav")] {
        let record = once(&lab::serve(server, &[], &[]).url, &["--workload", "tts", "--audio-format", format]);
        assert_valid(&record);
        assert_near(&record["audio_seconds"], 8.0, 3.0);
        assert!(record["rtf"].as_f64() > Some(0.0) && record["ttft_seconds"].as_f64() > Some(0.0), "{record}");
    }
}

#[test]
#[ignore = "needs nginx"]
fn nginx_is_seen_to_buffer_and_passed_with_a_private_ca() {
    let (server, folder) = (simulator(&["--itl-ms", "10"]), Folder::new());
    let (holding, secure, tls) = (free_port(), free_port(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/tls"));
    let temporary: String =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {temporary}
           server {{ listen 127.0.0.1:{holding}; proxy_buffers 8 128k; proxy_buffer_size 128k;
             location / {{ proxy_pass {0}; proxy_buffering on; proxy_ignore_headers X-Accel-Buffering; }} }}
           server {{ listen 127.0.0.1:{secure} ssl; ssl_certificate {tls}/cert.pem; ssl_certificate_key {tls}/key.pem;
             location / {{ proxy_pass {0}; proxy_http_version 1.1; proxy_buffering off; }} }} }}",
        server.url
    );
    let args = ["-p", &folder.path(""), "-e", "stderr", "-c", &folder.write("nginx.conf", &config)];
    let _nginx = Child(Command::new(lab::path("nginx").join("nginx")).args(args).spawn().unwrap());
    let (holding, secure) = (format!("http://127.0.0.1:{holding}"), format!("https://127.0.0.1:{secure}"));
    eventually("nginx", || send(|client| client.get(format!("{holding}/health"))).ok());

    let held = once(&holding, &["--workload", "json-flat"]);
    assert_eq!(
        (&held["outcome"], &held["buffered"], &held["tpot_seconds"]),
        (&json!("ok"), &json!(true), &Value::Null),
        "{held}"
    );
    let passed = once(&secure, &["--workload", "json-flat", "--ca-file", &format!("{tls}/ca.pem")]);
    assert_valid(&passed);
    assert_near(&passed["tpot_seconds"], 0.0125, 0.004);
    assert_eq!(once(&secure, &["--workload", "json-flat"])["outcome"], "tls");
}

struct Child(std::process::Child);

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs llama.cpp, Piper and Prometheus"]
fn prometheus_answers_for_real_servers() {
    let (llama, speech, folder) = (lab::serve("llama", &[], &[]), lab::serve("speech", &[], &[]), Folder::new());
    let probes = "[probes.a]\ntargets = ['llm']\nworkloads = ['regex']\nmax_tokens = 24\nrequests = 1\nschedule = '4s'\n[probes.b]\ntargets = ['tts']\nrequests = 1\nschedule = '4s'";
    folder.write(
        "c.toml",
        &format!("[targets.llm]\nurl = '{}'\n[targets.tts]\nurl = '{}'\n{probes}", llama.url, speech.url),
    );
    let daemon = folder.daemon(&[]);
    let job = json!({ "job_name": "decodewatch", "static_configs": [{ "targets": [daemon.url.trim_start_matches("http://")] }] });
    let config =
        folder.write("p.yml", &json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] }).to_string());
    let prometheus = lab::serve("prometheus", &[], &[("LAB_PROMETHEUS_CONFIG", Path::new(&config))]);
    let quantile = |name| format!("histogram_quantile(0.9, sum by (le) (rate(decodewatch_{name}_bucket[5m])))");
    let goodput = |target| {
        format!(
            "sum(rate(decodewatch_good_requests_total{{target='{target}'}}[5m])) / sum(rate(decodewatch_requests_total{{target='{target}'}}[5m]))"
        )
    };
    for query in ["ttft_seconds", "tpot_seconds", "itl_seconds", "audio_rtf"]
        .map(quantile)
        .into_iter()
        .chain(["llm", "tts"].map(goodput))
    {
        let url =
            url::Url::parse_with_params(&format!("{}/api/v1/query", prometheus.url), [("query", &query)]).unwrap();
        let value = eventually(&query, || {
            let reply: Value = serde_json::from_slice(&send(|client| client.get(url.clone())).unwrap().body).unwrap();
            reply["data"]["result"][0]["value"][1].as_str()?.parse().ok().filter(|value: &f64| *value > 0.0)
        });
        eprintln!("{query} = {value}");
    }
    let page = std::fs::File::open(folder.write("page", &daemon.get("/metrics"))).unwrap();
    let linted = crate::support::finish(
        Command::new(lab::path("prometheus").join("promtool")).args(["check", "metrics"]).stdin(page),
    )
    .exits(0);
    assert_eq!(linted.stdout + &linted.stderr, "");
}

#[test]
#[ignore = "needs the vendors' SDKs"]
fn the_sdks_of_openai_and_anthropic_read_the_simulator() {
    let server = simulator(&[]);
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab.d/read_with_sdks.py");
    let read = finish(Command::new(lab::path("sdks").join("python")).args([script, &server.url])).exits(0).json();
    for (api, parts, cut) in [
        ("responses", ["reasoning", "message"], "response.incomplete"),
        ("messages", ["thinking", "text"], "max_tokens"),
    ] {
        let answer = &read[api]["answer"];
        assert!(answer["n"].is_i64(), "{read}");
        assert_eq!(read[api], json!({ "parts": parts, "answer": answer, "call": ["count", answer], "cut": cut }));
    }
}

#[test]
#[ignore = "needs llama.cpp and Ollama"]
fn a_schema_is_enforced_on_some_apis_and_dropped_on_others() {
    for (name, api, verdict) in [
        ("llama", "responses", "json NOT ENFORCED"),
        ("llama", "messages", "json NOT ENFORCED"),
        ("ollama", "responses", "json enforced"),
        ("ollama", "messages", "json NOT ENFORCED"),
    ] {
        let server = lab::serve(name, &[], &[]);
        assert_eq!(verdicts(&server.url, &["--api", api])[0], verdict, "{name}, {api}");
    }
}

#[test]
#[ignore = "needs llama.cpp"]
fn llama_cpp_without_its_prompt_cache_is_caught() {
    let (folder, small) = (Folder::new(), ["--parallel", "1", "--cache-ram", "0"]);
    let (cached, uncached) =
        (lab::serve("llama", &small, &[]), lab::serve("llama", &[&small[..], &["--no-cache-prompt"]].concat(), &[]));
    let config = |url: &str| {
        let probe = "[probes.p]\nworkloads = ['long']\nschedule = '100ms'\nrequests = 1";
        format!(
            "[targets.t]\nurl = '{url}'\n[workloads.long]\nprompt = 'Hi.'\nmax_tokens = 2\nlong_prompt_tokens = 256\n{probe}"
        )
    };
    folder.write("c.toml", &config(&cached.url));
    let daemon = folder.daemon(&[]);
    // A round takes seconds, so learning outlasts one wait.
    for rounds in [10.0, 20.0] {
        daemon.reaches("rounds_total", &[], rounds);
    }
    daemon.becomes("signal_learning", &["signal=prefix_cache"], Some(0.0));
    folder.write("c.toml", &config(&uncached.url));
    daemon.signal(rustix::process::Signal::HUP);
    daemon.becomes("finding", &["cause=prefix_cache_lost", "level=page"], Some(1.0));
    let said = daemon.command(&["explain"]).exits(1).stdout;
    eprintln!("{said}");
    assert!(said.contains("with 0 of"), "{said}");
}

//! Real vLLM and SGLang, with a clock for their GPU. `scripts/end-to-end` runs these, and `scripts/engines` the long ones.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::bursts::measured;
use crate::fixture::*;
use crate::lab::{self, Lab};
use crate::support::run;

/// About what a healthy mask and its request take.
const OWN_MASK_MS: f64 = 0.06;

const WORKLOADS: &str = "text json-flat json-nested json-union json-unique json-object regex grammar choice tool-call \
                         tool-text json-open json-long json-history agent-turn agent-tools json-thinking";

struct Engine {
    lab: Lab,
    folder: Folder,
}

impl Engine {
    fn start(name: &str) -> Self {
        let folder = Folder::new();
        let settings = folder.write("clock.json", "{}");
        Self { lab: lab::serve(name, &[], &[("LAB_SETTINGS", Path::new(&settings))]), folder }
    }

    fn add_to_masks(&self, ms: f64) {
        self.folder.write("clock.json", &json!({ "added_mask_ms": ms }).to_string());
        // It is read twice a second.
        std::thread::sleep(Duration::from_secs(1));
    }

    fn holds_a_length_and_lets_31_february_through(&self) {
        let properties =
            json!({ "note": { "type": "string", "maxLength": 20 }, "due": { "type": "string", "format": "date" } });
        let schema = json!({ "type": "object", "properties": properties, "required": ["note", "due"] });
        let files = [("answer.json", schema.clone()), ("tool.json", json!({ "name": "save", "parameters": schema }))];
        let [answer, tool] = files.map(|(name, json)| self.folder.write(name, &json.to_string()));
        let audit =
            run(&["audit", &answer, &tool, "--url", &self.lab.url, "--no-cost", "--format", "json"]).exits(1).json();
        let keywords = audit["schemas"][0]["servers"][0]["keywords"].as_array().unwrap();
        let not_held =
            keywords.iter().filter(|one| one["verdict"] != "held").map(|one| json!([one["keyword"], one["verdict"]]));
        assert_eq!(Vec::from_iter(not_held), [json!(["format", "broken"])], "{audit}");
        assert_ne!(audit["schemas"][1]["servers"][0]["verdict"], "enforced", "{audit}");
    }

    fn probe(&self, flags: &str) -> Vec<Value> {
        let line = format!("probe --url {} --concurrency 1 --format json {flags}", self.lab.url);
        run(&Vec::from_iter(line.split_whitespace())).json()["rounds"].as_array().unwrap().clone()
    }

    fn is_idle_but_for_the_probe(&self) {
        for round in self.probe("--workload json-flat --rounds 2") {
            assert_eq!([&round["load"]["running_requests"], &round["load"]["waiting_requests"]], [0.0; 2], "{round}");
        }
    }

    /// Each built-in workload gets a round through each API that takes it, and no request may fail.
    fn workloads_not_enforced(&self) -> Vec<String> {
        self.folder.write("clock.json", r#"{"step_ms": 1}"#);
        let flags = String::from_iter(WORKLOADS.split(' ').map(|name| format!(" --workload {name}")));
        let mut not_enforced = Vec::new();
        for api in ["chat", "completions", "responses", "messages"] {
            let rounds = self.probe(&format!("--api {api} --rounds 1 {flags}"));
            assert!(!rounds.is_empty());
            for round in rounds {
                let is_whole = |arm: &str| round[arm]["ok"] == round[arm]["requests"];
                assert!(is_whole("control") && is_whole("constrained"), "{api}: {round}");
                not_enforced.extend(
                    (round["enforced"] == false).then(|| format!("{api} {}", round["workload"].as_str().unwrap())),
                );
            }
        }
        not_enforced
    }

    /// A forward pass takes 16 ms.
    fn shows_slow_masks_only_in_a_burst(&self) {
        let healthy = measured(&self.lab.url, &[]);
        assert_near(&healthy["batch"]["overhead_ratio"], 0.0, 0.3);
        self.add_to_masks(1.5);
        let slow = measured(&self.lab.url, &[]);
        assert_near(&slow["overhead_ratio"], 0.0, 0.15);
        assert_near(&slow["batch"]["mask_seconds"], (1.5 + OWN_MASK_MS) / 1e3, 0.000_5);
        assert_near(&slow["batch"]["headroom_requests"], 16.0 / 1.5, 4.0);
    }
}

/// The median gap, which leaves out the prefills.
fn step_ms(url: &str, batch: u32) -> f64 {
    let load = format!("--max-concurrency {batch} --num-prompts {batch} --output-len 48 --api chat --format json");
    let line = format!("bench --base-url {url} --dataset json-flat {load}");
    run(&Vec::from_iter(line.split(' '))).exits(0).json()["median_itl_ms"].as_f64().unwrap()
}

#[test]
#[ignore = "needs vLLM"]
fn vllm_is_audited_shows_slow_masks_in_a_burst_and_the_simulator_agrees_with_it() {
    let vllm = Engine::start("vllm");
    vllm.holds_a_length_and_lets_31_february_through();
    vllm.shows_slow_masks_only_in_a_burst();
    let simulated = simulator(&["--itl-ms", "16.4", "--batch-slowdown", "0.0037", "--overhead", "0"]);
    for added in [0.5, 2.0] {
        vllm.add_to_masks(added);
        simulated.set(&format!("mask_ms={}", added + OWN_MASK_MS));
        for batch in [1, 16, 64] {
            let [real, simulated] = [&vllm.lab.url, &simulated.url].map(|url| step_ms(url, batch));
            eprintln!("masks of {added} ms, batch {batch}: a step takes {real:.1} ms, and {simulated:.1} ms simulated");
            assert_near(&json!(simulated / real), 1.0, 0.25);
        }
    }
}

#[test]
#[ignore = "needs SGLang"]
fn sglang_shows_slow_masks_in_a_burst_and_takes_every_workload() {
    let sglang = Engine::start("sglang");
    sglang.is_idle_but_for_the_probe();
    sglang.shows_slow_masks_only_in_a_burst();
    assert_eq!(sglang.workloads_not_enforced(), [""; 0]);
}

#[test]
#[ignore = "needs LMDeploy"]
fn lmdeploy_takes_every_workload_and_ignores_a_schema_on_messages() {
    let lmdeploy = Engine::start("lmdeploy");
    lmdeploy.is_idle_but_for_the_probe();
    let ignored = lmdeploy.workloads_not_enforced();
    assert!(ignored.len() == 8 && ignored.iter().all(|name| name.starts_with("messages json")), "{ignored:?}");
}

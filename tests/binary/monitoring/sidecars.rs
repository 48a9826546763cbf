//! Rollouts of sidecars that start with no state, under real Prometheus and the shipped rules.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use super::{address, hurried_rules, query, text};
use crate::fixture::{Folder, simulator};
use crate::lab::{self, Lab};
use crate::support::{Server, eventually, program};

/// A busy engine that runs about twice as fast as a large model does.
const ENGINE: &str = "--itl-ms 8 --overhead 0.03 --mask-ms 0.8 --batch-slowdown 0.003 --context-slowdown 1.25 --prefill-ms 35 --jitter 0.02";
/// Other users' requests a second, on one revision after another.
const TRAFFIC: [u32; 6] = [5, 0, 8, 2, 5, 0];

struct Pod {
    sidecar: Server,
    _engine: Server,
    _state: Folder,
}

struct Deployment<'a> {
    target: &'a str,
    folder: &'a Folder,
    prometheus: &'a Lab,
    pods: Vec<Pod>,
}

impl Deployment<'_> {
    fn add(&mut self, revision: &str, settings: &str) {
        let (engine, state) = (simulator(&Vec::from_iter(ENGINE.split(' '))), Folder::new());
        engine.set(settings);
        let own = |key: &str| format!("DECODEWATCH_TARGETS__{}__{key}", self.target);
        let mut command =
            program(&["run", "--listen", "127.0.0.1:0", "--state-dir", &state.path("state"), "--schedule", "100ms"]);
        command.env(own("URL"), &engine.url).env(own("LABELS__REVISION"), revision);
        command
            .env("DECODEWATCH_PROBES__P__WORKLOADS", "[json-flat, regex]")
            // Ten simulators on two cores have no CPU for bursts, and so would really be slower during one.
            .env("DECODEWATCH_PROBES__P__CONCURRENCY", "1")
            .env("DECODEWATCH_PROBES__P__MAX_TOKENS", "24");
        self.pods.push(Pod { sidecar: Server::spawn(&mut command), _engine: engine, _state: state });
        self.list();
    }

    fn keep_newest(&mut self, count: usize) {
        self.pods.drain(..self.pods.len().saturating_sub(count));
        self.list();
    }

    fn list(&self) {
        let targets = Vec::from_iter(self.pods.iter().map(|pod| address(&pod.sidecar.url)));
        let (new, file) = (self.folder.path(self.target), self.folder.path(&format!("{}.json", self.target)));
        fs::write(&new, json!([{ "targets": targets }]).to_string()).unwrap();
        fs::rename(new, file).unwrap();
    }

    fn newest(&self) -> &Server {
        &self.pods.last().unwrap().sidecar
    }

    fn alert(&self) -> Option<Value> {
        query(self.prometheus, &format!(r#"ALERTS{{alertname="DecodewatchRolloutSlower",target="{}"}}"#, self.target))
            .pop()
    }

    fn catches(&mut self, loss: &str, kept_pods: usize) {
        self.add("good", "arrivals=5");
        self.newest().reaches("rounds_total", &[], 30.0);
        self.keep_newest(kept_pods);
        self.add("slow", &format!("arrivals=5&seed=2&{loss}"));
        // It gets no more rounds than these, however slowly Prometheus finds it.
        self.newest().reaches("rounds_total", &[], 14.0);
        let slow = &self.pods.last().unwrap()._engine;
        slow.set("fault=hang");
        let alert = eventually("the alert", || self.alert());
        assert_eq!(["revision", "old_revision"].map(|label| text(&alert["metric"][label])), ["slow", "good"]);
        self.keep_newest(1);
        std::thread::sleep(Duration::from_secs(15));
        assert!(self.alert().is_some());
    }
}

#[test]
#[ignore = "needs Prometheus from scripts/lab"]
fn a_slower_revision_alerts_until_it_is_rolled_back_or_accepted_and_twenty_equal_ones_do_not() {
    let folder = Folder::new();
    folder.write("rules.yml", &hurried_rules());
    let job = json!({"job_name": "decodewatch", "file_sd_configs": [{"files": [folder.path("*.json")]}]});
    let global = json!({"scrape_interval": "1s", "evaluation_interval": "1s"});
    let config = folder
        .write("p.yml", &json!({"global": global, "rule_files": ["rules.yml"], "scrape_configs": [job]}).to_string());
    let prometheus = lab::serve("prometheus", &[], &[("LAB_PROMETHEUS_CONFIG", config.as_ref())]);
    let deployment = |target| Deployment { target, folder: &folder, prometheus: &prometheus, pods: Vec::new() };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut chat = deployment("constraints");
            chat.catches("overhead=0.175&mask_ms=0.94", 0);
            chat.add("good", "arrivals=0");
            chat.keep_newest(1);
            eventually("the rollback to end the alert", || chat.alert().is_none().then_some(()));
        });
        scope.spawn(|| {
            let mut chat = deployment("decoding");
            chat.catches("itl_ms=9.4", 1);
            chat.newest().command(&["baseline", "accept"]).exits(0);
            eventually("the acceptance to end the alert", || chat.alert().is_none().then_some(()));
        });
        for (place, target) in ["same1", "same2", "same3", "same4"].into_iter().enumerate() {
            scope.spawn(move || {
                let mut chat = deployment(target);
                for revision in 0..6 {
                    chat.keep_newest(revision % 2);
                    chat.add(
                        &format!("r{revision}"),
                        &format!("arrivals={}&seed={place}{revision}", TRAFFIC[(place + revision) % 6]),
                    );
                    let compared = format!(
                        r#"workload:decodewatch_rollout_time:ratio{{target="{target}",revision="r{revision}"}}"#
                    );
                    chat.newest().reaches("rounds_total", &[], 16.0);
                    eventually("a comparison", || {
                        (revision == 0 || !query(chat.prometheus, &compared).is_empty()).then_some(())
                    });
                }
            });
        }
    });
    let alerts = query(&prometheus, r#"max_over_time(ALERTS{alertname="DecodewatchRolloutSlower"}[1h])"#);
    let losses = query(&prometheus, "max_over_time(revision_signal:decodewatch_slowdown:ratio[1h]) > 0");
    assert_eq!(alerts.len(), 2, "{alerts:?}\n{losses:?}");
    super::assert_rules_ran(&prometheus);
}

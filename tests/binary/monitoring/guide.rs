//! Runs the commands of docs/guide.md. Only the ports and the monitoring's waits differ.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::{hurried, project};
use crate::fixture::{Folder, free_port};
use crate::lab;
use crate::support::finish;

#[test]
#[ignore = "needs Prometheus and Alertmanager from scripts/lab"]
fn the_guide_leads_from_a_url_to_a_routed_alert() {
    let (folder, ports) =
        (Folder::new(), ["5001", "8000", "9090", "9093", "9847"].map(|port| (port, free_port().to_string())));
    // Whole numbers only, since a free port may hold the digits of a usual one.
    let moved = |text: String| {
        let chars: Vec<char> = text.chars().collect();
        let words = chars.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_iter);
        words
            .map(|word| ports.iter().find(|(usual, _)| *usual == word).map_or(word, |(_, free)| free.clone()))
            .collect::<String>()
    };
    fs::create_dir_all(folder.path("deploy/prometheus")).unwrap();
    let waits = [("scrape_interval", "1s"), ("evaluation_interval", "1s"), ("group_wait", "2s")];
    for name in ["prometheus.yml", "alertmanager.yml"] {
        folder.write(&format!("deploy/prometheus/{name}"), &moved(hurried(name, &waits)));
    }
    for (original, name) in [
        (project("deploy/prometheus/rules.yml"), "deploy/prometheus/rules.yml"),
        (env!("CARGO_BIN_EXE_decodewatch").into(), "decodewatch"),
        (lab::path("prometheus").join("prometheus"), "prometheus"),
        (lab::path("alertmanager").join("prometheus-alertmanager"), "alertmanager"),
    ] {
        symlink(original, folder.path(name)).unwrap();
    }
    let guide = fs::read_to_string(project("docs/guide.md")).unwrap();
    let blocks: String = guide.split("```sh\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{}", moved(blocks));

    let (mut shell, daemon) = (Command::new("timeout"), moved("127.0.0.1:9847".into()));
    shell.args(["240", "bash", "-ec", &script]).current_dir(folder.path("")).env("TMPDIR", folder.path(""));
    shell.env("PATH", format!("{}:{}", folder.path(""), std::env::var("PATH").unwrap()));
    let said = finish(shell.env("DECODEWATCH_LISTEN", &daemon).env("DECODEWATCH_DAEMON", &daemon)).exits(0).stdout;
    for part in [
        "Result: The constraint of json-flat costs",
        "/search-pager firing Constrained decoding on chat is",
        "REGRESSED",
    ] {
        assert!(said.contains(part), "no {part:?} in {said}");
    }
}

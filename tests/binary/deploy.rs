//! What deploy/ ships, checked by the programs that will read it.

mod chart;
mod cluster;
mod container;
mod discovery;
mod host;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Server, finish, program};

const BINARY: &str = env!("CARGO_BIN_EXE_decodewatch");

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shipped(path: &str) -> String {
    fs::read_to_string(project(path)).unwrap()
}

fn documents(yaml: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(yaml).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).expect(kind)
}

/// The last container of a workload's pods, which is always ours.
fn our_container(workload: &Value) -> &Value {
    items(&workload["spec"]["template"]["spec"]["containers"]).last().unwrap()
}

fn simulator() -> Server {
    Server::start(&["simulate", "--listen", "127.0.0.1:0", "--ttft-ms", "0", "--itl-ms", "0"])
}

/// What `check` prints of a valid configuration.
#[track_caller]
fn check(config: &Path, credentials: &Path) -> String {
    finish(program(&["check", "--budget", "--config"]).arg(config).env("CREDENTIALS_DIRECTORY", credentials))
        .exits(0)
        .stdout
}

#[test]
fn the_configurations_pass_check_also_with_their_suggestions() {
    let folder = tempfile::tempdir().unwrap();
    for key in ["api-key", "decodewatch.api-key"] {
        fs::write(folder.path().join(key), "key").unwrap();
    }
    for file in ["deploy/systemd/decodewatch.toml", "deploy/container/config/decodewatch.toml"] {
        check(&project(file), folder.path());
        // A suggestion has no space after its #.
        let (written, whole) = (shipped(file), folder.path().join("whole.toml"));
        let lines =
            written.lines().map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line));
        fs::write(&whole, lines.collect::<Vec<_>>().join("\n")).unwrap();
        check(&whole, folder.path());
    }
}

#[test]
fn the_chart_and_the_examples_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(documents(&shipped("deploy/helm/decodewatch/Chart.yaml"))[0]["appVersion"], version);
    for (file, kind) in [("sidecar", "Deployment"), ("bench", "Job"), ("bench-merge", "Job")] {
        let objects = documents(&shipped(&format!("deploy/kubernetes/{file}.yaml")));
        assert_eq!(our_container(of_kind(&objects, kind))["image"], format!("decodewatch:{version}"), "{file}");
    }
}

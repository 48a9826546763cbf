//! The examples' containers, run as plain processes, and the Compose file.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::Value;

use super::{BINARY, documents, items, of_kind, our_container, project, shipped, simulator, text};
use crate::lab;
use crate::support::{Server, eventually, finish, send};

fn example(file: &str, kind: &str) -> Value {
    of_kind(&documents(&shipped(&format!("deploy/kubernetes/{file}"))), kind).clone()
}

/// The process that the kubelet would start, with further variables.
fn process(container: &Value, more: &[(&str, &str)]) -> Command {
    let own = items(&container["env"]).filter_map(|entry| Some((text(&entry["name"]), entry["value"].as_str()?)));
    let variables: BTreeMap<&str, &str> = own.chain(more.iter().copied()).collect();
    let expand = |word: &Value| {
        variables.iter().fold(text(word).to_owned(), |word, (name, value)| word.replace(&format!("$({name})"), value))
    };
    let entry_point = container.get("command").cloned().unwrap_or_else(|| [BINARY].as_slice().into());
    let mut words = items(&entry_point).chain(items(&container["args"])).map(expand);
    let path = format!("{}:/usr/bin:/bin", Path::new(BINARY).parent().unwrap().display());
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env_clear().env("PATH", path).envs(&variables);
    command
}

/// Ends a shell's children too, if the test fails.
struct Group(Pid);

impl Drop for Group {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = kill_process_group(self.0, Signal::KILL);
        }
    }
}

fn child_of(parent: u32) -> Pid {
    let child = fs::read_dir("/proc").unwrap().find_map(|entry| {
        let stat = fs::read_to_string(entry.ok()?.path().join("stat")).ok()?;
        let is_child = stat.rsplit_once(") ")?.1.split(' ').nth(1)? == parent.to_string();
        stat.split(' ').next()?.parse().ok().filter(|_| is_child)
    });
    child.and_then(Pid::from_raw).unwrap()
}

#[test]
fn the_sidecar_outlives_a_crash_and_ends_when_told() {
    let deployment = example("sidecar.yaml", "Deployment");
    let container = our_container(&deployment);
    assert!(container.as_object().unwrap().keys().all(|key| !key.ends_with("Probe")));

    let (server, state) = (simulator(), tempfile::tempdir().unwrap());
    let here = [
        ("DECODEWATCH_TARGETS__CHAT__URL", server.url.as_str()),
        ("DECODEWATCH_PROBES__DEFAULT__SCHEDULE", "1s"),
        ("DECODEWATCH_LISTEN", "127.0.0.1:0"),
        ("DECODEWATCH_STATE_DIR", state.path().to_str().unwrap()),
    ];
    let mut shell = Server::spawn(process(container, &here).process_group(0));
    let _group = Group(Pid::from_raw(shell.id().try_into().unwrap()).unwrap());
    kill_process(child_of(shell.id()), Signal::KILL).unwrap();

    eventually("a second daemon to probe", || {
        let log = shell.log();
        let url = log.split("listening on ").nth(2)?.split_whitespace().next()?;
        let metrics = send(|client| client.get(format!("{url}/metrics"))).ok()?.text();
        let is_up = |line: &str| line.starts_with("decodewatch_target_up{") && line.ends_with(" 1");
        metrics.lines().any(|line| is_up(line) && line.contains(r#"target="chat""#)).then_some(())
    });
    assert!(shell.log().contains("ended with status 137"));
    let daemon = child_of(shell.id());
    shell.signal(Signal::TERM);
    assert_eq!(shell.wait(), Some(0));
    assert!(rustix::process::test_kill_process(daemon).is_err());
}

#[test]
fn the_indexed_jobs_shards_merge_into_the_whole_load() {
    let (job, merge) = (example("bench.yaml", "Job"), example("bench-merge.yaml", "Job"));
    assert_eq!(job["spec"]["parallelism"], job["spec"]["completions"]);
    let (server, results) = (simulator(), tempfile::tempdir().unwrap());
    let start = chrono::Utc::now().timestamp().to_string();
    let shared = [("RESULTS", results.path().to_str().unwrap()), ("START_AT", &start)];
    for index in 0..job["spec"]["completions"].as_u64().unwrap() {
        let index = index.to_string();
        let mut shard = process(our_container(&job), &[shared[0], shared[1], ("JOB_COMPLETION_INDEX", &index)]);
        finish(shard.args(["--base-url", &server.url, "--num-prompts", "22"])).exits(0);
    }
    finish(&mut process(our_container(&merge), &shared)).exits(0);
    let merged: Value = serde_json::from_slice(&fs::read(results.path().join(start + ".json")).unwrap()).unwrap();
    assert_eq!(merged["completed"], 22);
}

#[test]
#[ignore = "needs Docker Compose and Prometheus, from scripts/lab"]
fn the_compose_file_is_valid_and_mounts_what_exists() {
    let mut compose = Command::new(lab::path("compose").join("docker-compose"));
    compose.args(["config", "--format", "json"]).current_dir(project("deploy/container"));
    let read = finish(&mut compose).exits(0);
    assert_eq!(read.stderr, "");
    let services = &read.json()["services"];
    let build = &services["decodewatch"]["build"];
    assert!(Path::new(text(&build["context"])).join(text(&build["dockerfile"])).is_file());

    let root = tempfile::tempdir().unwrap();
    let mounts = services.as_object().unwrap().values().flat_map(|service| items(&service["volumes"]));
    for mount in mounts.filter(|mount| mount["type"] == "bind") {
        let inside = root.path().join(text(&mount["target"]).trim_start_matches('/'));
        fs::create_dir_all(inside.parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(fs::canonicalize(text(&mount["source"])).unwrap(), inside).unwrap();
    }
    let home = &services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"];
    for file in [home, &services["decodewatch"]["environment"]["DECODEWATCH_CONFIG"]] {
        assert!(root.path().join(text(file).trim_start_matches('/')).is_file(), "{file}");
    }
    let mut promtool = Command::new(lab::path("prometheus").join("promtool"));
    promtool.args(["check", "config"]).arg(root.path().join("etc/prometheus/prometheus.yml"));
    assert!(finish(&mut promtool).exits(0).stdout.contains("1 rule files found"));
}

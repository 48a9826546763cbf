//! A simulator, a folder and a daemon, as most tests need them.

use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;

use crate::support::{Ended, Server, eventually, program, run};

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Replaces the file in one step, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> String {
        std::fs::write(self.path("new"), text).unwrap();
        std::fs::rename(self.path("new"), self.path(name)).unwrap();
        self.path(name)
    }

    /// Starts a daemon on `c.toml`, with its state in this folder.
    pub fn daemon(&self, flags: &[&str]) -> Server {
        self.daemon_through(&mut program(&[]), flags)
    }

    /// The same, through a command that starts the program with the arguments that are added to it.
    pub fn daemon_through(&self, command: &mut Command, flags: &[&str]) -> Server {
        let (config, state) = (self.path("c.toml"), self.path("state"));
        Server::spawn(
            command.args(["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &state]).args(flags),
        )
    }
}

/// A quick one, unless the flags say otherwise.
pub fn simulator(flags: &[&str]) -> Server {
    let quick = [["--ttft-ms", "5"], ["--itl-ms", "2"]].into_iter().filter(|[flag, _]| !flags.contains(flag)).flatten();
    Server::start(
        &["simulate", "--listen", "127.0.0.1:0"]
            .into_iter()
            .chain(quick)
            .chain(flags.iter().copied())
            .collect::<Vec<_>>(),
    )
}

/// A port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A target `t` with a probe `p` of short, frequent rounds. Keys that follow belong to the probe.
pub fn quick_config(url: &str, target_keys: &str) -> String {
    format!(
        "[targets.t]\nurl = '{url}'\n{target_keys}\n[probes.p]\nworkloads = ['json-flat']\nschedule = '150ms'\nrequests = 1\nmax_tokens = 24\n"
    )
}

/// The sum of a metric's rows that hold each of the `labels`; `None` if there are none.
pub fn sum(page: &str, name: &str, labels: &[&str]) -> Option<f64> {
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("decodewatch_")?.strip_prefix(name))
        .filter(|rest| rest.starts_with(['{', ' ']));
    let matching = rows.filter(|row| labels.iter().all(|label| row.contains(&label.replacen('=', "=\"", 1))));
    matching.map(|row| row.rsplit(' ').next().unwrap().parse().unwrap()).reduce(|a: f64, b| a + b)
}

impl Server {
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        sum(&self.get("/metrics"), name, labels)
    }

    #[track_caller]
    pub fn reaches(&self, name: &str, labels: &[&str], least: f64) -> f64 {
        eventually(&format!("{name} {labels:?} to reach {least}"), || {
            self.metric(name, labels).filter(|&value| value >= least)
        })
    }

    #[track_caller]
    pub fn becomes(&self, name: &str, labels: &[&str], value: Option<f64>) {
        eventually(&format!("{name} {labels:?} to be {value:?}"), || {
            (self.metric(name, labels) == value).then_some(())
        });
    }

    /// Runs a command that asks this daemon.
    pub fn command(&self, args: &[&str]) -> Ended {
        run(&[args, &["--daemon", &self.url]].concat())
    }

    /// Changes a simulator's settings.
    pub fn set(&self, settings: &str) {
        self.get(&format!("/set?{settings}"));
    }
}

#[track_caller]
pub fn assert_near(value: &Value, want: f64, margin: f64) {
    assert!(value.as_f64().is_some_and(|value| (value - want).abs() <= margin), "{value} is not {want} ± {margin}");
}

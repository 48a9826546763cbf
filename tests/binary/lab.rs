//! Real servers, by way of `scripts/lab`, which installs what is missing.

use std::io::{Read, Seek};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{finish, send, within};

fn script() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/lab"))
}

/// The folder of a package's programs.
pub fn path(name: &str) -> PathBuf {
    finish(script().args(["path", name])).exits(0).stdout.trim_end().into()
}

/// It is killed when dropped.
pub struct Lab {
    child: Child,
    log: std::fs::File,
    pub url: String,
}

/// Starts a server on a free port, and waits until it is ready. `env` holds the script's `LAB_*` settings.
pub fn serve(name: &str, flags: &[&str], env: &[(&str, &Path)]) -> Lab {
    // An install may take longer than we would wait for a start.
    path(name);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let log = tempfile::tempfile().unwrap();
    let mut command = script();
    command.args(["serve", name, &address.port().to_string()]).args(flags).envs(env.iter().copied());
    command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log.try_clone().unwrap());
    let mut lab = Lab { child: command.spawn().unwrap(), log, url: format!("http://{address}") };
    let route = match name {
        "prometheus" | "alertmanager" => "/-/ready",
        "llama" | "vllm" | "sglang" | "lmdeploy" => "/health",
        "piper" => "/voices",
        "litellm" => "/health/liveliness",
        _ => "/v1/models",
    };
    within(Duration::from_secs(300), name, || {
        assert!(lab.child.try_wait().unwrap().is_none(), "{name} ended");
        send(|client| client.get(format!("{}{route}", lab.url))).ok().filter(|reply| reply.status == 200)
    });
    lab
}

impl Drop for Lab {
    fn drop(&mut self) {
        // Asked first, because a killed Ollama leaves its model's process running.
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        let deadline = Instant::now() + Duration::from_secs(5);
        while Instant::now() < deadline && self.child.try_wait().is_ok_and(|status| status.is_none()) {
            std::thread::sleep(Duration::from_millis(20));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let mut log = String::new();
            let _ = self.log.rewind().and_then(|()| self.log.read_to_string(&mut log));
            eprintln!("log of {}:\n{log}", self.url);
        }
    }
}

//! Runs the program and talks to it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Far more than anything should take, because test machines are noisy.
const PATIENCE: Duration = Duration::from_secs(90);

pub fn program(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_decodewatch"));
    command.args(args).env_clear().stdin(Stdio::null());
    command
}

/// The program, which the kernel ends once it has taken so much data or a minute of CPU.
pub fn capped(mebibytes: u32, args: &[&str]) -> Command {
    let (mut command, kibibytes) = (Command::new("/bin/sh"), mebibytes << 10);
    command.args(["-c", &format!(r#"ulimit -d {kibibytes} && ulimit -t 60 && exec "$0" "$@""#)]);
    command.arg(env!("CARGO_BIN_EXE_decodewatch")).args(args).env_clear().stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

pub fn run(args: &[&str]) -> Ended {
    finish(&mut program(args))
}

pub fn finish(command: &mut Command) -> Ended {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ended { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A command that serves HTTP and logs `listening on http://ADDRESS`. It is killed when dropped.
pub struct Server {
    child: Child,
    log: Arc<Mutex<String>>,
    pub url: String,
}

impl Server {
    pub fn start(args: &[&str]) -> Self {
        Self::spawn(&mut program(args))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let (lines, sink) = (BufReader::new(child.stderr.take().unwrap()).lines(), log.clone());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| *sink.lock().unwrap() += &(line + "\n"))
        });
        let mut server = Self { child, log, url: String::new() };
        server.url = eventually("the server to listen", || {
            let log = server.log();
            let url = log.split_once("listening on ").and_then(|(_, rest)| rest.split([' ', '\n', '"']).next());
            assert!(url.is_some() || server.child.try_wait().unwrap().is_none(), "it ended:\n{log}");
            url.map(str::to_owned)
        });
        server
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the end, and returns the exit status.
    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process to end", || self.child.try_wait().unwrap()).code()
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> String {
        let reply = send(|client| client.get(format!("{}{route}", self.url))).unwrap();
        assert_eq!(reply.status, 200, "{route}: {}", reply.text());
        reply.text()
    }

    #[track_caller]
    pub fn json(&self, route: &str) -> Value {
        serde_json::from_str(&self.get(route)).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("log of {}:\n{}", self.url, self.log());
        }
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub fn send(request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder) -> reqwest::Result<Reply> {
    send_from(None, request)
}

/// From one of this machine's addresses.
pub fn send_from(
    address: Option<std::net::IpAddr>,
    request: impl FnOnce(&reqwest::Client) -> reqwest::RequestBuilder,
) -> reqwest::Result<Reply> {
    #[expect(deprecated, reason = "it is the provider that the program uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client =
        reqwest::Client::builder().no_proxy().local_address(address).tls_certs_only([]).timeout(PATIENCE).build()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let reply = request(&client).send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Ok(Reply { status, headers, body: reply.bytes().await?.into() })
    })
}

/// Asks again and again until there is an answer.
#[track_caller]
pub fn eventually<T>(awaited: &str, ask: impl FnMut() -> Option<T>) -> T {
    within(PATIENCE, awaited, ask)
}

#[track_caller]
pub fn within<T>(patience: Duration, awaited: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(start.elapsed() < patience, "gave up waiting for {awaited}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

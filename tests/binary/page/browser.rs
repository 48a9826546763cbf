//! One tab of a headless browser: Chromium by its DevTools protocol, or Firefox by WebDriver BiDi.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use tokio_tungstenite::tungstenite::{self, WebSocket};

use crate::fixture::free_port;
use crate::support::eventually;

const CHROMIUM_FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                              --disable-component-update --disable-sync --remote-debugging-pipe";
/// Firefox would otherwise look for updates and the like.
const FIREFOX_SETTINGS: &str = r#"user_pref("network.dns.disabled", true); user_pref("network.proxy.type", 0);"#;

#[derive(Clone, Copy, Debug)]
pub enum Make {
    Chromium,
    Firefox,
}

#[derive(Clone, Copy)]
pub enum Key {
    Tab,
    Enter,
}

enum Line {
    Chromium(BufReader<ChildStdout>),
    Firefox(Box<WebSocket<TcpStream>>),
}

pub struct Browser {
    child: Child,
    line: Line,
    /// Chromium's session, or Firefox's context.
    tab: Value,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn open(make: Make, url: &str, width: u32) -> Self {
        let mut browser = match make {
            Make::Chromium => Self::chromium(),
            Make::Firefox => Self::firefox(),
        };
        let (tab, size) = (browser.tab.clone(), json!({"width": width, "height": 700}));
        browser.either(
            (
                "Emulation.setDeviceMetricsOverride",
                json!({"width": width, "height": 700, "deviceScaleFactor": 1, "mobile": false}),
            ),
            ("browsingContext.setViewport", json!({"context": tab, "viewport": size})),
        );
        browser.either(
            ("Page.navigate", json!({"url": url})),
            ("browsingContext.navigate", json!({"context": tab, "url": url})),
        );
        browser.wait_for("document.readyState === 'complete' && document.querySelector('h1') !== null");
        browser
    }

    fn chromium() -> Self {
        let profile = tempdir().unwrap();
        // The protocol runs on descriptors 3 and 4, which only a shell can set up without unsafe code.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >&2 </dev/null"#, "sh"])
            .args(CHROMIUM_FLAGS.split_whitespace())
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let line = Line::Chromium(BufReader::new(child.stdout.take().unwrap()));
        let mut browser = Self { child, line, tab: Value::Null, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.tab = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        browser
    }

    fn firefox() -> Self {
        let (profile, port) = (tempdir().unwrap(), free_port());
        std::fs::write(profile.path().join("user.js"), FIREFOX_SETTINGS).unwrap();
        let mut command = Command::new(std::env::var("FIREFOX").unwrap_or("firefox-esr".into()));
        command.args(["--headless", "--no-remote", "--remote-debugging-port", &port.to_string(), "--profile"]);
        command.arg(profile.path()).env("HOME", profile.path()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = command.spawn().expect("put firefox-esr on PATH, or its path in FIREFOX");
        let (socket, _) = eventually("Firefox", || {
            tungstenite::client(format!("ws://127.0.0.1:{port}/session"), TcpStream::connect(("127.0.0.1", port)).ok()?)
                .ok()
        });
        let mut browser =
            Self { child, line: Line::Firefox(socket.into()), tab: Value::Null, calls: 0, _profile: profile };
        browser.call("session.new", json!({"capabilities": {}}));
        browser.tab = browser.call("browsingContext.create", json!({"type": "tab"}))["context"].take();
        browser
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        const GONE: &str = "Chromium ended or did not start; put chromium on PATH, or its path in CHROMIUM";
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        let is_answer = |message: &Value| message["id"] == self.calls;
        match &mut self.line {
            Line::Chromium(replies) => {
                if !self.tab.is_null() {
                    call["sessionId"] = self.tab.clone();
                }
                self.child.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).expect(GONE);
                replies
                    .split(0)
                    .map(|text| serde_json::from_slice(&text.unwrap()).unwrap())
                    .find(is_answer)
                    .expect(GONE)
            }
            Line::Firefox(socket) => {
                socket.send(call.to_string().into()).unwrap();
                std::iter::repeat_with(|| serde_json::from_slice(&socket.read().unwrap().into_data()).unwrap())
                    .find(is_answer)
                    .unwrap()
            }
        }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let mut reply = self.ask(method, params);
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn either(&mut self, chromium: (&str, Value), firefox: (&str, Value)) {
        let (method, params) = if matches!(self.line, Line::Chromium(_)) { chromium } else { firefox };
        self.call(method, params);
    }

    /// The error is the browser's reply, as while the page is being left.
    fn try_evaluate(&mut self, script: &str) -> Result<Value, Value> {
        let expression = format!("JSON.stringify((() => {{ return {script} }})() ?? null)");
        let reply = match self.line {
            Line::Chromium(_) => self.ask("Runtime.evaluate", json!({"expression": expression})),
            Line::Firefox(_) => self.ask(
                "script.evaluate",
                json!({"expression": expression, "target": {"context": self.tab}, "awaitPromise": false}),
            ),
        };
        reply["result"]["result"]["value"].as_str().map(|text| serde_json::from_str(text).unwrap()).ok_or(reply)
    }

    /// Of one expression.
    #[track_caller]
    pub fn evaluate(&mut self, script: &str) -> Value {
        self.try_evaluate(script).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&mut self, condition: &str) {
        eventually(condition, || (self.try_evaluate(condition).ok()? == true).then_some(()));
    }

    /// `innerText` holds only what can be seen.
    #[track_caller]
    pub fn wait_for_text(&mut self, text: &str) {
        self.wait_for(&format!("document.body.innerText.includes({})", json!(text)));
    }

    pub fn wait_for_refresh(&mut self) {
        let shown = self.evaluate("updated.textContent");
        self.wait_for(&format!("updated.textContent !== {shown}"));
    }

    pub fn press(&mut self, key: Key) {
        let (name, code, text, character) = match key {
            Key::Tab => ("Tab", 9, "", "\u{e004}"),
            Key::Enter => ("Enter", 13, "\r", "\u{e006}"),
        };
        for kind in ["keyDown", "keyUp"] {
            let keys = json!([{"type": "key", "id": "keys", "actions": [{"type": kind, "value": character}]}]);
            self.either(
                (
                    "Input.dispatchKeyEvent",
                    json!({"type": kind, "key": name, "windowsVirtualKeyCode": code, "text": text}),
                ),
                ("input.performActions", json!({"context": self.tab, "actions": keys})),
            );
        }
    }

    #[track_caller]
    pub fn tab_to(&mut self, selector: &str) {
        let is_there = format!("document.activeElement.matches({})", json!(selector));
        let found = (0..200).any(|_| {
            self.press(Key::Tab);
            self.evaluate(&is_there) == true
        });
        assert!(found, "the keyboard does not reach {selector}");
    }

    pub fn point_at(&mut self, x: i64, y: i64) {
        let mouse = json!([{"type": "pointer", "id": "mouse", "actions": [{"type": "pointerMove", "x": x, "y": y}]}]);
        self.either(
            ("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y})),
            ("input.performActions", json!({"context": self.tab, "actions": mouse})),
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with its helpers, when its pipe closes.
        drop(self.child.stdin.take());
        if matches!(self.line, Line::Firefox(_)) {
            let _ = self.child.kill();
        }
        let _ = self.child.wait();
    }
}

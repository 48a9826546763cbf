//! The status page of a real daemon, in headless Chromium.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::{Server, eventually};

const MODEL: &str = r#"<b class="planted">model</b><script>window.ran = 1</script>"#;
const ERROR: &str = r#"</td></pre><img class=planted src=x onerror='window.ran = 1'> &amp; failed"#;
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --remote-debugging-pipe";

/// One tab, driven over the DevTools protocol.
struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    fn open(url: &str) -> Self {
        let profile = tempdir().unwrap();
        // The protocol runs on descriptors 3 and 4, which only a shell can set up without unsafe code.
        let mut child = Command::new("sh")
            .args(["-c", r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 >&2 </dev/null"#, "sh"])
            .args(FLAGS.split_whitespace())
            .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}));
        browser.session = Some(attached["sessionId"].clone());
        let phone = json!({"width": 390, "height": 500, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", phone);
        browser.call("Page.navigate", json!({"url": url}));
        browser.wait_for("document.readyState === 'complete' && document.querySelector('h1') !== null");
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        const GONE: &str = "Chromium ended or did not start; put chromium on PATH, or its path in CHROMIUM";
        self.calls += 1;
        let mut call = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{call}\0").as_bytes()).expect(GONE);
        let messages =
            (&mut self.replies).split(0).map(|text| serde_json::from_slice::<Value>(&text.unwrap()).unwrap());
        let reply = { messages }.find(|message| message["id"] == call["id"]).expect(GONE);
        assert!(reply["error"].is_null() && reply["result"]["exceptionDetails"].is_null(), "{call}: {reply}");
        reply["result"].clone()
    }

    fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    #[track_caller]
    fn wait_for(&mut self, condition: &str) {
        eventually(condition, || (self.evaluate(condition) == true).then_some(()));
    }

    /// `innerText` holds only what can be seen.
    #[track_caller]
    fn wait_for_text(&mut self, text: &str) {
        self.wait_for(&format!("document.body.innerText.includes({})", json!(text)));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends, with its helpers, when its pipe closes.
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_keeps_markup_as_text_refreshes_in_place_and_says_when_the_daemon_is_gone() {
    let simulator = Server::start(&[
        "simulate",
        "--listen",
        "127.0.0.1:0",
        "--itl-ms",
        "2",
        "--model",
        MODEL,
        "--error-text",
        ERROR,
    ]);
    let state = tempdir().unwrap();
    let dir = state.path().to_str().unwrap();
    let daemon = Server::start(&[
        "run",
        "--url",
        &simulator.url,
        "--listen",
        "127.0.0.1:0",
        "--state-dir",
        dir,
        "--schedule",
        "200ms",
    ]);
    let mut browser = Browser::open(&daemon.url);
    // A reload would lose this.
    browser.evaluate("window.first = true");
    browser.wait_for_text(MODEL);
    browser.wait_for("document.querySelector('.constrained path')?.getBoundingClientRect().width > 100");

    simulator.get("/set?fault=error-500");
    browser.wait_for_text(ERROR);
    browser.wait_for("document.querySelector('details.evidence') !== null");
    browser.evaluate("window.old = document.querySelector('details.evidence'); old.open = true");
    let heading = "document.querySelector('.target').getBoundingClientRect().top";
    browser.evaluate(&format!("scrollBy(0, {heading} + 100)"));
    browser.wait_for("!old.isConnected");
    assert_eq!(browser.evaluate("window.first && scrollY > 100 && document.getElementById(old.id).open"), true);

    assert_eq!(browser.evaluate("document.querySelectorAll('.planted, main script').length"), 0);
    assert_eq!(browser.evaluate("window.ran"), Value::Null);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "it fits a phone");
    let outside = "performance.getEntriesByType('resource').map(r => r.name).filter(n => !n.startsWith(origin))";
    assert_eq!(browser.evaluate(outside), json!([]));

    assert_eq!(browser.evaluate("document.body.innerText.includes('no longer answers')"), false);
    drop(daemon);
    browser.wait_for_text("decodewatch no longer answers");
}

//! The status page of a real daemon, in Chromium and Firefox.

mod browser;

use std::process::Command;

use serde_json::{Value, json};

use self::browser::{Browser, Key, Make};
use crate::fixture::*;
use crate::support::{Server, eventually, finish, program};

const MODEL: &str = r#"<b class="planted">model</b><script>window.ran = 1</script>"#;
const ERROR: &str = r#"</td></pre><img class=planted src=x onerror='window.ran = 1'> &amp; failed"#;
const MAKES: [Make; 2] = [Make::Chromium, Make::Firefox];

#[test]
#[ignore = "needs Chromium and Firefox"]
fn the_page_keeps_markup_as_text_fits_a_phone_and_says_when_the_daemon_is_gone() {
    for make in MAKES {
        let (server, folder) = (simulator(&["--model", MODEL, "--error-text", ERROR]), Folder::new());
        folder.write("c.toml", &quick_config(&server.url, ""));
        let daemon = folder.daemon(&[]);
        let mut browser = Browser::open(make, &daemon.url, 390);
        browser.wait_for_text(MODEL);
        browser.wait_for("document.querySelector('.constrained path')?.getBoundingClientRect().width > 100");
        server.set("fault=error-500");
        browser.wait_for_text(ERROR);

        assert_eq!(browser.evaluate("document.querySelectorAll('.planted, main script').length"), 0);
        assert_eq!(browser.evaluate("window.ran"), Value::Null);
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "it fits a phone");
        let outside = "performance.getEntriesByType('resource').map(r => r.name).filter(n => n.startsWith('http') && !n.startsWith(origin))";
        assert_eq!(browser.evaluate(outside), json!([]));
        assert_eq!(browser.evaluate("document.body.innerText.includes('no longer answers')"), false);
        drop(daemon);
        browser.wait_for_text("decodewatch no longer answers");
    }
}

#[test]
#[ignore = "needs Chromium and Firefox"]
fn nothing_that_the_reader_uses_moves_or_resets() {
    for make in MAKES {
        let (steady, last, folder) = (simulator(&[]), simulator(&[]), Folder::new());
        let targets: String = (10..22).map(|n| format!("[targets.a{n}]\nurl = '{}'\n", steady.url)).collect();
        folder.write("c.toml", &(targets + &quick_config(&last.url, "").replace("150ms", "2s")));
        let daemon = folder.daemon(&[]);
        daemon.becomes("target_up", &[], Some(13.0));
        let mut browser = Browser::open(make, &daemon.url, 1200);

        // When the last target fails it belongs first, but the rows under the pointer stay.
        let rows = "[...document.querySelectorAll('#targets > table tr[id]')].map(row => row.id)";
        let middle = "document.querySelectorAll('#targets tr[id]')[3].getBoundingClientRect()";
        let (before, y) = (
            browser.evaluate(&format!("[{rows}, {middle}.top]")),
            browser.evaluate(&format!("Math.round({middle}.top + 9)")),
        );
        browser.point_at(600, y.as_i64().unwrap());
        last.set("fault=unavailable");
        browser.wait_for_text("1 down");
        let after = browser.evaluate(&format!("[{rows}, {middle}.top]"));
        assert_eq!(after[0], before[0], "{make:?}");
        assert_near(&after[1], before[1].as_f64().unwrap(), 1.0);

        // By keyboard: open a fold, and keep both it and the focus across a refresh.
        browser.tab_to("#more-targets > summary");
        browser.press(Key::Enter);
        browser.evaluate("void (window.focused = document.activeElement)");
        browser.wait_for_refresh();
        assert_eq!(
            browser.evaluate("document.activeElement === focused && focused.parentElement.open"),
            true,
            "{make:?}"
        );

        // The text of the newest round would leave the table within a refresh or two.
        browser.evaluate("getSelection().selectAllChildren(document.querySelector('.rounds td.time'))");
        let selected = browser.evaluate("String(getSelection())");
        (0..2).for_each(|_| browser.wait_for_refresh());
        assert!(selected != "" && browser.evaluate("String(getSelection())") == selected, "{make:?}");

        browser.evaluate("(getSelection().empty(), document.querySelector('.verdict a').focus())");
        browser.press(Key::Enter);
        browser.wait_for("location.search === '?state=down' && document.querySelectorAll('.target').length === 1");
        browser.wait_for_text("Down since");
        browser.evaluate("history.back()");
        browser.wait_for("location.search === '' && document.getElementById('more-targets').open");
        browser.wait_for("document.activeElement.search === '?state=down'");

        // The headline changes under a selection, stays on the screen, and outlives an error of the script.
        browser.evaluate("getSelection().selectAllChildren(document.querySelector('.verdict'))");
        last.set("fault=none");
        browser.wait_for("!document.querySelector('.verdict').innerText.includes('No answer')");
        browser.evaluate("scrollTo(0, 9999)");
        assert_eq!(
            browser.evaluate("scrollY > 0 && document.querySelector('.verdict').getBoundingClientRect().top >= 0"),
            true
        );
        browser.evaluate("void (window.isOld = true, document.elementFromPoint = window.getSelection = undefined)");
        browser.wait_for("!window.isOld");
        assert_eq!(browser.evaluate("document.body.innerText.includes('no longer answers')"), false);
    }
}

fn commands(page: &str) -> Vec<String> {
    let fold = page.split_once("class=\"repeat\"").unwrap().1.split_once("</details>").unwrap().0;
    let text =
        |markup: &str| markup.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    fold.split("<pre>").skip(1).map(|rest| text(rest.split_once("</pre>").unwrap().0)).collect()
}

#[test]
fn the_lines_of_a_websocket_alarm_and_failure_repeat_its_request() {
    const KEY: &str = "sk-made-up-key";
    let (server, folder) = (simulator(&["--api-key", KEY, "--rtf", "0.05"]), Folder::new());
    let config = format!(
        "[targets.t]\nurl = '{}'\napi_key_env = 'VOICE_KEY'\nheaders.x-team = 'voice'\n[probes.p]\n\
         workloads = ['w']\nschedule = '150ms'\nrequests = 1\n\
         [workloads.w]\ntext = \"- It's me.\"\nvoice = 'ann'\nwebsocket = true",
        server.url
    );
    let config = folder.write("c.toml", &config);
    let flags = ["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &folder.path("state")];
    let daemon = Server::spawn(program(&flags).env("VOICE_KEY", KEY));
    daemon.becomes("signal_learning", &["signal=ttft"], Some(0.0));
    server.set("ttft_ms=400");
    let page = eventually("the alarm", || Some(daemon.get("/")).filter(|page| page.contains("Repeat this")));
    let of_alarm = commands(&page).pop().unwrap();
    assert!(!page.contains("X_TEAM"), "the lines use no variable for the header");
    server.set("fault=error-500");
    let of_failure = eventually("the failure", || {
        let status = daemon.get("/api/v1/status");
        let mut line = serde_json::Deserializer::from_str(status.split_once("\"curl\":")?.1).into_iter::<String>();
        line.next()?.ok()
    });
    assert!(of_failure.contains("--voice='ann'") && of_failure.contains("s me."), "{of_failure}");
    assert!(of_failure.ends_with("use --config instead"), "{of_failure}");

    server.set("fault=none");
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_decodewatch")).parent().unwrap();
    for line in [of_alarm, of_failure] {
        assert!(line.contains("--once") && !line.contains(KEY), "{line}");
        finish(Command::new("/bin/sh").args(["-c", &line]).env("PATH", programs).env("VOICE_KEY", KEY)).exits(0);
    }
}

#[test]
fn the_lines_of_an_alarm_repeat_it_against_a_server_that_needs_a_key() {
    const KEY: &str = "sk-made-up-key";
    let (server, folder) = (simulator(&["--api-key", KEY]), Folder::new());
    let config = folder.write(
        "my config.toml",
        &quick_config(&server.url, "api_key_env = 'CHAT_KEY'\nextra_body.gateway.api_key = 'in-the-body'"),
    );
    let flags = ["run", "--config", &config, "--listen", "127.0.0.1:0", "--state-dir", &folder.path("state")];
    let daemon = Server::spawn(program(&flags).env("CHAT_KEY", KEY));
    daemon.becomes("signal_learning", &["signal=overhead"], Some(0.0));
    server.set("overhead=0.8");
    let page = eventually("the alarm", || Some(daemon.get("/")).filter(|page| page.contains("Repeat this")));
    let (explained, lines) = (daemon.command(&["explain"]).exits(1).stdout, commands(&page));
    assert!(page.contains("<code>CHAT_KEY</code> to the API key") && !page.contains(KEY) && !explained.contains(KEY));
    assert!(!page.contains("in-the-body"));

    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_decodewatch")).parent().unwrap().display();
    let [probe, constrained, control] = <[String; 3]>::try_from(lines).unwrap().map(|line| {
        assert!(explained.contains(&line), "{explained}");
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &line]).env_clear().env("PATH", format!("{programs}:/usr/bin:/bin"));
        assert!(!finish(&mut shell).stdout.contains("[DONE]"), "it needs the key");
        (finish(shell.env("CHAT_KEY", KEY)).exits(0).stdout, line)
    });
    assert!(probe.0.contains("Result: The constraint of json-flat costs"), "{probe:?}");
    for ((reply, line), has_constraint) in [(constrained, true), (control, false)] {
        assert!(reply.contains("[DONE]") && line.contains("response_format") == has_constraint, "{line}: {reply}");
    }
}

//! Keys, metrics, routes, JSON fields and stored state must keep working. Flags are pinned in src/cli/tests.rs.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::fixture::*;
use crate::scripted::{Script, Scripted, tls_file};
use crate::snapshot::{Lines, assert_kept, promised};
use crate::support::{Server, eventually, run, send};
use crate::tls::Front;

/// The paths of the keys in one of raw.rs's structs.
fn keys(structure: &str) -> Vec<String> {
    let source = include_str!("../../src/config/raw.rs");
    let body = source.split_once(&format!("pub struct {structure} {{")).unwrap().1.split_once('}').unwrap().0;
    let fields = body.lines().filter_map(|line| line.trim().strip_prefix("pub ")?.split_once(": "));
    let paths = |(name, kind): (&str, &str)| match kind.find("Raw") {
        Some(at) => {
            let table = if kind.contains("Map<") { format!("{name}.NAME") } else { name.into() };
            keys(kind[at..].trim_end_matches([',', '>'])).iter().map(|key| format!("{table}.{key}")).collect()
        }
        None => vec![name.to_owned()],
    };
    fields.flat_map(paths).collect()
}

#[test]
fn configuration_keys() {
    let folder = Folder::new();
    let is_known = |key: &String| {
        let file = folder.write("c.toml", &format!("{key} = 1"));
        !run(&["check", "--config", &file]).stderr.contains("unknown key")
    };
    assert!(!is_known(&"probes.NAME.slo.made_up".into()));
    assert_kept("keys", &keys("RawConfig").into_iter().filter(is_known).collect());
}

#[test]
fn routes_and_their_parameters() {
    let (server, folder, mut routes) = (simulator(&[]), Folder::new(), Lines::new());
    folder.write("c.toml", &quick_config(&server.url, ""));
    let daemon = folder.daemon(&[]);
    for route in include_str!("../../src/web/routes.rs").split('"').filter(|text| text.starts_with('/')) {
        for method in [reqwest::Method::GET, reqwest::Method::POST] {
            let reply = send(|client| client.request(method.clone(), format!("{}{route}?made-up=1", daemon.url)));
            let Some(reply) = Some(reply.unwrap()).filter(|reply| ![404, 405].contains(&reply.status)) else {
                continue;
            };
            routes.insert(format!("{method} {route}"));
            // The refusal of an unknown parameter lists the known ones.
            if let Some((_, known)) = reply.text().split_once("`made-up`, expected") {
                routes.extend(known.split('`').skip(1).step_by(2).map(|name| format!("{method} {route}?{name}")));
            }
        }
    }
    assert_kept("routes", &routes);
}

/// Adds the path of each field, null or not.
fn add_fields(lines: &mut Lines, path: &str, value: &Value) {
    match value {
        // Whether an answer has slow places or peaks depends on the machine's noise.
        _ if [".fields.places", ".fields.peaks", ".last_burst.fields"].iter().any(|end| path.ends_with(end)) => {}
        Value::Array(items) => items.iter().for_each(|item| add_fields(lines, &format!("{path}[]"), item)),
        Value::Object(fields) => {
            for (name, value) in fields {
                lines.insert(format!("{path}.{name}"));
                add_fields(lines, &format!("{path}.{name}"), value);
            }
        }
        _ => {}
    }
}

/// Each family with its type, and with each of its labels.
fn add_metrics(lines: &mut Lines, page: &str) {
    let mut family = "";
    for row in page.lines().filter(|row| !row.starts_with("# HELP") && row.contains("decodewatch_")) {
        if let Some(name_and_type) = row.strip_prefix("# TYPE ") {
            family = name_and_type;
            lines.insert(family.into());
        } else if let Some((_, labels)) = row.split_once('{') {
            let names = labels.split("\",").filter_map(|label| Some(label.split_once('=')?.0));
            lines.extend(names.map(|name| format!("{family} {name}")));
        }
    }
}

/// A noisy machine leaves figures out, so `look` adds to the lists until they are whole, or time is up.
/// It says whether it has seen all that it can, which matters while the lists are short.
#[track_caller]
fn assert_all_kept(mut look: impl FnMut(&mut BTreeMap<&str, Lines>) -> bool) {
    let (start, mut lists) = (Instant::now(), BTreeMap::new());
    while !(look(&mut lists) && lists.iter().all(|(name, lines)| promised(name).is_subset(lines)))
        && start.elapsed() < Duration::from_secs(120)
    {
        std::thread::sleep(Duration::from_millis(200));
    }
    lists.iter().for_each(|(name, lines)| assert_kept(name, lines));
}

/// Makes every part of the status and every metric appear.
fn config_with_everything(good: &Server, failing: &Server, dcgm: &Scripted, secure: &Front) -> String {
    let (secure, ca) = (&secure.url, tls_file("ca"));
    let (good, failing, dcgm) = (&good.url, &failing.url, &dcgm.url);
    let quick = "schedule = '1s'\nrequests = 1";
    format!(
        "metric_detail = 'replica'\n{}targets = ['t']
        [targets.more]\nurl = '{good}'\ndcgm_url = '{dcgm}/metrics'\ndiscover_dns = true
        [targets.failing]\nurl = '{failing}'
        [targets.plain]\nurl = '{secure}'\nca_file = '{ca}'\nheaders.connection = 'close'\nbackend = 'openai'
        [targets.sidecar]\nurl = '{good}'\nlabels.revision = 'a'\nbudget.cost_per_day = 1e6
        prices = {{ million_input_tokens = 1, million_output_tokens = 2 }}
        [probes.sidecar]\ntargets = ['sidecar']\nworkloads = ['json-flat']\nschedule = '300ms'\nrequests = 1
        max_tokens = 24\nslo.overhead = 0.99
        [probes.more]\ntargets = ['more', 'failing']\nworkloads = ['json-flat', 'json-nested', 'tts', 'agent']\n{quick}
        compile_time = true\ninterference = true
        [workloads.agent]\nregex = '[0-9]'\nthinking = true\nlong_prompt_tokens = 256
        [probes.plain]\ntargets = ['plain']\nworkloads = ['regex', 'json-flat', 'json-nested', 'json-union']\n{quick}",
        quick_config(good, "budget.tokens_per_day = 1000000000"),
    )
}

#[test]
fn the_daemons_metrics_and_json() {
    let (good, failing) = (simulator(&["--rtf", "0.01", "--mask-ms", "0.4"]), simulator(&["--fault", "error-500"]));
    let dcgm = Scripted::start(|_| Some(Script::of("text/plain", vec![(0, "DCGM_FI_PROF_SM_ACTIVE 0.5\n".into())])));
    let (folder, secure) = (Folder::new(), Front::of(&good, Default::default()));
    folder.write("c.toml", &config_with_everything(&good, &failing, &dcgm, &secure));
    let daemon = folder.daemon(&[]);
    daemon.becomes("signal_learning", &["target=t\"", "signal=overhead"], Some(0.0));
    daemon.command(&["baseline", "accept", "--target", "sidecar"]).exits(0);
    good.set("overhead=0.8&version=2");
    daemon.command(&["pause", "--target", "plain", "--for", "1h"]).exits(0);

    let rows = include_str!("../../docs/metrics.md").lines().filter_map(|line| line.strip_prefix("| `"));
    // These need a damaged store, or a schema of the user's own.
    let is_expected = |name: &&str| !["store_lost_timestamp_seconds", "unenforced_keywords"].contains(name);
    let families: Vec<&str> = rows.filter_map(|row| row.split(['`', '{']).next()).filter(is_expected).collect();
    assert_all_kept(|lists| {
        for name in ["status", "rounds"] {
            add_fields(lists.entry(name).or_default(), "", &daemon.json(&format!("/api/v1/{name}")));
        }
        let metrics = lists.entry("metrics").or_default();
        add_metrics(metrics, &daemon.get("/metrics"));
        families.iter().all(|name| metrics.iter().any(|line| line.starts_with(&format!("decodewatch_{name} "))))
            && lists["status"].contains(".targets[].findings[].version_change.to")
    });

    // Only the end of a finding has a conclusion.
    daemon.reaches("finding", &["target=t\"", "cause=constraints_slower"], 1.0);
    daemon.command(&["baseline", "accept", "--target", "t", "--reason", "known"]).exits(0);
    assert_all_kept(|lists| {
        add_fields(lists.entry("events").or_default(), "", &daemon.json("/api/v1/events"));
        let export = run(&["history", "export", "--format", "json", "--state-dir", &folder.path("state")]);
        add_fields(lists.entry("history-export").or_default(), "", &export.exits(0).json());
        lists.values().all(|lines| lines.contains(".events[].conclusion"))
    });
}

#[test]
fn the_json_of_probe() {
    let servers = [simulator(&["--rtf", "0.01"]), simulator(&["--fault", "error-500"])];
    let flags = "--workload json-flat --workload tts --rounds 2 --max-tokens 24 --compile-time --interference";
    assert_all_kept(|lists| {
        let mut is_whole = true;
        for server in &servers {
            let line = format!("probe --url {} {flags} --format json", server.url);
            let ended = run(&line.split(' ').collect::<Vec<_>>());
            is_whole &= !ended.stdout.contains("prober_starved");
            add_fields(lists.entry("probe").or_default(), "", &ended.json());
        }
        is_whole
    });
}

#[test]
fn the_json_of_bench() {
    let server = simulator(&["--rtf", "0.01"]);
    assert_all_kept(|lists| {
        for flags in ["--structured-output-ratio 0.5 --goodput ttft:60000 --verify-enforcement", "--dataset tts"] {
            let line = format!("bench --base-url {} --num-prompts 8 --format json {flags}", server.url);
            let result = crate::bench::run_in(&std::env::temp_dir(), &line).exits(0).json();
            add_fields(lists.entry("bench").or_default(), "", &result);
        }
        true
    });
}

#[test]
fn the_json_of_backtest() {
    let (folder, mut fields) = (Folder::new(), Lines::new());
    let file = folder.write("rounds.csv", &crate::backtest::history());
    add_fields(&mut fields, "", &run(&["backtest", &file, "--format", "json"]).exits(0).json());
    assert_kept("backtest", &fields);
}

/// The folder is that of a daemon that had learned, alarmed, spent and been paused.
#[test]
fn a_daemon_goes_on_from_a_state_folder_of_format_1() {
    let (server, folder) = (simulator(&[]), Folder::new());
    let stored = format!("{}/tests/fixtures/daemon-v1", env!("CARGO_MANIFEST_DIR"));
    folder.write("c.toml", &fs::read_to_string(format!("{stored}/c.toml")).unwrap().replace("URL", &server.url));
    fs::create_dir(folder.path("state")).unwrap();
    fs::copy(format!("{stored}/history.sqlite"), folder.path("state/history.sqlite")).unwrap();
    // Only what was spent today counts.
    let today = "UPDATE notes SET value = date('now') || substr(value, 11) WHERE key LIKE 'spent/%'";
    rusqlite::Connection::open(folder.path("state/history.sqlite")).unwrap().execute(today, []).unwrap();

    let (daemon, overhead) = (folder.daemon(&[]), &["signal=overhead"]);
    assert_eq!((daemon.metric("target_paused", &[]), daemon.metric("regression", overhead)), (Some(1.0), Some(1.0)));
    assert_eq!(daemon.metric("budget_spent_tokens", &[]), Some(5878.0));
    assert_near(&daemon.metric("signal_baseline", overhead).into(), 0.2, 0.05);
    assert_eq!(daemon.json("/api/v1/rounds")["rounds"].as_array().unwrap().len(), 70);

    daemon.command(&["resume"]).exits(0);
    let said = |state: &str| daemon.get("/api/v1/events").contains(&format!("\"state\":\"{state}\""));
    eventually("the stored alarm to end", || said("recovered").then_some(()));
    assert!(said("regressed") && !said("new_baseline"));
}

fn of_0_2_0(file: &str) -> String {
    format!("{}/tests/fixtures/daemon-v2/{file}", env!("CARGO_MANIFEST_DIR"))
}

/// The configuration and the server from which those files were made. It had learned an overhead of 20%.
fn as_0_2_0_left_it() -> (Server, Folder) {
    let (server, folder) = (simulator(&["--itl-ms", "4", "--overhead", "0.5"]), Folder::new());
    folder.write("c.toml", &fs::read_to_string(of_0_2_0("c.toml")).unwrap().replace("URL", &server.url));
    (server, folder)
}

#[test]
fn a_daemon_goes_on_from_the_state_folder_of_0_2_0_and_its_alarm() {
    let (server, folder) = as_0_2_0_left_it();
    fs::create_dir(folder.path("state")).unwrap();
    fs::copy(of_0_2_0("history.sqlite"), folder.path("state/history.sqlite")).unwrap();
    let (daemon, overhead) = (folder.daemon(&[]), &["signal=overhead"]);
    assert_eq!(daemon.metric("regression", overhead), Some(2.0));
    assert_near(&daemon.metric("signal_baseline", overhead).into(), 2.0 * 0.2, 0.1);
    server.set("overhead=0.2");
    daemon.becomes("regression", overhead, Some(0.0));
    assert!(!daemon.get("/api/v1/events").contains("new_baseline"));
}

#[test]
fn the_baseline_file_of_0_2_0_still_catches_a_regression() {
    let (_server, folder) = as_0_2_0_left_it();
    let daemon = folder.daemon(&[]);
    daemon.reaches("rounds_total", &["workload=regex"], 1.0);
    daemon.reaches("rounds_total", &["workload=json-flat"], 1.0);
    daemon.command(&["baseline", "import", &of_0_2_0("baselines.json")]).exits(0);
    daemon.becomes("regression", &["signal=overhead"], Some(2.0));
}

#[test]
fn the_json_history_of_0_2_0_is_imported_whole() {
    let (folder, file) = (Folder::new(), of_0_2_0("history.json"));
    let state = ["--state-dir", &folder.path("state")];
    run(&[&["history", "import", &file], &state[..]].concat()).exits(0);
    let again = run(&[&["history", "export", "--format", "json"], &state[..]].concat()).exits(0).json();
    let stored = crate::bench::read(file);
    for list in ["rounds", "events"] {
        let [stored, again] = [&stored, &again].map(|history| history[list].as_array().unwrap());
        assert!(!stored.is_empty() && stored.len() == again.len(), "{list}");
        stored.iter().zip(again).for_each(|(stored, again)| assert_holds_all(list, stored, again));
    }
}

/// A later release may add fields, at any depth.
fn assert_holds_all(name: &str, stored: &serde_json::Value, again: &serde_json::Value) {
    match stored.as_object() {
        Some(fields) => fields.iter().for_each(|(name, value)| assert_holds_all(name, value, &again[name])),
        None => assert_eq!(stored, again, "{name}"),
    }
}

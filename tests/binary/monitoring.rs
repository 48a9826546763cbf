//! The shipped dashboards, rules and Alertmanager example, on real Prometheus and Alertmanager.

mod guide;
mod sidecars;

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Json, Path as Route};
use serde_json::Value;

use crate::lab::{self, Lab};
use crate::support::{Server, eventually, finish, send};

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn shipped(name: &str) -> String {
    fs::read_to_string(project("deploy/prometheus").join(name)).unwrap()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn dashboards() -> Vec<Value> {
    let files = fs::read_dir(project("grafana/dashboards")).unwrap();
    let boards: Vec<Value> =
        files.map(|file| serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()).collect();
    assert!(!boards.is_empty());
    boards
}

/// A shipped file with new values for the keys of its waits.
fn hurried(name: &str, waits: &[(&str, &str)]) -> String {
    let hurry = |line: &str| {
        let wait = waits.iter().find(|(key, _)| line.trim_start().starts_with(&format!("{key}: ")));
        wait.zip(line.split_once(':')).map_or(format!("{line}\n"), |((_, wait), (key, _))| format!("{key}: {wait}\n"))
    };
    shipped(name).lines().map(hurry).collect()
}

/// The shipped rules, whose alerts wait and linger for seconds.
fn hurried_rules() -> String {
    hurried("rules.yml", &[("for", "3s")]).replace("[5m]", "[10s]")
}

fn address(url: &str) -> &str {
    url.trim_start_matches("http://")
}

/// Prometheus with the shipped configuration and rules, hurried.
fn prometheus(folder: &Path, daemon: &Server, alertmanager: &Lab) -> Lab {
    let config = hurried("prometheus.yml", &[("scrape_interval", "1s"), ("evaluation_interval", "1s")])
        .replace("127.0.0.1:9847", address(&daemon.url))
        .replace("127.0.0.1:9093", address(&alertmanager.url));
    fs::write(folder.join("prometheus.yml"), config).unwrap();
    fs::write(folder.join("rules.yml"), hurried_rules()).unwrap();
    let config = folder.join("prometheus.yml");
    lab::serve("prometheus", &["--rules.alert.resend-delay=5s"], &[("LAB_PROMETHEUS_CONFIG", &config)])
}

#[track_caller]
fn get(server: &Lab, route: &str, params: &[(&str, &str)]) -> Value {
    let url = reqwest::Url::parse_with_params(&format!("{}{route}", server.url), params).unwrap();
    let reply = send(|client| client.get(url)).unwrap();
    assert_eq!(reply.status, 200, "{params:?}: {}", reply.text());
    serde_json::from_slice(&reply.body).unwrap()
}

fn query(prometheus: &Lab, expr: &str) -> Vec<Value> {
    items(&get(prometheus, "/api/v1/query", &[("query", expr)])["data"]["result"]).cloned().collect()
}

#[test]
fn every_alert_has_a_runbook_a_dashboard_and_both_kinds_of_test() {
    let (rules, tests) =
        (yaml(&shipped("rules.yml")), ["rules.test.yml", "rollouts.test.yml"].map(|file| yaml(&shipped(file))));
    let (runbooks, boards) = (fs::read_to_string(project("docs/runbooks.md")).unwrap(), dashboards());
    let alerts: Vec<&Value> = items(&rules["groups"])
        .flat_map(|group| items(&group["rules"]))
        .filter(|rule| rule["alert"].is_string())
        .collect();
    assert_eq!(alerts.len(), runbooks.matches("\n## Decodewatch").count());
    for alert in alerts {
        let (name, notes) = (text(&alert["alert"]), &alert["annotations"]);
        assert!(runbooks.contains(&format!("\n## {name}\n")), "{name} has no runbook");
        assert!(text(&notes["runbook_url"]).ends_with(&format!("/runbooks.md#{}", name.to_lowercase())), "{name}");
        assert!(notes["description"].is_string(), "{name} has no description");
        assert!(alert["keep_firing_for"].is_null(), "{name}: not every ruler has keep_firing_for");
        let words = text(&notes["dashboard_url"]).split(|c: char| !(c.is_alphanumeric() || c == '-'));
        let uids: Vec<&str> = words.filter(|word| word.starts_with("decodewatch-")).collect();
        let exists = |uid: &&str| boards.iter().any(|board| board["uid"] == *uid);
        assert!(!uids.is_empty() && uids.iter().all(exists), "{name} links to {uids:?}");
        for firing in [true, false] {
            let mut cases =
                tests.iter().flat_map(|file| items(&file["tests"])).flat_map(|test| items(&test["alert_rule_test"]));
            let fires = |case: &Value| items(&case["exp_alerts"]).next().is_some();
            assert!(cases.any(|case| case["alertname"] == name && fires(case) == firing), "{name}, firing: {firing}");
        }
    }
}

/// A misspelt name is no error to Prometheus. A test of the metrics holds the reference to the code.
#[test]
fn rules_and_dashboards_name_only_metrics_that_exist() {
    let reference = fs::read_to_string(project("docs/metrics.md")).unwrap();
    let listed = |name: &str| ['`', '{'].iter().any(|end| reference.contains(&format!("\n| `{name}{end}")));
    let sources = dashboards().iter().map(Value::to_string).chain([shipped("rules.yml")]).collect::<String>();
    let words = sources.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    let names: Vec<&str> = words.filter_map(|word| word.strip_prefix("decodewatch_")).collect();
    assert!(names.len() > 100);
    for name in names.into_iter().filter(|&name| name != "docs_url") {
        let mut histograms = ["_bucket", "_sum", "_count"].into_iter().filter_map(|part| name.strip_suffix(part));
        assert!(listed(name) || histograms.any(listed), "there is no decodewatch_{name}");
    }
}

#[test]
#[ignore = "needs Prometheus and Alertmanager from scripts/lab"]
fn promtool_and_amtool_accept_the_shipped_files() {
    let (promtool, amtool) = (lab::path("prometheus").join("promtool"), lab::path("alertmanager").join("amtool"));
    for (tool, args) in [
        (&promtool, "check config prometheus.yml"),
        (&promtool, "check rules --lint-fatal rules.yml"),
        (&promtool, "test rules rules.test.yml rollouts.test.yml"),
        (&amtool, "check-config alertmanager.yml"),
        (&amtool, "config routes test --config.file=alertmanager.yml --verify.receivers=pager severity=critical"),
        (&amtool, "config routes test --config.file=alertmanager.yml --verify.receivers=tickets severity=warning"),
    ] {
        finish(Command::new(tool).args(args.split(' ')).current_dir(project("deploy/prometheus"))).exits(0);
    }
}

/// A dashboard's variables, as Grafana fills them in when it is opened.
struct Variables(Vec<(String, String)>);

impl Variables {
    /// `None` while one of them has no value yet.
    fn of(board: &Value, prometheus: &Lab) -> Option<Self> {
        let built_in = [("__range_s", "60"), ("__range", "60s"), ("__interval", "5s")];
        let mut variables = Self(built_in.map(|(name, value)| (name.into(), value.into())).into());
        for variable in items(&board["templating"]["list"]).filter(|variable| variable["type"] == "query") {
            let options = options(prometheus, &variables.fill(text(&variable["query"])));
            // One Prometheus outside Kubernetes has no label for these.
            let is_optional = variable["name"] == "cluster" || variable["name"] == "namespace";
            let first = options.first().cloned().or(is_optional.then(String::new))?;
            let all = variable["allValue"].as_str().map_or(options.join("|"), str::to_owned);
            variables
                .0
                .push((text(&variable["name"]).into(), if variable["includeAll"] == true { all } else { first }));
        }
        Some(variables)
    }

    fn fill(&self, expr: &str) -> String {
        let filled = self.0.iter().fold(expr.to_owned(), |expr, (name, value)| {
            expr.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        });
        assert!(!filled.replace("$1", "").contains('$'), "unknown variable in {filled}");
        filled
    }
}

/// A variable's values: a label's, or else the targets, the label `value` or the number that its query gives.
fn options(prometheus: &Lab, definition: &str) -> Vec<String> {
    let (function, inside) = definition.strip_suffix(')').unwrap().split_once('(').unwrap();
    let (expr, label) = match function {
        "label_values" => inside.rsplit_once(", ").unwrap(),
        _ => (inside, "target"),
    };
    let value = |row: &Value| {
        let labels = &row["metric"];
        text(labels.get(label).or(labels.get("value")).unwrap_or(&row["value"][1])).to_owned()
    };
    query(prometheus, expr).iter().map(value).collect()
}

/// Runs every query, and returns the titles of the panels that are empty. The table of findings may be.
fn empty_panels(board: &Value, prometheus: &Lab) -> Option<Vec<String>> {
    let variables = Variables::of(board, prometheus)?;
    let now = chrono::Utc::now().timestamp();
    let (start, end) = ((now - 60).to_string(), now.to_string());
    let has_data = |query: &Value| {
        let params =
            [("query", &*variables.fill(text(&query["expr"]))), ("start", &start), ("end", &end), ("step", "5")];
        items(&get(prometheus, "/api/v1/query_range", &params)["data"]["result"]).next().is_some()
    };
    let answered = |queries: &Value| items(queries).filter(|query| has_data(query)).count();
    answered(&board["annotations"]["list"]);
    let empty = items(&board["panels"]).filter(|panel| panel["type"] != "row" && answered(&panel["targets"]) == 0);
    // The demo has one replica of each target, and its server counts no users.
    let may_be_empty = ["What is wrong now", "Settings that differ", "Replicas slower", "Word errors", "Users' "];
    let unexplained = empty.filter(|panel| !may_be_empty.iter().any(|title| text(&panel["title"]).starts_with(title)));
    Some(unexplained.map(|panel| panel["title"].to_string()).collect())
}

#[test]
#[ignore = "needs Prometheus and Alertmanager from scripts/lab"]
fn the_demo_fills_every_dashboard() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Server::start(&["demo", "--listen", "127.0.0.1:0"]);
    let alertmanager = lab::serve("alertmanager", &[], &[]);
    let prometheus = prometheus(folder.path(), &demo, &alertmanager);
    for board in dashboards() {
        eventually(text(&board["title"]), || {
            let empty = empty_panels(&board, &prometheus);
            if empty.as_ref().is_some_and(Vec::is_empty) {
                return Some(());
            }
            eprintln!("still empty: {empty:?}");
            std::thread::sleep(Duration::from_secs(3));
            None
        });
    }
    assert_rules_ran(&prometheus);

    let page = folder.path().join("metrics");
    fs::write(&page, demo.get("/metrics")).unwrap();
    let mut promtool = Command::new(lab::path("prometheus").join("promtool"));
    let lint = finish(promtool.args(["check", "metrics"]).stdin(fs::File::open(page).unwrap())).exits(0);
    assert_eq!(lint.stdout + &lint.stderr, "");
}

fn assert_rules_ran(prometheus: &Lab) {
    let rules = get(prometheus, "/api/v1/rules", &[]);
    for rule in items(&rules["data"]["groups"]).flat_map(|group| items(&group["rules"])) {
        assert_eq!(rule["health"], "ok", "{rule}");
    }
    assert!(!query(prometheus, "target:decodewatch_labels:info").is_empty());
}

/// Stands in for the pager and the ticket system.
struct Webhook {
    address: String,
    posts: Arc<Mutex<Vec<(String, Value)>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Webhook {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (address, posts) = (listener.local_addr().unwrap().to_string(), Arc::new(Mutex::new(Vec::new())));
        let sink = Arc::clone(&posts);
        let keep = move |Route(route): Route<String>, Json(body): Json<Value>| async move {
            sink.lock().unwrap().push((route, body));
        };
        let routes = axum::Router::new().route("/{receiver}", axum::routing::post(keep));
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        runtime.spawn(async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await });
        Self { address, posts, _runtime: runtime }
    }

    fn received(&self, receiver: &str) -> Vec<Value> {
        self.posts.lock().unwrap().iter().filter(|(route, _)| route == receiver).map(|(_, body)| body.clone()).collect()
    }
}

/// Two workloads on one target. Only a large change counts, because the test machine's own noise is real.
fn daemon(folder: &Path, simulator: &Server) -> Server {
    let config = format!(
        r#"
        listen = "127.0.0.1:0"
        state_dir = "state"
        detector = {{ min_change = 0.3 }}
        targets.chat = {{ url = "{}", labels.team = "search" }}
        probes.structured = {{ targets = ["chat"], workloads = ["json-flat", "json-nested"], schedule = "100ms", requests = 1, max_tokens = 24 }}
        "#,
        simulator.url
    );
    let file = folder.join("decodewatch.toml");
    fs::write(&file, config).unwrap();
    Server::start(&["run", "--config", file.to_str().unwrap()])
}

#[test]
#[ignore = "needs Prometheus and Alertmanager from scripts/lab"]
fn a_regression_pages_its_team_once_and_resolves() {
    let (folder, webhook) = (tempfile::tempdir().unwrap(), Webhook::start());
    let simulator = Server::start(&["simulate", "--listen", "127.0.0.1:0", "--ttft-ms", "30", "--itl-ms", "3"]);
    let daemon = daemon(folder.path(), &simulator);
    let routing = folder.path().join("alertmanager.yml");
    let hurried = hurried("alertmanager.yml", &[("group_wait", "5s"), ("group_interval", "1s")]);
    fs::write(&routing, hurried.replace("127.0.0.1:5001", &webhook.address)).unwrap();
    let alertmanager = lab::serve("alertmanager", &[], &[("LAB_ALERTMANAGER_CONFIG", &routing)]);
    let prometheus = prometheus(folder.path(), &daemon, &alertmanager);
    let both = |series: &str| (query(&prometheus, series).len() == 2).then_some(());

    eventually("both baselines", || both(r#"decodewatch_signal_learning{signal="overhead"} == 0"#));
    assert_eq!(webhook.received("search-pager"), [] as [Value; 0]);

    simulator.get("/set?overhead=0.7");
    eventually("both workloads to regress", || both(r#"decodewatch_regression{signal="overhead"} == 1"#));
    let page = eventually("a page", || webhook.received("search-pager").pop());
    assert_eq!(items(&page["alerts"]).count(), 1, "{page}");
    assert_eq!(page["commonLabels"]["alertname"], "DecodewatchConstrainedDecodingRegressed");
    assert_eq!(["target", "team"].map(|label| text(&page["commonLabels"][label])), ["chat", "search"]);
    let notes = &page["commonAnnotations"];
    let percent = text(&notes["summary"]).split(' ').find_map(|word| word.strip_suffix('%')?.parse::<u32>().ok());
    // From 80% of the control's speed to 30% is 62% slower.
    assert!(percent.is_some_and(|percent| (30..=80).contains(&percent)), "{notes}");
    assert!(
        text(&notes["description"]).starts_with("Since 2") && text(&notes["description"]).contains("json-"),
        "{notes}"
    );

    eventually("the ceiling's alert to be muted by its cause", || {
        let alerts = get(&alertmanager, "/api/v2/alerts", &[("filter", "alertname=DecodewatchOverheadHigh")]);
        alerts[0]["status"]["inhibitedBy"].get(0).cloned()
    });

    simulator.get("/set?overhead=0.2");
    eventually("the page to resolve", || {
        webhook.received("search-pager").pop().filter(|page| page["status"] == "resolved")
    });
    // Time for an echo: longer than the waits of both servers.
    std::thread::sleep(Duration::from_secs(10));
    let pages = webhook.received("search-pager");
    assert_eq!(pages.iter().map(|page| text(&page["status"])).collect::<Vec<_>>(), ["firing", "resolved"], "{pages:?}");
    assert_eq!(webhook.received("pager"), [] as [Value; 0]);
    assert_rules_ran(&prometheus);
}

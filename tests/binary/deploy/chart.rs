//! What the Helm chart renders.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{check, documents, items, of_kind, our_container, project, shipped, text};
use crate::lab;
use crate::support::{Ended, Server, finish, program};

/// A Helm command on the chart, with the example values.
pub fn helm(args: &[&str]) -> Command {
    let mut helm = Command::new(lab::path("kube").join("helm"));
    helm.args(args).arg(project("deploy/helm/decodewatch"));
    helm.arg("--values").arg(project("deploy/helm/example-values.yaml"));
    helm
}

fn render(flags: &[&str]) -> Ended {
    finish(helm(&["template", "decodewatch"]).args(flags))
}

#[test]
#[ignore = "needs Helm, from scripts/lab"]
fn the_rendered_configuration_passes_check_and_starts_a_shard() {
    finish(&mut helm(&["lint", "--strict"])).exits(0);
    let (folder, credentials) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(credentials.path().join("gateway"), "key").unwrap();
    let config = folder.path().join("decodewatch.yaml");
    let mount = |flags: &[&str]| {
        let objects = documents(&render(flags).exits(0).stdout);
        for (name, content) in of_kind(&objects, "ConfigMap")["data"].as_object().unwrap() {
            fs::write(folder.path().join(name), text(content)).unwrap();
        }
        objects
    };
    mount(&[]);
    assert!(check(&config, credentials.path()).contains("order"));

    let server = super::simulator();
    let objects = mount(&["--set", &format!("config.targets.chat.url={0},config.targets.gateway.url={0}", server.url)]);
    let container = our_container(of_kind(&objects, "StatefulSet"));
    let here = folder.path().to_str().unwrap();
    let args = items(&container["args"]).map(|arg| {
        let arg = text(arg).replace("=:9847", "=127.0.0.1:0");
        arg.replace("/etc/decodewatch", here).replace("/var/lib/decodewatch", here)
    });
    let mut pod = program(&[]);
    pod.args(args).env("CREDENTIALS_DIRECTORY", credentials.path());
    let daemon = Server::spawn(pod.env("HOSTNAME", "decodewatch-1"));
    for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
        daemon.get(text(&container[probe]["httpGet"]["path"]));
    }
}

#[test]
#[ignore = "needs Helm, from scripts/lab"]
fn the_rules_and_dashboards_are_the_shipped_ones() {
    let objects = documents(&render(&[]).exits(0).stdout);
    assert_eq!(of_kind(&objects, "PrometheusRule")["spec"], documents(&shipped("deploy/prometheus/rules.yml"))[0]);

    let routing = &documents(&shipped("deploy/prometheus/alertmanager.yml"))[0];
    let inhibitions = &of_kind(&objects, "AlertmanagerConfig")["spec"]["inhibitRules"];
    assert_eq!(items(inhibitions).count(), items(&routing["inhibit_rules"]).count());
    let first = serde_json::json!({"name": "alertname", "matchType": "=~", "value": "Decodewatch.+"});
    assert_eq!(inhibitions[0]["targetMatch"][0], first);
    assert!(objects.iter().all(|object| object["kind"] != "Role" && object["kind"] != "ServiceAccount"));

    let maps = objects.iter().filter(|object| object["metadata"]["labels"]["grafana_dashboard"] == "1");
    let boards: Vec<(&String, &Value)> = maps.flat_map(|map| map["data"].as_object().unwrap()).collect();
    assert_eq!(boards.len(), fs::read_dir(project("grafana/dashboards")).unwrap().count());
    for (name, board) in boards {
        assert!(text(board) == shipped(&format!("grafana/dashboards/{name}")), "{name}");
    }
}

#[test]
#[ignore = "needs Helm, from scripts/lab"]
fn links_take_their_values_and_a_network_policy_without_peers_admits_nobody() {
    let links = "prometheusRule.grafanaUrl=https://g.example/,prometheusRule.docsUrl=https://d.example";
    let objects = documents(
        &render(&["--set", links, "--set-json", "networkPolicy={\"enabled\":true,\"from\":[]}"]).exits(0).stdout,
    );
    let rules = of_kind(&objects, "PrometheusRule")["spec"].to_string();
    assert!(
        ["g", "d"].iter().all(|host| rules.contains(&format!("\\\"https://{host}.example\\\"")))
            && !rules.contains("grafana_url")
    );
    let policy = &of_kind(&objects, "NetworkPolicy")["spec"];
    assert!(policy["policyTypes"] == serde_json::json!(["Ingress"]) && policy["ingress"].is_null(), "{policy}");
}

#[test]
#[ignore = "needs Helm, from scripts/lab"]
fn bad_values_fail_the_schema() {
    for (value, place) in [
        ("image.repository=", "repository"),
        ("shards=0", "shards"),
        ("shards=two", "shards"),
        ("replicas=2", "replicas"),
        ("config.listen=:80", "listen"),
        ("config.targets.other.model=m", "url"),
        ("persistence.size=2GB", "size"),
        ("serviceMonitor.enable=true", "enable"),
        (r"files.decodewatch\.yaml=x", "decodewatch.yaml"),
    ] {
        let said = render(&["--set", value]).exits(1).stderr;
        assert!(said.split_once("specifications of the schema").is_some_and(|(_, why)| why.contains(place)), "{said}");
    }
}

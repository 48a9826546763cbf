//! The chart and the manifests on a real API server. No pod runs there.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::chart::helm;
use super::{documents, of_kind, project, shipped};
use crate::lab;
use crate::support::{Ended, eventually, finish};

pub const NAMESPACE: &str = "strict";

/// It is killed when dropped.
pub struct Cluster {
    server: Child,
    programs: PathBuf,
    port: u16,
    flags: &'static [&'static str],
    pub run: PathBuf,
    scratch: TempDir,
}

impl Cluster {
    /// With a `restricted` namespace, and kinds that stand in for the Prometheus Operator's and take any field.
    pub fn start(flags: &'static [&'static str]) -> Self {
        let (programs, port) = (lab::path("kube"), three_free_ports());
        let (server, run) = (serve(port, flags).spawn().unwrap(), programs.join(format!("../../../run/kube-{port}")));
        let mut cluster = Self { server, programs, port, flags, run, scratch: tempfile::tempdir().unwrap() };
        cluster.wait_until_ready();
        let labels = json!({
            "pod-security.kubernetes.io/enforce": "restricted",
            "pod-security.kubernetes.io/warn": "restricted",
        });
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}});
        for object in [
            namespace,
            stand_in("ServiceMonitor", "v1"),
            stand_in("PodMonitor", "v1"),
            stand_in("PrometheusRule", "v1"),
            stand_in("AlertmanagerConfig", "v1alpha1"),
        ] {
            cluster.create(&object.to_string(), "none").exits(0);
        }
        cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).exits(0);
        cluster
    }

    fn wait_until_ready(&mut self) {
        eventually("the API server", || {
            assert!(self.server.try_wait().unwrap().is_none(), "`scripts/lab serve kube` ended");
            // With no file, kubectl would ask whatever listens on port 8080.
            let is_written = fs::read_to_string(self.run.join("kubeconfig")).is_ok_and(|file| file.contains("token"));
            (is_written && self.kubectl(&["get", "--raw", "/readyz"]).code == Some(0)).then_some(())
        });
    }

    pub fn stop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }

    /// Starts again with the same objects and keys, once etcd has ended too.
    pub fn resume(&mut self) {
        eventually("etcd to end", || TcpListener::bind(("127.0.0.1", self.port + 2)).ok());
        self.server = serve(self.port, self.flags).env("LAB_KUBE_KEEP", "1").spawn().unwrap();
        self.wait_until_ready();
    }

    pub fn ask(&self, command: &mut Command) -> Ended {
        command.args(["--namespace", NAMESPACE]).arg("--kubeconfig").arg(self.run.join("kubeconfig"));
        finish(command.env("HOME", self.scratch.path()))
    }

    pub fn kubectl(&self, args: &[&str]) -> Ended {
        self.ask(Command::new(self.programs.join("kubectl")).args(args))
    }

    /// Fails at an unknown field or any warning.
    pub fn create(&self, manifest: &str, dry_run: &str) -> Ended {
        let (file, dry_run) = (self.scratch.path().join("manifest.yaml"), format!("--dry-run={dry_run}"));
        fs::write(&file, manifest).unwrap();
        self.kubectl(&["create", &dry_run, "--validate=strict", "--warnings-as-errors", "-f", file.to_str().unwrap()])
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
        let _ = fs::remove_dir_all(&self.run);
    }
}

fn serve(port: u16, flags: &[&str]) -> Command {
    let mut script = Command::new(project("scripts/lab"));
    script.args(["serve", "kube", &port.to_string()]).args(flags).stderr(Stdio::null());
    script
}

/// The first of them. Outgoing connections take their ports from 32768 up. No port is given twice, since a server
/// takes a while to bind its own.
fn three_free_ports() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(18850);
    let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
    (0..4000).map(|_| NEXT.fetch_add(3, Ordering::Relaxed)).find(|&port| (port..port + 3).all(is_free)).unwrap()
}

fn stand_in(kind: &str, version: &str) -> Value {
    let plural = kind.to_lowercase() + "s";
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}

#[test]
#[ignore = "needs a Kubernetes API server, from scripts/lab"]
fn a_restricted_namespace_takes_the_manifests_and_the_chart() {
    let cluster = Cluster::start(&[]);
    for file in fs::read_dir(project("deploy/kubernetes")).unwrap() {
        cluster.create(&fs::read_to_string(file.unwrap().path()).unwrap(), "server").exits(0);
    }
    let as_root = shipped("deploy/kubernetes/sidecar.yaml").replace("runAsNonRoot: true", "runAsNonRoot: false");
    assert!(cluster.create(&as_root, "server").exits(1).stderr.contains("would violate PodSecurity"));

    let every_option = "persistence.enabled=false,listenHost=[::],config.web_config_file=web.yml,\
        imagePullSecrets[0].name=pull,env[0].name=A,env[0].value=b,podLabels.a=b,podAnnotations.a=b,nodeSelector.a=b,\
        tolerations[0].operator=Exists,priorityClassName=low,extraVolumes[0].name=more,\
        extraVolumes[0].configMap.name=more,extraVolumeMounts[0].name=more,extraVolumeMounts[0].mountPath=/more";
    let longest_name = "1.".to_owned() + &"x".repeat(51);
    for (release, values) in [("decodewatch", "persistence.storageClass=fast"), (&longest_name, every_option)] {
        let rendered = cluster.ask(&mut helm(&["template", release, "--set", values])).exits(0).stdout;
        cluster.create(&rendered, "server").exits(0);
        let pod = &of_kind(&documents(&rendered), "StatefulSet")["spec"]["template"]["spec"].clone();
        assert_eq!(pod["automountServiceAccountToken"], false);
    }

    cluster.ask(&mut helm(&["install", "decodewatch"])).exits(0);
    cluster.ask(&mut helm(&["upgrade", "decodewatch", "--set", "shards=3"])).exits(0);
    let set = cluster.kubectl(&["get", "statefulset", "decodewatch", "--output", "json"]).exits(0);
    assert_eq!(set.json()["spec"]["replicas"], 3);
    assert!(set.stdout.contains("--shard=auto/3"));
}

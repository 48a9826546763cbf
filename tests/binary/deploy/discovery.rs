//! Discovery on a real API server, with no more rights than the chart grants. Simulators stand in for the pods.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::chart::helm;
use super::cluster::{Cluster, NAMESPACE};
use super::{items, text};
use crate::fixture::{Folder, quick_config, simulator};
use crate::support::{Server, eventually, program};

impl Cluster {
    fn add_pod(&self, name: &str, revision: &str, server: &Server) {
        self.add_changed_pod(name, revision, server, |_| ());
    }

    fn add_changed_pod(&self, name: &str, revision: &str, server: &Server, change: fn(&mut Value)) {
        let port: u16 = server.url.rsplit(':').next().unwrap().parse().unwrap();
        let locked = json!({
            "runAsNonRoot": true, "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
        });
        let ports = json!([{"name": "http", "containerPort": port}]);
        let container =
            json!({"name": "engine", "image": format!("engine:{revision}"), "ports": ports, "securityContext": locked});
        let metadata = json!({"name": name, "labels": {"app": "chat", "pod-template-hash": revision}});
        let spec = json!({"nodeName": "gpu-1", "containers": [container]});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        change(&mut pod);
        self.create(&pod.to_string(), "none").exits(0);
        self.set_ready(name, "True");
    }

    fn set_ready(&self, name: &str, status: &str) {
        let patch = json!({"status": {"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": status}]}});
        self.kubectl(&["patch", "pod", name, "--subresource=status", "--type=merge", "-p", &patch.to_string()])
            .exits(0);
    }

    /// It is valid for as long as a Secret of that name exists.
    fn token(&self, secret: &str) -> String {
        self.kubectl(&["create", "secret", "generic", secret]).exits(0);
        self.kubectl(&["create", "token", "decodewatch", "--bound-object-kind=Secret", "--bound-object-name", secret])
            .exits(0)
            .stdout
    }
}

#[track_caller]
fn lists(daemon: &Server, want: &str) {
    eventually(want, || {
        let status = daemon.json("/api/v1/status");
        let of = |replica: &Value| format!("{}:{}", text(&replica["replica"]), text(&replica["labels"]["revision"]));
        let is_up =
            items(&status["targets"]).all(|replica| replica["up"] == true) && status["discovery"][0]["error"].is_null();
        (is_up && Vec::from_iter(items(&status["targets"]).map(of)).join(" ") == want).then_some(())
    });
}

#[test]
#[ignore = "needs a Kubernetes API server, from scripts/lab"]
fn pods_are_followed_through_a_rollout_a_new_token_an_expired_watch_and_a_restart() {
    // With no cache, a watch is served by etcd, whose history is dropped every second.
    let mut cluster = Cluster::start(&["--watch-cache=false", "--etcd-compaction-interval=1s"]);
    let watching = "config.targets.chat.discover_dns=false,config.targets.chat.kubernetes.service=chat";
    cluster.ask(&mut helm(&["install", "decodewatch", "--set", watching])).exits(0);
    let account = format!("system:serviceaccount:{NAMESPACE}:decodewatch");
    for denied in [["list", "secrets"], ["delete", "pods"], ["watch", "services/other"]] {
        cluster.kubectl(&[&["auth", "can-i", "--as", &account], &denied[..]].concat()).exits(1);
    }
    let spec = json!({"selector": {"app": "chat"}, "ports": [{"port": 80, "targetPort": "http"}]});
    cluster
        .create(
            &json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "chat"}, "spec": spec}).to_string(),
            "none",
        )
        .exits(0);

    let (folder, servers) = (Folder::new(), [(); 2].map(|()| simulator(&[])));
    let token = folder.write("token", cluster.token("first").trim());
    let admin = fs::read_to_string(cluster.run.join("kubeconfig")).unwrap();
    let access =
        admin.split("users:").next().unwrap().replace("user: admin", &format!("user: admin, namespace: {NAMESPACE}"));
    let kubeconfig =
        folder.write("kubeconfig", &format!("{access}users: [{{name: admin, user: {{tokenFile: {token}}}}}]"));
    folder.write("c.toml", &quick_config("http://chat.invalid", "kubernetes.service = 'chat'"));
    let daemon = folder.daemon_through(program(&[]).env("KUBECONFIG", kubeconfig), &[]);
    daemon.becomes("discovered_replicas", &[], Some(0.0));

    cluster.add_changed_pod("other", "a", &servers[0], |pod| pod["spec"]["containers"][0]["ports"] = json!([]));
    eventually("a log line", || daemon.log().contains("the pod other has no port named http").then_some(()));
    cluster.kubectl(&["delete", "pod", "other", "--wait=false"]).exits(0);
    cluster.add_changed_pod("chat-1-1", "a", &servers[0], |worker| {
        worker["metadata"]["labels"]["leaderworkerset.sigs.k8s.io/worker-index"] = "1".into();
    });
    // Its port is a native sidecar's.
    cluster.add_changed_pod("chat-1", "a", &servers[0], |pod| {
        let mut proxy = pod["spec"]["containers"][0].clone();
        (proxy["name"], proxy["restartPolicy"]) = ("proxy".into(), "Always".into());
        (pod["spec"]["initContainers"], pod["spec"]["containers"][0]["ports"]) = (json!([proxy]), json!([]));
    });
    cluster.add_pod("chat-2", "b", &servers[1]);
    lists(&daemon, "chat-1:a chat-2:b");
    daemon.reaches("target_info", &["replica=chat-2", "node=gpu-1", "image=engine:b"], 1.0);
    cluster.set_ready("chat-2", "False");
    lists(&daemon, "chat-1:a");
    cluster.set_ready("chat-2", "True");
    // With no kubelet, it stays as a pod that is ending.
    cluster.kubectl(&["delete", "pod", "chat-1", "--wait=false"]).exits(0);
    lists(&daemon, "chat-2:b");

    // When the server ends a watch, the next one asks for history that has been dropped.
    eventually("a watch to expire", || daemon.log().contains("has expired").then_some(()));
    cluster.kubectl(&["label", "pod", "chat-2", "--overwrite", "pod-template-hash=b2"]).exits(0);
    lists(&daemon, "chat-2:b2");

    // While the daemon is stopped, its token is replaced and its watch is cut.
    daemon.signal(Signal::STOP);
    folder.write("token", cluster.token("second").trim());
    cluster.kubectl(&["delete", "secret", "first"]).exits(0);
    cluster.stop();
    cluster.resume();
    cluster.kubectl(&["label", "pod", "chat-2", "--overwrite", "pod-template-hash=c"]).exits(0);
    daemon.signal(Signal::CONT);
    lists(&daemon, "chat-2:c");

    cluster.stop();
    daemon.becomes("discovery_up", &[], Some(0.0));
    daemon.reaches("rounds_total", &[], daemon.metric("rounds_total", &[]).unwrap() + 3.0);
    assert!(daemon.command(&["explain"]).exits(1).stdout.contains("the Kubernetes API cannot be reached"));
    cluster.resume();
    cluster.add_pod("chat-3", "d", &servers[0]);
    lists(&daemon, "chat-2:c chat-3:d");

    cluster.kubectl(&["delete", "service", "chat"]).exits(0);
    daemon.becomes("discovered_replicas", &[], Some(0.0));
    assert!(!daemon.log().contains("cannot be probed"), "{}", daemon.log());
}

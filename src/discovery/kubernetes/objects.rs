//! The few fields of pods and Services that discovery reads.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use kube::core::Object;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::discovery::Member;
use crate::model::REVISION_LABEL;

/// Argo Rollouts', a Deployment's, a LeaderWorkerSet's, and a StatefulSet's or DaemonSet's.
const REVISION_LABELS: [&str; 4] = [
    "rollouts-pod-template-hash",
    "pod-template-hash",
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "controller-revision-hash",
];
/// A group's leader has 0.
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";

pub type Pod = Object<PodSpec, PodStatus>;
pub type Service = Object<ServiceSpec, kube::core::NotUsed>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    containers: Vec<Container>,
    /// Native sidecars are among them.
    init_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    image: Option<String>,
    ports: Vec<ContainerPort>,
    restart_policy: Option<String>,
    readiness_probe: Option<Probe>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Probe {
    http_get: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerPort {
    name: Option<String>,
    container_port: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    selector: BTreeMap<String, String>,
    ports: Vec<ServicePort>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServicePort {
    port: u16,
    target_port: Option<Port>,
}

/// Of a pod.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum Port {
    Number(u16),
    Name(String),
}

impl ServiceSpec {
    /// The selector of its pods, and where on them the URL's `port` leads. The error follows the Service's name.
    pub fn pods(&self, port: u16) -> Result<(String, Port), String> {
        if self.selector.is_empty() {
            return Err("has no selector; give kubernetes.selector instead".into());
        }
        let selector = Vec::from_iter(self.selector.iter().map(|(name, value)| format!("{name}={value}"))).join(",");
        // The URL of a headless Service has the pods' own port.
        let is_pods = |of: &&ServicePort| of.target_port == Some(Port::Number(port));
        match self.ports.iter().find(|of| of.port == port).or_else(|| self.ports.iter().find(is_pods)) {
            Some(found) => Ok((selector, found.target_port.clone().unwrap_or(Port::Number(port)))),
            None if self.ports.is_empty() => Ok((selector, Port::Number(port))),
            None => Err(format!(
                "has no port {port}, which the target's url names; it has: {}",
                Vec::from_iter(self.ports.iter().map(|of| of.port.to_string())).join(", ")
            )),
        }
    }
}

/// `None` for a pod that is not ready, is ending, or is a worker that serves nothing. A pod without the port is an error.
pub fn member(pod: &Pod, port: &Port) -> Option<Result<Member, String>> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    status.conditions.iter().find(|condition| condition.r#type == "Ready" && condition.status == "True")?;
    let is_wanted = |of: &&ContainerPort| match port {
        Port::Number(number) => of.container_port == *number,
        Port::Name(name) => of.name.as_ref() == Some(name),
    };
    let (name, PodSpec { containers, init_containers, .. }) = (pod.metadata.name.as_ref()?, &pod.spec);
    let label = |name: &str| pod.metadata.labels.as_ref()?.get(name);
    // A worker of tensor or pipeline parallelism has no server. One of data parallelism has, and is ready by it.
    let has_server =
        containers.iter().any(|of| of.readiness_probe.as_ref().is_some_and(|probe| probe.http_get.is_some()));
    if label(WORKER_INDEX).is_some_and(|index| index != "0") && !has_server {
        return None;
    }
    let sidecars = init_containers.iter().filter(|of| of.restart_policy.as_deref() == Some("Always"));
    let number = match (port, containers.iter().chain(sidecars).flat_map(|of| &of.ports).find(is_wanted)) {
        (Port::Number(number), _) => *number,
        (_, Some(found)) => found.container_port,
        (Port::Name(port), None) => return Some(Err(format!("the pod {name} has no port named {port}"))),
    };
    // A native sidecar that has the port is only a proxy.
    let container = containers.iter().find(|of| of.ports.iter().any(|port| is_wanted(&port))).or(containers.first());
    let labels = [
        ("node", pod.spec.node_name.as_ref()),
        ("image", container.and_then(|container| container.image.as_ref())),
        (REVISION_LABEL, REVISION_LABELS.into_iter().find_map(label)),
    ];
    Some(Ok(Member {
        address: Some(SocketAddr::new(status.pod_ip.as_ref()?.parse::<IpAddr>().ok()?, number)),
        labels: BTreeMap::from_iter(labels.into_iter().filter_map(|(name, value)| Some((name.into(), value?.clone()))))
            .into(),
        ..Member::named(name)
    }))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(change: fn(&mut Value)) -> Pod {
        let mut pod = json!({
            "metadata": {"name": "chat-1", "labels": {"pod-template-hash": "7d9f"}},
            "spec": {"nodeName": "gpu-3", "containers": [
                {"image": "proxy:1"},
                {"image": "vllm:2", "ports": [{"name": "http", "containerPort": 8000}]},
            ]},
            "status": {"podIP": "2001:db8::1", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        change(&mut pod);
        serde_json::from_value(pod).unwrap()
    }

    #[test]
    fn only_a_ready_pod_is_a_replica_and_it_has_the_serving_containers_image() {
        let port = Port::Name("http".into());
        let found = member(&pod(|_| {}), &port).unwrap().unwrap();
        assert_eq!((&*found.name, found.address), ("chat-1", "[2001:db8::1]:8000".parse().ok()));
        assert_eq!(Vec::from_iter(found.labels.values()), ["vllm:2", "gpu-3", "7d9f"]);
        let changes: [fn(&mut Value); 4] = [
            |pod| pod["status"]["conditions"][0]["status"] = "False".into(),
            |pod| pod["metadata"]["deletionTimestamp"] = "2026-01-05T10:00:00Z".into(),
            |pod| pod["status"] = json!({}),
            |pod| pod["metadata"]["labels"][WORKER_INDEX] = "1".into(),
        ];
        assert_eq!(changes.map(|change| member(&pod(change), &port)), [None, None, None, None]);
    }

    #[test]
    fn a_named_port_may_be_a_native_sidecars_and_its_lack_is_an_error() {
        let port = Port::Name("routed".into());
        let with_sidecar = pod(|pod| {
            let ports = json!([{"name": "routed", "containerPort": 8200}]);
            pod["spec"]["initContainers"] = json!([{"image": "router:1", "restartPolicy": "Always", "ports": ports}]);
            pod["metadata"]["labels"][WORKER_INDEX] = "1".into();
            pod["spec"]["containers"][0] = json!({"image": "vllm:2", "readinessProbe": {"httpGet": {"port": 8000}}});
        });
        let found = member(&with_sidecar, &port).unwrap().unwrap();
        assert_eq!((found.address.unwrap().port(), &*found.labels["image"]), (8200, "vllm:2"));
        assert_eq!(member(&pod(|_| {}), &port), Some(Err("the pod chat-1 has no port named routed".into())));
    }

    #[test]
    fn the_urls_port_is_the_services() {
        let ports = json!([{"port": 80, "targetPort": "http"}, {"port": 9, "targetPort": 9090}]);
        let spec: ServiceSpec =
            serde_json::from_value(json!({"selector": {"a": "b", "c": "d"}, "ports": ports})).unwrap();
        assert_eq!(spec.pods(80), Ok(("a=b,c=d".into(), Port::Name("http".into()))));
        assert_eq!(spec.pods(9090).unwrap().1, Port::Number(9090));
        assert_eq!(spec.pods(81).unwrap_err(), "has no port 81, which the target's url names; it has: 80, 9");
    }
}

//! One server behind a target.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::{BaseUrl, Budget, REVISION_LABEL, ReplicaName, SecretUrl, Target, TargetName};

pub type ReplicaKey = (TargetName, ReplicaName);

#[derive(Clone, Debug, PartialEq)]
pub struct Replica {
    pub target: Arc<Target>,
    pub name: ReplicaName,
    /// The target's, with this replica's host if a file lists it.
    pub url: BaseUrl,
    /// Where to connect instead of looking up the URL's host, which still names the server for TLS.
    pub address: Option<SocketAddr>,
    /// What its requests say to reach it, where it shares its address with others.
    pub pin: Option<Pin>,
    /// Those of its list, and the target's.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pin {
    /// A data-parallel rank of vLLM or SGLang.
    Rank(u32),
    /// Dynamo's.
    Worker(u64),
    /// Of vLLM's production-stack.
    Engine(String),
}

impl std::fmt::Display for Pin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rank(rank) => write!(f, "rank-{rank}"),
            Self::Worker(id) => write!(f, "worker-{id}"),
            Self::Engine(id) => write!(f, "engine-{id}"),
        }
    }
}

impl Replica {
    /// The only replica of a target without discovery.
    pub fn only(target: impl Into<Arc<Target>>) -> Self {
        let target: Arc<Target> = target.into();
        let (url, labels) = (target.url.clone(), target.labels.clone());
        Self { target, name: ReplicaName::default(), url, address: None, pin: None, labels }
    }

    pub fn key(&self) -> ReplicaKey {
        (self.target.name.clone(), self.name.clone())
    }

    pub fn revision(&self) -> Option<&str> {
        self.labels.get(REVISION_LABEL).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Every URL that is asked for its sake.
    pub fn urls(&self) -> impl Iterator<Item = &url::Url> {
        let Target { proxy, metrics_url, dcgm, .. } = &*self.target;
        let others = [proxy.as_ref(), metrics_url.as_ref(), dcgm.as_ref().map(|dcgm| &dcgm.url)];
        others.into_iter().flatten().map(SecretUrl::expose).chain([self.url.root()])
    }

    /// Whether both are sent the same requests in the same way.
    pub fn is_asked_like(&self, other: &Self) -> bool {
        let settings = |replica: &Self| Target {
            url: replica.url.clone(),
            labels: BTreeMap::new(),
            discovery: None,
            budget: Budget::default(),
            prices: None,
            self_hosted: None,
            max_waiting: None,
            overloaded_queue: 0,
            ..Target::clone(&replica.target)
        };
        (self.address, &self.pin) == (other.address, &other.pin) && settings(self) == settings(other)
    }
}

//! One server behind a target.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use super::{BaseUrl, Budget, ReplicaName, SecretUrl, Target, TargetName};

pub type ReplicaKey = (TargetName, ReplicaName);

#[derive(Clone, Debug, PartialEq)]
pub struct Replica {
    pub target: Arc<Target>,
    pub name: ReplicaName,
    /// The target's, with this replica's host if a file lists it.
    pub url: BaseUrl,
    /// Where to connect instead of looking up the URL's host, which still names the server for TLS.
    pub address: Option<SocketAddr>,
    /// Those of its list, and the target's.
    pub labels: BTreeMap<String, String>,
}

impl Replica {
    /// The only replica of a target without discovery.
    pub fn only(target: impl Into<Arc<Target>>) -> Self {
        let target: Arc<Target> = target.into();
        let (url, labels) = (target.url.clone(), target.labels.clone());
        Self { target, name: ReplicaName::default(), url, address: None, labels }
    }

    pub fn key(&self) -> ReplicaKey {
        (self.target.name.clone(), self.name.clone())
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
            max_waiting: None,
            ..Target::clone(&replica.target)
        };
        self.address == other.address && settings(self) == settings(other)
    }
}

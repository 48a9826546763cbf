//! Finds the replicas behind a target, since one hung pod hides behind a load balancer.

mod dns;
mod file_sd;
mod kubernetes;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::kubernetes::Watch;
use crate::model::{Discovery, Pin, Pods, Replica, ReplicaName, Target};
use crate::os::bounded::{FILE_PATIENCE, bounded, reading};

const MOST_REPLICAS: usize = 10_000;
const DNS_PATIENCE: Duration = Duration::from_secs(10);

/// A replica as its list gives it.
#[derive(Clone, Debug, PartialEq)]
struct Member {
    name: ReplicaName,
    address: Option<SocketAddr>,
    pin: Option<Pin>,
    labels: Arc<BTreeMap<String, String>>,
}

impl Member {
    fn named(name: &str) -> Self {
        Self { name: name.into(), address: None, pin: None, labels: Arc::default() }
    }

    fn replica(&self, target: &Arc<Target>) -> Option<Replica> {
        let url = match (self.address, target.url.root().domain()) {
            // The URL keeps its host's name for TLS.
            (Some(address), Some(host)) => target.url.at(&format!("{host}:{}", address.port())),
            (Some(address), None) => target.url.at(&address.to_string()),
            (None, _) if self.pin.is_some() => Ok(target.url.clone()),
            (None, _) => target.url.at(&self.name),
        };
        let labels =
            self.labels.iter().chain(&target.labels).map(|(name, value)| (name.clone(), value.clone())).collect();
        let (name, address, pin) = (self.name.clone(), self.address, self.pin.clone());
        Some(Replica { target: target.clone(), name, url: url.ok()?, address, pin, labels })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Name {
        host: String,
        port: u16,
    },
    File {
        pattern: PathBuf,
        path: PathBuf,
    },
    /// With the settings that chose them, in words.
    Pods(String),
    /// With the router's URL.
    Workers(String),
}

#[derive(Clone, Debug)]
struct Failure {
    cause: String,
    /// The name no longer exists. Its old addresses may be someone else's by now, and must not be sent the key.
    is_gone: bool,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { cause: error.to_string(), is_gone: false }
    }
}

/// The last good list of each of a target's sources.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    lists: BTreeMap<Source, Arc<[Member]>>,
    watch: Option<Arc<Watch>>,
    /// Why a source failed in the latest look-up.
    pub error: Option<String>,
}

/// How long to wait between look-ups.
pub fn interval(discovery: &Discovery) -> Duration {
    Duration::from_secs(match discovery {
        Discovery::Dns | Discovery::Workers => 10,
        Discovery::Files(_) => 2,
        // This only reads what the watch has brought.
        Discovery::Kubernetes(_) => 0,
    })
}

/// For a command that looks only once, and so cannot wait for a replica to turn up.
pub async fn at_least_one(target: &Arc<Target>) -> Result<Vec<Arc<Replica>>, String> {
    let listing = Listing::default().look_up(target).await;
    let found = listing.error.clone().map_or_else(|| Ok(listing.replicas(target)), Err)?;
    if found.is_empty() { Err("no replicas were found".into()) } else { Ok(found) }
}

impl Listing {
    /// The listing that follows this one. A source that fails or hangs keeps its list, and holds up no other.
    pub async fn look_up(&self, target: &Arc<Target>) -> Self {
        let mut next = Self::default();
        match &target.discovery {
            None => {}
            Some(Discovery::Dns) => {
                let (host, port) = host_and_port(target);
                let source = Source::Name { host: host.clone(), port };
                let found = bounded(format!("the look-up of {host}"), DNS_PATIENCE, move || dns::members(&host, port));
                next.take(source, found.await.unwrap_or_else(|hung| Err(hung.into())), self);
            }
            Some(Discovery::Files(patterns)) => {
                for pattern in patterns {
                    next.read_files(pattern, target, self).await;
                }
            }
            Some(Discovery::Kubernetes(pods)) => {
                let found = next.read_pods(pods, host_and_port(target).1, self).await;
                next.take(Source::Pods(format!("{pods:?}")), found, self);
            }
            Some(Discovery::Workers) => {
                next.take(Source::Workers(target.url.to_string()), workers::members(target).await, self)
            }
        }
        if next.members(target).len() * target.data_parallel_ranks.unwrap_or(1) as usize > MOST_REPLICAS {
            let error = Some(format!("there are more replicas than the limit of {MOST_REPLICAS}"));
            return Self { error, watch: next.watch, ..self.clone() };
        }
        next
    }

    async fn read_pods(&mut self, pods: &Pods, port: u16, last: &Self) -> Result<Arc<[Member]>, Failure> {
        let kept = last.watch.clone().filter(|watch| watch.of == (pods.clone(), port));
        let watch = kept.map_or_else(|| Watch::start(pods.clone(), port).map(Arc::new), Ok)?;
        self.watch.insert(watch).members().await
    }

    async fn read_files(&mut self, pattern: &Path, target: &Target, last: &Self) {
        let own = pattern.to_owned();
        let paths = bounded(pattern.display().to_string(), FILE_PATIENCE, move || file_sd::matches(&own)).await;
        let paths = match paths.map_err(Failure::from).and_then(|paths| Ok(paths?)) {
            Ok(paths) => paths,
            Err(failure) => {
                let is_its_own = |source: &Source| matches!(source, Source::File { pattern: of, .. } if of == pattern);
                self.lists.extend(last.lists.clone().into_iter().filter(|(source, _)| is_its_own(source)));
                self.error.get_or_insert(failure.cause);
                return;
            }
        };
        for path in paths {
            let (source, url) = (Source::File { pattern: pattern.into(), path: path.clone() }, target.url.clone());
            let read = reading(vec![path.clone()], FILE_PATIENCE, move || {
                let members = file_sd::read(&path)?;
                let unusable = members.iter().find_map(|member| url.at(&member.name).err());
                let cause = unusable.map(|cause| format!("{}: a target is unusable: {cause}", path.display()));
                cause.map_or(Ok(members), |cause| Err(Failure { cause, is_gone: false }))
            });
            self.take(source, read.await.unwrap_or_else(|hung| Err(hung.into())), last);
        }
    }

    fn take(&mut self, source: Source, found: Result<impl Into<Arc<[Member]>>, Failure>, last: &Self) {
        let list = match found {
            Ok(members) => Some(members.into()),
            Err(Failure { cause, is_gone }) => {
                self.error.get_or_insert(cause);
                last.lists.get(&source).filter(|_| !is_gone).cloned()
            }
        };
        self.lists.extend(list.map(|list| (source, list)));
    }

    /// Those of the sources that the target has now.
    fn members(&self, target: &Target) -> BTreeMap<&ReplicaName, &Member> {
        let is_current = |source: &Source| match (source, &target.discovery) {
            (Source::Name { host, port }, Some(Discovery::Dns)) => (host.clone(), *port) == host_and_port(target),
            (Source::File { pattern, .. }, Some(Discovery::Files(patterns))) => patterns.contains(pattern),
            (Source::Pods(chosen), Some(Discovery::Kubernetes(pods))) => *chosen == format!("{pods:?}"),
            (Source::Workers(url), Some(Discovery::Workers)) => *url == target.url.to_string(),
            _ => false,
        };
        let lists = self.lists.iter().filter(|(source, _)| is_current(source));
        lists.flat_map(|(_, list)| list.iter()).map(|member| (&member.name, member)).collect()
    }

    /// With the target's present settings, which need no new look-up.
    pub fn replicas(&self, target: &Arc<Target>) -> Vec<Arc<Replica>> {
        let servers = match target.discovery {
            None => vec![Replica::only(target.clone())],
            Some(_) => self.members(target).into_values().filter_map(|member| member.replica(target)).collect(),
        };
        servers.into_iter().flat_map(ranks).map(Arc::new).collect()
    }
}

/// The server itself, or each of its data-parallel ranks.
fn ranks(server: Replica) -> Vec<Replica> {
    let Some(count) = server.target.data_parallel_ranks else { return vec![server] };
    let rank = |pin: Pin| {
        let name = if server.name.is_empty() { pin.to_string() } else { format!("{}/{pin}", server.name) };
        Replica { name: name.as_str().into(), pin: Some(pin), ..server.clone() }
    };
    (0..count).map(Pin::Rank).map(rank).collect()
}

fn host_and_port(target: &Target) -> (String, u16) {
    let url = target.url.root();
    (url.host_str().unwrap_or("").trim_matches(['[', ']']).into(), url.port_or_known_default().unwrap_or(80))
}

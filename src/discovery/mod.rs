//! Finds the replicas behind a target, since one hung pod hides behind a load balancer.

mod dns;
mod file_sd;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Discovery, Replica, ReplicaName, Target};
use crate::os::bounded::{FILE_PATIENCE, bounded, reading};

const MOST_REPLICAS: usize = 10_000;
const DNS_PATIENCE: Duration = Duration::from_secs(10);

/// A replica as its list gives it.
#[derive(Clone, Debug, PartialEq)]
struct Member {
    name: ReplicaName,
    address: Option<SocketAddr>,
    labels: Arc<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Name { host: String, port: u16 },
    File { pattern: PathBuf, path: PathBuf },
}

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
    /// Why a source failed in the latest look-up.
    pub error: Option<String>,
}

/// How long to wait between look-ups.
pub fn interval(discovery: &Discovery) -> Duration {
    Duration::from_secs(if *discovery == Discovery::Dns { 10 } else { 2 })
}

/// For a command that looks only once, and so cannot wait for a replica to turn up.
pub async fn at_least_one(target: &Arc<Target>) -> Result<Vec<Arc<Replica>>, String> {
    let listing = Listing::default().look_up(target).await;
    let found = listing.error.clone().map_or_else(|| Ok(listing.replicas(target)), Err)?;
    if found.is_empty() { Err("no replicas were found".into()) } else { Ok(found) }
}

impl Listing {
    /// The listing that follows this one. A source that fails or hangs keeps its list, and holds up no other.
    pub async fn look_up(&self, target: &Target) -> Self {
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
        }
        if next.members(target).len() > MOST_REPLICAS {
            let error = Some(format!("there are more replicas than the limit of {MOST_REPLICAS}"));
            return Self { error, ..self.clone() };
        }
        next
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

    fn take(&mut self, source: Source, found: Result<Vec<Member>, Failure>, last: &Self) {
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
            _ => false,
        };
        let lists = self.lists.iter().filter(|(source, _)| is_current(source));
        lists.flat_map(|(_, list)| list.iter()).map(|member| (&member.name, member)).collect()
    }

    /// With the target's present settings, which need no new look-up.
    pub fn replicas(&self, target: &Arc<Target>) -> Vec<Arc<Replica>> {
        if target.discovery.is_none() {
            return vec![Replica::only(target.clone()).into()];
        }
        let replica = |Member { name, address, labels }: &Member| {
            let url = if address.is_some() { target.url.clone() } else { target.url.at(name).ok()? };
            let labels =
                labels.iter().chain(&target.labels).map(|(name, value)| (name.clone(), value.clone())).collect();
            Some(Arc::new(Replica { target: target.clone(), name: name.clone(), url, address: *address, labels }))
        };
        self.members(target).into_values().filter_map(replica).collect()
    }
}

fn host_and_port(target: &Target) -> (String, u16) {
    let url = target.url.root();
    (url.host_str().unwrap_or("").trim_matches(['[', ']']).into(), url.port_or_known_default().unwrap_or(80))
}

//! Finds the replicas behind a target, since one hung pod hides behind a load balancer.

mod file_sd;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use self::file_sd::{Listed, read_file_sd};
use crate::model::{Discovery, Target};

const MOST_REPLICAS: usize = 10_000;

/// How long to wait between look-ups.
pub fn interval(discovery: &Discovery) -> Duration {
    Duration::from_secs(if *discovery == Discovery::Dns { 10 } else { 2 })
}

/// The target itself, or one for each of its replicas. It blocks.
pub fn replicas(target: &Arc<Target>) -> Result<Vec<Arc<Target>>, String> {
    let mut found = BTreeMap::new();
    let mut add = |name: String, replica: Target| {
        found.insert(name, replica);
        if found.len() > MOST_REPLICAS {
            Err(format!("there are more replicas than the limit of {MOST_REPLICAS}"))
        } else {
            Ok(())
        }
    };
    match &target.discovery {
        None => return Ok(vec![target.clone()]),
        Some(Discovery::Dns) => {
            for address in addresses(target)? {
                add(address.to_string(), Target { address: Some(address), ..Target::clone(target) })?;
            }
        }
        Some(Discovery::Files(patterns)) => {
            for pattern in patterns {
                for Listed { address, labels } in read_file_sd(pattern).map_err(|error| error.to_string())? {
                    let unusable = |cause| format!("{}: a target is unusable: {cause}", pattern.display());
                    let url = target.url.at(&address).map_err(unusable)?;
                    let labels = labels.iter().chain(&target.labels).map(|(name, value)| (name.clone(), value.clone()));
                    add(address, Target { url, labels: labels.collect(), ..Target::clone(target) })?;
                }
            }
        }
    }
    Ok(found.into_iter().map(|(name, replica)| Arc::new(Target { replica: name.as_str().into(), ..replica })).collect())
}

/// [`replicas`], for a command that looks only once, and so cannot wait for one to turn up.
pub fn at_least_one(target: &Arc<Target>) -> Result<Vec<Arc<Target>>, String> {
    let found = replicas(target)?;
    if found.is_empty() { Err("no replicas were found".into()) } else { Ok(found) }
}

/// A replica that was found for `old`, with the settings of `new`; `None` if `new` looks elsewhere.
pub fn carry_over(replica: &Target, old: &Target, new: &Target) -> Option<Arc<Target>> {
    let mut carried = Target { replica: replica.replica.clone(), address: replica.address, ..new.clone() };
    match new.discovery.as_ref().filter(|_| new.discovery == old.discovery)? {
        Discovery::Dns if new.url.root().origin() != old.url.root().origin() => return None,
        Discovery::Dns => {}
        Discovery::Files(_) => {
            carried.url = new.url.at(&replica.replica).ok()?;
            let listed = replica.labels.iter().filter(|(name, _)| !old.labels.contains_key(*name));
            carried.labels = listed.chain(&new.labels).map(|(name, value)| (name.clone(), value.clone())).collect();
        }
    }
    Some(Arc::new(carried))
}

fn addresses(target: &Target) -> Result<Vec<SocketAddr>, String> {
    let url = target.url.root();
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']);
    let found = (host, url.port_or_known_default().unwrap_or(80)).to_socket_addrs();
    let mut addresses: Vec<SocketAddr> =
        found.map_err(|error| format!("{host} cannot be looked up: {error}"))?.collect();
    // A pod with an address of each family is still one pod.
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    Ok(addresses)
}

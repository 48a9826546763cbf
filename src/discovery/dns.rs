//! The addresses of a name.

use std::net::{IpAddr, SocketAddr};

use dns_lookup::{LookupError, LookupErrorKind};

use super::{Failure, Member};

/// It blocks.
pub fn members(host: &str, port: u16) -> Result<Vec<Member>, Failure> {
    let found = dns_lookup::getaddrinfo(Some(host), None, None).map_err(|error| failure(host, error))?;
    Ok(of_addresses(found.flatten().map(|found| found.sockaddr.ip()).collect(), port))
}

fn failure(host: &str, error: LookupError) -> Failure {
    // Without a descriptor, the resolver may say that a name does not exist.
    let is_gone = matches!(error.kind(), LookupErrorKind::NoName | LookupErrorKind::NoData)
        && !crate::os::is_out_of_descriptors();
    Failure { cause: format!("{host} cannot be looked up: {}", std::io::Error::from(error)), is_gone }
}

pub(super) fn of_addresses(mut addresses: Vec<IpAddr>, port: u16) -> Vec<Member> {
    // A pod with an address of each family is still one pod.
    if addresses.iter().any(IpAddr::is_ipv4) {
        addresses.retain(IpAddr::is_ipv4);
    }
    addresses.sort();
    addresses.dedup();
    let member = |address: SocketAddr| Member { address: Some(address), ..Member::named(&address.to_string()) };
    addresses.into_iter().map(|address| member((address, port).into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_that_does_not_exist_is_gone() {
        // glibc's EAI_NONAME, EAI_AGAIN and EAI_FAIL.
        assert_eq!([-2, -3, -4].map(|code| failure("pods", LookupError::new(code)).is_gone), [true, false, false]);
    }
}

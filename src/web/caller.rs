//! Tells a caller on the daemon's own machine from one that a proxy, a mesh or another site's page stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, Version, header};

use crate::model::Control;

/// What browsers, command-line tools and HTTP libraries send by themselves. Proxies add headers of many names, so a
/// list of those could never be whole.
const CLIENT_HEADERS: &str = "authorization baggage cache-control connection cookie dnt expect host http2-settings \
    keep-alive origin pragma priority range referer te traceparent tracestate transfer-encoding upgrade \
    upgrade-insecure-requests user-agent x-requested-with";
const CLIENT_HEADER_PREFIXES: [&str; 4] = ["accept", "content-", "if-", "sec-"];

static HOST_NAME: LazyLock<String> = LazyLock::new(crate::os::host_name);

/// Those of a connection.
#[derive(Clone, Copy)]
pub struct Addresses {
    pub peer: IpAddr,
    /// The address that the daemon listens on, which may stand for every interface.
    pub listener: IpAddr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    Local,
    /// With what shows it.
    Remote(String),
}

impl Caller {
    pub fn of(addresses: Addresses, request: &Parts) -> Self {
        // Istio's proxy connects from 127.0.0.6.
        let own: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
        let is_of_client = |name: &&HeaderName| {
            CLIENT_HEADERS.split(' ').any(|known| *name == known)
                || CLIENT_HEADER_PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
        };
        Self::Remote(if !own.contains(&addresses.peer.to_canonical()) {
            format!("it came from {}", addresses.peer.to_canonical())
        } else if let Some(name) = request.headers.keys().find(|name| !is_of_client(name)) {
            format!("it has the header {name}, which a proxy may have added")
        } else if request.version < Version::HTTP_11 {
            // nginx adds no header by default, and gives the daemon's own address as the host.
            "it uses HTTP/1.0, as proxies do".into()
        } else if Host::of(request) != Host::ThisMachine || is_cross_origin(request) {
            "its Host or Origin header names another machine".into()
        } else {
            return Self::Local;
        })
    }

    /// Whether it may use a route that changes something, and if not, why.
    pub fn may_control(&self, control: Control, request: &Parts) -> Result<(), String> {
        let is_browser = ["origin", "sec-fetch-site"].iter().any(|name| request.headers.contains_key(*name));
        match (control, self) {
            (Control::Off, _) => Err("routes that change things are turned off: control = \"off\"".into()),
            // The status page has no buttons, so whatever a browser posts here, another site made it.
            _ if is_browser => Err("this route does not answer browsers".into()),
            (Control::Loopback, Self::Remote(sign)) => Err(format!(
                "this route answers only direct callers on the daemon's own machine, and this request is not from one: \
                 {sign}; see the key `control`"
            )),
            _ => Ok(()),
        }
    }
}

/// Whether another site's page may have made the request, to reach a daemon that only this machine can reach. Such a
/// page has pointed its own name at 127.0.0.1 (DNS rebinding), or asks across origins.
pub fn may_be_of_another_site(addresses: Addresses, request: &Parts) -> bool {
    addresses.listener.to_canonical().is_loopback()
        && (Host::of(request) == Host::OtherName || is_cross_origin(request))
}

/// What a request's Host header names.
#[derive(PartialEq)]
enum Host {
    ThisMachine,
    /// Or a name such as host.docker.internal. No site on the internet can own either.
    OtherAddress,
    OtherName,
}

impl Host {
    fn of(request: &Parts) -> Self {
        let Some(given) = request.headers.get(header::HOST) else { return Self::ThisMachine };
        let Ok(authority) = Authority::try_from(given.as_bytes()) else { return Self::OtherName };
        let host = authority.host().trim_matches(['[', ']']).trim_end_matches('.');
        let is_under = |domain| host.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(domain));
        match host.parse::<IpAddr>().map(|address| address.to_canonical()) {
            // The daemon logs the address that it listens on, and people paste that.
            Ok(address) if address.is_loopback() || address.is_unspecified() => Self::ThisMachine,
            Ok(_) => Self::OtherAddress,
            Err(_) if is_under("localhost") || host.eq_ignore_ascii_case(&HOST_NAME) => Self::ThisMachine,
            Err(_) if is_under("internal") => Self::OtherAddress,
            Err(_) => Self::OtherName,
        }
    }
}

fn is_cross_origin(request: &Parts) -> bool {
    let text = |name| request.headers.get(name)?.to_str().ok();
    let origin = text(header::ORIGIN).and_then(|origin| Some(origin.split_once("://")?.1));
    request.headers.contains_key(header::ORIGIN) && (origin.is_none() || origin != text(header::HOST))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(headers: &[(&str, &str)]) -> Parts {
        let empty = axum::http::Request::builder();
        headers
            .iter()
            .fold(empty, |request, (name, value)| request.header(*name, *value))
            .body(())
            .unwrap()
            .into_parts()
            .0
    }

    fn addresses(peer: &str, listener: &str) -> Addresses {
        Addresses { peer: peer.parse().unwrap(), listener: listener.parse().unwrap() }
    }

    #[test]
    fn only_a_direct_caller_on_this_machine_is_local() {
        let is_local = |peer, request: &Parts| Caller::of(addresses(peer, "0.0.0.0"), request) == Caller::Local;
        let curl = request(&[("host", "127.0.0.1:9847"), ("user-agent", "curl/8"), ("accept", "*/*")]);
        for (peer, want) in [
            ("127.0.0.1", true),
            ("::1", true),
            ("::ffff:127.0.0.1", true),
            ("127.0.0.6", false),
            ("::ffff:127.0.0.6", false),
            ("::6", false),
            ("192.0.2.1", false),
        ] {
            assert_eq!(is_local(peer, &curl), want, "{peer}");
        }
        for (header, want) in [
            (("host", "LOCALHOST:1"), true),
            (("host", "[::1]:1"), true),
            (("host", HOST_NAME.as_str()), true),
            (("sec-fetch-mode", "navigate"), true),
            (("host", "10.1.2.3:9847"), false),
            (("host", "decodewatch.monitoring.svc"), false),
            (("origin", "null"), false),
        ] {
            assert_eq!(is_local("127.0.0.1", &request(&[header])), want, "{header:?}");
        }
        for name in
            "forwarded via x-forwarded-for x-forwarded-proto x-real-ip x-request-id l5d-client-id cdn-loop".split(' ')
        {
            assert!(!is_local("127.0.0.1", &request(&[(name, "x")])), "{name}");
        }
        let mut of_nginx = curl;
        of_nginx.version = Version::HTTP_10;
        assert!(!is_local("127.0.0.1", &of_nginx));
    }

    #[test]
    fn no_browser_may_change_things_and_by_default_no_remote_caller() {
        let remote = Caller::Remote(String::new());
        for (control, caller, header, may) in [
            (Control::Loopback, &Caller::Local, "accept", true),
            (Control::Loopback, &remote, "accept", false),
            (Control::Loopback, &Caller::Local, "origin", false),
            (Control::Any, &remote, "accept", true),
            (Control::Any, &remote, "sec-fetch-site", false),
            (Control::Off, &Caller::Local, "accept", false),
        ] {
            assert_eq!(caller.may_control(control, &request(&[(header, "x")])).is_ok(), may, "{control} {header}");
        }
    }

    #[test]
    fn a_daemon_on_loopback_suspects_other_names_and_origins() {
        for (listener, headers, want) in [
            ("127.0.0.1", &[("host", "rebound.example:9847")][..], true),
            ("127.0.0.1", &[("host", "127.0.0.1.rebound.example"), ("x-forwarded-for", "192.0.2.1")], true),
            ("::1", &[("host", "localhost:1"), ("origin", "http://localhost:2")], true),
            ("127.0.0.1", &[("host", "localhost:1"), ("origin", "http://localhost:1")], false),
            ("127.0.0.1", &[("host", "10.1.2.3:9847")], false),
            ("127.0.0.1", &[("host", "host.docker.internal:9847")], false),
            ("0.0.0.0", &[("host", "decodewatch.monitoring.svc")], false),
        ] {
            assert_eq!(
                may_be_of_another_site(addresses("127.0.0.1", listener), &request(headers)),
                want,
                "{headers:?}"
            );
        }
    }
}

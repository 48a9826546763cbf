//! Why a request got no reply.

use std::error::Error;
use std::fmt::Display;

use crate::model::{Fault, Outcome};

/// A request that got no status at all.
pub fn from_reqwest(error: &reqwest::Error) -> Fault {
    let causes: Vec<&(dyn Error + 'static)> =
        std::iter::successors(Some(error as &dyn Error), |&error| cause_of(error)).collect();
    // Only the innermost cause is shown: the outer ones hold the URL, and say less.
    let innermost = causes[1..].last().map_or_else(|| "the request could not be sent".into(), ToString::to_string);
    if causes.iter().any(|cause| cause.is::<rustls::Error>()) {
        tls(&innermost)
    } else if error.is_connect() {
        causes
            .iter()
            .rev()
            .find_map(|cause| cause.downcast_ref())
            .map_or_else(|| unreachable(innermost), cannot_connect)
    } else if causes.iter().filter_map(|cause| cause.downcast_ref::<hyper::Error>()).any(hyper::Error::is_parse) {
        not_http(innermost)
    } else {
        no_reply(innermost)
    }
}

pub fn tls(cause: &impl Display) -> Fault {
    let hint = "check the URL's scheme and the target's ca_file, cert_file and key_file";
    Fault::new(Outcome::Tls, format!("TLS failed: {cause} ({hint})"))
}

pub fn of_rustls(error: &std::io::Error) -> Option<&rustls::Error> {
    error.get_ref()?.downcast_ref()
}

pub fn cannot_connect(error: &std::io::Error) -> Fault {
    if !crate::os::is_own_shortage(error) {
        return unreachable(error);
    }
    let message = format!("cannot connect: {error} (this is decodewatch's own limit; raise ulimit -n)");
    Fault { is_own: true, ..Fault::new(Outcome::Connect, message) }
}

fn unreachable(cause: impl Display) -> Fault {
    Fault::new(Outcome::Connect, format!("cannot connect: {cause} (check the URL, and that the server is running)"))
}

pub fn not_http(cause: impl Display) -> Fault {
    Fault::new(Outcome::Malformed, format!("the reply is not HTTP: {cause} (check the URL's scheme and port)"))
}

pub fn no_reply(cause: impl Display) -> Fault {
    Fault::new(Outcome::Incomplete, format!("the server closed the connection without a reply: {cause}"))
}

pub fn broke() -> Fault {
    Fault::new(Outcome::Incomplete, "the connection broke before the reply's end")
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

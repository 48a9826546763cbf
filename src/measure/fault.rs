//! Why a request failed.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use crate::model::{Arm, Outcome, Sample};

/// Enough for any server's message, and little enough for a log line.
const MOST_CHARACTERS: usize = 400;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub outcome: Outcome,
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl Fault {
    pub(super) fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), status: None, retry_after: None }
    }

    /// That of a failed request.
    pub(super) fn of(Sample { outcome, error, status, retry_after, .. }: Sample) -> Self {
        Self { outcome, message: error.unwrap_or_default(), status, retry_after }
    }

    /// The record of a request that failed in this way.
    pub fn sample(self) -> Sample {
        let Self { outcome, message, status, retry_after } = self;
        Sample { error: Some(message), status, retry_after, ..Sample::new(Arm::Control, outcome) }
    }

    /// A reply whose status is not 2xx.
    pub(super) fn from_status(status: u16, body: &[u8]) -> Self {
        let (outcome, hint) = match status {
            300..=399 => (Outcome::Rejected, " (redirects are not followed: give the final URL)"),
            401 | 403 => (Outcome::Auth, " (check the API key: --api-key-env, api_key_env or api_key_file)"),
            429 => (Outcome::RateLimited, ""),
            400..=499 => (Outcome::Rejected, ""),
            _ => (Outcome::ServerError, ""),
        };
        let words = crate::backend::error_words(body);
        let colon = if words.trim().is_empty() { "" } else { ": " };
        Self { status: Some(status), ..Self::new(outcome, format!("HTTP {status}{hint}{colon}{}", words.trim())) }
    }

    /// A request that got no status at all.
    pub fn from_transport(error: &reqwest::Error) -> Self {
        let causes: Vec<&(dyn Error + 'static)> =
            std::iter::successors(Some(error as &dyn Error), |&error| cause_of(error)).collect();
        // Only the innermost cause is shown: the outer ones hold the URL, and say less.
        let innermost = causes[1..].last().map_or_else(|| "the request could not be sent".into(), ToString::to_string);
        if causes.iter().any(|cause| cause.is::<rustls::Error>()) {
            let hint = "check the URL's scheme and the target's ca_file, cert_file and key_file";
            Self::new(Outcome::Tls, format!("TLS failed: {innermost} ({hint})"))
        } else if error.is_connect() {
            Self::cannot_connect(innermost)
        } else if causes.iter().filter_map(|cause| cause.downcast_ref::<hyper::Error>()).any(hyper::Error::is_parse) {
            Self::not_http(innermost)
        } else {
            Self::no_reply(innermost)
        }
    }

    pub(super) fn cannot_connect(cause: impl Display) -> Self {
        Self::new(Outcome::Connect, format!("cannot connect: {cause} (check the URL, and that the server is running)"))
    }

    pub(super) fn not_http(cause: impl Display) -> Self {
        Self::new(Outcome::Malformed, format!("the reply is not HTTP: {cause} (check the URL's scheme and port)"))
    }

    pub(super) fn no_reply(cause: impl Display) -> Self {
        Self::new(Outcome::Incomplete, format!("the server closed the connection without a reply: {cause}"))
    }

    pub(super) fn broke() -> Self {
        Self::new(Outcome::Incomplete, "the connection broke before the reply's end")
    }
}

/// `io::Error::source` skips the error that it wraps.
fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    }
}

/// A server's text as one short line that cannot steer a terminal. Secrets must be gone already,
/// since a cut one would no longer be found.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut characters = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = characters.by_ref().take(MOST_CHARACTERS).collect();
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_words_become_one_harmless_line() {
        assert_eq!(one_line("\n a\r\n\u{1b}[2J  b\t"), "a [2J b");
        assert_eq!(one_line(&"é".repeat(9999)).chars().count(), MOST_CHARACTERS + 1);
    }
}

//! A reply's bytes and their times in, a sample out. It does no I/O and reads no clock.

mod calls;
mod inline_thinking;
mod origin;
mod repeats;
mod speech_reader;
mod speech_verdict;
mod text_reader;
mod timeline;
mod transcript;

use std::ops::ControlFlow;
use std::time::Duration;

pub use self::speech_verdict::without_tags;
pub use inline_thinking::mentions_thinking;
pub use origin::note_gateway;
pub use speech_reader::SpeechReader;
pub use text_reader::{Protocol, TextReader};

use crate::api::error_words;
use crate::model::{Fault, Outcome};

/// Turns a body into a record. It has no clock: `at` is the time since the request was sent.
pub trait Reader {
    /// Breaks at the reply's terminator, or with the fault that ends it.
    fn feed(&mut self, read: &[u8], at: Duration) -> ControlFlow<Result<(), Fault>>;

    /// The body ended properly, with no terminator.
    fn end(&mut self, at: Duration) -> Result<(), Fault>;

    fn last_output(&self) -> Option<Duration>;

    /// When the server said why it stopped. After that, losing the connection loses nothing.
    fn finished(&self) -> Option<Duration>;
}

/// A reply whose status is not 2xx.
pub fn refusal(status: u16, body: &[u8]) -> Fault {
    let (outcome, hint) = match status {
        300..=399 => (Outcome::Rejected, " (redirects are not followed: give the final URL)"),
        401 | 403 => (Outcome::Auth, " (check the API key: --api-key-env, api_key_env or api_key_file)"),
        429 => (Outcome::RateLimited, ""),
        400..=499 => (Outcome::Rejected, ""),
        _ => (Outcome::ServerError, ""),
    };
    let words = error_words(body);
    let colon = if words.trim().is_empty() { "" } else { ": " };
    Fault { status: Some(status), ..Fault::new(outcome, format!("HTTP {status}{hint}{colon}{}", words.trim())) }
}

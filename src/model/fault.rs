//! Why a request failed.

use std::time::Duration;

use super::{Arm, Outcome, Sample};

/// Enough for any server's message, and little enough for a log line.
const MOST_CHARACTERS: usize = 400;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub outcome: Outcome,
    pub message: String,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// This machine ran out of something, so the server is not to blame.
    pub is_own: bool,
}

impl Fault {
    pub fn new(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, message: message.into(), status: None, retry_after: None, is_own: false }
    }

    /// That of a failed request.
    pub fn of(Sample { outcome, error, status, retry_after, .. }: Sample) -> Self {
        Self { outcome, message: error.unwrap_or_default(), status, retry_after, is_own: false }
    }

    /// The record of a request that failed in this way.
    pub fn sample(self) -> Sample {
        let Self { outcome, message, status, retry_after, .. } = self;
        Sample { error: Some(message), status, retry_after, ..Sample::new(Arm::Control, outcome) }
    }
}

/// A server's text as one short line that cannot steer a terminal. Secrets must be gone already,
/// since a cut one would no longer be found.
pub fn one_line(text: &str) -> String {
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

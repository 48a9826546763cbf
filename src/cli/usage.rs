//! Keeps secrets out of the parser's errors, which quote what they refuse.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Longer words may be keys.
const MAX_QUOTED_BYTES: usize = 20;

/// The same error, quoting only short plain words. JSON, a URL or a header can hold a secret, and so can each piece
/// that a shell has split one into.
pub fn without_secrets(mut error: clap::Error) -> clap::Error {
    let stray = (error.kind() == ErrorKind::UnknownArgument).then_some(ContextKind::InvalidArg);
    for kind in stray.into_iter().chain([ContextKind::InvalidValue, ContextKind::InvalidSubcommand]) {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if !is_plain(text)) {
            error.insert(kind, ContextValue::String("[not shown]".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

fn is_plain(text: &str) -> bool {
    let is_flag = text.strip_prefix("--").is_some_and(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    is_flag || text.len() <= MAX_QUOTED_BYTES && text.chars().all(|c| c.is_alphanumeric() || "-_.,/%+ ".contains(c))
}

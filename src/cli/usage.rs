//! Keeps the command line's secrets out of errors, which quote what they refuse.

use clap::error::{ContextKind, ContextValue, ErrorKind};

/// Longer words may be keys.
const MAX_QUOTED_BYTES: usize = 20;

/// The same error, quoting only short plain words. JSON, a URL or a header can hold a secret, and so can each piece
/// that a shell has split one into.
pub fn without_secrets(mut error: clap::Error) -> clap::Error {
    let stray = (error.kind() == ErrorKind::UnknownArgument).then_some(ContextKind::InvalidArg);
    for kind in stray.into_iter().chain([ContextKind::InvalidValue, ContextKind::InvalidSubcommand]) {
        if matches!(error.get(kind), Some(ContextValue::String(text)) if !is_plain(text, kind)) {
            error.insert(kind, ContextValue::String("[not shown]".into()));
            error.remove(ContextKind::Suggested);
        }
    }
    error
}

/// An error's words without the password or query of any URL among the arguments, such as one given for a file.
pub fn masked(words: String) -> String {
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    crate::client::secrets::redactor_of_urls(arguments.filter(|word| word.contains(':'))).clean(words)
}

fn is_plain(text: &str, kind: ContextKind) -> bool {
    // A flag's value may be a pair such as `ttft:200`.
    let punctuation = if kind == ContextKind::InvalidValue { "-_.,/%+ :" } else { "-_.,/%+ " };
    let is_flag = text.strip_prefix("--").is_some_and(|name| name.chars().all(|c| c.is_ascii_lowercase() || c == '-'));
    is_flag || text.len() <= MAX_QUOTED_BYTES && text.chars().all(|c| c.is_alphanumeric() || punctuation.contains(c))
}

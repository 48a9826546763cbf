//! Where the history is kept.

use std::path::PathBuf;

/// The folder that systemd gives the service, else the user's own.
pub fn default_state_dir() -> Option<PathBuf> {
    let absolute = |path: &PathBuf| path.is_absolute();
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(absolute);
    // systemd joins several folders with colons.
    let service = std::env::var_os("STATE_DIRECTORY").and_then(|list| std::env::split_paths(&list).find(absolute));
    service
        .or_else(|| Some(variable("XDG_STATE_HOME")?.join("decodewatch")))
        .or_else(|| Some(variable("HOME")?.join(".local/state/decodewatch")))
}

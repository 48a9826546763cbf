//! Parses TOML or YAML, with errors that never quote it.

use std::path::Path;

use figment::providers::{Format, Toml};
use serde::de::DeserializeOwned;

use super::ConfigError;
use crate::model::SyntaxFault;

/// The limit of the YAML parser; that of the TOML parser is a little higher.
const DEEPEST: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Toml,
    /// JSON is YAML too.
    Yaml,
}

/// By the file's ending, or else by its look.
pub(super) fn syntax(file: &Path, text: &str) -> Syntax {
    let first = content(text).next().unwrap_or("");
    match file.extension().and_then(|ending| ending.to_str()).map(str::to_ascii_lowercase).as_deref() {
        Some("toml") => Syntax::Toml,
        Some("yaml" | "yml" | "json") => Syntax::Yaml,
        _ if first.starts_with('[') || first.split(':').next().is_some_and(|start| start.contains('=')) => Syntax::Toml,
        _ => Syntax::Yaml,
    }
}

fn content(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A file of comments alone gives the default.
pub fn parse<T: DeserializeOwned + Default>(file: &Path, text: &str, syntax: Syntax) -> Result<T, ConfigError> {
    let parsed = match syntax {
        _ if content(text).next().is_none() => Ok(T::default()),
        Syntax::Toml => Toml::from_str(text).map_err(|error| error.to_string()),
        // As in YAML 1.2, `on` and `no` are text. A setting that is a switch still takes them.
        Syntax::Yaml => serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true })
            .map_err(|error| error.to_string()),
    };
    parsed.map_err(|message| {
        // The parser's quotation of the line, set off by bars, may hold a key.
        let is_quotation =
            |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
        let cause: Vec<&str> = message.lines().filter(|line| !is_quotation(line)).collect();
        let cause = cause.join(": ");
        match SyntaxFault::find(text, &cause, DEEPEST) {
            Some(fault) => ConfigError(format!("{}: {fault}", file.display())),
            None => with_layout_fault(ConfigError(format!("{}: {cause}", file.display())), text),
        }
    })
}

pub(super) fn with_layout_fault(error: ConfigError, text: &str) -> ConfigError {
    match SyntaxFault::in_layout(text) {
        Some(fault) => ConfigError(format!("{error} ({fault})")),
        None => error,
    }
}

//! Errors that say where to look and what to change.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use figment::error::{Actual, Kind};

use super::values::Text;
use crate::os::read_text_file;

/// It never quotes a value that may be a secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

/// Where the settings came from.
#[derive(Default)]
pub(super) struct Origin {
    /// Its path and its text.
    pub file: Option<(PathBuf, String)>,
    /// Keys that a variable or a flag set, each with that variable's or flag's name.
    pub overridden: Vec<(Vec<String>, String)>,
    /// Every other file that the plan was made from.
    pub also_read: RefCell<Vec<PathBuf>>,
}

/// The place of one setting.
#[derive(Clone)]
pub(super) struct Key<'a> {
    origin: &'a Origin,
    path: Vec<String>,
}

impl Origin {
    pub fn root(&self) -> Key<'_> {
        Key { origin: self, path: Vec::new() }
    }
}

impl Key<'_> {
    pub fn field(&self, name: &str) -> Self {
        Self { origin: self.origin, path: self.path.iter().cloned().chain([name.to_owned()]).collect() }
    }

    pub fn invalid(&self, cause: impl Display) -> ConfigError {
        let key = self.path.join(".");
        ConfigError(match (self.overrider(), &self.origin.file) {
            (Some(name), _) => format!("{name}: {cause}"),
            (None, Some((file, text))) => match line_of(text, &self.path) {
                Some(line) => format!("{}:{line}: {key}: {cause}", file.display()),
                None if key.is_empty() => format!("{}: {cause}", file.display()),
                None => format!("{}: {key}: {cause}", file.display()),
            },
            (None, None) if key.is_empty() => cause.to_string(),
            (None, None) => format!("{key}: {cause}"),
        })
    }

    /// Checks a field, if it is given.
    pub fn check<R, T>(
        &self,
        name: &str,
        raw: Option<R>,
        check: impl FnOnce(R) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        raw.map(check).transpose().map_err(|cause| self.field(name).invalid(cause))
    }

    pub fn parse<T>(
        &self,
        name: &str,
        raw: &Option<Text>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ConfigError> {
        self.check(name, raw.as_ref().map(|text| text.0.as_str()), parse)
    }

    /// A relative path starts at the folder of the file that holds it.
    pub fn path(&self, name: &str, path: &Path) -> PathBuf {
        let file = self.origin.file.as_ref().filter(|_| self.field(name).overrider().is_none());
        file.and_then(|(file, _)| file.parent()).unwrap_or(Path::new("")).join(path)
    }

    /// The file that a field names, noted as one to watch.
    pub fn watched(&self, name: &str, path: &Path) -> PathBuf {
        let path = self.path(name, path);
        self.origin.also_read.borrow_mut().push(path.clone());
        path
    }

    /// Reads the file that a field names, and notes it as one to watch.
    pub fn read(&self, name: &str, path: &Path, limit_bytes: u64) -> Result<(PathBuf, String), ConfigError> {
        let path = self.watched(name, path);
        let text = read_text_file(&path, limit_bytes).map_err(|error| self.field(name).invalid(error))?;
        Ok((path, text))
    }

    /// What figment refused, without the value.
    pub fn refused(&self, error: &figment::Error) -> ConfigError {
        let mut at = error.path.iter().fold(self.clone(), |at, name| at.field(name));
        let cause = match &error.kind {
            Kind::UnknownField(name, known) => {
                if at.path.last() != Some(name) {
                    at = at.field(name);
                }
                format!("unknown key; {}", suggest(name, known.iter().copied()))
            }
            Kind::InvalidType(Actual::Map, _) if at.path.last().is_some_and(|name| name == "schema" || name == "tool") => {
                "give it as a file or as a string of JSON: a table would lose the order of its keys, which servers follow".into()
            }
            Kind::InvalidType(_, expected) | Kind::InvalidValue(_, expected) => format!("must be {}", in_plain_words(expected)),
            other => other.to_string(),
        };
        at.invalid(cause)
    }

    fn overrider(&self) -> Option<&str> {
        let covers = |key: &[String]| self.path.starts_with(key);
        let leads_to = |key: &[String]| key.starts_with(&self.path) && !self.is_in_file();
        let overridden = || self.origin.overridden.iter().rev();
        let found = overridden()
            .find(|(key, _)| covers(key))
            .or_else(|| overridden().find(|(key, _)| self.path.len() == 1 && leads_to(key)));
        found.map(|(_, name)| name.as_str())
    }

    fn is_in_file(&self) -> bool {
        self.origin.file.as_ref().is_some_and(|(_, text)| line_of(text, &self.path).is_some())
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "u32" | "u64" => "a whole number, zero or more",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a sequence" => "a list, such as [\"a\", \"b\"]",
        "path string" => "a path",
        _ if expected == "a map" || expected.starts_with("struct") => "a table of keys and values",
        _ => expected,
    }
}

/// Names the known word that is nearest, and lists them all if none is near.
pub(super) fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 25;
    let (given, known): (String, Vec<&str>) = (given.to_lowercase(), known.into_iter().collect());
    let likeness = known.iter().map(|word| (strsim::jaro_winkler(&given, word), word));
    match likeness.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.8 || known.len() > MOST_LISTED => format!("did you mean {nearest}?"),
        Some((_, nearest)) => format!("the nearest is {nearest}, among: {}", known.join(", ")),
        None => "there are none".into(),
    }
}

/// The parsers keep no positions, so the key's parts are looked for in turn, each after the last.
fn line_of(text: &str, path: &[String]) -> Option<usize> {
    let mut parts = path.iter().peekable();
    let mut found = None;
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#')) {
        let mut rest = line;
        while let Some(after) = parts.peek().and_then(|part| after_key(rest, part)) {
            (rest, found) = (after, Some(number));
            parts.next();
        }
    }
    found
}

fn after_key<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.match_indices(key).find_map(|(at, _)| {
        let (before, after) = (
            line[..at].trim_end_matches(['"', '\'']).trim_end(),
            line[at + key.len()..].trim_start_matches(['"', '\'']),
        );
        let opens = before.is_empty() || before.ends_with(['[', '.', '{', ',']);
        let closes = after.trim_start().starts_with(['=', ':', '.'])
            || after.starts_with(']') && (before.ends_with('.') || before.trim() == "[");
        (opens && closes).then_some(after)
    })
}

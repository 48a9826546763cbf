//! Prometheus's file_sd format, in JSON or YAML.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::Member;
use crate::config::{ConfigError, Syntax, Text, label_name, parse};
use crate::os::read_text_file;

const FILE_LIMIT: u64 = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    targets: Option<Vec<Text>>,
    labels: Option<BTreeMap<String, Text>>,
}

pub fn read(path: &Path) -> Result<Vec<Member>, ConfigError> {
    let text = read_text_file(path, FILE_LIMIT).map_err(|error| ConfigError(error.to_string()))?;
    // A file that is being rewritten is empty for a moment.
    let groups: Option<Vec<Group>> = parse(path, &text, Syntax::Yaml)?;
    let groups =
        groups.ok_or_else(|| ConfigError(format!("{}: it is empty; write [] for no replicas", path.display())))?;
    let members = groups.into_iter().flat_map(|group| {
        // Labels such as `__meta_*` are for relabelling in Prometheus.
        let labels = group.labels.into_iter().flatten().filter(|(name, _)| label_name(name).is_ok());
        let labels: Arc<BTreeMap<_, _>> = Arc::new(labels.map(|(name, value)| (name, value.0)).collect());
        let member = move |name: Text| Member { labels: labels.clone(), ..Member::named(name.0.trim()) };
        group.targets.into_iter().flatten().map(member)
    });
    Ok(members.collect())
}

/// The file's name may hold one `*`.
pub fn matches(pattern: &Path) -> Result<Vec<PathBuf>, ConfigError> {
    let Some((start, end)) = pattern.file_name().and_then(|name| name.to_str()?.split_once('*')) else {
        return Ok(vec![pattern.into()]);
    };
    let folder = pattern.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let entries = std::fs::read_dir(folder)
        .map_err(|error| ConfigError(format!("{}: cannot be read: {error}", folder.display())))?;
    let fits = |name: &str| !name.starts_with('.') && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    let mut paths: Vec<PathBuf> = entries
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(fits))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    Ok(paths)
}

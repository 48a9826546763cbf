//! Imports run one way, down the table in docs/architecture.md.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    entries(folder)
        .filter(|path| path.file_stem().unwrap() != "tests")
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().unwrap() == "rs")
        .collect()
}

/// The folders that a module names from the crate's root, which lies `depth` modules above it.
/// A group or a glob at the root gives an empty name, which no row allows.
fn folders_used(text: &str, depth: usize) -> Vec<&str> {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let root = "super::".repeat(depth);
    let paths = code.split("crate::").skip(1).chain(code.split(&root).skip(1));
    paths.map(|path| path.split(|c: char| !c.is_ascii_lowercase()).next().unwrap()).collect()
}

#[test]
fn a_path_through_super_is_seen_too() {
    assert_eq!(folders_used("use super::own; use super::super::web::x; use crate::{cli, os};", 2), ["", "web"]);
    assert_eq!(folders_used("use super::daemon;", 1), ["daemon"]);
}

#[test]
fn a_folder_uses_only_the_rows_below_its_own() {
    let cells = include_str!("../../docs/architecture.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let rows = cells
        .map(|cell| cell.split(", ").filter_map(|name| name.strip_prefix('`')?.strip_suffix("/`")).collect::<Vec<_>>());
    let mut rows: Vec<_> = rows.filter(|row| !row.is_empty()).collect();
    rows.insert(rows.len() - 1, vec!["simulator"]);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let listed: BTreeSet<PathBuf> = rows.iter().flatten().map(|folder| source.join(folder)).collect();
    assert_eq!(listed, entries(&source).filter(|path| path.is_dir()).collect());

    for (place, row) in rows.iter().enumerate() {
        for (folder, file) in
            row.iter().flat_map(|name| sources(&source.join(name)).into_iter().map(move |f| (name, f)))
        {
            let depth = file.strip_prefix(&source).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
            for used in folders_used(&std::fs::read_to_string(&file).unwrap(), depth) {
                let is_below = rows[place + 1..].iter().flatten().any(|below| *below == used);
                assert!(used == *folder || is_below, "{} uses {used:?}", file.display());
            }
        }
    }
}

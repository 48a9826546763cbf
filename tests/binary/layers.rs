//! Imports run one way, down the table in docs/architecture.md.

use std::path::{Path, PathBuf};

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.file_stem().unwrap() != "tests");
    entries
        .flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] })
        .filter(|path| path.extension().unwrap() == "rs")
        .collect()
}

#[test]
fn a_folder_uses_only_the_rows_below_its_own() {
    let cells = include_str!("../../docs/architecture.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let rows = cells
        .map(|cell| cell.split(", ").filter_map(|name| name.strip_prefix('`')?.strip_suffix("/`")).collect::<Vec<_>>());
    let mut rows: Vec<_> = rows.filter(|row| !row.is_empty()).collect();
    assert_eq!(rows.len(), 10);
    rows.insert(9, vec!["simulator"]);
    for (depth, folder) in
        rows.iter().enumerate().flat_map(|(depth, row)| row.iter().map(move |folder| (depth, folder)))
    {
        for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)) {
            let text = std::fs::read_to_string(&file).unwrap();
            for used in text.split("#[cfg(test)]\nmod tests {").next().unwrap().split("crate::").skip(1) {
                let used = used.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
                assert!(
                    used == *folder || rows[depth + 1..].iter().flatten().any(|below| *below == used),
                    "{} uses {used}",
                    file.display()
                );
            }
        }
    }
}

//! Lists of what the program has promised, one thing a line, in tests/fixtures/promises.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub type Lines = BTreeSet<String>;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/promises/{name}.txt"))
}

pub fn promised(name: &str) -> Lines {
    std::fs::read_to_string(path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

/// With `ADD_PROMISES` set, what is new is added to the list. Nothing is ever taken from it.
#[track_caller]
pub fn assert_kept(name: &str, offered: &Lines) {
    let promised = promised(name);
    let list = |lines: &Lines| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
    let (gone, new) = (list(&(&promised - offered)), list(&(offered - &promised)));
    assert!(!offered.is_empty(), "nothing was found for {name}.txt");
    assert!(gone.is_empty(), "A PROMISE IS BROKEN. Users rely on these lines of {name}.txt; put them back:\n{gone}");
    if std::env::var_os("ADD_PROMISES").is_some() {
        std::fs::write(path(name), list(offered)).unwrap();
    } else {
        assert!(
            new.is_empty(),
            "Nothing is broken, but these are not yet in {name}.txt. If they are to be kept for ever, \
             run `ADD_PROMISES=1 cargo test promises`:\n{new}"
        );
    }
}

//! `history export` and `history import`.

use std::fs::{self, File};
use std::path::Path;

use tempfile::tempdir;

use crate::support::{Ended, finish, program};

const ROUNDS: &str = "time,target,workload,control_tokens_per_second,constrained_tokens_per_second\n\
                      2020-03-31 14:05,chat,order,50,40\n\
                      2020-03-31 14:05,chat,order,50,41\n\
                      2020-03-31 14:07,chat,order,50,62.5\n\
                      2020-03-31 14:06,=cmd(),text,48,\n";

fn history(dir: &Path, args: &str) -> Ended {
    finish(program(&["history"]).args(args.split(' ')).current_dir(dir))
}

fn folder_with_rounds() -> tempfile::TempDir {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("rounds.csv"), ROUNDS).unwrap();
    let ended = history(dir.path(), "import rounds.csv --state-dir a").exits(0);
    assert!(ended.stdout.contains("rounds added: 4;") && ended.stderr.contains("older than 30 days"), "{ended:?}");
    dir
}

#[test]
fn an_export_imports_again_unchanged_and_only_once() {
    let dir = folder_with_rounds();
    let first = history(dir.path(), "export --state-dir a").exits(0).stdout;
    assert!(first.lines().nth(3).unwrap().starts_with("2020-03-31T14:06:00Z,'=cmd(),text,48,,"), "{first}");
    for format in ["csv", "json"] {
        history(dir.path(), &format!("export --state-dir a --output out.{format}")).exits(0);
        for added in [4, 0] {
            let ended = history(dir.path(), &format!("import out.{format} --state-dir {format}")).exits(0);
            assert!(ended.stdout.contains(&format!("rounds added: {added};")), "{ended:?}");
        }
        assert_eq!(history(dir.path(), &format!("export --state-dir {format}")).stdout, first);
    }
}

#[test]
fn flags_choose_the_rounds() {
    let dir = folder_with_rounds();
    for (flags, count) in [
        ("--target chat", 3),
        ("--workload text", 1),
        ("--since 2020-03-31T14:06Z --until 2020-03-31T14:07Z", 1),
        ("--since 7d", 0),
        ("--until 7d", 4),
    ] {
        let json = history(dir.path(), &format!("export --state-dir a --format json {flags}")).exits(0).json();
        assert_eq!(json["rounds"].as_array().unwrap().len(), count, "{flags}");
    }
    assert!(
        history(dir.path(), "export --state-dir a --since 1h --until 2h").exits(2).stderr.contains("must be before")
    );
    assert!(history(dir.path(), "export --state-dir b").exits(2).stderr.contains("b: there is no history here"));
}

#[test]
fn a_file_with_a_bad_row_adds_nothing() {
    let dir = folder_with_rounds();
    let before = history(dir.path(), "export --state-dir a").stdout;
    let json = history(dir.path(), "export --state-dir a --format json").stdout.replace("2020", "2021");
    for (text, want) in [
        (ROUNDS.replace("2020", "2021").replace("48", "fast"), "bad: line 5, column control_tokens_per_second"),
        (json.replace("62.5", "-1"), "bad: constrained_tokens_per_second: -1.0 is not a speed"),
        (json.replace("\"version\":1", "\"version\":2"), "from a newer decodewatch"),
        (json.replace("\n]}", ""), "EOF while parsing"),
    ] {
        fs::write(dir.path().join("bad"), text).unwrap();
        let ended = history(dir.path(), "import bad --state-dir a").exits(2);
        assert!(ended.stderr.contains(want), "{ended:?}");
        assert_eq!(history(dir.path(), "export --state-dir a").stdout, before);
    }
}

#[test]
fn standard_input_goes_to_the_folder_that_the_environment_names() {
    let dir = folder_with_rounds();
    for (variable, below) in [
        ("HOME", "/.local/state/decodewatch"),
        ("XDG_STATE_HOME", "/decodewatch"),
        ("STATE_DIRECTORY", ""),
        ("DECODEWATCH_STATE_DIR", ""),
    ] {
        let input = File::open(dir.path().join("rounds.csv")).unwrap();
        finish(program(&["history", "import", "-"]).env(variable, dir.path().join(variable)).stdin(input)).exits(0);
        let exported = history(dir.path(), &format!("export --state-dir {variable}{below}")).exits(0);
        assert_eq!(exported.stdout.lines().count(), 5);
    }
}

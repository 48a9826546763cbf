//! The systemd unit, the manual pages and the Debian package.

use std::fs;
use std::process::Command;

use super::{BINARY, check, project, shipped, simulator};
use crate::support::{Server, finish, run};

const UNIT: &str = "deploy/systemd/decodewatch.service";

#[test]
fn man_writes_a_page_for_each_command() {
    let folder = tempfile::tempdir().unwrap();
    let pages = folder.path().join("man/man1");
    run(&["man", pages.to_str().unwrap()]).exits(0);
    for (page, holds) in
        [("decodewatch.1", r"decodewatch\-run(1)"), ("decodewatch-history-export.1", r"\-\-state\-dir")]
    {
        assert!(fs::read_to_string(pages.join(page)).unwrap().contains(holds), "{page}");
    }
    assert!(run(&["man", pages.join("decodewatch.1").to_str().unwrap()]).exits(2).stderr.contains("decodewatch.1"));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_sound_and_well_sandboxed() {
    // Verifying wants the program to exist.
    let folder = tempfile::tempdir().unwrap();
    let unit = folder.path().join("decodewatch.service");
    fs::write(&unit, shipped(UNIT).replace("/usr/bin/decodewatch", BINARY)).unwrap();
    let analyze = |args: &[&str]| finish(Command::new("systemd-analyze").args(args).arg(&unit)).exits(0);

    let verified = analyze(&["verify", "--recursive-errors=no"]);
    assert_eq!(verified.stdout + &verified.stderr, "");
    // The threshold is in tenths.
    assert!(analyze(&["security", "--offline=true", "--threshold=20"]).stdout.contains("Overall exposure level"));
}

#[test]
#[ignore = "needs dpkg-dev"]
fn the_debian_package_holds_its_files_and_runs() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Command::new(project("scripts/package-deb"));
    script.args(["--binary", BINARY, "--output"]).arg(folder.path()).env("DPKG_DEB_COMPRESSOR_LEVEL", "0");
    let (package, root) = (finish(&mut script).exits(0).stdout, folder.path().join("root"));
    finish(Command::new("dpkg-deb").args(["--raw-extract", package.trim_end()]).arg(&root)).exits(0);

    let read = |path: &str| fs::read_to_string(root.join(path)).expect(path);
    assert_eq!(read("usr/lib/systemd/system/decodewatch.service"), shipped(UNIT));
    assert_eq!(read("DEBIAN/conffiles"), "/etc/decodewatch/decodewatch.toml\n");
    for line in [concat!("\nVersion: ", env!("CARGO_PKG_VERSION")), "\nDepends: ca-certificates, libc6 (>="] {
        assert!(read("DEBIAN/control").contains(line), "{line}");
    }
    for file in [
        "man/man1/decodewatch.1.gz",
        "man/man1/decodewatch-run.1.gz",
        "bash-completion/completions/decodewatch",
        "zsh/vendor-completions/_decodewatch",
        "fish/vendor_completions.d/decodewatch.fish",
        "doc/decodewatch/copyright",
        "decodewatch/docs/deployment.md",
        "decodewatch/grafana/dashboards/decodewatch-fleet.json",
        "decodewatch/deploy/prometheus/rules.yml",
    ] {
        assert!(fs::metadata(root.join("usr/share").join(file)).expect(file).len() > 100, "{file}");
    }
    check(&root.join("etc/decodewatch/decodewatch.toml"), folder.path());

    let (installed, server) = (|| Command::new(root.join("usr/bin/decodewatch")), simulator());
    let probe = ["probe", "--url", &server.url, "--once", "--workload", "json-flat", "--format", "json"];
    assert_eq!(finish(installed().args(probe)).exits(0).json()["requests"][0]["conformance"], "valid");
    let demo = Server::spawn(installed().args(["demo", "--listen", "127.0.0.1:0"]).env("TMPDIR", folder.path()));
    assert!(demo.get("/metrics").contains("decodewatch_build_info"));
}

#[test]
#[ignore = "needs dpkg-dev"]
fn only_decodewatch_is_packaged() {
    for (args, cause) in [(&["--binary", "/bin/true"][..], "is not a decodewatch"), (&["--binary"], "usage:")] {
        assert!(finish(Command::new(project("scripts/package-deb")).args(args)).exits(2).stderr.contains(cause));
    }
}

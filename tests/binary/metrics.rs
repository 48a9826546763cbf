//! How many series the daemon exports.

use crate::fixture::*;
use crate::support::{eventually, run};

/// The series, and those that are left once each histogram is a native one.
fn counts(page: &str) -> (f64, usize) {
    let names = Vec::from_iter(
        page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split(['{', ' ']).next()),
    );
    (names.len() as f64, names.iter().filter(|name| !name.ends_with("_bucket") && !name.ends_with("_sum")).count())
}

#[test]
fn check_says_how_many_series_there_will_be_and_a_sidecar_stores_under_700() {
    let servers = [(); 2].map(|()| simulator(&["--itl-ms", "1", "--ttft-ms", "3"]));
    let hosts = servers.each_ref().map(|server| server.url.trim_start_matches("http://"));
    for (keys, replicas) in [("labels.revision = 'a'", 1), ("file_sd = ['pods.json']", 2)] {
        let folder = Folder::new();
        folder.write("pods.json", &serde_json::json!([{ "targets": hosts }]).to_string());
        let probe = "[probes.p]\nschedule = '200ms'\nrequests = 1\nconcurrency = 1\nmax_tokens = 24";
        let config = folder.write("c.toml", &format!("[targets.t]\nurl = '{}'\n{keys}\n{probe}", servers[0].url));
        let said =
            run(&["check", "--config", &config, "--connect", "--format", "json"]).json()["series"]["total"].take();
        let daemon = folder.daemon(&[]);
        eventually("every baseline", || {
            let page = daemon.get("/metrics");
            let known = page
                .lines()
                .filter(|line| line.starts_with("decodewatch_signal_change_ratio") && line.contains("overhead"));
            (known.count() >= 5 * replicas).then_some(())
        });
        let (all, native) = counts(&daemon.get("/metrics"));
        assert_near(&said, all, 0.1 * all);
        assert!(replicas > 1 || native < 700, "{native}");
    }
}

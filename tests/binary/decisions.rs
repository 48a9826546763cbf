//! `sweep`, `compare` and `capacity`.

use std::path::Path;

use serde_json::json;

use crate::bench::{read, run_in, simulator};

fn fixtures() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"))
}

#[test]
fn a_sweep_finds_the_overhead_and_capacity_reads_it() {
    let (server, folder) = (simulator("--itl-ms 10 --overhead 0.5 --model <b>m"), tempfile::tempdir().unwrap());
    let flags = "--dataset json-flat --max-concurrency 2,4 --rounds 2 --num-prompts 4 --output-len 24 --output s.json --html s.html";
    run_in(folder.path(), &format!("sweep --base-url {} {flags}", server.url)).exits(0);
    let sweep = read(folder.path().join("s.json"));
    assert!((sweep["cells"][1]["overhead"]["ratio"].as_f64().unwrap() - 0.5).abs() < 0.25, "{sweep}");
    let page = std::fs::read_to_string(folder.path().join("s.html")).unwrap();
    assert!(page.contains("Constraints cost from") && page.contains(" UTC</span>"), "{page}");
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;m") && !page.contains("<b>m"));
    let ended =
        run_in(folder.path(), "capacity --gpus 100 --mix json-flat=1 --sweep s.json --batch-size 64 --format json")
            .exits(0);
    assert_eq!(ended.json()["mix"][0]["overhead"], sweep["cells"][1]["overhead"]["ratio"]);
    assert!(ended.stderr.contains("measured at batch size 4, but production runs 64"));
}

#[test]
fn a_dropped_constraint_has_no_overhead() {
    let server = simulator("--enforce false");
    let line = format!(
        "sweep --base-url {} --dataset regex --max-concurrency 1 --rounds 1 --output-len 24 --format json",
        server.url
    );
    let cell = &run_in(fixtures(), &line).exits(0).json()["cells"][0];
    assert_eq!((&cell["overhead"], &cell["no_overhead"]), (&json!(null), &json!("violated")));
}

#[test]
fn a_search_says_when_no_rate_is_good_enough() {
    let server = simulator("--ttft-ms 20");
    let flags = "--dataset text --output-len 2 --find-max-rate --goodput ttft:10 --request-rate 800 --num-prompts 4 --format json";
    let search =
        &run_in(fixtures(), &format!("sweep --base-url {} {flags}", server.url)).exits(0).json()["searches"][0];
    assert_eq!((&search["highest_rate"], &search["trials"][0]["request_rate"]), (&json!(null), &json!(100.0)));
}

#[test]
fn a_slower_server_fails_the_comparison() {
    let (old, new) = (simulator("--itl-ms 2"), simulator("--itl-ms 20"));
    let line = format!("compare {} {} --rounds 8 --num-prompts 4 --output-len 12 --format markdown", old.url, new.url);
    let ended = run_in(fixtures(), &line).exits(1);
    assert!(
        ended.stdout.lines().any(|row| row.starts_with("| mean E2EL |") && row.ends_with("| worse |")),
        "{ended:?}"
    );
}

#[test]
fn files_of_vllms_script_are_compared() {
    let folder = tempfile::tempdir().unwrap();
    for (name, slowness) in [("old", 1.0), ("new", 1.05)] {
        let gaps = (0..64).map(|n| vec![0.02 * slowness * (1.0 + f64::from(n % 7) / 200.0); 9]);
        let file = json!({
            "completed": 64, "num_prompts": 64, "duration": 4.0, "std_itl_ms": "nan",
            "ttfts": vec![0.1; 64], "output_lens": vec![10; 64], "itls": gaps.collect::<Vec<_>>(),
        });
        std::fs::write(folder.path().join(name), file.to_string().replace("\"nan\"", "NaN")).unwrap();
    }
    for (sides, code, verdict) in [("old new", 1, "worse"), ("new old", 0, "better"), ("old old", 0, "same")] {
        assert_eq!(
            run_in(folder.path(), &format!("compare {sides} --format json")).exits(code).json()["verdict"],
            verdict
        );
    }
    std::fs::write(folder.path().join("other"), "{}").unwrap();
    assert!(run_in(folder.path(), "compare old other").exits(2).stderr.contains("other: is not a benchmark's result"));
}

#[test]
fn files_of_the_first_format_still_open() {
    let comparison = run_in(fixtures(), "compare bench-v1.json bench-v1.json --format json").exits(0).json();
    let stored = read(fixtures().join("bench-v1.json"))["mean_ttft_ms"].as_f64().unwrap();
    assert!((comparison["figures"][0]["old"].as_f64().unwrap() * 1e3 - stored).abs() < 1e-6);
    let plan =
        run_in(fixtures(), "capacity --gpus 100 --mix json-flat=1 --sweep sweep-v1.json --batch-size 2 --format json");
    assert_eq!(
        plan.exits(0).json()["mix"][0]["overhead"],
        read(fixtures().join("sweep-v1.json"))["cells"][0]["overhead"]["ratio"]
    );
}

#[test]
fn capacity_works_from_flags_alone() {
    let line = "capacity --gpus 1000 --mix flat=60%,nested=40% --overhead flat=15%,nested=25%..35% --gpu-hour-price 2";
    let ended = run_in(fixtures(), line).exits(0);
    assert!(ended.stdout.contains("GPUs needed: 1266 (1235 to 1299)") && ended.stdout.contains("388360"), "{ended:?}");
    assert!(run_in(fixtures(), "capacity --gpus 1 --mix flat=1").exits(2).stderr.contains("flat has no overhead"));
}

#[test]
fn a_negative_overhead_without_a_percent_sign_must_be_a_share() {
    let plan = |overhead| run_in(fixtures(), &format!("capacity --gpus 105 --mix flat=1 --overhead flat={overhead}"));
    for unclear in ["-5", "-1", "-5..3%"] {
        assert!(plan(unclear).exits(2).stderr.contains("-5% or -0.05"), "{unclear}");
    }
    assert_eq!(plan("-5%").exits(0).stdout, plan("-0.05").exits(0).stdout);
}

#[test]
fn a_run_that_its_own_lag_spoiled_is_not_judged() {
    let (folder, clean) = (tempfile::tempdir().unwrap(), fixtures().join("bench-v1.json"));
    let text = std::fs::read_to_string(&clean).unwrap();
    std::fs::write(folder.path().join("clean"), &text).unwrap();
    std::fs::write(folder.path().join("lagged"), text.replace("\"held_up_seconds\": 0.0", "\"held_up_seconds\": 99"))
        .unwrap();
    let compare = |sides| run_in(folder.path(), &format!("compare {sides} --format json")).json();
    assert_eq!(compare("clean clean")["client_kept_up"], true);
    let lagged = compare("clean lagged");
    assert_eq!((&lagged["client_kept_up"], &lagged["verdict"]), (&json!(false), &json!("too_little_data")));
    assert!(run_in(folder.path(), "compare lagged clean").stdout.contains("could not keep up"));
}

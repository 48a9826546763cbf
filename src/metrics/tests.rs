use super::*;
use crate::model::{Arm, Kind, Outcome, Purpose, Sample, Seconds, TargetStatus};

fn series() -> Series {
    Series { target: "t".into(), replica: "".into(), probe: "p".into(), workload: "w".into(), kind: Kind::Json }
}

fn scrape(metrics: &Metrics, status: &Status) -> String {
    let mut text = Vec::new();
    metrics.render(status, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[test]
fn counters_start_at_zero_and_go_with_their_series() {
    let (metrics, status) = (Metrics::default(), Status::default());
    let tally = metrics.series(&series());
    let labels = r#"target="t",replica="",probe="p",workload="w",kind="json",arm="constrained""#;
    assert!(
        scrape(&metrics, &status).contains(&format!("decodewatch_requests_total{{{labels},outcome=\"timeout\"}} 0\n"))
    );

    let sample =
        Sample { ttft: Some(Seconds(0.1)), output_tokens: Some(5), ..Sample::new(Arm::Constrained, Outcome::Ok) };
    tally.record(&sample, true, true);
    tally.record(&sample, false, false);
    tally.record(&Sample { purpose: Purpose::WarmUp, ..sample }, true, true);
    let text = scrape(&metrics, &status);
    for (name, value) in
        [("ttft_seconds_count", 1), ("tpot_seconds_count", 0), ("good_requests_total", 1), ("output_tokens_total", 15)]
    {
        assert!(text.contains(&format!("decodewatch_{name}{{{labels}}} {value}\n")), "{name} in {text}");
    }
    drop(tally);
    assert!(!scrape(&metrics, &status).contains("workload="));
}

#[test]
fn a_servers_text_stays_inside_its_label() {
    let target = TargetStatus { model: Some("a\"} 1\nb\\".into()), ..TargetStatus::default() };
    let status = Status { targets: vec![target.into()], ..Status::default() };
    assert!(scrape(&Metrics::default(), &status).contains(r#"model="a\"} 1\nb\\","#));
}

#[test]
fn the_reference_lists_exactly_the_families_that_exist() {
    let mut sink = io::sink();
    let mut page = Page::new(&mut sink);
    Metrics::default().fill(&Status::default(), &mut page).unwrap();
    let rows = include_str!("../../docs/metrics.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let mut documented: Vec<&str> = rows.filter_map(|row| row.split(['`', '{']).next()).collect();
    documented.sort_unstable();
    page.offered.sort_unstable();
    assert_eq!(documented, page.offered);
}

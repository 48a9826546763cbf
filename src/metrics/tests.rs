use super::*;
use crate::model::{Arm, Kind, Outcome, Purpose, Round, Sample, Seconds, SeriesStatus, TargetStatus};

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
fn replicas_are_summed_but_for_what_shows_a_slow_one() {
    let replica = |(name, step, stall): (&str, f64, f64)| {
        let series = Series { replica: name.into(), ..series() };
        let mut round = Round::new(chrono::DateTime::UNIX_EPOCH, series.clone());
        let control = &mut round.control;
        (control.step, control.stall_ratio, control.longest_stall) =
            (Some(Seconds(step)), Some(stall), Some(Seconds(stall)));
        let series = vec![SeriesStatus { last_round: Some(round), ..SeriesStatus::new(series, 1) }];
        Arc::new(TargetStatus { target: "t".into(), replica: name.into(), series, ..TargetStatus::default() })
    };
    let status = Status { targets: [("a", 0.5, 0.25), ("b", 2.0, 0.75)].map(replica).into(), ..Status::default() };
    let values = |detail, family: &str| {
        let metrics = Metrics::new(detail);
        let mut tallies = Vec::from_iter(status.targets.iter().map(|of| metrics.series(&of.series[0].series)));
        tallies.iter().for_each(|tally| tally.round(&Round::new(chrono::DateTime::UNIX_EPOCH, series())));
        tallies.pop();
        let (page, start) = (scrape(&metrics, &status), format!("decodewatch_{family}{{"));
        let rows = page.lines().filter(|line| line.starts_with(&start));
        Vec::from_iter(rows.map(|line| line.rsplit(' ').next().unwrap())).join(" ")
    };
    let families = ["rounds_total", "step_seconds", "stall_ratio", "longest_stall_seconds"];
    assert_eq!(families.map(|family| values(MetricDetail::Target, family)), ["2", "0.5 2", "0.5", "0.75"]);
    assert_eq!(families.map(|family| values(MetricDetail::Replica, family)), ["1", "0.5 2", "0.25 0.75", "0.25 0.75"]);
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
    let mut page = Page::new(&mut sink, MetricDetail::Target);
    Metrics::default().fill(&Status::default(), &mut page).unwrap();
    let rows = include_str!("../../docs/metrics.md").lines().filter_map(|line| line.strip_prefix("| `"));
    let mut documented: Vec<&str> = rows.filter_map(|row| row.split(['`', '{']).next()).collect();
    documented.sort_unstable();
    page.offered.sort_unstable();
    assert_eq!(documented, page.offered);
}

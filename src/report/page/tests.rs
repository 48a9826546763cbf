use std::sync::Arc;

use chrono::TimeDelta;

use super::*;
use crate::detect::Detector;
use crate::model::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn at(minute: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::days(20_000) + TimeDelta::minutes(minute)
}

/// A daemon without the measuring: made-up rounds, judged by the real detector.
struct Fleet {
    detector: Detector,
    digest: Digest,
    status: Status,
}

impl Fleet {
    fn new() -> Self {
        Self { detector: Detector::new(DetectorOptions::default()), digest: Digest::new(), status: Status::default() }
    }

    /// A round a minute up to minute 300, with the overhead that `overhead` gives for each.
    fn add(&mut self, name: &str, minutes: i64, overhead: impl Fn(i64) -> f64) -> &mut TargetStatus {
        let (target, replica) = (TargetName::from(name), ReplicaName::default());
        let series = Series {
            target: target.clone(),
            replica: replica.clone(),
            probe: "p".into(),
            workload: "json-flat".into(),
            kind: Kind::Json,
        };
        let mut last_round = None;
        for minute in 301 - minutes..=300 {
            let round = round(&series, minute, overhead(minute));
            self.detector.observe(&round).into_iter().for_each(|event| self.digest.add_event(event));
            self.digest.add_round(round.clone());
            last_round = Some(round);
        }
        let series = SeriesStatus {
            signals: self.detector.status(&series),
            interval: Some(Seconds(60.0)),
            last_round,
            ..SeriesStatus::new(series, 1)
        };
        let findings = self.detector.findings(&(target.clone(), replica));
        let status = TargetStatus { target, up: Some(true), findings, series: vec![series], ..Default::default() };
        Arc::make_mut(self.status.targets.push_mut(Arc::new(status)))
    }

    fn page(&self) -> String {
        status_page(&self.status, &self.digest, &Narrowing::default(), at(300))
    }

    fn report(&self) -> String {
        history_page(&self.digest, &[], at(300))
    }
}

fn round(series: &Series, minute: i64, overhead: f64) -> Round {
    let wobble = |turn: f64| 1.0 + 0.01 * (minute as f64 * turn).sin();
    let (control, constrained) = (50.0 * wobble(1.7), 50.0 * (1.0 - overhead) * wobble(2.9));
    let arm = |speed| ArmSummary {
        requests: 2,
        ok: 2,
        ttft: Some(Seconds(4.0 / control)),
        tokens_per_second: Some(TokensPerSecond(speed)),
        ..Default::default()
    };
    Round {
        control: arm(control),
        constrained: Some(arm(constrained)),
        overhead: Some(Overhead::between(TokensPerSecond(control), TokensPerSecond(constrained))),
        ..Round::new(at(minute), series.clone())
    }
}

fn steady(_: i64) -> f64 {
    0.2
}

fn worse(minute: i64) -> f64 {
    if minute < 270 { 0.2 } else { 0.4 }
}

fn failure() -> Failure {
    Failure {
        arm: Arm::Control,
        outcome: Outcome::ServerError,
        message: MARKUP.into(),
        request_id: Some(MARKUP.into()),
    }
}

fn headline(page: &str) -> &str {
    page.split_once("<h1>").unwrap().1.split_once("</h1>").unwrap().0
}

#[track_caller]
fn assert_in_order(page: &str, parts: &[&str]) {
    let mut rest = page.split_once("<main>").unwrap().1;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in {rest}")).1;
    }
}

#[test]
fn a_regression_comes_first_with_its_place_size_onset_and_advice() {
    let mut fleet = Fleet::new();
    fleet.add("calm", 300, steady);
    fleet.add("chat & co", 300, worse);
    let order = [
        "Structured output has regressed on chat &amp; co",
        "<b>25%</b> slower",
        "?target=chat%20%26%20co",
        "Since 04:30:00 UTC, 30 min ago",
        "Flatten the schema",
        "baseline",
        "onset 04:30:00",
        "?target=calm",
    ];
    assert_in_order(&fleet.page(), &order);
    let report = fleet.report();
    assert_in_order(&report, &["Structured output regressed on chat", "had not ended", "Flatten", "onset 04:30:00"]);
    assert!(!report.contains("<script") && !report.contains("<a "));
}

#[test]
fn a_regression_that_ended_is_history() {
    let mut fleet = Fleet::new();
    fleet.add("chat", 300, |minute| if (200..230).contains(&minute) { 0.4 } else { 0.2 });
    assert_in_order(&fleet.page(), &["No regression on chat", "onset 03:20:00", "recovered"]);
    assert_eq!(headline(&fleet.report()), "Structured output regressed for a time on chat");
    fleet.digest.forget_events_before(at(260));
    assert_eq!(headline(&fleet.report()), "No regression was recorded");
}

#[test]
fn findings_of_one_cause_share_a_card_led_by_the_worst() {
    let mut fleet = Fleet::new();
    fleet.add("a", 100, worse);
    fleet.add("b", 100, |minute| if minute < 280 { 0.2 } else { 0.6 });
    let page = fleet.page();
    assert_in_order(&page, &["regressed on a and b", "<b>50%</b>", "=b", "Also on", "=a", "25% slower", "04:30:00"]);
    assert_eq!(page.matches("What to try").count(), 1);
}

#[test]
fn all_is_well_is_said_only_of_what_is_being_judged() {
    fn last(target: &mut TargetStatus) -> &mut Round {
        target.series[0].last_round.as_mut().unwrap()
    }
    type Case = (fn(&mut TargetStatus), &'static str, &'static str);
    const UNSEEN: &str = "A regression could go unseen on chat";
    let cases: [Case; 11] = [
        (|_| {}, "No regression on chat", "normal"),
        (|t| (t.up, t.problem) = (Some(false), Some("refused".into())), "No answer from chat", "refused"),
        (|t| t.problem = Some("no key".into()), UNSEEN, "no key"),
        (|t| t.pause = Some(Pause { until: Some(at(310)) }), "Probing is paused on chat", "until 05:10:00"),
        (|t| t.series[0].skipped = Some(Skip::Budget), UNSEEN, "budget is spent"),
        (|t| t.series[0].unsupported = Some("no regex".into()), "No workload is supported by chat", "no regex"),
        (|t| t.series[0].signals[0].learning = true, "Learning what is normal for chat", "learning"),
        (|t| t.series[0].last_round = None, "Waiting for the first round on chat", "no round yet"),
        (|t| last(t).no_overhead = Some(NoOverhead::Buffered), UNSEEN, "proxy_buffering off"),
        (|t| last(t).time = at(280), UNSEEN, "No round has ended for 20 min"),
        (|t| last(t).failure = Some(failure()), "Requests are failing on chat", "server_error (control arm"),
    ];
    for (change, want, detail) in cases {
        let mut fleet = Fleet::new();
        change(fleet.add("chat", 100, steady));
        assert_in_order(&fleet.page(), &[&format!("<h1>{want}</h1>"), detail]);
    }
    assert_eq!(headline(&Fleet::new().page()), "No target is being watched");
}

#[test]
fn the_daemons_own_trouble_is_shown() {
    let status = Status {
        simulated: true,
        config: Some(ConfigStatus { loaded: at(0), error: Some("bad key".into()) }),
        store: Some(StoreStatus { error: Some("disk full".into()), ..Default::default() }),
        budgets: [("a", 9), ("b", 10)]
            .map(|(name, tokens_spent)| BudgetStatus {
                target: name.into(),
                tokens_per_day: Some(10),
                tokens_spent,
                cost_per_day: None,
                cost_spent: None,
            })
            .into(),
        discovery: vec![DiscoveryStatus {
            scales_to_zero: false,
            target: "c".into(),
            replicas: 2,
            error: Some("no such host".into()),
            pending: false,
            paused: false,
        }],
        ..Default::default()
    };
    let page = status_page(&status, &Digest::new(), &Narrowing::default(), at(1));
    assert_in_order(&page, &["Simulated", "bad key", "disk full", "budget for b is spent", "no such host"]);
    assert!(!page.contains("for a is spent"));
}

#[test]
fn what_servers_say_stays_text() {
    let mut fleet = Fleet::new();
    let target = fleet.add(MARKUP, 300, worse);
    let text = || Some(MARKUP.repeat(1000));
    (target.model, target.version, target.problem) = (text(), text(), text());
    let series = target.series[0].series.clone();
    let failed = Round { failure: Some(failure()), server_version: text(), ..Round::new(at(300), series.clone()) };
    let evidence = Evidence {
        time: at(300),
        series,
        failure: failure(),
        answer: Some(MARKUP.into()),
        curl: MARKUP.into(),
        line: None,
        server_message: Some(MARKUP.into()),
    };
    target.series[0].last_failure = Some(Arc::new(evidence));
    fleet.digest.add_round(failed);
    for page in [fleet.page(), fleet.report()] {
        assert!(!page.contains("<img") && page.contains("&lt;img src=x"));
        assert!(page.matches("&lt;img").count() < 200, "long texts are cut");
    }
}

#[test]
fn a_thousand_targets_are_all_listed_with_the_troubled_first_and_few_charts() {
    let mut fleet = Fleet::new();
    for index in 0..1000 {
        fleet.add(&format!("t{index}"), 2, steady).up = Some(index != 700);
    }
    fleet.add("worst", 300, worse);
    let page = fleet.page();
    assert_in_order(&page, &["1 regressed", "1 down", "999 learning", "Targets", "=worst", "=t700", "=t0", "=t999"]);
    let charted: Vec<_> =
        charted(&fleet.status, &Narrowing::default(), at(300)).iter().map(|series| &*series.target).collect();
    assert_eq!(charted, ["worst", "t700", "t0", "t1"]);
    assert_eq!(page.matches("<figure").count(), 12);
    assert!(page.len() < 450_000, "{}", page.len());
}

#[test]
fn a_regressed_target_that_is_down_or_paused_says_both_and_gives_no_stale_advice() {
    let mut fleet = Fleet::new();
    let target = fleet.add("chat", 300, worse);
    (target.up, target.problem, target.down_since) = (Some(false), Some("refused".into()), Some(at(295)));
    let parts = ["No answer from chat, where structured output had", "Bring the server back", ">down<", ">regressed<"];
    assert_in_order(&fleet.page(), &[&parts[..], &["Down since 04:55:00 UTC, 5 min ago: refused"]].concat());

    let mut fleet = Fleet::new();
    fleet.add("chat", 300, worse).pause = Some(Pause { until: None });
    assert_in_order(&fleet.page(), &["probing is paused on chat", "decodewatch resume", ">paused<", ">regressed<"]);
    assert!(!fleet.page().contains("Flatten"));
}

#[test]
fn a_good_last_round_does_not_hide_recent_failures() {
    let mut fleet = Fleet::new();
    fleet.add("chat", 100, steady).series[0].recent_failed_rounds = 6;
    assert_in_order(&fleet.page(), &["verdict warn", "Requests have failed recently on chat", "6 of the last 20"]);
}

#[test]
fn links_narrow_the_page_to_a_state_or_a_series_and_say_when_nothing_is_left() {
    let mut fleet = Fleet::new();
    fleet.add("calm", 100, steady);
    fleet.add("gone", 100, steady).up = Some(false);
    let follow = |query: &str| {
        let pairs = url::form_urlencoded::parse(query.as_bytes()).map(|(key, value)| (key.into(), value.into()));
        let (narrowing, mut status): (Narrowing, _) =
            (serde_json::from_value(serde_json::Value::Object(pairs.collect())).unwrap(), fleet.status.clone());
        narrowing.apply(&mut status);
        status_page(&status, &Digest::new(), &narrowing, at(300))
    };
    assert_in_order(&fleet.page(), &["href=\"?state=down\"", "?target=calm&amp;probe=p&amp;workload=json-flat"]);
    let down = follow("state=down");
    assert!(down.contains("1 normal") && down.contains("?target=gone") && !down.contains("?target=calm"));
    assert_eq!(headline(&follow("target=calm&probe=p&workload=json-flat")), "No regression on calm");
    assert_eq!(headline(&follow("target=clam")), "“clam” is not being probed");
    assert_eq!(headline(&follow("target=calm&workload=regex")), "“regex” on “calm” is not being probed");
}

#[test]
fn the_headline_is_not_green_beside_a_paused_outage_or_a_target_without_replicas() {
    let mut fleet = Fleet::new();
    fleet.add("fine", 100, |_| 0.2);
    let paused = fleet.add("paused", 100, |_| 0.2);
    (paused.up, paused.pause) = (Some(false), Some(Pause::default()));
    let page = fleet.page();
    assert!(page.contains("verdict warn") && page.contains("paused on paused, last seen down"), "{page}");
    assert!(page.contains("resume --target='paused'"), "{page}");

    let (error, pending, paused, scales_to_zero) = Default::default();
    let lost = DiscoveryStatus { target: "lost".into(), replicas: 0, error, pending, paused, scales_to_zero };
    fleet.status.discovery.push(lost);
    assert!(fleet.page().contains("verdict bad") && fleet.page().contains("No replica of lost is listed"));
    fleet.status.discovery[0].scales_to_zero = true;
    assert!(!fleet.page().contains("lost"));
}

#[test]
fn a_regressed_target_whose_requests_all_fail_counts_as_failing_too() {
    let mut fleet = Fleet::new();
    let target = fleet.add("t", 100, |minute| if minute > 280 { 0.5 } else { 0.2 });
    target.series[0].last_round.as_mut().unwrap().control.ok = 0;
    fleet.add("other", 100, |_| 0.2);
    assert!(fleet.page().contains("1 regressed") && fleet.page().contains("1 failing"));
}

#[test]
fn a_series_own_page_has_its_own_size() {
    let mut fleet = Fleet::new();
    let target = fleet.add("t", 100, |minute| if minute > 280 { 0.3 } else { 0.2 });
    let (own, finding) = (target.findings[0].change, &mut target.findings[0]);
    finding.workloads.push("other".into());
    (finding.change, finding.summary) = (Some(0.37), "37% slower for other".into());
    Narrowing { workload: Some("json-flat".into()), ..Narrowing::default() }.apply(&mut fleet.status);
    assert_eq!(fleet.status.targets[0].findings[0].change, own);
    assert!(!fleet.page().contains("37%"));
}

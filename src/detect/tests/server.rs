//! Faults that need no baseline, what changed near an onset, and who is hurt.

use std::sync::Arc;

use chrono::TimeDelta;

use super::steps::with_steps;
use super::world::{Change, Setting, World, minute, series};
use super::{Rig, said};
use crate::model::*;

fn new_daemon(workloads: &[&str]) -> Rig {
    Rig::new(Setting::PACED, &Vec::from_iter(workloads.iter().map(|&workload| ("", workload))))
}

/// So many of the constrained arm's two requests fail. `None` is a server that is away.
fn fail(outcome: Outcome, errors: Option<u32>) -> impl Fn(&mut Round) + Copy {
    move |round| {
        let ok = 2 - errors.unwrap_or(2);
        round.constrained =
            Some(ArmSummary { requests: 2, ok, errors: errors.map(f64::from), ..ArmSummary::default() });
        round.failure =
            Some(Failure { arm: Arm::Constrained, outcome, message: "its own words".into(), request_id: None });
        round.overhead = None;
    }
}

#[test]
fn failing_requests_page_on_the_first_day_until_they_are_accepted_or_mended() {
    let (mut rig, empty) = (new_daemon(&["flat"]), fail(Outcome::Empty, Some(2)));
    assert_eq!(rig.run_edited(2, empty), []);
    assert!(rig.detector.is_confirming(&rig.first()));
    assert_eq!(said(&rig.run_edited(1, empty)), ["finding requests_failing"]);
    let finding = rig.only_finding(Cause::RequestsFailing);
    assert_eq!(
        (finding.pages, &*finding.summary),
        (true, "On chat, the requests of flat are failing (empty): its own words.")
    );

    rig.detector.accept(&[rig.first()], minute(3));
    assert!(rig.run_edited(5, empty).is_empty() && !rig.findings()[0].pages);
    assert_eq!([rig.run_edited(1, fail(Outcome::Incomplete, Some(2))), rig.run_edited(1, empty)], [[], []]);
    assert_eq!(said(&rig.run_edited(3, fail(Outcome::Auth, Some(2)))), ["finding requests_failing"]);
    assert_eq!(rig.run_edited(5, fail(Outcome::Connect, None)), []);
    assert_eq!(said(&rig.run(2, Change::NONE)), ["resolved requests_failing"]);
}

#[test]
fn a_new_replica_inherits_the_acceptance_of_a_refusal() {
    let refused = |round: &mut Round| {
        fail(Outcome::Rejected, Some(2))(round);
        round.setup = "same".into();
    };
    let mut rig = Rig::new(Setting::PACED, &[("a", "flat")]);
    rig.run_edited(3, refused);
    rig.detector.accept(&[rig.first()], minute(3));
    rig.worlds = vec![World::new(series("b", "flat"), Setting::PACED, 1)];
    rig.run_edited(5, refused);
    assert!(!rig.only_finding(Cause::RequestsFailing).pages);
}

#[test]
fn workloads_that_fail_alike_page_sooner() {
    let mut rig = new_daemon(&["flat", "nested", "union"]);
    assert_eq!(rig.run_edited(1, fail(Outcome::Rejected, Some(2))), [], "they all failed at one moment");
    assert_eq!(said(&rig.run_edited(1, fail(Outcome::Rejected, Some(2)))), ["finding requests_failing"]);
}

#[test]
fn an_outage_a_passing_error_and_a_rate_limit_beside_answers_are_not_that() {
    let hang = |round: &mut Round| {
        fail(Outcome::Timeout, Some(2))(round);
        round.control = ArmSummary::default();
    };
    let cases: [&dyn Fn(&mut Round); 4] = [
        &fail(Outcome::ServerError, None),
        &fail(Outcome::ServerError, Some(1)),
        &fail(Outcome::RateLimited, Some(2)),
        &hang,
    ];
    for edit in cases {
        assert_eq!(new_daemon(&["flat", "nested"]).run_edited(10, edit), []);
    }
    let only_flat = |round: &mut Round| {
        if &*round.series.workload == "flat" {
            hang(round);
        }
    };
    assert_eq!(said(&new_daemon(&["flat", "nested"]).run_edited(5, only_flat)), ["finding requests_failing"]);
}

/// Of a server that started in this minute, whose users have this ITL.
fn reading(start: u32, caching: &str, itl: f64) -> ServerReading {
    let mut users = Totals::default();
    users[UserFigure::Ttft] = Total { sum: 2.0, count: 20.0 };
    users[UserFigure::Itl] = Total { sum: 1000.0 * itl, count: 1000.0 };
    ServerReading {
        run: Some(Run { id: Some(start.into()), started: Some(minute(start)), requests: 5 }),
        settings: Some(Settings(Arc::new([("enable_prefix_caching".into(), caching.into())].into()))),
        users,
        ..ServerReading::default()
    }
}

impl Rig {
    /// Two readings before each round.
    fn watch(&mut self, rounds: u32, reading: &ServerReading, change: Change, prompt_tokens: f64) -> Vec<Event> {
        let each = |_| {
            let (replica, due) = (self.first().replica_key(), minute(self.worlds[0].minute));
            let read = |early| {
                let time = due - TimeDelta::seconds(early);
                self.detector.observe_reading(&replica, &ServerReading { time, ..reading.clone() })
            };
            let mut events = [40, 10].map(read).concat();
            events.extend(self.run_with(1, |_| change, |round| round.prompt_tokens = Some(prompt_tokens)));
            events
        };
        (0..rounds).flat_map(each).collect()
    }
}

#[test]
fn a_finding_says_what_changed_and_what_users_meet_for_as_long_as_it_lasts() {
    for (itl, users) in [
        (0.048, "Users' ITL rose from 21.0 ms to 48.0 ms."),
        (0.021, "Users are not affected yet: TTFT 100 ms, ITL 21.0 ms."),
    ] {
        let mut rig = new_daemon(&["flat"]);
        assert_eq!(rig.watch(60, &reading(0, "True", 0.021), Change::NONE, 3600.0), []);
        let events = rig.watch(100, &reading(59, "False", itl), Change::constrained(0.7), 390.0);
        assert_eq!(
            said(&events),
            ["server_changed", "server_changed", "regressed overhead", "finding constraints_slower"]
        );
        let changed = "At about that time, the server restarted; enable_prefix_caching went from True to False; the \
                       prompt tokens of flat went from 3600 to 390.";
        assert_eq!(Vec::from_iter(rig.findings()[0].context()), [("Changed", changed.into()), ("Users", users.into())]);
        assert!(events[3].message.ends_with(&format!("{changed} {users}")), "{}", events[3].message);
    }
}

#[test]
fn a_change_while_the_daemon_was_down_and_that_of_a_new_replica_are_told() {
    let mut old = Rig::new(Setting::PACED, &[("a", "flat")]);
    old.watch(60, &reading(0, "True", 0.021), Change::NONE, 130.0);
    for replica in ["a", "b"] {
        let mut rig = Rig::new(Setting::PACED, &[]);
        rig.restore(&old.first(), &old.detector.save(&old.first()).unwrap());
        rig.worlds.push(World::new(series(replica, "flat"), Setting::PACED, 1));
        rig.worlds[0].minute = 70;
        rig.detector.resume(&rig.first(), Default::default(), minute(70));
        let events = rig.watch(3, &reading(65, "False", 0.021), Change::NONE, 131.0);
        assert_eq!(said(&events), ["server_changed"]);
        assert!(events[0].message.ends_with("enable_prefix_caching went from True to False."), "{events:?}");
        assert_eq!(events[0].message.contains("restarted"), replica == "a");
    }
}

#[test]
fn an_overload_pages_in_place_of_the_late_first_tokens_that_it_causes() {
    let mut rig = Rig::paced();
    let load = Load { running_requests: Some(4.0), waiting_requests: Some(111.0), ..Load::default() };
    rig.watch(
        20,
        &ServerReading { load, is_overloaded: Some(true), ..ServerReading::default() },
        Change::ttft(50.0),
        9.0,
    );
    assert_eq!(
        rig.only_finding(Cause::Overloaded).summary,
        "On chat, the server is overloaded: 111 requests wait while 4 run."
    );
}

#[test]
fn fewer_tokens_a_step_page_only_where_the_server_speculated_and_got_slower() {
    for (before, after, speed, want) in [
        (3.2, 2.7, 2.7 / 3.2, &[Cause::SpeculationWorse][..]),
        (3.2, 1.0, 1.0 / 3.2, &[Cause::SpeculationWorse]),
        (4.0, 1.0, 1.0, &[]),
        (1.1, 1.0, 0.8, &[Cause::DecodingSlower]),
    ] {
        let at = |tokens| {
            move |round: &mut Round| {
                with_steps(0.0)(round);
                round.tokens_per_step = Some(tokens);
            }
        };
        let mut rig = new_daemon(&["flat"]);
        rig.run_edited(60, at(before));
        let events = rig.run_with(10, |_| Change::speed(speed), at(after));
        assert_eq!(Vec::from_iter(events.iter().filter_map(|event| event.cause)), want, "{before} {after}");
    }
}

#[test]
fn a_longer_silence_pages_only_if_tokens_were_held_back_in_it() {
    for (stall, want) in [(0.016, &[Cause::OutputHeldBack][..]), (1.1, &[])] {
        let silent = |silence, stall| {
            move |round: &mut Round| {
                (round.longest_silence, round.arm_mut(Arm::Constrained).longest_stall) =
                    (Some(Seconds(silence)), Some(Seconds(stall)));
            }
        };
        let mut rig = new_daemon(&["tool"]);
        rig.worlds[0].series.kind = Kind::ToolCall;
        rig.run_edited(60, silent(0.15, 0.016));
        rig.run_edited(6, silent(1.1, stall));
        assert_eq!(rig.causes(), want);
    }
}

#[test]
fn a_burst_whose_answers_broke_their_constraint_brings_the_next_forward() {
    let mut rig = Rig::paced();
    rig.run_edited(1, |round| (round.batch_bad_answers, round.no_batch) = (Some(6.0), Some(NoBatch::Violated)));
    assert_eq!(rig.detector.burst_need(&rig.first()), crate::detect::BurstNeed::Now);
}

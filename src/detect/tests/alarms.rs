//! The life of an alarm.

use chrono::TimeDelta;

use super::world::{Change, DAY, Setting, minute};
use super::{Rig, assert_near, said, time_out_mid_answer};
use crate::model::{ArmSummary, Cause, Overhead, Seconds, SignalGroup, TokensPerSecond};

const OVERHEAD_ALARM: [&str; 2] = ["regressed overhead", "finding constraints_slower"];
const OVERHEAD_RECOVERY: [&str; 2] = ["recovered overhead", "resolved constraints_slower"];

#[test]
fn it_learns_for_thirty_rounds_and_then_gives_figures_in_natural_units() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.run(29, Change::NONE);
    let status = rig.status(SignalGroup::Decode);
    assert!(status.learning && status.baseline.is_none() && status.change.is_none(), "{status:?}");
    assert_near(status.level, 1.0 / 0.014);

    rig.run(1, Change::NONE);
    for (signal, want) in
        [(SignalGroup::Decode, 1.0 / 0.014), (SignalGroup::Overhead, 5.0 / 19.0), (SignalGroup::Ttft, 0.05)]
    {
        assert!(!rig.status(signal).learning);
        assert_near(rig.status(signal).baseline, want);
    }
    assert_eq!(said(&rig.run(4, Change::constrained(0.75))), OVERHEAD_ALARM);
}

#[test]
fn an_alarm_has_its_size_and_onset_and_stands_until_recovery() {
    let mut rig = Rig::paced();
    let events = rig.run(4, Change::constrained(0.75));
    assert_eq!(said(&events), OVERHEAD_ALARM);
    assert_eq!((events[0].time, events[0].since), (minute(63), Some(minute(60))));
    assert_near(events[0].change, 0.25);

    assert_eq!(rig.run(2 * DAY, Change::constrained(0.75)), []);
    assert_near(rig.status(SignalGroup::Overhead).baseline, 5.0 / 19.0);
    assert_near(rig.status(SignalGroup::Overhead).level, 1.0 - 0.75 * 14.0 / 19.0);
    assert_eq!(rig.run(50, Change::constrained(0.88)), [], "half way back is not back");

    assert_eq!(said(&rig.run(5, Change::NONE)), OVERHEAD_RECOVERY);
    assert_eq!(said(&rig.run(5, Change::constrained(0.75))), OVERHEAD_ALARM);
}

#[test]
fn the_pace_of_rounds_and_a_clock_that_steps_back_change_nothing() {
    for (step_ms, back) in [(100, 0), (3_600_000, 0), (0, 0), (60_000, 1000)] {
        let (mut rig, mut n) = (Rig::new(Setting::PACED, &[("", "flat")]), 0);
        for (rounds, speed, want) in [(40, 1.0, &[][..]), (5, 0.75, &OVERHEAD_ALARM), (5, 1.0, &OVERHEAD_RECOVERY)] {
            let events = rig.run_with(
                rounds,
                |_| Change::constrained(speed),
                |round| {
                    n += 1;
                    round.time = minute(0) + TimeDelta::milliseconds(step_ms * (n - back * (n / 21)));
                },
            );
            assert_eq!(said(&events), want, "{step_ms} ms apart");
        }
    }
}

#[test]
fn three_bad_rounds_or_a_first_token_a_little_later_are_no_alarm() {
    let mut rig = Rig::paced();
    assert_eq!(rig.run(3, Change { ttft: 50.0, constrained_speed: 0.1, ..Change::speed(0.1) }), []);
    assert_eq!(rig.run(20, Change::NONE), []);
    assert_eq!(rig.run(100, Change::ttft(1.1)), []);

    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.run(60, Change::ttft(0.02));
    assert_eq!(rig.run(100, Change::ttft(0.1)), [], "from 1 ms to 5 ms");
}

#[test]
fn accepting_makes_the_present_level_normal() {
    let mut rig = Rig::learned(Setting::BUSY, &[("", "flat")]);
    assert_eq!(rig.detector.accept(&[rig.first()], minute(60)), []);
    rig.run(6, Change::constrained(0.7));
    let events = rig.detector.accept(&[rig.first()], minute(66));
    assert_eq!(said(&events), ["accepted overhead", "resolved constraints_slower"]);
    assert_eq!(rig.run(300, Change::constrained(0.7)), []);
    assert_eq!(said(&rig.run(8, Change::constrained(0.5))), OVERHEAD_ALARM);
}

#[test]
fn a_lasting_improvement_becomes_normal_and_a_passing_one_does_not() {
    let mut rig = Rig::paced();
    assert_eq!(rig.run(100, Change::constrained(1.2)), []);
    assert_eq!(rig.run(100, Change::NONE), []);

    let events = rig.run(200, Change::constrained(1.2));
    assert_eq!(said(&events), ["improved overhead"]);
    assert_near(events[0].change, -0.2);
    assert_eq!(said(&rig.run(5, Change::NONE)), OVERHEAD_ALARM);
}

#[test]
fn a_mask_that_costs_the_same_is_no_regression_when_its_control_moves() {
    // The mask takes 5 ms a token, whatever a step takes.
    let step = |ms: f64| Change { constrained_speed: 19.0 / 14.0 * ms / (ms + 5.0), ..Change::speed(14.0 / ms) };
    assert_eq!(said(&Rig::paced().run(2 * DAY, step(10.0))), ["improved decode"]);

    let mut rig = Rig::paced();
    rig.run(DAY, Change::NONE);
    assert_eq!(said(&rig.run(400, step(28.0))), ["regressed decode", "finding decoding_slower"]);
    assert_eq!(said(&rig.run(100, Change::NONE)), ["recovered decode", "resolved decoding_slower"]);
}

#[test]
fn half_the_speed_is_never_normal_however_much_it_wanders() {
    let mut rig = Rig::new(Setting { drift: (0.2, 10.0), ..Setting::SHARED }, &[("", "flat")]);
    rig.run(300, Change::NONE);
    rig.run(60, Change::speed(0.5));
    assert!(rig.status(SignalGroup::Decode).regressed);
}

#[test]
fn an_alarm_for_timeouts_ends_on_a_young_and_noisy_baseline() {
    let mut rig = Rig::new(Setting { noise: 0.12, ..Setting::SHARED }, &[("", "flat")]);
    assert_eq!(rig.run(31, Change::NONE), []);
    rig.run_edited(30, time_out_mid_answer);
    assert_eq!(rig.causes(), [Cause::DecodingSlower]);
    rig.run(30, Change::NONE);
    assert_eq!(rig.causes(), []);
}

#[test]
fn timeouts_count_as_slow_but_have_no_size() {
    let mut rig = Rig::paced();
    let events = rig.run_edited(5, time_out_mid_answer);
    assert_eq!(said(&events), ["regressed decode", "finding decoding_slower"]);
    assert_eq!((events[0].change, rig.status(SignalGroup::Decode).level), (None, None));
    assert_eq!(events[0].message, "flat on chat: decoding is so slow that requests time out");
    assert_eq!(said(&rig.run(6, Change::NONE)), ["recovered decode", "resolved decoding_slower"]);

    let hung = ArmSummary { requests: 2, timeouts_before_output: 2, ..ArmSummary::default() };
    let events = rig.run_edited(6, |round| (round.control, round.overhead) = (hung.clone(), None));
    assert_eq!(said(&events), ["regressed ttft", "finding first_token_later"]);

    let stalled = ArmSummary { requests: 2, ok: 1, timeouts_during_output: 1, ..ArmSummary::default() };
    assert_eq!(said(&Rig::paced().run_edited(4, |round| round.constrained = Some(stalled.clone()))), OVERHEAD_ALARM);
}

#[test]
fn an_outage_ends_no_alarm_and_leaves_no_stale_level() {
    let mut rig = Rig::paced();
    rig.run(5, Change::constrained(0.7));
    assert_eq!(rig.run_edited(50, |round| *round = crate::model::Round::new(round.time, round.series.clone())), []);
    let status = rig.status(SignalGroup::Overhead);
    assert!(status.regressed && status.level.is_none() && status.change.is_none(), "{status:?}");
}

#[test]
fn a_new_setup_starts_a_new_baseline_and_an_unknown_one_does_not() {
    let mut rig = Rig::paced();
    assert_eq!(rig.run_edited(1, |round| round.setup = "a".into()), []);
    assert_eq!(said(&rig.run(5, Change::constrained(0.7))), OVERHEAD_ALARM);
    let events = rig.run_with(1, |_| Change::constrained(0.7), |round| round.setup = "b".into());
    assert_eq!(said(&events), ["new_baseline", "resolved constraints_slower"]);
    assert!(rig.status(SignalGroup::Overhead).learning);
}

#[test]
fn an_unseen_load_is_no_alarm_and_no_recovery() {
    let crowd = |round: &mut crate::model::Round| round.load.running_requests = Some(64.0);
    assert_eq!(said(&Rig::paced().run_with(100, |_| Change::speed(0.4), crowd)), ["finding busy"]);

    let mut rig = Rig::paced();
    rig.run(6, Change::speed(0.7));
    assert_eq!(rig.run_with(100, |_| Change::speed(0.7), crowd), []);
}

#[test]
fn it_goes_on_when_the_load_is_lost_or_found() {
    let mut rig = Rig::paced();
    let events = rig.run_with(5, |_| Change::constrained(0.7), |round| round.load.running_requests = None);
    assert_eq!(said(&events), OVERHEAD_ALARM);

    let mut rig = Rig::learned(Setting { load_known: false, ..Setting::PACED }, &[("", "flat")]);
    rig.worlds[0].setting.load_known = true;
    assert_eq!(rig.run(60, Change::NONE), []);
    assert_eq!(said(&rig.run(5, Change::speed(0.8)))[0], "regressed decode");
}

#[test]
fn absurd_figures_leave_the_baseline_sound() {
    let absurd = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -1.0, 1.0, 1e300, 1e-300, 1e8];
    for learned in [0, 60] {
        let (mut rig, mut n) = (Rig::new(Setting::BUSY, &[("a", "flat"), ("b", "flat")]), 0);
        rig.run(learned, Change::NONE);
        rig.run_edited(400, |round| {
            n += 1;
            let pick = |stride: usize| absurd[n / stride % absurd.len()];
            round.control.tokens_per_second = Some(TokensPerSecond(pick(1)));
            round.control.ttft = Some(Seconds(pick(2)));
            round.overhead = Some(Overhead { ratio: pick(3), per_token: Seconds(0.0) });
            round.costs.compile = Some(Seconds(pick(4)));
            (round.load.running_requests, round.load.waiting_requests) = (Some(pick(5)), Some(pick(7)));
            (round.load.gpu_ratio, round.load.scheduler_cpu_cores) = (Some(pick(11)), Some(pick(13)));
        });
        let saved = rig.detector.save(&rig.first()).unwrap();
        rig.detector.restore(&rig.first(), &saved).unwrap();
        let statuses = rig.detector.status(&rig.first());
        assert!(
            statuses.iter().flat_map(|s| [s.baseline, s.level, s.change]).flatten().all(f64::is_finite),
            "{statuses:?}"
        );
    }
}

#[test]
fn an_undo_leaves_a_later_alarm_of_another_signal_standing() {
    let mut rig = Rig::paced();
    rig.run(10, Change::constrained(0.8));
    rig.detector.accept(&[rig.first()], minute(70));
    rig.run(10, Change { speed: 0.6, ..Change::constrained(0.8) });
    rig.detector.undo(&[rig.first()], minute(80));
    assert_eq!([SignalGroup::Overhead, SignalGroup::Decode].map(|signal| rig.status(signal).regressed), [true; 2]);
}

#[test]
fn an_acceptance_right_after_the_alarm_takes_the_new_level_though_the_suspicion_is_older() {
    let mut rig = Rig::paced();
    assert_eq!(rig.run(6, Change::constrained(0.974)), []);
    while rig.run(1, Change::constrained(0.5)).is_empty() {}
    rig.detector.accept(&[rig.first()], minute(70));
    assert_eq!(rig.run(30, Change::constrained(0.5)), []);
}

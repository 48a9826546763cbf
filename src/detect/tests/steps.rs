//! Rounds that have step times, and their meeting with baselines that were learned from means.

use super::world::{Change, Setting};
use super::{Rig, assert_near, said};
use crate::model::{Arm, Cause, Round, Seconds, SignalGroup, TokensPerSecond};

/// Takes the world's speeds as those of undisturbed steps, and adds stalls that take this share of the time.
pub fn with_steps(stall_ratio: f64) -> impl Fn(&mut Round) + Copy {
    move |round| {
        for &arm in Arm::ALL {
            let arm = round.arm_mut(arm);
            let speed = arm.tokens_per_second.unwrap().0;
            arm.tokens_per_second = Some(TokensPerSecond(speed * (1.0 - stall_ratio)));
            (arm.step, arm.stall_ratio) = (Some(Seconds(speed.recip())), Some(stall_ratio));
        }
        round.overhead = round.overhead_of_arms();
    }
}

/// The same rounds as a release without step times saw them.
fn means_only(stall_ratio: f64) -> impl Fn(&mut Round) + Copy {
    move |round| {
        with_steps(stall_ratio)(round);
        for &arm in Arm::ALL {
            (round.arm_mut(arm).step, round.arm_mut(arm).stall_ratio) = (None, None);
        }
    }
}

#[test]
fn step_times_take_over_from_a_baseline_of_means_in_silence() {
    let mut rig = Rig::new(Setting::BUSY, &[("", "flat")]);
    rig.run_edited(200, means_only(0.3));
    assert_eq!(rig.run_edited(5, with_steps(0.3)), []);
    assert!(!rig.status(SignalGroup::Decode).learning && !rig.status(SignalGroup::Decode).on_step);
    assert_eq!(rig.run_edited(200, with_steps(0.3)), []);
    assert!(rig.status(SignalGroup::Decode).on_step && rig.status(SignalGroup::Overhead).on_step);
}

#[test]
fn an_alarm_of_means_stands_when_step_times_come_and_its_level_is_not_learned() {
    let (mut rig, slower) = (Rig::new(Setting::BUSY, &[("", "flat")]), |_: &_| Change::constrained(0.7));
    rig.run_edited(200, means_only(0.3));
    rig.run_with(10, slower, means_only(0.3));
    assert_eq!(rig.causes(), [Cause::ConstraintsSlower]);
    assert_eq!(rig.run_with(300, slower, with_steps(0.3)), []);
    assert_eq!(said(&rig.run_edited(200, with_steps(0.3))), ["recovered overhead", "resolved constraints_slower"]);
    assert_eq!(said(&rig.run_with(6, slower, with_steps(0.3))), ["regressed overhead", "finding constraints_slower"]);
}

#[test]
fn an_alarm_that_stood_for_long_on_a_busy_server_ends_as_soon_as_the_steps_recover() {
    let mut rig = Rig::new(Setting::BUSY, &[("", "flat")]);
    rig.run_edited(200, with_steps(0.3));
    rig.run_with(300, |_| Change::constrained(0.7), with_steps(0.3));
    assert_eq!(said(&rig.run_edited(7, with_steps(0.3))), ["recovered overhead", "resolved constraints_slower"]);
}

#[test]
fn a_round_that_doubts_itself_proves_less() {
    let alarms = |error| {
        let mut rig = Rig::new(Setting { peak: 1.0, ..Setting::PACED }, &[("", "flat")]);
        rig.run_edited(60, with_steps(0.3));
        let unsure = |round: &mut Round| {
            with_steps(0.3)(round);
            round.control.step_error_ratio = Some(error);
            round.arm_mut(Arm::Constrained).step_error_ratio = Some(error);
        };
        !rig.run_with(8, |_| Change::constrained(0.9), unsure).is_empty()
    };
    assert_eq!([alarms(0.01), alarms(0.2)], [true, false]);
}

/// A round in which another request shared the CPU with the control.
fn jumped(round: &mut Round) {
    with_steps(0.1)(round);
    round.control.step = round.control.step.map(|step| Seconds(1.9 * step.0));
    round.control.step_error_ratio = Some(0.32);
    round.arm_mut(Arm::Constrained).step_error_ratio = Some(0.01);
}

#[test]
fn rounds_whose_step_jumped_do_not_undo_the_proof_of_the_others() {
    let (mut rig, slower) = (Rig::new(Setting::PACED, &[("", "flat")]), |_: &_| Change::constrained(0.9));
    rig.run_edited(60, with_steps(0.3));
    for _ in 0..4 {
        rig.run_with(1, slower, jumped);
        rig.run_with(1, slower, with_steps(0.3));
    }
    assert_eq!(rig.causes(), [Cause::ConstraintsSlower]);
}

#[test]
fn a_slower_step_is_proven_though_its_size_changes_with_the_batch() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.run_edited(60, with_steps(0.3));
    for speed in [0.6, 0.85, 0.6, 0.85, 0.6, 0.85] {
        rig.run_with(1, |_| Change::speed(speed), with_steps(0.3));
    }
    assert_eq!(rig.causes(), [Cause::DecodingSlower]);
}

#[test]
fn the_onset_stays_when_step_times_join_an_alarm_of_means() {
    let (mut rig, slower) = (Rig::new(Setting::PACED, &[("", "flat")]), |_: &_| Change::constrained(0.7));
    rig.run_edited(60, with_steps(0.0));
    rig.run_with(6, slower, |round| {
        with_steps(0.0)(round);
        round.arm_mut(Arm::Constrained).step = None;
    });
    let first = rig.status(SignalGroup::Overhead);
    rig.run_with(6, slower, with_steps(0.0));
    let later = rig.status(SignalGroup::Overhead);
    assert!(first.regressed && !first.on_step && later.on_step && later.since == first.since, "{first:?} {later:?}");
}

#[test]
fn a_large_regression_ends_even_if_the_control_has_a_new_speed() {
    for speed in [0.85, 1.15] {
        let mut rig = Rig::new(Setting { load_known: false, ..Setting::PACED }, &[("", "flat")]);
        rig.run_edited(40, with_steps(0.0));
        rig.run_with(10, |_| Change::constrained(0.4), with_steps(0.0));
        assert!(rig.status(SignalGroup::Overhead).regressed);
        rig.run_with(12, |_| Change::speed(speed), with_steps(0.0));
        assert!(!rig.status(SignalGroup::Overhead).regressed, "{speed}");
    }
}

#[test]
fn rounds_that_all_overstate_their_error_still_raise_and_end_an_alarm() {
    let doubting = |round: &mut Round| {
        with_steps(0.3)(round);
        Arm::ALL.iter().for_each(|&arm| round.arm_mut(arm).step_error_ratio = Some(0.08));
    };
    let mut rig = Rig::new(Setting { peak: 1.0, ..Setting::PACED }, &[("", "flat")]);
    rig.run_edited(60, doubting);
    rig.run_with(12, |_| Change::constrained(0.75), doubting);
    assert!(rig.status(SignalGroup::Overhead).regressed);
    rig.run_edited(40, doubting);
    assert!(!rig.status(SignalGroup::Overhead).regressed);
}

#[test]
fn a_fuller_kv_cache_explains_a_longer_step_and_the_same_cache_does_not() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    let mut run = |rounds, kv_cache: f64, speed: f64| {
        let load = |round: &mut Round| {
            with_steps(0.2)(round);
            (round.load.running_requests, round.load.kv_cache_ratio) = (Some(20.0), Some(kv_cache));
        };
        said(&rig.run_with(rounds, |_| Change::speed(speed), load))
    };
    assert!([run(100, 0.1, 1.0), run(100, 0.6, 0.75), run(20, 0.1, 1.0)].concat().is_empty());
    assert!(run(8, 0.1, 0.75).contains(&"regressed decode".into()));
}

#[test]
fn workloads_of_one_replica_learn_and_prove_together() {
    let rounds_until = |names: &[(&str, &str)]| {
        let mut rig = Rig::new(Setting::PACED, names);
        let learning = (1..40).find(|_| {
            rig.run_edited(1, with_steps(0.1));
            !rig.status(SignalGroup::Overhead).learning
        });
        let slower = |rig: &mut Rig| rig.run_with(1, |_| Change::constrained(0.85), with_steps(0.1));
        let proving = (1..10).find(|_| !slower(&mut rig).is_empty());
        slower(&mut rig);
        assert_near(rig.findings()[0].change, 0.15);
        (learning, proving)
    };
    assert_eq!(rounds_until(&[("", "a")]), (Some(30), Some(4)));
    assert_eq!(rounds_until(&[("", "a"), ("", "b"), ("", "c"), ("", "d")]), (Some(12), Some(2)));
}

#[test]
fn progress_counts_the_rounds_that_the_replica_needs() {
    let after_six = |names: &[(&str, &str)]| {
        let mut rig = Rig::new(Setting::PACED, names);
        rig.run_edited(6, with_steps(0.1));
        rig.status(SignalGroup::Overhead).learning_progress
    };
    assert_eq!(after_six(&[("", "a")]), Some(0.2));
    assert_eq!(after_six(&[("", "a"), ("", "b"), ("", "c"), ("", "d")]), Some(0.5));
}

#[test]
fn overhead_of_means_is_as_sharp_with_the_load_unknown() {
    let mut rig = Rig::new(Setting::GATEWAY, &[("", "flat")]);
    assert_eq!(rig.run(45, Change::NONE), []);
    assert_eq!(said(&rig.run(8, Change::constrained(0.85))), ["regressed overhead", "finding constraints_slower"]);
}

//! Replicas that come and go.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::world::{Change, DAY, Setting, minute, series};
use super::{Rig, assert_near, said};
use crate::model::{Cause, Round, Series, SignalGroup};

const PODS: [(&str, &str); 3] = [("a", "flat"), ("b", "flat"), ("c", "flat")];

fn slow_a(series: &Series) -> Change {
    if &*series.replica == "a" { Change::speed(0.7) } else { Change::NONE }
}

/// Removes every replica, and only then adds a new one.
fn roll_out(rig: &mut Rig) {
    rig.worlds.iter().for_each(|world| rig.detector.suspend(&world.series));
    rig.worlds.truncate(1);
    rig.worlds[0].series.replica = "new".into();
}

#[test]
fn a_slower_rollout_alarms_and_is_blamed() {
    let mut rig = Rig::learned(Setting::PACED, &PODS);
    rig.run_edited(1, |round| round.server_version = Some("1.0".into()));
    roll_out(&mut rig);
    let events = rig.run_with(6, |_| Change::speed(0.8), |round| round.server_version = Some("1.1".into()));
    assert_eq!(said(&events), ["version_changed", "regressed decode", "finding decoding_slower"]);
    assert!(rig.only_finding(Cause::DecodingSlower).version_change.is_some());
}

#[test]
fn a_rollout_that_is_as_fast_is_quiet() {
    let mut rig = Rig::learned(Setting::BUSY, &PODS);
    roll_out(&mut rig);
    assert_eq!(rig.run(1, Change::NONE), []);
    assert!(!rig.status(SignalGroup::Decode).learning);
    assert_eq!(rig.run(200, Change::speed(0.97)), []);
}

#[test]
fn the_allowance_for_another_machine_ends_within_a_day() {
    for (setting, machine) in
        [(Setting::PACED, 0.96), (Setting::PACED, 1.04), (Setting { noise: 0.005, ..Setting::PACED }, 0.96)]
    {
        let mut rig = Rig::new(setting, &PODS[..1]);
        rig.run(3 * DAY, Change::NONE);
        roll_out(&mut rig);
        assert_eq!(rig.run(DAY, Change::speed(machine)), [], "{machine}");
        assert_eq!(said(&rig.run(30, Change::speed(0.95 * machine))), ["regressed decode", "finding decoding_slower"]);
    }
}

#[test]
fn rollouts_that_each_lose_a_little_add_up_to_an_alarm() {
    let mut rig = Rig::new(Setting::PACED, &PODS[..1]);
    rig.run(3 * DAY, Change::NONE);
    let alarmed = [("b", 0.96), ("c", 0.92)].map(|(name, speed)| {
        roll_out(&mut rig);
        rig.worlds[0].series.replica = name.into();
        !rig.run(200, Change::speed(speed)).is_empty()
    });
    assert_eq!(alarmed, [false, true]);
}

#[test]
fn what_is_inherited_is_the_baseline_last_accepted_and_never_a_regression() {
    for accepted in [false, true] {
        let mut rig = Rig::learned(Setting::PACED, &PODS);
        rig.run(100, Change::speed(0.8));
        if accepted {
            rig.detector.accept(&[rig.first()], minute(160));
        }
        roll_out(&mut rig);
        rig.run(10, Change::speed(0.8));
        assert_eq!(rig.status(SignalGroup::Decode).regressed, !accepted);
    }
}

#[test]
fn nothing_is_inherited_across_setups_or_from_a_forgotten_target() {
    let setup = |setup: &'static str| move |round: &mut Round| round.setup = setup.into();
    for (forgotten, new_setup) in [(true, "a"), (false, "b")] {
        let mut rig = Rig::new(Setting::PACED, &PODS);
        rig.run_edited(40, setup("a"));
        roll_out(&mut rig);
        if forgotten {
            PODS.iter().for_each(|(replica, workload)| rig.detector.forget(&series(replica, workload)));
        }
        rig.run_edited(1, setup(new_setup));
        assert!(rig.status(SignalGroup::Decode).learning);
    }
}

#[test]
fn forgetting_a_plain_target_s_last_series_leaves_nothing() {
    let mut rig = Rig::paced();
    rig.detector.suspend(&rig.first());
    rig.detector.forget(&rig.first());
    assert!(rig.detector.targets.is_empty());
}

#[test]
fn a_replica_that_falls_behind_its_peers_is_named() {
    let mut rig = Rig::learned(Setting::PACED, &PODS);
    assert_eq!(said(&rig.run_with(10, slow_a, |_| {})), ["regressed decode", "finding slow_replica"]);
    let finding = rig.only_finding(Cause::SlowReplica);
    assert_eq!(finding.summary, "On chat (a), this replica is 30% slower than its peers.");
    assert!(finding.pages);
}

#[test]
fn one_that_was_always_behind_is_named_without_a_page_until_accepted() {
    let mut rig = Rig::new(Setting::PACED, &PODS);
    assert_eq!(said(&rig.run_with(50, slow_a, |_| {})), ["finding slow_replica"]);
    let finding = rig.only_finding(Cause::SlowReplica);
    assert_near(finding.change, 0.3);
    assert!(!finding.pages);
    assert_eq!(said(&rig.detector.accept(&[rig.first()], minute(50))), ["accepted", "resolved slow_replica"]);
    assert_eq!(rig.run_with(50, slow_a, |_| {}), []);
}

#[test]
fn a_busier_replica_is_not_a_slower_one() {
    let mut rig = Rig::new(Setting::BUSY, &PODS);
    rig.worlds[0].setting.peak = 120.0;
    let mut speeds = [0.0; 3];
    let events = rig.run_edited(DAY, |round| {
        let pod = PODS.iter().position(|(name, _)| *name == &*round.series.replica).unwrap();
        speeds[pod] += round.control.tokens_per_second.unwrap().0;
    });
    assert!(events.iter().all(|event| event.cause == Some(Cause::Busy)), "{events:?}");
    assert!(speeds[0] < 0.8 * speeds[1], "by its load alone it is far slower: {speeds:?}");
    rig.run_with(20, |series| if &*series.replica == "a" { Change::speed(0.5) } else { Change::NONE }, |_| {});
    assert!(rig.causes().contains(&Cause::SlowReplica), "{:?}", rig.causes());
}

#[test]
fn a_whole_fleet_that_slows_has_no_slow_replica() {
    let mut rig = Rig::learned(Setting::PACED, &PODS);
    let events = rig.run(20, Change::speed(0.6));
    assert!(events.iter().all(|event| event.cause != Some(Cause::SlowReplica)), "{events:?}");
    rig.only_finding(Cause::DecodingSlower);
}

#[test]
fn a_peer_that_keeps_its_speed_at_an_unfamiliar_load_makes_no_replica_look_slow() {
    for (old_load, peers_load, own_load) in [(0.0, 6.0, 0.0), (0.5, 5.0, 1.0), (5.0, 5.0, 0.5), (0.5, 20.0, 0.5)] {
        let mut rig = Rig::new(Setting::PACED, &[("a", "flat"), ("b", "flat")]);
        let mut dice = StdRng::seed_from_u64(1);
        let mut run = |rounds, of_a: f64, of_b: f64| {
            rig.run_edited(rounds, |round| {
                let load = if &*round.series.replica == "b" { of_b } else { of_a };
                round.load.running_requests = Some(load * dice.random_range(0.5..1.5));
            })
        };
        run(60, old_load, old_load);
        let mut events = run(60, own_load, peers_load);
        events.retain(|event| event.cause == Some(Cause::SlowReplica));
        assert_eq!(events, [], "from {old_load} to {own_load} and {peers_load}");
    }
}

#[test]
fn a_replica_with_very_many_workloads_still_has_its_finding_announced_once() {
    let names: Vec<String> = (0..200).map(|number| format!("w{number}")).collect();
    let mut rig = Rig::learned(Setting::PACED, &names.iter().map(|name| ("", name.as_str())).collect::<Vec<_>>());
    let events = rig.run(7, Change::speed(0.7));
    assert_eq!(
        said(&events).iter().filter(|said| said.starts_with("finding")).collect::<Vec<_>>(),
        ["finding decoding_slower"]
    );
}

#[test]
fn a_regression_is_not_learned_as_normal_under_a_new_name() {
    type Rename = fn(&mut Series);
    let of_target: Rename = |series| series.target = "renamed".into();
    let with_a_rollout: Rename = |series| (series.probe, series.replica) = ("renamed".into(), "b".into());
    for (rename, address, is_kept) in [(of_target, 1, true), (of_target, 2, false), (with_a_rollout, 2, true)] {
        let (mut rig, setup) =
            (Rig::new(Setting::PACED, &[("a", "flat")]), |round: &mut Round| round.setup = "s".into());
        rig.run_edited(60, setup);
        rig.detector.locate(&rig.first().replica_key(), 1);
        rig.detector.suspend(&rig.first());
        rename(&mut rig.worlds[0].series);
        rig.detector.resume(&rig.first(), Default::default(), minute(60));
        rig.detector.locate(&rig.first().replica_key(), address);
        rig.run_with(20, |_| Change::constrained(0.7), setup);
        assert_eq!(rig.causes() == [Cause::ConstraintsSlower], is_kept, "{}", rig.first());
    }
}

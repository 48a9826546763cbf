//! The ways in which a baseline or an alarm could be lost.

use super::daemon::{Daemon, Pod, RETENTION, said};
use crate::detect::TurnedOff;
use crate::model::Restored;

type Fault = fn(&mut Pod);

const RAISED: [&str; 2] = ["regressed overhead", "finding constraints_slower"];
const REMOVED: [&str; 2] = ["removed overhead", "resolved constraints_slower"];
const NONE: [&str; 0] = [];

/// A replica with a standing alarm. An empty name is that of a target without discovery.
fn alarmed(name: &'static str) -> Daemon {
    let mut daemon = Daemon::learned([(name, Pod::default())]);
    daemon.change(name, |pod| pod.overhead = 0.5);
    assert_eq!(said(&daemon.run(8)), RAISED);
    daemon
}

#[test]
fn a_replica_that_returns_gets_its_own_baseline() {
    let mut daemon = Daemon::learned([("fast", Pod::default()), ("slow", Pod { speed: 211.0, ..Pod::default() })]);
    assert_eq!(daemon.change("slow", |pod| pod.workloads.clear()), []);
    assert_eq!(
        [daemon.run(20), daemon.change("slow", |pod| pod.workloads = vec!["flat"]), daemon.run(40)].concat(),
        []
    );
}

#[test]
fn an_alarm_ends_with_its_series_says_why_and_returns_with_it() {
    for (name, restarts) in [("", false), ("", true), ("a", false), ("a", true)] {
        let mut daemon = alarmed(name);
        let since = daemon.status().findings().next().unwrap().since;
        let events = daemon.change(name, |pod| pod.workloads.clear());
        assert_eq!((said(&events), daemon.findings().len()), (REMOVED.map(String::from).into(), 0));
        assert!(events.iter().all(|event| event.message.contains("no longer probed")), "{events:?}");
        if restarts {
            assert_eq!(daemon.restart(daemon.stored.clone()), []);
        }
        let events = daemon.change(name, |pod| *pod = Pod { overhead: 0.5, ..Pod::default() });
        assert_eq!((said(&events), events[1].since), (RAISED.map(String::from).into(), Some(since)));
        assert_eq!((daemon.run(60), daemon.findings().len()), (vec![], 1));
    }
}

#[test]
fn a_replica_that_went_while_the_daemon_was_down_has_its_finding_closed() {
    let mut daemon = alarmed("a");
    assert_eq!(daemon.restart(daemon.stored.clone()), []);
    daemon.pods.clear();
    assert_eq!(said(&daemon.restart(daemon.stored.clone())), REMOVED);
    assert_eq!(daemon.findings(), NONE);
}

#[test]
fn an_absent_series_is_kept_until_the_retention_ends() {
    for (away, want) in [(RETENTION.as_secs() - 100, &RAISED[..]), (RETENTION.as_secs() + 100, &[])] {
        let mut daemon = alarmed("");
        daemon.change("", |pod| pod.workloads.clear());
        daemon.wait(away);
        assert_eq!(said(&daemon.change("", |pod| pod.workloads = vec!["flat"])), want);
    }
}

#[test]
fn an_address_that_returns_after_hours_must_show_its_regression_again() {
    for (overhead, want) in [(0.1, &[][..]), (0.5, &RAISED)] {
        let mut daemon = alarmed("a");
        daemon.change("a", |pod| pod.workloads.clear());
        daemon.wait(7200);
        assert_eq!(daemon.change("a", |pod| *pod = Pod { overhead, ..Pod::default() }), []);
        assert_eq!(said(&daemon.run(10)), want);
    }
}

#[test]
fn a_model_that_changes_for_two_rounds_and_back_keeps_its_alarm() {
    let mut daemon = alarmed("");
    daemon.change("", |pod| pod.model = "other");
    let events = daemon.run(2);
    assert_eq!(said(&events), ["new_baseline", "resolved constraints_slower"]);
    assert!(events[1].message.contains("settings changed"), "{events:?}");
    daemon.restart(daemon.stored.clone());
    daemon.change("", |pod| pod.model = "m");
    assert_eq!(said(&daemon.run(60)), ["new_baseline", RAISED[0], RAISED[1]]);
    assert_eq!(daemon.findings(), ["constraints_slower page"]);
}

#[test]
fn a_renamed_workload_takes_its_alarm_along_and_another_does_not() {
    for (name, want) in [("flat-2", &RAISED[..]), ("nested", &[])] {
        let mut daemon = alarmed("");
        assert_eq!(said(&daemon.change("", |pod| pod.workloads = vec![name])), REMOVED);
        assert_eq!(said(&daemon.run(3)), want);
        assert_eq!(daemon.findings().len(), want.len() / 2);
    }
}

#[test]
fn a_finding_ends_while_what_shows_it_is_turned_off() {
    let cases: [(Fault, _, _); 2] = [
        (|pod| pod.compile_seconds = 0.9, TurnedOff { compile_time: true, ..Default::default() }, "compile_slower"),
        (|pod| pod.enforces = false, TurnedOff { enforcement: true, ..Default::default() }, "not_enforced"),
    ];
    for (fault, turned_off, cause) in cases {
        let mut daemon = Daemon::learned([("", Pod::default())]);
        daemon.change("", fault);
        assert_eq!(said(&daemon.run(8)), [format!("finding {cause}")]);
        assert_eq!(said(&daemon.change("", |pod| pod.turned_off = turned_off)), [format!("resolved {cause}")]);
        assert_eq!([daemon.run(3), daemon.restart(daemon.stored.clone()), daemon.accept()].concat(), []);
        daemon.change("", |pod| pod.turned_off = TurnedOff::default());
        assert_eq!(daemon.findings(), [format!("{cause} page")]);
    }
}

#[test]
fn an_acceptance_names_each_change_with_its_levels_and_can_be_undone() {
    let cases: [(Fault, _, &[&str]); 3] = [
        (|pod| pod.overhead = 0.5, ["overhead 50%, normally 10%", "accepted as normal. Its level was page"], &[]),
        (|pod| pod.compile_seconds = 0.9, ["normally 100", "compile_slower ends"], &[]),
        (|pod| pod.enforces = false, ["is not enforced", "goes from page to info"], &["not_enforced info"]),
    ];
    for (fault, words, left) in cases {
        let mut daemon = Daemon::learned([("", Pod::default())]);
        daemon.change("", fault);
        daemon.run(8);
        let (before, events) = (daemon.findings(), daemon.accept());
        assert_eq!(events.len(), words.len(), "{events:?}");
        for (event, words) in events.iter().zip(words) {
            assert!(event.message.contains(words) && event.reason.as_deref() == Some("planned"), "{event:?}");
        }
        assert_eq!([daemon.run(20), daemon.accept(), daemon.restart(daemon.stored.clone())].concat(), []);
        assert_eq!(daemon.findings(), left);
        assert_eq!(said(&daemon.undo())[0], "undone");
        assert_eq!((daemon.findings(), daemon.undo()), (before, vec![]));
    }
}

#[test]
fn an_undo_reaches_a_replica_that_inherited_the_acceptance_and_pages_for_nothing_that_is_mended() {
    let mut daemon = alarmed("old");
    daemon.accept();
    daemon.change("old", |pod| pod.workloads.clear());
    daemon.change("new", |pod| pod.overhead = 0.5);
    assert_eq!(daemon.run(10), []);
    daemon.undo();
    assert_eq!(said(&daemon.run(10)), RAISED);

    daemon.accept();
    daemon.change("new", |pod| pod.overhead = 0.1);
    daemon.run(10);
    assert_eq!(said(&[daemon.undo(), daemon.run(10)].concat()), ["undone"]);
}

#[test]
fn baselines_that_are_read_late_replace_those_learned_meanwhile() {
    let mut daemon = alarmed("");
    let stored = daemon.stored.clone();
    assert_eq!([daemon.restart(Restored::default()), daemon.run(100), daemon.restore(stored)].concat(), []);
    assert_eq!(daemon.findings(), ["constraints_slower page"]);
}

#[test]
fn an_alarm_whose_events_were_lost_is_announced_again() {
    let mut daemon = alarmed("");
    assert_eq!(said(&daemon.restart(Restored { open: Default::default(), ..daemon.stored.clone() })), RAISED);
}

#[test]
fn a_baseline_is_stored_again_before_the_retention_could_drop_it() {
    let mut daemon = alarmed("");
    daemon.stored.baselines.clear();
    daemon.wait(RETENTION.as_secs() / 2);
    assert_eq!(daemon.stored.baselines.len(), 1);
}

//! New models, new revisions, and baselines from a file.

use super::daemon::{Daemon, Pod, said};
use crate::detect::{GateQuestion, Imported};
use crate::model::BaselineFile;
use crate::rollout::GateVerdict::{self, Fail, Pass, Undecided};

fn fp8(pod: &mut Pod) {
    (pod.model, pod.overhead) = ("m-fp8", 0.35);
}

#[test]
fn a_new_model_with_more_overhead_is_a_warning_until_it_is_accepted() {
    let mut daemon = Daemon::learned([("", Pod::default())]);
    daemon.change("", fp8);
    let events = daemon.run(100);
    assert_eq!(said(&events), ["new_baseline", "model_changed", "finding model_slower"]);
    let want = "the model changed from m to m-fp8; overhead went from 10% to 35%; free text went from 248.";
    assert!(events[1].message.contains(want), "{events:?}");
    daemon.restart(daemon.stored.clone());
    assert_eq!(daemon.findings(), ["model_slower warning"]);

    daemon.change("", |pod| pod.model = "m-int4");
    daemon.run(20);
    assert_eq!(daemon.findings(), ["model_slower warning"]);
    assert_eq!(said(&daemon.accept()), ["accepted", "resolved model_slower"]);
    assert_eq!(said(&daemon.undo()), ["undone", "finding model_slower"]);
    daemon.change("", |pod| *pod = Pod::default());
    daemon.run(3);
    assert_eq!(daemon.findings(), [""; 0]);
}

#[test]
fn a_new_model_is_held_against_the_replicas_that_it_replaces_and_an_equal_one_is_only_reported() {
    for (overhead, findings) in [(0.35, &["b model_slower warning", "c model_slower warning"][..]), (0.1, &[])] {
        let mut daemon = Daemon::learned([("a", Pod::default())]);
        daemon.change("a", |pod| pod.workloads.clear());
        daemon.change("b", |pod| (pod.model, pod.overhead) = ("m-fp8", overhead));
        assert_eq!(said(&daemon.run(60))[0], "model_changed");
        daemon.change("c", |pod| (pod.model, pod.overhead) = ("m-fp8", overhead));
        daemon.run(10);
        assert_eq!(daemon.findings(), findings);
    }
}

fn exported() -> Imported {
    let file = Daemon::learned([("a", Pod::default())]).registry.export(|_| true);
    Imported::read(&BaselineFile::parse(&serde_json::to_string(&file).unwrap()).unwrap()).unwrap()
}

#[test]
fn a_baseline_from_a_file_catches_what_a_new_daemon_would_learn() {
    let slow = Pod { overhead: 0.4, ..Pod::default() };
    let mut started = Daemon::learned([]);
    started.registry.start_from(exported());
    started.change("", |pod| *pod = slow.clone());

    let mut running = Daemon::learned([("", slow)]);
    let (entry, passed_over) = running.registry.import(|_| true, &exported(), running.now());
    assert_eq!((said(&running.store(entry)), passed_over.len()), (vec!["new_baseline".into()], 0));
    running.restart(running.stored.clone());
    for mut daemon in [started, running] {
        daemon.run(5);
        assert_eq!(daemon.findings(), ["constraints_slower page"]);
    }
}

#[test]
fn a_new_series_says_once_whether_the_file_had_its_baseline() {
    for (model, want) in [("m", "is that of baseline_file"), ("other", "baseline_file has no baseline")] {
        let mut daemon = Daemon::learned([]);
        daemon.registry.start_from(exported());
        daemon.change("", |pod| pod.model = model);
        let events = daemon.run(5);
        assert!(events.len() == 1 && events[0].message.contains(want), "{events:?}");
    }
}

#[test]
fn a_baseline_of_another_model_is_not_imported() {
    let mut daemon = Daemon::learned([("", Pod { model: "other", ..Pod::default() })]);
    let (entry, passed_over) = daemon.registry.import(|_| true, &exported(), daemon.now());
    assert!(
        entry.events.is_empty() && passed_over[0].ends_with("of another model, workload or probe"),
        "{passed_over:?}"
    );
}

fn verdict(daemon: &Daemon, listed: &[&str]) -> (GateVerdict, String) {
    ask(daemon, listed, false)
}

fn ask(daemon: &Daemon, listed: &[&str], is_canary: bool) -> (GateVerdict, String) {
    let (target, listed) = (&"chat".into(), listed.to_vec());
    let gate = daemon.registry.gate(&GateQuestion {
        target,
        revisions: [None; 2],
        listed,
        series: Default::default(),
        is_canary,
        margin: 0.05,
        overhead_ceiling: &|_| None,
    });
    (gate.verdict, format!("{} {}", gate.old.unwrap_or_default(), gate.new.unwrap_or_default()))
}

#[test]
fn the_gate_judges_the_newest_running_revision_and_never_repeats_an_old_verdict() {
    let mut daemon = Daemon::learned([("a", Pod { revision: Some("1"), ..Pod::default() })]);
    assert_eq!(verdict(&daemon, &["1"]), (Undecided, " 1".into()));
    daemon.change("b", |pod| pod.revision = Some("2"));
    daemon.run(2);
    assert_eq!(verdict(&daemon, &["1", "2"]), (Undecided, "1 2".into()));
    daemon.change("a", |pod| pod.workloads.clear());
    daemon.run(30);
    daemon.restart(daemon.stored.clone());
    assert_eq!(verdict(&daemon, &["2"]), (Pass, "1 2".into()));

    assert_eq!(verdict(&daemon, &["2", "3"]), (Undecided, "2 3".into()));
    daemon.change("c", |pod| (pod.revision, pod.speed) = (Some("3"), 200.0));
    daemon.run(10);
    assert_eq!(verdict(&daemon, &["2", "3"]), (Fail, "2 3".into()));
    daemon.change("c", |pod| pod.workloads.clear());
    assert_eq!(verdict(&daemon, &["2"]), (Pass, "1 2".into()));
    assert_eq!(ask(&daemon, &["2"], true), (Undecided, " 2".into()));
}

#[test]
fn a_stable_pod_that_is_replaced_during_a_canary_stays_the_old_side() {
    let mut daemon = Daemon::learned([("a", Pod { revision: Some("1"), ..Pod::default() })]);
    daemon.change("canary", |pod| (pod.revision, pod.speed) = (Some("2"), 200.0));
    daemon.run(2);
    daemon.change("a", |pod| pod.workloads.clear());
    daemon.change("b", |pod| pod.revision = Some("1"));
    daemon.run(30);
    assert_eq!(ask(&daemon, &["1", "2"], true), (Fail, "1 2".into()));
}

#[test]
fn a_stable_pod_that_was_not_ready_for_a_while_lets_no_slow_canary_pass() {
    let mut daemon = Daemon::learned([("a", Pod { revision: Some("1"), ..Pod::default() })]);
    daemon.change("canary", |pod| (pod.revision, pod.speed) = (Some("2"), 200.0));
    for rounds_away in [10, 1, 1] {
        daemon.run(30);
        daemon.change("a", |pod| pod.workloads.clear());
        daemon.run(rounds_away);
        daemon.change("a", |pod| *pod = Pod { revision: Some("1"), ..Pod::default() });
        daemon.run(30);
        assert_ne!(ask(&daemon, &["1", "2"], true).0, Pass);
    }
}

#[test]
fn a_revision_that_comes_back_is_a_new_run() {
    for name in ["canary", "another"] {
        let mut daemon = Daemon::learned([("a", Pod { revision: Some("1"), ..Pod::default() })]);
        daemon.change("canary", |pod| pod.revision = Some("hash"));
        daemon.run(30);
        assert_eq!(ask(&daemon, &["1", "hash"], true), (Pass, "1 hash".into()));
        daemon.change("b", |pod| pod.revision = Some("2"));
        daemon.run(2);
        for gone in ["a", "canary"] {
            daemon.change(gone, |pod| pod.workloads.clear());
        }
        daemon.run(10);

        daemon.change(name, |pod| *pod = Pod { revision: Some("hash"), speed: 180.0, ..Pod::default() });
        assert_eq!(ask(&daemon, &["2", "hash"], true), (Undecided, "2 hash".into()));
        daemon.run(10);
        assert_eq!(ask(&daemon, &["2", "hash"], true), (Fail, "2 hash".into()));
    }
}

#[test]
fn a_canary_on_a_slightly_slower_machine_does_not_fail() {
    let mut daemon = Daemon::learned([("a", Pod { revision: Some("1"), ..Pod::default() })]);
    daemon.change("canary", |pod| (pod.revision, pod.speed) = (Some("2"), pod.speed / 1.08));
    daemon.run(200);
    assert_eq!(ask(&daemon, &["1", "2"], true).0, Undecided);
}

#[test]
fn a_sidecar_passes_an_acceptance_on_though_it_sees_nothing_wrong() {
    let mut daemon = Daemon::learned([("", Pod { revision: Some("7d9f"), ..Pod::default() })]);
    let accepted = |daemon: &Daemon| daemon.status().targets[0].series[0].revision.as_ref().unwrap().accepted;
    assert_eq!(accepted(&daemon), None);
    assert!(daemon.accept()[0].message.contains("revision 7d9f is accepted"));
    daemon.restart(daemon.stored.clone());
    assert_eq!((accepted(&daemon), daemon.accept()), (Some(true), Vec::new()));
    assert_eq!((said(&daemon.undo()), accepted(&daemon)), (vec!["undone".into()], Some(false)));
}

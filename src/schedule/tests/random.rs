//! Random reloads, departures, returns, pauses and restarts.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::daemon::{Daemon, Pod};
use crate::detect::TurnedOff;
use crate::model::{Entry, Event, Pause};

const PODS: [&str; 2] = ["a", "b"];
const WORKLOADS: [&str; 3] = ["flat", "flat-renamed", "nested"];

#[derive(Clone, Debug)]
enum Step {
    Run(u32),
    Wait(u64),
    Probe(&'static str, Vec<&'static str>),
    Slow(&'static str, bool),
    Enforce(&'static str, bool),
    Verify(&'static str, bool),
    Model(&'static str, &'static str),
    Up(&'static str, bool),
    Pause(bool),
    Restart,
    AcceptAndUndo,
}

fn step() -> impl Strategy<Value = Step> {
    let pod = || select(&PODS[..]);
    prop_oneof![
        6 => (1..9_u32).prop_map(Step::Run),
        1 => select(&[5, 7200][..]).prop_map(Step::Wait),
        4 => (pod(), subsequence(&WORKLOADS[..], 0..=2)).prop_map(|(pod, workloads)| Step::Probe(pod, workloads)),
        2 => (pod(), prop::bool::weighted(0.8)).prop_map(|(pod, is_slow)| Step::Slow(pod, is_slow)),
        1 => (pod(), any::<bool>()).prop_map(|(pod, enforces)| Step::Enforce(pod, enforces)),
        1 => (pod(), any::<bool>()).prop_map(|(pod, verifies)| Step::Verify(pod, verifies)),
        1 => (pod(), select(&["m", "other"][..])).prop_map(|(pod, model)| Step::Model(pod, model)),
        1 => prop::bool::weighted(0.3).prop_map(Step::Pause),
        2 => (pod(), any::<bool>()).prop_map(|(pod, is_up)| Step::Up(pod, is_up)),
        2 => Just(Step::Restart),
        1 => Just(Step::AcceptAndUndo),
    ]
}

/// Returns the step's events, and the reasons that it can give for ending something.
fn take(daemon: &mut Daemon, step: Step) -> (Vec<Event>, &'static [&'static str]) {
    const UNMEASURED: &[&str] = &["no longer probed", "no longer measured"];
    match step {
        Step::Run(rounds) => {
            (daemon.run(rounds), &["back to normal", "no longer show it", "settings changed", "answers again"])
        }
        Step::Wait(seconds) => (daemon.wait(seconds), &[]),
        Step::Probe(pod, workloads) => (daemon.change(pod, |pod| pod.workloads = workloads), UNMEASURED),
        Step::Slow(pod, is_slow) => (daemon.change(pod, |pod| pod.overhead = if is_slow { 0.5 } else { 0.1 }), &[]),
        Step::Enforce(pod, enforces) => (daemon.change(pod, |pod| pod.enforces = enforces), &[]),
        Step::Model(pod, model) => (daemon.change(pod, |pod| pod.model = model), &[]),
        Step::Up(pod, is_up) => (daemon.change(pod, |pod| pod.is_up = is_up), &[]),
        Step::Verify(pod, verifies) => {
            let turned_off = TurnedOff { enforcement: !verifies, ..Default::default() };
            (daemon.change(pod, |pod| pod.turned_off = turned_off), UNMEASURED)
        }
        Step::Pause(is_paused) => {
            daemon.admission.pauses.set(None, is_paused.then(Pause::default), daemon.now());
            (daemon.store(Entry::default()), &[])
        }
        Step::Restart => {
            let (pods, before) =
                (daemon.pods.clone(), (daemon.findings(), daemon.admission.allows(&"chat".into(), super::tokens(1))));
            let events = daemon.restart(daemon.stored.clone());
            daemon.pods = pods;
            assert_eq!((daemon.findings(), daemon.admission.allows(&"chat".into(), super::tokens(1))), before);
            (events, &[])
        }
        Step::AcceptAndUndo => {
            let (before, events) = (daemon.findings(), [daemon.accept(), daemon.undo()].concat());
            assert_eq!(daemon.findings(), before);
            (events, &["accepted as normal"])
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_view_agrees_every_end_says_why_and_slow_is_never_learned(steps in prop::collection::vec(step(), 1..30)) {
        let usual = Pod { workloads: vec!["flat", "nested"], ..Pod::default() };
        let mut daemon = Daemon::learned(PODS.map(|name| (name, usual.clone())));
        for step in steps {
            let (events, reasons) = take(&mut daemon, step);
            for event in events.iter().filter(|event| !event.closes().is_empty()) {
                prop_assert!(reasons.iter().any(|why| event.message.contains(why)), "{event:?}");
            }
            daemon.findings();
        }
        take(&mut daemon, Step::Pause(false));
        for name in PODS {
            daemon.change(name, |pod| *pod = Pod { workloads: WORKLOADS.into(), overhead: 0.5, ..Pod::default() });
        }
        daemon.run(12);
        prop_assert_eq!(daemon.findings(), ["a constraints_slower page", "b constraints_slower page"]);
        prop_assert!(daemon.status().findings().all(|finding| finding.workloads.len() == WORKLOADS.len()));
        daemon.accept();
        prop_assert!(daemon.findings().is_empty());
    }
}

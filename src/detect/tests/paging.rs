//! Which alarms page, and why the others do not.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::world::{Change, Setting};
use super::{Rig, said};
use crate::model::{Answers, Arm, Cause, EventState, NoPage, Round, SignalGroup};

fn delay_first_tokens(round: &mut Round) {
    Arm::ALL.iter().for_each(|&arm| round.arm_mut(arm).ttft.iter_mut().for_each(|ttft| ttft.0 *= 10.0));
}

fn paging(rig: &Rig) -> Vec<Cause> {
    rig.findings().iter().filter(|finding| finding.pages).map(|finding| finding.cause).collect()
}

#[test]
fn a_replica_that_was_always_slow_still_pages_and_its_events_say_so() {
    let mut rig = Rig::new(Setting::PACED, &[("a", "flat"), ("b", "flat"), ("c", "flat")]);
    let slow = |share| {
        move |series: &crate::model::Series| if &*series.replica == "a" { Change::speed(share) } else { Change::NONE }
    };
    let of_findings = |events: Vec<crate::model::Event>| {
        Vec::from_iter(
            events
                .into_iter()
                .filter(|event| event.state == EventState::Finding)
                .map(|event| (event.cause.unwrap(), event.pages)),
        )
    };
    assert_eq!(of_findings(rig.run_with(80, slow(0.75), |_| {})), [(Cause::SlowReplica, Some(false))]);
    let late = rig.run_with(10, slow(0.75), |round| {
        if &*round.series.replica == "a" {
            delay_first_tokens(round)
        }
    });
    assert_eq!(of_findings(late), [(Cause::FirstTokenLater, Some(true))]);
    assert_eq!(of_findings(rig.run_with(20, slow(0.5), |_| {})), [(Cause::SlowReplica, Some(true))]);
}

#[test]
fn one_api_pages_by_itself_and_one_workload_says_why_it_does_not() {
    for (names, want) in [(["flat/responses", "flat/chat"], None), (["flat", "nested"], Some(NoPage::Minority))] {
        let mut rig = Rig::learned(Setting::PACED, &names.map(|name| ("", name)));
        rig.run_edited(10, |round| {
            if &*round.series.workload == names[0] {
                delay_first_tokens(round)
            }
        });
        let reasons = rig.detector.unpaged(&rig.first().replica_key());
        assert_eq!((paging(&rig).is_empty(), reasons.first().map(|of| of.2)), (want.is_some(), want), "{names:?}");
    }
}

#[test]
fn an_alarm_that_is_no_longer_measured_opens_no_page() {
    let mut rig = Rig::paced();
    rig.run_with(10, |_| Change::speed(0.5), delay_first_tokens);
    assert_eq!(paging(&rig), [Cause::DecodingSlower]);
    let events = rig.run_edited(20, |round| Arm::ALL.iter().for_each(|&arm| round.arm_mut(arm).ttft = None));
    assert_eq!(said(&events), ["recovered decode", "resolved decoding_slower"]);
    assert_eq!(rig.detector.unpaged(&rig.first().replica_key())[0].2, NoPage::Unconfirmed);
}

#[test]
fn a_fault_that_comes_with_a_new_model_is_not_learned() {
    type Fault = fn(&mut Round);
    let bad: Fault = |round| round.answers.bad_ratio = Some(1.0);
    for (fault, want) in
        [((|round| round.enforced = Some(false)) as Fault, Cause::NotEnforced), (bad, Cause::MoreBadAnswers)]
    {
        let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
        let serve = |round: &mut Round, model: &str| {
            (round.model, round.setup, round.enforced) = (Some(model.into()), model.into(), Some(true));
            round.answers = Answers { checked: Some(2.0), bad_ratio: Some(0.0), cut_ratio: None };
        };
        rig.run_edited(60, |round| serve(round, "old"));
        rig.run_edited(60, |round| {
            serve(round, "new");
            fault(round);
        });
        assert_eq!(paging(&rig), [want]);
    }
}

#[test]
fn every_alarm_pages_or_has_a_reason_that_holds() {
    let workloads = ["flat", "nested", "union"];
    let mut reasons_seen = std::collections::BTreeSet::new();
    for seed in 0..40 {
        let (mut rig, mut random) =
            (Rig::learned(Setting::PACED, &workloads.map(|name| ("", name))), SmallRng::seed_from_u64(seed));
        for _ in 0..6 {
            let changes = workloads
                .map(|_| [Change::NONE, Change::speed(0.6), Change::constrained(0.6)][random.random_range(0..3)]);
            let ttfts = workloads.map(|_| random.random_range(0..4));
            let place = |name: &str| workloads.iter().position(|known| *known == name).unwrap();
            for _ in 0..random.random_range(1..12) {
                rig.run_with(
                    1,
                    |series| changes[place(&series.workload)],
                    |round| match ttfts[place(&round.series.workload)] {
                        0 => {}
                        1 => round.control.ttft = None,
                        _ => delay_first_tokens(round),
                    },
                );
                let (findings, unpaged) = (rig.findings(), rig.detector.unpaged(&rig.first().replica_key()));
                for series in rig.worlds.iter().map(|world| &world.series) {
                    for alarm in rig.detector.status(series).iter().filter(|status| status.regressed) {
                        let causes = [
                            Some(alarm.signal.cause()),
                            (alarm.signal == SignalGroup::Ttft).then_some(Cause::CompileSlower),
                        ];
                        let pages = findings.iter().any(|of| {
                            of.pages && causes.contains(&Some(of.cause)) && of.workloads.contains(&series.workload)
                        });
                        let reason =
                            unpaged.iter().find(|of| (&of.0, of.1) == (&series.workload, alarm.signal)).map(|of| of.2);
                        assert!(pages || reason.is_some(), "seed {seed}: {alarm:?}");
                        assert!(reason != Some(NoPage::Effect) || !paging(&rig).is_empty(), "seed {seed}: {alarm:?}");
                        reasons_seen.extend(reason);
                    }
                }
                assert!(
                    findings.iter().all(|finding| finding.change.is_none_or(|change| change > 0.0)),
                    "{findings:?}"
                );
            }
        }
    }
    assert!([NoPage::Minority, NoPage::Effect, NoPage::Unconfirmed].iter().all(|why| reasons_seen.contains(why)));
}

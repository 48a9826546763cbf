//! Each cause, in its own words.

use super::world::{Change, Setting, minute};
use super::{Rig, assert_near, said};
use crate::model::{ArmSummary, Cause, Kind, Round, Seconds, Series, SignalGroup, SpeechSummary};

fn three_workloads() -> Rig {
    Rig::learned(Setting::PACED, &[("", "flat"), ("", "nested"), ("", "union")])
}

fn only(workloads: &'static [&str], change: Change) -> impl Fn(&Series) -> Change {
    move |series| if workloads.contains(&&*series.workload) { change } else { Change::NONE }
}

#[test]
fn constraints_got_slower_after_an_upgrade() {
    let mut rig = three_workloads();
    let version = |version: &'static str| move |round: &mut Round| round.server_version = Some(version.into());
    assert_eq!(rig.run_edited(1, version("1.0")), []);
    let events = rig.run_with(5, only(&["nested"], Change::constrained(0.8)), version("1.1"));
    assert_eq!(said(&events), ["version_changed", "regressed overhead", "finding constraints_slower"]);

    let finding = rig.only_finding(Cause::ConstraintsSlower);
    assert_eq!(
        finding.summary,
        "On chat, constrained decoding is 20% slower (overhead 41%, normally 26%) for nested; \
         the server went from version 1.0 to 1.1 at about that time."
    );
    assert!(finding.pages && finding.advice.starts_with("Try rolling back to version 1.0."));
    assert_eq!((finding.workloads, finding.since), (vec!["nested".into()], minute(61)));

    rig.run_edited(1, version("1.0"));
    assert!(rig.only_finding(Cause::ConstraintsSlower).advice.starts_with("The server is back on version 1.0"));
}

#[test]
fn an_old_upgrade_is_not_blamed() {
    let mut rig = Rig::paced();
    rig.run_edited(1, |round| round.server_version = Some("1.0".into()));
    rig.run_edited(60, |round| round.server_version = Some("1.1".into()));
    rig.run(5, Change::constrained(0.8));
    assert_eq!(rig.only_finding(Cause::ConstraintsSlower).version_change, None);
}

#[test]
fn all_decoding_got_slower_only_when_the_workloads_agree() {
    let mut rig = three_workloads();
    assert_eq!(said(&rig.run_with(20, only(&["flat"], Change::speed(0.8)), |_| {})), ["regressed decode"]);
    let events = rig.run(8, Change::speed(0.8));
    assert_eq!(said(&events), ["regressed decode", "finding decoding_slower", "regressed decode"]);
    assert_eq!(
        rig.only_finding(Cause::DecodingSlower).summary,
        "On chat, all decoding is 20% slower (57.1 tok/s, normally 71.4 tok/s), while TTFT and the queue did not grow."
    );
}

#[test]
fn a_workload_that_is_seldom_probed_does_not_hold_up_the_page() {
    let mut rig = Rig::learned(Setting::PACED, &[("", "flat")]);
    let mut hourly = Rig::new(Setting::PACED, &[("", "nested")]).worlds.remove(0);
    for hour in 0..40 {
        hourly.minute = 60 * hour;
        rig.detector.observe(&hourly.round(Change::NONE));
    }
    rig.run(6, Change::speed(0.8));
    rig.only_finding(Cause::DecodingSlower);
}

#[test]
fn a_late_first_token_is_a_cause_unless_slower_decoding_explains_it() {
    let mut rig = three_workloads();
    rig.run(8, Change::ttft(1.8));
    assert_near(rig.only_finding(Cause::FirstTokenLater).change, 0.8);
    rig.run(8, Change { ttft: 1.8, ..Change::speed(0.7) });
    assert!(rig.only_finding(Cause::DecodingSlower).summary.contains("first tokens are later too"));
}

#[test]
fn a_busy_server_does_not_page() {
    let mut rig = three_workloads();
    let crowd =
        |round: &mut Round| (round.load.running_requests, round.load.waiting_requests) = (Some(40.0), Some(12.0));
    assert_eq!(said(&rig.run_with(30, |_| Change { ttft: 20.0, ..Change::speed(0.6) }, crowd)), ["finding busy"]);
    let finding = rig.only_finding(Cause::Busy);
    assert_eq!(
        finding.summary,
        "On chat, the server is simply busy, with 40 requests running (usually 0) and 12 waiting."
    );
    assert!(!finding.pages);
    assert_eq!(said(&rig.run(10, Change::NONE)), ["resolved busy"]);
}

#[test]
fn compiling_got_slower_though_few_rounds_measure_it() {
    let (mut rig, mut n) = (Rig::paced(), 0);
    let mut run = |rig: &mut Rig, rounds, seconds| {
        rig.run_edited(rounds, |round| {
            n += 1;
            round.costs.compile = (n % 5 == 0).then_some(Seconds(seconds));
        })
    };
    assert_eq!(run(&mut rig, 200, 0.15), []);
    assert_eq!(said(&run(&mut rig, 25, 0.6)), ["finding compile_slower"]);
    assert_eq!(
        rig.only_finding(Cause::CompileSlower).summary,
        "On chat, compiling a new constraint takes 300% longer (600 ms, normally 150 ms) for flat."
    );
}

#[test]
fn a_late_first_token_in_the_constrained_arm_alone_is_compiling() {
    let mut rig = Rig::paced();
    let events = rig.run_edited(6, |round| round.constrained.as_mut().unwrap().ttft = Some(Seconds(0.2)));
    assert_eq!(said(&events), ["regressed ttft", "finding compile_slower"]);
    assert_near(rig.status(SignalGroup::Ttft).level, 0.2);
    assert_near(rig.status(SignalGroup::Ttft).baseline, 0.05);
}

fn hardware(cpu_cores: f64, gpu_ratio: f64) -> impl Fn(&mut Round) {
    move |round| (round.load.scheduler_cpu_cores, round.load.gpu_ratio) = (Some(cpu_cores), Some(gpu_ratio))
}

/// Its constraint costs 12%.
const LIGHT: Change = Change { constrained_speed: 1.2, ..Change::NONE };

#[test]
fn the_cpu_is_saturated_while_the_gpu_waits() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    assert_eq!(rig.run_with(60, |_| LIGHT, hardware(1.0, 0.3)), [], "a spinning core alone");
    rig.run_with(8, |_| Change::constrained(0.8), hardware(1.0, 0.3));
    assert_eq!(rig.causes(), [Cause::ConstraintsSlower, Cause::CpuSaturated]);
    let want = "On chat, the server's CPU is saturated (1.0 cores in use) while its GPU waits (30% busy).";
    assert_eq!(rig.findings()[1].summary, want);
}

#[test]
fn the_gpu_is_busy_while_throughput_is_far_under_that_of_free_text() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    assert_eq!(rig.run_with(60, |_| LIGHT, hardware(0.3, 0.85)), []);
    rig.run_with(8, |_| Change::NONE, hardware(0.3, 0.85));
    assert_eq!(rig.causes(), [Cause::ConstraintsSlower, Cause::GpuInefficient]);
    let finding = &rig.findings()[1];
    assert_eq!(finding.summary, "On chat, the GPU is 85% busy while flat runs 26% under the free-text baseline.");
    assert!(finding.pages);

    let mut always = Rig::paced();
    assert_eq!(always.run_edited(8, hardware(0.3, 0.65)), []);
    always.run_edited(8, hardware(0.3, 0.85));
    assert!(!always.only_finding(Cause::GpuInefficient).pages);
}

#[test]
fn a_lost_enforcement_pages_and_one_that_never_was_does_not() {
    let mut rig = Rig::paced();
    let mut verdict =
        |enforced| (said(&rig.run_edited(1, |round| round.enforced = enforced)), rig.findings().pop().map(|f| f.pages));
    assert_eq!(verdict(Some(false)), (vec!["finding not_enforced".into()], Some(false)));
    assert_eq!(verdict(Some(true)), (vec!["resolved not_enforced".into()], None));
    assert_eq!(verdict(Some(false)), (vec!["finding not_enforced".into()], Some(true)));
    assert_eq!(verdict(None), (vec![], Some(true)));
    assert_eq!(rig.findings()[0].summary, "On chat, the constraint of flat is no longer enforced.");
}

#[test]
fn a_starved_prober_is_named_and_its_timings_are_ignored() {
    let mut rig = Rig::paced();
    let starve = |round: &mut Round| (round.discarded, round.prober_lag) = (true, Some(Seconds(0.3)));
    assert_eq!(said(&rig.run_with(20, |_| Change::speed(0.3), starve)), ["finding prober_starved"]);
    assert!(rig.only_finding(Cause::ProberStarved).summary.contains("waited 300 ms"));
    assert_eq!(said(&rig.run(6, Change::NONE)), ["resolved prober_starved"]);
}

#[test]
fn a_first_token_is_late_only_beyond_the_probers_own_lag() {
    let (mut rig, lag) = (Rig::paced(), |round: &mut Round| round.prober_lag = Some(Seconds(0.045)));
    assert_eq!(rig.run_with(10, |_| Change::ttft(1.8), lag), []);
    assert_eq!(said(&rig.run_with(10, |_| Change::ttft(4.0), lag)), ["regressed ttft", "finding first_token_later"]);
}

#[test]
fn speech_got_slower() {
    let mut rig = Rig::new(Setting::PACED, &[("", "tts")]);
    rig.worlds[0].series.kind = Kind::Tts;
    let speak = |rtf| {
        move |round: &mut Round| {
            round.control = ArmSummary { tokens_per_second: None, ..round.control.clone() };
            (round.constrained, round.overhead) = (None, None);
            round.speech = Some(SpeechSummary { rtf: Some(rtf), ..SpeechSummary::default() });
        }
    };
    assert_eq!(rig.run_edited(40, speak(0.1)), []);
    assert_eq!(said(&rig.run_edited(6, speak(0.15))), ["regressed rtf", "finding speech_slower"]);
    assert_near(rig.only_finding(Cause::SpeechSlower).change, 0.5);
    let signals: Vec<_> = rig.detector.status(&rig.first()).iter().map(|status| status.signal).collect();
    assert_eq!(signals, [SignalGroup::Ttft, SignalGroup::Rtf]);
}

//! Restarts.

use super::steps::with_steps;
use super::world::{Change, DAY, Setting, series};
use super::{Rig, assert_near, said};
use crate::detect::{Detector, RestoreError};
use crate::model::{DetectorOptions, Round, SignalGroup};

fn restart(rig: &mut Rig) {
    let old = std::mem::replace(&mut rig.detector, Detector::new(DetectorOptions::default()));
    for series in Vec::from_iter(rig.worlds.iter().map(|world| world.series.clone())) {
        rig.restore(&series, &old.save(&series).unwrap());
    }
    rig.detector.open = old.open;
}

#[test]
fn a_restart_after_every_round_changes_nothing_that_is_said() {
    let story = |restarting: bool| {
        let (mut rig, mut events) = (Rig::new(Setting::BUSY, &[("", "flat"), ("", "nested")]), Vec::new());
        for n in 0..110 {
            let upgraded = (60..85).contains(&n);
            let change = if upgraded { Change { constrained_speed: 0.7, ..Change::speed(0.7) } } else { Change::NONE };
            let version = |round: &mut Round| round.server_version = Some(if upgraded { "2" } else { "1" }.into());
            events.extend(rig.run_with(1, |_| change, version));
            if restarting {
                restart(&mut rig);
            }
        }
        events.into_iter().map(|event| (event.time, event.since, event.message)).collect::<Vec<_>>()
    };
    assert_eq!(story(false).len(), 14, "{:#?}", story(false));
    assert_eq!(story(true), story(false));
}

#[test]
fn the_newest_version_wins_whichever_series_is_restored_last() {
    let mut rig = Rig::learned(Setting::PACED, &[("", "flat"), ("", "nested")]);
    rig.run_edited(1, |round| round.server_version = Some("1".into()));
    let stale = rig.detector.save(&series("", "nested")).unwrap();
    rig.run_edited(1, |round| round.server_version = Some("2".into()));
    restart(&mut rig);
    rig.detector.restore(&series("", "nested"), &stale).unwrap();
    assert_eq!(rig.run_edited(1, |round| round.server_version = Some("2".into())), []);
}

#[test]
fn a_stored_baseline_from_before_traffic_had_a_digest_takes_the_first_that_it_meets() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.restore_announced(&include_str!("format-1.json").replace(r#""setup":"""#, r#""setup":"c0ffee""#));
    let mut is_new =
        |setup: &str| said(&rig.run_edited(1, |round| round.setup = setup.into())).contains(&"new_baseline".into());
    assert_eq!(["c0ffee-1", "c0ffee-2", "decade", "decade-1"].map(&mut is_new), [false, true, true, true]);
}

#[test]
fn the_stored_form_stays_small() {
    let mut rig = Rig::new(Setting::BUSY, &[("", "flat")]);
    rig.run(3 * DAY, Change::NONE);
    let bytes = rig.detector.save(&rig.first()).unwrap().len();
    assert!(bytes < 7000, "{bytes}");
}

/// Stores in the field hold this form, so it must always be read.
#[test]
fn format_1_is_read() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.restore_announced(include_str!("format-1.json"));
    assert_near(rig.status(SignalGroup::Overhead).change, 0.25);
    assert_eq!(said(&rig.run(6, Change::NONE)), ["recovered overhead", "resolved constraints_slower"]);
}

#[test]
fn format_2_is_read() {
    let mut rig = Rig::new(Setting::PACED, &[("", "flat")]);
    rig.restore_announced(include_str!("format-2.json"));
    let status = rig.status(SignalGroup::Overhead);
    assert!(status.regressed && status.on_step, "{status:?}");
    assert_eq!(said(&rig.run_edited(6, with_steps(0.0))), ["recovered overhead", "resolved constraints_slower"]);
}

#[test]
fn damaged_or_newer_state_is_refused_and_changes_nothing() {
    let mut rig = Rig::paced();
    let saved = rig.detector.save(&rig.first()).unwrap();
    let impossible = saved.replace("\"weight\":", "\"weight\":-");
    for text in ["", "{}", &saved[..saved.len() / 2], &impossible] {
        assert!(matches!(rig.detector.restore(&rig.first(), text), Err(RestoreError::Damaged(_))), "{text}");
    }
    assert!(matches!(rig.detector.restore(&rig.first(), r#"{"format":5}"#), Err(RestoreError::OtherFormat(5))));
    assert_eq!(rig.detector.save(&rig.first()), Some(saved));
}

//! The store and the archive together, on real files.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use tempfile::tempdir;

use super::columns::full_round;
use super::database::FILE;
use super::*;
use crate::model::{
    Arm, Entry, Event, EventState, Evidence, Figure, OpenEvents, Restored, Retention, Round, SignalGroup, StorePart,
};

const FOR_EVER: Retention = Retention { age: Duration::MAX, bytes: u64::MAX };

fn minute(n: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(1_774_965_900 + n * 60, 123_456_789).unwrap()
}

fn entry(time: DateTime<Utc>, target: &str) -> Entry {
    let round = full_round(time, target);
    let series = round.series.clone();
    Entry {
        events: vec![Event {
            conclusion: None,
            time,
            target: series.target.clone(),
            replica: series.replica.clone(),
            probe: series.probe.clone(),
            workload: series.workload.clone(),
            signal: Some(SignalGroup::Overhead),
            state: EventState::Regressed,
            change: Some(0.15),
            since: Some(time),
            cause: None,
            workloads: Vec::new(),
            pages: None,
            message: "slower".into(),
            reason: None,
        }],
        baselines: vec![(series.clone(), format!("state at {time}"))],
        evidence: round.failure.clone().map(|failure| Evidence {
            time,
            series,
            failure,
            answer: None,
            curl: "curl".into(),
            line: None,
            server_message: None,
        }),
        notes: vec![(format!("spent/{target}"), time.to_string())],
        round: Some(round),
    }
}

fn rounds(dir: &Path, query: &Query) -> Vec<Round> {
    let mut all = Vec::new();
    let keep = |round| {
        all.push(round);
        Ok::<_, Error>(())
    };
    Archive::open(dir).unwrap().rounds(query, keep).unwrap();
    all
}

fn times(dir: &Path, query: &Query) -> Vec<DateTime<Utc>> {
    rounds(dir, query).iter().map(|round| round.time).collect()
}

fn events(dir: &Path, query: &Query) -> Vec<Event> {
    let mut all = Vec::new();
    let keep = |event| {
        all.push(event);
        Ok::<_, Error>(())
    };
    Archive::open(dir).unwrap().events(query, keep).unwrap();
    all
}

fn stored(dir: &Path) -> Restored {
    Archive::open(dir).unwrap().restore().unwrap()
}

fn open(events: &[Event]) -> OpenEvents {
    let mut open = OpenEvents::default();
    events.iter().for_each(|event| open.apply(event));
    open
}

/// One whose event leaves nothing open.
fn calm_entry(time: DateTime<Utc>, target: &str) -> Entry {
    let mut entry = entry(time, target);
    entry.events[0].state = EventState::Recovered;
    entry
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn copy(from: &Path, to: &Path, names: &[&str]) {
    for name in names {
        fs::copy(from.join(name), to.join(name)).unwrap();
    }
}

/// As a release with no step times stored it.
fn entry_without_steps() -> Entry {
    let mut entry = entry(minute(0), "chat");
    let round = entry.round.as_mut().unwrap();
    (round.answered_by, round.model, round.revision) = (None, None, None);
    (round.answers, round.long_prompt, round.connect, round.tls_handshake) = Default::default();
    (round.batch, round.no_batch, round.batch_bad_answers) = Default::default();
    (round.answering_model, round.fingerprint, round.prompt_tokens, round.tokens_per_step) = Default::default();
    (round.longest_silence, round.costs.compile_stall, round.load.scheduler_cpu_cores) = Default::default();
    (round.load.users, round.control.errors, round.arm_mut(crate::model::Arm::Constrained).errors) = Default::default();
    let speech = round.speech.as_mut().unwrap();
    (speech.first_audible, speech.longest_gap, speech.clipping_ratio, speech.word_error_ratio) = Default::default();
    for arm in std::iter::once(&mut round.control).chain(&mut round.constrained) {
        (arm.step, arm.step_error_ratio, arm.stall_ratio, arm.first_answer, arm.reasoning_tokens) = Default::default();
    }
    entry
}

fn fixture(folder: &str, file: &str) -> tempfile::TempDir {
    let dir = tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder), dir.path(), &[file]);
    dir
}

fn assert_holds(dir: &Path, want: Entry) {
    let store = Store::open(dir, FOR_EVER).unwrap();
    let (notes, evidence) = (want.notes.into_iter().collect(), Vec::from_iter(want.evidence));
    assert_eq!(
        store.take_restored(),
        Some(Restored { baselines: want.baselines, notes, evidence, open: open(&want.events) })
    );
    assert_eq!(rounds(dir, &Query::default()), Vec::from_iter(want.round));
    assert_eq!(events(dir, &Query::default()), want.events);
    assert_eq!((store.health().up, store.health().set_aside), (true, 0));
}

#[tokio::test]
async fn a_finished_write_is_whole_in_the_files_of_a_store_that_was_never_closed() {
    let (dir, after_kill) = (tempdir().unwrap(), tempdir().unwrap());
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    store.write(entry(minute(0), "chat")).await;
    copy(dir.path(), after_kill.path(), &[FILE, "history.sqlite-wal"]);
    assert_holds(after_kill.path(), entry(minute(0), "chat"));
}

#[test]
fn a_folder_of_format_1_opens_whole() {
    assert_holds(fixture("state-v1", FILE).path(), entry_without_steps());
}

#[tokio::test]
async fn a_folder_without_a_figure_is_read_as_it_is_and_gains_the_figure_when_written() {
    let dir = fixture("state-v1", FILE);
    let (old, new) = (entry_without_steps().round.unwrap(), entry(minute(1), "chat").round.unwrap());
    assert_eq!(rounds(dir.path(), &Query::default()), std::slice::from_ref(&old));
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    store.write(entry(minute(1), "chat")).await;
    store.close();
    assert_eq!(rounds(dir.path(), &Query::default()), [old, new]);
}

#[tokio::test]
async fn queries_keep_the_order_of_happening_across_pages_and_a_step_back() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    let minutes: Vec<_> = (0..1100).chain([5, 6]).map(minute).collect();
    let writes: Vec<_> =
        minutes.iter().zip(["a", "b"].iter().cycle()).map(|(&time, target)| store.write(entry(time, target))).collect();
    futures_util::future::join_all(writes).await;
    eventually(|| times(dir.path(), &Query::default()) == minutes);

    let newest =
        |count, target: Option<&str>| Query { newest: Some(count), target: target.map(Into::into), ..Query::default() };
    assert_eq!(times(dir.path(), &newest(600, None)), minutes[502..]);
    assert_eq!(times(dir.path(), &newest(2, Some("b"))), [1099, 6].map(minute));
    assert_eq!(times(dir.path(), &newest(9999, Some("a"))).len(), 551);
    assert!(times(dir.path(), &newest(2, Some("c"))).is_empty());
    assert_eq!(events(dir.path(), &newest(1, Some("a"))), entry(minute(5), "a").events);
    let period = Query { since: Some(minute(4)), until: Some(minute(6)), ..Query::default() };
    assert_eq!(times(dir.path(), &period), [4, 5, 5].map(minute));
    assert_eq!(stored(dir.path()).evidence.len(), 2 * 3);
}

#[tokio::test]
async fn whatever_figure_is_stored_its_export_is_read_back() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    let wild = [u64::MAX as f64, -1e300, -1.0, 0.0, 1e-300, f64::INFINITY, f64::NAN];
    let cases = Figure::ALL.iter().flat_map(|figure| wild.map(|value| (figure, value)));
    for ((figure, value), n) in cases.zip(0..) {
        let mut round = full_round(minute(n), "chat");
        figure.set(&mut round, Arm::Control, value);
        store.write(Entry { round: Some(round), ..Entry::default() }).await;
    }
    store.close();
    let mut file = Vec::new();
    let written = csv::write(&Archive::open(dir.path()).unwrap(), &Query::default(), &mut file).unwrap();
    let read = csv::Reader::from_bytes(file).unwrap().map(Result::unwrap);
    assert_eq!([written as usize, read.count()], [Figure::ALL.len() * wild.len(); 2]);
}

#[test]
fn a_second_daemon_and_a_newer_format_are_refused() {
    let dir = tempdir().unwrap();
    let refusal = || Store::open(dir.path(), FOR_EVER).err().map(|error| error.to_string()).unwrap_or_default();
    let first = Store::open(dir.path(), FOR_EVER).unwrap();
    assert!(refusal().contains("another decodewatch"));
    first.close();
    database::open(dir.path()).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    eventually(|| refusal().contains("format 99"));
    assert!(matches!(Archive::open(dir.path()), Err(Error::Newer(99))));
}

#[tokio::test]
async fn what_could_not_be_written_is_written_once_the_folder_works() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("state");
    fs::write(&dir, "a file is in the way").unwrap();
    let store = Store::open(&dir, FOR_EVER).unwrap();
    store.write(entry(minute(0), "chat")).await;
    assert!(!store.health().up && store.health().write_errors > 0);
    fs::remove_file(&dir).unwrap();
    store.write(Entry::default()).await;
    eventually(|| store.take_restored().is_some());
    let Entry { baselines, notes, .. } = entry(minute(0), "chat");
    store.write(Entry { baselines, notes, ..Entry::default() }).await;
    store.close();
    assert_holds(&dir, entry(minute(0), "chat"));
}

#[tokio::test(start_paused = true)]
async fn a_stuck_store_is_not_waited_for_and_loses_nothing() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    let blocker = database::open(dir.path()).unwrap();
    blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
    store.write(entry(minute(0), "chat")).await;
    assert!(!store.health().up && store.health().write_errors > 0);
    drop(blocker);
    eventually(|| times(dir.path(), &Query::default()) == [minute(0)] && store.health().up);
}

/// All but the evidence, which the reserve does not keep.
fn assert_recovers(dir: &Path, want: Entry) {
    let store = Store::open(dir, FOR_EVER).unwrap();
    assert_eq!(
        store.take_restored().unwrap(),
        Restored {
            baselines: want.baselines,
            notes: want.notes.into_iter().collect(),
            evidence: vec![],
            open: open(&want.events)
        }
    );
    assert_eq!(
        (rounds(dir, &Query::default()), events(dir, &Query::default())),
        (Vec::from_iter(want.round), want.events)
    );
    store.close();
}

#[tokio::test]
async fn what_the_database_could_not_take_survives_a_kill_and_is_stored_once() {
    let (dir, after_kill) = (tempdir().unwrap(), tempdir().unwrap());
    let block = |dir: &Path| {
        let blocker = database::open(dir).unwrap();
        blocker.execute_batch("BEGIN IMMEDIATE").unwrap();
        blocker
    };
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    let _blocker = block(dir.path());
    store.write(entry(minute(0), "chat")).await;
    eventually(|| !reserve::Reserve::open(dir.path()).unwrap().1.is_empty());
    copy(dir.path(), after_kill.path(), &[FILE, "history.sqlite-wal", reserve::FILE]);

    let blocker = block(after_kill.path());
    let still_failing = Store::open(after_kill.path(), FOR_EVER).unwrap();
    assert_eq!(
        (still_failing.health().up, still_failing.take_restored().unwrap().baselines),
        (false, entry(minute(0), "chat").baselines)
    );
    drop(blocker);
    eventually(|| still_failing.health().up && reserve::Reserve::open(after_kill.path()).unwrap().1.is_empty());
    still_failing.close();

    // As if it had been killed between the commit and the clearing.
    copy(dir.path(), after_kill.path(), &[reserve::FILE]);
    eventually(|| Store::open(after_kill.path(), FOR_EVER).map(|store| store.close()).is_ok());
    assert_recovers(after_kill.path(), entry(minute(0), "chat"));
}

#[test]
fn a_reserve_of_format_1_is_recovered() {
    assert_recovers(fixture("reserve-v1", reserve::FILE).path(), entry_without_steps());
}

#[tokio::test]
async fn an_empty_note_removes_the_stored_one() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    for notes in [[("a", "1"), ("b", "2")], [("a", ""), ("c", "")]] {
        let notes = notes.map(|(key, value)| (key.into(), value.into())).into();
        store.write(Entry { notes, ..Entry::default() }).await;
    }
    eventually(|| stored(dir.path()).notes == [("b".into(), "2".into())].into());
}

#[tokio::test]
async fn a_damaged_file_is_set_aside_and_a_new_one_begun() {
    const JUNK: [u8; 4096] = [0x5a; 4096];
    for (offset, while_running) in [(0, false), (4 * 4096, false), (0, true)] {
        let dir = tempdir().unwrap();
        let mut store = Store::open(dir.path(), FOR_EVER).unwrap();
        store.write(entry(minute(0), "old")).await;
        if !while_running {
            store.close();
        }
        fs::File::options().write(true).open(dir.path().join(FILE)).unwrap().write_all_at(&JUNK, offset).unwrap();
        if !while_running {
            store = Store::open(dir.path(), FOR_EVER).unwrap();
        }
        store.write(entry(minute(1), "chat")).await;
        eventually(|| store.health().up && store.health().set_aside == 1);
        assert_eq!(times(dir.path(), &Query::default()).last(), Some(&minute(1)));
        assert!(offset > 0 || while_running || store.health().lost.len() == StorePart::ALL.len());

        let mut aside: Vec<_> = fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().path()).collect();
        aside.retain(|path| path.to_string_lossy().contains("damaged"));
        aside.sort();
        assert_eq!(fs::read(&aside[0]).unwrap()[offset as usize..][..4096], JUNK);
        assert!(!while_running || fs::metadata(&aside[2]).unwrap().len() > 0, "the log goes with it");
    }
}

#[tokio::test]
async fn old_rows_go_and_so_do_the_baselines_of_series_that_are_gone() {
    let (dir, now) = (tempdir().unwrap(), Utc::now());
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    store.write(calm_entry(now - TimeDelta::days(31), "gone")).await;
    store.write(entry(now, "chat")).await;
    database::open(dir.path()).unwrap().execute("UPDATE baselines SET seen = 0 WHERE series = 1", []).unwrap();
    store.set_retention(Retention::default());
    eventually(|| stored(dir.path()).baselines == entry(now, "chat").baselines);
    assert_eq!(times(dir.path(), &Query::default()), [now]);
    assert_eq!((events(dir.path(), &Query::default()).len(), stored(dir.path()).evidence.len()), (1, 1));
}

#[test]
fn a_start_with_the_clock_years_ahead_removes_nothing() {
    let (dir, then) = (tempdir().unwrap(), Utc::now() - TimeDelta::days(3000));
    let mut db = database::open(dir.path()).unwrap();
    pending::Pending::from(entry(then, "chat")).commit(&mut db, rows::nanos(then)).unwrap();
    prune::by_age(&db, Retention::default().age, rows::nanos(then), rows::nanos(then), &open(&[])).unwrap();
    let mut writer = writer::Writer::new(dir.path());
    while writer.prune(Retention::default()).unwrap() {}
    assert_eq!(times(dir.path(), &Query::default()), [then]);
}

#[test]
fn what_was_dated_by_a_clock_far_behind_is_kept_as_long_as_the_rounds_before_it() {
    let (dir, now, day) = (tempdir().unwrap(), Utc::now(), TimeDelta::days(1));
    let mut db = database::open(dir.path()).unwrap();
    let dated = [now - day * 31, now - day, now - day * 400, now];
    for time in dated {
        pending::Pending::from(calm_entry(time, "chat")).commit(&mut db, rows::nanos(now)).unwrap();
    }
    for (today, kept) in [(now, &dated[1..]), (now - day * 2, &dated[1..]), (now + day * 30, &dated[3..])] {
        prune::by_age(&db, Retention::default().age, rows::nanos(today), rows::nanos(today), &open(&[])).unwrap();
        assert_eq!(times(dir.path(), &Query::default()), kept);
        assert_eq!(events(dir.path(), &Query::default()).len(), kept.len());
    }
}

#[tokio::test]
async fn the_size_limit_bounds_the_files_and_keeps_the_newest() {
    let dir = tempdir().unwrap();
    let store = Store::open(dir.path(), FOR_EVER).unwrap();
    futures_util::future::join_all((0..2000).map(|n| store.write(entry(minute(n), "chat")))).await;
    eventually(|| database::bytes(dir.path()) > 1 << 20);
    store.set_retention(Retention { bytes: 1 << 20, ..FOR_EVER });
    eventually(|| database::bytes(dir.path()) <= 1 << 20);
    for n in 2000..2500 {
        store.write(entry(minute(n), "chat")).await;
        assert!(database::bytes(dir.path()) <= 1 << 20, "at round {n}");
    }
    store.close();
    assert_eq!(events(dir.path(), &Query::default())[0].time, minute(0), "what still stands keeps its event");
    let kept = times(dir.path(), &Query::default());
    assert!(kept.len() > 400 && kept.iter().rev().zip((0..2500).rev()).all(|(&time, n)| time == minute(n)));
}

#[tokio::test]
async fn an_event_outlasts_the_retention_for_as_long_as_what_it_opened_stands() {
    let (dir, now) = (tempdir().unwrap(), Utc::now());
    let first = Store::open(dir.path(), FOR_EVER).unwrap();
    let mut old = entry(now - TimeDelta::days(31), "chat");
    let opened = Event { signal: Some(SignalGroup::Decode), ..old.events[0].clone() };
    let ended = Event { state: EventState::Recovered, time: opened.time + TimeDelta::hours(1), ..opened.clone() };
    old.events.extend([opened, ended]);
    first.write(old).await;
    first.close();
    let store = Store::open(dir.path(), Retention::default()).unwrap();
    eventually(|| times(dir.path(), &Query::default()).is_empty() && events(dir.path(), &Query::default()).len() == 1);
    assert_eq!(events(dir.path(), &Query::default())[0].signal, Some(SignalGroup::Overhead));
    store.write(calm_entry(now, "chat")).await;
    store.set_retention(Retention { age: Duration::from_secs(86_400), ..FOR_EVER });
    eventually(|| events(dir.path(), &Query::default()) == calm_entry(now, "chat").events);
}

#[tokio::test]
async fn a_folder_that_turns_up_late_is_not_written_over_before_it_has_been_read() {
    for was_empty in [false, true] {
        let parent = tempdir().unwrap();
        let (dir, away) = (parent.path().join("state"), parent.path().join("away"));
        let first = Store::open(&away, FOR_EVER).unwrap();
        first.write(entry(minute(0), "chat")).await;
        first.close();
        let before = stored(&away);
        if !was_empty {
            fs::write(&dir, "a file is in the way").unwrap();
        }
        let store = Store::open(&dir, FOR_EVER).unwrap();
        assert_eq!(store.take_restored().is_some(), was_empty);
        store.write(entry(minute(1), "chat")).await;
        fs::rename(&dir, parent.path().join("stand-in")).unwrap();
        eventually(|| fs::rename(&away, &dir).is_ok() || fs::remove_dir_all(&dir).is_err());
        store.write(entry(minute(2), "chat")).await;
        eventually(|| times(&dir, &Query::default()).contains(&minute(2)));
        store.write(entry(minute(3), "chat")).await;
        for found in [stored(&dir), store.take_restored().unwrap()] {
            assert_eq!((&found.baselines, &found.notes), (&before.baselines, &before.notes));
        }
        store.write(entry(minute(4), "chat")).await;
        eventually(|| stored(&dir).baselines == entry(minute(4), "chat").baselines);
    }
}

#[tokio::test]
async fn a_folder_that_hangs_at_the_start_is_not_waited_for() {
    let dir = tempdir().unwrap();
    let reserve = dir.path().join("history.reserve");
    assert!(std::process::Command::new("mkfifo").arg(reserve).status().unwrap().success());
    let health = Store::open(dir.path(), FOR_EVER).unwrap().health();
    assert!(!health.up && health.error.unwrap().contains("did not answer"));
}

#[tokio::test]
async fn a_damaged_page_costs_only_its_own_rows_and_is_reported() {
    let whole = tempdir().unwrap();
    let first = Store::open(whole.path(), FOR_EVER).unwrap();
    futures_util::future::join_all((0..300).map(|n| first.write(entry(minute(n), "chat")))).await;
    eventually(|| times(whole.path(), &Query::default()).len() == 300);
    first.close();
    let (before, db) = (stored(whole.path()), database::open(whole.path()).unwrap());
    let leaves = |name: &str| -> Vec<u64> {
        let mut pages =
            db.prepare("SELECT pageno FROM dbstat WHERE name = ? AND pagetype = 'leaf' ORDER BY path").unwrap();
        pages.query_map([name], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let of_rounds = leaves("rounds");
    for (pages, lost) in [
        (vec![of_rounds[0]], Some(StorePart::Rounds)),
        (vec![of_rounds[0], of_rounds[of_rounds.len() - 3]], Some(StorePart::Rounds)),
        (vec![of_rounds[0], of_rounds[2], of_rounds[of_rounds.len() - 1]], Some(StorePart::Rounds)),
        (vec![of_rounds[3], of_rounds[20], of_rounds[of_rounds.len() - 1]], Some(StorePart::Rounds)),
        (vec![leaves("events")[2]], Some(StorePart::Events)),
        (leaves("notes"), Some(StorePart::Notes)),
        (leaves("series"), None),
        (leaves("rounds_by_time"), None),
    ] {
        let dir = tempdir().unwrap();
        let mut bytes = fs::read(whole.path().join(FILE)).unwrap();
        pages.iter().for_each(|page| bytes[(*page as usize - 1) * 4096..][..4096].fill(0x5a));
        fs::write(dir.path().join(FILE), bytes).unwrap();
        let store = Store::open(dir.path(), FOR_EVER).unwrap();
        let (health, kept) = (store.health(), times(dir.path(), &Query::default()).len());
        assert_eq!(
            (health.up, health.set_aside, Vec::from_iter(health.lost.into_keys())),
            (true, 1, Vec::from_iter(lost))
        );
        let notes = if lost == Some(StorePart::Notes) { Default::default() } else { before.notes.clone() };
        assert_eq!(store.take_restored(), Some(Restored { notes, ..before.clone() }));
        let most_lost =
            if lost == Some(StorePart::Rounds) { pages.len() * 300_usize.div_ceil(of_rounds.len() - 1) } else { 0 };
        assert!(kept + most_lost >= 300, "{kept} are left after damage to {pages:?}");
    }
}

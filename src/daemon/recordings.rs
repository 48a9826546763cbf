//! Keeps the raw gaps of the rounds that raise an alarm, and with `--record` those of all rounds.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use crate::history::recording::{self, Writer};
use crate::model::{Event, EventState, Round, Timings};
use crate::os::FileError;

const FOLDER: &str = "recordings";
/// The newest alarms whose files are kept, and the most rounds and bytes of each.
const KEPT_ALARMS: usize = 50;
const KEPT_ROUNDS: usize = 12;
const KEPT_BYTES: usize = 1 << 20;
/// Lines that wait for a slow disk. Any more are dropped.
const QUEUE: usize = 256;

enum Job {
    Round(String),
    Alarm { name: String, lines: String },
}

pub struct Recordings {
    jobs: mpsc::SyncSender<Job>,
    keeps_all: bool,
}

/// One series' rounds since a regression was first suspected.
#[derive(Default)]
pub struct Suspects(VecDeque<String>);

impl Recordings {
    /// A thread of its own does the writing.
    pub fn start(state_dir: Option<PathBuf>, mut all: Option<Writer>) -> std::io::Result<Self> {
        let ((jobs, waiting), keeps_all) = (mpsc::sync_channel(QUEUE), all.is_some());
        let work = move || {
            for job in waiting {
                let written = match (job, &mut all, &state_dir) {
                    (Job::Round(line), Some(file), _) => file.add(&line),
                    (Job::Alarm { name, lines }, _, Some(dir)) => write_alarm(&dir.join(FOLDER), &name, &lines),
                    _ => Ok(()),
                };
                written.unwrap_or_else(|error| tracing::warn!("a recording is lost: {error}"));
            }
        };
        std::thread::Builder::new().name("recordings".into()).spawn(work)?;
        Ok(Self { jobs, keeps_all })
    }

    /// Only for `--record`. Answers to customers' requests are not stored otherwise.
    pub fn add_if_asked(&self, round: &Round, timings: &Timings) {
        if self.keeps_all {
            self.send(Job::Round(recording::line(round, timings)));
        }
    }

    /// `events` are the round's own. `is_suspected` says that the next rounds may raise an alarm.
    pub fn add(&self, (round, timings): (&Round, &Timings), events: &[Event], is_suspected: bool, kept: &mut Suspects) {
        let has_alarmed = events.iter().any(|event| event.state == EventState::Regressed);
        self.add_if_asked(round, timings);
        if !(has_alarmed || is_suspected) {
            *kept = Suspects::default();
            return;
        }
        kept.0.extend((!timings.turns.is_empty()).then(|| recording::line(round, timings)));
        while kept.0.len() > KEPT_ROUNDS || kept.0.iter().map(String::len).sum::<usize>() > KEPT_BYTES {
            kept.0.pop_front();
        }
        if has_alarmed && !kept.0.is_empty() {
            let series = &round.series;
            let words = [&*series.target, &series.replica, &series.probe, &series.workload].join("-");
            let words =
                String::from_iter(words.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(200));
            let name = format!("{}-{words}.jsonl", round.time.format("%Y%m%dT%H%M%SZ"));
            self.send(Job::Alarm { name, lines: std::mem::take(&mut kept.0).into_iter().collect() });
        }
    }

    fn send(&self, job: Job) {
        if self.jobs.try_send(job).is_err() {
            tracing::warn!("a recording is lost: the disk does not keep up");
        }
    }
}

fn write_alarm(folder: &Path, name: &str, lines: &str) -> Result<(), FileError> {
    let failed = |error: std::io::Error| FileError { path: folder.into(), cause: error.to_string() };
    std::fs::create_dir_all(folder).map_err(failed)?;
    let files = std::fs::read_dir(folder).map_err(failed)?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut files = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|ending| ending == "jsonl")));
    // Their names start with their time.
    files.sort();
    files.iter().rev().skip(KEPT_ALARMS - 1).try_for_each(std::fs::remove_file).map_err(failed)?;
    Writer::open(&folder.join(name))?.add(lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_alarms_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        (0..KEPT_ALARMS + 5).for_each(|n| write_alarm(folder.path(), &format!("{n:03}.jsonl"), "{}\n").unwrap());
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), KEPT_ALARMS);
        assert!(!folder.path().join("004.jsonl").exists() && folder.path().join("005.jsonl").exists());
    }
}

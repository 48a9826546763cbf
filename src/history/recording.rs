//! Rounds with the raw gaps of their replies, one JSON object a line, so that the step estimator can be run again.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::columns::check_name;
use super::text::Text;
use crate::model::{Arm, Burst, Chunk, Constraint, Outcome, Round, Sample, Seconds, Timings};
use crate::os::FileError;

const FORMAT: u32 = 1;
const LONGEST_LINE: usize = 64 << 20;
/// The largest burst that is sent has 64.
const MAX_REPLIES_A_BURST: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Line {
    decodewatch_recording: u32,
    round: Round,
    /// It names a costly field's keywords. Those of a traffic file are left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    schema: Option<Value>,
    #[serde(default)]
    constraint_digest: u64,
    turns: Vec<Vec<Reply>>,
    /// Each has its own replies, and its plain ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bursts: Vec<[Vec<Reply>; 2]>,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    arm: Arm,
    /// From the start of its burst.
    sent_us: u32,
    /// The wait for each chunk. The first is the TTFT.
    gaps_us: Vec<u32>,
    /// What each chunk added to the answer.
    bytes: Vec<u32>,
    /// What each added to the server's running count, if there was one.
    tokens: Option<Vec<u32>>,
    /// So many of the first chunks were thinking.
    thinking_chunks: usize,
    /// Left out if it is that of the reply before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    tpot_seconds: Option<Seconds>,
    answer_tpot_seconds: Option<Seconds>,
    output_tokens: Option<u32>,
    answer_tokens: Option<u32>,
    leading_tokens: Option<u32>,
}

fn micros(time: Duration) -> u32 {
    time.as_micros().try_into().unwrap_or(u32::MAX)
}

/// A tool call's bytes start again after any text before it, so the differences wrap.
fn differences(totals: impl Iterator<Item = u32>) -> Vec<u32> {
    totals.scan(0, |last, total| Some(total.wrapping_sub(std::mem::replace(last, total)))).collect()
}

fn totals(differences: &[u32]) -> impl Iterator<Item = u32> {
    differences.iter().scan(0_u32, |total, &more| {
        *total = total.wrapping_add(more);
        Some(*total)
    })
}

fn replies(samples: &[Sample]) -> Vec<Reply> {
    let reply = |(index, sample): (usize, &Sample)| {
        let (chunks, before) = (sample.chunks.iter(), index.checked_sub(1).map(|before| &samples[before].text));
        let counts: Option<Vec<u32>> = chunks.clone().map(|chunk| Some(chunk.count?.get())).collect();
        Reply {
            arm: sample.arm,
            sent_us: micros(sample.sent),
            gaps_us: differences(chunks.clone().map(|chunk| micros(chunk.at))),
            bytes: differences(chunks.clone().map(|chunk| chunk.end_byte)),
            tokens: counts.map(|counts| differences(counts.into_iter())),
            thinking_chunks: chunks.clone().rposition(|chunk| chunk.reasoning).map_or(0, |last| last + 1),
            text: (before != Some(&sample.text)).then(|| sample.text.clone().unwrap_or_default()),
            tpot_seconds: sample.tpot,
            answer_tpot_seconds: sample.answer_tpot,
            output_tokens: sample.output_tokens,
            answer_tokens: sample.answer_tokens,
            leading_tokens: sample.leading_tokens,
        }
    };
    samples.iter().enumerate().map(reply).collect()
}

/// `room` is the bytes of text that the line may still hold, with each repeat written out.
fn samples(replies: Vec<Reply>, room: &mut usize) -> Result<Vec<Sample>, String> {
    if replies.len() > MAX_REPLIES_A_BURST {
        return Err(format!("a turn or burst has more than {MAX_REPLIES_A_BURST} replies"));
    }
    let mut text = None;
    let sample = |reply: Reply| {
        let count = reply.gaps_us.len();
        if reply.bytes.len() != count || reply.tokens.as_ref().is_some_and(|tokens| tokens.len() != count) {
            return Err("a reply's gaps_us, bytes and tokens differ in length".to_owned());
        }
        let mut counts = reply.tokens.as_deref().map(totals);
        let chunk = |(index, (at, end_byte)): (usize, (u32, u32))| Chunk {
            at: Duration::from_micros(at.into()),
            count: counts.as_mut().and_then(Iterator::next).and_then(NonZeroU32::new),
            end_byte,
            reasoning: index < reply.thinking_chunks,
        };
        let chunks = Vec::from_iter(totals(&reply.gaps_us).zip(totals(&reply.bytes)).enumerate().map(chunk));
        text = reply.text.clone().or(text.take());
        *room = room
            .checked_sub(text.as_ref().map_or(0, String::len))
            .ok_or_else(|| format!("its answers together are longer than the limit of {} MiB", LONGEST_LINE >> 20))?;
        Ok(Sample {
            sent: Duration::from_micros(reply.sent_us.into()),
            ttft: chunks.first().map(|first| first.at.into()),
            chunks,
            text: text.clone(),
            tpot: reply.tpot_seconds,
            answer_tpot: reply.answer_tpot_seconds,
            output_tokens: reply.output_tokens,
            answer_tokens: reply.answer_tokens,
            leading_tokens: reply.leading_tokens,
            ..Sample::new(reply.arm, Outcome::Ok)
        })
    };
    replies.into_iter().map(sample).collect()
}

/// One round, with its line end.
pub fn line(round: &Round, timings: &Timings) -> String {
    let line = Line {
        decodewatch_recording: FORMAT,
        round: round.clone(),
        schema: timings
            .constraint
            .as_ref()
            .and_then(Constraint::schema)
            .filter(|_| timings.constraint_digest == 0)
            .cloned(),
        constraint_digest: timings.constraint_digest,
        turns: timings.turns.iter().map(|turn| replies(turn)).collect(),
        bursts: timings.bursts.iter().map(|burst| [replies(&burst.own), replies(&burst.plain)]).collect(),
    };
    serde_json::to_string(&line).unwrap_or_default() + "\n"
}

/// Adds rounds to a file, which becomes its owner's alone, since it holds answers.
pub struct Writer {
    path: PathBuf,
    file: File,
}

impl Writer {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        crate::os::restrict_to_owner(path);
        let file = File::options().create(true).append(true).open(path);
        Ok(Self { path: path.into(), file: file.map_err(|error| unwritable(path, &error))? })
    }

    pub fn add(&mut self, lines: &str) -> Result<(), FileError> {
        self.file.write_all(lines.as_bytes()).map_err(|error| unwritable(&self.path, &error))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> FileError {
    FileError { path: path.into(), cause: format!("cannot be written: {error}") }
}

/// Yields a recording's rounds in its own order.
pub struct Reader {
    path: PathBuf,
    text: Text,
    number: u64,
}

impl Reader {
    pub(super) fn new(text: Text, path: &Path) -> Self {
        Self { path: path.into(), text, number: 0 }
    }

    fn read(&mut self) -> Result<Option<(Round, Timings)>, String> {
        let mut text = String::new();
        while text.trim().is_empty() {
            self.number += 1;
            self.text.allow(LONGEST_LINE);
            text.clear();
            match self.text.read_line(&mut text) {
                Ok(0) => return Ok(None),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    return Err(format!("it is longer than the limit of {} MiB", LONGEST_LINE >> 20));
                }
                Err(error) => return Err(format!("it cannot be read: {error}")),
            }
        }
        let line: Line =
            serde_json::from_str(&text).map_err(|error| format!("it is not what --record writes: {error}"))?;
        if line.decodewatch_recording != FORMAT {
            return Err(format!(
                "it has format {}, and this version reads format {FORMAT}",
                line.decodewatch_recording
            ));
        }
        let series = &line.round.series;
        for name in [&*series.target, &series.replica, &series.probe, &series.workload] {
            check_name(name).map_err(|cause| format!("a name {cause}"))?;
        }
        let room = &mut { LONGEST_LINE };
        let turns = line.turns.into_iter().map(|turn| samples(turn, room)).collect::<Result<_, _>>()?;
        let burst =
            |[own, plain]: [Vec<Reply>; 2]| Ok(Burst { own: samples(own, room)?, plain: samples(plain, room)? });
        let timings = Timings {
            constraint: line.schema.map(|schema| Constraint::Schema(schema.into())),
            constraint_digest: line.constraint_digest,
            turns,
            bursts: line.bursts.into_iter().map(burst).collect::<Result<_, String>>()?,
        };
        Ok(Some((line.round, timings)))
    }
}

impl Iterator for Reader {
    type Item = Result<(Round, Timings), FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read().transpose()?;
        Some(
            read.map_err(|cause| FileError {
                path: self.path.clone(),
                cause: format!("line {}: {cause}", self.number),
            }),
        )
    }
}

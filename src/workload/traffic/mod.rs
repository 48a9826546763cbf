//! A user's own requests, from a JSONL file.

mod foreign;
mod line;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde_json::value::RawValue;

use self::line::Clock;
pub use self::line::with_checked_calls;
use super::schema::{SAYS_NOTHING, says_nothing};
use crate::model::{Constraint, Generation, Kind, LENGTH_PINS, spelled_enum};
use crate::os::{FileError, read_text_file};

/// The file is held in memory.
const FILE_LIMIT: u64 = 256 << 20;
/// A probe's cycle through weighted requests is at least this long.
const SHORTEST_CYCLE: usize = 100;

/// One request of a file.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub generation: Generation,
    /// Where it stands in its file, from 1.
    pub line: usize,
    pub weight: Option<f64>,
    /// In seconds, from any origin. Either every entry has one or none has.
    pub timestamp: Option<f64>,
    /// A reference answer, which is passed on to the result file.
    pub expected: Option<String>,
}

spelled_enum! {
    /// Of timestamps that are plain counts.
    pub enum TimeUnit {
        Seconds = "s",
        Milliseconds = "ms",
    }
}

/// Says what is wrong with a constraint. It is asked once for each distinct one.
pub type Check<'a> = &'a dyn Fn(&Constraint) -> Result<(), String>;

/// The file's requests: at least one, in the order of their timestamps if they have any.
pub fn load(path: &Path, unit: Option<TimeUnit>, check: Check<'_>) -> Result<Vec<Entry>, FileError> {
    let parsed = parse(&read_text_file(path, FILE_LIMIT)?, unit, check);
    let Parsed { entries, guessed, left_out } = parsed.map_err(|cause| FileError { path: path.to_owned(), cause })?;
    if !left_out.is_empty() {
        tracing::warn!(
            "{}: it is read as a log, so these keys are not sent: {left_out:?}; put any that the server needs in extra_body",
            path.display()
        );
    }
    let time = |entry: Option<&Entry>| entry?.timestamp;
    if let (Some(unit), Some(first), Some(last)) = (guessed, time(entries.first()), time(entries.last())) {
        let (taken, other) = if unit == TimeUnit::Seconds { ("seconds", "ms") } else { ("milliseconds", "s") };
        tracing::warn!(
            "{}: its timestamps are taken as {taken}, so the replay lasts {}; if that is wrong, give \
             --timestamp-unit {other}",
            path.display(),
            humantime::format_duration(std::time::Duration::from_secs((last - first).ceil() as u64))
        );
    }
    // Not refused: real traffic has such schemas, and servers take them.
    if let Some(entry) = entries.iter().find(|entry| entry.generation.constraint().is_some_and(says_nothing)) {
        tracing::warn!("{}: line {}: {SAYS_NOTHING}", path.display(), entry.line);
    }
    Ok(entries)
}

/// The requests for a probe to take in turn: those of one kind, each about as often as its weight says, and
/// with no pinned length. Each has its line's number. Without a `kind`, the file must hold only one.
pub fn for_probe(path: &Path, kind: Option<Kind>, check: Check<'_>) -> Result<Vec<(usize, Generation)>, FileError> {
    cycle(load(path, Some(TimeUnit::Seconds), check)?, kind).map_err(|cause| FileError { path: path.to_owned(), cause })
}

struct Parsed {
    entries: Vec<Entry>,
    /// The timestamps' unit, if that is a guess.
    guessed: Option<TimeUnit>,
    left_out: BTreeSet<String>,
}

fn parse(text: &str, unit: Option<TimeUnit>, check: Check<'_>) -> Result<Parsed, String> {
    let (mut entries, mut clocks, mut left_out) = (Vec::new(), Vec::new(), BTreeSet::new());
    let mut known = HashMap::new();
    for (line, json) in values(text)? {
        let entry = line::entry(json, line, &mut left_out).and_then(|(mut entry, clock)| {
            clocks.push(clock);
            share_constraint(&mut entry.generation, &mut known, check)?;
            Ok(entry)
        });
        entries.push(entry.map_err(|cause| format!("line {line}: {cause}"))?);
    }
    let first = entries.first().ok_or("holds no request; write one JSON object a line")?;
    if let Some(odd) = entries.iter().find(|entry| entry.timestamp.is_some() != first.timestamp.is_some()) {
        let (with, without) = if odd.timestamp.is_some() { (odd, first) } else { (first, odd) };
        return Err(format!("line {}: has no timestamp, but line {} has; give all or none", without.line, with.line));
    }
    if let Some(both) = entries.iter().find(|entry| entry.timestamp.is_some() && entry.weight.is_some()) {
        return Err(format!("line {}: has a weight and a timestamp; a file takes one or the other", both.line));
    }
    let are_whole = entries.iter().all(|entry| entry.timestamp.is_none_or(|time| time.fract() == 0.0));
    let guess = if are_whole { TimeUnit::Milliseconds } else { TimeUnit::Seconds };
    let guessed = (unit.is_none() && clocks.contains(&Clock::CountOfTrace)).then_some(guess);
    if unit.or(guessed) == Some(TimeUnit::Milliseconds) {
        for (entry, _) in entries.iter_mut().zip(clocks).filter(|(_, clock)| *clock != Clock::Known) {
            entry.timestamp = entry.timestamp.map(|count| count / 1e3);
        }
    }
    entries.retain(|entry| entry.weight != Some(0.0));
    entries.sort_by(|a, b| a.timestamp.unwrap_or(0.0).total_cmp(&b.timestamp.unwrap_or(0.0)));
    if entries.is_empty() { Err("every weight is 0".into()) } else { Ok(Parsed { entries, guessed, left_out }) }
}

/// Each JSON value and the line on which it starts. Values may be indented, have comments between them, or be
/// the items of one array.
fn values(text: &str) -> Result<Vec<(usize, &str)>, String> {
    let (mut counted, mut line) = (0, 1);
    let mut line_of = |part: &str| {
        let offset = part.as_ptr().addr() - text.as_ptr().addr();
        line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..offset]).count();
        counted = offset;
        line
    };
    if text.trim_start().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|error| not_json(error.line(), text, &error))?;
        return Ok(items.into_iter().map(|item| (line_of(item.get()), item.get())).collect());
    }
    let (mut rest, mut found) = (text, Vec::new());
    loop {
        // Files that were joined end to end have byte-order marks inside.
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if ["#", "//", "```"].iter().any(|comment| rest.starts_with(comment)) {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            continue;
        }
        let Some(value) = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() else {
            return Ok(found);
        };
        let line = line_of(rest);
        let json = value.map_err(|error| not_json(line, rest, &error))?.get();
        found.push((line, json));
        rest = &rest[json.len()..];
    }
}

fn not_json(line: usize, text: &str, error: &serde_json::Error) -> String {
    format!("line {line}: {}", line::not_json(text, error))
}

/// Keeps one copy of each constraint, since real traffic repeats a few large schemas.
fn share_constraint(
    generation: &mut Generation,
    known: &mut HashMap<String, Constraint>,
    check: Check<'_>,
) -> Result<(), String> {
    let Generation::Text(text) = generation else { return Ok(()) };
    let Some(constraint) = &mut text.constraint else { return Ok(()) };
    let key = serde_json::to_string(constraint).map_err(|error| error.to_string())?;
    if let Some(shared) = known.get(&key) {
        constraint.clone_from(shared);
    } else {
        check(constraint)?;
        known.insert(key, constraint.clone());
    }
    Ok(())
}

fn cycle(mut entries: Vec<Entry>, kind: Option<Kind>) -> Result<Vec<(usize, Generation)>, String> {
    // A line whose tools are optional is text among text, and a tool call among tool calls or among its like.
    let checked: Vec<_> = entries.iter().map(|entry| line::with_checked_calls(&entry.generation)).collect();
    let may_call =
        |(entry, checked): (&Entry, &Option<_>)| checked.is_some() || entry.generation.kind() == Kind::ToolCall;
    if kind.map_or(entries.iter().zip(&checked).all(may_call), |kind| kind == Kind::ToolCall) {
        for (entry, checked) in entries.iter_mut().zip(checked) {
            checked.into_iter().for_each(|checked| entry.generation = checked);
        }
    }
    entries.retain(|entry| kind.is_none_or(|kind| entry.generation.kind() == kind));
    let first = entries.first().ok_or_else(|| format!("holds no request of kind {}", kind.unwrap_or(Kind::Text)))?;
    if let Some(other) = entries.iter().find(|entry| entry.generation.kind() != first.generation.kind()) {
        return Err(format!(
            "line {}: is of kind {}, but line {} of kind {}; choose one with the workload's `kind`",
            other.line,
            other.generation.kind(),
            first.line,
            first.generation.kind()
        ));
    }
    let weight = |entry: &Entry| entry.weight.unwrap_or(1.0);
    let total: f64 = entries.iter().map(weight).sum();
    let even = entries.iter().all(|entry| weight(entry) == weight(first));
    let length = if even { entries.len() } else { entries.len().max(SHORTEST_CYCLE) };
    // Each request's turns are spread evenly over the cycle, so that any stretch of rounds sees the same mix.
    let mut turns = Vec::new();
    for (at, entry) in entries.iter().enumerate() {
        let times = (weight(entry) / total * length as f64).round().max(1.0);
        let phase = (at as f64 + 0.5) / entries.len() as f64;
        turns.extend((0..times as u32).map(|turn| ((f64::from(turn) + phase) / times, entry)));
    }
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(turns.into_iter().map(|(_, entry)| (entry.line, unpinned(entry.generation.clone()))).collect())
}

fn unpinned(mut generation: Generation) -> Generation {
    if let Generation::Text(text) = &mut generation {
        text.extra.retain(|key, _| !LENGTH_PINS.contains(&key.as_str()));
    }
    generation
}

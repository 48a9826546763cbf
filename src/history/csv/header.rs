//! Finds the header, and from it the separator and what each column holds.

use std::io::{self, BufRead};

use super::cells::quoted;
use crate::history::columns::{COLUMNS, Column};
use crate::history::text::Text;

/// The columns that say whose round a row is. The first three are required.
const KEYS: [&str; 6] = ["time", "target", "workload", "probe", "replica", "kind"];
const MOST_TITLE_LINES: u64 = 100;

pub struct Header {
    pub line: u64,
    pub separator: u8,
    /// In lower case with underscores, and without the empty ones at the end.
    pub names: Vec<String>,
    pub time: usize,
    /// Where the target, workload, probe, replica and kind are.
    pub series: [Option<usize>; 5],
    pub figures: Vec<(usize, &'static Column)>,
}

impl Header {
    pub fn find(text: &mut Text) -> Result<Self, String> {
        let mut separators = b",;\t|".to_vec();
        let mut nearest = (0, "has no header".to_owned());
        for line in 1..=MOST_TITLE_LINES {
            let mut bytes = Vec::new();
            if text.read_until(b'\n', &mut bytes).map_err(|error| unreadable(line, &error))? == 0 {
                break;
            }
            if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator, ..]
            | [b'"', b's', b'e', b'p', b'=', separator, ..] = bytes[..]
            {
                separators.insert(0, separator);
            }
            for &separator in &separators {
                let names = split(&bytes, separator);
                let missing: Vec<_> =
                    KEYS.into_iter().take(3).filter(|key| !names.iter().any(|name| name == key)).collect();
                if missing.is_empty() {
                    return Self::new(line, separator, names).map_err(|cause| format!("line {line}: {cause}"));
                }
                if 3 - missing.len() > nearest.0 {
                    nearest = (3 - missing.len(), format!("line {line}: the header lacks {}", missing.join(" and ")));
                }
            }
        }
        Err(format!("{}; a CSV file of rounds starts with time,target,workload,control_tokens_per_second,…", nearest.1))
    }

    fn new(line: u64, separator: u8, names: Vec<String>) -> Result<Self, String> {
        let known = || KEYS.into_iter().chain(COLUMNS.iter().map(|column| &*column.name));
        if let Some(twice) = known().find(|known| names.iter().filter(|name| name == known).count() > 1) {
            return Err(format!("the header has {twice} twice"));
        }
        let place = |wanted: &str| names.iter().position(|name| name == wanted);
        let figures: Vec<_> = COLUMNS.iter().filter_map(|column| Some((place(&column.name)?, column))).collect();
        if figures.is_empty() {
            return Err("the header names no figure, such as control_tokens_per_second".into());
        }
        let unknown = names.iter().filter(|name| !name.is_empty() && known().all(|known| known != *name));
        let unknown: Vec<_> = unknown.take(10).map(|name| quoted(name)).collect();
        if !unknown.is_empty() {
            tracing::warn!("skipping columns that are not known: {}", unknown.join(", "));
        }
        let [time, series @ ..] = KEYS.map(place);
        Ok(Self { line, separator, time: time.unwrap_or_default(), series, figures, names })
    }

    /// Whether `history export` wrote the file, whose rows are then in the order that they happened.
    pub fn is_export(&self) -> bool {
        ["kind", "setup", "discarded"].iter().all(|own| self.names.iter().any(|name| name == own))
    }
}

fn split(line: &[u8], separator: u8) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).delimiter(separator).from_reader(line);
    let record = reader.byte_records().next().and_then(Result::ok).unwrap_or_default();
    let mut names: Vec<_> = record.iter().map(|cell| plain_name(&String::from_utf8_lossy(cell))).collect();
    while names.pop_if(|name| name.is_empty()).is_some() {}
    names
}

/// The column that a heading means, whatever its case, spacing and punctuation.
pub fn plain_name(heading: &str) -> String {
    let letters: String = heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let mut known = KEYS.into_iter().chain(COLUMNS.iter().map(|column| &*column.name));
    let found = known.find(|name| name.chars().filter(|&c| c != '_').eq(letters.chars()));
    found.unwrap_or(heading.trim()).to_owned()
}

pub fn unreadable(line: u64, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::FileTooLarge => {
            format!("line {line}: the row is longer than the limit of 1 MiB; is a quote left open?")
        }
        _ => format!("cannot be read after line {}: {error}", line - 1),
    }
}

//! Rows in, rounds out, in memory that follows the number of series.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use csv::StringRecord;

use super::header::{Header, unreadable};
use super::lookalikes::Lookalikes;
use super::row::Parser;
use crate::history::text::Text;
use crate::model::{Kind, Round};
use crate::os::FileError;

const LONGEST_ROW: usize = 1 << 20;
/// How many rows are read ahead to learn a series' kind.
const LOOK_AHEAD: usize = 2000;

/// Yields a file's rounds in its own order, and ends after the first error.
pub struct Reader {
    path: PathBuf,
    rows: csv::Reader<Text>,
    row: StringRecord,
    parser: Parser,
    lookalikes: Lookalikes,
    /// Rounds not yet given out, each with its place in `Parser::series`.
    ahead: VecDeque<(usize, Round)>,
    error: Option<String>,
    ended: bool,
}

impl Reader {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let (text, name) = Text::open(path)?;
        Self::new(text, name)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, FileError> {
        let path = Path::new("r.csv");
        let text = Text::new(std::io::Cursor::new(bytes));
        Self::new(text.map_err(|error| FileError { path: path.into(), cause: error.to_string() })?, path)
    }

    pub(in crate::history) fn new(mut text: Text, path: &Path) -> Result<Self, FileError> {
        text.allow(LONGEST_ROW);
        let header = Header::find(&mut text).map_err(|cause| FileError { path: path.into(), cause })?;
        Ok(Self {
            path: path.into(),
            rows: csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(header.separator)
                .from_reader(text),
            row: StringRecord::new(),
            parser: Parser::new(header),
            lookalikes: Lookalikes::default(),
            ahead: VecDeque::new(),
            error: None,
            ended: false,
        })
    }

    /// Whether the rows of all series together are in the order that they happened.
    pub(in crate::history) fn is_export(&self) -> bool {
        self.parser.is_export
    }

    fn read_row(&mut self) -> Result<(), String> {
        self.rows.get_mut().allow(LONGEST_ROW);
        let first = self.parser.header.line + self.rows.position().line();
        let read = self.rows.read_record(&mut self.row);
        // Counted back from the row's end, since its recorded start is before any empty lines.
        let last = self.parser.header.line + self.rows.position().line() - 1;
        self.ended = !read.map_err(|error| match error.kind() {
            csv::ErrorKind::Io(error) => unreadable(first, error),
            _ => format!("line {last} is not UTF-8; save the file as UTF-8"),
        })?;
        if !self.ended {
            let line = || first.max(last.saturating_sub(self.row.as_slice().matches('\n').count() as u64));
            let known = self.parser.series.len();
            let parsed = self.parser.parse(&self.row).map_err(|fault| format!("line {}{fault}", line()))?;
            if let Some(new) = self.parser.series.get(known) {
                self.lookalikes.note(&new.series, line());
            }
            self.ahead.extend(parsed);
        }
        Ok(())
    }

    fn wants_row(&self) -> bool {
        let unsure = |place: usize| self.parser.series.get(place).is_some_and(|known| known.kind.is_none());
        self.ahead.front().is_none_or(|&(place, _)| unsure(place) && self.ahead.len() < LOOK_AHEAD)
    }
}

impl Iterator for Reader {
    type Item = Result<Round, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.ended && self.wants_row() {
            if let Err(cause) = self.read_row() {
                (self.error, self.ended) = (Some(cause), true);
            }
        }
        let Some((place, mut round)) = self.ahead.pop_front() else {
            return self.error.take().map(|cause| Err(FileError { path: self.path.clone(), cause }));
        };
        round.series.kind = *self.parser.series.get_mut(place)?.kind.get_or_insert(Kind::Text);
        if round.series.kind.is_constrained() {
            round.constrained.get_or_insert_default();
        }
        Some(Ok(round))
    }
}

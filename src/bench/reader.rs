//! Reads a result file, ours or one of vLLM's, without holding its per-request lists.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Run;
use super::run::FORMAT_VERSION;
use super::scan::{OnItem, scan};
use crate::os::{FileError, read_text_file};

/// For a file that must be mended in memory before it is JSON.
const MENDING_LIMIT: u64 = 1 << 30;

pub struct ResultFile {
    pub path: PathBuf,
    /// As [`scan`] gives them.
    pub keys: Map<String, Value>,
    mended: Option<String>,
}

impl ResultFile {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let mut file = Self { path: path.to_owned(), keys: Map::new(), mended: None };
        // A pipe can be read only once.
        if path.is_file() {
            let mut source = file.source()?;
            match scan(serde_json::de::IoRead::new(&mut source), None) {
                Ok(keys) => return Ok(Self { keys, ..file }),
                Err(_) if can_be_mended(&mut source).unwrap_or(false) => {}
                Err(error) => return Err(file.foreign(&error)),
            }
        }
        file.mended = Some(without_python_numbers(&read_text_file(path, MENDING_LIMIT)?));
        file.keys = file.read(None)?;
        Ok(file)
    }

    /// `None` for a file that another program wrote.
    pub fn run(&self) -> Result<Option<Run>, FileError> {
        let Some(run) = self.keys.get("run").filter(|_| self.keys.contains_key("format_version")) else {
            return Ok(None);
        };
        self.check_version(FORMAT_VERSION)?;
        serde::Deserialize::deserialize(run)
            .map(Some)
            .map_err(|error| self.error(format!("its `run` is damaged: {error}")))
    }

    pub(super) fn check_version(&self, known: u64) -> Result<(), FileError> {
        match self.keys.get("format_version").filter(|&version| *version != known) {
            Some(other) => {
                Err(self.error(format!("has format version {other}; a newer decodewatch is needed to read it")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn each_item(&self, on_item: OnItem<'_>) -> Result<(), FileError> {
        self.read(Some(on_item)).map(drop)
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> FileError {
        FileError { path: self.path.clone(), cause: cause.into() }
    }

    fn read(&self, on_item: Option<OnItem<'_>>) -> Result<Map<String, Value>, FileError> {
        let read = match &self.mended {
            Some(text) => scan(serde_json::de::StrRead::new(text), on_item),
            None => scan(serde_json::de::IoRead::new(self.source()?), on_item),
        };
        read.map_err(|error| self.foreign(&error))
    }

    fn source(&self) -> Result<BufReader<File>, FileError> {
        File::open(&self.path).map(BufReader::new).map_err(|error| self.error(format!("cannot be read: {error}")))
    }

    fn foreign(&self, error: &serde_json::Error) -> FileError {
        self.error(format!("is not a benchmark's result file: {error}"))
    }
}

/// Whether the parser stopped at one of Python's numbers, or the file is an object with a byte-order mark or in UTF-16.
fn can_be_mended(source: &mut (impl Read + Seek)) -> io::Result<bool> {
    let stop = source.stream_position()?;
    let mut read = |from: u64, length: u64| {
        let mut bytes = Vec::new();
        source.seek(SeekFrom::Start(from))?;
        source.by_ref().take(length).read_to_end(&mut bytes).map(|_| bytes)
    };
    let (start, near) = (read(0, 256)?, read(stop.saturating_sub(2), 10)?);
    let is_object = start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
    let is_encoded = matches!(start[..], [0xef | 0xfe | 0xff | 0, ..] | [_, 0, ..]);
    let at_number = ["NaN", "Infinity"].iter().any(|word| memchr::memmem::find(&near, word.as_bytes()).is_some());
    Ok(is_object && (is_encoded || at_number))
}

/// Python writes `NaN` and `Infinity`, which JSON does not have. They become null.
fn without_python_numbers(text: &str) -> String {
    let (mut mended, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        if !in_string
            && let Some(after) = ["NaN", "Infinity", "-Infinity"].iter().find_map(|word| rest.strip_prefix(word))
        {
            mended.push_str("null");
            rest = after;
            continue;
        }
        in_string ^= next == '"' && !escaped;
        escaped = in_string && next == '\\' && !escaped;
        mended.push(next);
        rest = &rest[next.len_utf8()..];
    }
    mended
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_mending_can_help_is_read_whole() {
        let open = |bytes: &[u8], length: Option<u64>| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            length.into_iter().for_each(|length| file.as_file().set_len(length).unwrap());
            ResultFile::open(file.path()).map(|file| file.keys.len()).map_err(|error| error.cause)
        };
        for text in ["\u{feff}{\"a\":1}", r#"{"a": NaN}"#, r#"{"a":[[-Infinity]]}"#, r#"{"a":1,"itls":[[-Infinity]]}"#]
        {
            assert_eq!(open(text.as_bytes(), None), Ok(1), "{text}");
            assert_eq!(open(&Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)), None), Ok(1), "{text}");
        }
        for text in ["{}\n{}\n", "\u{feff}time,target\n"] {
            let error = open(text.as_bytes(), Some(MENDING_LIMIT + 1)).unwrap_err();
            assert!(error.starts_with("is not a benchmark's result file"), "{error}");
        }
    }

    #[test]
    fn pythons_numbers_are_mended_but_not_inside_texts() {
        assert_eq!(without_python_numbers(r#"["é NaN\" NaN\\", NaN, -Infinity]"#), r#"["é NaN\" NaN\\", null, null]"#);
    }
}

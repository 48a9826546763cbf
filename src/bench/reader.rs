//! Reads a result file, ours or one of vLLM's, without holding its per-request lists.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::Run;
use super::run::FORMAT_VERSION;
use super::scan::{OnItem, Scanned, scan};
use crate::os::{FileError, as_utf8};

const PIPE_LIMIT: u64 = 1 << 30;

pub struct ResultFile {
    pub path: PathBuf,
    /// As [`Scanned`] has them.
    pub keys: Map<String, Value>,
    pub runs: usize,
    /// A pipe can be read only once.
    copy_of_pipe: Option<File>,
}

impl ResultFile {
    pub fn open(path: &Path) -> Result<Self, FileError> {
        let mut file = Self { path: path.to_owned(), keys: Map::new(), runs: 0, copy_of_pipe: None };
        if !path.is_file() {
            file.copy_of_pipe = Some(copy(path).map_err(|error| file.unreadable(&error))?);
        }
        Scanned { keys: file.keys, runs: file.runs } = file.read(None)?;
        Ok(file)
    }

    /// `None` for a file that another program wrote.
    pub fn run(&self) -> Result<Option<Run>, FileError> {
        let Some(run) = self.keys.get("run").filter(|_| self.keys.contains_key("format_version")) else {
            return Ok(None);
        };
        self.check_version(FORMAT_VERSION)?;
        if self.runs > 1 {
            return Err(self.error(format!("holds {} runs; keep each in a file of its own", self.runs)));
        }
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
        self.read(Some((self.runs - 1, on_item))).map(drop)
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> FileError {
        FileError { path: self.path.clone(), cause: cause.into() }
    }

    fn read(&self, items: Option<(usize, OnItem<'_>)>) -> Result<Scanned, FileError> {
        let file = match &self.copy_of_pipe {
            Some(copy) => copy.try_clone().and_then(|mut copy| copy.rewind().map(|()| copy)),
            None => File::open(&self.path),
        };
        let bytes = BufReader::new(as_utf8(file.map_err(|error| self.unreadable(&error))?)).bytes().peekable();
        let json = WithoutPythonNumbers { bytes, queued: &[], in_string: false, escaped: false };
        scan(serde_json::de::IoRead::new(json), items)
            .map_err(|error| self.error(format!("is not a benchmark's result file: {error}")))
    }

    fn unreadable(&self, error: &io::Error) -> FileError {
        self.error(format!("cannot be read: {error}"))
    }
}

fn copy(pipe: &Path) -> io::Result<File> {
    let (mut source, mut copy) = (File::open(pipe)?.take(PIPE_LIMIT), tempfile::tempfile()?);
    let is_whole = io::copy(&mut source, &mut copy)? < PIPE_LIMIT;
    if is_whole { Ok(copy) } else { Err(io::Error::other("it is over a pipe's limit of 1 GiB; save it as a file")) }
}

/// Python writes `NaN` and `Infinity`, which JSON does not have. They become null.
struct WithoutPythonNumbers<R: Read> {
    bytes: std::iter::Peekable<io::Bytes<R>>,
    queued: &'static [u8],
    in_string: bool,
    escaped: bool,
}

impl<R: Read> WithoutPythonNumbers<R> {
    fn skips(&mut self, rest: &[u8]) -> bool {
        rest.iter().all(|wanted| self.bytes.next_if(|byte| byte.as_ref().ok() == Some(wanted)).is_some())
    }
}

impl<R: Read> Read for WithoutPythonNumbers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.queued.is_empty() || buffer.is_empty() {
            return self.queued.read(buffer);
        }
        let Some(byte) = self.bytes.next().transpose()? else { return Ok(0) };
        let rest: &[u8] = match byte {
            _ if self.in_string => b"",
            b'N' => b"aN",
            b'I' => b"nfinity",
            b'-' if matches!(self.bytes.peek(), Some(Ok(b'I'))) => b"Infinity",
            _ => b"",
        };
        self.in_string ^= byte == b'"' && !self.escaped;
        self.escaped = self.in_string && byte == b'\\' && !self.escaped;
        (buffer[0], self.queued) = match rest {
            [] => (byte, &b""[..]),
            _ if self.skips(rest) => (b'n', &b"ull"[..]),
            // Another word is left for the parser to refuse.
            _ => (b'?', &b""[..]),
        };
        Ok(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_numbers_become_null_but_not_inside_texts() {
        let open = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            ResultFile::open(file.path()).map(|file| Value::from(file.keys)).map_err(|error| error.cause)
        };
        let text = "\u{feff}".to_owned() + r#"{"a": "é NaN\" NaN\\", "b": NaN, "c": -Infinity, "d": -1}"#;
        let want = serde_json::json!({ "a": "é NaN\" NaN\\", "b": null, "c": null, "d": -1 });
        assert_eq!(open(text.as_bytes()), Ok(want.clone()));
        assert_eq!(open(&Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes))), Ok(want));
        for text in ["{}\nx\n", "\u{feff}time,target\n", r#"{"a": -Inf1}"#] {
            assert!(open(text.as_bytes()).unwrap_err().starts_with("is not a benchmark's result file"), "{text}");
        }
    }
}

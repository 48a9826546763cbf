//! A stream of text whose every line ends in `\n`.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use crate::os::{FileError, NOT_TEXT, as_utf8};

const CHUNK: usize = 32 << 10;

pub struct Text {
    source: Box<dyn Read + Send>,
    ready: Vec<u8>,
    taken: usize,
    /// The last byte that was read, before line ends were changed.
    last: u8,
    allowance: Option<usize>,
}

impl Text {
    /// `-` is standard input. Also returns the name to use in messages.
    pub fn open(path: &Path) -> Result<(Self, &Path), FileError> {
        let (text, name) = if path == Path::new("-") {
            (Self::new(io::stdin()), Path::new("standard input"))
        } else {
            (File::open(path).and_then(Self::new), path)
        };
        let text = text.map_err(|error| FileError { path: name.into(), cause: format!("cannot be read: {error}") })?;
        Ok((text, name))
    }

    pub fn new(source: impl Read + Send + 'static) -> io::Result<Self> {
        let source = Box::new(as_utf8(source));
        let mut text = Self { source, ready: Vec::new(), taken: 0, last: b'\n', allowance: None };
        if text.fill_buf()?.contains(&0) { Err(io::Error::other(NOT_TEXT)) } else { Ok(text) }
    }

    /// Reading fails with `FileTooLarge` after about this many more bytes, which bounds a row that never ends.
    pub fn allow(&mut self, bytes: usize) {
        self.allowance = Some(bytes);
    }

    /// Reads one more chunk, and says whether there may be another.
    fn refill(&mut self) -> io::Result<bool> {
        self.ready.clear();
        self.taken = 0;
        let count = self.source.by_ref().take(CHUNK as u64).read_to_end(&mut self.ready)?;
        if let Some(left) = &mut self.allowance {
            *left = left.checked_sub(count).ok_or(io::ErrorKind::FileTooLarge)?;
        }
        self.unify_line_ends();
        if count == 0 && !matches!(self.last, b'\n' | b'\r') {
            self.ready.push(b'\n');
            self.last = b'\n';
        }
        Ok(count > 0)
    }

    fn unify_line_ends(&mut self) {
        if self.last != b'\r' && memchr::memchr(b'\r', &self.ready).is_none() {
            self.last = self.ready.last().copied().unwrap_or(self.last);
            return;
        }
        self.ready.retain_mut(|byte| {
            let before = std::mem::replace(&mut self.last, *byte);
            if *byte == b'\r' {
                *byte = b'\n';
            }
            (before, self.last) != (b'\r', b'\n')
        });
    }
}

impl BufRead for Text {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.taken >= self.ready.len() && self.refill()? {}
        Ok(self.ready.get(self.taken..).unwrap_or_default())
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn where_the_chunks_are_cut_never_changes_the_text() {
        for shift in 0..8 {
            let saved = "x".repeat(shift + 1) + &"😀\r\na".repeat(CHUNK / 4);
            let little = format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big = format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [format!("\u{feff}{saved}").into_bytes(), little, big] {
                let text = io::read_to_string(Text::new(io::Cursor::new(bytes)).unwrap()).unwrap();
                assert!(text == saved.replace('\r', "") + "\n", "shifted by {shift}");
            }
        }
    }
}

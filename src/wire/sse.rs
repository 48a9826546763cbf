//! Server-sent events, as the WHATWG standard defines them.

use super::{Frame, TooLarge, append_within};

const BOM: &[u8] = b"\xef\xbb\xbf";

/// Splits a stream into events. Where the reads were cut never changes them.
pub struct Sse {
    limit: usize,
    /// The start of a line whose end has not come yet.
    line: Vec<u8>,
    /// The event's data lines so far, each with a line feed.
    data: Vec<u8>,
    name: Vec<u8>,
    after_carriage_return: bool,
    first_line: bool,
}

impl Sse {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            line: Vec::new(),
            data: Vec::new(),
            name: Vec::new(),
            after_carriage_return: false,
            first_line: true,
        }
    }

    pub fn feed(&mut self, mut read: &[u8], emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        while !read.is_empty() {
            if std::mem::take(&mut self.after_carriage_return) && read[0] == b'\n' {
                read = &read[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', read) else {
                return append_within(&mut self.line, read, self.limit);
            };
            let (line, rest) = read.split_at(end);
            self.after_carriage_return = rest[0] == b'\r';
            read = &rest[1..];
            if !self.line.is_empty() || line.len() > self.limit {
                append_within(&mut self.line, line, self.limit)?;
                self.take_held_line(emit)?;
            } else if let Some(data) =
                line.strip_prefix(b"data:").filter(|_| self.data.is_empty() && rest.starts_with(b"\n\n"))
            {
                // Nearly every event is one whole line in one read, and needs no copy.
                self.first_line = false;
                emit(Frame { name: &self.name, data: without_space(data) });
                self.name.clear();
                read = &read[1..];
            } else {
                self.take_line(line, emit)?;
            }
        }
        Ok(())
    }

    /// Emits an event that lacks only its blank line. It may be cut short.
    pub fn finish(&mut self, emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        self.take_held_line(emit)?;
        self.take_line(b"", emit)
    }

    fn take_held_line(&mut self, emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        let mut line = std::mem::take(&mut self.line);
        let taken = self.take_line(&line, emit);
        line.clear();
        self.line = line;
        taken
    }

    fn take_line(&mut self, mut line: &[u8], emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        if std::mem::take(&mut self.first_line) {
            line = line.strip_prefix(BOM).unwrap_or(line);
        }
        let (field, value) =
            memchr::memchr(b':', line).map_or((line, &[][..]), |at| (&line[..at], without_space(&line[at + 1..])));
        match field {
            _ if line.is_empty() => {
                if let Some((_, data)) = self.data.split_last() {
                    emit(Frame { name: &self.name, data });
                }
                self.data.clear();
                self.name.clear();
            }
            b"data" => {
                append_within(&mut self.data, value, self.limit)?;
                self.data.push(b'\n');
            }
            b"event" => value.clone_into(&mut self.name),
            _ => {}
        }
        Ok(())
    }
}

fn without_space(value: &[u8]) -> &[u8] {
    value.strip_prefix(b" ").unwrap_or(value)
}

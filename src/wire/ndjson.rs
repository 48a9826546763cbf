//! One JSON value a line, or one value over many lines.

use super::{Frame, TooLarge, append_within};

/// Splits NDJSON. Where the reads were cut never changes the lines.
pub struct Ndjson {
    limit: usize,
    held: Vec<u8>,
    layout: Layout,
}

#[derive(PartialEq)]
enum Layout {
    Unknown,
    Lines,
    /// The first line did not close its value: a reply that was indented, and so not streamed.
    Whole,
}

impl Ndjson {
    pub fn new(limit: usize) -> Self {
        Self { limit, held: Vec::new(), layout: Layout::Unknown }
    }

    pub fn feed(&mut self, read: &[u8], emit: &mut impl FnMut(Frame<'_>)) -> Result<(), TooLarge> {
        for piece in read.split_inclusive(|&byte| byte == b'\n') {
            append_within(&mut self.held, piece, self.limit)?;
            if !piece.ends_with(b"\n") {
                continue;
            }
            if self.layout == Layout::Unknown {
                self.layout = if self.held.trim_ascii_end().ends_with(b"}") { Layout::Lines } else { Layout::Whole };
            }
            if self.layout == Layout::Lines {
                self.finish(emit);
            }
        }
        Ok(())
    }

    /// Emits what no line feed has ended. It may be cut short.
    pub fn finish(&mut self, emit: &mut impl FnMut(Frame<'_>)) {
        let data = self.held.trim_ascii();
        if !data.is_empty() {
            emit(Frame { name: b"", data });
        }
        self.held.clear();
    }
}

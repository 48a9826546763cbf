//! Text files: UTF-8, or UTF-16 with a byte-order mark.

use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: String,
}

/// Why bytes with a NUL among them are refused.
pub const NOT_TEXT: &str = "it holds NUL bytes, as a workbook, a compressed file or UTF-16 without a byte-order mark \
    does; save it as UTF-8 text";

/// Honours a byte-order mark. Bytes without one pass as they are.
pub fn as_utf8<R: Read>(source: R) -> impl Read + use<R> {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// Reads a whole file, and turns every line end into `\n`.
pub fn read_text_file(path: &Path, limit_bytes: u64) -> Result<String, FileError> {
    let fail = |cause: String| FileError { path: path.to_owned(), cause };
    let unreadable = |error| fail(format!("cannot be read: {error}"));
    let within_limit = |bytes: u64| match limit_bytes {
        _ if bytes <= limit_bytes => Ok(()),
        ..=0x10_0000 => Err(fail(format!("is larger than the limit of {} KiB", limit_bytes >> 10))),
        _ => Err(fail(format!("is larger than the limit of {} MiB", limit_bytes >> 20))),
    };
    let file = std::fs::File::open(path).map_err(unreadable)?;
    within_limit(file.metadata().map_err(unreadable)?.len())?;
    // A pipe states no length.
    let (mut source, mut bytes) = (file.take(limit_bytes.saturating_add(1)), Vec::new());
    as_utf8(&mut source).read_to_end(&mut bytes).map_err(unreadable)?;
    within_limit(limit_bytes.saturating_add(1) - source.limit())?;
    if bytes.contains(&0) {
        return Err(fail(NOT_TEXT.into()));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()]).count();
        fail(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_over_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len((256 << 20) + 1).unwrap();
        assert_eq!(read_text_file(file.path(), 256 << 20).unwrap_err().cause, "is larger than the limit of 256 MiB");
    }

    #[test]
    fn every_common_encoding_gives_the_same_text() {
        let read = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            read_text_file(file.path(), 99).map_err(|error| error.cause)
        };
        let utf16 = |order: fn(u16) -> [u8; 2]| Vec::from_iter("\u{feff}é\r\nb".encode_utf16().flat_map(order));
        let (little, big) = (utf16(u16::to_le_bytes), utf16(u16::to_be_bytes));
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &little, &big] {
            assert_eq!(read(bytes).unwrap(), "é\nb");
        }
        assert_eq!(read(b"a\ncaf\xe9").unwrap_err(), "line 2 is not UTF-8; save the file as UTF-8");
        assert_eq!(read(&little[2..]).unwrap_err(), NOT_TEXT);
    }
}

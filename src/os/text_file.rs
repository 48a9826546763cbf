//! Small text files, in the encodings that editors really save.

use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FileError {
    pub path: PathBuf,
    pub cause: String,
}

/// Reads UTF-8 or UTF-16, with or without a byte-order mark, and turns every line end into `\n`.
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
    let mut bytes = Vec::new();
    (&file).take(limit_bytes).read_to_end(&mut bytes).map_err(unreadable)?;
    within_limit((bytes.len() + (&file).read(&mut [0]).map_err(unreadable)?) as u64)?;
    decode(bytes).map_err(fail)
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map_err(|_| "is damaged UTF-16; save it as UTF-8".to_owned())
    };
    let mut text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let line = 1 + memchr::memchr_iter(b'\n', &error.as_bytes()[..error.utf8_error().valid_up_to()]).count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    for line_end in ["\r\n", "\r"] {
        if text.contains(line_end) {
            text = text.replace(line_end, "\n");
        }
    }
    Ok(text)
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
        let little: Vec<u8> = "\u{feff}é\r\nb".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = "é\r\nb".encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in ["é\nb".as_bytes(), "\u{feff}é\r\nb".as_bytes(), "é\rb".as_bytes(), &little, &big] {
            assert_eq!(decode(bytes.to_vec()).unwrap(), "é\nb");
        }
        assert_eq!(decode(b"a\ncaf\xe9".to_vec()).unwrap_err(), "line 2 is not UTF-8; save the file as UTF-8");
    }
}

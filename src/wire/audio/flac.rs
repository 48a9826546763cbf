//! FLAC, whose frames state no length and so are found by the library.

use std::io::Cursor;

use symphonia::core::formats::{FormatOptions, FormatReader};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::formats::FlacReader;

use super::codec::{Listener, guarded};
use super::{AudioError, Track, array, check_length, cut, files};

/// The magic, then the header of the stream's description.
pub fn begins(bytes: &[u8]) -> bool {
    matches!(bytes, [b'f', b'L', b'a', b'C', 0 | 0x80, 0, 0, 34, ..])
}

pub fn read(bytes: &[u8], start: usize, track: &mut Track) -> Result<(), AudioError> {
    let mut listener = Listener::default();
    for file in files(bytes, start, b"fLaC", begins) {
        let (offset, file) = (file.start, &bytes[file]);
        guarded(|| read_file(file, offset, &mut listener, track)).ok_or_else(|| damaged("it cannot be read"))??;
    }
    Ok(())
}

fn read_file(file: &[u8], offset: usize, listener: &mut Listener, track: &mut Track) -> Result<(), AudioError> {
    let mut at = first_frame(file).ok_or_else(|| cut("its FLAC header"))?;
    if at == file.len() {
        return Ok(());
    }
    let source = MediaSourceStream::new(Box::new(ReadOnlySource::new(Cursor::new(file))), Default::default());
    let mut reader = FlacReader::try_new(source, FormatOptions::default()).map_err(damaged)?;
    let stream = reader.tracks().first().ok_or(AudioError::Empty)?;
    let parameters = stream.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or(AudioError::Empty)?;
    let rate = f64::from(parameters.sample_rate.filter(|&rate| rate > 0).ok_or_else(|| damaged("it has no rate"))?);
    let (declared, mut seconds) = (stream.num_frames.unwrap_or(0) as f64 / rate, 0.0);
    listener.tune(parameters);
    while let Ok(Some(packet)) = reader.next_packet() {
        let length = packet.dur.get() as f64 / rate;
        track.add_frame(offset + at, packet.data.len(), length)?;
        listener.hear(&packet.data, &mut track.sound);
        at += packet.data.len();
        seconds += length;
    }
    check_length("FLAC", declared, seconds)?;
    match file.get(at..) {
        Some([0xff, ..]) => Err(cut("a FLAC frame")),
        _ if seconds == 0.0 => Err(damaged("it has no frame")),
        _ => Ok(()),
    }
}

fn first_frame(file: &[u8]) -> Option<usize> {
    let mut at = 4;
    loop {
        let block = u32::from_be_bytes(array(file, at)?);
        at += 4 + (block & 0xff_ffff) as usize;
        if block >> 31 == 1 {
            return (at <= file.len()).then_some(at);
        }
    }
}

fn damaged(cause: impl std::fmt::Display) -> AudioError {
    AudioError::Malformed(format!("the FLAC is damaged: {cause}"))
}

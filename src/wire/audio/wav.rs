//! WAV as servers stream it: often with sizes that were written before they were known.

use super::pcm::{Encoding, Layout};
use super::{AudioError, Track, array, check_length, cut, files};

/// No reply is this long, so such a size stands for "unknown", as does 0.
const PLACEHOLDER_FROM: usize = 1 << 28;
const KNOWN_CHUNKS: [&[u8]; 8] = [b"fmt ", b"data", b"fact", b"LIST", b"JUNK", b"id3 ", b"ID3 ", b"cue "];

pub fn begins(bytes: &[u8]) -> bool {
    let riff = bytes.starts_with(b"RIFF") || bytes.starts_with(b"RF64");
    riff && array(bytes, 8).is_none_or(|form| &form == b"WAVE")
}

pub fn read(bytes: &[u8], start: usize, track: &mut Track) -> Result<(), AudioError> {
    for file in files(bytes, start, b"RIFF", begins) {
        let bytes = &bytes[..file.end];
        let (layout, data, declared) = header(bytes, file.start + 12)?;
        let end = if (1..PLACEHOLDER_FROM).contains(&declared) {
            check_length("WAV", layout.seconds(declared), layout.seconds(bytes.len() - data))?;
            // Some servers declare their first sentence alone, and then go on.
            Some(data + declared)
                .filter(|&end| end <= bytes.len() && only_chunks_follow(bytes, after_padding(bytes, end, declared)))
        } else {
            None
        };
        layout.add(bytes, data..end.unwrap_or_else(|| end_of_samples(bytes, data)), track);
    }
    Ok(())
}

/// The layout, the place of the first sample, and the declared size of the data.
fn header(bytes: &[u8], mut at: usize) -> Result<(Layout, usize, usize), AudioError> {
    let mut layout = None;
    loop {
        let (id, size) = chunk(bytes, at).ok_or_else(|| cut("its WAV header"))?;
        let body = at + 8;
        if &id == b"data" {
            let layout = layout.ok_or_else(|| AudioError::Malformed("the WAV has no format before its data".into()))?;
            return Ok((layout, body, size));
        }
        if !is_id(id) {
            return Err(AudioError::Malformed(format!("the WAV has no chunk at byte {at}")));
        }
        let content = bytes.get(body..body.saturating_add(size)).ok_or_else(|| cut("its WAV header"))?;
        if &id == b"fmt " {
            layout = Some(format(content)?);
        }
        at = after_padding(bytes, body + size, size);
    }
}

fn format(content: &[u8]) -> Result<Layout, AudioError> {
    const EXTENSIBLE: u16 = 0xfffe;
    let short = || AudioError::Malformed("the WAV's format chunk is too short".into());
    let word = |at| array(content, at).map(u16::from_le_bytes).ok_or_else(short);
    let tag = if word(0)? == EXTENSIBLE { word(24)? } else { word(0)? };
    let bits = word(14)?;
    let encoding = match (tag, bits.div_ceil(8)) {
        (1, 1) => Encoding::Unsigned8,
        (1, width @ 2..=4) => Encoding::Signed(width as u8),
        (3, 4) => Encoding::Float32,
        (3, 8) => Encoding::Float64,
        (6, 1) => Encoding::ALaw,
        (7, 1) => Encoding::MuLaw,
        _ => return Err(AudioError::Malformed(format!("WAV format {tag} with {bits} bits cannot be timed"))),
    };
    Layout::new(encoding, array(content, 4).map(u32::from_le_bytes).ok_or_else(short)?, word(2)?.into())
}

fn chunk(bytes: &[u8], at: usize) -> Option<([u8; 4], usize)> {
    Some((array(bytes, at)?, u32::from_le_bytes(array(bytes, at + 4)?) as usize))
}

fn is_id(id: [u8; 4]) -> bool {
    id.iter().all(|byte| (b' '..=b'~').contains(byte))
}

/// An odd chunk is followed by a spare byte, which some writers forget.
fn after_padding(bytes: &[u8], end: usize, size: usize) -> usize {
    let forgotten = array::<4>(bytes, end).is_some_and(|id| KNOWN_CHUNKS.contains(&&id[..]));
    if forgotten { end } else { end + size % 2 }
}

fn only_chunks_follow(bytes: &[u8], mut at: usize) -> bool {
    for _ in 0..16 {
        match chunk(bytes, at) {
            Some((id, size)) if is_id(id) && size <= bytes.len() - at - 8 => {
                at = after_padding(bytes, at + 8 + size, size);
            }
            Some(_) => return false,
            None => return at >= bytes.len(),
        }
    }
    false
}

/// Where data of unknown size gives way to closing tags.
fn end_of_samples(bytes: &[u8], data: usize) -> usize {
    let found = KNOWN_CHUNKS.iter().flat_map(|id| memchr::memmem::find_iter(&bytes[data..], id)).map(|at| data + at);
    found.filter(|&at| only_chunks_follow(bytes, at)).min().unwrap_or(bytes.len())
}

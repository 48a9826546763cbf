//! MP3 and AAC (ADTS): frames that each state their own length, with tags between them.
//!
//! The library's readers neither say where a frame lay nor read past the length in a first header.

use symphonia::core::audio::layouts::{CHANNEL_LAYOUT_MONO, CHANNEL_LAYOUT_STEREO};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_MP3};

use super::codec::Listener;
use super::{AudioError, Track, array, check_length};

/// Two bytes of PCM can look like a frame, but this many in a row do not.
const CONVINCING_FRAMES: usize = 4;
/// The most padding or unknown tags that are skipped to find a frame.
const GAP_LIMIT: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
struct Stream {
    aac: bool,
    rate: u32,
    mono: bool,
}

struct Frame {
    stream: Stream,
    bytes: usize,
    samples: u32,
    /// Where the coded audio begins.
    payload: usize,
}

impl Frame {
    fn at(bytes: &[u8], at: usize) -> Option<Self> {
        let header: [u8; 7] = array(bytes, at)?;
        match header {
            [0xff, second, ..] if second & 0xf6 == 0xf0 => Self::adts(header.map(usize::from)),
            [0xff, second, ..] if second & 0xe6 == 0xe2 => Self::mp3(header.map(usize::from)),
            _ => None,
        }
    }

    fn adts(header: [usize; 7]) -> Option<Self> {
        const RATES: [u32; 13] =
            [96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350];
        let mono = (header[2] & 1) << 2 | header[3] >> 6 == 1;
        let stream = Stream { aac: true, rate: *RATES.get(header[2] >> 2 & 15)?, mono };
        let bytes = (header[3] & 3) << 11 | header[4] << 3 | header[5] >> 5;
        let payload = if header[1] & 1 == 1 { 7 } else { 9 };
        (bytes > payload).then_some(Self { stream, bytes, samples: 1024 * (1 + (header[6] & 3) as u32), payload })
    }

    fn mp3(header: [usize; 7]) -> Option<Self> {
        const MPEG1_KBPS: [u32; 14] = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
        const MPEG2_KBPS: [u32; 14] = [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
        let mono = header[3] >> 6 == 3;
        let (divisor, kbps, samples, side_info) = match header[1] >> 3 & 3 {
            3 => (1, MPEG1_KBPS, 1152, if mono { 17 } else { 32 }),
            2 => (2, MPEG2_KBPS, 576, if mono { 9 } else { 17 }),
            0 => (4, MPEG2_KBPS, 576, if mono { 9 } else { 17 }),
            _ => return None,
        };
        let rate = [44_100, 48_000, 32_000].get(header[2] >> 2 & 3)? / divisor;
        let bytes =
            (samples * 125 * kbps.get((header[2] >> 4).checked_sub(1)?)? / rate) as usize + (header[2] >> 1 & 1);
        Some(Self { stream: Stream { aac: false, rate, mono }, bytes, samples, payload: 4 + side_info })
    }

    fn seconds(&self) -> f64 {
        f64::from(self.samples) / f64::from(self.stream.rate)
    }

    /// For a frame that describes the file and holds no sound, the frames that it declares (0 if unknown).
    fn declared_frames(&self, data: &[u8]) -> Option<u32> {
        let number = |at| array(data, at).map_or(0, u32::from_be_bytes);
        match array(data, self.payload).as_ref() {
            _ if self.stream.aac => None,
            Some(b"Xing" | b"Info") => {
                Some(if number(self.payload + 4) & 1 == 1 { number(self.payload + 8) } else { 0 })
            }
            _ => (array(data, 36) == Some(*b"VBRI")).then(|| number(50)),
        }
    }
}

/// The length of the ID3 tags at the start, which may be more than has come.
pub fn tags_len(bytes: &[u8]) -> usize {
    let mut at = 0;
    while let Some([b'I', b'D', b'3', 2..=4, 0, flags, size @ ..]) = array::<10>(bytes, at) {
        let footer = if flags & 0x10 == 0 { 0 } else { 10 };
        at += 10 + footer + size.iter().fold(0, |sum, &byte| sum << 7 | usize::from(byte & 0x7f));
    }
    at
}

/// Where the frames begin. If the bytes may be raw PCM, that must be at once.
pub fn first_frame(bytes: &[u8], from: usize, may_be_raw: bool) -> Option<usize> {
    (from..=from + if may_be_raw { 0 } else { GAP_LIMIT }).take_while(|&at| at < bytes.len()).find(|&start| {
        let Some(first) = Frame::at(bytes, start) else { return false };
        let mut at = start;
        (0..CONVINCING_FRAMES).all(|_| {
            let next = Frame::at(bytes, at).filter(|frame| frame.stream == first.stream);
            at == bytes.len() || next.inspect(|frame| at += frame.bytes).is_some()
        })
    })
}

pub fn read(bytes: &[u8], mut at: usize, track: &mut Track) -> Result<(), AudioError> {
    let (mut listener, mut stream) = (Listener::default(), None);
    let (mut declared, mut seconds) = (0.0, 0.0);
    while let Some(rest) = bytes.get(at..).filter(|rest| !rest.is_empty()) {
        let Some(frame) = Frame::at(rest, 0) else {
            let untagged = at + tags_len(rest);
            match first_frame(bytes, untagged, false) {
                Some(next) => at = next,
                None if bytes.len().saturating_sub(untagged) <= GAP_LIMIT => break,
                None => return Err(AudioError::Malformed(format!("the audio has no frame after byte {at}"))),
            }
            continue;
        };
        let Some(data) = rest.get(..frame.bytes) else { break };
        if stream.replace(frame.stream) != Some(frame.stream) {
            listener.tune(&parameters(frame.stream));
        }
        if let Some(frames) = frame.declared_frames(data) {
            declared += f64::from(frames) * frame.seconds();
        } else {
            seconds += frame.seconds();
            track.add_frame(at, frame.bytes, frame.seconds())?;
            listener.hear(if frame.stream.aac { &data[frame.payload..] } else { data }, &mut track.sound);
        }
        at += frame.bytes;
    }
    check_length("MP3", declared, seconds)?;
    Ok(())
}

fn parameters(stream: Stream) -> AudioCodecParameters {
    let mut parameters = AudioCodecParameters::new();
    parameters
        .for_codec(if stream.aac { CODEC_ID_AAC } else { CODEC_ID_MP3 })
        .with_sample_rate(stream.rate)
        .with_channels(if stream.mono { CHANNEL_LAYOUT_MONO } else { CHANNEL_LAYOUT_STEREO });
    parameters
}

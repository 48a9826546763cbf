//! Uncompressed samples, bare or inside a WAV.

use std::ops::Range;

use super::{AudioError, Run, Track};
use crate::model::AudioFormat;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Unsigned8,
    /// Little-endian, of this many bytes.
    Signed(u8),
    BigEndian16,
    Float32,
    Float64,
    ALaw,
    MuLaw,
}

impl Encoding {
    fn width(self) -> usize {
        match self {
            Self::Unsigned8 | Self::ALaw | Self::MuLaw => 1,
            Self::Signed(bytes) => bytes.into(),
            Self::BigEndian16 => 2,
            Self::Float32 => 4,
            Self::Float64 => 8,
        }
    }

    fn samples(self, bytes: &[u8]) -> impl Iterator<Item = f64> {
        bytes.chunks_exact(self.width()).map(move |sample| self.value(sample))
    }

    fn value(self, sample: &[u8]) -> f64 {
        let signed = |positive: bool, size: u32| f64::from(size) / if positive { 32768.0 } else { -32768.0 };
        match (self, sample) {
            (Self::Unsigned8, &[byte]) => f64::from(byte) / 128.0 - 1.0,
            (Self::Signed(_), &[.., low, high]) | (Self::BigEndian16, &[high, low]) => {
                f64::from(i16::from_le_bytes([low, high])) / 32768.0
            }
            (Self::Float32, _) => sample.try_into().map_or(0.0, f32::from_le_bytes).into(),
            (Self::Float64, _) => sample.try_into().map_or(0.0, f64::from_le_bytes),
            (Self::ALaw, &[byte]) => {
                let code = u32::from(byte ^ 0x55);
                let (exponent, step) = (code >> 4 & 7, (code & 15) * 16 + 8);
                signed(code >= 128, if exponent == 0 { step } else { (step + 256) << (exponent - 1) })
            }
            (Self::MuLaw, &[byte]) => {
                let code = u32::from(!byte);
                signed(code < 128, (((code & 15) * 8 + 132) << (code >> 4 & 7)) - 132)
            }
            _ => 0.0,
        }
    }
}

pub struct Layout {
    encoding: Encoding,
    rate: u32,
    channels: u32,
}

impl Layout {
    pub fn new(encoding: Encoding, rate: u32, channels: u32) -> Result<Self, AudioError> {
        if rate == 0 || !(1..=256).contains(&channels) {
            return Err(AudioError::Malformed(format!("the audio claims {channels} channels at {rate} Hz")));
        }
        Ok(Self { encoding, rate, channels })
    }

    /// The bytes of one sample of every channel.
    fn block(&self) -> usize {
        self.encoding.width() * self.channels as usize
    }

    pub fn seconds(&self, bytes: usize) -> f64 {
        (bytes / self.block()) as f64 / f64::from(self.rate)
    }

    pub fn add(&self, bytes: &[u8], data: Range<usize>, track: &mut Track) {
        let (unit_bytes, rate) = (self.block(), f64::from(self.rate));
        track.runs.push(Run {
            start: data.start,
            unit_bytes,
            units: data.len() / unit_bytes,
            unit_seconds: 1.0 / rate,
        });
        let samples = self.encoding.samples(bytes.get(data).unwrap_or_default());
        track.sound.add(samples, rate * f64::from(self.channels));
    }
}

/// The encoding and usual rate of a lower-case Content-Type that means bare samples.
fn named(content_type: &str) -> Option<(Encoding, u32)> {
    match content_type.split(';').next()?.trim().strip_prefix("audio/")? {
        "pcm" | "x-pcm" | "raw" | "x-raw" => Some((Encoding::Signed(2), 24_000)),
        "l16" => Some((Encoding::BigEndian16, 24_000)),
        "basic" | "pcmu" | "mulaw" | "x-mulaw" => Some((Encoding::MuLaw, 8000)),
        "pcma" | "alaw" | "x-alaw" => Some((Encoding::ALaw, 8000)),
        _ => None,
    }
}

pub fn is_named_by(content_type: &str) -> bool {
    named(content_type).is_some()
}

pub fn read(
    bytes: &[u8],
    asked: AudioFormat,
    content_type: &str,
    [sample_rate, channels]: [Option<u32>; 2],
    track: &mut Track,
) -> Result<(), AudioError> {
    let parameter = |names: &[&str]| {
        let mut pairs = content_type.split([';', ',']).filter_map(|pair| pair.split_once('='));
        let found = pairs.find(|(name, _)| names.contains(&name.trim()));
        let number = found.map(|(name, value)| {
            let wrong = |_| AudioError::Malformed(format!("the Content-Type's {} is not a whole number", name.trim()));
            value.trim().trim_matches('"').parse::<u32>().map_err(wrong)
        });
        number.transpose()
    };
    // Servers say audio/pcm of any bare samples.
    let stated = named(content_type).filter(|(encoding, _)| *encoding != Encoding::Signed(2));
    let (mut encoding, usual_rate) = stated.unwrap_or(match asked {
        AudioFormat::Mulaw => (Encoding::MuLaw, asked.usual_rate()),
        AudioFormat::Alaw => (Encoding::ALaw, asked.usual_rate()),
        _ => (Encoding::Signed(2), asked.usual_rate()),
    });
    // L16 is big-endian by its standard, yet many servers send it little-endian. Sound is the smoother reading.
    if encoding == Encoding::BigEndian16 && roughness(Encoding::Signed(2), bytes) < roughness(encoding, bytes) {
        encoding = Encoding::Signed(2);
    }
    if encoding == Encoding::Signed(2) && are_floats(bytes) {
        encoding = Encoding::Float32;
    }
    let rate = parameter(&["rate", "samplerate", "sample_rate", "sample-rate"])?.or(sample_rate).unwrap_or(usual_rate);
    Layout::new(encoding, rate, parameter(&["channels"])?.or(channels).unwrap_or(1))?.add(bytes, 0..bytes.len(), track);
    Ok(())
}

/// Read in pairs as floats, 16-bit samples are absurdly large wherever they are a little below zero.
fn are_floats(bytes: &[u8]) -> bool {
    let sizes = || Encoding::Float32.samples(bytes).map(f64::abs);
    bytes.len().is_multiple_of(4)
        && sizes().all(|size| size <= 4.0)
        && sizes().filter(|&size| size > 1e-3).count() > 100
}

fn roughness(encoding: Encoding, bytes: &[u8]) -> f64 {
    encoding.samples(bytes).zip(encoding.samples(bytes).skip(1)).map(|(a, b)| (a - b).abs()).sum()
}

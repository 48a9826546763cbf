//! The simulated voice: a tone for each character, in the encodings that speech servers offer.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::{Fault, Settings};

const TONE_HERTZ: f64 = 200.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Encoding {
    Linear16,
    MuLaw,
    ALaw,
}

#[derive(Clone, Copy)]
pub struct Voice {
    pub encoding: Encoding,
    pub rate: u32,
}

impl Voice {
    pub const USUAL: Self = Self { encoding: Encoding::Linear16, rate: 24_000 };

    /// A rate of 0 changes nothing.
    pub fn at(self, rate: u32) -> Self {
        if rate == 0 { self } else { Self { rate, ..self } }
    }

    pub fn sentence(self, characters: usize, is_first: bool, fault: Fault, settings: &Settings) -> Vec<u8> {
        let samples = |millis: f64| (millis * f64::from(self.rate) / 1e3) as usize;
        let mut random = SmallRng::seed_from_u64(characters as u64);
        let sample = |number: usize| match fault {
            Fault::Silence => 0,
            Fault::Noise => random.random_range(-8000..8000),
            _ => ((number as f64 * TONE_HERTZ * std::f64::consts::TAU / f64::from(self.rate)).sin() * 8000.0) as i16,
        };
        let spoken = samples(characters as f64 * settings.character_ms);
        // A second holds whole periods, so it can be repeated.
        let second = self.encode((0..spoken.min(self.rate as usize)).map(sample));
        let width = if self.encoding == Encoding::Linear16 { 2 } else { 1 };
        let mut audio = self.encode((0..samples(if is_first { settings.lead_silence_ms } else { 0.0 })).map(|_| 0));
        audio.extend(second.iter().cycle().take(spoken * width));
        audio
    }

    fn encode(self, samples: impl Iterator<Item = i16>) -> Vec<u8> {
        match self.encoding {
            Encoding::Linear16 => samples.flat_map(i16::to_le_bytes).collect(),
            Encoding::MuLaw => samples.map(|sample| !companded(sample, 132, sample < 0)).collect(),
            Encoding::ALaw => samples.map(|sample| companded(sample, 0, sample >= 0) ^ 0x55).collect(),
        }
    }
}

/// G.711's sign, exponent and step. μ-law adds a bias, and A-law's first segment is as wide as its second.
fn companded(sample: i16, bias: u16, sign: bool) -> u8 {
    let size = (sample.unsigned_abs() + bias).min(0x7fff);
    let exponent = (size | 0x80).ilog2() - 7;
    let shift = 3 + if bias == 0 { exponent.max(1) } else { exponent };
    u8::from(sign) << 7 | (exponent as u8) << 4 | (size >> shift & 15) as u8
}

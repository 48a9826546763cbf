//! Tells noise from a voice, in a block of some tenths of a second.
//!
//! A voice is periodic in its vowels, and its loudness changes with each syllable, even in a whisper. Noise of any
//! colour is neither periodic nor changing, and white noise has no spectral shape at all.

use super::sound::power;

/// The rate in hertz that samples are thinned to, which bounds the work.
const RATE: f64 = 8000.0;
/// At that rate: 10 ms, a frame of 30 ms, and the periods of voices from 400 Hz down to 50 Hz.
const WINDOW: usize = 80;
const FRAME: usize = 240;
const PERIODS: std::ops::RangeInclusive<usize> = 20..=160;
/// Noise reaches about half of this correlation by chance.
const PERIODIC: f32 = 0.5;
/// The loud windows of steady noise have less than this many times the power of its quiet ones.
const STEADY: f32 = 4.0;
/// Neighbouring samples of white noise correlate by less than this.
const WHITE: f32 = 0.1;

pub(super) fn is_noise(samples: &[f32], per_second: f64) -> bool {
    let thinned: Vec<f32> = samples.iter().step_by(((per_second / RATE).round() as usize).max(1)).copied().collect();
    // Differences flatten the spectrum, so that a rumble does not pass for a period.
    let changes: Vec<f32> = thinned.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let mut powers: Vec<f32> = changes.chunks_exact(WINDOW).map(power).collect();
    powers.sort_unstable_by(f32::total_cmp);
    let tenth = powers.len() / 10;
    let is_steady =
        powers.get(tenth).zip(powers.iter().nth_back(tenth)).is_some_and(|(low, high)| *high < STEADY * low);
    let is_white = (1..=4).all(|lag| correlation(samples, &samples[lag.min(samples.len())..]).abs() < WHITE);
    let is_periodic =
        |part: &[f32]| PERIODS.into_iter().any(|lag| correlation(&part[..FRAME], &part[lag..]) > PERIODIC);
    (is_steady || is_white) && !changes.chunks_exact(FRAME + PERIODS.end()).step_by(2).any(is_periodic)
}

/// Over the length of the shorter.
fn correlation(a: &[f32], b: &[f32]) -> f32 {
    let add = |(ab, aa, bb), (a, b): (&f32, &f32)| (ab + a * b, aa + a * a, bb + b * b);
    let (ab, aa, bb): (f32, f32, f32) = a.iter().zip(b).fold((0.0, 0.0, 0.0), add);
    ab / (aa * bb).sqrt().max(f32::MIN_POSITIVE)
}

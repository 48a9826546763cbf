//! What the decoded samples sound like: where there is sound, and whether it is noise, clipped or a loop.

use super::recording::Recorder;
use super::{noise, repetition};
use crate::model::{AudioFile, Seconds};

pub(super) const WINDOW_SECONDS: f64 = 0.01;
/// Samples are held back for this many windows, and then judged together.
const BLOCK_WINDOWS: usize = 40;
/// Other audio is not judged. It is no speech, and its windows would be too many or too long to hold.
const SAMPLES_A_SECOND: std::ops::RangeInclusive<f64> = 1000.0..=8.0 * 384_000.0;
/// The power of -60 dBFS.
const QUIET: f32 = 1e-6;
/// A listener who has set the volume for the loudest window does not hear one that is 40 dB under it.
const AUDIBLE_SHARE: f32 = 1e-4;
/// 25 dB.
const BACKGROUND_SHARE: f32 = 3e-3;
/// The loudest tenth of speech has a hundred times the power of its quietest, or more.
const TONE_RANGE: f32 = 10.0;
/// Three seconds of noise spoil a reply of any length.
const LONGEST_NOISE_WINDOWS: usize = 300;
/// Less sound than this is a click, not a word.
const SHORTEST_WORD_WINDOWS: usize = 5;
/// The largest value of μ-law is just over this.
const FULL_SCALE: f32 = 0.98;
/// A peak may touch full scale. So many samples in a row were cut off.
const CLIPPED_RUN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sound {
    /// The share of the audio that is quieter than -60 dBFS.
    pub silence_ratio: f64,
    /// The share of the samples that were cut off at full scale.
    pub clipping_ratio: f64,
    /// `None` if the audio is silent.
    pub speech: Option<Speech>,
}

/// The audio from its first sound to its last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speech {
    /// Into the audio.
    pub start: Seconds,
    /// Its length without the gaps.
    pub sounding: Seconds,
    pub longest_gap: Seconds,
    pub is_noise: bool,
    /// It is one piece played again and again, or it ends in one.
    pub is_loop: bool,
}

#[derive(Default)]
pub struct Analyser {
    pending: Vec<f32>,
    /// Samples of all channels.
    per_second: f64,
    powers: Vec<f32>,
    /// When each window ends, into the audio. A rate is not always a whole number of samples a window.
    ends: Vec<f32>,
    seconds: f64,
    /// Of each window: whether its block is noise.
    is_noise: Vec<bool>,
    samples: usize,
    clipped_samples: usize,
    recorder: Option<Recorder>,
}

impl Analyser {
    /// One that also keeps the audio.
    pub fn recording() -> Self {
        Self { recorder: Some(Recorder::default()), ..Self::default() }
    }

    pub fn take_file(&mut self) -> Option<AudioFile> {
        self.judge_block();
        let (recorder, audible) = (self.recorder.take()?, self.audible());
        let mut loud = Vec::from_iter(self.powers.iter().copied().filter(|&power| power > audible));
        loud.sort_unstable_by(f32::total_cmp);
        let ends = loud.get(loud.len() / 10).zip(loud.iter().nth_back(loud.len() / 10));
        recorder.finish(ends.is_some_and(|(low, high)| *high < TONE_RANGE * low))
    }

    /// Takes samples from -1 to 1; `per_second` counts those of all channels.
    pub fn add(&mut self, samples: impl Iterator<Item = f64>, per_second: f64) {
        if !SAMPLES_A_SECOND.contains(&per_second) {
            return;
        }
        if per_second != self.per_second {
            self.judge_block();
            self.per_second = per_second;
        }
        let block = BLOCK_WINDOWS * self.window();
        for sample in samples {
            // NaN is not heard.
            self.pending.push(if sample.is_nan() { 0.0 } else { sample.clamp(-1.0, 1.0) as f32 });
            if self.pending.len() >= block {
                self.judge_block();
            }
        }
    }

    fn window(&self) -> usize {
        ((self.per_second * WINDOW_SECONDS) as usize).max(2)
    }

    fn judge_block(&mut self) {
        let (first, window) = (self.powers.len(), self.window());
        for samples in self.pending.chunks(window) {
            self.seconds += samples.len() as f64 / self.per_second;
            self.powers.push(power(samples));
            self.ends.push(self.seconds as f32);
        }
        let loud = self.powers[first..].iter().filter(|&&power| power > QUIET).count();
        let is_noise = 2 * loud > BLOCK_WINDOWS && noise::is_noise(&self.pending, self.per_second);
        self.is_noise.resize(self.powers.len(), is_noise);
        let runs = self.pending.split(|sample| sample.abs() < FULL_SCALE).map(<[f32]>::len);
        self.clipped_samples += runs.filter(|&run| run >= CLIPPED_RUN).sum::<usize>();
        self.samples += self.pending.len();
        if let Some(recorder) = self.recorder.as_mut().filter(|_| !self.pending.is_empty()) {
            recorder.add(&self.pending, self.per_second);
        }
        self.pending.clear();
    }

    /// Unknown unless most of the audio was decoded.
    pub fn finish(mut self, audio_seconds: f64) -> Option<Sound> {
        self.judge_block();
        let loud = self.powers.iter().filter(|&&power| power > QUIET).count();
        (self.seconds > audio_seconds * 0.8).then(|| Sound {
            silence_ratio: 1.0 - loud as f64 / self.powers.len() as f64,
            clipping_ratio: self.clipped_samples as f64 / self.samples as f64,
            speech: self.speech(),
        })
    }

    fn noise_powers(&self) -> impl Iterator<Item = f32> {
        self.powers.iter().zip(&self.is_noise).filter(|(_, is_noise)| **is_noise).map(|(power, _)| *power)
    }

    /// The least power that counts as a sound. A steady hiss far under the voice is background.
    fn audible(&self) -> f32 {
        let loudest = self.powers.iter().copied().fold(0.0, f32::max);
        let hiss: Vec<f32> = self.noise_powers().filter(|power| *power < loudest * BACKGROUND_SHARE).collect();
        let background = if hiss.len() > BLOCK_WINDOWS { hiss.iter().sum::<f32>() / hiss.len() as f32 } else { 0.0 };
        QUIET.max(loudest * AUDIBLE_SHARE).max(3.0 * background)
    }

    fn speech(&self) -> Option<Speech> {
        let audible = self.audible();
        let noise_windows = self.noise_powers().filter(|power| *power > audible).count();
        let loud_windows = self.powers.iter().filter(|power| **power > audible).count();
        let (mut words, mut place) = (Vec::new(), 0);
        for run in self.powers.split(|&power| power <= audible) {
            words.extend(
                (run.len() >= SHORTEST_WORD_WINDOWS.min(self.powers.len())).then_some(place..place + run.len()),
            );
            place += run.len() + 1;
        }
        let time = |window: usize| window.checked_sub(1).map_or(0.0, |before| f64::from(self.ends[before]));
        let (first, last) = (words.first()?.start, words.last()?.end);
        let gaps = words.windows(2).map(|pair| time(pair[1].start) - time(pair[0].end));
        Some(Speech {
            start: Seconds(time(first)),
            sounding: Seconds(words.iter().map(|word| time(word.end) - time(word.start)).sum()),
            longest_gap: Seconds(gaps.fold(0.0, f64::max)),
            is_noise: 2 * noise_windows > loud_windows || noise_windows > LONGEST_NOISE_WINDOWS,
            is_loop: repetition::is_loop(&self.powers[first..last], audible),
        })
    }
}

/// Taken about the mean, because a constant offset is not heard.
pub(super) fn power(samples: &[f32]) -> f32 {
    let mean = samples.iter().sum::<f32>() / samples.len() as f32;
    samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f32>() / samples.len() as f32
}

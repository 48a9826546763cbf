//! Keeps decoded audio, as a WAV file that any transcriber reads.

use crate::model::AudioFile;

/// Samples are averaged in groups, down to at least this rate in hertz. That also mixes the channels.
const MIN_RATE: f64 = 22_050.0;
/// Transcribers take files of up to 25 MB.
pub(super) const MAX_BYTES: usize = 24 << 20;

#[derive(Default)]
pub struct Recorder {
    data: Vec<u8>,
    rate: Option<u32>,
    /// It is too long, or its rate changes.
    is_spoiled: bool,
}

impl Recorder {
    /// `per_second` counts the samples of all channels.
    pub fn add(&mut self, samples: &[f32], per_second: f64) {
        let group = ((per_second / MIN_RATE) as usize).max(1);
        let rate = (per_second / group as f64).round() as u32;
        self.is_spoiled |= *self.rate.get_or_insert(rate) != rate || self.data.len() > MAX_BYTES;
        if !self.is_spoiled {
            let means = samples.chunks(group).map(|group| group.iter().sum::<f32>() / group.len() as f32);
            self.data.extend(means.flat_map(|mean| ((mean * 32767.0) as i16).to_le_bytes()));
        }
    }

    /// 16-bit mono.
    pub fn finish(self, is_tone: bool) -> Option<AudioFile> {
        let (rate, length) = (self.rate.filter(|_| !self.is_spoiled)?, u32::try_from(self.data.len()).ok()?);
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let format = words(&[16, 1 | 1 << 16, rate, 2 * rate, 2 | 16 << 16]);
        let parts =
            [&b"RIFF"[..], &words(&[36 + length]), b"WAVEfmt ", &format, b"data", &words(&[length]), &self.data];
        Some(AudioFile { name: "speech.wav", media_type: "audio/wav", bytes: parts.concat().into(), is_tone })
    }
}

//! Tells sound from silence, a short window at a time.

const WINDOW_SECONDS: f64 = 0.02;
/// The power of -60 dBFS.
const QUIET: f64 = 1e-6;
/// Less sound than this is a click, not a word.
const SHORTEST_WORD_SECONDS: f64 = 0.05;

#[derive(Default)]
pub struct Loudness {
    quiet_seconds: f64,
    loud_seconds: f64,
}

impl Loudness {
    /// Takes samples from -1 to 1; `per_second` counts those of all channels.
    pub fn add(&mut self, mut samples: impl Iterator<Item = f64>, per_second: f64) {
        let window = ((per_second * WINDOW_SECONDS) as usize).max(2);
        loop {
            let sums = |(count, sum, squares), sample: f64| (count + 1.0, sum + sample, squares + sample * sample);
            let (count, sum, squares) = samples.by_ref().take(window).fold((0.0, 0.0, 0.0), sums);
            if count == 0.0 {
                return;
            }
            // Taken about the mean, because a constant offset is not heard. Nor is NaN.
            let power = squares / count - (sum / count).powi(2);
            *(if power > QUIET { &mut self.loud_seconds } else { &mut self.quiet_seconds }) += count / per_second;
        }
    }

    /// The share of silence, and whether that is all there is. Unknown unless most of the audio was decoded.
    pub fn verdict(&self, audio_seconds: f64) -> Option<(f64, bool)> {
        let decoded = self.quiet_seconds + self.loud_seconds;
        let ratio = self.quiet_seconds / decoded;
        (decoded > audio_seconds * 0.8).then_some((ratio, ratio > 0.9 && self.loud_seconds < SHORTEST_WORD_SECONDS))
    }
}

//! Decodes compressed frames, so that their sound can be judged.

use std::panic::{AssertUnwindSafe, catch_unwind};

use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, AudioDecoderOptions};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use super::Analyser;

/// A few bytes can stand for minutes of silence, so the work is limited by samples: half an hour at 48 kHz.
const SAMPLE_LIMIT: usize = 48_000 * 1800;

#[derive(Default)]
pub struct Listener {
    decoder: Option<Box<dyn AudioDecoder>>,
    samples: Vec<f32>,
    decoded: usize,
}

impl Listener {
    /// Starts on a new stream. Frames of a kind that cannot be decoded go unheard.
    pub fn tune(&mut self, parameters: &AudioCodecParameters) {
        let make = || symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
        self.decoder = guarded(make).and_then(Result::ok);
    }

    pub fn hear(&mut self, frame: &[u8], sound: &mut Analyser) {
        let Some(decoder) = self.decoder.as_mut().filter(|_| self.decoded < SAMPLE_LIMIT) else { return };
        let decoded = guarded(|| {
            let audio = decoder.decode(&Packet::new(0, Timestamp::new(0), Duration::new(0), frame)).ok()?;
            audio.copy_to_vec_interleaved(&mut self.samples);
            Some(f64::from(audio.spec().rate()) * audio.num_planes() as f64)
        });
        match decoded {
            Some(Some(per_second)) => {
                self.decoded += self.samples.len();
                sound.add(self.samples.iter().copied().map(f64::from), per_second);
            }
            Some(None) => {}
            None => self.decoder = None,
        }
    }
}

/// The library asserts things that a damaged stream can break.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

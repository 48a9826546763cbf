//! WAV, PCM, MP3, AAC, FLAC and Ogg. Whatever is timed must have sane figures.
#![no_main]

use std::time::Duration;

use decodewatch::internals::{AudioFormat, Meter};
use decodewatch_fuzz::read_size;

// libFuzzer's own hook would end the run at a codec's panic, which the program catches. Others still end it.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |reply: &[u8]| {
    let asked = if reply.len().is_multiple_of(4) { AudioFormat::Pcm } else { AudioFormat::Wav };
    let mut meter = Meter::new(asked, None, Some(24_000));
    for (read, at) in reply.chunks(16 * read_size(reply)).zip(1..) {
        meter.feed(read, Duration::from_millis(at));
    }
    if let Ok(heard) = meter.finish() {
        assert!(heard.audio.0.is_finite() && heard.audio.0 > 0.0 && heard.underrun.0 >= 0.0, "{heard:?}");
        assert!(heard.sound.is_none_or(|sound| (0.0..=1.0).contains(&sound.silence_ratio)), "{heard:?}");
    }
});

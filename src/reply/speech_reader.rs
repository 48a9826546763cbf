//! Reads a spoken reply, as bytes or as events: bytes and their times in, a record out.

use std::ops::ControlFlow;
use std::time::Duration;

use super::Reader;
use crate::api::speech::{self, SpeechEvent};
use crate::api::{Malformed, error_words};
use crate::model::{BadAnswer, Conformance, Fault, Outcome, Sample, Seconds, SpeechGeneration};
use crate::wire::audio::{AudioError, Meter};
use crate::wire::{Frame, Framer};

const REPLY_BYTES: usize = 16 << 20;
/// Twice what 48 kHz stereo floats take for a character of slow speech.
const REPLY_BYTES_A_CHARACTER: usize = 64 << 10;

pub struct SpeechReader {
    /// Present if the audio comes inside events.
    framer: Option<Framer>,
    begun: bool,
    bytes_left: usize,
    characters: usize,
    heard: Heard,
}

struct Heard {
    meter: Meter,
    last_audio: Option<Duration>,
    bytes: usize,
    ending: Option<Result<(), Fault>>,
}

impl SpeechReader {
    /// `rate` is that of raw PCM in hertz, where a header states it.
    pub fn new(generation: &SpeechGeneration, content_type: Option<&str>, rate: Option<u32>) -> Self {
        let characters = generation.text.chars().count();
        let limit = REPLY_BYTES.saturating_add(REPLY_BYTES_A_CHARACTER.saturating_mul(characters));
        let events = content_type.is_some_and(|label| label.contains("event-stream"));
        let meter = Meter::new(generation.format, content_type.filter(|_| !events), rate.or(generation.sample_rate));
        let heard = Heard { meter, last_audio: None, bytes: 0, ending: None };
        Self { framer: events.then(|| Framer::new(limit)), begun: false, bytes_left: limit, characters, heard }
    }

    /// Fills in what was measured. It blocks while compressed audio is decoded.
    pub fn record(self, sample: &mut Sample) -> Result<(), Fault> {
        sample.began = self.heard.last_audio.is_some();
        if !sample.is_ok() {
            return Ok(());
        }
        let heard = self.heard.meter.finish().map_err(|error| match error {
            AudioError::Empty => Fault::new(Outcome::Empty, "the reply holds no audio"),
            AudioError::Malformed(cause) => Fault::new(Outcome::Malformed, cause),
            AudioError::Incomplete(cause) => Fault::new(Outcome::Incomplete, cause),
        })?;
        if !sample.cached {
            sample.ttft = Some(heard.first_sample.into());
            sample.duration = Some(heard.last_byte.into());
            sample.buffered = heard.first_sample == heard.last_byte;
            sample.rtf = (heard.audio.0 > 0.0).then(|| heard.last_byte.as_secs_f64() / heard.audio.0);
            sample.underrun = Some(heard.underrun);
        }
        sample.audio = Some(heard.audio);
        sample.silence_ratio = heard.silence_ratio;
        sample.audio_per_character = (self.characters > 0).then(|| Seconds(heard.audio.0 / self.characters as f64));
        let (conformance, detail) = match heard.silent {
            Some(false) => (Conformance::Valid, None),
            Some(true) => (Conformance::Violated, Some("the audio is silent")),
            None => {
                (Conformance::Unchecked, Some("this format is timed but not decoded, so silence would go unnoticed"))
            }
        };
        (sample.conformance, sample.conformance_detail) = (conformance, detail.map(str::to_owned));
        sample.bad_answer = (conformance == Conformance::Violated).then_some(BadAnswer::Violated);
        Ok(())
    }
}

impl Heard {
    /// A header comes before synthesis starts, and so must not start the stall deadline.
    const HEADER_BYTES: usize = 256;

    fn audio(&mut self, bytes: &[u8], at: Duration) {
        if !bytes.is_empty() {
            self.meter.feed(bytes, at);
            self.bytes += bytes.len();
            self.last_audio = (self.bytes > Self::HEADER_BYTES).then_some(at);
        }
    }

    fn take(&mut self, frame: &Frame<'_>, at: Duration) {
        let known = matches!(frame.name, b"" | b"message" | b"error") || frame.name.starts_with(b"speech.audio.");
        if self.ending.is_some() || !known || frame.data.trim_ascii().is_empty() {
            return;
        }
        self.ending = match speech::decode(frame.name, frame.data) {
            _ if frame.name == b"error" => Some(Err(Fault::new(Outcome::ServerError, error_words(frame.data)))),
            Ok(SpeechEvent::Audio(bytes)) => return self.audio(&bytes, at),
            Ok(SpeechEvent::Other) => None,
            Ok(SpeechEvent::Done) => Some(Ok(())),
            Ok(SpeechEvent::Failed(words)) => Some(Err(Fault::new(Outcome::ServerError, words))),
            Err(Malformed(cause)) => {
                Some(Err(Fault::new(Outcome::Malformed, format!("an event cannot be read: {cause}"))))
            }
        };
    }
}

impl Reader for SpeechReader {
    fn feed(&mut self, read: &[u8], at: Duration) -> ControlFlow<Result<(), Fault>> {
        let Some(left) = self.bytes_left.checked_sub(read.len()) else {
            return ControlFlow::Break(Err(Fault::new(Outcome::TooLarge, "the audio is far longer than its text")));
        };
        // The first bytes count for more than the Content-Type.
        if !std::mem::replace(&mut self.begun, true) {
            let opens_with = |starts: &[&str]| starts.iter().any(|start| read.starts_with(start.as_bytes()));
            if opens_with(&["data:", "event:"]) {
                self.framer = Some(Framer::new(self.bytes_left));
            } else if opens_with(&["RIFF", "fLaC", "OggS", "ID3"]) {
                self.framer = None;
            } else if opens_with(&["{"])
                && let Ok(SpeechEvent::Failed(words)) = speech::decode(b"", read)
            {
                return ControlFlow::Break(Err(Fault::new(Outcome::ServerError, words)));
            }
        }
        self.bytes_left = left;
        match &mut self.framer {
            // No event can pass the framer's limit, which is the whole reply's.
            Some(framer) => drop(framer.feed(read, &mut |frame| self.heard.take(&frame, at))),
            None => self.heard.audio(read, at),
        }
        self.heard.ending.take().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn end(&mut self, at: Duration) -> Result<(), Fault> {
        let Some(framer) = &mut self.framer else { return Ok(()) };
        let _ = framer.finish(&mut |frame| self.heard.take(&frame, at));
        match self.heard.ending.take() {
            Some(ending) if !matches!(&ending, Err(fault) if fault.outcome == Outcome::Malformed) => ending,
            _ => Err(Fault::new(Outcome::Incomplete, "the events ended before speech.audio.done")),
        }
    }

    fn last_output(&self) -> Option<Duration> {
        self.heard.last_audio
    }

    fn finished(&self) -> Option<Duration> {
        None
    }
}

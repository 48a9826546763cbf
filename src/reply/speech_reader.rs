//! Reads a spoken reply, as bytes or as events: bytes and their times in, a record out.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::{Reader, speech_verdict};
use crate::api::speech::{self, SpeechEvent};
use crate::api::{Malformed, error_words, speech_socket};
use crate::model::{BadAnswer, Conformance, Fault, Outcome, Sample, Seconds, SpeechGeneration};
use crate::wire::audio::{AudioError, Meter};
use crate::wire::{Frame, Framer};

const AUDIBLE_RATES: std::ops::RangeInclusive<u32> = 4_000..=384_000;
const REPLY_BYTES: usize = 16 << 20;
/// Twice what 48 kHz stereo floats take for a character of slow speech.
const REPLY_BYTES_A_CHARACTER: usize = 64 << 10;

pub struct SpeechReader {
    /// Present if the audio comes inside events.
    framer: Option<Framer>,
    begun: bool,
    bytes_left: usize,
    text: Arc<str>,
    heard: Heard,
}

struct Heard {
    meter: Meter,
    last_audio: Option<Duration>,
    bytes: usize,
    ending: Option<Result<(), Fault>>,
    /// A rate that the server states whatever the true one is, and the true one.
    doubted_rate: Option<(u32, Option<u32>)>,
    is_rate_unknown: bool,
}

impl SpeechReader {
    /// `rate` is that of raw PCM in hertz, where a header states it.
    pub fn new(generation: &SpeechGeneration, content_type: Option<&str>, rate: Option<u32>) -> Self {
        let (limit, rate) = (Self::limit(generation), rate.filter(|rate| AUDIBLE_RATES.contains(rate)));
        let events = content_type.is_some_and(|label| label.contains("event-stream"));
        let meter = Meter::new(generation.format, content_type.filter(|_| !events), rate.or(generation.sample_rate));
        let heard =
            Heard { meter, last_audio: None, bytes: 0, ending: None, doubted_rate: None, is_rate_unknown: false };
        Self {
            framer: events.then(|| Framer::new(limit)),
            begun: false,
            bytes_left: limit,
            text: generation.text.clone(),
            heard,
        }
    }

    /// Of raw PCM, where a header states them.
    pub fn with_channels(mut self, channels: Option<u32>) -> Self {
        self.heard.meter.channels = channels;
        self
    }

    /// It keeps the audio for a transcriber.
    pub fn keeping_file(mut self, keeps: bool) -> Self {
        self.heard.meter.keeps_file = keeps;
        self
    }

    /// For a server whose messages may state a wrong rate. `rate` is the true one, if it is known.
    pub fn doubting(mut self, stated: u32, rate: Option<u32>) -> Self {
        self.heard.doubted_rate = Some((stated, rate));
        self
    }

    /// The most bytes of a reply.
    pub fn limit(generation: &SpeechGeneration) -> usize {
        REPLY_BYTES.saturating_add(REPLY_BYTES_A_CHARACTER.saturating_mul(generation.text.chars().count()))
    }

    /// A WebSocket's binary message.
    pub fn take_audio(&mut self, audio: &[u8], at: Duration) -> ControlFlow<Result<(), Fault>> {
        self.count(audio)?;
        self.heard.audio(audio, at);
        ControlFlow::Continue(())
    }

    /// A WebSocket's text message.
    pub fn take_message(&mut self, message: &[u8], at: Duration) -> ControlFlow<Result<(), Fault>> {
        self.count(message)?;
        self.heard.note(speech_socket::decode(message), at);
        self.heard.ending.take().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    /// Counts any bytes toward the reply's limit.
    pub fn count(&mut self, read: &[u8]) -> ControlFlow<Result<(), Fault>> {
        let Some(left) = self.bytes_left.checked_sub(read.len()) else {
            return ControlFlow::Break(Err(Fault::new(Outcome::TooLarge, "the audio is far longer than its text")));
        };
        self.bytes_left = left;
        ControlFlow::Continue(())
    }

    /// Fills in what was measured. It blocks while compressed audio is decoded.
    pub fn record(self, sample: &mut Sample) -> Result<(), Fault> {
        let characters = self.text.chars().count();
        (sample.began, sample.input_characters) = (self.heard.last_audio.is_some(), characters.try_into().ok());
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
        }
        if self.heard.is_rate_unknown {
            sample.conformance_detail = Some("the audio's rate is unknown, and so its length; set sample_rate".into());
            heard.sound.and_then(speech_verdict::no_voice).inspect(|why| sample.reject(BadAnswer::Violated, why));
            return Ok(());
        }
        if !sample.cached {
            sample.rtf = (heard.audio.0 > 0.0).then(|| heard.last_byte.as_secs_f64() / heard.audio.0);
            (sample.underrun, sample.first_audible) = (Some(heard.underrun), heard.first_audible);
        }
        (sample.audio, sample.sample_rate) = (Some(heard.audio), heard.sample_rate);
        sample.audio_file = heard.file.map(Box::new);
        sample.audio_per_character = (characters > 0).then(|| Seconds(heard.audio.0 / characters as f64));
        if let Some(sound) = heard.sound {
            (sample.silence_ratio, sample.clipping_ratio) = (Some(sound.silence_ratio), Some(sound.clipping_ratio));
            sample.longest_gap = sound.speech.map(|speech| speech.longest_gap);
        }
        match speech_verdict::fault(&self.text, heard.audio, heard.sound) {
            Some(fault) => sample.reject(BadAnswer::Violated, &fault),
            None if heard.sound.is_some() => sample.conformance = Conformance::Valid,
            None => {
                sample.conformance_detail =
                    Some("this format is not decoded, so silence or noise would go unnoticed".into());
            }
        }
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
        match frame.name {
            b"error" => self.ending = Some(Err(Fault::new(Outcome::ServerError, error_words(frame.data)))),
            name => self.note(speech::decode(name, frame.data), at),
        }
    }

    fn note(&mut self, event: Result<SpeechEvent, Malformed>, at: Duration) {
        self.ending = match event {
            Ok(SpeechEvent::Audio(bytes)) => return self.audio(&bytes, at),
            Ok(SpeechEvent::Rate(hertz)) if AUDIBLE_RATES.contains(&hertz) => {
                let rate =
                    self.doubted_rate.filter(|&(stated, _)| stated == hertz).map_or(Some(hertz), |(_, rate)| rate);
                self.is_rate_unknown = rate.is_none();
                return self.meter.set_sample_rate(rate.unwrap_or(hertz));
            }
            Ok(SpeechEvent::Rate(hertz)) => {
                Some(Err(Fault::new(Outcome::Malformed, format!("the server gives a sample rate of {hertz} Hz"))))
            }
            Ok(SpeechEvent::Other | SpeechEvent::Configured) => None,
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
        self.count(read)?;
        // The first bytes count for more than the Content-Type.
        if !std::mem::replace(&mut self.begun, true) {
            let opens_with = |starts: &[&str]| starts.iter().any(|start| read.starts_with(start.as_bytes()));
            if opens_with(&["data:", "event:"]) {
                self.framer = Some(Framer::new(self.bytes_left + read.len()));
            } else if opens_with(&["RIFF", "fLaC", "OggS", "ID3"]) {
                self.framer = None;
            } else if opens_with(&["{"])
                && let Ok(SpeechEvent::Failed(words)) = speech::decode(b"", read)
            {
                return ControlFlow::Break(Err(Fault::new(Outcome::ServerError, words)));
            }
        }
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

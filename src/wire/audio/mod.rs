//! Times a spoken reply: when its first sample came, how long it plays, and whether it is heard.
//!
//! Reads are only kept while they arrive. Afterwards the container is walked, which gives the place of
//! every sample, and so the read that held it.

mod codec;
mod flac;
mod mpeg;
mod noise;
mod ogg;
mod pcm;
mod recording;
mod repetition;
mod sound;
#[cfg(test)]
mod tests;
mod wav;

use std::time::Duration;

use crate::model::{AudioFile, AudioFormat, Seconds};
use sound::Analyser;
pub use sound::Sound;

/// So many reads keep their exact times. With each as many more, reads that are another step apart count as one, so
/// that the list stays short however small the server's pieces are.
const EXACT_READS: usize = 16_384;
const RESOLUTION_STEP: Duration = Duration::from_micros(100);
/// Nearly three hours of frames of 20 ms.
const MAX_FRAMES: usize = 500_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Heard {
    /// The first read after which something could be played.
    pub first_sample: Duration,
    pub last_byte: Duration,
    pub audio: Seconds,
    /// The total wait of a player that starts at the first sample.
    pub underrun: Seconds,
    /// When that player first makes a sound.
    pub first_audible: Option<Seconds>,
    /// Unknown if the audio cannot be decoded.
    pub sound: Option<Sound>,
    /// In hertz, if it is uncompressed.
    pub sample_rate: Option<u32>,
    /// Present if it was asked for.
    pub file: Option<AudioFile>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum AudioError {
    #[error("the reply holds no audio")]
    Empty,
    #[error("{0}")]
    Malformed(String),
    #[error("{0}")]
    Incomplete(String),
}

pub struct Meter {
    asked: AudioFormat,
    content_type: String,
    sample_rate: Option<u32>,
    /// Of raw PCM whose Content-Type states none.
    pub channels: Option<u32>,
    pub keeps_file: bool,
    bytes: Vec<u8>,
    /// The bytes received by the end of each read, and its time.
    reads: Vec<(usize, Duration)>,
}

impl Meter {
    /// `sample_rate` is for raw PCM whose Content-Type states none.
    pub fn new(asked: AudioFormat, content_type: Option<&str>, sample_rate: Option<u32>) -> Self {
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        Self {
            asked,
            content_type,
            sample_rate,
            channels: None,
            keeps_file: false,
            bytes: Vec::new(),
            reads: Vec::new(),
        }
    }

    pub fn set_sample_rate(&mut self, hertz: u32) {
        self.sample_rate = Some(hertz);
    }

    /// Keeps a read that returned `at` after the request was sent. The caller limits the size.
    pub fn feed(&mut self, bytes: &[u8], at: Duration) {
        if !bytes.is_empty() {
            self.bytes.extend_from_slice(bytes);
            let resolution = RESOLUTION_STEP * u32::try_from(self.reads.len() / EXACT_READS).unwrap_or(u32::MAX);
            match self.reads.last_mut() {
                Some((received, last)) if at.saturating_sub(*last) <= resolution => *received = self.bytes.len(),
                _ => self.reads.push((self.bytes.len(), at)),
            }
        }
    }

    /// Decodes the whole reply, so it belongs off the threads that time streams.
    pub fn finish(self) -> Result<Heard, AudioError> {
        let mut track = Track::default();
        if self.keeps_file {
            track.sound = Analyser::recording();
        }
        self.read(&mut track)?;
        let (mut runs, mut whole_runs) = (track.runs.iter().peekable(), 0.0);
        let (mut first_sample, mut audio, mut underrun) = (None, 0.0, 0.0_f64);
        // For each read: the audio that came before it, and how far behind the request a player then is.
        let mut plays = Vec::new();
        for &(received, at) in &self.reads {
            while let Some(run) = runs.next_if(|run| run.end() <= received) {
                whole_runs += run.seconds_within(received);
            }
            let playable = whole_runs + runs.peek().map_or(0.0, |run| run.seconds_within(received));
            if playable > audio {
                let start = *first_sample.get_or_insert(at);
                underrun = underrun.max(at.saturating_sub(start).as_secs_f64() - audio);
                plays.push((audio, start.as_secs_f64() + underrun));
                audio = playable;
            }
        }
        let (&(_, last_byte), first_sample) = self.reads.last().zip(first_sample).ok_or(AudioError::Empty)?;
        let (decoded, sound) = (track.sound.take_file(), track.sound.finish(audio));
        // Opus is not decoded, and transcribers read it as it is.
        let is_sent_whole =
            self.keeps_file && self.bytes.starts_with(ogg::MAGIC) && self.bytes.len() <= recording::MAX_BYTES;
        let whole = is_sent_whole.then(|| AudioFile {
            name: "speech.ogg",
            media_type: "audio/ogg",
            bytes: self.bytes.into(),
            is_tone: false,
        });
        let file = decoded.filter(|_| sound.is_some()).or(whole);
        let sample_rate =
            track.runs.first().filter(|run| run.units > 1).map(|run| run.unit_seconds.recip().round() as u32);
        let first_audible = sound.and_then(|sound| {
            // The sound may begin anywhere in its first window, and so in the read that ends that window.
            let start = sound.speech?.start.0;
            let (_, behind) = plays.iter().rfind(|(before, _)| *before < start + 0.9 * sound::WINDOW_SECONDS)?;
            Some(Seconds(behind + start))
        });
        let (audio, underrun) = (Seconds(audio), Seconds(underrun));
        Ok(Heard { first_sample, last_byte, audio, underrun, first_audible, sound, sample_rate, file })
    }

    /// Goes by the bytes first, because servers ignore the format asked for and mislabel what they send.
    fn read(&self, track: &mut Track) -> Result<(), AudioError> {
        let bytes = &self.bytes[..];
        let may_be_raw = self.asked.is_raw() || pcm::is_named_by(&self.content_type);
        // A-law's silence is a row of letters.
        let is_companded = matches!(self.asked, AudioFormat::Mulaw | AudioFormat::Alaw);
        let tags = mpeg::tags_len(bytes);
        let untagged = bytes.get(tags..).ok_or_else(|| cut("an ID3 tag"))?;
        if untagged.is_empty() {
            Err(AudioError::Empty)
        } else if wav::begins(untagged) {
            wav::read(bytes, tags, track)
        } else if flac::begins(untagged) {
            flac::read(bytes, tags, track)
        } else if untagged.starts_with(ogg::MAGIC) {
            ogg::read(bytes, tags, track)
        } else if let Some(words) =
            first_words(bytes).filter(|words| !is_companded || words.contains(' ') || words.starts_with(['{', '<']))
        {
            Err(AudioError::Malformed(format!("the reply is text, not audio: {words}")))
        } else if let Some(name) = unread_container(bytes) {
            Err(AudioError::Malformed(format!("the reply is {name}, which cannot be timed; ask for wav or pcm")))
        } else if let Some(start) = mpeg::first_frame(bytes, tags, may_be_raw && tags == 0) {
            mpeg::read(bytes, start, track)
        } else if may_be_raw && tags == 0 {
            pcm::read(bytes, self.asked, &self.content_type, [self.sample_rate, self.channels], track)
        } else {
            let start = &untagged[..untagged.len().min(8)];
            Err(AudioError::Malformed(format!(
                "the reply is not {} or other audio: it begins {start:02x?}",
                self.asked
            )))
        }
    }
}

/// Where the audio lies in a reply, and what it sounds like.
#[derive(Default)]
struct Track {
    /// In the order of the bytes.
    runs: Vec<Run>,
    sound: Analyser,
}

impl Track {
    fn add_frame(&mut self, start: usize, bytes: usize, seconds: f64) -> Result<(), AudioError> {
        if self.runs.len() >= MAX_FRAMES {
            return Err(AudioError::Malformed(format!("the audio has more frames than the limit of {MAX_FRAMES}")));
        }
        self.runs.push(Run { start, unit_bytes: bytes, units: 1, unit_seconds: seconds });
        Ok(())
    }
}

/// Equal units back to back, each playable once it is whole: PCM samples, or one compressed frame.
struct Run {
    start: usize,
    unit_bytes: usize,
    units: usize,
    unit_seconds: f64,
}

impl Run {
    fn end(&self) -> usize {
        self.start + self.unit_bytes * self.units
    }

    fn seconds_within(&self, received: usize) -> f64 {
        let units = received.saturating_sub(self.start).checked_div(self.unit_bytes).unwrap_or(self.units);
        units.min(self.units) as f64 * self.unit_seconds
    }
}

fn cut(inside: &str) -> AudioError {
    AudioError::Incomplete(format!("the audio ends inside {inside}"))
}

/// Writers are often a frame or a header's length out, which is no lost audio.
fn check_length(container: &str, declared_seconds: f64, seconds: f64) -> Result<(), AudioError> {
    if declared_seconds - seconds > (declared_seconds * 0.01).max(0.06) {
        let what = format!("the {container} header declares {declared_seconds:.2} s of audio, but {seconds:.2} s came");
        return Err(AudioError::Incomplete(what));
    }
    Ok(())
}

/// Where each file begins and ends, for servers that send a whole file for each sentence.
fn files(bytes: &[u8], start: usize, magic: &[u8], begins: fn(&[u8]) -> bool) -> Vec<std::ops::Range<usize>> {
    let later = memchr::memmem::find_iter(bytes, magic).filter(|&at| at > start && begins(&bytes[at..]));
    let edges: Vec<usize> = [start].into_iter().chain(later).chain([bytes.len()]).collect();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The start of a reply that is text. Samples pass through zero, so they soon hold a control byte.
fn first_words(bytes: &[u8]) -> Option<String> {
    let head = &bytes[..bytes.len().min(1024)];
    let controls = head.iter().any(|&b| b == 0xff || (b < 0x20 && !b.is_ascii_whitespace()));
    let utf8 = std::str::from_utf8(head).err().is_none_or(|error| error.error_len().is_none());
    (!controls && (utf8 || matches!(head.trim_ascii_start(), [b'<' | b'{', ..]))).then(|| {
        let text = String::from_utf8_lossy(head);
        // Whole words only: half of an echoed key would slip past redaction.
        let mut room = 200_usize;
        let fits = |word: &&str| room.checked_sub(word.len() + 1).inspect(|left| room = *left).is_some();
        text.split_inclusive([' ', '\n', ',', '>']).take_while(fits).collect::<String>().replace(['\r', '\n'], " ")
    })
}

/// Names what would otherwise pass for raw PCM, with a wrong length.
fn unread_container(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => Some("MP4"),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => Some("WebM"),
        [0x1f, 0x8b, 0x08, 0 | 8, ..] => Some("gzip"),
        [b'F', b'O', b'R', b'M', ..] => Some("AIFF"),
        [b'R', b'I', b'F', b'F' | b'X', ..] => Some("a RIFF file other than plain WAV"),
        _ => None,
    }
}

//! OpenAI-style speech: a tone as long as the text would take to say, a sentence at a time.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Fault;
use super::engine::{Engine, Job, millis};
use super::pace::{self, EVENT_STREAM, Script};
use super::refusal::Refusal;

const INPUT_LIMIT: usize = 4096;
const RATE: u32 = 24_000;
const CHARACTER_MS: u32 = 60;

/// The audio of one character: whole periods of 200 Hz.
static TONE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sample = |i| (f64::from(i) * 200.0 * std::f64::consts::TAU / f64::from(RATE)).sin() * 8000.0;
    (0..RATE * CHARACTER_MS / 1000).flat_map(|i| (sample(i) as i16).to_le_bytes()).collect()
});

pub async fn reply(engine: Arc<Engine>, request: Value) -> Result<Response, Refusal> {
    let input = request["input"].as_str().map(str::trim);
    let input = input.filter(|input| (1..=INPUT_LIMIT).contains(&input.chars().count()));
    let input = input.ok_or_else(|| Refusal::bad(format!("input must be 1 to {INPUT_LIMIT} characters of text")))?;
    let wav = match request["response_format"].as_str() {
        None | Some("wav") => true,
        Some("pcm") => false,
        Some(_) => return Err(Refusal::bad("response_format must be wav or pcm")),
    };
    let events = request["stream_format"].as_str().map_or(request["stream"] == true, |format| format == "sse");
    let mut sentences: Vec<usize> = input.split_inclusive(['.', '!', '?']).map(|text| text.chars().count()).collect();
    let settings = engine.settings();
    let job = Job::start(engine, settings, Instant::now(), false);
    // Nothing that follows a sound WAV header could be told from samples.
    let garbage = job.fault == Fault::Garbage;
    if garbage {
        sentences.truncate(1);
    }
    drop(request);
    Ok(pace::respond(Speech { wav: wav && !garbage, events, due: due_times(&sentences, &job), sentences }, job).await)
}

/// From the request to each sentence. The last one gives the real-time factor exactly.
fn due_times(sentences: &[usize], job: &Job) -> Vec<Duration> {
    let character_ms = f64::from(CHARACTER_MS) * job.settings.rtf * job.luck.speed;
    let mut said = 0;
    let due = |characters: &usize| {
        said += characters;
        millis((said as f64 * character_ms).max(job.settings.ttft_ms * job.luck.start))
    };
    sentences.iter().map(due).collect()
}

struct Speech {
    wav: bool,
    events: bool,
    /// The characters of each.
    sentences: Vec<usize>,
    due: Vec<Duration>,
}

impl Speech {
    fn framed(&self, audio: Vec<u8>) -> Vec<u8> {
        if !self.events {
            return audio;
        }
        format!("data: {{\"type\":\"speech.audio.delta\",\"audio\":\"{}\"}}\n\n", BASE64_STANDARD.encode(audio)).into()
    }
}

impl Script for Speech {
    fn content_type(&self) -> &'static str {
        match (self.events, self.wav) {
            (true, _) => EVENT_STREAM,
            (false, true) => "audio/wav",
            (false, false) => "audio/pcm",
        }
    }

    fn streams(&self) -> bool {
        true
    }

    fn pieces(&self) -> usize {
        self.sentences.len()
    }

    fn gap(&self, piece: usize, _: Instant, _: &mut Job) -> Duration {
        self.due[piece].saturating_sub(self.due[..piece].last().copied().unwrap_or_default())
    }

    fn opening(&self) -> Vec<u8> {
        if !self.wav {
            return Vec::new();
        }
        // PCM in one channel, 2 bytes and 16 bits a sample, of unknown length.
        let (rate, byte_rate) = (RATE.to_le_bytes(), (RATE * 2).to_le_bytes());
        let start = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\x01\0\x01\0";
        self.framed([&start[..], &rate, &byte_rate, b"\x02\0\x10\0data\xff\xff\xff\xff"].concat())
    }

    fn write_piece(&self, piece: usize, job: &mut Job, out: &mut Vec<u8>) {
        let mut audio = TONE.repeat(self.sentences[piece]);
        if job.fault == Fault::Silence {
            audio.fill(0);
        }
        out.append(&mut self.framed(audio));
    }

    fn write_closing(&self, out: &mut Vec<u8>) {
        if self.events {
            out.extend(b"data: {\"type\":\"speech.audio.done\"}\n\n");
        }
    }

    fn error_event(&self, error: &Refusal) -> Option<String> {
        self.events
            .then(|| format!("data: {}\n\n", json!({"type": "speech.audio.error", "error": error.body()["error"]})))
    }
}

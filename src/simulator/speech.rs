//! Speech, a sentence at a time.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Fault;
use super::engine::{Engine, Job, millis};
use super::pace::{self, EVENT_STREAM, Script};
use super::refusal::Refusal;
use super::voice::{Encoding, Voice};

const INPUT_LIMIT: usize = 4096;

/// How the audio is sent.
#[derive(Clone, Copy)]
pub struct Form {
    pub voice: Voice,
    pub wav: bool,
    pub events: bool,
}

/// OpenAI's route.
pub async fn reply(engine: Arc<Engine>, request: Value) -> Result<Response, Refusal> {
    let (wav, voice) = match request["response_format"].as_str() {
        None | Some("wav") => (true, Voice::USUAL.at(engine.settings().model_rate)),
        Some("pcm") => (false, Voice::USUAL),
        Some("mulaw") => (false, Voice { encoding: Encoding::MuLaw, rate: 8000 }),
        Some("alaw") => (false, Voice { encoding: Encoding::ALaw, rate: 8000 }),
        Some(_) => return Err(Refusal::bad("response_format must be wav, pcm, mulaw or alaw")),
    };
    let events = request["stream_format"].as_str().map_or(request["stream"] == true, |format| format == "sse");
    speak(engine, &request["input"], Form { voice, wav, events }).await
}

pub async fn speak(engine: Arc<Engine>, text: &Value, form: Form) -> Result<Response, Refusal> {
    let text = text.as_str().map(str::trim).filter(|text| (1..=INPUT_LIMIT).contains(&text.chars().count()));
    let text = text.ok_or_else(|| Refusal::bad(format!("input must be 1 to {INPUT_LIMIT} characters of text")))?;
    let mut sentences: Vec<usize> = text.split_inclusive(['.', '!', '?']).map(|text| text.chars().count()).collect();
    let settings = engine.settings();
    let job = Job::start(engine, settings, Instant::now(), false);
    // Nothing that follows a sound WAV header could be told from samples.
    let garbage = job.fault == Fault::Garbage;
    if garbage {
        sentences.truncate(1);
    }
    let form = Form { wav: form.wav && !garbage, ..form };
    Ok(pace::respond(Speech { form, due: due_times(&sentences, &job), sentences }, job).await)
}

/// From the request to each sentence. The last one gives the real-time factor exactly.
fn due_times(sentences: &[usize], job: &Job) -> Vec<Duration> {
    let character_ms = job.settings.character_ms * job.settings.rtf * job.luck.speed;
    let mut said = 0;
    let due = |characters: &usize| {
        said += characters;
        millis((said as f64 * character_ms).max(job.settings.ttft_ms * job.luck.start))
    };
    sentences.iter().map(due).collect()
}

struct Speech {
    form: Form,
    /// The characters of each.
    sentences: Vec<usize>,
    due: Vec<Duration>,
}

impl Speech {
    fn framed(&self, audio: Vec<u8>) -> Vec<u8> {
        if !self.form.events {
            return audio;
        }
        format!("data: {{\"type\":\"speech.audio.delta\",\"audio\":\"{}\"}}\n\n", BASE64_STANDARD.encode(audio)).into()
    }
}

impl Script for Speech {
    fn content_type(&self) -> &'static str {
        match self.form {
            Form { events: true, .. } => EVENT_STREAM,
            Form { wav: true, .. } => "audio/wav",
            _ => "audio/pcm",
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
        if !self.form.wav {
            return Vec::new();
        }
        // PCM in one channel, 2 bytes and 16 bits a sample, of unknown length.
        let [rate, byte_rate] = [1, 2].map(|bytes| (bytes * self.form.voice.rate).to_le_bytes());
        let start = b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0\x01\0\x01\0";
        self.framed([&start[..], &rate, &byte_rate, b"\x02\0\x10\0data\xff\xff\xff\xff"].concat())
    }

    fn write_piece(&self, piece: usize, job: &mut Job, out: &mut Vec<u8>) {
        out.append(&mut self.framed(self.form.voice.sentence(
            self.sentences[piece],
            piece == 0,
            job.fault,
            &job.settings,
        )));
    }

    fn write_closing(&self, out: &mut Vec<u8>) {
        if self.form.events {
            out.extend(b"data: {\"type\":\"speech.audio.done\"}\n\n");
        }
    }

    fn error_event(&self, error: &Refusal) -> Option<String> {
        let event = json!({"type": "speech.audio.error", "error": error.body()["error"]});
        self.form.events.then(|| format!("data: {event}\n\n"))
    }
}

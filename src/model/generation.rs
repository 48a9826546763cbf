//! What is asked of a server, in no server's dialect.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Api, Constraint, Kind, WorkloadName, spelled_enum};

/// The largest prompt, schema, tool, grammar or list of choices.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// The highest token limit of a request.
pub const MAX_TOKENS: u32 = 131_072;

/// Fields that hold a reply to a length. Beside a constraint they break its grammar, or the server.
pub const LENGTH_PINS: [&str; 3] = ["ignore_eos", "min_tokens", "min_new_tokens"];

pub fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), String> {
    if bytes > limit {
        return Err(format!("{what} is over the limit of {} KiB; shorten it", limit / 1024));
    }
    Ok(())
}

pub fn check_text_size(what: &str, bytes: usize) -> Result<(), String> {
    check_size(what, bytes, MAX_TEXT_BYTES)
}

spelled_enum! {
    /// Whether a request carries its constraint.
    pub enum Arm {
        Control = "control",
        Constrained = "constrained",
    }
}

spelled_enum! {
    pub enum AudioFormat {
        Wav = "wav",
        Pcm = "pcm",
        Mp3 = "mp3",
        Flac = "flac",
        Opus = "opus",
        Aac = "aac",
        Mulaw = "mulaw",
        Alaw = "alaw",
    }
}

impl AudioFormat {
    /// Whether it is bare samples, with no header to say their rate.
    pub fn is_raw(self) -> bool {
        matches!(self, Self::Pcm | Self::Mulaw | Self::Alaw)
    }

    /// In hertz.
    pub fn usual_rate(self) -> u32 {
        if matches!(self, Self::Mulaw | Self::Alaw) { 8000 } else { 24_000 }
    }
}

/// One request's content.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Generation {
    Text(TextGeneration),
    Speech(SpeechGeneration),
}

impl Generation {
    pub fn constraint(&self) -> Option<&Constraint> {
        match self {
            Self::Text(text) => text.constraint.as_ref(),
            Self::Speech(_) => None,
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Text(text) => text.constraint.as_ref().map_or(Kind::Text, Constraint::kind),
            Self::Speech(_) => Kind::Tts,
        }
    }

    /// The API that it names, in place of its target's.
    pub fn api(&self) -> Option<Api> {
        if let Self::Text(text) = self { text.api } else { None }
    }

    pub fn thinks(&self) -> bool {
        matches!(self, Self::Text(text) if text.thinks)
    }

    /// The same request through another API. Speech has only one, and is unchanged.
    pub fn through(mut self, api: Option<Api>) -> Self {
        if let Self::Text(text) = &mut self {
            text.api = api;
        }
        self
    }

    /// The same request with another token limit. Speech has none, and is unchanged.
    pub fn with_max_tokens(mut self, limit: u32) -> Self {
        if let Self::Text(text) = &mut self {
            text.max_tokens = limit;
        }
        self
    }
}

/// Its JSON is part of a baseline's digest, so an optional field is left out unless it is set.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TextGeneration {
    pub prompt: Prompt,
    /// Left out of the request in the control arm.
    pub constraint: Option<Constraint>,
    pub max_tokens: u32,
    /// Further top-level fields of the request's body, which replace the usual ones.
    pub extra: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<Arc<str>>,
    /// Thinking is turned on. Otherwise it is turned off, where the server allows that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub thinks: bool,
    /// Replaces the target's.
    #[serde(skip)]
    pub api: Option<Api>,
    /// Its schema is decodewatch's own, and may lose its limits on values for a service that refuses them.
    #[serde(skip)]
    pub has_optional_limits: bool,
}

impl TextGeneration {
    pub fn new(prompt: &str, constraint: Option<Constraint>, max_tokens: u32) -> Self {
        let (prompt, (extra, system, thinks, api)) = (Prompt::Text(prompt.into()), Default::default());
        Self { prompt, constraint, max_tokens, extra, system, thinks, api, has_optional_limits: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Prompt {
    /// One user message, or the whole prompt of a plain completion.
    Text(Arc<str>),
    /// OpenAI-style chat messages, sent as they are.
    Messages(Arc<[Value]>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SpeechGeneration {
    pub text: Arc<str>,
    /// Without one, the server's usual voice.
    pub voice: Option<String>,
    pub format: AudioFormat,
    /// The rate of raw PCM in hertz, where the reply does not state it.
    pub sample_rate: Option<u32>,
    /// The text goes over a WebSocket, a word at a time.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub websocket: bool,
}

/// A named thing to ask, again and again.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Workload {
    pub name: WorkloadName,
    pub generation: Generation,
    pub variation: Variation,
    /// Each round also times a prompt of this length, cold and warm.
    pub long_prompt_tokens: Option<u32>,
}

impl Workload {
    pub fn new(name: &str, generation: Generation) -> Self {
        Self { name: name.into(), generation, variation: Variation::None, long_prompt_tokens: None }
    }

    /// The same requests through another API, named such as `json-flat/responses`.
    pub fn through(&self, api: Api) -> Self {
        let name = format!("{}/{api}", self.name).as_str().into();
        Self { name, generation: self.generation.clone().through(Some(api)), ..self.clone() }
    }

    pub fn is_traffic(&self) -> bool {
        matches!(self.variation, Variation::Traffic(_))
    }

    /// The line of its traffic file that this turn sends.
    pub fn line(&self, turn: u64) -> Option<TrafficLine> {
        let Variation::Traffic(Traffic { file, numbers, .. }) = &self.variation else { return None };
        let number = *numbers.get(turn.checked_rem(numbers.len() as u64)? as usize)?;
        Some(TrafficLine { file: file.to_string(), number })
    }

    /// The same with only this line of its traffic file, if it sends that line.
    pub fn narrowed_to(&self, number: usize) -> Option<Self> {
        let Variation::Traffic(Traffic { generations, file, numbers, .. }) = &self.variation else { return None };
        let (_, generation) = numbers.iter().zip(generations.iter()).find(|(own, _)| **own == number)?;
        let variation = Variation::Traffic(Traffic::new(file, [(number, generation.clone())]));
        Some(Self { generation: generation.clone().through(self.generation.api()), variation, ..self.clone() })
    }
}

/// How a workload's requests differ from one another.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Variation {
    None,
    /// Each request has a constraint that the server has not compiled before.
    UniqueConstraint,
    /// Rounds take these requests in turn. All are of the kind of [`Workload::generation`], the first.
    Traffic(Traffic),
}

#[derive(Clone, Debug, Serialize)]
pub struct Traffic {
    pub generations: Arc<[Generation]>,
    /// Of them all, in their order.
    pub digest: u64,
    #[serde(skip)]
    file: Arc<str>,
    /// Where each stands in the file.
    #[serde(skip)]
    numbers: Arc<[usize]>,
}

impl Traffic {
    /// Each request comes with its line's number.
    pub fn new(file: &str, lines: impl IntoIterator<Item = (usize, Generation)>) -> Self {
        let (numbers, generations): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
        let add = |digest: u64, generation: &Generation| {
            super::stable_hash(&[&digest.to_string(), &serde_json::to_string(generation).unwrap_or_default()])
        };
        let digest = generations.iter().fold(0, add);
        Self { generations: generations.into(), digest, file: file.into(), numbers: numbers.into() }
    }
}

impl PartialEq for Traffic {
    fn eq(&self, other: &Self) -> bool {
        (self.digest, &self.file, &self.numbers) == (other.digest, &other.file, &other.numbers)
    }
}

/// Stands for a customer's request wherever that is shown or stored.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct TrafficLine {
    pub file: String,
    /// From 1.
    pub number: usize,
}

impl std::fmt::Display for TrafficLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: line {}", self.file, self.number)
    }
}

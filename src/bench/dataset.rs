//! What a benchmark asks: a dataset of vLLM's script, a built-in workload, or the user's own traffic.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rand::prelude::*;
use serde_json::{Map, Value};

use crate::conformance::validate;
use crate::model::{
    AudioFormat, Constraint, Generation, Kind, LENGTH_PINS, MAX_TEXT_BYTES, Prompt, TextGeneration, Variation,
    stable_hash,
};
use crate::os::read_text_file;
use crate::schema::default_prompt;
use crate::workload::traffic::{self, Entry, TimeUnit};
use crate::workload::{BUILTIN, builtin, read_schema};

/// The datasets that vLLM's script has too, and the token limit that it gives them.
const SCRIPT_DATASETS: [&str; 6] = ["json", "json-unique", "grammar", "regex", "choice", "xgrammar_bench"];
const SCRIPT_OUTPUT_LEN: u32 = 128;
/// Each is one token in common vocabularies.
const PREFIX_WORDS: [&str; 16] = [
    "time", "year", "way", "day", "man", "world", "life", "hand", "part", "child", "eye", "place", "work", "week",
    "case", "point",
];

/// The requests to draw on: at least one.
pub struct Dataset {
    pub name: String,
    pub entries: Vec<Entry>,
    /// Each request gets a constraint that the server has not compiled before.
    pub unique: bool,
    pub file: Option<PathBuf>,
    /// Its constraints are the user's.
    pub is_own: bool,
}

/// What the user may change about any dataset.
#[derive(Default)]
pub struct Shaping {
    /// The file of `xgrammar_bench` or `traffic`.
    pub path: Option<PathBuf>,
    pub timestamp_unit: Option<TimeUnit>,
    /// The schema of `json` and `json-unique`.
    pub schema_path: Option<PathBuf>,
    /// Any JSON object will do, in place of a schema.
    pub any_object: bool,
    pub output_len: Option<u32>,
    pub prefix_words: u32,
    pub seed: u64,
    pub extra: Map<String, Value>,
    pub voice: Option<String>,
    pub audio_format: Option<AudioFormat>,
}

impl Dataset {
    pub fn load(name: &str, shaping: &Shaping) -> Result<Self, String> {
        let mut dataset = match (name, &shaping.path) {
            ("xgrammar_bench" | "traffic", Some(path)) => {
                let entries =
                    traffic::load(path, shaping.timestamp_unit, &validate).map_err(|error| error.to_string())?;
                Self { name: name.into(), entries, unique: false, file: Some(path.clone()), is_own: true }
            }
            ("xgrammar_bench", None) => {
                return Err("xgrammar_bench needs the train split of NousResearch/json-mode-eval as --dataset-path. \
                            To get it, run:\n  uv run --with datasets python -c \"import datasets; \
                            datasets.load_dataset('NousResearch/json-mode-eval', split='train').to_json('json-mode-eval.jsonl')\""
                    .into());
            }
            ("traffic", None) => return Err("--dataset traffic needs its JSONL file as --dataset-path".into()),
            _ => Self::built_in(name, shaping.schema_path.as_deref())?,
        };
        if dataset.unique && shaping.any_object {
            return Err("json-unique varies a schema, and --structure-type json_object sends none".into());
        }
        let output_len = shaping.output_len.or(SCRIPT_DATASETS.contains(&name).then_some(SCRIPT_OUTPUT_LEN));
        let prefix = prefix(shaping.prefix_words, shaping.seed);
        dataset.entries.iter_mut().for_each(|entry| shaping.apply(&mut entry.generation, output_len, &prefix));
        Ok(dataset)
    }

    fn built_in(name: &str, schema_path: Option<&Path>) -> Result<Self, String> {
        let workload = builtin(if name == "json" { "json-flat" } else { name }).ok_or_else(|| {
            format!("there is no dataset {name:?}; choose from json, {}, xgrammar_bench, traffic", BUILTIN.join(", "))
        })?;
        let generation = match schema_path.filter(|_| matches!(name, "json" | "json-unique")) {
            Some(path) => {
                let schema = schema_in(path)?;
                Generation::Text(TextGeneration::new(&default_prompt(&schema).0, Some(schema), SCRIPT_OUTPUT_LEN))
            }
            None => workload.generation,
        };
        let entries = vec![Entry { generation, line: 0, weight: None, timestamp: None, expected: None }];
        let (unique, is_own) = (workload.variation == Variation::UniqueConstraint, schema_path.is_some());
        Ok(Self { name: name.into(), entries, unique, file: None, is_own })
    }

    /// For short turns, which would otherwise all send the file's first few lines.
    pub fn drawn_at_random(mut self) -> Self {
        for entry in &mut self.entries {
            (entry.weight, entry.timestamp) = (entry.weight.or(Some(1.0)), None);
        }
        self
    }

    pub(super) fn kinds(&self) -> BTreeSet<Kind> {
        self.entries.iter().map(|entry| entry.generation.kind()).collect()
    }

    pub fn is_speech(&self) -> bool {
        self.kinds() == BTreeSet::from([Kind::Tts])
    }

    pub fn has_constraints(&self) -> bool {
        self.entries.iter().any(|entry| entry.generation.constraint().is_some())
    }

    pub(super) fn pins_a_constraint(&self) -> bool {
        let pinned = |text: &TextGeneration| LENGTH_PINS.iter().any(|pin| text.extra.contains_key(*pin));
        self.entries.iter().any(
            |entry| matches!(&entry.generation, Generation::Text(text) if text.constraint.is_some() && pinned(text)),
        )
    }

    pub fn has_timestamps(&self) -> bool {
        self.entries.iter().any(|entry| entry.timestamp.is_some())
    }

    /// The highest token limit of any request; speech has none.
    pub fn output_len(&self) -> Option<u32> {
        let limit =
            |entry: &Entry| if let Generation::Text(text) = &entry.generation { Some(text.max_tokens) } else { None };
        self.entries.iter().filter_map(limit).max()
    }

    /// Of all that is sent, and how often or when; not of the file's name or layout.
    pub fn digest(&self) -> String {
        self.entries.iter().fold(String::new(), |digest, Entry { generation, weight, timestamp, .. }| {
            let entry = serde_json::to_string(&(generation, weight, timestamp)).unwrap_or_default();
            format!("{:016x}", stable_hash(&[&digest, &entry]))
        })
    }

    /// Names an entry in a message.
    pub(super) fn place(&self, entry: &Entry) -> String {
        match &self.file {
            Some(file) => format!("{}: line {}", file.display(), entry.line),
            None => format!("dataset {}", self.name),
        }
    }
}

impl Shaping {
    fn apply(&self, generation: &mut Generation, output_len: Option<u32>, prefix: &str) {
        match generation {
            Generation::Speech(speech) => {
                speech.voice = self.voice.clone().or(speech.voice.take());
                speech.format = self.audio_format.unwrap_or(speech.format);
            }
            Generation::Text(text) => {
                text.max_tokens = output_len.unwrap_or(text.max_tokens);
                text.extra.extend(self.extra.clone());
                if self.any_object && matches!(text.constraint, Some(Constraint::Schema(_))) {
                    text.constraint = Some(Constraint::JsonObject);
                }
                if !prefix.is_empty() {
                    text.prompt = prefixed(&text.prompt, prefix);
                }
            }
        }
    }
}

fn schema_in(path: &Path) -> Result<Constraint, String> {
    let text = read_text_file(path, MAX_TEXT_BYTES as u64).map_err(|error| error.to_string())?;
    let schema = read_schema(&text).and_then(|schema| validate(&schema).map(|()| schema));
    schema.map_err(|cause| format!("{}: {cause}", path.display()))
}

fn prefix(words: u32, seed: u64) -> String {
    let mut random = StdRng::seed_from_u64(seed);
    (0..words).filter_map(|_| PREFIX_WORDS.choose(&mut random)).flat_map(|&word| [word, " "]).collect()
}

fn prefixed(prompt: &Prompt, prefix: &str) -> Prompt {
    match prompt {
        Prompt::Text(text) => Prompt::Text(format!("{prefix}{text}").into()),
        Prompt::Messages(messages) => {
            let mut messages = messages.to_vec();
            match messages.first_mut().and_then(|first| first.get_mut("content")) {
                Some(Value::String(text)) => text.insert_str(0, prefix),
                Some(Value::Array(parts)) => parts.insert(0, serde_json::json!({ "type": "text", "text": prefix })),
                _ => {}
            }
            Prompt::Messages(messages.into())
        }
    }
}

//! The flags that shape the requests of any dataset.

use std::path::PathBuf;

use anyhow::bail;
use serde_json::{Map, Value};

use super::values;
use crate::bench::{Dataset, Load, Shaping};
use crate::model::{AudioFormat, MAX_TOKENS};
use crate::workload::traffic::TimeUnit;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum StructureType {
    #[value(alias = "json")]
    JsonSchema,
    JsonObject,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Requests")]
pub struct DatasetFlags {
    /// A JSONL file: your own traffic, or a copy of xgrammar_bench
    #[arg(long, value_name = "FILE")]
    dataset_path: Option<PathBuf>,
    /// The unit of the file's timestamps: s or ms [default: s, or ms in a trace of AIPerf or Mooncake]
    #[arg(long, requires = "dataset_path", value_name = "UNIT")]
    timestamp_unit: Option<TimeUnit>,
    /// The schema of the datasets json and json-unique
    #[arg(long, value_name = "FILE")]
    json_schema_path: Option<PathBuf>,
    /// Whether JSON requests send their schema, or ask for any object
    #[arg(long, default_value = "json_schema", value_name = "TYPE")]
    structure_type: StructureType,
    /// The token limit [default: 128 for the datasets of vLLM's script, else each request's own]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_TOKENS)), value_name = "TOKENS")]
    output_len: Option<u32>,
    /// Random words, the same for all, to put before each prompt
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u32).range(..=2_000_000), value_name = "WORDS")]
    random_prefix_len: u32,
    /// Make the server write up to the token limit. It breaks most constraints
    #[arg(long)]
    ignore_eos: bool,
    /// Further fields for each text request's body
    #[arg(long, value_parser = values::json_object, value_name = "JSON")]
    extra_body: Option<Map<String, Value>>,
    /// The voice for speech
    #[arg(long)]
    voice: Option<String>,
    /// The format for speech: wav, pcm, mp3, flac, opus or aac
    #[arg(long, value_name = "FORMAT")]
    audio_format: Option<AudioFormat>,
    /// The shape of the gaps between requests: 1 is Poisson, less is burstier, inf is even
    #[arg(long, default_value_t = 1.0, value_parser = values::positive)]
    burstiness: f64,
    /// Decides the arrival times, and which requests are constrained
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl DatasetFlags {
    /// The named datasets; without names, the file's traffic or else `usual`.
    pub fn load(&self, names: &[String], usual: &[&str]) -> anyhow::Result<Vec<Dataset>> {
        let names: Vec<&str> = match (names, &self.dataset_path, &self.json_schema_path) {
            ([], Some(_), _) => vec!["traffic"],
            ([], None, Some(_)) => vec!["json"],
            ([], None, None) => usual.to_vec(),
            _ => names.iter().map(String::as_str).collect(),
        };
        let has = |wanted: [&str; 2]| names.iter().any(|name| wanted.contains(name));
        if self.dataset_path.is_some() && !has(["traffic", "xgrammar_bench"]) {
            bail!("--dataset-path is for --dataset traffic or xgrammar_bench");
        }
        if self.json_schema_path.is_some() && !has(["json", "json-unique"]) {
            super::warn(["--json-schema-path is not used: it is for --dataset json or json-unique"]);
        }
        let mut extra = self.extra_body.clone().unwrap_or_default();
        extra.extend(self.ignore_eos.then(|| ("ignore_eos".into(), true.into())));
        let shaping = Shaping {
            path: self.dataset_path.clone(),
            timestamp_unit: self.timestamp_unit,
            schema_path: self.json_schema_path.clone(),
            any_object: self.structure_type == StructureType::JsonObject,
            output_len: self.output_len,
            prefix_words: self.random_prefix_len,
            seed: self.seed,
            extra,
            voice: self.voice.clone(),
            audio_format: self.audio_format,
        };
        names.iter().map(|name| Dataset::load(name, &shaping).map_err(anyhow::Error::msg)).collect()
    }

    pub fn load_one(&self, name: &Option<String>) -> anyhow::Result<Dataset> {
        Ok(self.load(name.as_slice(), &["json"])?.swap_remove(0))
    }

    /// A fully constrained load with no bounds yet.
    pub fn base_load(&self) -> Load {
        Load {
            requests: None,
            duration: None,
            rate: None,
            burstiness: values::finite(self.burstiness),
            concurrency: None,
            structured_share: 1.0,
            seed: self.seed,
        }
    }
}

//! The configuration as it is written, before any check.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::values::Text;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawConfig {
    pub listen: Option<Text>,
    pub state_dir: Option<PathBuf>,
    pub web_config_file: Option<PathBuf>,
    pub baseline_file: Option<PathBuf>,
    pub control: Option<Text>,
    pub metric_detail: Option<Text>,
    pub shard: Option<Text>,
    pub history: RawHistory,
    pub budget: RawBudget,
    pub detector: RawDetector,
    pub targets: BTreeMap<String, RawTarget>,
    pub workloads: BTreeMap<String, RawWorkload>,
    pub probes: BTreeMap<String, RawProbe>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawHistory {
    pub retention: Option<Text>,
    pub max_size: Option<Text>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawBudget {
    pub tokens_per_day: Option<u64>,
    pub cost_per_day: Option<f64>,
    pub requests_in_flight: Option<u32>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawPrices {
    pub million_input_tokens: Option<f64>,
    pub million_output_tokens: Option<f64>,
    pub million_speech_characters: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawDetector {
    pub min_change: Option<f64>,
    pub sensitivity: Option<Text>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawTarget {
    pub url: Option<Text>,
    pub backend: Option<Text>,
    pub model: Option<Text>,
    pub api: Option<Text>,
    pub endpoint: Option<Text>,
    pub api_key_env: Option<Text>,
    pub api_key_file: Option<PathBuf>,
    pub oauth2: Option<RawOAuth2>,
    pub headers: BTreeMap<String, Text>,
    pub extra_body: Map<String, Value>,
    pub proxy: Option<Text>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub metrics_url: Option<Text>,
    pub dcgm_url: Option<Text>,
    pub dcgm_metric: Option<Text>,
    pub transcribe_url: Option<Text>,
    pub transcribe_model: Option<Text>,
    pub transcribe_language: Option<Text>,
    pub transcribe_api_key_env: Option<Text>,
    pub transcribe_api_key_file: Option<PathBuf>,
    pub transcribe_ca_file: Option<PathBuf>,
    pub labels: BTreeMap<String, Text>,
    pub discover_dns: bool,
    pub file_sd: Vec<PathBuf>,
    pub kubernetes: Option<RawKubernetes>,
    pub discover_workers: bool,
    pub data_parallel_ranks: Option<u32>,
    pub budget: RawBudget,
    pub prices: Option<RawPrices>,
    pub self_hosted: Option<bool>,
    pub scales_to_zero: bool,
    pub mesh_keeps_address: bool,
    pub traceparent: bool,
    pub max_waiting: Option<u32>,
    pub overloaded_queue: Option<u32>,
}

/// With the keys of Prometheus's block.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawOAuth2 {
    pub token_url: Option<Text>,
    pub client_id: Option<Text>,
    pub client_secret: Option<Text>,
    pub client_secret_file: Option<PathBuf>,
    pub scopes: Vec<Text>,
    pub endpoint_params: BTreeMap<String, Text>,
    pub tls_config: RawTls,
    pub proxy_url: Option<Text>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawTls {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawKubernetes {
    pub service: Option<Text>,
    pub selector: Option<Text>,
    pub namespace: Option<Text>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawWorkload {
    pub kind: Option<Text>,
    pub prompt: Option<Text>,
    pub prompt_file: Option<PathBuf>,
    pub requests_file: Option<PathBuf>,
    pub max_tokens: Option<u32>,
    pub schema: Option<Text>,
    pub schema_file: Option<PathBuf>,
    pub regex: Option<Text>,
    pub grammar: Option<Text>,
    pub grammar_file: Option<PathBuf>,
    pub choices: Option<Vec<Text>>,
    pub tool: Option<Text>,
    pub tool_file: Option<PathBuf>,
    pub tools: Option<Value>,
    pub tools_file: Option<PathBuf>,
    pub tool_choice: Option<Text>,
    pub expect_tool: Option<Text>,
    pub expect_arguments: Option<Map<String, Value>>,
    pub system: Option<Text>,
    pub system_file: Option<PathBuf>,
    pub messages: Option<Value>,
    pub messages_file: Option<PathBuf>,
    pub thinking: Option<bool>,
    pub extra_body: Map<String, Value>,
    pub long_prompt_tokens: Option<u32>,
    pub text: Option<Text>,
    pub voice: Option<Text>,
    pub audio_format: Option<Text>,
    pub sample_rate: Option<u32>,
    pub websocket: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawProbe {
    pub targets: Option<Vec<Text>>,
    pub workloads: Option<Vec<Text>>,
    pub apis: Option<Vec<Text>>,
    pub schedule: Option<Text>,
    pub concurrency: Option<Text>,
    pub requests: Option<u32>,
    pub max_tokens: Option<u32>,
    pub timeout: Option<Text>,
    pub stall_timeout: Option<Text>,
    pub verify_enforcement: Option<bool>,
    pub compile_time: bool,
    pub interference: bool,
    pub slo: RawSlo,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RawSlo {
    pub ttft: Option<Text>,
    pub tpot: Option<Text>,
    pub e2e: Option<Text>,
    pub first_audible: Option<Text>,
    pub underrun: Option<Text>,
    pub rtf: Option<f64>,
    pub overhead: Option<f64>,
}

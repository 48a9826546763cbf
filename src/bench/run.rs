//! One benchmark's settings and result, and its figures under the names that vLLM's script gives them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Limits, Load, Measured, Server, Tally, Timing};
use crate::model::Shard;
use crate::stats::Distribution;

pub(super) const FORMAT_VERSION: u64 = 1;

/// All that is needed to report a benchmark again, or to merge it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub server: Server,
    pub settings: Settings,
    /// The parts of the load that this holds.
    pub shards: Vec<Shard>,
    pub measured: Measured,
    /// The user's own tags, such as a commit.
    #[serde(default)]
    pub metadata: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// As the user wrote it.
    pub backend: String,
    pub tokenizer: Option<String>,
    pub dataset: String,
    /// Equal for runs that draw on the same requests. Older files have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requests_digest: Option<String>,
    pub output_len: Option<u32>,
    pub load: Load,
    pub goodput: Limits,
    pub percentile_metrics: Vec<Timing>,
    pub percentiles: Vec<f64>,
}

impl Settings {
    /// The script's name for the result file, in which Python prints the numbers. `share` is `None` where
    /// structured output was switched off.
    pub fn file_name(&self, model: &str, share: Option<f64>, shard: Shard) -> String {
        let Self { backend, dataset, load, .. } = self;
        let share = share.map_or("0".into(), |share| format!("{share:?}"));
        let rate = load.rate.unwrap_or(f64::INFINITY);
        let model = model.rsplit('/').next().unwrap_or(model);
        let size = load
            .requests
            .map_or_else(|| format!("{}s", load.duration.unwrap_or_default().as_secs()), |n| n.to_string());
        let shard = if shard.of > 1 { format!("_shard{}of{}", shard.index, shard.of) } else { String::new() };
        format!(
            "{share}so_{backend}_{rate:?}qps_{model}_{dataset}_{size}_out{}{shard}.txt",
            self.output_len.unwrap_or(0)
        )
    }
}

impl Run {
    /// The script's keys that stand before its per-request lists, in its order.
    pub(super) fn opening(&self) -> Map<String, Value> {
        let (Settings { backend, tokenizer, load, .. }, all) = (&self.settings, self.measured.all());
        let mut keys = object(json!({
            "backend": backend,
            "model_id": self.server.model,
            "tokenizer_id": tokenizer.as_ref().unwrap_or(&self.server.model),
            "num_prompts": all.requests(),
            "request_rate": load.rate.map_or(json!("inf"), Value::from),
            "burstiness": load.burstiness.map_or(json!("inf"), Value::from),
            "max_concurrency": load.concurrency,
            "correct_rate(%)": self.measured.correct_rate(),
            "duration": self.measured.seconds,
        }));
        keys.extend(self.totals(&all));
        for timing in [Timing::Ttft, Timing::Tpot] {
            keys.insert(
                format!("{timing}_description"),
                description(&all.histograms.get(&timing).cloned().unwrap_or_default()),
            );
        }
        keys
    }

    /// The script's last keys, and then those that it does not have.
    pub(super) fn closing(&self) -> Map<String, Value> {
        let (measured, all) = (&self.measured, self.measured.all());
        let mut keys = self.timings(&all);
        keys.insert("format_version".into(), FORMAT_VERSION.into());
        keys.insert("server_version".into(), json!(self.server.version));
        keys.extend(self.outcomes(&all));
        let arm = |tally: &Tally| {
            let figures = [self.totals(tally), self.timings(tally), self.outcomes(tally)];
            (tally.requests() > 0).then(|| figures.into_iter().flatten().collect::<Map<_, _>>())
        };
        let delay = |delays: &Distribution| {
            let millis = |seconds: Option<f64>| seconds.map(|seconds| seconds * 1e3);
            (delays.count() > 0).then(|| json!({ "mean": millis(delays.mean()), "p99": millis(delays.percentile(99.0)), "max": millis(delays.max()) }))
        };
        keys.extend(object(json!({
            "constrained": arm(&measured.constrained),
            "free": arm(&measured.free),
            "lateness_ms": delay(&measured.lateness),
            "cap_wait_ms": delay(&measured.cap_wait),
            "mean_connect_ms": all.mean(Timing::Connect).map(|seconds| seconds * 1e3),
            "mean_tls_handshake_ms": all.mean(Timing::TlsHandshake).map(|seconds| seconds * 1e3),
            "client_kept_up": measured.fell_behind().is_none(),
            "metadata": self.metadata,
            "interrupted": measured.interrupted,
            "warnings": self.warnings(),
            "run": self,
        })));
        keys
    }

    /// The result file without its per-request lists.
    pub fn summary(&self) -> Map<String, Value> {
        self.opening().into_iter().chain(self.closing()).collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.measured.warnings();
        if let [first, _, ..] = self.shards[..]
            && self.shards.len() < first.of as usize
        {
            warnings.push(format!(
                "only {} of {} shards are merged, so the totals are too low",
                self.shards.len(),
                first.of
            ));
        }
        warnings
    }

    /// The timings that were asked for, and those of speech if there was any.
    pub(super) fn reported(&self, tally: &Tally) -> impl Iterator<Item = Timing> {
        let wanted = |timing: &Timing| {
            self.settings.percentile_metrics.contains(timing)
                || matches!(timing, Timing::Rtf | Timing::FirstAudible) && tally.audio().is_some()
                || *timing == Timing::Underrun && tally.gapless_share().is_some()
        };
        Timing::ALL.iter().copied().filter(wanted)
    }

    pub(super) fn goodput(&self, tally: &Tally) -> Option<f64> {
        self.measured.per_second(tally.good)
    }

    pub(super) fn total_throughput(&self, tally: &Tally) -> Option<f64> {
        self.measured.per_second(tally.tokens(tally.input_tokens)?.saturating_add(tally.tokens(tally.output_tokens)?))
    }

    fn totals(&self, tally: &Tally) -> Map<String, Value> {
        object(json!({
            "completed": tally.completed(),
            "total_input_tokens": tally.tokens(tally.input_tokens),
            "total_output_tokens": tally.tokens(tally.output_tokens),
            "request_throughput": self.measured.per_second(tally.completed()),
            "output_throughput": self.measured.output_throughput(tally),
            "total_token_throughput": self.total_throughput(tally),
        }))
    }

    fn outcomes(&self, tally: &Tally) -> Map<String, Value> {
        object(json!({
            "request_goodput": self.goodput(tally),
            "failed": tally.failed(),
            "failures": tally.failures().collect::<std::collections::BTreeMap<_, _>>(),
            "conformance": tally.conformance,
            "total_audio_seconds": tally.audio(),
            "gapless_share": tally.gapless_share(),
        }))
    }

    fn timings(&self, tally: &Tally) -> Map<String, Value> {
        let mut keys = Map::new();
        for timing in self.reported(tally) {
            let values = tally.histograms.get(&timing).cloned().unwrap_or_default();
            let usual = [("mean", values.mean()), ("median", values.percentile(50.0)), ("std", values.deviation())];
            let percentiles = self.settings.percentiles.iter().map(|&p| (format!("p{p}"), values.percentile(p)));
            let unit = if timing == Timing::Rtf { "" } else { "_ms" };
            for (name, value) in usual.map(|(name, value)| (name.to_owned(), value)).into_iter().chain(percentiles) {
                keys.insert(format!("{name}_{timing}{unit}"), json!(value.map(|value| timing.shown(value))));
            }
        }
        keys
    }
}

fn object(value: Value) -> Map<String, Value> {
    if let Value::Object(keys) = value { keys } else { Map::new() }
}

/// What pandas' `describe` gives.
fn description(values: &Distribution) -> Value {
    json!({
        "count": values.count() as f64,
        "mean": values.mean(),
        "std": values.sample_deviation(),
        "min": values.min(),
        "25%": values.percentile(25.0),
        "50%": values.percentile(50.0),
        "75%": values.percentile(75.0),
        "max": values.max(),
    })
}

//! Picks from what a server publishes the settings that are safe to show, and the same in equal starts.

use serde_json::Value;

use crate::wire::exposition::readings;

const MAX_SETTINGS: usize = 300;
const MAX_BYTES: usize = 120;
/// Each start or each replica has its own of a setting with one of these words in its name.
const OWN_WORDS: [&str; 8] = ["port", "seed", "rank", "id", "pid", "engine", "time", "available"];
const SECRET_WORDS: [&str; 5] = ["key", "keys", "secret", "password", "credentials"];
/// Any other text may be an address or a secret.
const TEXT_ENDINGS: [&str; 16] = [
    "backend",
    "parser",
    "dtype",
    "algorithm",
    "algo",
    "policy",
    "quantization",
    "mode",
    "format",
    "template",
    "model_path",
    "revision",
    "weight_version",
    "method",
    "strategy",
    "impl",
];

/// Where a server publishes its settings.
pub enum Published {
    /// As the labels of this metric.
    Labels(&'static str),
    /// As the fields of the first of its version's routes that answers.
    BesideVersion,
}

pub fn in_labels(page: &str, metric: &str) -> Vec<(String, String)> {
    let labels = readings(page, metric).take(1).flat_map(|reading| reading.labels());
    fit_to_show(labels.filter(|(_, value)| *value != "None").map(|(name, value)| (name, value.to_owned())))
}

/// Those that are off are left out, since they are most.
pub fn in_fields(reply: &Value) -> Vec<(String, String)> {
    fit_to_show(reply.as_object().into_iter().flatten().filter_map(|(name, value)| match value {
        Value::String(text) => Some((name.as_str(), text.clone())),
        Value::Number(_) | Value::Bool(true) => Some((name.as_str(), value.to_string())),
        _ => None,
    }))
}

fn fit_to_show<'a>(all: impl Iterator<Item = (&'a str, String)>) -> Vec<(String, String)> {
    let is_plain = |text: &str| {
        (1..=MAX_BYTES).contains(&text.len())
            && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-+./".contains(&c))
    };
    let is_shown = |(name, value): &(&str, String)| {
        let is_barred = |word: &str| word.is_empty() || OWN_WORDS.contains(&word) || SECRET_WORDS.contains(&word);
        let is_figure = value.parse::<f64>().is_ok() || value.to_ascii_lowercase().parse::<bool>().is_ok();
        let is_known_text = TEXT_ENDINGS.iter().any(|ending| name.ends_with(ending));
        is_plain(name) && is_plain(value) && !name.split('_').any(is_barred) && (is_figure || is_known_text)
    };
    all.filter(is_shown).take(MAX_SETTINGS).map(|(name, value)| (name.to_owned(), value)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_addresses_and_what_each_start_has_its_own_of_are_left_out() {
        let published = json!({
            "api_key": "12345678", "hf_token": "hf_abc", "model_path": "redis://user:word@host", "random_seed": 7,
            "nccl_port": 9, "launch_command": "--api-key x", "_private": true, "disable_radix_cache": false,
            "max_total_tokens": 4000, "grammar_backend": "xgrammar", "sleep_on_idle": true,
        });
        let names = |all: Vec<(String, String)>| Vec::from_iter(all.into_iter().map(|(name, _)| name));
        assert_eq!(names(in_fields(&published)), ["max_total_tokens", "grammar_backend", "sleep_on_idle"]);
        let page = r#"a:info{engine="0",enable_prefix_caching="False",sliding_window="None",cache_dtype="fp8"} 1"#;
        assert_eq!(names(in_labels(page, "a:info")), ["enable_prefix_caching", "cache_dtype"]);
    }
}

//! Checks a target.

use std::collections::BTreeMap;
use std::path::PathBuf;

use axum::http::{HeaderName, HeaderValue};
use serde_json::{Map, Value};

use super::ConfigError;
use super::error::{Key, suggest};
use super::raw::{RawBudget, RawTarget};
use super::values::within;
use crate::model::{Api, Budget, Dcgm, KeySource, Prices, Secret, Target, Tls};
use crate::os::{bounded, read_key};
use crate::server;
use crate::wire::exposition::Selector;

const MAX_WAITING: u32 = 64;
const MOST_RANKS: u32 = 256;
const OWN_LABELS: [&str; 6] = ["target", "replica", "target_replica", "model", "backend", "version"];

pub(super) fn check(name: &str, raw: &RawTarget, at: &Key<'_>) -> Result<Target, ConfigError> {
    let url = at
        .parse("url", &raw.url, str::parse)?
        .ok_or_else(|| at.invalid("it needs a url, such as \"http://127.0.0.1:8000\""))?;
    let dcgm_metric =
        at.parse("dcgm_metric", &raw.dcgm_metric, |text| Selector::parse(text).map(|_| text.to_owned()))?;
    let api_of_route = [&raw.endpoint, &raw.url].into_iter().flatten().find_map(|route| Api::named_by(&route.0));
    Ok(Target {
        backend: at.parse("backend", &raw.backend, dialect)?.flatten(),
        model: raw.model.as_ref().map(|model| model.0.trim().to_owned()).filter(|model| !model.is_empty()),
        api: at.parse("api", &raw.api, str::parse)?.or(api_of_route).unwrap_or(Api::Chat),
        endpoint: raw.endpoint.as_ref().map(|endpoint| endpoint.0.clone()),
        api_key: key(raw, at)?,
        headers: headers(raw, &at.field("headers"))?,
        extra_body: extra_body(&raw.extra_body, &at.field("extra_body"))?,
        proxy: at.parse("proxy", &raw.proxy, str::parse)?,
        tls: tls(raw, at)?,
        metrics_url: at.parse("metrics_url", &raw.metrics_url, str::parse)?,
        dcgm: at
            .parse("dcgm_url", &raw.dcgm_url, str::parse)?
            .map(|url| Dcgm { url, metric: dcgm_metric.unwrap_or_default() }),
        labels: labels(raw, &at.field("labels"))?,
        discovery: super::discovery::check(raw, at)?,
        data_parallel_ranks: at.check("data_parallel_ranks", raw.data_parallel_ranks, |n| within(n, 1, MOST_RANKS))?,
        budget: budget(&raw.budget, at)?,
        prices: prices(raw, at)?,
        self_hosted: raw.self_hosted,
        max_waiting: Some(raw.max_waiting.unwrap_or(MAX_WAITING)),
        overloaded_queue: at
            .check("overloaded_queue", raw.overloaded_queue, |n| within(n, 1, 1_000_000))?
            .unwrap_or(Target::OVERLOADED_QUEUE),
        ..Target::new(name.into(), url)
    })
}

pub(super) fn budget(raw: &RawBudget, at: &Key<'_>) -> Result<Budget, ConfigError> {
    let requests_in_flight =
        at.field("budget").check("requests_in_flight", raw.requests_in_flight, |n| within(n, 1, 1_000_000))?;
    let cost_per_day = at.field("budget").check("cost_per_day", raw.cost_per_day, money)?;
    Ok(Budget { tokens_per_day: raw.tokens_per_day, cost_per_day, requests_in_flight })
}

fn money(amount: f64) -> Result<f64, String> {
    within(amount, 0.0, 1e12)
}

fn prices(raw: &RawTarget, at: &Key<'_>) -> Result<Option<Prices>, ConfigError> {
    let Some(given) = &raw.prices else {
        let unpriced = || at.field("budget").field("cost_per_day").invalid("it needs the target's prices");
        return raw.budget.cost_per_day.map_or(Ok(None), |_| Err(unpriced()));
    };
    let price = |name, price| Ok(at.field("prices").check(name, price, money)?.unwrap_or_default());
    Ok(Some(Prices {
        input_tokens: price("million_input_tokens", given.million_input_tokens)?,
        output_tokens: price("million_output_tokens", given.million_output_tokens)?,
        speech_characters: price("million_speech_characters", given.million_speech_characters)?,
    }))
}

/// These fields would slip past the budget, and spoil the timing.
pub(super) fn extra_body(fields: &Map<String, Value>, at: &Key<'_>) -> Result<Map<String, Value>, ConfigError> {
    let is_set = |key: &&str| fields.get(*key).is_some_and(|value| !value.is_null());
    match ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict", "n"].into_iter().find(is_set) {
        Some(key) => Err(at.field(key).invalid("set a probe's own max_tokens and concurrency instead")),
        None => Ok(fields.clone()),
    }
}

fn dialect(name: &str) -> Result<Option<&'static str>, String> {
    if name.eq_ignore_ascii_case("auto") {
        return Ok(None);
    }
    let known = || server::ALL.iter().map(|backend| backend.name()).chain(["auto"]);
    server::named(name)
        .map(|backend| Some(backend.name()))
        .ok_or_else(|| format!("there is no backend {name:?}; {}", suggest(name, known())))
}

fn key(raw: &RawTarget, at: &Key<'_>) -> Result<Option<KeySource>, ConfigError> {
    let (field, source) = match (&raw.api_key_env, &raw.api_key_file) {
        (Some(_), Some(_)) => return Err(at.invalid("give api_key_env or api_key_file, not both")),
        (Some(variable), None) => ("api_key_env", KeySource::Variable(variable.0.clone())),
        (None, Some(file)) => ("api_key_file", KeySource::File(credential(at, "api_key_file", file))),
        (None, None) => return Ok(None),
    };
    let copy = source.clone();
    // One target's hung file must not keep the others from being probed.
    let Some(key) = bounded::blocking(bounded::FILE_PATIENCE, move || read_key(&copy)) else {
        tracing::warn!("{}", at.field(field).invalid("the file does not answer, and is tried again at each round"));
        return Ok(Some(source));
    };
    let key = key.map_err(|cause| at.field(field).invalid(cause))?;
    if let Some(doubt) = doubt_about(key.expose()) {
        tracing::warn!("{}", at.field(field).invalid(format!("the key {doubt}, and is sent as it is")));
    }
    Ok(Some(source))
}

/// What a key keeps when it is copied from a script. It is not mended, since the server's own key may have it too.
fn doubt_about(key: &str) -> Option<&'static str> {
    let is_variable = |name: &str| name.ends_with("_KEY") || name.ends_with("_TOKEN");
    if key.starts_with(['"', '\'']) {
        Some("is in quotes")
    } else {
        key.split_once('=').filter(|(name, _)| is_variable(name)).map(|_| "begins with a variable's name")
    }
}

/// A bare name is first looked for among the credentials that systemd passes.
fn credential(at: &Key<'_>, field: &str, file: &std::path::Path) -> PathBuf {
    let passed = std::env::var_os("CREDENTIALS_DIRECTORY").map(|folder| PathBuf::from(folder).join(file));
    passed.filter(|path| path.exists()).unwrap_or_else(|| at.path(field, file))
}

fn headers(raw: &RawTarget, at: &Key<'_>) -> Result<Vec<(String, Secret)>, ConfigError> {
    let header = |(name, value): (&String, &super::values::Text)| {
        let filled = with_variables(&value.0).map_err(|cause| at.field(name).invalid(cause))?;
        let value = filled.trim();
        let known = HeaderName::try_from(name)
            .map_err(|_| at.invalid("a header's name has only letters, digits and dashes"))?;
        HeaderValue::try_from(value)
            .map_err(|_| at.field(name).invalid("a header's value is one line of plain text"))?;
        Ok((known.to_string(), Secret::new(value)))
    };
    raw.headers.iter().map(header).collect()
}

/// Fills in each `${NAME}` from the environment. `$${` stands for `${`.
fn with_variables(text: &str) -> Result<String, String> {
    let mut parts = text.split("${");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.try_fold(start, |filled, part| {
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match part.split_once('}').filter(|(name, _)| is_name(name)) {
            _ if filled.ends_with('$') => Ok(filled + "{" + part),
            None => Ok(filled + "${" + part),
            Some((name, rest)) => {
                let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
                Ok(filled + value.ok_or_else(|| format!("the variable {name} is not set"))?.trim() + rest)
            }
        }
    })
}

fn tls(raw: &RawTarget, at: &Key<'_>) -> Result<Tls, ConfigError> {
    let file = |field, file: &Option<PathBuf>| {
        at.check(field, file.as_ref().map(|file| credential(at, field, file)), |path| {
            match std::fs::File::open(&path) {
                Ok(_) => Ok(path),
                Err(error) => Err(format!("{}: cannot be read: {error}", path.display())),
            }
        })
    };
    if raw.cert_file.is_some() != raw.key_file.is_some() {
        return Err(
            at.invalid("a client certificate needs both cert_file and key_file (the API key's file is api_key_file)")
        );
    }
    Ok(Tls {
        ca_file: file("ca_file", &raw.ca_file)?,
        identity_files: file("cert_file", &raw.cert_file)?.zip(file("key_file", &raw.key_file)?),
    })
}

fn labels(raw: &RawTarget, at: &Key<'_>) -> Result<BTreeMap<String, String>, ConfigError> {
    raw.labels.keys().try_for_each(|name| label_name(name).map_err(|cause| at.field(name).invalid(cause)))?;
    Ok(raw.labels.iter().map(|(name, value)| (name.clone(), value.0.clone())).collect())
}

pub fn label_name(name: &str) -> Result<(), &'static str> {
    if OWN_LABELS.contains(&name) {
        Err("decodewatch sets this label itself; choose another name")
    } else if name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        Ok(())
    } else {
        Err("a label's name starts with a letter, and has only letters, digits and _")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_was_copied_with_its_surroundings_is_doubted() {
        let doubted =
            ["\"sk-1\"", "'sk-1'", "OPENAI_API_KEY=sk-1", "sk-1", "QUJD=="].map(|key| doubt_about(key).is_some());
        assert_eq!(doubted, [true, true, true, false, false]);
    }
}

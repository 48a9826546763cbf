//! Checks a target.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::ConfigError;
use super::credentials::{headers, key, oauth2, pem_file, tls};
use super::error::{Key, suggest};
use super::raw::{RawBudget, RawTarget, RawTls};
use super::values::within;
use crate::model::{Api, BaseUrl, Budget, Dcgm, Prices, Target, Transcriber};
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
    let [ca_file, cert_file, key_file] = [&raw.ca_file, &raw.cert_file, &raw.key_file].map(Clone::clone);
    let target = Target {
        backend: at.parse("backend", &raw.backend, dialect)?.flatten(),
        model: raw.model.as_ref().map(|model| model.0.trim().to_owned()).filter(|model| !model.is_empty()),
        api: at.parse("api", &raw.api, str::parse)?.or(api_of_route).unwrap_or(Api::Chat),
        endpoint: raw.endpoint.as_ref().map(|endpoint| endpoint.0.clone()),
        api_key: key(("api_key_env", &raw.api_key_env), ("api_key_file", &raw.api_key_file), at)?,
        oauth2: oauth2(raw, at)?,
        headers: headers(raw, &at.field("headers"))?,
        extra_body: extra_body(&raw.extra_body, &at.field("extra_body"))?,
        proxy: at.parse("proxy", &raw.proxy, str::parse)?,
        tls: tls(&RawTls { ca_file, cert_file, key_file }, at)?,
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
        scales_to_zero: raw.scales_to_zero,
        mesh_keeps_address: raw.mesh_keeps_address,
        traceparent: raw.traceparent,
        max_waiting: Some(raw.max_waiting.unwrap_or(MAX_WAITING)),
        overloaded_queue: at
            .check("overloaded_queue", raw.overloaded_queue, |n| within(n, 1, 1_000_000))?
            .unwrap_or(Target::OVERLOADED_QUEUE),
        ..Target::new(name.into(), url)
    };
    Ok(Target { transcriber: transcriber(raw, &target, at)?.map(Arc::new), ..target })
}

/// At the target's own origin it is reached as the target is. Elsewhere it gets none of the target's secrets.
fn transcriber(raw: &RawTarget, target: &Target, at: &Key<'_>) -> Result<Option<Transcriber>, ConfigError> {
    let variable = ("transcribe_api_key_env", &raw.transcribe_api_key_env);
    let api_key = key(variable, ("transcribe_api_key_file", &raw.transcribe_api_key_file), at)?;
    let ca_file = pem_file("transcribe_ca_file", &raw.transcribe_ca_file, at)?;
    let [model, language] = [&raw.transcribe_model, &raw.transcribe_language].map(|text| Some(text.clone()?.0));
    let Some(url): Option<BaseUrl> = at.parse("transcribe_url", &raw.transcribe_url, str::parse)? else {
        let is_begun = api_key.is_some() || ca_file.is_some() || model.is_some() || language.is_some();
        return if is_begun { Err(at.invalid("its transcribe_ keys need a transcribe_url")) } else { Ok(None) };
    };
    let mut server = Target { model, ..Target::new(target.name.clone(), url) };
    if server.url.root().origin() == target.url.root().origin() {
        let Target { api_key, oauth2, headers, proxy, tls, .. } = target.clone();
        server = Target { api_key, oauth2, headers, proxy, tls, ..server };
    }
    (server.api_key, server.tls.ca_file) = (api_key.or(server.api_key), ca_file.or(server.tls.ca_file));
    Ok(Some(Transcriber { server: server.into(), language }))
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

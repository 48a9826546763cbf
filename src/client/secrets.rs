//! Finds the secrets in a target's settings and in a request's extra fields. Some gateways take a key in the body.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use crate::model::{REDACTED, Redactor, Replica, Secret};

/// A field holds secrets if a word of its name has one of these.
const SECRET_WORDS: &str = "key token secret passw passphrase pwd credential auth bearer jwt cookie session header \
    signature salt dsn connection";
/// These words and names only look secret. Masking what they hold would garble answers and commands.
const PUBLIC_WORDS: [&str; 5] = ["author", "authors", "keyword", "keywords", "tokenizer"];
const PUBLIC_NAMES: [&str; 2] = ["prompt_cache_key", "preserved_tokens"];
/// A field with one of these in its name holds a model's name or its input, where long codes are ordinary.
const MODEL_WORDS: &str = "model fallback lora adapter prompt message system template document stop guided grammar \
    regex schema format structured tool voice audio";
/// Under any other name, so many letters and digits in a row are taken for a key.
const MIN_KEY_BYTES: usize = 12;

/// Masks all that is secret about a replica.
pub fn redactor(replica: &Replica, key: Option<&Secret>) -> Redactor {
    let target = &replica.target;
    let given =
        key.into_iter().chain(target.headers.iter().map(|(_, value)| value)).map(|secret| secret.expose().into());
    let urls = replica.urls().map(url::Url::as_str).chain(target.endpoint.as_deref());
    let mut redactor = Redactor::default();
    given.chain(urls.flat_map(of_url)).chain(of_body(&target.extra_body)).for_each(|secret| redactor.add(&secret));
    redactor
}

/// A URL's password, or else its user, and the values of its query. It is not parsed: one with a `/` in its password
/// is not valid, and holds a secret all the same.
fn of_url(url: &str) -> Vec<String> {
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = url.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
    let pairs = pairs.filter(|pair| !pair.starts_with("api-version="));
    // What precedes an `=` is no name if only base64's padding follows.
    let values =
        pairs.map(|pair| pair.trim_end_matches('=').split_once('=').map_or(pair, |(name, _)| &pair[name.len() + 1..]));
    let mut secrets = Vec::from_iter(values.map(str::to_owned));
    if let Some((login, _)) = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // The whole login masks a password that is too short to be looked for alone.
        secrets.extend([if password.is_empty() { user } else { password }.to_owned(), format!("{login}@")]);
        secrets.push(BASE64_STANDARD.encode(format!("{}:{}", decoded(user), decoded(password))));
    }
    secrets.iter().flat_map(|secret| [secret.clone(), decoded(secret)]).collect()
}

/// What a field's name says of the texts in and under it. A later kind overrides an earlier one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Field {
    Unknown,
    OfModel,
    Secret,
}

impl Field {
    fn inner(self, name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !PUBLIC_WORDS.contains(word));
        let has = |list: &str| words.clone().any(|word| list.split(' ').any(|part| word.contains(part)));
        let own = match PUBLIC_NAMES.contains(&&*name) {
            false if has(SECRET_WORDS) => Self::Secret,
            false if !has(MODEL_WORDS) => Self::Unknown,
            _ => Self::OfModel,
        };
        if own > self { own } else { self }
    }
}

/// Every text under a secret name, the secrets of every URL, and what looks like a key under an unknown name.
pub fn of_body(fields: &Map<String, Value>) -> Vec<String> {
    fields.iter().flat_map(|(name, value)| within(value, Field::Unknown.inner(name))).collect()
}

fn within(value: &Value, field: Field) -> Vec<String> {
    match value {
        Value::String(text) => {
            let urls = text.split([' ', '\n', '"']).filter(|word| word.contains("://")).flat_map(of_url);
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_+".contains(c));
            let keys = words.filter(|word| field == Field::Unknown && looks_like_key(word));
            urls.chain(keys.chain((field == Field::Secret).then_some(&**text)).map(str::to_owned)).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| within(item, field)).collect(),
        Value::Object(fields) if field == Field::Secret || !is_schema(fields) => {
            fields.iter().flat_map(|(name, value)| within(value, field.inner(name))).collect()
        }
        _ => Vec::new(),
    }
}

fn looks_like_key(word: &str) -> bool {
    word.len() >= MIN_KEY_BYTES && word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
}

/// The names in a JSON schema are those of the answer's fields.
fn is_schema(fields: &Map<String, Value>) -> bool {
    let properties = fields.get("properties").and_then(Value::as_object);
    fields.get("type").is_some_and(|kind| kind == "object")
        && properties.is_some_and(|properties| !properties.values().any(Value::is_string))
}

/// JSON that holds these fields, with each secret text masked, also one that is too short for a [`Redactor`].
pub fn masked_json(json: String, fields: &Map<String, Value>) -> String {
    let secrets = of_body(fields).into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(json, |json, secret| json.replace(&Value::from(secret).to_string(), &format!("\"{REDACTED}\"")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Target;

    /// The body as a command shows it.
    fn shown(body: &Value) -> String {
        let extra_body = body.as_object().unwrap().clone();
        let replica = Replica::only(Target { extra_body, ..Target::new("t".into(), "localhost".parse().unwrap()) });
        redactor(&replica, None).clean(masked_json(body.to_string(), &replica.target.extra_body))
    }

    #[test]
    fn a_key_is_found_wherever_it_lies() {
        for body in [
            json!({"apiKey": "HID"}),
            json!({"Authorization": "HID"}),
            json!({"author_token": "HID"}),
            json!({"fallbacks": [{"auth": {"bearer": ["HID"]}}]}),
            json!({"metadata": {"properties": {"auth": {"bearer": "HID"}}}}),
            json!({"metadata": {"type": "object", "properties": {"api_key": "HID"}}}),
            json!({"Cookie": "sid=HID"}),
            json!({"extra_headers": {"x-tenant": "HID"}}),
            json!({"api_base": "https://me:HID@models.example/v1"}),
            json!({"fallbacks": [{"model": "m", "url": "https://models.example/v1?HIDDEN"}]}),
            json!({"cache": "use redis://:HID/DEN@cache.example:6379 first"}),
            json!({"webhook": "https://hooks.example/services/HIDDEN0123456789"}),
            json!({"vertex": "{\"id\": \"HIDDEN-0123456789\"}"}),
        ] {
            assert!(!shown(&body).contains("HID"), "{}", shown(&body));
        }
    }

    #[test]
    fn ordinary_text_is_no_secret() {
        let text = json!({"type": "string"});
        let schema = json!({"type": "object", "properties": {"api_key": text}, "$defs": {"TokenKind": text}});
        let body = json!({
            "guided_json": schema,
            "keywords": ["invoice"],
            "metadata": {"author_name": "someone", "api_base": "https://models.example/v1?api-version=2024-10-21"},
            "preserved_tokens": ["<tool_call>"],
            "prompt_cache_key": "invoice-20260105",
            "fallbacks": ["meta-llama/Llama-3.1-8B-Instruct"],
        });
        assert_eq!(shown(&body), body.to_string());
    }

    #[test]
    fn each_part_of_a_query_is_a_secret_with_or_without_a_name() {
        for (query, secret) in
            [("hunter22", "hunter22"), ("a=1&b=hunter%2F22", "hunter/22"), ("aHVudGVy==", "aHVudGVy==")]
        {
            assert!(of_url(&format!("http://h/?{query}")).contains(&secret.into()), "{query}");
        }
    }
}

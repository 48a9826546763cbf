//! Finds the secrets in a target's settings and in a request's extra fields. Some gateways take a key in the body.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use crate::model::{REDACTED, Redactor, Replica, Secret};

/// A field holds secrets if a word of its name has one of these.
const SECRET_WORDS: &str = "key token secret passw passphrase pwd credential auth bearer jwt cookie session headers \
    signature salt dsn connection";
/// These words and names only look secret. Masking what they hold would garble answers and commands.
const PUBLIC_WORDS: [&str; 5] = ["author", "authors", "keyword", "keywords", "tokenizer"];
const PUBLIC_NAMES: [&str; 2] = ["prompt_cache_key", "preserved_tokens"];
/// Under any name, so many mixed letters and digits in a row are taken for a key. Names of models and regions have fewer.
/// Under a secret name, so is a number with so many digits.
const MIN_KEY_BYTES: usize = 8;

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

/// Masks the secrets of those words that are URLs.
pub fn redactor_of_urls(words: impl IntoIterator<Item = String>) -> Redactor {
    let mut redactor = Redactor::default();
    words.into_iter().flat_map(|word| of_url(&word)).for_each(|secret| redactor.add(&secret));
    redactor
}

/// A URL's password, or else its user, and the values of its query. Its scheme may be missing.
fn of_url(url: &str) -> Vec<String> {
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = url.split_once('?').into_iter().flat_map(|(_, query)| query.split('&'));
    let pairs = pairs.filter(|pair| !pair.starts_with("api-version="));
    // What precedes an `=` is no name if only base64's padding follows.
    let values =
        pairs.map(|pair| pair.trim_end_matches('=').split_once('=').map_or(pair, |(name, _)| &pair[name.len() + 1..]));
    let mut secrets = Vec::from_iter(values.map(str::to_owned));
    if let Some(login) = login(url) {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        // The whole login masks a password that is too short to be looked for alone.
        secrets.extend([if password.is_empty() { user } else { password }.to_owned(), format!("{login}@")]);
        secrets.push(basic_login(&decoded(user), &decoded(password)));
    }
    secrets.iter().filter(|secret| !secret.is_empty()).flat_map(|secret| [secret.clone(), decoded(secret)]).collect()
}

/// As HTTP's Basic scheme sends it.
pub(super) fn basic_login(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

pub(super) fn mask_field(redactor: &mut Redactor, name: &str, value: &str) {
    of_body(&Map::from_iter([(name.into(), value.into())])).iter().for_each(|secret| redactor.add(secret));
}

fn login(url: &str) -> Option<&str> {
    match url.split_once("://") {
        Some((_, rest)) if url::Url::parse(url).is_ok() => rest.split(['/', '?']).next()?.rsplit_once('@'),
        // One with a `/` in its password is not valid, and holds a secret all the same.
        Some((_, rest)) => rest.rsplit_once('@'),
        None => url.split('/').next()?.rsplit_once('@').filter(|(login, _)| login.contains(':')),
    }
    .map(|(login, _)| login)
}

/// Every text under a secret name, the secrets of every URL, and whatever looks like a key.
pub fn of_body(fields: &Map<String, Value>) -> Vec<String> {
    let mut secrets = Vec::new();
    mask_fields(&mut fields.clone(), false, &mut secrets);
    secrets
}

/// The fields as a command may show them. Each text that holds a secret is masked whole, however short.
pub fn masked(fields: &Map<String, Value>) -> Map<String, Value> {
    let mut fields = fields.clone();
    mask_fields(&mut fields, false, &mut Vec::new());
    fields
}

fn mask_fields(fields: &mut Map<String, Value>, is_secret: bool, secrets: &mut Vec<String>) {
    // The names in a JSON schema are those of the answer's fields.
    let is_schema = !is_secret && is_schema(fields);
    for (name, value) in fields
        .iter_mut()
        .filter(|(name, _)| !(is_schema && ["properties", "$defs", "definitions"].contains(&name.as_str())))
    {
        mask(value, is_secret || is_secret_name(name), secrets);
    }
}

fn mask(value: &mut Value, is_secret: bool, secrets: &mut Vec<String>) {
    let found = match value {
        Value::Array(items) => return items.iter_mut().for_each(|item| mask(item, is_secret, secrets)),
        Value::Object(fields) => return mask_fields(fields, is_secret, secrets),
        Value::Number(number) => Vec::from_iter(
            Some(number.to_string()).filter(|digits| is_secret && number.is_u64() && digits.len() >= MIN_KEY_BYTES),
        ),
        Value::String(text) => {
            let words = text.split([' ', '\n', '"', ',', ';']);
            let urls = words.clone().filter(|word| word.contains("://") || login(word).is_some()).flat_map(of_url);
            let whole = words.filter(|word| looks_like_key(word)).chain(is_secret.then_some(&**text));
            urls.chain(whole.map(str::to_owned)).collect()
        }
        Value::Bool(_) | Value::Null => return,
    };
    if !found.is_empty() {
        *value = REDACTED.into();
        secrets.extend(found);
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !PUBLIC_WORDS.contains(word));
    !PUBLIC_NAMES.contains(&&*name) && words.any(|word| SECRET_WORDS.split(' ').any(|secret| word.contains(secret)))
}

fn looks_like_key(word: &str) -> bool {
    let is_mixed = |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= MIN_KEY_BYTES && is_mixed(run))
}

fn is_schema(fields: &Map<String, Value>) -> bool {
    let properties = fields.get("properties").and_then(Value::as_object);
    fields.get("type").is_some_and(|kind| kind == "object")
        && properties.is_some_and(|properties| !properties.values().any(Value::is_string))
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
        redactor(&replica, None).clean(Value::from(masked(&replica.target.extra_body)).to_string())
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
            json!({"x": {"type": "object", "properties": {}, "password": "HID"}}),
            json!({"model_config": {"id": "HIDabcdef0123"}}),
            json!({"callback": "https://hooks.example/x?sig=HID&a=1"}),
            json!({"database": "me:HID@db.example:5432"}),
            json!({"vertex": "{\"id\": \"HIDDEN0123456789\"}"}),
        ] {
            assert!(!shown(&body).contains("HID"), "{}", shown(&body));
        }
    }

    #[test]
    fn a_secret_is_masked_only_in_its_own_place() {
        let body = json!({"api_key": 123456789012_u64, "stop_token": "user", "role": "user"});
        assert_eq!(shown(&body), r#"{"api_key":"[redacted]","stop_token":"[redacted]","role":"user"}"#);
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
            "region": "ap-southeast-1",
            "user": "sre@example.com",
            "route": "https://gateway.example/run/@cf/meta",
            "stop_token_ids": [128009],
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

//! Finds the secrets among a request's extra fields. Some gateways take a key in the body.

use serde_json::{Map, Value};

/// A field holds secrets if its name has one of these.
const SECRET_WORDS: [&str; 6] = ["key", "token", "secret", "password", "credential", "auth"];
/// These words and names only look secret. Masking what they hold would garble answers and commands.
const PUBLIC_WORDS: [&str; 5] = ["author", "authors", "keyword", "keywords", "tokenizer"];
const PUBLIC_NAMES: [&str; 2] = ["prompt_cache_key", "preserved_tokens"];

/// Every text in or under a field with a secret name.
pub fn body_secrets(fields: &Map<String, Value>) -> Vec<&str> {
    fields.iter().flat_map(|(name, value)| within(value, is_secret_name(name))).collect()
}

fn within(value: &Value, is_secret: bool) -> Vec<&str> {
    match value {
        Value::String(text) if is_secret => vec![text],
        Value::Array(items) => items.iter().flat_map(|item| within(item, is_secret)).collect(),
        Value::Object(fields) if is_secret => fields.values().flat_map(|value| within(value, true)).collect(),
        Value::Object(fields) if !is_schema(fields) => body_secrets(fields),
        _ => Vec::new(),
    }
}

fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !PUBLIC_WORDS.contains(word));
    !PUBLIC_NAMES.contains(&&*name) && words.any(|word| SECRET_WORDS.iter().any(|secret| word.contains(secret)))
}

/// The names in a JSON schema are those of the answer's fields.
fn is_schema(fields: &Map<String, Value>) -> bool {
    let properties = fields.get("properties").and_then(Value::as_object);
    fields.get("type").is_some_and(|kind| kind == "object")
        && properties.is_some_and(|properties| !properties.values().any(Value::is_string))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_is_found_wherever_it_lies() {
        for body in [
            json!({"apiKey": "it"}),
            json!({"Authorization": "it"}),
            json!({"author_token": "it"}),
            json!({"fallbacks": [{"auth": {"bearer": ["it"]}}]}),
            json!({"metadata": {"properties": {"api_key": "it"}}}),
            json!({"metadata": {"properties": {"auth": {"bearer": "it"}}}}),
            json!({"metadata": {"type": "object", "properties": {"api_key": "it"}}}),
        ] {
            assert_eq!(body_secrets(body.as_object().unwrap()), ["it"], "{body}");
        }
    }

    #[test]
    fn ordinary_text_is_no_secret() {
        let text = json!({"type": "string"});
        let schema = json!({"type": "object", "properties": {"api_key": text}, "$defs": {"TokenKind": text}});
        let body = json!({
            "guided_json": schema,
            "keywords": ["invoice"],
            "metadata": {"author_name": "someone"},
            "preserved_tokens": ["<tool_call>"],
            "prompt_cache_key": "invoice",
        });
        assert_eq!(body_secrets(body.as_object().unwrap()), [""; 0]);
    }
}

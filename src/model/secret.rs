//! Keys, and how they are kept out of everything that is shown or stored.

use secrecy::{ExposeSecret, SecretString};

/// Text that `Debug` hides and that cannot be serialised.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

/// Removes known secrets from what a server says, since servers echo requests in their errors.
#[derive(Clone, Debug, Default)]
pub struct Redactor(Vec<Secret>);

impl Redactor {
    /// Shorter values, such as `1` or `true`, are not keys, and hiding them would garble messages.
    const SHORTEST: usize = 6;

    /// Adds a secret in each spelling that it can come back in: plain, escaped for JSON, a URL or a shell,
    /// and without a scheme such as `Bearer`.
    pub fn add(&mut self, secret: &str) {
        let json = serde_json::Value::from(secret).to_string();
        let json = &json[1..json.len() - 1];
        let url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        // A cookie's value, or a token after its scheme. Short parts are words such as `Bearer`.
        let parts = secret.split([' ', ';', ',', '=']).filter(|part| part.len() > Self::SHORTEST + 1);
        let quoted = [secret, json].map(|text| text.replace('\'', r"'\''"));
        let escaped = [json.replace('/', "\\/"), json.replace('+', "\\u002B"), url];
        for spelling in [secret, json].into_iter().chain(escaped.iter().chain(&quoted).map(String::as_str)).chain(parts)
        {
            if spelling.len() >= Self::SHORTEST && self.0.iter().all(|known| known.expose() != spelling) {
                self.0.push(Secret::new(spelling));
            }
        }
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.expose().len()));
    }

    pub fn clean(&self, mut text: String) -> String {
        for secret in &self.0 {
            if text.contains(secret.expose()) {
                text = text.replace(secret.expose(), "[redacted]");
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_every_spelling() {
        let mut redactor = Redactor::default();
        redactor.add("Bearer a/b+c\"defg");
        redactor.add("x/y=z123");
        redactor.add("true");
        redactor.add("sid=abcd+1234; a=b");
        for (said, shown) in [
            ("got Bearer a/b+c\"defg.", "got [redacted]."),
            ("key a/b+c\"defg is wrong", "key [redacted] is wrong"),
            ("GET /?k=x%2Fy%3Dz123", "GET /?k=[redacted]"),
            (r#"{"k":"x\/y=z123"}"#, r#"{"k":"[redacted]"}"#),
            ("no session abcd+1234", "no session [redacted]"),
            (r"sid=abcd\u002B1234; a=b", "[redacted]"),
            ("stream must be true", "stream must be true"),
        ] {
            assert_eq!(redactor.clean(said.into()), shown);
        }
        assert!(!format!("{redactor:?}").contains("z123"));
    }
}

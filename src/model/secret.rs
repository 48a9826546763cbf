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

/// What stands in a secret's place.
pub const REDACTED: &str = "[redacted]";

/// Removes known secrets from what a server says, since servers echo requests in their errors.
#[derive(Clone, Debug, Default)]
pub struct Redactor(Vec<Secret>);

impl Redactor {
    /// Shorter values, such as `1` or `true`, are not keys, and hiding them would garble messages.
    const MIN_BYTES: usize = 6;

    /// Adds a secret, and its parts: a cookie's value, or a token without a scheme such as `Bearer`.
    pub fn add(&mut self, secret: &str) {
        // Short parts are words such as `Bearer`.
        let parts = secret.split([' ', ';', ',', '=']).filter(|part| part.len() > Self::MIN_BYTES + 1);
        // Letters beyond ASCII are escaped too.
        let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let in_url = Some(&*in_url).filter(|_| !secret.is_ascii());
        for spelling in parts.chain([secret]).chain(in_url) {
            if spelling.len() >= Self::MIN_BYTES && self.0.iter().all(|known| known.expose() != spelling) {
                self.0.push(Secret::new(spelling));
            }
        }
        self.0.sort_by_key(|secret| std::cmp::Reverse(secret.expose().len()));
    }

    pub fn clean(&self, mut text: String) -> String {
        for secret in self.0.iter().map(Secret::expose) {
            if text.contains(secret) {
                text = text.replace(secret, REDACTED);
            }
            text = without_escaped(text, secret);
        }
        text
    }
}

fn is_punctuation(c: char) -> bool {
    !c.is_ascii_alphanumeric()
}

/// JSON, URLs, HTML and shells each escape punctuation in their own ways, and leave letters and digits alone. So this
/// masks the secret's runs of those, in their order, with anything between them that is short enough to be an escape.
fn without_escaped(text: String, secret: &str) -> String {
    let inner = secret.trim_matches(is_punctuation);
    let (first, rest) = inner.split_at(inner.find(is_punctuation).unwrap_or(inner.len()));
    if inner.matches(|c| !is_punctuation(c)).count() < Redactor::MIN_BYTES || !text.contains(first) {
        return text;
    }
    let (mut clean, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(first) {
        if let Some(length) = escaped_length(&text.as_bytes()[start + first.len()..], rest).filter(|_| start >= done) {
            clean.extend([&text[done..start], REDACTED]);
            done = start + first.len() + length;
        }
    }
    clean + &text[done..]
}

/// The bytes that `rest`, which begins with punctuation, takes at the start of the text.
fn escaped_length(text: &[u8], mut rest: &str) -> Option<usize> {
    /// As in `\\u002B`, which was escaped twice.
    const MAX_ESCAPE_BYTES: usize = 7;
    let mut length = 0;
    while let Some(gap) = rest.find(|c| !is_punctuation(c)) {
        let word = rest[gap..].split(is_punctuation).next()?;
        let follows =
            |skipped: &usize| text.get(length + skipped..).is_some_and(|text| text.starts_with(word.as_bytes()));
        text.get(length).filter(|byte| !byte.is_ascii_alphanumeric())?;
        length += (1..=gap * MAX_ESCAPE_BYTES).find(follows)? + word.len();
        rest = &rest[gap + word.len()..];
    }
    Some(length)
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
        redactor.add("пароль");
        redactor.add("sid=abcd+1234; a=b");
        for (said, shown) in [
            ("got Bearer a/b+c\"defg.", "got [redacted]."),
            ("key a/b+c\"defg is wrong", "key [redacted] is wrong"),
            ("GET /?k=x%2Fy%3Dz123", "GET /?k=[redacted]"),
            (r#"{"k":"x\/y=z123"}"#, r#"{"k":"[redacted]"}"#),
            ("no session abcd+1234", "no session [redacted]"),
            (r"sid=abcd\u002B1234; a=b", "[redacted]"),
            ("GET /?k=x%2fy%3dz123 <b>x&#x2F;y&#61;z123</b>", "GET /?k=[redacted] <b>[redacted]</b>"),
            (r#""{\"k\":\"x\\/y\\u003dz123\"}""#, r#""{\"k\":\"[redacted]\"}""#),
            ("%D0%BF%D0%B0%D1%80%D0%BE%D0%BB%D1%8C, пароль", "[redacted], [redacted]"),
            ("x is not y, nor z123", "x is not y, nor z123"),
            ("stream must be true", "stream must be true"),
        ] {
            assert_eq!(redactor.clean(said.into()), shown);
        }
        assert!(!format!("{redactor:?}").contains("z123"));
    }
}

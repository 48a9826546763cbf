//! Checks a target's key, tokens, headers and certificates.

use std::path::PathBuf;
use std::sync::Arc;

use axum::http::{HeaderName, HeaderValue};

use super::ConfigError;
use super::error::Key;
use super::raw::{RawTarget, RawTls};
use super::values::Text;
use crate::model::{KeySource, OAuth2, Secret, Tls};
use crate::os::{bounded, read_key};

pub(super) fn oauth2(target: &RawTarget, at: &Key<'_>) -> Result<Option<Arc<OAuth2>>, ConfigError> {
    let Some(raw) = &target.oauth2 else { return Ok(None) };
    if target.api_key_env.is_some() || target.api_key_file.is_some() {
        return Err(at.invalid("give oauth2 or an API key, not both"));
    }
    let at = &at.field("oauth2");
    let secret = match (at.parse("client_secret", &raw.client_secret, with_variables)?, &raw.client_secret_file) {
        (Some(secret), None) => KeySource::Given(Secret::new(&secret)),
        (None, Some(file)) => {
            readable(at, "client_secret_file", KeySource::File(credential(at, "client_secret_file", file)))?
        }
        _ => return Err(at.invalid("it needs either client_secret or client_secret_file")),
    };
    let scope = raw.scopes.iter().map(|scope| scope.0.clone()).reduce(|all, scope| format!("{all} {scope}"));
    let others = raw.endpoint_params.iter().map(|(name, value)| (name.clone(), value.0.clone()));
    let needed = |key: &str| at.invalid(format!("it needs a {key}"));
    Ok(Some(Arc::new(OAuth2 {
        token_url: at.parse("token_url", &raw.token_url, str::parse)?.ok_or_else(|| needed("token_url"))?,
        id: at.parse("client_id", &raw.client_id, with_variables)?.ok_or_else(|| needed("client_id"))?,
        secret,
        parameters: scope.map(|scope| ("scope".into(), scope)).into_iter().chain(others).collect(),
        tls: tls(&raw.tls_config, &at.field("tls_config"))?,
        proxy: at.parse("proxy_url", &raw.proxy_url, str::parse)?,
    })))
}

/// Each comes with the name of its field.
pub(super) fn key(
    (of_variable, variable): (&str, &Option<Text>),
    (of_file, file): (&str, &Option<PathBuf>),
    at: &Key<'_>,
) -> Result<Option<KeySource>, ConfigError> {
    let (field, source) = match (variable, file) {
        (Some(_), Some(_)) => return Err(at.invalid(format!("give {of_variable} or {of_file}, not both"))),
        (Some(variable), None) => (of_variable, KeySource::Variable(variable.0.clone())),
        (None, Some(file)) => (of_file, KeySource::File(credential(at, of_file, file))),
        (None, None) => return Ok(None),
    };
    readable(at, field, source).map(Some)
}

fn readable(at: &Key<'_>, field: &str, source: KeySource) -> Result<KeySource, ConfigError> {
    let copy = source.clone();
    // One target's hung file must not keep the others from being probed.
    let Some(key) = bounded::blocking(bounded::FILE_PATIENCE, move || read_key(&copy)) else {
        tracing::warn!("{}", at.field(field).invalid("the file does not answer, and is tried again at each round"));
        return Ok(source);
    };
    let key = key.map_err(|cause| at.field(field).invalid(cause))?;
    if let Some(doubt) = doubt_about(key.expose()) {
        tracing::warn!("{}", at.field(field).invalid(format!("the key {doubt}, and is sent as it is")));
    }
    Ok(source)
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

pub(super) fn headers(raw: &RawTarget, at: &Key<'_>) -> Result<Vec<(String, Secret)>, ConfigError> {
    let header = |(name, value): (&String, &Text)| {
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

pub(super) fn pem_file(field: &str, file: &Option<PathBuf>, at: &Key<'_>) -> Result<Option<PathBuf>, ConfigError> {
    at.check(field, file.as_ref().map(|file| credential(at, field, file)), |path| match std::fs::File::open(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(format!("{}: cannot be read: {error}", path.display())),
    })
}

pub(super) fn tls(raw: &RawTls, at: &Key<'_>) -> Result<Tls, ConfigError> {
    let file = |field, file| pem_file(field, file, at);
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

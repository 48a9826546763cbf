//! A shell command that repeats a request, with a variable in each secret's place.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Endpoint, Prepared, secrets};
use crate::model::{Generation, KeySource, SpeechGeneration, shell_quoted};

const QUERY_VARIABLE: &str = "TARGET_QUERY";

impl Endpoint {
    pub fn curl(&self, request: &Prepared) -> String {
        let target = &self.link.replica.target;
        if let (Some(_), Generation::Speech(speech)) = (&request.session, &request.generation) {
            return self.link.redact(self.socket_probe(speech));
        }
        let mut words = vec![
            "curl -N".to_owned(),
            shell_quoted(&request.url.to_string()),
            "-H 'content-type: application/json'".into(),
        ];
        let pin = self.link.replica.pin.as_ref();
        // Any other part of the user's own query may be a secret.
        let is_public = |pair: &&str| pair.starts_with("api-version=") || pair.starts_with("id=") && pin.is_some();
        let is_of_route = |pair: &&str| {
            let given = self.identity.url.root().query().into_iter().chain(target.endpoint.as_deref());
            !given.flat_map(|query| query.split(['?', '&'])).any(|own| own == *pair)
        };
        let pairs = request.url.expose().query().into_iter().flat_map(|query| query.split('&'));
        let query = Vec::from_iter(pairs.filter(|pair| is_public(pair) || is_of_route(pair)));
        if !query.is_empty() {
            words[1] = shell_quoted(&format!("{}?{}", request.url, query.join("&")));
        }
        if self.has_private_query() {
            words[1] += &format!("\"{}${QUERY_VARIABLE}\"", if query.is_empty() { '?' } else { '&' });
        }
        words.extend(pin.and_then(crate::server::replica_header).map(|(name, value)| format!("-H '{name}: {value}'")));
        let (backend, api) = (self.identity.backend, request.protocol.api);
        words.extend(super::link::version_header(backend, api).map(|(name, value)| format!("-H '{name}: {value}'")));
        for (header, scheme) in self.link.key_headers(backend, api, self.adjustments().key_header) {
            words.push(format!("-H \"{header}: {scheme}${}\"", self.key_variable()));
        }
        words.extend(
            target
                .headers
                .iter()
                .map(|(name, _)| format!("-H {}\"${}\"", shell_quoted(&format!("{name}: ")), variable(name))),
        );
        let file = |flag: &str, path: &Path| format!("{flag} {}", shell_quoted(&path.to_string_lossy()));
        words.extend(target.tls.ca_file.iter().map(|path| file("--cacert", path)));
        words.extend(
            target.tls.identity_files.iter().flat_map(|(cert, key)| [file("--cert", cert), file("--key", key)]),
        );
        words.extend(target.proxy.iter().map(|proxy| format!("--proxy {}", shell_quoted(&proxy.to_string()))));
        words.extend(
            self.link.replica.address.map(|address| format!("--connect-to {}", shell_quoted(&format!("::{address}")))),
        );
        words.push(format!("--data-raw {}", shell_quoted(&self.shown_body(request))));
        self.link.masking(&request.generation).redact(words.join(" "))
    }

    fn shown_body(&self, request: &Prepared) -> String {
        let own = if let Generation::Text(text) = &request.generation { Some(&text.extra) } else { None };
        let is_extra = |name: &str| {
            own.into_iter().chain([&self.link.replica.target.extra_body]).any(|extra| extra.contains_key(name))
        };
        let mut body: Map<String, Value> = serde_json::from_slice(&request.body).unwrap_or_default();
        let extra = Map::from_iter(
            body.iter().filter(|(name, _)| is_extra(name)).map(|(name, value)| (name.clone(), value.clone())),
        );
        body.extend(secrets::masked(&extra));
        Value::from(body).to_string()
    }

    /// curl cannot hold a session over a WebSocket.
    fn socket_probe(&self, speech: &SpeechGeneration) -> String {
        let target = &self.link.replica.target;
        let query = if self.has_private_query() { format!("\"?${QUERY_VARIABLE}\"") } else { String::new() };
        let url = shell_quoted(&self.identity.url.to_string());
        let flags = [
            ("backend", Some(self.identity.backend.name().into())),
            ("model", Some(self.identity.model.clone())),
            ("api-key-env", target.api_key.as_ref().map(|_| self.key_variable())),
            ("ca-file", target.tls.ca_file.as_ref().map(|path| path.to_string_lossy().into_owned())),
            ("voice", speech.voice.clone()),
            ("prompt", Some(speech.text.to_string())),
        ];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag}={}", shell_quoted(&value?))));
        let needs_file = !target.headers.is_empty()
            || !target.extra_body.is_empty()
            || target.endpoint.is_some()
            || target.oauth2.is_some()
            || target.tls.identity_files.is_some()
            || self.link.replica.address.is_some();
        let note = if needs_file { " # some of the target's settings have no flag: use --config instead" } else { "" };
        format!("decodewatch probe --once --websocket --url {url}{query}{}{note}", String::from_iter(flags))
    }

    /// The variables that [`Self::curl`] uses, and what each must hold.
    pub fn curl_variables(&self) -> BTreeMap<String, String> {
        let target = &self.link.replica.target;
        let key = target.api_key.as_ref().map(|_| "the API key").or(target.oauth2.as_ref().map(|_| "an OAuth2 token"));
        let key = key.into_iter().map(|what| (self.key_variable(), what.into()));
        let query = self.has_private_query().then(|| (QUERY_VARIABLE.into(), "the query of the target's URL".into()));
        key.chain(query)
            .chain(target.headers.iter().map(|(name, _)| (variable(name), format!("the value of the header {name}"))))
            .collect()
    }

    fn has_private_query(&self) -> bool {
        let own = self.link.replica.target.endpoint.as_deref().and_then(|route| Some(route.split_once('?')?.1));
        let mut pairs = self.identity.url.root().query().into_iter().chain(own).flat_map(|query| query.split('&'));
        pairs.any(|pair| !pair.is_empty() && !pair.starts_with("api-version="))
    }

    fn key_variable(&self) -> String {
        match &self.link.replica.target.api_key {
            Some(KeySource::Variable(name)) => variable(name),
            _ => "API_KEY".into(),
        }
    }
}

fn variable(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

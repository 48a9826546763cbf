//! A shell command that repeats a request, with a variable in each secret's place.

use std::path::Path;

use super::{Endpoint, Prepared};
use crate::model::KeySource;

impl Endpoint {
    pub fn curl(&self, request: &Prepared) -> String {
        let target = &self.link.replica.target;
        let mut words =
            vec!["curl -N".to_owned(), quoted(&request.url.to_string()), "-H 'content-type: application/json'".into()];
        if let Some((_, version)) = request.url.expose().query_pairs().find(|(name, _)| name == "api-version") {
            words[1] = quoted(&format!("{}?api-version={version}", request.url));
        }
        if let Some((header, scheme)) = self.link.key_header(self.identity.backend) {
            let variable = match &target.api_key {
                Some(KeySource::Variable(name)) => variable(name),
                _ => "API_KEY".into(),
            };
            words.push(format!("-H \"{header}: {scheme}${variable}\""));
        }
        words.extend(
            target
                .headers
                .iter()
                .map(|(name, _)| format!("-H {}\"${}\"", quoted(&format!("{name}: ")), variable(name))),
        );
        let file = |flag: &str, path: &Path| format!("{flag} {}", quoted(&path.to_string_lossy()));
        words.extend(target.tls.ca_file.iter().map(|path| file("--cacert", path)));
        words.extend(
            target.tls.identity_files.iter().flat_map(|(cert, key)| [file("--cert", cert), file("--key", key)]),
        );
        words.extend(target.proxy.iter().map(|proxy| format!("--proxy {}", quoted(&proxy.to_string()))));
        words.extend(
            self.link.replica.address.map(|address| format!("--connect-to {}", quoted(&format!("::{address}")))),
        );
        words.push(format!("--data-raw {}", quoted(&String::from_utf8_lossy(&request.body))));
        self.link.redact(words.join(" "))
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn variable(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

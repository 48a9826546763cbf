//! The `decodewatch probe` line that measures one of the daemon's series again.

use std::path::Path;

use super::overrides::{DEFAULT_PROBE, OWN_PROBE};
use super::{RawTarget, Source};
use crate::model::{Series, shell_word};

impl Source {
    /// The variable that stands for a URL which may hold a secret.
    pub const URL_VARIABLE: &str = "TARGET_URL";

    pub fn probe_command(&self, series: &Series) -> String {
        let mut words = vec!["decodewatch probe".to_owned()];
        let mut flags = self.flags.target.as_ref().map(target_flags).unwrap_or_default();
        if self.has_secret_url() {
            words.push(format!("--url \"${}\"", Self::URL_VARIABLE));
            flags.retain(|(flag, _)| *flag != "url");
        }
        if self.flags.target.is_none() {
            flags.extend([("config", self.file.as_deref().map(absolute)), ("target", Some(series.target.to_string()))]);
        }
        // The probes that are made up for a file without any do not exist once a workload is named.
        let probe = Some(&*series.probe).filter(|name| ![DEFAULT_PROBE, OWN_PROBE].contains(name));
        flags.extend([
            ("replica", Some(series.replica.to_string()).filter(|name| !name.is_empty())),
            ("probe", probe.map(Into::into)),
            ("workload", Some(series.workload.split_api().0.into())),
        ]);
        flags.push(("concurrency", self.flags.concurrency.clone()));
        words.extend(
            self.flags.target.iter().filter(|target| target.self_hosted.is_some()).map(|_| "--self-hosted".into()),
        );
        words.extend(flags.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", shell_word(&value?)))));
        words.join(" ")
    }

    pub fn has_secret_url(&self) -> bool {
        self.flags.target.as_ref().and_then(|target| target.url.as_ref()).is_some_and(|url| url.0.contains(['@', '?']))
    }
}

fn target_flags(target: &RawTarget) -> Vec<(&'static str, Option<String>)> {
    let RawTarget { url, backend, model, api, api_key_env, api_key_file, ca_file, extra_body, .. } = target;
    let texts = [("url", url), ("backend", backend), ("model", model), ("api", api), ("api-key-env", api_key_env)];
    let files = [("api-key-file", api_key_file), ("ca-file", ca_file)];
    let body =
        (!extra_body.is_empty()).then(|| serde_json::json!(crate::client::secrets::masked(extra_body)).to_string());
    let texts = texts.into_iter().map(|(flag, text)| (flag, text.as_ref().map(|text| text.0.clone())));
    texts.chain(files.map(|(flag, file)| (flag, file.as_deref().map(absolute)))).chain([("extra-body", body)]).collect()
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

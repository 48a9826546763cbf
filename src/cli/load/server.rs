//! The flags that say which server to load, with the meanings that vLLM's script gives them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::anyhow;

use super::values;
use crate::bench::{Error, Session, Stop};
use crate::config::{Overrides, Source};
use crate::model::{Api, KeySource, Target};
use crate::server;

const USUAL_KEY: &str = "OPENAI_API_KEY";
/// The routes that each dialect has its own form of.
const STANDARD_ROUTES: [&str; 5] = ["/chat/completions", "/completions", "/responses", "/messages", "/audio/speech"];

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// The server's URL, in place of --host and --port
    #[arg(long, alias = "url", value_name = "URL")]
    base_url: Option<String>,
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Take the server from the daemon's configuration
    #[arg(long, conflicts_with_all = ["base_url", "host", "port"], value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which of its targets [default: the only one]
    #[arg(long, requires = "config", value_name = "NAME")]
    target: Option<String>,
    #[command(flatten)]
    pub access: AccessFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct AccessFlags {
    /// The server's dialect, such as vllm, sglang, llama.cpp, tgi or ollama. With openai, openai-chat or none, the
    /// server is recognised
    #[arg(long, value_name = "NAME")]
    pub backend: Option<String>,
    /// The model to ask for [default: the only one served]
    #[arg(long)]
    model: Option<String>,
    /// chat, completions, responses or messages
    #[arg(long)]
    api: Option<Api>,
    /// The generation route; one that ends in /chat/completions takes chat messages
    #[arg(long, value_name = "ROUTE")]
    endpoint: Option<String>,
    /// The variable that holds the API key [default: OPENAI_API_KEY, if it is set]
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
    /// Further headers
    #[arg(long, num_args = 1.., value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// The longest that one request may take
    #[arg(long, default_value = "1h", value_parser = values::duration, value_name = "TIME")]
    timeout: Duration,
}

impl ServerFlags {
    /// `api` is used unless the flags choose one.
    pub fn target(&self, api: Api) -> anyhow::Result<Target> {
        if let Some(file) = &self.config {
            return self.access.apply(self.configured(file)?, false);
        }
        let bare_ipv6 = self.host.parse::<std::net::Ipv6Addr>().is_ok();
        let host = if bare_ipv6 { format!("[{}]", self.host) } else { self.host.clone() };
        self.access.target_at(&self.base_url.clone().unwrap_or_else(|| format!("{host}:{}", self.port)), api)
    }

    fn configured(&self, file: &Path) -> anyhow::Result<Target> {
        let targets = Source::new(Some(file.to_owned()), Overrides::default()).plan()?.targets;
        let chosen = match &self.target {
            Some(name) => targets.get(&name.as_str().into()),
            None => targets.values().next().filter(|_| targets.len() == 1),
        };
        chosen.map(|target| Target::clone(target)).ok_or_else(|| {
            let names: Vec<&str> = targets.keys().map(|name| &**name).collect();
            anyhow!("--target must name one of the targets in {}: {}", file.display(), names.join(", "))
        })
    }
}

impl AccessFlags {
    pub fn target_at(&self, url: &str, api: Api) -> anyhow::Result<Target> {
        let mut target =
            Target::new("bench".into(), url.parse().map_err(|cause| anyhow!("the server's URL: {cause}"))?);
        let url = url.trim_end_matches('/');
        target.api = if url.ends_with("/completions") { api_of(url) } else { Api::named_by(url).unwrap_or(api) };
        let key_is_set = std::env::var(USUAL_KEY).is_ok_and(|key| !key.trim().is_empty());
        target.api_key = key_is_set.then(|| KeySource::Variable(USUAL_KEY.into()));
        self.apply(target, url.ends_with("/v1"))
    }

    /// `versioned` says that the URL ended in `/v1`, so that a route may leave it out.
    fn apply(&self, mut target: Target, versioned: bool) -> anyhow::Result<Target> {
        if let Some(name) = &self.backend {
            target.backend = self.dialect(name)?;
            target.api = if name == "openai-chat" { Api::Chat } else { target.api };
        }
        if let Some(route) = self.endpoint.as_deref().map(|route| format!("/{}", route.trim_matches('/'))) {
            let bare = route.strip_prefix("/v1").or(versioned.then_some(&route));
            target.api = api_of(&route);
            target.endpoint = (!bare.is_some_and(|bare| STANDARD_ROUTES.contains(&bare))).then_some(route);
        }
        target.api = self.api.unwrap_or(target.api);
        target.model = self.model.clone().or(target.model);
        target.api_key = self.api_key_env.clone().map(KeySource::Variable).or(target.api_key);
        for header in &self.header {
            target.headers.push(values::header(header).map_err(anyhow::Error::msg)?);
        }
        Ok(target)
    }

    fn dialect(&self, name: &str) -> anyhow::Result<Option<&'static str>> {
        match (name, &self.endpoint) {
            ("auto" | "openai" | "openai-chat" | "openai-audio", _) | ("tensorrt-llm", None) => Ok(None),
            // In the script, this name means TensorRT-LLM behind Triton.
            ("tensorrt-llm", Some(route)) if route.ends_with("generate_stream") => Ok(Some("triton")),
            _ => server::named(name).map(|backend| Some(backend.name())).ok_or_else(|| {
                let names: Vec<&str> = server::ALL.iter().map(|backend| backend.name()).collect();
                anyhow!("--backend {name:?} is not one of: auto, openai-chat, {}", names.join(", "))
            }),
        }
    }

    /// Whether the user left the choice of route open.
    pub fn may_change_route(&self) -> bool {
        self.endpoint.is_none() && self.api.is_none()
    }

    pub async fn open(&self, target: Target, stop: Stop) -> Result<Session, Error> {
        Session::open(target, self.timeout, stop).await
    }
}

fn api_of(route: &str) -> Api {
    let path = route.split('?').next().unwrap_or(route);
    let is_chat = path.ends_with("/chat/completions") || path.ends_with("/chat");
    Api::named_by(route).unwrap_or(if is_chat { Api::Chat } else { Api::Completions })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        server: ServerFlags,
    }

    #[test]
    fn the_scripts_names_and_routes_choose_the_dialect_and_api() {
        let triton = "/v2/models/ensemble/generate_stream";
        for (line, backend, api, endpoint) in [
            ("--backend vllm", Some("vllm"), Api::Completions, None),
            ("--backend openai-chat", None, Api::Chat, None),
            ("--backend ollama --endpoint /v1/chat/completions", Some("ollama"), Api::Chat, None),
            ("--base-url http://h/v1 --endpoint /chat/completions", None, Api::Chat, None),
            ("--endpoint /x/chat/completions", None, Api::Chat, Some("/x/chat/completions")),
            (&format!("--backend tensorrt-llm --endpoint {triton}"), Some("triton"), Api::Completions, Some(triton)),
            ("--backend tensorrt-llm --endpoint /v1/completions", Some("tensorrt-llm"), Api::Completions, None),
        ] {
            let target = Line::parse_from(format!("bench {line}").split(' ')).server.target(Api::Completions).unwrap();
            assert_eq!((target.backend, target.api, target.endpoint.as_deref()), (backend, api, endpoint), "{line}");
        }
    }
}

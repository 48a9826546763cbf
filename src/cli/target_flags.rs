//! The flags that say which servers to ask.

use std::path::PathBuf;

use crate::config::{Overrides, RawTarget, Source};

#[derive(clap::Args)]
#[command(next_help_heading = "Target")]
pub struct TargetFlags {
    /// A TOML or YAML file of targets, workloads and probes
    #[arg(long, short, value_name = "FILE", env = "DECODEWATCH_CONFIG")]
    config: Option<PathBuf>,
    /// The server's URL, in place of a file
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    server: ServerFlags,
}

/// The settings of a server that is given by its URL.
#[derive(Clone, Default, PartialEq, clap::Args)]
pub struct ServerFlags {
    /// The server's dialect [default: ask the server]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// The model to ask for [default: the only one served]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// chat, completions, responses or messages [default: chat]
    #[arg(long)]
    api: Option<String>,
    /// The variable that holds the API key
    #[arg(long, value_name = "VAR")]
    api_key_env: Option<String>,
    /// The file that holds the API key
    #[arg(long, value_name = "FILE", conflicts_with = "api_key_env")]
    api_key_file: Option<PathBuf>,
    /// The certificate of a private CA
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Nobody bills the server's tokens, so it may get bursts and needs no budget [default: by what the server is]
    #[arg(long)]
    self_hosted: bool,
    /// Begin a trace with each request
    #[arg(long)]
    traceparent: bool,
    /// A transcription server, to check the words of speech
    #[arg(long, value_name = "URL")]
    transcribe_url: Option<String>,
    /// Further fields for each request's body; null removes one
    #[arg(long, value_parser = super::load::values::json_object, value_name = "JSON")]
    extra_body: Option<serde_json::Map<String, serde_json::Value>>,
}

impl TargetFlags {
    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.url.is_some() || !self.server.is_empty()
    }

    pub fn source(self, flags: Overrides) -> anyhow::Result<Source> {
        anyhow::ensure!(
            self.config.is_none() || self.url.is_none(),
            "give --config (or DECODEWATCH_CONFIG) or --url, not both"
        );
        anyhow::ensure!(self.url.is_some() || self.server.is_empty(), "a server's flags, such as --model, need --url");
        let target = self.url.map(|url| self.server.with_url(url));
        Ok(Source::new(self.config, Overrides { target, ..flags }))
    }
}

impl ServerFlags {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn with_url(&self, url: String) -> RawTarget {
        let Self {
            backend,
            model,
            api,
            api_key_env,
            api_key_file,
            ca_file,
            self_hosted,
            transcribe_url,
            traceparent,
            extra_body,
        } = self.clone();
        RawTarget {
            url: Some(url.into()),
            backend: backend.map(Into::into),
            model: model.map(Into::into),
            api: api.map(Into::into),
            api_key_env: api_key_env.map(Into::into),
            api_key_file,
            ca_file,
            self_hosted: self_hosted.then_some(true),
            traceparent,
            transcribe_url: transcribe_url.map(Into::into),
            extra_body: extra_body.unwrap_or_default(),
            ..RawTarget::default()
        }
    }
}

//! A service to measure, as the configuration gives it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{BaseUrl, Budget, Load, Prices, Secret, SecretUrl, TargetName, spelled_enum};

spelled_enum! {
    /// Which of a server's generation routes is used.
    pub enum Api {
        Chat = "chat",
        Completions = "completions",
        /// OpenAI's.
        Responses = "responses",
        /// Anthropic's.
        Messages = "messages",
    }
}

impl Api {
    /// That of a URL or route that ends in the name of one of the newer APIs.
    pub fn named_by(url: &str) -> Option<Self> {
        let last = url.split('?').next()?.trim_end_matches('/').rsplit_once('/')?.1;
        [Self::Responses, Self::Messages].into_iter().find(|api| api.as_str() == last)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: TargetName,
    pub url: BaseUrl,
    /// The name of a dialect; `None` asks the server.
    pub backend: Option<&'static str>,
    /// `None` takes the only model served.
    pub model: Option<String>,
    pub api: Api,
    /// Replaces the dialect's own generation route.
    pub endpoint: Option<String>,
    pub api_key: Option<KeySource>,
    /// In place of a key.
    pub oauth2: Option<Arc<OAuth2>>,
    pub headers: Vec<(String, Secret)>,
    pub extra_body: Map<String, Value>,
    pub proxy: Option<SecretUrl>,
    pub tls: Tls,
    /// Replaces the dialect's own route for the server's metrics.
    pub metrics_url: Option<SecretUrl>,
    pub dcgm: Option<Dcgm>,
    pub transcriber: Option<Arc<Transcriber>>,
    pub labels: BTreeMap<String, String>,
    pub discovery: Option<Discovery>,
    /// Each of them is probed as a replica.
    pub data_parallel_ranks: Option<u32>,
    pub budget: Budget,
    pub prices: Option<Prices>,
    /// `None` goes by what the server is.
    pub self_hosted: Option<bool>,
    /// Its replicas are probed only while they have users, and to have none is no fault.
    pub scales_to_zero: bool,
    /// A request to a replica's address reaches that replica, even through a mesh.
    pub mesh_keeps_address: bool,
    /// Each request begins a trace.
    pub traceparent: bool,
    /// Probing is skipped while the server's queue is longer than this.
    pub max_waiting: Option<u32>,
    /// No shorter queue is an overload.
    pub overloaded_queue: u32,
}

impl Target {
    pub const OVERLOADED_QUEUE: u32 = 8;

    /// Whether a new request waits for a good part of another's whole time. `None` if the queue is unknown.
    pub fn is_overloaded(&self, load: &Load) -> Option<bool> {
        Some(load.waiting_requests? >= f64::from(self.overloaded_queue).max(load.running_requests? / 4.0))
    }

    /// A target with every option at its default.
    pub fn new(name: TargetName, url: BaseUrl) -> Self {
        Self {
            name,
            url,
            backend: None,
            model: None,
            api: Api::Chat,
            endpoint: None,
            api_key: None,
            oauth2: None,
            headers: Vec::new(),
            extra_body: Map::new(),
            proxy: None,
            tls: Tls::default(),
            metrics_url: None,
            dcgm: None,
            transcriber: None,
            labels: BTreeMap::new(),
            discovery: None,
            data_parallel_ranks: None,
            budget: Budget::default(),
            prices: None,
            self_hosted: None,
            scales_to_zero: false,
            mesh_keeps_address: false,
            traceparent: false,
            max_waiting: None,
            overloaded_queue: Self::OVERLOADED_QUEUE,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
}

/// Where a key is found. It is read before each round, so that it can rotate.
#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Variable(String),
    File(PathBuf),
    Given(Secret),
}

/// A client of an issuer of OAuth 2.0 tokens.
#[derive(Debug, PartialEq)]
pub struct OAuth2 {
    pub token_url: SecretUrl,
    pub id: String,
    pub secret: KeySource,
    /// Further fields of the form, with the scopes.
    pub parameters: Vec<(String, String)>,
    pub tls: Tls,
    pub proxy: Option<SecretUrl>,
}

/// A server with OpenAI's `/v1/audio/transcriptions`, which hears a target's speech.
#[derive(Debug, PartialEq)]
pub struct Transcriber {
    pub server: Arc<Target>,
    /// `None` leaves it to the server.
    pub language: Option<String>,
}

/// A DCGM exporter that reports on the target's GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Dcgm {
    pub url: SecretUrl,
    /// A selector of the metric, the GPUs or both. It may be empty.
    pub metric: String,
}

/// How the replicas behind a target are found.
#[derive(Clone, Debug, PartialEq)]
pub enum Discovery {
    /// Every address of the URL's host.
    Dns,
    /// Prometheus file_sd files.
    Files(Vec<PathBuf>),
    Kubernetes(Pods),
    /// Those that the router at the URL lists.
    Workers,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pods {
    /// `None` is the daemon's own.
    pub namespace: Option<String>,
    pub of: PodsOf,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PodsOf {
    Service(String),
    /// Of labels, as kubectl takes it.
    Selector(String),
}

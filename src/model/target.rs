//! A server to measure.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use serde_json::{Map, Value};
use url::Url;

use super::{ReplicaName, Secret, TargetName, spelled_enum};

spelled_enum! {
    /// Which of a server's generation routes is used.
    pub enum Api {
        Chat = "chat",
        Completions = "completions",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: TargetName,
    pub replica: ReplicaName,
    pub url: BaseUrl,
    /// Where to connect instead of looking up the URL's host, which still names the server for TLS.
    pub address: Option<SocketAddr>,
    /// The name of a dialect; `None` asks the server.
    pub backend: Option<&'static str>,
    /// `None` takes the only model served.
    pub model: Option<String>,
    pub api: Api,
    /// Replaces the dialect's own generation route.
    pub endpoint: Option<String>,
    pub api_key: Option<KeySource>,
    pub headers: Vec<(String, Secret)>,
    pub extra_body: Map<String, Value>,
    pub proxy: Option<SecretUrl>,
    pub tls: Tls,
    /// Replaces the dialect's own route for the server's metrics.
    pub metrics_url: Option<SecretUrl>,
    pub dcgm: Option<Dcgm>,
    pub labels: BTreeMap<String, String>,
    pub discovery: Option<Discovery>,
    pub budget: Budget,
    /// Rounds give way while more requests than this wait in the server's queue.
    pub max_waiting: Option<u32>,
}

impl Target {
    /// A target with every option at its default.
    pub fn new(name: TargetName, url: BaseUrl) -> Self {
        Self {
            name,
            replica: ReplicaName::default(),
            url,
            address: None,
            backend: None,
            model: None,
            api: Api::Chat,
            endpoint: None,
            api_key: None,
            headers: Vec::new(),
            extra_body: Map::new(),
            proxy: None,
            tls: Tls::default(),
            metrics_url: None,
            dcgm: None,
            labels: BTreeMap::new(),
            discovery: None,
            budget: Budget::default(),
            max_waiting: None,
        }
    }
}

/// Where a key is found. It is read before each round, so that it can rotate.
#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    Variable(String),
    File(PathBuf),
}

impl KeySource {
    const FILE_LIMIT: u64 = 64 << 10;

    pub fn read(&self) -> Result<Secret, String> {
        let (text, place) = match self {
            // The name is not shown unless it looks like one: people paste the key itself here.
            Self::Variable(name)
                if name.len() > 48
                    || !name.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit() || b == b'_') =>
            {
                let hint = "the key's variable is not set; give the name of a variable that holds the key, not the key";
                (std::env::var(name).map_err(|_| hint)?, "the key's variable".to_owned())
            }
            Self::Variable(name) => (
                std::env::var(name).map_err(|_| format!("the variable {name} is not set; put the API key in it"))?,
                format!("the variable {name}"),
            ),
            Self::File(path)
                if !path.exists()
                    && path.file_name().is_some_and(|name| name.len() > 20)
                    && path.extension().is_none() =>
            {
                return Err("there is no such file; give the path of a file that holds the key, not the key".into());
            }
            Self::File(path) => (
                super::read_text_file(path, Self::FILE_LIMIT).map_err(|error| error.to_string())?,
                path.display().to_string(),
            ),
        };
        match text.trim() {
            "" => Err(format!("{place} is empty; put the API key in it")),
            key if key.bytes().all(|b| b.is_ascii_graphic()) => Ok(Secret::new(key)),
            _ => Err(format!("{place} must hold the API key alone, on one line and without spaces")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    /// A client certificate and its key.
    pub identity_files: Option<(PathBuf, PathBuf)>,
}

/// A DCGM exporter that reports on the target's GPUs.
#[derive(Clone, Debug, PartialEq)]
pub struct Dcgm {
    pub url: SecretUrl,
    /// A metric from 0 to 1.
    pub metric: String,
}

/// How the replicas behind a target are found.
#[derive(Clone, Debug, PartialEq)]
pub enum Discovery {
    /// Every address of the URL's host.
    Dns,
    /// Prometheus file_sd files.
    Files(Vec<PathBuf>),
}

/// Caps on what probing may cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens_per_day: Option<u64>,
    pub requests_in_flight: Option<u32>,
}

/// An HTTP address that is shown without its password and query, where keys get put.
#[derive(Clone, PartialEq)]
pub struct SecretUrl(Url);

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl From<Url> for SecretUrl {
    fn from(url: Url) -> Self {
        Self(url)
    }
}

impl FromStr for SecretUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let with_scheme = if text.contains("://") { text.to_owned() } else { format!("http://{text}") };
        let mut url =
            Url::parse(&with_scheme).map_err(|error| format!("not a URL ({error}); write it as http://host:port"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("the scheme is {}, but must be http or https", url.scheme()));
        }
        url.set_fragment(None);
        Ok(Self(url))
    }
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.origin().ascii_serialization(), self.0.path().trim_end_matches('/'))
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A server's root: any gateway prefix, but no `/v1` and no route.
#[derive(Clone, Debug, PartialEq)]
pub struct BaseUrl {
    root: SecretUrl,
    /// The user's URL had a prefix and a route directly after it, so the routes have no `/v1`.
    unversioned: bool,
}

impl BaseUrl {
    pub fn root(&self) -> &Url {
        self.root.expose()
    }

    /// The URL of a route such as `/v1/models`. The root's own query is kept, and wins.
    pub fn join(&self, route: &str) -> SecretUrl {
        let (path, query) = route.split_once('?').map_or((route, None), |(path, query)| (path, Some(query)));
        let path = path.strip_prefix("/v1/").filter(|_| self.unversioned).unwrap_or(path);
        let mut url = self.root().clone();
        url.set_path(&format!("{}/{}", self.root().path().trim_end_matches('/'), path.trim_start_matches('/')));
        url.set_query(self.root().query().or(query));
        url.into()
    }

    /// The same URL on another host and port.
    pub fn at(&self, authority: &str) -> Result<Self, String> {
        let other: SecretUrl = format!("{}://{authority}", self.root().scheme()).parse()?;
        if other.0.path() != "/" || !other.0.username().is_empty() || other.0.query().is_some() {
            return Err("write it as host:port, with no scheme or path".into());
        }
        let mut url = self.root().clone();
        url.set_host(other.0.host_str()).map_err(|error| error.to_string())?;
        url.set_port(other.0.port()).map_err(|()| "it cannot have a port")?;
        Ok(Self { root: url.into(), unversioned: self.unversioned })
    }
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const OPENAI_ROUTES: [&str; 4] = ["/chat/completions", "/completions", "/audio/speech", "/models"];
        const NATIVE_ROUTES: [&str; 4] = ["/api/chat", "/api/generate", "/generate_stream", "/synthesize"];
        let SecretUrl(mut url) = text.parse()?;
        let path = url.path().trim_end_matches('/').to_owned();
        let without = |routes: &[&str]| routes.iter().find_map(|route| path.strip_suffix(route));
        let api = without(&OPENAI_ROUTES).or_else(|| without(&NATIVE_ROUTES)).unwrap_or(&path);
        let prefix = api.strip_suffix("/v1");
        let unversioned = prefix.is_none() && !api.is_empty() && without(&OPENAI_ROUTES).is_some();
        url.set_path(prefix.unwrap_or(api));
        Ok(Self { root: url.into(), unversioned })
    }
}

impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_works_however_it_was_pasted() {
        for (pasted, chat) in [
            ("http://h:8000", "http://h:8000/v1/chat/completions"),
            (" h:8000/v1/ ", "http://h:8000/v1/chat/completions"),
            ("https://h/v1/chat/completions", "https://h/v1/chat/completions"),
            ("http://h/team/a/v1", "http://h/team/a/v1/chat/completions"),
            ("http://h/team/", "http://h/team/v1/chat/completions"),
            ("http://h/v1beta/openai/chat/completions", "http://h/v1beta/openai/chat/completions"),
            ("http://[::1]:80/api/chat?key=k#top", "http://[::1]/v1/chat/completions?key=k"),
        ] {
            let url: BaseUrl = pasted.parse().unwrap();
            assert_eq!(url.join("/v1/chat/completions").expose().as_str(), chat);
        }
    }

    #[test]
    fn a_url_is_shown_without_its_secrets() {
        let url: BaseUrl = "https://me:hunter22@h/a?key=hunter22".parse().unwrap();
        assert_eq!(url.to_string(), "https://h/a");
        assert!(!format!("{url:?}").contains("hunter22"));
        assert!(!"ftp://me:hunter22@h".parse::<BaseUrl>().unwrap_err().contains("hunter22"));
    }

    #[test]
    fn a_key_pasted_for_its_variable_is_not_repeated() {
        assert!(!KeySource::File("sk-hunter22-0123456789abcdef".into()).read().unwrap_err().contains("hunter22"));
        assert!(!KeySource::Variable("sk-hunter22".into()).read().unwrap_err().contains("hunter22"));
    }
}

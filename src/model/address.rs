//! URLs as people paste them, and as they may be shown.

use std::fmt;
use std::str::FromStr;

use url::Url;

/// An HTTP address that is shown without its password and query, where keys get put.
#[derive(Clone, PartialEq)]
pub struct SecretUrl(Url);

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }

    pub fn with_query(mut self, name: &str, value: &str) -> Self {
        self.0.query_pairs_mut().append_pair(name, value);
        self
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
            let hint =
                if url.scheme().starts_with("ws") { "; --websocket or `websocket` chooses a WebSocket" } else { "" };
            return Err(format!("the scheme is {}, but must be http or https{hint}", url.scheme()));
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
    /// The routes follow the prefix directly, with no `/v1`.
    unversioned: bool,
}

impl BaseUrl {
    pub fn root(&self) -> &Url {
        self.root.expose()
    }

    /// The URL of a route such as `/v1/models`. The root's own query is kept, and wins where both have a parameter.
    pub fn join(&self, route: &str) -> SecretUrl {
        let (path, query) = route.split_once('?').map_or((route, None), |(path, query)| (path, Some(query)));
        let path = path.strip_prefix("/v1/").filter(|_| self.unversioned).unwrap_or(path);
        let mut url = self.root().clone();
        url.set_path(&format!("{}/{}", self.root().path().trim_end_matches('/'), path.trim_start_matches('/')));
        let is_set = |pair: &&str| self.root().query_pairs().any(|(name, _)| pair.split('=').next() == Some(&name));
        let added = query.into_iter().flat_map(|query| query.split('&')).filter(|pair| !is_set(pair));
        let pairs: Vec<&str> = self.root().query().into_iter().chain(added).collect();
        url.set_query(Some(pairs.join("&")).filter(|_| !pairs.is_empty()).as_deref());
        url.into()
    }

    /// The other reading of a URL with a prefix, which does not show whether `/v1` follows.
    pub fn other_reading(&self) -> Option<Self> {
        (self.root().path() != "/").then(|| Self { root: self.root.clone(), unversioned: !self.unversioned })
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
        const OPENAI_ROUTES: [&str; 7] = [
            "/chat/completions",
            "/completions",
            "/responses",
            "/messages",
            "/audio/speech",
            "/audio/transcriptions",
            "/models",
        ];
        const OTHER_ROUTES: [&str; 4] = ["/api/chat", "/api/generate", "/generate_stream", "/synthesize"];
        let SecretUrl(mut url) = text.parse()?;
        let path = url.path().trim_end_matches('/').to_owned();
        let without = |routes: &[&str]| routes.iter().find_map(|route| path.strip_suffix(route));
        let api = without(&OPENAI_ROUTES).or_else(|| without(&OTHER_ROUTES)).unwrap_or(&path);
        let prefix = api.strip_suffix("/v1");
        let has_own_version =
            ["/v1beta/openai", "/v1/openai", "/endpoints/openapi"].iter().any(|base| api.ends_with(base));
        let unversioned = prefix.is_none() && !api.is_empty() && (without(&OPENAI_ROUTES).is_some() || has_own_version);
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
            ("h/team/v1/responses", "http://h/team/v1/chat/completions"),
            ("http://h/team/", "http://h/team/v1/chat/completions"),
            ("http://h/v1beta/openai/chat/completions", "http://h/v1beta/openai/chat/completions"),
            ("http://h/v1/p/endpoints/openapi", "http://h/v1/p/endpoints/openapi/chat/completions"),
            ("http://h/v1beta/openai/", "http://h/v1beta/openai/chat/completions"),
            ("http://h/team/openai", "http://h/team/openai/v1/chat/completions"),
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
}

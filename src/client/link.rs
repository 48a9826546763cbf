//! The way to one server: its connections, TLS, proxy and credentials.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use reqwest::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use super::oauth2::Tokens;
use super::secrets;
use crate::api::messages;
use crate::model::{
    Api, Fault, Generation, KeySource, Outcome, Redactor, Replica, Secret, SecretUrl, Target, one_line, parse_bytes,
};
use crate::os::{bounded, read_key};
use crate::server::{BEARER, Backend, KeyHeader};
use crate::transport::direct::Pool;
use crate::transport::{self, Response, library};

/// For lists of models and pages of metrics.
const PAGE_LIMIT: usize = 8 << 20;
const EARLIER_KEYS: usize = 16;

/// A new link reads the target's key and certificates again. Clones share their connections.
#[derive(Clone)]
pub struct Link {
    pub replica: Arc<Replica>,
    pub(super) client: Client,
    /// For generation requests, unless they go through a proxy.
    pub(super) direct: Option<Arc<Pool>>,
    key: Option<Secret>,
    tokens: Option<Arc<Tokens>>,
    redactor: Arc<Redactor>,
    /// Its requests are customers', so what the server says of them is kept apart from a sample's error.
    pub(super) sends_traffic: bool,
    /// A request has failed for want of this machine's own descriptors or memory.
    ran_short: Arc<AtomicBool>,
}

/// The keys that a target's links have had. They outlive a link, as a server may still give an old one back.
#[derive(Clone, Default)]
pub struct KeysSeen {
    /// The newest last.
    keys: Vec<Secret>,
    source_of_newest: Option<KeySource>,
}

/// The reply to a GET.
pub(super) struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Link {
    /// It has no OAuth2 tokens. The error says which of the target's settings to change.
    pub fn new(replica: impl Into<Arc<Replica>>) -> Result<Self, String> {
        let replica: Arc<Replica> = replica.into();
        let key = replica.target.api_key.as_ref().map(read_key).transpose()?;
        let tls = transport::tls::client_config(&replica)?;
        let (client, redactor) =
            (library::client(&replica, tls.as_ref())?, Arc::new(secrets::redactor(&replica, key.as_ref())));
        Ok(Self {
            direct: Pool::of(&replica, tls.as_ref()),
            replica,
            client,
            key,
            tokens: None,
            redactor,
            sends_traffic: false,
            ran_short: Arc::default(),
        })
    }

    /// The same link with connections of its own, for another thread.
    pub fn apart(&self) -> Result<Self, String> {
        Ok(Self { tokens: self.tokens.clone(), ..Self::new(self.replica.clone())? })
    }

    /// A link that is ready to send.
    pub async fn open(replica: Arc<Replica>) -> Result<Self, String> {
        let link = Self::read_files(replica).await?;
        link.has_token().await.map(|()| link)
    }

    /// An error while the target needs an OAuth2 token and there is no valid one. A refusal is then not the server's fault.
    pub async fn has_token(&self) -> Result<(), String> {
        let Some(tokens) = &self.tokens else { return Ok(()) };
        tokens.ready().await
    }

    /// [`Self::has_token`], without waiting for the first.
    pub fn has_token_now(&self) -> Result<(), String> {
        self.tokens.as_ref().map_or(Ok(()), |tokens| tokens.valid())
    }

    pub(super) fn note_status(&self, status: Option<u16>) {
        self.tokens.iter().filter(|_| status == Some(401)).for_each(|tokens| tokens.note_refusal());
    }

    /// It changes with each new token.
    pub(super) fn key_number(&self) -> u64 {
        self.tokens.as_ref().map_or(0, |tokens| tokens.count())
    }

    /// [`Self::new`] with its tokens. A file that hangs is an error, and blocks nothing.
    async fn read_files(replica: Arc<Replica>) -> Result<Self, String> {
        let (target, mut files) = (&replica.target, Vec::from_iter(replica.target.tls.ca_file.clone()));
        files.extend(target.tls.identity_files.clone().into_iter().flat_map(<[_; 2]>::from));
        if let Some(KeySource::File(file)) = &target.api_key {
            files.push(file.clone());
        }
        let tokens = target.oauth2.as_ref().map(Tokens::of).transpose()?;
        let open = || Ok(Self { tokens, ..Self::new(replica)? });
        if files.is_empty() {
            return open();
        }
        bounded::reading(files, bounded::FILE_PATIENCE, open).await.map_err(|hung| hung.to_string())?
    }

    /// Earlier keys are masked too. While the key cannot be read, the last one serves. It may have no token yet.
    pub async fn reopen(replica: Arc<Replica>, seen: &mut KeysSeen) -> Result<Self, String> {
        let last = seen.keys.last().filter(|_| seen.source_of_newest == replica.target.api_key).cloned();
        let mut link = match Self::read_files(replica.clone()).await {
            Err(_) if last.is_some() => {
                let target = Target { api_key: None, ..Target::clone(&replica.target) }.into();
                let keyless = Self::read_files(Replica { target, ..Replica::clone(&replica) }.into()).await?;
                Self { replica, key: last, ..keyless }
            }
            opened => opened?,
        };
        if let Some(key) = &link.key {
            seen.keys.retain(|old| old != key);
            seen.keys.drain(..seen.keys.len().saturating_sub(EARLIER_KEYS));
            seen.keys.push(key.clone());
            seen.source_of_newest.clone_from(&link.replica.target.api_key);
        }
        seen.keys.iter().for_each(|key| Arc::make_mut(&mut link.redactor).add(key.expose()));
        Ok(link)
    }

    /// The same link, which also masks the secrets that a workload adds to its request's body.
    pub(super) fn masking(&self, generation: &Generation) -> Self {
        let mut link = self.clone();
        if let Generation::Text(text) = generation {
            // vLLM and SGLang build their own request ID from these.
            let ids = ["request_id", "rid"].into_iter().filter_map(|name| text.extra.get(name)?.as_str());
            let (secrets, ids) = (secrets::of_body(&text.extra), ids.filter(|_| self.sends_traffic));
            secrets
                .iter()
                .map(String::as_str)
                .chain(ids)
                .for_each(|secret| Arc::make_mut(&mut link.redactor).add(secret));
        }
        link
    }

    /// The same link, for the lines of a traffic file. A server may quote any part of a request in its errors.
    pub fn for_traffic(self) -> Self {
        Self { sends_traffic: true, ..self }
    }

    /// Whether a request has failed since the last call because this machine ran short. If so, what was found out
    /// meanwhile says nothing of the server.
    pub fn has_run_short(&self) -> bool {
        self.ran_short.swap(false, Relaxed)
    }

    pub(super) fn note(&self, fault: Fault) -> Fault {
        self.ran_short.fetch_or(fault.is_own, Relaxed);
        fault
    }

    pub(super) fn keeps_audio(&self) -> bool {
        self.replica.target.transcriber.is_some()
    }

    /// For requests that are not timed.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A server's words, fit to show and to store.
    pub fn tidy(&self, words: String) -> String {
        one_line(&self.redact(words))
    }

    pub fn redact(&self, text: String) -> String {
        self.tokens.iter().fold(self.redactor.clean(text), |text, tokens| tokens.redact(text))
    }

    /// The headers that carry secrets, and any that names the API's version.
    pub(super) fn credentials(&self, backend: &dyn Backend, api: Api, only: Option<&str>) -> HeaderMap {
        let token = self.tokens.as_ref().and_then(|tokens| tokens.newest());
        let key = token.as_ref().or(self.key.as_ref()).map_or("", Secret::expose);
        let keys = self.key_headers(backend, api, only).into_iter();
        let keys = keys.map(|(name, scheme)| (name, format!("{scheme}{key}")));
        let version = version_header(backend, api).map(|(name, value)| (name, value.to_owned()));
        let own = self.replica.target.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned()));
        let mut headers = HeaderMap::new();
        for (name, value) in keys.chain(version).chain(own) {
            // Keys and the configuration's headers were checked when they were read.
            if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        headers
    }

    /// On Messages, servers read their usual header and gateways may read Anthropic's. `only` chooses one of the two.
    pub(super) fn key_headers(&self, backend: &dyn Backend, api: Api, only: Option<&str>) -> Vec<KeyHeader> {
        let Some(key) = &self.key else { return Vec::from_iter(self.tokens.as_ref().map(|_| BEARER)) };
        let mut headers = vec![backend.key_header(key.expose())];
        headers.extend((api == Api::Messages).then_some(messages::KEY_HEADER));
        headers.dedup();
        if let Some(&only) = headers.iter().find(|(name, _)| only == Some(name)) {
            return vec![only];
        }
        headers
    }

    /// A read-only route's reply, or null if the server has no such route.
    pub async fn json(&self, route: &str) -> Result<Value, Fault> {
        let page = self.get(crate::server::GENERIC, &self.replica.url.join(route), super::Endpoint::PATIENCE).await?;
        match page.status {
            200 | 404 | 405 => Ok(parse_bytes(&page.body).unwrap_or_default()),
            status => {
                let fault = crate::reply::refusal(status, &page.body);
                Err(Fault { message: self.tidy(fault.message), ..fault })
            }
        }
    }

    /// Asks a read-only route. Credentials go only to the target's own origin.
    pub(super) async fn get(&self, backend: &dyn Backend, url: &SecretUrl, patience: Duration) -> Result<Page, Fault> {
        let own = url.expose().origin() == self.replica.url.root().origin();
        let request = self.client.get(url.expose().clone()).headers(if own {
            self.credentials(backend, Api::Chat, None)
        } else {
            HeaderMap::new()
        });
        let page = async {
            let mut response =
                request.send().await.map_err(|error| self.note(transport::fault::from_reqwest(&error)))?;
            let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
            let mut body = Vec::new();
            Response::Library(response.into()).read_rest(&mut body, PAGE_LIMIT).await?;
            Ok(Page { status, headers, body })
        };
        let late = || Fault::new(Outcome::Timeout, format!("no reply within {}", humantime::format_duration(patience)));
        tokio::time::timeout(patience, page).await.unwrap_or_else(|_| Err(late()))
    }
}

pub(super) fn version_header(backend: &dyn Backend, api: Api) -> Option<(&'static str, &'static str)> {
    backend.version_header().or((api == Api::Messages).then_some(messages::VERSION_HEADER))
}

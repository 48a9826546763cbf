//! The way to one server: its connections, TLS, proxy and credentials.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder};
use rustls_platform_verifier::ConfigVerifierExt;
use url::Url;

use super::direct::Pool;
use super::fault::{Fault, one_line};
use super::transport::Response;
use crate::backend::Backend;
use crate::model::{KeySource, Outcome, Redactor, Secret, SecretUrl, Target, read_text_file};

const USER_AGENT: &str = concat!("decodewatch/", env!("CARGO_PKG_VERSION"));
/// Under the five seconds after which uvicorn and llama.cpp close an idle connection: a request
/// that crossed with that close would count as the server's failure.
pub(super) const IDLE: Duration = Duration::from_secs(3);
const PEM_LIMIT: u64 = 1 << 20;
/// For lists of models and pages of metrics.
const PAGE_LIMIT: usize = 8 << 20;

/// A new link reads the target's key and certificates again. Clones share their connections.
#[derive(Clone)]
pub struct Link {
    pub target: Arc<Target>,
    pub(super) client: Client,
    /// For generation requests, unless they need TLS or a proxy.
    pub(super) direct: Option<Arc<Pool>>,
    key: Option<Secret>,
    redactor: Arc<Redactor>,
}

/// The reply to a GET.
pub(super) struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Link {
    /// The error says which of the target's settings to change.
    pub fn new(target: Arc<Target>) -> Result<Self, String> {
        let key = target.api_key.as_ref().map(KeySource::read).transpose()?;
        let client = client(&target)?;
        Ok(Self { redactor: Arc::new(redactor(&target, key.as_ref())), direct: Pool::of(&target), target, client, key })
    }

    /// For requests that are not timed.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// A server's words, fit to show and to store.
    pub(super) fn tidy(&self, words: String) -> String {
        one_line(&self.redact(words))
    }

    pub(super) fn redact(&self, text: String) -> String {
        self.redactor.clean(text)
    }

    /// The headers that carry secrets.
    pub(super) fn credentials(&self, backend: &dyn Backend) -> HeaderMap {
        let key = self.key.as_ref().map(|key| {
            let (name, scheme) = backend.key_header(key.expose());
            (name, format!("{scheme}{}", key.expose()))
        });
        let own = self.target.headers.iter().map(|(name, value)| (name.as_str(), value.expose().to_owned()));
        let mut headers = HeaderMap::new();
        for (name, value) in key.into_iter().chain(own) {
            // Keys and the configuration's headers were checked when they were read.
            if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        headers
    }

    /// The name of the header that carries the key, and what stands before the key in it.
    pub(super) fn key_header(&self, backend: &dyn Backend) -> Option<(&'static str, &'static str)> {
        self.key.as_ref().map(|key| backend.key_header(key.expose()))
    }

    /// Asks a read-only route. Credentials go only to the target's own origin.
    pub(super) async fn get(&self, backend: &dyn Backend, url: &SecretUrl, patience: Duration) -> Result<Page, Fault> {
        let own = url.expose().origin() == self.target.url.root().origin();
        let request = self.client.get(url.expose().clone()).headers(if own {
            self.credentials(backend)
        } else {
            HeaderMap::new()
        });
        let page = async {
            let mut response = request.send().await.map_err(|error| Fault::from_transport(&error))?;
            let (status, headers) = (response.status().as_u16(), std::mem::take(response.headers_mut()));
            let mut body = Vec::new();
            Response::Library(response.into()).read_rest(&mut body, PAGE_LIMIT).await?;
            Ok(Page { status, headers, body })
        };
        let late = || Fault::new(Outcome::Timeout, format!("no reply within {}", humantime::format_duration(patience)));
        tokio::time::timeout(patience, page).await.unwrap_or_else(|_| Err(late()))
    }
}

/// Compression would hold tokens back.
pub(super) fn usual_headers() -> HeaderMap {
    let usual = [(header::USER_AGENT, USER_AGENT), (header::ACCEPT, "*/*"), (header::ACCEPT_ENCODING, "identity")];
    usual.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
}

fn client(target: &Target) -> Result<Client, String> {
    crate::model::crypto_provider();
    let mut builder = Client::builder()
        .default_headers(usual_headers())
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .pool_idle_timeout(IDLE)
        .no_proxy()
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    if let Some(proxy) = &target.proxy {
        builder = builder.proxy(
            reqwest::Proxy::all(proxy.expose().clone()).map_err(|error| format!("proxy: {}", error.without_url()))?,
        );
    }
    if let (Some(address), Some(host)) = (target.address, target.url.root().domain()) {
        builder = builder.resolve(host, address);
    }
    with_tls(builder, target)?.build().map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        format!("TLS cannot be set up: {cause}; check ca_file, cert_file and key_file")
    })
}

fn with_tls(mut builder: ClientBuilder, target: &Target) -> Result<ClientBuilder, String> {
    let pem = |path: &Path| read_text_file(path, PEM_LIMIT).map_err(|error| error.to_string());
    if let Some((cert, key)) = &target.tls.identity_files {
        let identity = reqwest::Identity::from_pem(format!("{}\n{}", pem(cert)?, pem(key)?).as_bytes());
        let unusable =
            |_| format!("{} and {} must hold a PEM certificate and its unencrypted key", cert.display(), key.display());
        builder = builder.identity(identity.map_err(unusable)?);
    }
    Ok(match &target.tls.ca_file {
        Some(path) => {
            let authorities =
                Certificate::from_pem_bundle(pem(path)?.as_bytes()).ok().filter(|found| !found.is_empty());
            builder.tls_certs_only(authorities.ok_or_else(|| format!("{} holds no PEM certificate", path.display()))?)
        }
        // Plain HTTP must work on a machine that has no certificates at all.
        None if urls(target).all(|url| url.scheme() == "http") => builder.tls_certs_only([]),
        None if target.tls.identity_files.is_some() => builder,
        None => builder.tls_backend_preconfigured(system_tls()?),
    })
}

/// The system's authorities, read once however many targets there are.
fn system_tls() -> Result<rustls::ClientConfig, String> {
    static SHARED: OnceLock<Result<rustls::ClientConfig, rustls::Error>> = OnceLock::new();
    let shared = SHARED.get_or_init(rustls::ClientConfig::with_platform_verifier).clone();
    let mut config =
        shared.map_err(|error| format!("{error}; install ca-certificates, or set the target's ca_file"))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

fn urls(target: &Target) -> impl Iterator<Item = &Url> {
    let others = [target.proxy.as_ref(), target.metrics_url.as_ref(), target.dcgm.as_ref().map(|dcgm| &dcgm.url)];
    others.into_iter().flatten().map(SecretUrl::expose).chain([target.url.root()])
}

fn redactor(target: &Target, key: Option<&Secret>) -> Redactor {
    let mut redactor = Redactor::default();
    for secret in key.into_iter().chain(target.headers.iter().map(|(_, value)| value)) {
        redactor.add(secret.expose());
    }
    let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    for url in urls(target) {
        if !url.username().is_empty() || url.password().is_some() {
            let (user, password) = (decoded(url.username()), url.password().map(decoded));
            redactor.add(&BASE64_STANDARD.encode(format!("{user}:{}", password.as_deref().unwrap_or(""))));
            redactor.add(password.as_deref().unwrap_or(&user));
        }
    }
    let own_query = target.endpoint.as_deref().and_then(|route| Some(route.split_once('?')?.1));
    let pairs = urls(target).filter_map(Url::query).chain(own_query).flat_map(|query| query.split('&'));
    for (_, value) in pairs.filter_map(|pair| pair.split_once('=')).filter(|(name, _)| *name != "api-version") {
        redactor.add(value);
        redactor.add(&decoded(value));
    }
    redactor
}

//! reqwest's client for a server: its TLS and proxy.

use reqwest::Client;
use reqwest::header::{self, HeaderMap, HeaderValue};
use rustls::ClientConfig;

use super::IDLE;
use crate::model::Replica;

const USER_AGENT: &str = concat!("decodewatch/", env!("CARGO_PKG_VERSION"));

/// Compression would hold tokens back.
pub fn usual_headers() -> HeaderMap {
    let usual = [(header::USER_AGENT, USER_AGENT), (header::ACCEPT, "*/*"), (header::ACCEPT_ENCODING, "identity")];
    usual.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
}

pub fn client(replica: &Replica, tls: Option<&ClientConfig>) -> Result<Client, String> {
    crate::os::crypto_provider();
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
    if let Some(proxy) = &replica.target.proxy {
        builder = builder.proxy(
            reqwest::Proxy::all(proxy.expose().clone()).map_err(|error| format!("proxy: {}", error.without_url()))?,
        );
    }
    if let (Some(address), Some(host)) = (replica.address, replica.url.root().domain()) {
        builder = builder.resolve(host, address);
    }
    match tls {
        Some(config) => builder.tls_backend_preconfigured(super::tls::offering(config, &["h2", "http/1.1"])),
        None => builder.tls_certs_only([]),
    }
    .build()
    .map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        format!("TLS cannot be set up: {cause}; check ca_file, cert_file and key_file")
    })
}

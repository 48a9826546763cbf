//! reqwest's client for a server: its TLS and proxy.

use std::path::Path;
use std::sync::OnceLock;

use reqwest::header::{self, HeaderMap, HeaderValue};
use reqwest::{Certificate, Client, ClientBuilder};
use rustls_platform_verifier::ConfigVerifierExt;

use super::IDLE;
use crate::model::Replica;
use crate::os::read_text_file;

const USER_AGENT: &str = concat!("decodewatch/", env!("CARGO_PKG_VERSION"));
const PEM_LIMIT: u64 = 1 << 20;

/// Compression would hold tokens back.
pub fn usual_headers() -> HeaderMap {
    let usual = [(header::USER_AGENT, USER_AGENT), (header::ACCEPT, "*/*"), (header::ACCEPT_ENCODING, "identity")];
    usual.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))).collect()
}

pub fn client(replica: &Replica) -> Result<Client, String> {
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
    with_tls(builder, replica)?.build().map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        format!("TLS cannot be set up: {cause}; check ca_file, cert_file and key_file")
    })
}

fn with_tls(mut builder: ClientBuilder, replica: &Replica) -> Result<ClientBuilder, String> {
    let target = &replica.target;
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
        None if replica.urls().all(|url| url.scheme() == "http") => builder.tls_certs_only([]),
        None if target.tls.identity_files.is_some() => builder,
        None => builder.tls_backend_preconfigured(system_tls()?),
    })
}

/// The system's authorities, read once however many targets there are.
fn system_tls() -> Result<rustls::ClientConfig, String> {
    static SHARED: OnceLock<rustls::ClientConfig> = OnceLock::new();
    let shared = SHARED.get().cloned().map_or_else(rustls::ClientConfig::with_platform_verifier, Ok);
    let mut config =
        shared.map_err(|error| format!("{error}; install ca-certificates, or set the target's ca_file"))?;
    SHARED.get_or_init(|| config.clone());
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
